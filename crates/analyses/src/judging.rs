//! What a judge needs from the lake: the tasks that it has yet to judge, their conversations, and its spend.

use std::collections::HashMap;
use std::time::Duration;

use arrow::datatypes::DataType;
use datafusion::logical_expr::{Expr, cast, ident, lit};
use serde::Deserialize;
use tracelake_conversation::{COLUMNS, Conversation};
use tracelake_mask::{Maskable, Masker};
use tracelake_model::{Row, Span, Time};
use tracelake_query::{Arguments, Engine, Period, QueryError, Result, Scope, Session, TaskFilter, task_column};

use crate::canary::CanaryRequest;
use crate::sql::query;

/// A producer's clock may be this far ahead of the judge's.
const CLOCK_SKEW: Duration = Duration::from_secs(24 * 3600);
const DAY: Duration = Duration::from_secs(24 * 3600);
const ANY_TIME: Time = Time(-(1 << 60));

/// Which tasks one judge draws, and what tells its work from another's.
#[derive(Debug, Clone)]
pub struct Draw {
    pub name: String,
    pub model: Option<String>,
    pub version: String,
    pub agent: Option<String>,
    pub share: f64,
    /// The share in the arms of `canaries`.
    pub canary_share: f64,
    pub canaries: Vec<CanaryRequest>,
}

/// How far back a judge looks.
#[derive(Debug, Clone, Copy)]
pub enum Reach {
    /// The period's tasks, also those that an earlier model or rubric has judged.
    Past(Period),
    /// The tasks that were received since `arrived`, of which none started before `from`.
    Live { from: Option<Time>, arrived: Time },
}

/// A row of `due.sql`.
#[derive(Debug, Clone, Deserialize)]
pub struct DueTask {
    pub trace_id: String,
    start_time: Option<Time>,
    pub share: f64,
    /// How many are due, though fewer may be listed.
    pub all_due: u64,
}

#[derive(Deserialize)]
struct Spent {
    usd: Option<f64>,
}

#[derive(Deserialize)]
struct Ruled {
    trace_id: String,
    passes: Option<bool>,
}

impl Draw {
    pub async fn due(&self, engine: &Engine, reach: Reach, limit: usize) -> Result<Vec<DueTask>> {
        let (period, from, arrived) = match reach {
            Reach::Past(period) => (period, period.since, None),
            Reach::Live { from, arrived } => (Period::default(), from, Some(arrived)),
        };
        let session = engine.session(Scope { computed: vec![self.is_in_canary()?], ..period.into() })?;
        let arguments = Arguments::default()
            .with("name", self.name.as_str())
            .with("model", self.model.as_deref())
            .with("version", self.version.as_str())
            .with("agent", self.agent.as_deref())
            .with("share", self.share)
            .with("canary_share", self.canary_share)
            .with("limit", limit as i64)
            .with_time("from", from)
            .with_time("arrived", arrived)
            .with_time(
                "judged_since",
                Some(from.map_or(ANY_TIME, |from| from.min(engine.lake().now()).minus(CLOCK_SKEW))),
            );
        session.rows(query!("judge/due"), &arguments).await
    }

    fn is_in_canary(&self) -> Result<Expr> {
        // It names a column, so that only `tasks` gets it.
        let mut is_in_any = ident("ending").is_null();
        for canary in &self.canaries {
            let arm = cast(task_column(canary.column.as_deref().unwrap_or("release"))?, DataType::Utf8);
            let mut is_in = arm.in_list(vec![lit(&canary.baseline), lit(&canary.candidate)], false);
            if let Some(agent) = &canary.agent {
                is_in = is_in.and(ident("agent").eq(lit(agent)));
            }
            is_in_any = is_in_any.or(is_in);
        }
        Ok(is_in_any.alias("is_in_canary"))
    }

    /// What counts against its cap on the day, in UTC, that `now` is in.
    pub async fn spent_today(&self, engine: &Engine, now: Time) -> Result<f64> {
        let sql =
            "SELECT sum(capped_usd) AS usd FROM judgements WHERE time >= $midnight AND name = $name AND model = $model";
        let arguments = Arguments::default()
            .with_time("midnight", Some(now.floor(DAY)))
            .with("name", self.name.as_str())
            .with("model", self.model.as_deref());
        let rows: Vec<Spent> = engine.session(Scope::default())?.rows(sql, &arguments).await?;
        Ok(rows.first().and_then(|spent| spent.usd).unwrap_or(0.0))
    }
}

fn session_of(engine: &Engine, tasks: &[DueTask]) -> Result<Session> {
    let ids = tasks.iter().map(|task| lit(&task.trace_id)).collect();
    let filter = TaskFilter { on_task: vec![ident("trace_id").in_list(ids, false)] };
    // A task that has no time sorts first, and then nothing is ruled out by time.
    let since = tasks.iter().map(|task| task.start_time).min().flatten();
    let period = Period { since, until: since.map(|_| Time(-ANY_TIME.0)) };
    let session = engine.session(Scope { period, filter, computed: Vec::new() })?;
    // Text is then decoded only for the rows that match.
    session.context().state_ref().write().config_mut().options_mut().execution.parquet.pushdown_filters = true;
    Ok(session)
}

/// By trace id. They are masked, since spans may have been stored before a rule was.
pub async fn conversations(
    engine: &Engine,
    masker: &Masker,
    tasks: &[DueTask],
) -> Result<HashMap<String, Conversation>> {
    let sql = format!("SELECT trace_id, {} FROM task_spans", COLUMNS.join(", "));
    let ids = tasks.iter().map(|task| lit(&task.trace_id)).collect();
    let spans = session_of(engine, tasks)?.plan(&sql, &Arguments::default()).await?;
    let mut traces = HashMap::<String, Vec<Span>>::new();
    for batch in spans.filter(ident("trace_id").in_list(ids, false))?.collect().await? {
        for mut span in Span::from_batch(&batch)? {
            span.mask(masker);
            traces.entry(span.trace_id.to_string()).or_default().push(span);
        }
    }
    Ok(traces.into_iter().map(|(id, spans)| (id, tracelake_conversation::read(&spans))).collect())
}

/// Whether each task meets a SQL condition over `tasks` and `transcripts`, by trace id. One for which it is NULL is left out.
pub async fn apply_rule(engine: &Engine, condition: &str, tasks: &[DueTask]) -> Result<HashMap<String, bool>> {
    let sql =
        format!("SELECT trace_id, (\n{condition}\n) AND true AS passes FROM tasks JOIN transcripts USING (trace_id)");
    let rows = session_of(engine, tasks)?.rows::<Ruled>(&sql, &Arguments::default()).await.map_err(|error| {
        if error.is_mistake_in_sql() { QueryError::Usage(format!("in its condition: {error}")) } else { error }
    })?;
    Ok(rows.into_iter().filter_map(|row| Some((row.trace_id, row.passes?))).collect())
}
