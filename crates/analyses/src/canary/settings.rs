//! What a canary is asked with. The command line, the routes and the configuration all give it as these strings.

use std::time::Duration;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use tracelake_model::Time;
use tracelake_query::{ATTRIBUTE_PREFIX, QueryError, Result, parse_condition, parse_moment, task_column, unknown};

use super::metric::Metric;

const DEFAULT_MAX_LAG: Duration = Duration::from_secs(120);

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CanaryRequest {
    pub baseline: String,
    pub candidate: String,
    /// The column that names the arms; `release` if unset.
    pub column: Option<String>,
    pub agent: Option<String>,
    /// `DIMENSION=VALUE`. The verdict is on the tasks that meet them all.
    #[serde(rename = "where")]
    pub conditions: Vec<String>,
    /// The column that traffic is routed by; `session_id` if unset.
    pub unit: Option<String>,
    pub horizon: Option<String>,
    pub max_lag: Option<String>,
    pub since: Option<String>,
    pub until: Option<String>,
    /// `TIME=SHARE`
    pub step: Vec<String>,
    pub metric: Vec<String>,
    /// `METRIC=SIZE`
    pub margin: Vec<String>,
    /// `status` says that for this agent an error is the only way to fail.
    pub outcomes: Option<String>,
}

/// A request that has been checked.
#[derive(Debug, Clone)]
pub struct CanarySettings {
    pub request: CanaryRequest,
    pub(super) horizon: Option<Duration>,
    pub(super) max_lag: Duration,
    pub(super) since: Option<Time>,
    pub(super) until: Option<Time>,
    pub(super) steps: Vec<(Time, f64)>,
    pub(super) metrics: Vec<Judged>,
    pub(super) trusts_status: bool,
    /// Whether the verdict steers a rollout. That is then a new one, of which one that is over says nothing.
    pub is_for_a_controller: bool,
}

/// A metric that is to be judged.
#[derive(Debug, Clone)]
pub(super) struct Judged {
    pub(super) metric: Metric,
    /// A fraction: of all tasks for a rate, and of the baseline's value for an amount.
    pub(super) margin: Option<f64>,
    pub(super) was_asked_for: bool,
}

fn misuse(message: String) -> QueryError {
    QueryError::Usage(message)
}

fn fraction(text: &str) -> Option<f64> {
    let number = text
        .trim()
        .strip_suffix('%')
        .map_or_else(|| text.trim().parse(), |percent| percent.parse().map(|percent: f64| percent / 100.0));
    number.ok().filter(|number| number.is_finite() && *number >= 0.0)
}

impl CanaryRequest {
    pub(super) fn arms_column(&self) -> &str {
        self.column.as_deref().unwrap_or("release")
    }

    pub(super) fn unit_column(&self) -> &str {
        self.unit.as_deref().unwrap_or("session_id")
    }

