//! Decides what the labels between two changes of source rest on.

use std::collections::{BTreeMap, BTreeSet};

use super::era::{Basis, Era, REVIEW_REACH_DAYS, STATUS, labels_within_reach};
use super::eras::LEAST_LABELS;
use super::history::{AgentHistory, DAY, Day, Days, UNTIMED};
use super::labels::{LEAST_PAIRS, Labels, Reading};

/// The labels between two changes of source.
pub(super) struct Stretch<'a> {
    start: i64,
    end: i64,
    judges: Vec<(&'a str, Vec<(i64, &'a Day)>)>,
    fields: Vec<(i64, &'a Day)>,
    reviews: Vec<(i64, &'a Day)>,
}

fn count(days: &[(i64, &Day)]) -> f64 {
    days.iter().map(|(_, day)| day.count).sum()
}

impl<'a> Stretch<'a> {
    pub(super) fn of(agent: &'a AgentHistory, start: i64, end: i64) -> Self {
        let within = |days: &'a Days| -> Vec<(i64, &'a Day)> {
            let is_within = |number: i64, day: &Day| {
                if number == UNTIMED { end == i64::MAX } else { day.last >= start && day.first < end }
            };
            days.iter().map(|(number, day)| (*number, day)).filter(|(number, day)| is_within(*number, day)).collect()
        };
        let judges = agent.judges.iter().map(|(name, days)| (name.as_str(), within(days))).collect();
        Self { start, end, judges, fields: within(&agent.fields), reviews: within(&agent.reviews) }
    }

    /// There are several if reviews are within reach of only a part of it.
    pub(super) fn eras(&self, is_current: bool) -> Vec<(i64, Era)> {
        let verdicts: f64 = self.judges.iter().map(|(_, days)| count(days)).sum();
        let with_field = |days: &[(i64, &Day)]| days.iter().map(|(_, day)| day.with_field).sum::<f64>();
        // A score outranks a field. Where a sample is judged, the other tasks' fields would only water it down.
        let samples_fields = self.judges.iter().any(|(name, days)| {
            with_field(days) >= LEAST_LABELS && (name.starts_with("model") || days.iter().any(|(_, day)| day.has_share))
        });
        let without_field = verdicts - self.judges.iter().map(|(_, days)| with_field(days)).sum::<f64>();
        let sets_fields_apart = !samples_fields && without_field >= LEAST_LABELS;
        let uses_fields = !samples_fields && !sets_fields_apart;
        let fields = if uses_fields { count(&self.fields) } else { 0.0 };
        let reviews = count(&self.reviews);
        let era = Era { is_current, uses_fields, sets_fields_apart, ..STATUS.clone() };
        if fields > 0.0 && fields >= verdicts.max(reviews) {
            return vec![(self.start, Era { basis: Basis::Field, ..era })];
        }
        if reviews > verdicts {
            return vec![(self.start, Era { basis: Basis::Reviewed, ..era })];
        }

        let is_named = |(name, days): &&(&str, Vec<_>)| !name.is_empty() && count(days) > 0.05 * verdicts;
        let names: Vec<&str> = self.judges.iter().filter(is_named).map(|(name, _)| *name).collect();
        let judged =
            Era { basis: Basis::Judged, judges: (!names.is_empty()).then(|| names.join(", ")), has_judge: true, ..era };
        let mut days = BTreeMap::<i64, Labels>::new();
        let used_fields = self.fields.iter().filter(|_| uses_fields);
        for (number, day) in self.judges.iter().flat_map(|(_, days)| days).chain(used_fields).chain(&self.reviews) {
            days.entry(*number).or_default().merge(&day.labels);
        }
        self.split_by_reviews(&judged, &days)
    }

    fn split_by_reviews(&self, judged: &Era, days: &BTreeMap<i64, Labels>) -> Vec<(i64, Era)> {
        let mut turns = BTreeSet::from([self.start]);
        for (number, _) in days.range(UNTIMED + 1..).filter(|(_, day)| day.read(Reading::Review).count() > 0.0) {
            let edges = [number - REVIEW_REACH_DAYS, number + REVIEW_REACH_DAYS + 1].map(|day| day.saturating_mul(DAY));
            turns.extend(edges.into_iter().filter(|edge| (self.start..self.end).contains(edge)));
        }
        let mut eras: Vec<(i64, Era)> = Vec::new();
        for start in turns {
            let day = start.div_euclid(DAY);
            let is_reviewed = labels_within_reach(days, day, day).read(Reading::Review).count() >= LEAST_PAIRS;
            let basis = if is_reviewed { Basis::Reviewed } else { Basis::Judged };
            if eras.last().is_none_or(|(_, last)| last.basis != basis) {
                let days = if is_reviewed { days.clone() } else { BTreeMap::new() };
                eras.push((start, Era { basis, days, ..judged.clone() }));
            }
        }
        eras
    }
}
