//! Runs jobs at intervals, and logs what they find.

use std::sync::Arc;
use std::time::Duration;

use tracelake_analytics::{AnalyticsError, Job, JobRequest, Period, Records};

use crate::shared::Shared;

/// Lets the first records arrive before anything is computed over them.
const FIRST_DELAY: Duration = Duration::from_secs(5);
const MOST_ROWS_LOGGED: usize = 50;

pub struct LoggedJob {
    pub job: Job,
    pub request: JobRequest,
    pub interval: Duration,
    /// Each run covers the tasks that started within this time before it.
    pub lookback: Duration,
}

pub(crate) async fn run(shared: Arc<Shared>) {
    let jobs = shared.service.jobs.iter().map(|logged| repeat(&shared, logged));
    futures::future::join_all(jobs).await;
}

pub(crate) fn ticker(interval: Duration) -> tokio::time::Interval {
    let mut ticker = tokio::time::interval_at(tokio::time::Instant::now() + FIRST_DELAY.min(interval), interval);
    ticker.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    ticker
}

async fn repeat(shared: &Shared, logged: &LoggedJob) {
    let mut ticker = ticker(logged.interval);
    loop {
        ticker.tick().await;
        if let Err(error) = run_job(shared, logged).await {
            tracing::error!(job = logged.job.name, %error, "a scheduled job failed");
        }
    }
}

async fn run_job(shared: &Shared, logged: &LoggedJob) -> Result<(), AnalyticsError> {
    let period = Period { since: Some(shared.service.lake.now().minus(logged.lookback)), until: None };
    let records =
        Records::collect(shared.engine.job(&logged.job, &JobRequest { period, ..logged.request.clone() }).await?)
            .await?;
    for row in records.objects().take(MOST_ROWS_LOGGED) {
        tracing::info!(job = logged.job.name, result = %serde_json::Value::Object(row));
    }
    Ok(())
}
