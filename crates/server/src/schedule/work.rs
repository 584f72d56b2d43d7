//! What a schedule runs. A run covers what it would have, had it been on time.

use std::time::Duration;

use chrono_tz::Tz;
use serde::Deserialize;
use serde_json::json;
use tracelake_analyses::calendar::LocalPeriod;
use tracelake_analyses::report;
use tracelake_model::Time;
use tracelake_model::figures::CalendarUnit;
use tracelake_query::{Engine, Job, JobRequest, Period, Result, records, task_column};
use tracelake_render::{CostReport, sentence};

const MOST_ROWS: usize = 10_000;

/// What a run covers: the last whole day, week or month, or the whole days of the month so far.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Covered {
    Day,
    Week,
    Month,
    MonthToDate,
}

impl Covered {
    fn at(self, due_at: Time, zone: Tz) -> LocalPeriod {
        let present = |unit| LocalPeriod::containing(due_at, unit, zone);
        match self {
            Self::Day => present(CalendarUnit::Day).previous(),
            Self::Week => present(CalendarUnit::Week).previous(),
            Self::Month => present(CalendarUnit::Month).previous(),
            Self::MonthToDate => LocalPeriod::month_up_to(present(CalendarUnit::Day).since(), zone),
        }
    }
}

pub(crate) enum Work {
    Report { covered: Covered, by: Vec<String> },
    Job { job: Job, request: JobRequest, covered: Option<Covered>, lookback: Option<Duration> },
}

impl Work {
    pub(super) fn name(&self) -> &str {
        match self {
            Self::Report { .. } => "report",
            Self::Job { job, .. } => &job.name,
        }
    }

    /// Fails if a job cannot be planned, which no later run could mend.
    pub(crate) async fn check(&self, engine: &Engine) -> Result<()> {
        match self {
            Self::Report { by, .. } => by.iter().try_for_each(|name| task_column(name).map(drop)),
            Self::Job { job, request, .. } => job.check(engine, request).await,
        }
    }

    /// The start of what a run covers, if it has one, and its end.
    pub(super) fn period(&self, due_at: Time, zone: Tz) -> (Option<Time>, Time) {
        match self {
            Self::Report { covered, .. } | Self::Job { covered: Some(covered), .. } => {
                let period = covered.at(due_at, zone);
                (Some(period.since()), period.until())
            }
            Self::Job { lookback, .. } => (lookback.map(|lookback| due_at.minus(lookback)), due_at),
        }
    }

    /// Gives the result as JSON.
    pub(super) async fn compute(&self, engine: &Engine, due_at: Time, zone: Tz) -> Result<String> {
        let result = match self {
            Self::Report { covered, by } => {
                let (figures, coverage) = report::figures(engine, covered.at(due_at, zone), by, sentence).await?;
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_covers_whole_local_days() {
        let covers = |covered: Covered, due_at| {
            let period = covered.at(tracelake_query::parse_moment(due_at, Time(0)).unwrap(), chrono_tz::Europe::Berlin);
            format!("{} {}", period.since(), period.until())
        };
        assert_eq!(covers(Covered::Week, "2026-11-11T07:00:00Z"), "2026-11-01T23:00:00Z 2026-11-08T23:00:00Z");
        assert_eq!(covers(Covered::MonthToDate, "2026-11-11T07:00:00Z"), "2026-10-31T23:00:00Z 2026-11-10T23:00:00Z");
        assert_eq!(covers(Covered::MonthToDate, "2026-12-01T07:00:00Z"), "2026-10-31T23:00:00Z 2026-11-30T23:00:00Z");
    }
}
