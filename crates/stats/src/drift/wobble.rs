//! How far a series wanders when nothing has changed. Residuals are sums over tasks, in standard deviations of one task.

use super::{WINDOWS_PER_DAY, Window};

/// A lasting wobble shows in how blocks of three hours resemble those that are two to four blocks on. A wobble of an hour
/// has died away by then.
const BLOCKS_IN_A_DAY: i64 = 8;
const LAGS: [usize; 3] = [2, 3, 4];
/// For a wobble that lasts a day, those blocks keep this part of its variance.
const KEPT_AT_THOSE_LAGS: f64 = 0.6;
/// It is believed at this many standard errors.
const CLEAR: f64 = 2.5;

/// The tasks and the residuals of the blocks of that length which end at `end`.
fn blocks(windows: &[(&Window, f64)], length: i64, end: i64) -> Vec<(f64, f64)> {
    let blocks = windows.chunk_by(|a, b| (end - 1 - a.0.index) / length == (end - 1 - b.0.index) / length);
    let add = |(tasks, sum), (window, residual): &(&Window, f64)| (tasks + window.tasks, sum + residual);
    blocks.map(|block| block.iter().fold((0.0, 0.0), add)).collect()
}

/// The variance of the sum of all the residuals, as far as blocks of two hours, six hours or a day show it.
pub(super) fn variation(windows: &[(&Window, f64)], end: i64) -> f64 {
    let between_blocks = |in_a_day: i64| {
        let blocks = blocks(windows, WINDOWS_PER_DAY / in_a_day, end);
        // The mean was fitted to these same blocks, which hides one block's worth of variation. That matters early on.
        let count = blocks.len() as f64;
        blocks.iter().map(|(_, sum)| sum * sum).sum::<f64>() * count / (count - 1.0).max(1.0)
    };
    [12, 4, 1].map(between_blocks).into_iter().fold(0.0, f64::max)
}

/// The variance of a wobble that lasts for about a day.
pub(super) struct Lasting {
    /// Zero unless it is clear.
    pub(super) shown: f64,
    /// What cannot be ruled out.
    pub(super) possible: f64,
}

impl Lasting {
    pub(super) fn fit(windows: &[(&Window, f64)], end: i64) -> Self {
        let blocks = blocks(windows, WINDOWS_PER_DAY / BLOCKS_IN_A_DAY, end);
        let tasks: f64 = blocks.iter().map(|(tasks, _)| tasks).sum();
        let mean = blocks.iter().map(|(_, sum)| sum).sum::<f64>() / tasks;
        let mut products = 0.0;
        let mut squares = 0.0;
        let mut weights = 0.0;
        for (earlier, later) in LAGS.into_iter().flat_map(|lag| blocks.iter().zip(blocks.iter().skip(lag))) {
            let product = (earlier.1 - earlier.0 * mean) * (later.1 - later.0 * mean);
            products += product;
            squares += product * product;
            weights += KEPT_AT_THOSE_LAGS * earlier.0 * later.0;
        }
        if weights == 0.0 {
            return Self { shown: 0.0, possible: f64::INFINITY };
        }
        let (variance, error) = (products / weights, squares.sqrt() / weights);
        Self {
            shown: if variance > CLEAR * error { variance } else { 0.0 },
            possible: variance.max(0.0) + CLEAR * error,
        }
    }
}
