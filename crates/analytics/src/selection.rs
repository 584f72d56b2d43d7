//! Which tasks a page of the dashboard is about, from the parameters in its address.

use tracelake_model::{Row, Task, Time};

use crate::error::{Result, unknown};
use crate::statement::Arguments;
use crate::{AnalyticsError, Period, parse_moment};

const OUTCOMES: [(&str, &str); 4] = [
    ("succeeded", "success"),
    ("failed", "NOT success"),
    ("running", "state = 'running'"),
    ("unknown", "success IS NULL AND state <> 'running'"),
];
const SEARCHED: [&str; 10] = [
    "trace_id",
    "task_key",
    "agent",
    "task_type",
    "release",
    "session_id",
    "user_id",
    "model",
    "error_type",
    "attributes",
];
const MOST_FILTERS: usize = 32;

/// Values are bound, and only the names of real columns become SQL.
#[derive(Debug, Clone, Default)]
pub struct Selection {
    pub(crate) period: Period,
    conditions: Vec<String>,
    pub(crate) arguments: Arguments,
}

impl Selection {
    pub fn parse(parameters: &[(String, String)], now: Time) -> Result<Self> {
        if parameters.len() > MOST_FILTERS {
            return Err(AnalyticsError::Usage(format!("give at most {MOST_FILTERS} filters")));
        }
        let mut selection = Self::default();
        for (index, (name, value)) in parameters.iter().enumerate() {
            selection.add(name, value, &format!("filter_{index}"), now)?;
        }
        if selection.period.since.zip(selection.period.until).is_some_and(|(since, until)| since >= until) {
            return Err(AnalyticsError::Usage("`since` must be before `until`".into()));
        }
        Ok(selection)
    }

    fn add(&mut self, name: &str, value: &str, slot: &str, now: Time) -> Result<()> {
        let arguments = std::mem::take(&mut self.arguments);
        let equals = |expression: &str| {
            if value.is_empty() { format!("{expression} IS NULL") } else { format!("{expression} = ${slot}") }
        };
        let (condition, arguments) = match name {
            "since" | "until" | "min_cost" | "max_cost" | "outcome" | "q" | "text" if value.is_empty() => {
                ("true".into(), arguments)
            }
            "since" | "until" => {
                let (time, (bound, operator)) = (
                    parse_moment(value, now)?,
                    if name == "since" { (&mut self.period.since, ">=") } else { (&mut self.period.until, "<") },
                );
                *bound = Some(time);
                (format!("start_time {operator} ${slot}"), arguments.with_time(slot, Some(time)))
            }
            "min_cost" | "max_cost" => {
                let usd = value.parse::<f64>().ok().filter(|usd| usd.is_finite());
                let usd = usd.ok_or_else(|| AnalyticsError::Usage(format!("{name} must be a number of dollars")))?;
                (format!("cost_usd {} ${slot}", if name == "min_cost" { ">=" } else { "<" }), arguments.with(slot, usd))
            }
            "outcome" => {
                let known = OUTCOMES.iter().find(|(outcome, _)| *outcome == value);
                (
                    known.ok_or_else(|| unknown("outcome", value, &OUTCOMES.map(|(outcome, _)| outcome)))?.1.into(),
                    arguments,
                )
            }
            "q" | "text" => {
                let pattern =
                    format!("%{}%", value.trim().replace('\\', "\\\\").replace('%', "\\%").replace('_', "\\_"));
                let any_of = |columns: &[&str]| {
                    columns.iter().map(|column| format!("{column} ILIKE ${slot}")).collect::<Vec<_>>().join(" OR ")
                };
                let in_spans =
                    format!("trace_id IN (SELECT trace_id FROM spans WHERE {})", any_of(&["input", "output"]));
                (if name == "q" { format!("({})", any_of(&SEARCHED)) } else { in_spans }, arguments.with(slot, pattern))
            }
            _ => match name.strip_prefix("attributes.") {
                Some(key) => (
                    equals(&format!("json_as_text(attributes, ${slot}_key)")),
                    arguments.with(slot, value).with(&format!("{slot}_key"), key),
                ),
                None => {
                    let schema = Task::schema();
                    let texts: Vec<_> = schema
                        .fields()
                        .iter()
                        .filter(|field| field.data_type().is_string())
                        .map(|field| field.name().as_str())
                        .collect();
                    texts.contains(&name).then_some(()).ok_or_else(|| unknown("filter", name, &texts))?;
                    (equals(name), arguments.with(slot, value))
                }
            },
        };
        self.conditions.push(condition);
        self.arguments = arguments;
        Ok(())
    }

    /// The query, reading only these tasks.
    pub(crate) fn narrow(&self, sql: &str) -> String {
        if self.conditions.is_empty() {
            return sql.into();
        }
        sql.replace(
            "FROM tasks",
            &format!("FROM (SELECT * FROM tasks WHERE {}) AS tasks", self.conditions.join(" AND ")),
        )
    }
}
