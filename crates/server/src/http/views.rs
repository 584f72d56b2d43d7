//! What the dashboard shows of tasks and alerts.

use std::time::Duration;

use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::{Extension, Json};
use serde_json::{Value, json};
use tracelake_analyses::panels::{self, Panel};
use tracelake_analyses::selection::Selection;
use tracelake_analyses::trace::{TraceView, find, stored_id};
use tracelake_assemble::{ExplainedSpan, Role};
use tracelake_model::{Alert, AuditAction, ColumnDescription};
use tracelake_notify::AlertLedger;

use super::error::{ApiError, ApiResult, Problem};
use super::parameters::{Parameters, take};
use crate::access::{Holder, Right};
use crate::analyst::Analyst;
use crate::audit::Audit;

const ALERT_HISTORY: Duration = Duration::from_secs(7 * 24 * 3600);
const MOST_ALERTS: usize = 500;

fn selection(analyst: &Analyst, parameters: &[(String, String)]) -> ApiResult<Selection> {
    Ok(Selection::parse(parameters, analyst.lake().now())?)
}

/// Totals, series over time and the cost distribution
///
/// Takes the filters of `/api/v1/tasks`. Each panel has its `rows`, and `sql` that gives them.
#[utoipa::path(get, path = "/api/v1/overview", tag = "dashboard",
    params(("since" = Option<String>, Query), ("until" = Option<String>, Query),
        ("by" = Option<String>, Query, description = "A text column of `tasks`, or attributes.KEY")),
    responses((status = 200, description = "The panels `totals`, `groups`, `series` and `histogram`, with `step_seconds` and `window_seconds`", body = Object)))]
pub(super) async fn overview(
    Extension(analyst): Extension<Analyst>,
    Query(mut parameters): Parameters,
) -> ApiResult<Json<Value>> {
    let by = take(&mut parameters, "by");
    let selection = selection(&analyst, &parameters)?;
    Ok(Json(json!(analyst.view(async move |engine| panels::overview(&engine, &selection, by.as_deref()).await).await?)))
}

/// The commonest values of each column that tasks can be grouped by
#[utoipa::path(get, path = "/api/v1/facets", tag = "dashboard", params(("since" = Option<String>, Query), ("until" = Option<String>, Query)),
    responses((status = 200, description = "Rows of `name`, `value`, `tasks` and `first_start`", body = Panel)))]
pub(super) async fn facets(
    Extension(analyst): Extension<Analyst>,
    Query(parameters): Parameters,
) -> ApiResult<Json<Panel>> {
    let selection = selection(&analyst, &parameters)?;
    Ok(Json(analyst.view(async move |engine| panels::facets(&engine, &selection).await).await?))
}

/// A page of tasks
///
/// Any text column of `tasks`, or `attributes.KEY`, filters by equality; an empty value matches where it is unknown.
#[utoipa::path(get, path = "/api/v1/tasks", tag = "dashboard",
    params(("since" = Option<String>, Query), ("until" = Option<String>, Query),
        ("outcome" = Option<String>, Query, description = "succeeded, failed, running or unknown"),
        ("min_cost" = Option<f64>, Query), ("max_cost" = Option<f64>, Query, description = "Exclusive"),
        ("q" = Option<String>, Query, description = "Text in a task's ids, names or attributes"),
        ("text" = Option<String>, Query, description = "Text in a prompt or a reply"),
        ("sort" = Option<String>, Query, description = "A column, with `-` before it for descending; `-start_time` if unset"),
        ("offset" = Option<u16>, Query)),
    responses((status = 200, description = "Up to 51 rows; the last only says that there is another page", body = Panel)))]
pub(super) async fn tasks(
    State(audit): State<Audit>,
    Extension(holder): Extension<Holder>,
    Extension(analyst): Extension<Analyst>,
    Query(mut parameters): Parameters,
) -> ApiResult<Json<Panel>> {
    for (_, words) in parameters.iter().filter(|(name, _)| name == "text") {
        audit.note(&holder, AuditAction::Query, &format!("search for {words}"));
    }
    let sort = take(&mut parameters, "sort");
    let offset = take(&mut parameters, "offset");
    let offset = offset.map_or(Ok(0), |offset| offset.parse()).map_err(|_| {
        ApiError::mistake("offset must be a whole number up to 65535; narrow the filters to go further")
    })?;
    let selection = selection(&analyst, &parameters)?;
    Ok(Json(
        analyst.view(async move |engine| panels::task_page(&engine, &selection, sort.as_deref(), offset).await).await?,
    ))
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

/// The alerts that fire, and those that resolved in the last week
#[utoipa::path(get, path = "/api/v1/alerts", tag = "dashboard", responses((status = 200, description = "The newest first, as a webhook gets them", body = Vec<Object>)))]
pub(super) async fn alerts(
    Extension(holder): Extension<Holder>,
    Extension(analyst): Extension<Analyst>,
) -> ApiResult<Json<Vec<Value>>> {
    let ledger = AlertLedger::read(analyst.lake(), analyst.lake().now().minus(ALERT_HISTORY)).await?;
    let describe = |mut alert: Alert| {
        // A rule may have selected anything.
        if !holder.may(Right::Text) {
            (alert.labels, alert.summary, alert.details) =
                ("{}".into(), "Its details need the right `text`.".into(), None);
        }
        tracelake_render::alert::webhook(&alert, &Default::default())
    };
    Ok(Json(ledger.alerts.into_iter().rev().take(MOST_ALERTS).map(describe).collect()))
}

/// One series that drift watches, over time
#[utoipa::path(get, path = "/api/v1/drift/series", tag = "dashboard",
    params(("metric" = String, Query), ("agent" = Option<String>, Query), ("task_type" = Option<String>, Query, description = "`(all types)` takes every task, such as those of one attributes.KEY"), ("since" = Option<String>, Query), ("until" = Option<String>, Query)),
    responses((status = 200, description = "Rows of `time`, `until`, `tasks` and `value`", body = Panel)))]
pub(super) async fn drift_series(
    Extension(analyst): Extension<Analyst>,
    Query(mut parameters): Parameters,
) -> ApiResult<Json<Panel>> {
    let metric = take(&mut parameters, "metric").ok_or_else(|| ApiError::mistake("say which series with `metric`"))?;
    let task_type = take(&mut parameters, "task_type");
    let selection = selection(&analyst, &parameters)?;
    Ok(Json(
        analyst
            .view(async move |engine| panels::drift_series(&engine, &selection, task_type.as_deref(), &metric).await)
            .await?,
    ))
}

/// Every table's columns, with what they mean
#[utoipa::path(get, path = "/api/v1/schema", tag = "sql", responses((status = 200, description = "The rows of the table `columns`", body = Vec<Object>)))]
pub(super) async fn schema(Extension(analyst): Extension<Analyst>) -> Json<Vec<ColumnDescription>> {
    Json(analyst.engine.columns())
}
