//! Joins the eras of a group of tasks into one rate, and one cost per success.

use std::collections::{BTreeMap, BTreeSet};

use super::fit::{Fit, Stratum};
use super::labels::Reading;
use super::tally::{Class, Influence, Spread};
use super::{Basis, Bounded, Era, Eras, Line, Tally, joined};
use crate::interval::{Z, student_reach};

#[derive(Debug, Clone, PartialEq)]
pub struct Success {
    /// The tasks that the rate speaks for, by their weights.
    pub tasks: f64,
    /// `None` while healthy tasks have no label.
    pub rate: Option<Bounded>,
    /// The rate before reviews correct it.
    pub raw_rate: Option<f64>,
    /// How many independent tasks with known outcomes would give as narrow an interval as the raw rate's.
    pub raw_worth: Option<f64>,
    /// There are several only if agents differ. Status is never among several.
    pub bases: BTreeSet<Basis>,
    /// The judges that the rate takes at their word.
    pub judges: BTreeSet<String>,
    /// Healthy tasks that have a field, a verdict or a review, and those that have a review.
    pub labelled: f64,
    pub reviews: f64,
    pub purchase: Option<Purchase>,
}

/// What the tasks whose cost is known spent, and the successes that it bought.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Purchase {
    pub usd: f64,
    pub successes: f64,
    /// The 95% interval of the successes that this much money buys.
    pub bounds: Option<[f64; 2]>,
}

/// The strata that have a rate, each with its fit unless it has no healthy task.
struct Rated<'a> {
    tally: &'a Tally,
    is_wanted: fn(Class) -> bool,
    strata: BTreeMap<usize, (Stratum<'a>, Option<Fit>)>,
}

