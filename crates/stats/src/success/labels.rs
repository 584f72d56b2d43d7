//! The labels of some healthy tasks, and what the reviews among them say of the verdicts.

use serde::{Deserialize, Serialize};

use super::Bounded;
use crate::interval::Z;

/// Fewer reviews of judged tasks say too little about how the judge errs.
pub(super) const LEAST_PAIRS: f64 = 10.0;
/// A review of a judged task counts for at most this many of tasks that have no verdict.
const MOST_GAIN: f64 = 4.0;

/// Which of a task's labels is read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Reading {
    Verdict,
    Review,
    /// The review if there is one.
    Best,
}

impl Reading {
    pub(super) fn of(self, verdict: Option<bool>, review: Option<bool>) -> Option<bool> {
        match self {
            Self::Verdict => verdict,
            Self::Review => review,
            Self::Best => review.or(verdict),
        }
    }
}

/// Tasks, each with its weight over its chance of being labelled.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Weighted {
    pub(super) count: f64,
    pub(super) weight: f64,
    pub(super) squares: f64,
}

impl Weighted {
    fn add(&mut self, other: Self) {
        self.count += other.count;
        self.weight += other.weight;
        self.squares += other.squares;
    }
}

/// The fails and the passes of one label.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Split([Weighted; 2]);

impl Split {
    pub(super) fn count(self) -> f64 {
        self.0[0].count + self.0[1].count
    }

    pub(super) fn weight(self) -> f64 {
        self.0[0].weight + self.0[1].weight
    }

    pub(super) fn rate(self) -> Option<f64> {
        (self.weight() > 0.0).then(|| self.0[1].weight / self.weight())
    }

    /// How many tasks of equal weight would say as much.
    pub(super) fn worth(self) -> f64 {
        if self.weight() > 0.0 { self.weight().powi(2) / (self.0[0].squares + self.0[1].squares) } else { 0.0 }
    }

    /// The rate with one pass and one fail added, and the number of tasks that it is then over.
    pub(super) fn smoothed(self) -> (f64, f64) {
        let tries = self.worth() + 2.0;
        ((self.rate().unwrap_or(0.0) * self.worth() + 1.0) / tries, tries)
    }

    fn smoothed_variance(self) -> f64 {
        let (rate, tries) = self.smoothed();
        rate * (1.0 - rate) / tries
    }
}

/// How many times sessions multiply the variance of a rate.
#[derive(Debug, Clone, Copy)]
pub(super) struct Clustering {
    pub(super) verdicts: f64,
    pub(super) reviews: f64,
}

impl Clustering {
    pub(super) const NONE: Self = Self { verdicts: 1.0, reviews: 1.0 };
}

const VALUES: [Option<bool>; 3] = [None, Some(false), Some(true)];

/// By verdict and then by review, each in the order of [`VALUES`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Labels([[Weighted; 3]; 3]);

impl Labels {
    pub(super) fn add(&mut self, verdict: Option<bool>, review: Option<bool>, tasks: Weighted) {
        let place = |label: Option<bool>| label.map_or(0, |passes| 1 + usize::from(passes));
        self.0[place(verdict)][place(review)].add(tasks);
    }

    pub(super) fn merge(&mut self, other: &Self) {
        for (own, theirs) in self.0.as_flattened_mut().iter_mut().zip(other.0.as_flattened()) {
            own.add(*theirs);
        }
    }

    fn split(&self, label: impl Fn(Option<bool>, Option<bool>) -> Option<bool>) -> Split {
        let mut split = Split::default();
        for (verdict, row) in VALUES.into_iter().zip(&self.0) {
            for (review, tasks) in VALUES.into_iter().zip(row) {
                if let Some(passes) = label(verdict, review) {
                    split.0[usize::from(passes)].add(*tasks);
                }
            }
        }
        split
    }

    pub(super) fn read(&self, reading: Reading) -> Split {
        self.split(|verdict, review| reading.of(verdict, review))
    }

    /// The reviews of the tasks that have this verdict, or none.
    pub(super) fn reviews_of(&self, wanted: Option<bool>) -> Split {
        self.split(|verdict, review| review.filter(|_| verdict == wanted))
    }

    /// The number of tasks that have both a verdict and a review.
    pub(super) fn pairs(&self) -> f64 {
        self.reviews_of(Some(true)).count() + self.reviews_of(Some(false)).count()
    }

