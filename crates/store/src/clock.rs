use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tracelake_model::Time;

/// Whatever needs the time is handed one of these, so that a test can move it.
pub type Clock = Arc<dyn Fn() -> Time + Send + Sync>;

#[expect(clippy::disallowed_methods, reason = "this is the one place that reads the system's clock")]
pub fn system_clock() -> Clock {
    Arc::new(|| SystemTime::now().into())
}

/// Says when work that recurs is due again.
#[derive(Debug, Clone, Copy)]
pub struct Cadence {
    last: Time,
    interval: Duration,
}

impl Cadence {
    pub fn after(last: Time, interval: Duration) -> Self {
        Self { last, interval }
    }

    /// Work is also due once the clock has been set back, since it could otherwise wait for years.
    pub fn is_due(&self, now: Time) -> bool {
        now < self.last || now >= self.last.plus(self.interval)
    }

    /// If the work is due, the next interval starts now.
    pub fn take_turn(&mut self, now: Time) -> bool {
        let is_due = self.is_due(now);
        if is_due {
            self.last = now;
        }
        is_due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_turn_comes_after_each_interval_and_when_the_clock_goes_back() {
        let mut cadence = Cadence::after(Time(100), Duration::from_micros(10));
        let turns = [109, 110, 119, 50, 59, 60].map(|now| cadence.take_turn(Time(now)));
        assert_eq!(turns, [false, true, false, true, false, true]);
    }
}
