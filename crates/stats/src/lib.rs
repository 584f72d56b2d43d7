//! Statistical decisions as pure functions of sums. Knows nothing of Arrow, storage or the clock.

pub mod attribution;
pub mod canary;
pub mod drift;
pub mod interval;
pub mod spend;

/// The arcsine scale, on which a rate's variance is about `1/n` whatever the rate.
pub(crate) fn stabilise(rate: f64) -> f64 {
    2.0 * rate.clamp(0.0, 1.0).sqrt().asin()
}

pub(crate) fn unstabilise(angle: f64) -> f64 {
    (angle.clamp(0.0, std::f64::consts::PI) / 2.0).sin().powi(2)
}
