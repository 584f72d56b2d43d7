//! What a schedule runs. A run covers what it would have, had it been on time.

use std::time::Duration;

use chrono_tz::Tz;
use serde_json::json;
use tracelake_analyses::calendar::LocalPeriod;
use tracelake_analyses::report;
use tracelake_model::Time;
use tracelake_model::figures::CalendarUnit;
use tracelake_query::{Engine, Job, JobRequest, Period, Result, records};
use tracelake_render::CostReport;

const MOST_ROWS: usize = 10_000;

pub(crate) enum Work {
    Report(CalendarUnit),
    Job { job: Job, request: JobRequest, lookback: Option<Duration> },
}

impl Work {
    pub(super) fn name(&self) -> &str {
        match self {
            Self::Report(_) => "report",
            Self::Job { job, .. } => &job.name,
        }
    }

    /// Fails if a job cannot be planned, which no later run could mend.
    pub(crate) async fn check(&self, engine: &Engine) -> Result<()> {
        match self {
            Self::Report(_) => Ok(()),
            Self::Job { job, request, .. } => job.run(engine, request).await.map(drop),
        }
    }

    /// The start of what a run covers, if it has one, and its end.
    pub(super) fn period(&self, due_at: Time, zone: Tz) -> (Option<Time>, Time) {
        match self {
            Self::Report(unit) => {
                let period = last_whole(*unit, due_at, zone);
                (Some(period.since()), period.until())
            }
            Self::Job { lookback, .. } => (lookback.map(|lookback| due_at.minus(lookback)), due_at),
        }
    }

    /// Gives the result as JSON.
    pub(super) async fn compute(&self, engine: &Engine, due_at: Time, zone: Tz) -> Result<String> {
        let result = match self {
            Self::Report(unit) => {
                let (figures, coverage) = report::figures(engine, last_whole(*unit, due_at, zone)).await?;
                json!(CostReport::new(figures, &coverage))
            }
            Self::Job { job, request, .. } => {
                let (since, until) = self.period(due_at, zone);
                let request = JobRequest { period: Period { since, until: Some(until) }, ..request.clone() };
                json!(records::collect_at_most(job.run(engine, &request).await?, MOST_ROWS).await?)
            }
        };
        Ok(result.to_string())
    }
}

fn last_whole(unit: CalendarUnit, before: Time, zone: Tz) -> LocalPeriod {
    LocalPeriod::containing(before, unit, zone).previous()
}
