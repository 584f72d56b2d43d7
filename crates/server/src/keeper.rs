//! The refresh role: it runs a keeper's rounds, and reports how they go.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;
use tracelake_derive::Keeper;
use tracelake_store::{DutyFlag, Lake, garbage};

const REFRESH_INTERVAL: Duration = Duration::from_millis(500);
const TIDY_INTERVAL: Duration = Duration::from_secs(5);
const RETRY_DELAY: Duration = Duration::from_secs(2);

/// Clones share their state.
#[derive(Clone, Default)]
pub(crate) struct RefreshHealth {
    /// Whether this is the one process that leads the refresh, and tidies the lake.
    pub(crate) has_duty: DutyFlag,
    /// How many of the lake's shards this process derives.
    pub(crate) shards: Gauge,
    pub(crate) upkeep_failures: Counter,
    problem: Arc<Mutex<Option<String>>>,
}

impl RefreshHealth {
    /// Why `tasks` is not being refreshed, if it is not.
    pub(crate) fn problem(&self) -> Option<String> {
        self.problem.lock().clone()
    }

    /// Only a change is logged.
    fn report(&self, problem: Option<String>) {
        let mut known = self.problem.lock();
        if *known == problem {
            return;
        }
        match &problem {
            Some(error) => tracing::error!(error, "cannot refresh tasks; trying again"),
            None => tracing::info!("tasks are being refreshed again"),
        }
        *known = problem;
    }
}

/// Once stopped, it takes one last round.
pub(crate) async fn run(mut keeper: Keeper, health: RefreshHealth, stop: CancellationToken) {
    loop {
        let is_last = stop.is_cancelled();
        let next = Instant::now() + REFRESH_INTERVAL;
        let round = keeper.round(is_last).await;
        health.shards.set(keeper.shards().iter().count() as i64);
        health.report(round.as_ref().err().map(ToString::to_string));
        if is_last {
            break;
        }
        if round.is_err() {
            // Another process may fare better, and must not wait on this one.
            keeper.stand_down().await;
            stop.run_until_cancelled(sleep(RETRY_DELAY)).await;
        }
        if !round.is_ok_and(|has_more| has_more) {
            stop.run_until_cancelled(sleep_until(next)).await;
        }
    }
    keeper.stand_down().await;
}

/// Does the upkeep that no refresh need wait for.
pub(crate) async fn tidy(lake: Lake, grace: Duration, health: RefreshHealth) {
    let mut last_tidied: Option<Instant> = None;
    loop {
        sleep(TIDY_INTERVAL).await;
        if !health.has_duty.is_set() {
            continue;
        }
        let tidied = if last_tidied.is_none_or(|time| time.elapsed() >= garbage::tidying_interval(&lake, grace)) {
            last_tidied = Some(Instant::now());
            garbage::tidy(&lake, grace).await
        } else {
            garbage::write_checkpoints_of_busy_tables(&lake).await
        };
        if let Err(error) = tidied {
            health.upkeep_failures.inc();
            tracing::warn!(%error, "cannot write checkpoints or delete old files; trying again");
        }
    }
}
