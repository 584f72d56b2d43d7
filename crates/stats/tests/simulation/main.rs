//! Seeded simulations of the decisions' error rates and delays. Each prints its table.
//!
//! By default they are small. `TRACELAKE_TEST_RUNS=1000 cargo test --release -p tracelake-stats -- --nocapture` gives
//! the figures in `docs/`.
#![cfg(test)]

mod canary;
mod drift;
mod explain;
mod rollout;
mod slices;
mod success;

use rand::Rng;
use rand_chacha::ChaCha8Rng;

fn runs(small: u64) -> u64 {
    std::env::var("TRACELAKE_TEST_RUNS").map_or(small, |runs| runs.parse().unwrap())
}

fn normal(rng: &mut ChaCha8Rng) -> f64 {
    rng.sample(rand_distr::StandardNormal)
}

/// With `None` above every number.
fn median(mut values: Vec<Option<u64>>) -> Option<u64> {
    values.sort_by_key(|value| value.unwrap_or(u64::MAX));
    values[values.len() / 2]
}
