//! What the reviews so far mean for a next step: which tasks to review, and how far to trust a judge in a canary.

use statrs::distribution::{Beta, ContinuousCDF};

use super::fit::Stratum;
use super::labels::{Judge, LEAST_PAIRS, Labels, Reading, Split};
use super::{Basis, Eras, Success, Tally};
use crate::interval::Z;
use crate::{stabilise, unstabilise};

/// Each of a judge's two error rates is tried at this many quantiles.
const GRID: usize = 24;
/// The share of those trials that may be worse than the one that a canary counts on.
const RISK: f64 = 0.1;

/// How to draw an agent's next reviews.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct ReviewPlan {
    /// How many more would bring the interval down to the width. `None` if no number of them would.
    pub reviews_needed: Option<f64>,
    /// Whether they are drawn from judged tasks, apart for fails and passes. Otherwise both entries below are the same.
    pub is_by_verdict: bool,
    /// The reviews that the fails and the passes have had.
    pub reviews: [f64; 2],
    /// The interval is narrowest when reviews are in proportion to these.
    pub claims: [f64; 2],
}

fn deviation(reviews: Split) -> f64 {
    let (rate, _) = reviews.smoothed();
    (rate * (1.0 - rate)).sqrt()
}

impl ReviewPlan {
    /// The tally is of one agent, with one set of sources. `width` is from the interval's low end to its high end.
    pub fn of(tally: &Tally, eras: &Eras, width: f64) -> Option<Self> {
        let strata = Stratum::all(tally, eras, |_| true);
        let era = strata.values().map(|stratum| stratum.era).max_by_key(|era| (era.has_judge, !era.is_status()))?;
        let mut labels = Labels::default();
        for stratum in
            strata.values().filter(|stratum| stratum.era.has_judge == era.has_judge && !stratum.era.is_status())
        {
            labels.merge(&stratum.labels);
        }
        let healthy_share = strata.values().map(|stratum| stratum.healthy.weight).sum::<f64>()
            / strata.values().map(|stratum| stratum.tasks).sum::<f64>();
        let success = Success::of(tally, eras);
        let is_trusted = success.bases.iter().all(|basis| matches!(basis, Basis::Field | Basis::Reviewed));
        let is_narrow = is_trusted && success.rate.is_some_and(|rate| rate.high - rate.low <= width);
        let allowed = (width / 2.0 / Z / healthy_share).powi(2);

        let all = labels.read(Reading::Review);
        let (plan, total) = match Judge::of(&labels).filter(|_| era.has_judge) {
            Some(judge) => {
                let sides = [(1.0 - judge.pass_rate, judge.failed), (judge.pass_rate, judge.passed)];
                // The first reviews stand alone, so they must mirror the traffic.
                let is_known = labels.pairs() >= LEAST_PAIRS;
                let claims = sides.map(|(share, reviews)| share * deviation(if is_known { reviews } else { all }));
                let room = allowed - judge.variance_from_verdicts();
                let total = (room > 0.0).then(|| (claims[0] + claims[1]).powi(2) / room);
                let reviews = sides.map(|(_, reviews)| reviews.count());
                (Self { reviews_needed: None, is_by_verdict: true, reviews, claims }, total)
            }
            None => {
                let plan = Self {
                    reviews_needed: None,
                    is_by_verdict: false,
                    reviews: [all.count(); 2],
                    claims: [deviation(all); 2],
                };
                (plan, (era.basis != Basis::Field).then(|| deviation(all).powi(2) / allowed))
            }
        };
        let needed = total.map(|total| (total.max(LEAST_PAIRS) - all.count()).ceil().max(1.0));
        Some(Self { reviews_needed: if is_narrow { Some(0.0) } else { needed }, ..plan })
    }
}

/// How much of a true fall in success shows in a group's uncorrected rate.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Discernment {
    /// The likeliest part, from 0 to 1.
    pub response: f64,
    /// A part of a margin on the arcsine scale that is all but sure to show there.
    pub least_of_margin: f64,
}

impl Discernment {
    /// Of the weakest judge that reviews correct. Labels that none correct are taken at their word.
    pub fn of(tally: &Tally, eras: &Eras, margin: f64) -> Self {
        let mut weakest = Self { response: 1.0, least_of_margin: 1.0 };
        for stratum in Stratum::all(tally, eras, |_| true).values() {
            let Some(fit) = stratum.corrected().filter(|_| stratum.era.reading() == Reading::Verdict) else { continue };
            let Some(judge) = Judge::of(&stratum.era.labels_around(tally.times)) else { continue };
            let healthy_share = stratum.healthy.weight / stratum.tasks;
            weakest.response = weakest.response.min(fit.response);
            weakest.least_of_margin = weakest.least_of_margin.min(least_shown(&judge, healthy_share, margin) / margin);
        }
        weakest
    }
}

/// A low quantile of the fall that the judge would show, if wrong answers took the true rate down by `margin`.
fn least_shown(judge: &Judge, healthy_share: f64, margin: f64) -> f64 {
    let quantiles = |reviews: Split| -> Vec<f64> {
        let (rate, tries) = reviews.smoothed();
        let Ok(likely) = Beta::new(rate * tries, (1.0 - rate) * tries) else { return Vec::new() };
        (0..GRID).map(|step| likely.inverse_cdf((step as f64 + 0.5) / GRID as f64).clamp(1e-6, 1.0 - 1e-6)).collect()
    };
    let shown_rate = healthy_share * judge.pass_rate;
    let mut falls = Vec::new();
    let of_fails = quantiles(judge.failed);
    for of_passes in quantiles(judge.passed) {
        for of_fails in &of_fails {
            let rate = healthy_share * judge.true_rate_if(of_passes, *of_fails);
            let true_fall = rate - unstabilise(stabilise(rate) - margin);
            let shown_fall = true_fall * judge.response_if(of_passes, *of_fails);
            falls.push(stabilise(shown_rate) - stabilise(shown_rate - shown_fall));
        }
    }
    falls.sort_by(f64::total_cmp);
    falls.get((RISK * falls.len() as f64) as usize).map_or(0.0, |fall| fall.max(0.0))
}
