//! What the dashboard shows of tasks.

use std::sync::Arc;

use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::{Extension, Json};
use serde_json::{Value, json};
use tracelake_analyses::panels::{Panel, Panels, Sandbox};
use tracelake_analyses::selection::Selection;
use tracelake_analyses::trace::{TraceView, find, stored_id};
use tracelake_analyses::transcript::{Transcript, of_session};
use tracelake_assemble::{ExplainedSpan, Role};
use tracelake_model::{AuditAction, ColumnDescription};
use tracelake_query::workers::{FailureKind, Workers};
use tracelake_query::{Period, QueryError};

use super::error::{ApiError, ApiResult, Problem};
use super::guard::Gate;
use super::parameters::{Parameters, take};
use crate::access::Holder;
use crate::analyst::Analyst;
use crate::audit::Audit;
use crate::row_format::{Request, RowFormat};

#[derive(Clone)]
pub(super) struct Views {
    pub(super) workers: Arc<Workers>,
    pub(super) gate: Arc<Gate>,
}

impl Views {
    /// Makes a panel of the tasks that the parameters choose, as the holder may see them.
    pub(super) async fn show<T: Send + 'static, Work>(
        &self,
        holder: &Holder,
        parameters: &[(String, String)],
        make: impl FnOnce(Panels) -> Work + Send + 'static,
    ) -> ApiResult<Json<T>>
    where
        Work: Future<Output = tracelake_query::Result<T>> + Send + 'static,
    {
        for (_, words) in parameters.iter().filter(|(name, _)| name == "text") {
            self.gate.audit.note(holder, AuditAction::Query, &format!("search for {words}"));
        }
        let analyst = self.gate.analyst.within(self.gate.door.sight_of(holder));
        let selection = Selection::parse(parameters, analyst.lake().now())?;
        let sandbox = self.sandbox(holder);
        Ok(Json(analyst.view(async move |engine| make(Panels::of(engine, selection, sandbox).await?).await).await?))
    }

    fn sandbox(&self, holder: &Holder) -> Sandbox {
        let shared = Arc::new((self.workers.clone(), self.gate.door.sight_of(holder)));
        Box::new(move |sql, Period { since, until }| {
            let shared = shared.clone();
            Box::pin(async move {
                let (workers, sight) = &*shared;
                match workers.encoded(sight, &Request::Sql { sql, since, until, format: RowFormat::Json }).await {
                    Ok(rows) => serde_json::from_slice(&rows).map_err(|error| QueryError::Worker(error.to_string())),
                    Err(failure) if failure.kind == FailureKind::Server => Err(QueryError::Worker(failure.message)),
                    Err(failure) => Err(QueryError::Usage(failure.message)),
                }
            })
        })
    }
}

/// Totals, series over time and the cost distribution
///
/// Takes the filters of `/api/v1/tasks`. Each panel has its `rows`, and `sql` that gives them.
#[utoipa::path(get, path = "/api/v1/overview", tag = "dashboard",
    params(("since" = Option<String>, Query), ("until" = Option<String>, Query),
        ("by" = Option<String>, Query, description = "A text column of `tasks`, or attributes.KEY")),
    responses((status = 200, description = "The panels `totals`, `groups`, `series` and `histogram`, with `step_seconds` and `window_seconds`", body = Object)))]
pub(super) async fn overview(
    State(views): State<Views>,
    Extension(holder): Extension<Holder>,
    Query(mut parameters): Parameters,
) -> ApiResult<Json<Value>> {
    let by = take(&mut parameters, "by");
    views.show(&holder, &parameters, async move |panels| Ok(json!(panels.overview(by.as_deref()).await?))).await
}

/// The commonest values of each column that tasks can be grouped by
#[utoipa::path(get, path = "/api/v1/facets", tag = "dashboard", params(("since" = Option<String>, Query), ("until" = Option<String>, Query)),
    responses((status = 200, description = "Rows of `name`, `value`, `tasks`, `first_start` and `all_values`", body = Panel)))]
pub(super) async fn facets(
    State(views): State<Views>,
    Extension(holder): Extension<Holder>,
    Query(parameters): Parameters,
) -> ApiResult<Json<Panel>> {
    views.show(&holder, &parameters, async |panels| panels.facets().await).await
}

/// A page of tasks
///
/// Any text column of `tasks`, or `attributes.KEY`, filters by equality; an empty value matches where it is unknown.
#[utoipa::path(get, path = "/api/v1/tasks", tag = "dashboard",
    params(("since" = Option<String>, Query), ("until" = Option<String>, Query),
        ("outcome" = Option<String>, Query, description = "succeeded, failed, running or unknown"),
        ("min_cost" = Option<f64>, Query), ("max_cost" = Option<f64>, Query, description = "Exclusive"),
        ("id" = Option<String>, Query, description = "A whole trace id, task key, session id or user id"),
        ("labelled" = Option<bool>, Query, description = "`true` takes the tasks that a person has labelled"),
        ("q" = Option<String>, Query, description = "Text in a task's ids, names or attributes"),
        ("text" = Option<String>, Query, description = "Words anywhere in a task's spans or scores; it has the limits of SQL"),
        ("sort" = Option<String>, Query, description = "A column, with `-` before it for descending; `-start_time` if unset"),
        ("offset" = Option<u16>, Query)),
    responses((status = 200, description = "Up to 51 rows; the last only says that there is another page", body = Panel)))]
