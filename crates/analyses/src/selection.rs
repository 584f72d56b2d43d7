//! Which tasks a page of the dashboard is about, from the parameters in its address.

use datafusion::logical_expr::{Expr, ident, lit, not};
use tracelake_model::{Row, Task, TaskState, Time};
use tracelake_query::{
    ATTRIBUTE_PREFIX, Engine, Period, QueryError, Result, Scope, Session, TaskFilter, has_value, parse_moment,
    timestamp, unknown,
};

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
        Ok(selection)
    }

    pub(crate) async fn session(&self, engine: &Engine) -> Result<Session> {
        engine.check_dimensions(&self.dimensions).await?;
        engine.session(Scope { period: self.period, filter: self.filter.clone(), computed: Vec::new() })
    }

    fn add(&mut self, name: &str, value: &str, now: Time) -> Result<()> {
        let condition = match name {
            "since" | "until" | "min_cost" | "max_cost" | "outcome" | "q" | "text" if value.is_empty() => return Ok(()),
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
            "text" => {
                self.filter.on_a_span.push(any_holds(&["input", "output"], value));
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
