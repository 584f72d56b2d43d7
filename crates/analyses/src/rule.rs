//! An alert rule: a query, a condition on its rows, and how long the condition must hold.

use std::collections::BTreeMap;
use std::time::Duration;

use datafusion::dataframe::DataFrame;
use datafusion::logical_expr::ident;
use serde::Deserialize;
use serde_json::{Map, Value};
use tracelake_model::Time;
use tracelake_query::{Arguments, Engine, Period, QueryError, Result, placeholders_in, records};

use crate::sql::query;

pub const MOST_BREACHES: usize = 100;
const LAG: &str = "lag_seconds";
const EXACT: &str = "exact";
const MINUTE: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    pub name: String,
    /// May use `$now`, `$lag_seconds` and `$exact`. Its text columns say what a row is about, and the others are its figures.
    pub sql: String,
    /// A SQL expression over the query's columns. Each row that meets it is an alert.
    pub condition: String,
    #[serde(default, rename = "for", with = "humantime_serde")]
    pub duration: Duration,
    /// Narrows `tasks` and `calls` to those that started within this time.
    #[serde(default, with = "humantime_serde")]
    pub since: Option<Duration>,
    #[serde(default = "default_severity")]
    pub severity: String,
    /// `{column}` stands for that column's value.
    pub summary: Option<String>,
    /// Text columns that are figures all the same, so that a change in them does not make another alert.
    #[serde(skip)]
    text_figures: &'static [&'static str],
    /// Narrows the tables further, to this long before the newest task.
    #[serde(skip)]
    since_newest: Option<Duration>,
}

fn default_severity() -> String {
    "warning".into()
}

/// A row that meets a rule's condition.
#[derive(Debug, Clone, PartialEq)]
pub struct Breach {
    pub labels: BTreeMap<String, String>,
    pub figures: Map<String, Value>,
    pub summary: String,
}

impl Rule {
    /// Drift takes hours by design; these catch what cannot wait.
    pub fn built_in() -> Vec<Self> {
        let rule = |name: &str, sql: &str, condition: &str, minutes: u32, hours: u32, summary: &str| Self {
            name: name.into(),
            sql: sql.into(),
            condition: condition.into(),
            duration: minutes * MINUTE,
            since: Some(hours * 60 * MINUTE),
            severity: "critical".into(),
            summary: Some(summary.into()),
            text_figures: &["basis", "outcome"],
            since_newest: None,
        };
        vec![
            rule(
                "success_fall",
                query!("alerts/success_fall"),
                "tasks >= 20 AND usual_tasks >= 50 AND usual_success_rate - success_rate >= 0.2 AND z >= 5",
                0,
                25,
                "Of the last {tasks} tasks of {agent}, a share of {success_rate} {outcome}, against {usual_success_rate} before",
            ),
            rule(
                "cost_spike",
                query!("alerts/cost_spike"),
                "usual_tasks >= 50 AND usd >= 1 AND ((tasks >= 20 AND usd_per_task >= 3 * usual_usd_per_task) \
                 OR (hours_of_history >= 12 AND usd >= 3 * usual_peak_usd))",
                0,
                25,
                "{agent} spent ${usd} in half an hour, ${usd_per_task} a task against ${usual_usd_per_task} before",
            ),
            Self {
                // It needs the day before the last sign of life, and the newest task's clock may be a day ahead.
                since_newest: Some(72 * 60 * MINUTE),
                ..rule(
                    "no_data",
                    query!("alerts/no_data"),
                    "usual_tasks >= 50 AND silent_minutes > greatest(15, 2 * longest_lull_minutes)",
                    0,
                    30 * 24,
                    "No task has been heard from for {silent_minutes} minutes",
                )
            },
            rule(
                "records_lost",
                query!("alerts/records_lost"),
                "gaps > 0",
                0,
                24,
                "Kafka deleted records of {topic} before they were stored, so every figure lacks them; `rejects` has their offsets",
            ),
            rule(
                "ingest_lag",
                query!("alerts/ingest_lag"),
                "lag_seconds > 120",
                2,
                0,
                "Tasks are {lag_seconds} seconds behind what has been sent, so the other alerts are on hold",
            ),
        ]
    }

    /// Whether it has something to say while the data is behind. Any other rule would mistake the lag for a change.
    pub fn watches_lag(&self) -> bool {
        self.uses(LAG)
    }

    fn uses(&self, placeholder: &str) -> bool {
        placeholders_in(&self.sql).is_ok_and(|names| names.contains(placeholder))
    }

