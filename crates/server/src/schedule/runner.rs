//! Runs one schedule when it is due. Its position moves in the commit that stores the result.

use std::time::Duration;

use anyhow::Result;
use serde_json::json;
use tracelake_analytics::{AnalyticsError, Engine, JobRequest, LocalPeriod, Period, Records};
use tracelake_model::{ScheduledResult, Time};

use super::settings::{Schedule, Work};
use crate::shared::Shared;

const REPORT: &str = "report";
const TICK: Duration = Duration::from_millis(500);
const RETRY_DELAY: Duration = Duration::from_secs(5);
/// After this many failures the error is the run's result, so that people hear of it and later runs go ahead.
const ATTEMPTS: u32 = 4;
const MOST_ROWS: usize = 10_000;

#[derive(Default)]
struct Runner {
    failures: u32,
    has_said_it_waits: bool,
}

/// Fails if a job cannot be planned, which no later run could mend.
pub(crate) async fn check(engine: &Engine, schedule: &Schedule) -> Result<(), AnalyticsError> {
    let Work::Job { job, request, .. } = &schedule.work else { return Ok(()) };
    let planned = engine.job(job, request).await.map(drop);
    planned.map_err(|error| AnalyticsError::Usage(format!("in the schedule `{}`: {error}", schedule.name)))
}

pub(super) async fn run(shared: &Shared, schedule: &Schedule) {
    let mut runner = Runner::default();
    loop {
        if shared.runs_schedules()
            && let Err(error) = runner.catch_up(shared, schedule).await
        {
            tracing::error!(
                schedule = schedule.name,
                error = format!("{error:#}"),
                "a scheduled run failed; trying again"
            );
            tokio::time::sleep(RETRY_DELAY * runner.failures.max(1)).await;
        }
        tokio::time::sleep(TICK).await;
    }
}

impl Runner {
    async fn catch_up(&mut self, shared: &Shared, schedule: &Schedule) -> Result<()> {
        let lake = &shared.service.lake;
        let mut position = lake.schedule_position(&schedule.name, shared.started_at).await?;
        let (due, has_skipped) = schedule.due(position, lake.now());
        for (index, due_at) in due.into_iter().enumerate() {
            let (since, until) = schedule.period(due_at);
            // After downtime, what Kafka kept meanwhile belongs in the result.
            let freshness = lake.freshness(&shared.service.rules).await?;
            if freshness.complete_until() < until || !freshness.follows_rules {
                if due_at.plus(Duration::from_secs(60)) < lake.now()
                    && !std::mem::replace(&mut self.has_said_it_waits, true)
                {
                    tracing::warn!(schedule = schedule.name, %due_at, "a run waits until its period's traces are stored");
                }
                return Ok(());
            }
            let outcome = match schedule.compute(&shared.engine, due_at).await {
                Err(error) if self.failures + 1 < ATTEMPTS && !matches!(error, AnalyticsError::Usage(_)) => {
                    self.failures += 1;
                    return Err(error.into());
                }
                outcome => outcome,
            };
            let result = ScheduledResult {
                schedule: schedule.name.as_str().into(),
                analysis: if let Work::Job { job, .. } = &schedule.work { job.name.as_str() } else { REPORT }.into(),
                due_at,
                ran_at: lake.now(),
                since,
                until,
                error: outcome.as_ref().err().map(|error| error.to_string().into()),
                result: outcome.ok().map(Into::into),
            };
            let error = result.error.clone();
            if !lake.store_result(result, position).await? {
                return Ok(());
            }
            if has_skipped && index == 0 {
                tracing::warn!(schedule = schedule.name, before = %due_at, "too many runs were missed, so the oldest are skipped");
            }
            tracing::info!(schedule = schedule.name, %due_at, error = error.as_deref(), "stored a scheduled run");
            (position, *self) = (due_at, Self::default());
        }
        Ok(())
    }
}

/// A run covers what it would have, had it been on time.
impl Schedule {
    fn period(&self, due_at: Time) -> (Option<Time>, Time) {
        match &self.work {
            Work::Report(unit) => {
                let period = LocalPeriod::containing(due_at, *unit, self.zone).previous();
                (Some(period.since()), period.until())
            }
            Work::Job { lookback, .. } => (lookback.map(|lookback| due_at.minus(lookback)), due_at),
        }
    }

    async fn compute(&self, engine: &Engine, due_at: Time) -> Result<String, AnalyticsError> {
        let result = match &self.work {
            Work::Report(unit) => {
                json!(engine.report(LocalPeriod::containing(due_at, *unit, self.zone).previous()).await?)
            }
            Work::Job { job, request, .. } => {
                let request = JobRequest {
                    period: Period { since: self.period(due_at).0, until: Some(due_at) },
                    ..request.clone()
                };
                json!(Records::collect_at_most(engine.job(job, &request).await?, MOST_ROWS).await?)
            }
        };
        Ok(result.to_string())
    }
}
