//! Notices an outage of the store while nothing is being stored, and one in which requests hang instead of failing.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::shared::Shared;

const PROBE_INTERVAL: Duration = Duration::from_secs(3);
const LONGEST_SILENCE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(crate) struct StoreHealth {
    failure: Option<String>,
    asked_at: Option<Instant>,
}

impl StoreHealth {
    pub(crate) fn problem(&self) -> Option<String> {
        let silence = self.asked_at.map(|time| time.elapsed()).filter(|silence| *silence > LONGEST_SILENCE);
        let silence = silence.map(|silence| format!("the lake's storage has not answered for {} s", silence.as_secs()));
        self.failure.clone().or(silence)
    }
}

pub(crate) async fn run(shared: Arc<Shared>) {
    loop {
        shared.store_health.lock().asked_at = Some(Instant::now());
        let failure = shared.service.lake.probe().await.err().map(|error| error.to_string());
        *shared.store_health.lock() = StoreHealth { failure, asked_at: None };
        tokio::time::sleep(PROBE_INTERVAL).await;
    }
}
