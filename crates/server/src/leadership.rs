//! Holds the lease that lets one process check alerts and run schedules, or stands by for it.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures::future::OptionFuture;
use tokio_util::sync::CancellationToken;
use tracelake_lake::{Duty, Lease};

use crate::shared::Shared;

const INTERVAL: Duration = Duration::from_millis(500);

pub(crate) async fn run(shared: Arc<Shared>, stop: CancellationToken) {
    let mut lease = None;
    let hold = async {
        loop {
            if !lease.as_ref().is_some_and(Lease::is_held) {
                shared.holds_schedules.store(false, Ordering::Relaxed);
                // The watchdog reports a store that fails.
                lease = Lease::try_acquire(&shared.service.lake, Duty::Schedules).await.ok().flatten();
                if lease.is_some() {
                    shared.holds_schedules.store(true, Ordering::Relaxed);
                    tracing::info!("this process now runs the alerts and schedules");
                }
            }
            tokio::time::sleep(INTERVAL).await;
        }
    };
    stop.run_until_cancelled(hold).await;
    OptionFuture::from(lease.map(Lease::release)).await;
}
