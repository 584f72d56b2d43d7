//! Caps, margins and horizons, from how an amount was distributed before the candidate could affect it.

use std::collections::BTreeMap;

const LEAST_TASKS_FOR_A_CAP: f64 = 1000.0;

/// Tasks by amount, in bins about 1% wide.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Histogram {
    /// Each bin's tasks and their total, by `ceil(100 ln amount)`.
    bins: BTreeMap<i64, (f64, f64)>,
}

impl Histogram {
    pub fn add(&mut self, bin: i64, tasks: f64, total: f64) {
        let (bin_tasks, bin_total) = self.bins.entry(bin).or_default();
        (*bin_tasks, *bin_total) = (*bin_tasks + tasks, *bin_total + total);
    }

    pub fn tasks(&self) -> f64 {
        self.bins.values().map(|(tasks, _)| tasks).sum()
    }

    /// The top of the bin that holds the quantile.
    pub fn quantile(&self, share: f64) -> Option<f64> {
        let mut remaining = share * self.tasks();
        let reaches = |(_, (tasks, _)): &(&i64, &(f64, f64))| {
            remaining -= tasks;
            remaining <= 1e-9
        };
        self.bins.iter().find(reaches).map(|(bin, _)| (*bin as f64 / 100.0).exp())
    }

    /// The 99th percentile. Where amounts hardly vary it is twice the median, or the cap would hide a general rise.
    fn cap(&self) -> Option<f64> {
        Some(self.quantile(0.99)?.max(2.0 * self.quantile(0.5)?))
    }

    /// A task type's cap: its own if it has enough tasks, else that of all types.
    pub fn cap_or(&self, overall: &Self) -> Option<f64> {
        if self.tasks() >= LEAST_TASKS_FOR_A_CAP { self.cap() } else { overall.cap() }
    }

    /// How a rise of every amount by the fraction `rise` would look on the log scale, once capped.
    pub fn margin<'a>(types: impl Iterator<Item = &'a Self> + Clone, overall: &Self, rise: f64) -> f64 {
        let total = |factor| {
            types
                .clone()
                .filter_map(|amounts| Some(amounts.capped_total(factor, amounts.cap_or(overall)?)))
                .sum::<f64>()
        };
        Some((total(1.0 + rise) / total(1.0)).ln())
            .filter(|margin| margin.is_finite() && *margin > 0.0)
            .unwrap_or(rise.ln_1p())
    }

    fn capped_total(&self, factor: f64, cap: f64) -> f64 {
        self.bins.values().map(|(tasks, total)| (factor * total).min(cap * tasks)).sum()
    }
}
