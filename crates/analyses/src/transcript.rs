//! A session as one transcript.

use std::collections::HashMap;
use std::time::Duration;

use datafusion::logical_expr::{col, lit};
use serde::{Deserialize, Serialize};
use tracelake_conversation::COLUMNS;
use tracelake_model::{Row, Span, Task, Text};
use tracelake_query::{Arguments, Engine, Result, Scope, timestamp};

use crate::sql::query;

const TURNS_IN_A_PAGE: i64 = 50;
const MOST_SPANS_READ: usize = 200_000;
const CLOCK_SKEW: Duration = Duration::from_secs(3600);

#[derive(Debug, Clone, Serialize)]
pub struct Transcript {
    /// In the whole session.
    pub tasks: u64,
    pub turns: Vec<Turn>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Turn {
    pub task: Task,
    pub question: Option<String>,
    pub answer: Option<String>,
}

#[derive(Deserialize)]
struct Count {
    tasks: u64,
}

pub async fn of_session(engine: &Engine, id: &str, offset: u32) -> Result<Transcript> {
    let session = engine.session(Scope::default())?;
    let of_id = Arguments::default().with("id", id);
    let counts: Vec<Count> = session.rows("SELECT count(*) AS tasks FROM tasks WHERE session_id = $id", &of_id).await?;
    let page = of_id.with("limit", TURNS_IN_A_PAGE).with("offset", i64::from(offset));
    let mut tasks = Vec::new();
    for batch in session.plan(query!("dashboard/session"), &page).await?.collect().await? {
        tasks.extend(Task::from_batch(&batch)?);
    }

    // Other columns are then decoded only for the few rows that match.
    session.context().state_ref().write().config_mut().options_mut().execution.parquet.pushdown_filters = true;
    let mut wanted = col("trace_id").in_list(tasks.iter().map(|task| lit(task.trace_id.as_str())).collect(), false);
    if let Some(first) = tasks.iter().map(|task| task.start_time).min().flatten() {
        let is_late_enough = col("start_time").gt_eq(lit(timestamp(Some(first.minus(CLOCK_SKEW)))));
        wanted = wanted.and(is_late_enough.or(col("start_time").is_null()));
    }
    let columns = [&["trace_id"][..], &COLUMNS].concat();
    let spans = session.plan("SELECT * FROM spans", &Arguments::default()).await?.filter(wanted)?;
    let mut by_task = HashMap::<Text, Vec<Span>>::new();
    for batch in spans.select_columns(&columns)?.limit(0, Some(MOST_SPANS_READ))?.collect().await? {
        for span in Span::from_batch(&batch)? {
            by_task.entry(span.trace_id.clone()).or_default().push(span);
        }
    }
    let turn = |task: Task| {
        let conversation = tracelake_conversation::read(&by_task.remove(&task.trace_id).unwrap_or_default());
        Turn { task, question: conversation.question, answer: conversation.answer }
    };
    Ok(Transcript { tasks: counts.iter().map(|count| count.tasks).sum(), turns: tasks.into_iter().map(turn).collect() })
}