impl<'a> Rated<'a> {
    fn of(
        tally: &'a Tally,
        eras: &'a Eras,
        is_wanted: fn(Class) -> bool,
        fit: fn(&Stratum<'a>) -> Option<Fit>,
    ) -> Self {
        let mut strata = BTreeMap::new();
        for (number, stratum) in Stratum::all(tally, eras, is_wanted) {
            let fit = fit(&stratum);
            // Without labels only the failures are known, and they would stand for all.
            if fit.is_some() || stratum.healthy.count == 0.0 {
                strata.insert(number, (stratum, fit));
            }
        }
        // To finish without error is not to succeed, so such tasks would only flatter a rate that rests on labels.
        if strata.values().any(|(stratum, fit)| !stratum.era.is_status() && fit.is_some()) {
            strata.retain(|_, (stratum, fit)| !stratum.era.is_status() || fit.is_none());
        }
        // Neither is one agent's rate made of two that cannot be compared. Its latest way of labelling counts.
        let labelled = strata.values().filter(|(stratum, fit)| fit.is_some() && stratum.era.timeline > 0);
        let latest: BTreeMap<usize, &Era> = labelled.map(|(stratum, _)| (stratum.era.timeline, stratum.era)).collect();
        strata.retain(|_, (stratum, fit)| {
            fit.is_none() || latest.get(&stratum.era.timeline).is_none_or(|era| era.is_comparable_with(stratum.era))
        });
        Self { tally, is_wanted, strata }
    }

    /// What a task of the class adds to the successes.
    fn value(&self, class: Class) -> Option<f64> {
        let outcome = class.outcome;
        let (_, fit) = self.strata.get(&outcome.era()).filter(|_| (self.is_wanted)(class))?;
        match fit.filter(|_| outcome.is_healthy()) {
            Some(fit) if fit.is_census => fit.reading.of(outcome.verdict(), outcome.review()).map(f64::from),
            Some(fit) => Some(fit.rate.value),
            None => outcome.verdict().map(f64::from),
        }
    }

    /// The tasks, their successes and their spend.
    fn totals(&self) -> [f64; 3] {
        let mut totals = [0.0; 3];
        for (class, sums) in self.tally.classes() {
            if let Some(value) = self.value(class) {
                totals[0] += sums.weight();
                totals[1] += sums.weight() * value;
                totals[2] += sums.usd();
            }
        }
        totals
    }

    fn spread(&self, influence: impl Fn(f64) -> Influence) -> Spread {
        self.tally.spread(|class| self.value(class).map(&influence))
    }

    fn samples(&self) -> impl Iterator<Item = (&Stratum<'a>, Fit)> {
        self.strata.values().filter_map(|(stratum, fit)| Some((stratum, fit.filter(|fit| !fit.is_census)?)))
    }

    /// How far the rate could be off because only some tasks have labels, or because a judge errs.
    fn reach_of_labels(&self, tasks: f64) -> [f64; 2] {
        let mut reach = [0.0; 2];
        for (stratum, fit) in self.samples() {
            reach = joined(reach, fit.rate.reach().map(|reach| reach * stratum.healthy.weight / tasks));
        }
        reach
    }

    fn rate(&self) -> Option<Bounded> {
        let [tasks, successes, _] = self.totals();
        let rate = Some((successes / tasks).clamp(0.0, 1.0)).filter(|_| tasks > 0.0)?;
        let sizes = self.spread(|_| Influence::constant(1.0));
        let spread = self.spread(|value| Influence::constant(value - rate));
        let from_tasks = if !spread.is_nothing(sizes) {
            let worth = rate * (1.0 - rate) * tasks * tasks / spread.of_tasks;
            Bounded::wilson(rate, worth / spread.clustering(sizes))?.reach()
        } else if self.samples().next().is_none() {
            Bounded::wilson(rate, tasks * tasks / sizes.of_tasks / spread.clustering(sizes))?.reach()
        } else {
            [0.0; 2]
        };
        Some(Bounded::reaching(rate, joined(from_tasks, self.reach_of_labels(tasks))))
    }

    /// If failures cost more, then traffic that happens to have more of them also costs more, and the two errors add up.
    /// Only the labels show that, since every other healthy task has the same value.
    fn added_by_costly_failures(&self, rate: f64, per_usd: f64) -> f64 {
        let lines: BTreeMap<usize, Line> = self
            .strata
            .iter()
            .filter_map(|(number, (stratum, fit))| Some((*number, Line::fitted(stratum, (*fit)?)?)))
            .collect();
        let by_labels = |class: Class| {
            let value = self.value(class)?;
            Some(lines.get(&class.outcome.era()).and_then(|line| line.estimate(class.outcome)).unwrap_or(value))
        };
        let with_costs = |value: &dyn Fn(Class) -> Option<f64>| {
            let squares = |less: f64, per_usd: f64| {
                self.tally.spread(|class| Some(Influence { constant: value(class)? - less, per_usd })).of_tasks
            };
            squares(0.0, -per_usd) - squares(rate, 0.0)
        };
        (with_costs(&by_labels) - with_costs(&|class| self.value(class))).max(0.0)
    }

    fn purchase(&self) -> Option<Purchase> {
        let [tasks, successes, usd] = self.totals();
        let rate = self.rate()?;
        let per_usd = if usd > 0.0 { successes / usd } else { 0.0 };
        let spread = self.spread(|value| Influence { constant: value, per_usd: -per_usd });
        let variance = (spread.of_tasks + self.added_by_costly_failures(rate.value, per_usd))
            * spread.clustering(self.spread(|_| Influence::constant(1.0)));
        let bounds = |from_tasks: f64| {
            let reach = joined([from_tasks; 2], self.reach_of_labels(tasks).map(|reach| reach * tasks));
            // A few tasks may all agree by chance, so the rate's own reach is a floor.
            let [down, up] = [0, 1].map(|side| reach[side].max(rate.reach()[side] * tasks));
            [(successes - down).max(0.0), successes + up]
        };
        Some(Purchase { usd, successes, bounds: student_reach(variance, spread.tasks).map(bounds) })
    }
}

impl Success {
    pub fn of(tally: &Tally, eras: &Eras) -> Self {
        let rated = Rated::of(tally, eras, |_| true, Stratum::corrected);
        let raw = Rated::of(tally, eras, |_| true, Stratum::raw).rate();
        let unrated = Stratum::all(tally, eras, |_| true);
        // Failures are the same on every basis, so a stratum that has nothing else names the basis only as a last resort.
        let with_labels: Vec<_> =
            rated.strata.values().filter(|(_, fit)| fit.is_some()).map(|rated| &rated.0).collect();
        let named = if with_labels.is_empty() { unrated.values().collect() } else { with_labels };
        let mut bases: BTreeSet<Basis> = named.iter().map(|stratum| stratum.era.basis).collect();
        if bases.len() > 1 {
            bases.remove(&Basis::Status);
        }
        let count = |reading| {
            let scored = named.iter().filter(|stratum| !stratum.era.is_status());
            scored.fold(0.0, |sum, stratum| sum + stratum.labels.read(reading).count())
        };
        let has_only_failures = rated.strata.values().all(|(_, fit)| fit.is_none());
        let rate = rated.rate().filter(|_| !has_only_failures || rated.strata.len() == unrated.len());
        Self {
            tasks: if rate.is_some() { rated.totals()[0] } else { unrated.values().map(|stratum| stratum.tasks).sum() },
            rate,
            raw_rate: rate.and(raw).map(|raw| raw.value),
            raw_worth: rate.and(raw).map(worth_of),
            judges: named.iter().filter_map(|stratum| stratum.era.uncorrected_judges()).map(Into::into).collect(),
            labelled: count(Reading::Best),
            reviews: count(Reading::Review),
            bases,
            purchase: rate.and_then(|_| Rated::of(tally, eras, |class| class.is_priced, Stratum::corrected).purchase()),
        }
    }
}

/// The number of tries for which Wilson's interval would reach as far toward a half.
fn worth_of(rate: Bounded) -> f64 {
    let bound = if rate.value >= 0.5 { rate.low } else { rate.high };
    Z * Z * bound * (1.0 - bound) / (rate.value - bound).powi(2)
}