pub(super) async fn tasks(
    State(views): State<Views>,
    Extension(holder): Extension<Holder>,
    Query(mut parameters): Parameters,
) -> ApiResult<Json<Panel>> {
    let sort = take(&mut parameters, "sort");
    let offset = take(&mut parameters, "offset");
    let offset = offset.map_or(Ok(0), |offset| offset.parse()).map_err(|_| {
        ApiError::mistake("offset must be a whole number up to 65535; narrow the filters to go further")
    })?;
    views.show(&holder, &parameters, async move |panels| panels.task_page(sort.as_deref(), offset).await).await
}

/// How many tasks pass the filters of `/api/v1/tasks`
#[utoipa::path(get, path = "/api/v1/tasks/count", tag = "dashboard", responses((status = 200, description = "One row, of `tasks`", body = Panel)))]
pub(super) async fn count(
    State(views): State<Views>,
    Extension(holder): Extension<Holder>,
    Query(parameters): Parameters,
) -> ApiResult<Json<Panel>> {
    views.show(&holder, &parameters, async |panels| panels.count().await).await
}

/// What each of tracelake's own judges has scored and spent
#[utoipa::path(get, path = "/api/v1/judges", tag = "dashboard", params(("since" = Option<String>, Query), ("until" = Option<String>, Query)),
    responses((status = 200, description = "Rows of `name`, `model`, `tasks`, `scored`, `usd` and `unpriced`", body = Panel)))]
pub(super) async fn judges(
    State(views): State<Views>,
    Extension(holder): Extension<Holder>,
    Query(parameters): Parameters,
) -> ApiResult<Json<Panel>> {
    views.show(&holder, &parameters, async |panels| panels.judges().await).await
}

/// One trace: its task, its spans in tree order with how each was counted, its scores and its conversation
#[utoipa::path(get, path = "/api/v1/traces/{trace_id}", tag = "dashboard", params(("trace_id" = String, Path)),
    responses((status = 200, description = "`task`, `spans`, `scores` and `conversation`; times are microseconds since 1970", body = Object),
        (status = 404, description = "The lake has no span of it", body = Problem)))]
pub(super) async fn trace(
    State(audit): State<Audit>,
    Extension(holder): Extension<Holder>,
    Extension(analyst): Extension<Analyst>,
    Path(id): Path<String>,
) -> ApiResult<Json<Value>> {
    audit.note(&holder, AuditAction::ReadText, &stored_id(&id));
    let missing = ApiError(
        StatusCode::NOT_FOUND,
        format!("there is no trace `{id}`; if it was just sent, try again in a moment"),
    );
    let TraceView { task, spans, scores, conversation } =
        analyst.view(async move |engine| find(&engine, &id).await).await?.ok_or(missing)?;
    let describe = |ExplainedSpan { span, depth, copies, role }: &ExplainedSpan| {
        let mut described = json!(span);
        described["depth"] = json!(depth);
        described["copies"] = json!(copies);
        described["role"] = json!(role.to_string());
        described["call"] = if let Role::Counted(call) = role { json!(call) } else { Value::Null };
        described
    };
    let spans: Vec<_> = spans.iter().map(describe).collect();
    Ok(Json(json!({ "task": task, "spans": spans, "scores": scores, "conversation": conversation })))
}

/// A session as one transcript: each of its tasks, with its question and its answer
#[utoipa::path(get, path = "/api/v1/transcripts/{session_id}", tag = "dashboard", params(("session_id" = String, Path), ("offset" = Option<u32>, Query)),
    responses((status = 200, description = "The number of `tasks`, and up to 50 `turns` in order; times are microseconds since 1970", body = Object)))]
pub(super) async fn transcript(
    State(audit): State<Audit>,
    Extension(holder): Extension<Holder>,
    Extension(analyst): Extension<Analyst>,
    Path(id): Path<String>,
    Query(mut parameters): Parameters,
) -> ApiResult<Json<Transcript>> {
    audit.note(&holder, AuditAction::ReadText, &format!("the session {id}"));
    let offset = take(&mut parameters, "offset").map_or(Ok(0), |offset| offset.parse());
    let offset = offset.map_err(|_| ApiError::mistake("offset must be a whole number"))?;
    Ok(Json(analyst.view(async move |engine| of_session(&engine, &id, offset).await).await?))
}

/// One series that drift watches, over time
#[utoipa::path(get, path = "/api/v1/drift/series", tag = "dashboard",
    params(("metric" = String, Query), ("agent" = Option<String>, Query), ("task_type" = Option<String>, Query, description = "`(all types)` takes every task, such as those of one attributes.KEY"), ("since" = Option<String>, Query), ("until" = Option<String>, Query)),
    responses((status = 200, description = "Rows of `time`, `until`, `tasks` and `value`", body = Panel)))]
pub(super) async fn drift_series(
    State(views): State<Views>,
    Extension(holder): Extension<Holder>,
    Query(mut parameters): Parameters,
) -> ApiResult<Json<Panel>> {
    let metric = take(&mut parameters, "metric").ok_or_else(|| ApiError::mistake("say which series with `metric`"))?;
    let task_type = take(&mut parameters, "task_type");
    views.show(&holder, &parameters, async move |panels| panels.drift_series(task_type.as_deref(), &metric).await).await
}

/// Every table's columns, with what they mean
#[utoipa::path(get, path = "/api/v1/schema", tag = "sql", responses((status = 200, description = "The rows of the table `columns`", body = Vec<Object>)))]
pub(super) async fn schema(Extension(analyst): Extension<Analyst>) -> Json<Vec<ColumnDescription>> {
    Json(analyst.engine.columns())
}
