//! Runs one schedule when it is due. Its position moves in the commit that stores the result.

use std::time::Duration;

use tracelake_derive::Freshness;
use tracelake_model::{ScheduledResult, Time};
use tracelake_notify::ScheduleLog;
use tracelake_query::{Engine, QueryError, Result};
use tracelake_store::DutyFlag;

use super::settings::Schedule;

const TICK: Duration = Duration::from_millis(500);
const RETRY_DELAY: Duration = Duration::from_secs(5);
/// After this many failures the error is the run's result, so that people hear of it and later runs go ahead.
const ATTEMPTS: u32 = 4;
/// A run that has waited this long for its traces says so in the log.
const QUIET_WAIT: Duration = Duration::from_secs(60);

pub(crate) struct Runner {
    engine: Engine,
    schedule: Schedule,
    /// A schedule that is new to the lake starts from this time.
    started_at: Time,
    failures: u32,
    has_said_it_waits: bool,
}

impl Runner {
    pub(crate) fn new(engine: Engine, schedule: Schedule, started_at: Time) -> Self {
        Self { engine, schedule, started_at, failures: 0, has_said_it_waits: false }
    }

    pub(crate) async fn run(mut self, has_duty: DutyFlag) {
        loop {
            if has_duty.is_set()
                && let Err(error) = self.catch_up().await
            {
                tracing::error!(
                    schedule = self.schedule.name,
                    error = error.to_string(),
                    "a scheduled run failed; trying again"
                );
                tokio::time::sleep(RETRY_DELAY * self.failures.max(1)).await;
            }
            tokio::time::sleep(TICK).await;
        }
    }

    async fn catch_up(&mut self) -> Result<()> {
        let Self { engine, schedule, .. } = self;
        let lake = engine.lake();
        let log = ScheduleLog::new(&lake.at_leisure(), &schedule.name);
        let mut position = log.position(self.started_at).await?;
        let (due, has_skipped) = schedule.due(position, lake.now());
        for (index, due_at) in due.into_iter().enumerate() {
            let (since, until) = schedule.work.period(due_at, schedule.zone);
            // After downtime, what Kafka kept meanwhile belongs in the result.
            let freshness = Freshness::of(lake, engine.rules()).await?;
            if freshness.complete_until() < until || !freshness.follows_rules {
                if due_at.plus(QUIET_WAIT) < lake.now() && !self.has_said_it_waits {
                    self.has_said_it_waits = true;
                    tracing::warn!(schedule = schedule.name, %due_at, "a run waits until its period's traces are stored");
                }
                return Ok(());
            }
            let outcome = match schedule.work.compute(engine, due_at, schedule.zone).await {
                Err(error) if self.failures + 1 < ATTEMPTS && !matches!(error, QueryError::Usage(_)) => {
                    self.failures += 1;
                    return Err(error);
                }
                outcome => outcome,
            };
            let error = outcome.as_ref().err().map(ToString::to_string);
            let result = ScheduledResult {
                schedule: schedule.name.as_str().into(),
                analysis: schedule.work.name().into(),
                due_at,
                ran_at: lake.now(),
                since,
                until,
                error: error.as_deref().map(Into::into),
                result: outcome.ok().map(Into::into),
            };
            if !log.store(result, position).await?.has_landed() {
                return Ok(());
            }
            if has_skipped && index == 0 {
                tracing::warn!(schedule = schedule.name, before = %due_at, "too many runs were missed, so the oldest are skipped");
            }
            tracing::info!(schedule = schedule.name, %due_at, error, "stored a scheduled run");
            position = due_at;
            self.failures = 0;
            self.has_said_it_waits = false;
        }
        Ok(())
    }
}
