use std::time::Duration;

/// Lets the first records arrive before anything is computed over them.
const FIRST_DELAY: Duration = Duration::from_secs(5);

pub(crate) fn ticker(interval: Duration) -> tokio::time::Interval {
    let mut ticker = tokio::time::interval_at(tokio::time::Instant::now() + FIRST_DELAY.min(interval), interval);
    ticker.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    ticker
}
