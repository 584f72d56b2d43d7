//! What an explanation is asked with. The command line and the route both give it as these strings.

use std::time::Duration;

use chrono_tz::Tz;
use serde::Deserialize;
use tracelake_query::{Engine, Period, QueryError, Result, parse_local_moment};

use super::{Measure, Question, Side};
use crate::calendar::LocalPeriod;
use crate::canary::{CanaryRequest, shared_start};

const WEEK: Duration = Duration::from_secs(7 * 24 * 3600);

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ExplainRequest {
    /// The success rate if unset.
    pub metric: Option<String>,
    pub week: Option<String>,
    pub since: Option<String>,
    pub until: Option<String>,
    /// The period to compare with, if it is not the one just before.
    pub baseline_since: Option<String>,
    pub baseline_until: Option<String>,
    pub timezone: Option<Tz>,
    pub baseline: Option<String>,
    pub candidate: Option<String>,
    pub column: Option<String>,
    pub agent: Option<String>,
    /// `DIMENSION=VALUE`
    #[serde(rename = "where")]
    pub conditions: Vec<String>,
}

fn misuse<T>(message: &str) -> Result<T> {
    Err(QueryError::Usage(message.into()))
}

impl ExplainRequest {
    pub(super) async fn question(&self, engine: &Engine) -> Result<Question> {
        let measure = Measure::parse(self.metric.as_deref().unwrap_or("success_rate"))?;
        let conditions =
            [self.conditions.clone(), self.agent.iter().map(|agent| format!("agent={agent}")).collect()].concat();
        let filter = engine.conditions(&conditions).await?;
        engine.check_dimensions(self.column.as_slice()).await?;
        let (sides, period) = match (&self.baseline, &self.candidate) {
            (Some(baseline), Some(candidate)) if baseline != candidate => {
                self.arms(engine, [baseline, candidate]).await?
            }
            (None, None) if self.column.is_none() => self.periods(engine).await?,
            _ => return misuse("two arms need a baseline and a candidate, and they must differ"),
        };
        let arms_column = self.baseline.is_some().then(|| self.column().into());
        Ok(Question { filter, arms_column, ..Question::new(measure, sides, period) })
    }

    fn moments(&self, engine: &Engine, texts: [&Option<String>; 2]) -> Result<Period> {
        let moment = |text: &String| parse_local_moment(text, engine.lake().now(), self.zone());
        let [since, until] = texts.map(|text| text.as_ref().map(moment).transpose());
        Ok(Period { since: since?, until: until? })
    }

    fn column(&self) -> &str {
        self.column.as_deref().unwrap_or("release")
    }

    fn zone(&self) -> Tz {
        self.timezone.unwrap_or(Tz::UTC)
    }

    fn given_period(&self, engine: &Engine) -> Result<Period> {
        match &self.week {
            Some(_) if self.since.is_some() || self.until.is_some() => {
                misuse("give either a week or a range, not both")
            }
            Some(week) => Ok(LocalPeriod::week(week, self.zone())?.into()),
            None => self.moments(engine, [&self.since, &self.until]),
        }
    }

    /// Without a period, arms that ran side by side are compared over the candidate's latest rollout.
    async fn arms(&self, engine: &Engine, names: [&String; 2]) -> Result<([Side; 2], Period)> {
        if self.baseline_since.is_some() || self.baseline_until.is_some() {
            return misuse("compare either two periods or two arms, not both");
        }
        let mut period = self.given_period(engine)?;
        if period.since.is_none() {
            let canary = CanaryRequest {
                baseline: names[0].clone(),
                candidate: names[1].clone(),
                column: self.column.clone(),
                agent: self.agent.clone(),
                conditions: self.conditions.clone(),
                ..CanaryRequest::default()
            };
            period.since = shared_start(engine, &canary, period.until.unwrap_or(engine.lake().now())).await?;
        }
        Ok(([Side::arm(self.column(), names[0], period)?, Side::arm(self.column(), names[1], period)?], period))
    }

    /// Without a start, it is the week up to the newest task.
    async fn periods(&self, engine: &Engine) -> Result<([Side; 2], Period)> {
        let now = engine.lake().now();
        let given = self.given_period(engine)?;
        let newest = engine.lake().tasks.snapshot().await?.newest(now);
        let after_newest =
            newest.map_or(now, |newest| newest.plus(Duration::from_secs(60)).floor(Duration::from_secs(60)).min(now));
        let until = given.until.unwrap_or(if given.since.is_none_or(|since| since < after_newest) {
            after_newest
        } else {
            now
        });
        let later = LocalPeriod::between(given.since.unwrap_or(until.minus(WEEK)), until, self.zone())?;
        let earlier = match self.moments(engine, [&self.baseline_since, &self.baseline_until])? {
            Period { since: Some(since), until } => {
                LocalPeriod::between(since, until.unwrap_or(later.since), self.zone())?
            }
            Period { since: None, until: None } => later.previous(),
            Period { since: None, .. } => return misuse("the period to compare with needs its start too"),
        };
        if earlier.since < later.until && later.since < earlier.until {
            return misuse("the two periods overlap; end one before the other starts");
        }
        let both = Period { since: Some(earlier.since.min(later.since)), until: Some(earlier.until.max(later.until)) };
        Ok(([earlier, later].map(|period| Side::during(period.name(), period.into())), both))
    }
}
