//! Holds the lease that lets one process check alerts and run schedules, or stands by for it.

use std::time::Duration;

use tokio_util::sync::CancellationToken;
use tracelake_store::{Duty, DutyFlag, Lake, Lease, Standby};

const INTERVAL: Duration = Duration::from_millis(500);

pub(crate) async fn run(lake: Lake, has_duty: DutyFlag, stop: CancellationToken) {
    let mut lease = None;
    let mut standby = Standby::new(&lake, Duty::Schedules);
    let hold = async {
        loop {
            if !lease.as_ref().is_some_and(Lease::is_held) {
                has_duty.set(false);
                // The watchdog reports a store that fails.
                lease = standby.try_acquire().await.ok().flatten();
                if lease.is_some() {
                    // What this process last read of the alerts is from before the last holder stopped.
                    lake.wake();
                    has_duty.set(true);
                    tracing::info!("this process now runs the alerts and schedules");
                }
            }
            tokio::time::sleep(INTERVAL).await;
        }
    };
    stop.run_until_cancelled(hold).await;
    if let Some(lease) = lease {
        lease.release().await;
    }
}