    /// The share of the tasks that people would pass.
    pub(super) fn reviewed_rate(&self, clustering: Clustering) -> Option<Bounded> {
        if self.pairs() < LEAST_PAIRS {
            return self.reviews_alone(clustering);
        }
        let judge = Judge::of(self)?;
        let paired_variance =
            clustering.reviews * judge.variance_from_reviews() + clustering.verdicts * judge.variance_from_verdicts();
        let paired_rate = judge.true_rate();

        // Reviews of tasks that have no verdict are a second estimate.
        let unpaired = self.reviews_of(None);
        let pairs = judge.passed.worth() + judge.failed.worth();
        let gain = (paired_rate * (1.0 - paired_rate) / paired_variance / pairs).clamp(1.0, MOST_GAIN);
        let part = unpaired.worth() / (unpaired.worth() + gain * pairs);
        let rate = (1.0 - part) * paired_rate + part * unpaired.rate().unwrap_or(0.0);
        let unpaired_variance = clustering.reviews * unpaired.smoothed_variance();
        let reach = Z * ((1.0 - part).powi(2) * paired_variance + part * part * unpaired_variance).sqrt();
        Some(Bounded::reaching(rate, [reach; 2]))
    }

    pub(super) fn reviews_alone(&self, clustering: Clustering) -> Option<Bounded> {
        // Only judged tasks have a share in their weights, so the two kinds are weighed apart.
        let kinds = [self.reviews_of(None), self.split(|verdict, review| verdict.and(review))];
        let worth: f64 = kinds.iter().map(|reviews| reviews.worth()).sum();
        let passes: f64 = kinds.iter().filter_map(|reviews| Some(reviews.rate()? * reviews.worth())).sum();
        Bounded::wilson(passes / worth, worth / clustering.reviews)
    }
}

/// A judge's verdicts, and people's reviews of its passes and of its fails.
#[derive(Debug, Clone, Copy)]
pub(super) struct Judge {
    pub(super) pass_rate: f64,
    pub(super) verdicts: f64,
    pub(super) passed: Split,
    pub(super) failed: Split,
}

impl Judge {
    pub(super) fn of(labels: &Labels) -> Option<Self> {
        let verdicts = labels.read(Reading::Verdict);
        Some(Self {
            pass_rate: verdicts.rate()?,
            verdicts: verdicts.worth(),
            passed: labels.reviews_of(Some(true)),
            failed: labels.reviews_of(Some(false)),
        })
    }

    pub(super) fn true_rate(&self) -> f64 {
        self.true_rate_if(self.passed.smoothed().0, self.failed.smoothed().0)
    }

    /// The arguments are the shares of its passes and of its fails that are successes.
    pub(super) fn true_rate_if(&self, of_passes: f64, of_fails: f64) -> f64 {
        self.pass_rate * of_passes + (1.0 - self.pass_rate) * of_fails
    }

    fn variance_from_reviews(&self) -> f64 {
        self.pass_rate.powi(2) * self.passed.smoothed_variance()
            + (1.0 - self.pass_rate).powi(2) * self.failed.smoothed_variance()
    }

    pub(super) fn variance_from_verdicts(&self) -> f64 {
        let gap = self.passed.smoothed().0 - self.failed.smoothed().0;
        gap * gap * self.pass_rate * (1.0 - self.pass_rate) / self.verdicts
    }

    /// Sensitivity plus specificity less one: the part of a true change that shows in the judge's rate.
    pub(super) fn response_if(&self, of_passes: f64, of_fails: f64) -> f64 {
        let rate = self.true_rate_if(of_passes, of_fails);
        (of_passes - of_fails) * self.pass_rate * (1.0 - self.pass_rate) / (rate * (1.0 - rate))
    }

    /// The response, with its interval by the delta method.
    pub(super) fn response(&self) -> Bounded {
        const STEP: f64 = 1e-6;
        let (of_passes, of_fails) = (self.passed.smoothed().0, self.failed.smoothed().0);
        let value = self.response_if(of_passes, of_fails);
        let by_passes = (self.response_if(of_passes - STEP, of_fails) - value) / STEP;
        let by_fails = (self.response_if(of_passes, of_fails - STEP) - value) / STEP;
        let variance =
            by_passes.powi(2) * self.passed.smoothed_variance() + by_fails.powi(2) * self.failed.smoothed_variance();
        Bounded::reaching(value, [Z * variance.sqrt(); 2])
    }
}