    fn breach(&self, row: Map<String, Value>, is_label: impl Fn(&str) -> bool) -> Breach {
        let show = |value: &Value| match value {
            Value::String(text) => text.clone(),
            Value::Null => "(unknown)".into(),
            Value::Number(number) if number.is_f64() => {
                ((number.as_f64().unwrap_or_default() * 1e4).round() / 1e4).to_string()
            }
            other => other.to_string(),
        };
        // In one pass, so that a value which looks like a placeholder stays as it is.
        let fill = |piece: &str| {
            let filled = piece.split_once('}').and_then(|(column, rest)| Some(show(row.get(column)?) + rest));
            filled.unwrap_or_else(|| format!("{{{piece}"))
        };
        let summary = match self.summary.as_deref().map(|summary| summary.split('{')) {
            Some(mut pieces) => pieces.next().map(str::to_owned).into_iter().chain(pieces.map(fill)).collect(),
            None => format!(
                "{}: {}",
                self.condition,
                row.iter().map(|(name, value)| format!("{name} is {}", show(value))).collect::<Vec<_>>().join(", ")
            ),
        };
        let (labels, figures): (Map<_, _>, Map<_, _>) = row.into_iter().partition(|(name, _)| is_label(name));
        let labels = labels.into_iter().filter_map(|(name, value)| Some((name, value.as_str()?.to_owned()))).collect();
        Breach { labels, figures, summary }
    }

    /// Plans it without running it.
    pub async fn check(&self, engine: &Engine) -> Result<()> {
        let plan = async {
            let (rows, _) = self.plan(engine, engine.lake().now(), Duration::ZERO, true).await?;
            Ok(rows.create_physical_plan().await?)
        };
        plan.await.map(drop).map_err(|error| self.explain(error))
    }

    /// Gives one more than [`MOST_BREACHES`] if there are more. A rule that uses `$exact` is run with it false, and
    /// only if that finds something, with it true.
    pub async fn breaches(&self, engine: &Engine, now: Time, lag: Duration) -> Result<Vec<Breach>> {
        let run = async |is_exact| -> Result<Vec<Breach>> {
            let (rows, labels) = self.plan(engine, now, lag, is_exact).await?;
            let records = records::collect(rows.execute_stream().await?).await?;
            Ok(records.objects().map(|row| self.breach(row, |name| labels.iter().any(|label| label == name))).collect())
        };
        if self.uses(EXACT) && run(false).await.map_err(|error| self.explain(error))?.is_empty() {
            return Ok(Vec::new());
        }
        run(true).await.map_err(|error| self.explain(error))
    }

    fn explain(&self, error: QueryError) -> QueryError {
        if !error.is_mistake_in_sql() {
            return error;
        }
        QueryError::Usage(format!("in the alert rule {}: {error}", self.name))
    }

    /// Gives the rows that meet the condition, and the names of their labels.
    async fn plan(
        &self,
        engine: &Engine,
        now: Time,
        lag: Duration,
        is_exact: bool,
    ) -> Result<(DataFrame, Vec<String>)> {
        let mut period = Period { since: self.since.map(|since| now.minus(since)), until: None };
        if let Some(length) = self.since_newest {
            let newest = engine.lake().tasks.snapshot().await?.newest(now);
            period.since = period.since.max(newest.map(|newest| newest.minus(length)));
        }
        let arguments =
            Arguments::of(period).with_time("now", Some(now)).with(LAG, lag.as_secs() as i64).with(EXACT, is_exact);
        let frame = engine.session(period.into())?.plan(&self.sql, &arguments).await?;
        let texts = frame.schema().fields().iter().filter(|field| field.data_type().is_string());
        let labels: Vec<String> = texts
            .map(|field| field.name().clone())
            .filter(|name| !self.text_figures.contains(&name.as_str()))
            .collect();
        let condition = frame.parse_sql_expr(&self.condition)?;
        let mut rows = frame.filter(condition)?;
        // They are sorted so that the same rows are kept from one check to the next.
        if !labels.is_empty() {
            rows = rows.sort(labels.iter().map(|name| ident(name).sort(true, false)).collect())?;
        }
        Ok((rows.limit(0, Some(MOST_BREACHES + 1))?, labels))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_watches_the_lag_only_if_its_query_uses_it() {
        let watches = |sql: &str| Rule { sql: sql.into(), ..Rule::built_in().remove(0) }.watches_lag();
        assert!(watches("SELECT * FROM (SELECT $lag_seconds AS behind)"));
        assert!(!watches("-- It ignores $lag_seconds.\nSELECT '$lag_seconds', $lag_seconds_before"));
    }
}
