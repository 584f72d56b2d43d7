//! The success rate of one era's healthy tasks within a group.

use std::collections::BTreeMap;

use super::labels::{Clustering, Judge, Labels, Reading, Weighted};
use super::tally::{Class, Influence};
use super::{Basis, Bounded, Era, Eras, Tally, joined};

/// A group with this many reviews is corrected by them alone, since a judge errs differently on different work.
const ENOUGH_OWN_REVIEWS: f64 = 30.0;
/// A group that has this share of its tasks reviewed, or of the reviews within reach, has nothing to borrow.
const NEARLY_ALL: f64 = 0.8;
/// A judge that seems to follow the truth less than this would turn its own noise into great changes.
const LEAST_RESPONSE: f64 = 0.25;
const LEAST_RESPONSE_BOUND: f64 = 0.1;

/// The tasks of one era within a group.
pub(super) struct Stratum<'a> {
    pub(super) era: &'a Era,
    number: usize,
    tally: &'a Tally,
    is_wanted: fn(Class) -> bool,
    pub(super) tasks: f64,
    pub(super) healthy: Weighted,
    pub(super) labels: Labels,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Fit {
    pub(super) rate: Bounded,
    pub(super) reading: Reading,
    /// The part of a true difference between tasks that shows in that label.
    pub(super) response: f64,
    /// Whether every task has the label, and it is taken as the truth.
    pub(super) is_census: bool,
}

impl<'a> Stratum<'a> {
    /// By the eras' numbers.
    pub(super) fn all(tally: &'a Tally, eras: &'a Eras, is_wanted: fn(Class) -> bool) -> BTreeMap<usize, Self> {
        let mut strata = BTreeMap::new();
        for (class, sums) in tally.classes().into_iter().filter(|(class, _)| is_wanted(*class)) {
            let outcome = class.outcome;
            let stratum = strata.entry(outcome.era()).or_insert_with(|| Self {
                era: eras.era(outcome),
                number: outcome.era(),
                tally,
                is_wanted,
                tasks: 0.0,
                healthy: Weighted::default(),
                labels: Labels::default(),
            });
            stratum.tasks += sums.weight();
            if outcome.is_healthy() {
                stratum.healthy.count += sums.count();
                stratum.healthy.weight += sums.weight();
                let share = outcome.share();
                let squares = sums.squared_weight() / (share * share);
                let tasks = Weighted { count: sums.count(), weight: sums.weight() / share, squares };
                stratum.labels.add(outcome.verdict(), outcome.review(), tasks);
            }
        }
        strata
    }

    /// The labels as they stand. `None` if there are none.
    pub(super) fn raw(&self) -> Option<Fit> {
        self.by_label(self.era.reading())
    }

    pub(super) fn corrected(&self) -> Option<Fit> {
        if self.era.reading() != Reading::Verdict || self.era.basis != Basis::Reviewed {
            return self.raw();
        }
        let own_reviews = self.labels.read(Reading::Review).count();
        if own_reviews >= NEARLY_ALL * self.healthy.count {
            return self.by_label(Reading::Review);
        }
        let around = self.era.labels_around(self.tally.times);
        let response = Judge::of(&around).map(|judge| judge.response());
        let has_enough = own_reviews >= ENOUGH_OWN_REVIEWS.min(NEARLY_ALL * around.read(Reading::Review).count());
        let Some((raw, response)) = self.raw().zip(response) else { return self.by_label(Reading::Review) };
        let rate = if has_enough {
            let clustering =
                Clustering { verdicts: self.clustering(Reading::Verdict), reviews: self.clustering(Reading::Review) };
            self.labels.reviewed_rate(clustering)?
        } else {
            self.borrowed(raw.rate, &around, response)?
        };
        Some(Fit { rate, reading: Reading::Verdict, response: response.value.max(LEAST_RESPONSE), is_census: false })
    }

    /// The agent's corrected rate, moved by how far this group's verdicts are from the agent's. A judge shows only a
    /// part of a true difference, so the move is scaled up.
    fn borrowed(&self, raw: Bounded, around: &Labels, response: Bounded) -> Option<Bounded> {
        let agents = around.reviewed_rate(Clustering::NONE)?;
        let all_verdicts = around.read(Reading::Verdict);
        let difference = raw.value - all_verdicts.rate()?;
        let likely = response.value.max(LEAST_RESPONSE);
        let shift = difference / likely;

        let others_share = (1.0 - self.labels.read(Reading::Verdict).count() / all_verdicts.count()).max(0.0);
        let from_verdicts = raw.reach().map(|reach| reach * others_share.sqrt() / likely);
        let extremes = [response.low.max(LEAST_RESPONSE_BOUND), response.high.max(likely)].map(|end| difference / end);
        let from_response = [shift - extremes[0].min(extremes[1]), extremes[0].max(extremes[1]) - shift];
        // The agent's rate and the response come from the same reviews, so their errors are taken to go half together.
        let from_reviews = [0, 1].map(|side| {
            let (one, other) = (agents.reach()[side], from_response[side]);
            (one * one + one * other + other * other).sqrt()
        });
        Some(Bounded::reaching(agents.value + shift, joined(from_reviews, from_verdicts)))
    }

    fn by_label(&self, reading: Reading) -> Option<Fit> {
        let labels = self.labels.read(reading);
        let is_census = labels.count() > self.healthy.count - 0.5;
        let rate = match reading {
            // A census takes its interval from all the tasks together.
            _ if is_census => Bounded::reaching(labels.rate()?, [0.0; 2]),
            Reading::Review => {
                self.labels.reviews_alone(Clustering { verdicts: 1.0, reviews: self.clustering(reading) })?
            }
            Reading::Verdict | Reading::Best => {
                Bounded::wilson(labels.rate()?, labels.worth() / self.clustering(reading))?
            }
        };
        Some(Fit { rate, reading, response: 1.0, is_census })
    }

    fn clustering(&self, reading: Reading) -> f64 {
        let Some(rate) = self.labels.read(reading).rate() else { return 1.0 };
        let spread = |value: &dyn Fn(bool) -> f64| {
            self.tally.spread(|class| {
                let outcome = class.outcome;
                let is_own = outcome.era() == self.number && outcome.is_healthy() && (self.is_wanted)(class);
                let passes = reading.of(outcome.verdict(), outcome.review()).filter(|_| is_own)?;
                Some(Influence::constant(value(passes) / outcome.share()))
            })
        };
        spread(&|passes| f64::from(passes) - rate).clustering(spread(&|_| 1.0))
    }
}