    /// From a query string or a webhook's metadata. Lists may be repeated, and all but `where` joined by commas.
    pub fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let one = Some(value.to_owned()).filter(|value| !value.is_empty());
        let list = value.split(',').filter(|item| !item.is_empty()).map(str::to_owned);
        match name {
            "baseline" => self.baseline = value.into(),
            "candidate" => self.candidate = value.into(),
            "column" => self.column = one,
            "agent" => self.agent = one,
            "where" => self.conditions.extend(one),
            _ if name == "task_type" || name.starts_with(ATTRIBUTE_PREFIX) => {
                self.conditions.extend(one.map(|value| format!("{name}={value}")));
            }
            "unit" => self.unit = one,
            "horizon" => self.horizon = one,
            "max_lag" => self.max_lag = one,
            "since" => self.since = one,
            "until" => self.until = one,
            "outcomes" => self.outcomes = one,
            "step" => self.step.extend(list),
            "metric" => self.metric.extend(list),
            "margin" => self.margin.extend(list),
            _ => {
                let known = [
                    "baseline",
                    "candidate",
                    "column",
                    "agent",
                    "task_type",
                    "attributes.KEY",
                    "where",
                    "unit",
                    "horizon",
                    "max_lag",
                    "since",
                    "until",
                    "step",
                    "metric",
                    "margin",
                    "outcomes",
                ];
                return Err(unknown("canary setting", name, &known));
            }
        }
        Ok(())
    }

    /// Ages such as `24h` count back from `now`.
    pub fn check(self, now: Time) -> Result<CanarySettings> {
        if self.baseline.is_empty() || self.candidate.is_empty() || self.baseline == self.candidate {
            return Err(misuse("a canary needs a baseline and a candidate, and they must differ".into()));
        }
        for column in self.column.iter().chain(&self.unit) {
            task_column(column)?;
        }
        for condition in &self.conditions {
            parse_condition(condition)?;
        }
        let duration = |text: &String| {
            humantime::parse_duration(text)
                .map_err(|_| misuse(format!("`{text}` is not a duration; write one such as 15m")))
        };
        let moment = |text: &str| parse_moment(text, now);
        let step = |text: &String| {
            let parts = text
                .rsplit_once('=')
                .and_then(|(time, share)| Some((time, fraction(share).filter(|share| *share <= 1.0)?)));
            let (time, share) = parts.ok_or_else(|| {
                misuse(format!("the step `{text}` is not TIME=SHARE, such as 2026-11-02T09:00:00Z=5%"))
            })?;
            Ok((moment(time)?, share))
        };
        let mut steps = self.step.iter().map(step).collect::<Result<Vec<_>>>()?;
        steps.sort_by_key(|(time, _)| *time);
        if let Some(outcomes) = self.outcomes.as_deref().filter(|outcomes| *outcomes != "status") {
            return Err(unknown("kind of outcomes", outcomes, &["status"]));
        }
        Ok(CanarySettings {
            trusts_status: self.outcomes.is_some(),
            is_for_a_controller: false,
            horizon: self.horizon.as_ref().map(duration).transpose()?,
            max_lag: self.max_lag.as_ref().map_or(Ok(DEFAULT_MAX_LAG), duration)?,
            since: self.since.as_deref().map(moment).transpose()?,
            until: self.until.as_deref().map(moment).transpose()?,
            steps,
            metrics: self.metrics()?,
            request: self,
        })
    }

    /// Scores are judged beside the standard metrics, unless some of those are named too.
    fn metrics(&self) -> Result<Vec<Judged>> {
        let named = self.metric.iter().unique().map(|name| Metric::parse(name)).collect::<Result<Vec<_>>>()?;
        let mut metrics = Vec::new();
        if named.iter().all(|metric| metric.score().is_some()) {
            metrics.extend(Metric::STANDARD.map(|metric| Judged { metric, margin: None, was_asked_for: false }));
        }
        metrics.extend(named.into_iter().map(|metric| Judged { metric, margin: None, was_asked_for: true }));
        let names: Vec<String> = metrics.iter().map(|judged| judged.metric.name()).collect();
        for text in &self.margin {
            let parts =
                text.rsplit_once('=').and_then(|(name, size)| Some((name, fraction(size).filter(|size| *size > 0.0)?)));
            let (name, size) = parts.ok_or_else(|| {
                misuse(format!("the margin `{text}` is not METRIC=SIZE, such as success_rate=0.03 or latency=30%"))
            })?;
            let Some(position) = names.iter().position(|judged| judged == name) else {
                return Err(unknown("metric being judged", name, &names.iter().map(String::as_str).collect_vec()));
            };
            if size >= 1.0 && !text.ends_with('%') {
                return Err(misuse(format!(
                    "the margin `{text}` would allow {}% of harm; write a percentage with %, as in {name}=20%",
                    100.0 * size
                )));
            }
            metrics[position].margin = Some(size);
        }
        Ok(metrics)
    }
}
