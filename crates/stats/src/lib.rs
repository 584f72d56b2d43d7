//! Makes statistical decisions, as pure functions of sums.
//!
//! The caller adds its tasks up and passes the sums to one of six modules, which gives back plain values.
//!
//! 1. [`interval`] takes the sums behind a rate or a ratio, and gives its 95% interval.
//! 2. [`canary`] takes the sums of two releases, and decides whether to promote, roll back or wait.
//! 3. [`drift`] replays the windows of one series, and says whether it has shifted for good.
//! 4. [`explain`] takes the tasks of two periods or arms one by one, and finds the slices that account for a change.
//! 5. [`spend`] takes two periods, and splits the change in spend into causes that add up to it.
//! 6. [`success`] takes the labels that some tasks have, and estimates how many of all the tasks succeeded.
//!
//! Nothing is kept between calls, so the same sums always give the same answer. The crate knows nothing of Arrow,
//! SQL, storage or the clock.

pub mod canary;
pub mod drift;
pub mod explain;
pub mod interval;
pub mod percentile;
pub mod spend;
pub mod success;

/// The arcsine scale, on which a rate's variance is about `1/n` whatever the rate.
pub(crate) fn stabilise(rate: f64) -> f64 {
    2.0 * rate.clamp(0.0, 1.0).sqrt().asin()
}

pub(crate) fn unstabilise(angle: f64) -> f64 {
    (angle.clamp(0.0, std::f64::consts::PI) / 2.0).sin().powi(2)
}
