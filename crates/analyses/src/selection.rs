//! Which tasks a page of the dashboard is about, from the parameters in its address.

use std::time::Duration;

use datafusion::logical_expr::{Expr, ident, lit, not};
use tracelake_model::{Row, Task, TaskState, Time};
use tracelake_query::{
    ATTRIBUTE_PREFIX, Arguments, Engine, Period, QueryError, Result, Scope, Session, TaskFilter, has_value,
    parse_moment, timestamp, unknown,
};

use crate::sql::query;
use crate::trace::stored_id;

const IDS: [&str; 3] = ["task_key", "session_id", "user_id"];
/// A search reads the spans of this long after its period.
const LONGEST_TASK: Duration = Duration::from_secs(7 * 24 * 3600);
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

#[derive(Debug, Clone, Default)]
pub struct Selection {
    pub(crate) period: Period,
    /// It repeats the period, so that a panel's SQL is whole without it.
    pub(crate) filter: TaskFilter,
    /// Queries of other tables, each of which must give a task's id. A session knows nothing of them.
    pub(crate) among: Vec<String>,
    words: Vec<String>,
    dimensions: Vec<String>,
}

impl Selection {
    pub fn parse(parameters: &[(String, String)], now: Time) -> Result<Self> {
        if parameters.len() > MOST_FILTERS {
            return Err(QueryError::Usage(format!("give at most {MOST_FILTERS} filters")));
        }
        let mut selection = Self::default();
        for (name, value) in parameters {
            selection.add(name, value, now)?;
        }
        if selection.period.since.zip(selection.period.until).is_some_and(|(since, until)| since >= until) {
            return Err(QueryError::Usage("`since` must be before `until`".into()));
        }
        let spans_until = selection.period.until.unwrap_or(now).plus(LONGEST_TASK);
        for words in &selection.words {
            let arguments =
                Arguments::default().with("words", words.as_str()).with_time("spans_until", Some(spans_until));
            selection.among.push(arguments.spelled_out(query!("dashboard/search")));
        }
        Ok(selection)
    }

    pub(crate) async fn session(&self, engine: &Engine) -> Result<Session> {
        engine.check_dimensions(&self.dimensions).await?;
        engine.session(Scope { period: self.period, filter: self.filter.clone(), computed: Vec::new() })
    }

    fn add(&mut self, name: &str, value: &str, now: Time) -> Result<()> {
        let condition = match name {
            "since" | "until" | "min_cost" | "max_cost" | "outcome" | "id" | "q" | "text" | "labelled"
                if value.is_empty() =>
            {
                return Ok(());
            }
            "since" => {
                self.period.since = Some(parse_moment(value, now)?);
                ident("start_time").gt_eq(lit(timestamp(self.period.since)))
            }
            "until" => {
                self.period.until = Some(parse_moment(value, now)?);
                ident("start_time").lt(lit(timestamp(self.period.until)))
            }
            "min_cost" => ident("cost_usd").gt_eq(dollars(name, value)?),
            "max_cost" => ident("cost_usd").lt(dollars(name, value)?),
            "outcome" => has_outcome(value)?,
            "q" => any_holds(&SEARCHED, value),
            "id" => has_id(value.trim()),
            "text" => {
                self.words.push(value.trim().into());
                return Ok(());
            }
            "labelled" if value != "true" => return Err(unknown("value of labelled", value, &["true"])),
            "labelled" => {
                self.among.push(query!("dashboard/labelled").into());
                return Ok(());
            }
            _ => {
                check_is_text("filter", name)?;
                self.dimensions.push(name.into());
                has_value(name, value)?
            }
        };
        self.filter.on_task.push(condition);
        Ok(())
    }
}

fn dollars(name: &str, value: &str) -> Result<Expr> {
    let usd = value.parse::<f64>().ok().filter(|usd| usd.is_finite());
    usd.map(lit).ok_or_else(|| QueryError::Usage(format!("{name} must be a number of dollars")))
}

fn has_outcome(outcome: &str) -> Result<Expr> {
    let running = lit(TaskState::Running.as_str());
    Ok(match outcome {
        "succeeded" => ident("success"),
        "failed" => not(ident("success")),
        "running" => ident("state").eq(running),
        "unknown" => ident("success").is_null().and(ident("state").not_eq(running)),
        _ => return Err(unknown("outcome", outcome, &["succeeded", "failed", "running", "unknown"])),
    })
}

fn has_id(id: &str) -> Expr {
    IDS.iter().map(|column| ident(*column).eq(lit(id))).fold(ident("trace_id").eq(lit(stored_id(id))), Expr::or)
}

/// Whether any of the columns holds the text, in any case.
fn any_holds(columns: &[&str], text: &str) -> Expr {
    let pattern = format!("%{}%", text.trim().replace('\\', "\\\\").replace('%', "\\%").replace('_', "\\_"));
    columns.iter().map(|column| ident(*column).ilike(lit(&pattern))).reduce(Expr::or).unwrap_or(lit(false))
}

/// A column of `tasks` that holds text, or a key of its attributes.
pub(crate) fn check_is_text(purpose: &'static str, name: &str) -> Result<()> {
    let schema = Task::schema();
    let texts = schema.fields().iter().filter(|field| field.data_type().is_string());
    let texts: Vec<&str> = texts.map(|field| field.name().as_str()).collect();
    if !name.starts_with(ATTRIBUTE_PREFIX) && !texts.contains(&name) {
        return Err(unknown(purpose, name, &[&texts[..], &["attributes.KEY"]].concat()));
    }
    Ok(())
}
