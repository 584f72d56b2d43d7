//! Notices an outage of the store while nothing is being stored, and one in which requests hang instead of failing.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;
use tracelake_store::Lake;

const PROBE_INTERVAL: Duration = Duration::from_secs(3);
/// In a quiet lake it otherwise only reads, and shares that request with the rest of the process.
const QUIET_WRITE_INTERVAL: Duration = Duration::from_secs(120);
const LONGEST_SILENCE: Duration = Duration::from_secs(10);

/// Clones share their state.
#[derive(Clone, Default)]
pub(crate) struct Watchdog(Arc<Mutex<LastProbe>>);

#[derive(Default)]
struct LastProbe {
    failure: Option<String>,
    /// It is set while a probe waits for its answer.
    asked_at: Option<Instant>,
}

impl Watchdog {
    pub(crate) fn problem(&self) -> Option<String> {
        let last = self.0.lock();
        let silence = last.asked_at.map(|time| time.elapsed()).filter(|silence| *silence > LONGEST_SILENCE);
        let silence = silence.map(|silence| format!("the lake's storage has not answered for {} s", silence.as_secs()));
        last.failure.clone().or(silence)
    }

    pub(crate) async fn run(self, lake: Lake) {
        let mut last_write: Option<Instant> = None;
        loop {
            self.0.lock().asked_at = Some(Instant::now());
            let answer = if lake.is_quiet() && last_write.is_some_and(|time| time.elapsed() < QUIET_WRITE_INTERVAL) {
                lake.at_leisure().spans.snapshot().await.map(drop)
            } else {
                last_write = Some(Instant::now());
                lake.probe().await
            };
            last_write.take_if(|_| answer.is_err());
            let failure = answer.err().map(|error| error.to_string());
            *self.0.lock() = LastProbe { failure, asked_at: None };
            tokio::time::sleep(PROBE_INTERVAL).await;
        }
    }
}
