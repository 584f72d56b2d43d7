//! What the dashboard shows.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use serde_json::{Value, json};
use tracelake_analytics::{Advice, BudgetQuestion, Ledger, Panel, ReportRequest, Selection, Standing, TraceView};
use tracelake_assemble::{ExplainedSpan, Role};
use tracelake_lake::Snapshot;
use tracelake_model::{ColumnDescription, Time};

use super::error::{ApiError, ApiResult, Problem};
use super::guard::has_right;
use super::{Parameters, apart, take};
use crate::shared::Shared;
use crate::tokens::Right;

const ALERT_HISTORY: Duration = Duration::from_secs(7 * 24 * 3600);

/// The pages that examine every task open on the longest of these ranges that has about this many tasks at most.
const QUICK_RANGES: [(&str, u64); 5] = [("30d", 720), ("7d", 168), ("24h", 24), ("6h", 6), ("1h", 1)];
const MOST_QUICK_TASKS: u64 = 300_000;

fn quick_range(tasks: &Snapshot, now: Time) -> &'static str {
    let is_quick = |(_, hours): &(&str, u64)| {
        let since = now.minus(Duration::from_secs(3600 * hours));
        tasks.files().iter().filter(|file| file.may_hold(Some(since), None)).map(|file| file.rows).sum::<u64>()
            <= MOST_QUICK_TASKS
    };
    QUICK_RANGES.into_iter().find(is_quick).map_or("1h", |(range, _)| range)
}

fn selection(shared: &Shared, parameters: &[(String, String)]) -> ApiResult<Selection> {
    Ok(Selection::parse(parameters, shared.service.lake.now())?)
}

fn read<T: serde::de::DeserializeOwned>(parameters: Vec<(String, String)>) -> ApiResult<T> {
    let given = parameters.into_iter().filter(|(_, value)| !value.is_empty());
    serde_json::from_value(given.collect()).map_err(ApiError::mistake)
}

/// The pipeline's state
#[utoipa::path(get, path = "/api/v1/status", tag = "dashboard",
    responses((status = 200, description = "`lag_seconds`, `kafka_lag`, `problem`, `firing_alerts`, `newest_task`, `quick_range`, `canaries` and `may_write`", body = Object)))]
pub(super) async fn status(State(shared): State<Arc<Shared>>, headers: HeaderMap) -> ApiResult<Json<Value>> {
    let (service, now) = (&shared.service, shared.service.lake.now());
    let tasks = service.lake.tasks.snapshot().await?;
    Ok(Json(json!({
        "now": now.to_string(),
        "lag_seconds": shared.lag().await?.as_secs_f64(),
        "kafka_lag": shared.consumer().and_then(|topics| topics.health().lag),
        "problem": shared.problem(),
        "firing_alerts": service.lake.read_alerts(Time(i64::MAX)).await?.alerts.len(),
        "has_tasks": !tasks.files().is_empty(),
        "newest_task": tasks.files().iter().filter_map(|file| file.newest()).max().map(|time| time.min(now).to_string()),
        "quick_range": quick_range(&tasks, now),
        "canaries": service.canaries,
        "may_write": has_right(&shared, &headers, Right::Write),
    })))
}

/// Totals, series over time and the cost distribution
///
/// Takes the filters of `/api/v1/tasks`. Each panel has its `rows`, and `sql` that gives them.
#[utoipa::path(get, path = "/api/v1/overview", tag = "dashboard",
    params(("since" = Option<String>, Query), ("until" = Option<String>, Query),
        ("by" = Option<String>, Query, description = "agent, task_type, release, model or environment")),
    responses((status = 200, description = "The panels `totals`, `groups`, `series` and `histogram`, with `step_seconds` and `window_seconds`", body = Object)))]
pub(super) async fn overview(
    State(shared): State<Arc<Shared>>,
    Query(mut parameters): Parameters,
) -> ApiResult<Json<Value>> {
    let (by, selection) = (take(&mut parameters, "by"), selection(&shared, &parameters)?);
    Ok(Json(json!(apart(&shared, async move |shared| shared.engine.overview(&selection, by.as_deref()).await).await?)))
}

/// The commonest values of each column that tasks can be grouped by
#[utoipa::path(get, path = "/api/v1/facets", tag = "dashboard", params(("since" = Option<String>, Query), ("until" = Option<String>, Query)),
    responses((status = 200, description = "Rows of `name`, `value`, `tasks` and `first_start`", body = Panel)))]
pub(super) async fn facets(State(shared): State<Arc<Shared>>, Query(parameters): Parameters) -> ApiResult<Json<Panel>> {
    let selection = selection(&shared, &parameters)?;
    Ok(Json(apart(&shared, async move |shared| shared.engine.facets(&selection).await).await?))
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
    State(shared): State<Arc<Shared>>,
    Query(mut parameters): Parameters,
) -> ApiResult<Json<Panel>> {
    let (sort, offset) = (take(&mut parameters, "sort"), take(&mut parameters, "offset"));
    let offset = offset.map_or(Ok(0), |offset| offset.parse()).map_err(|_| {
        ApiError::mistake("offset must be a whole number up to 65535; narrow the filters to go further")
    })?;
    let selection = selection(&shared, &parameters)?;
    Ok(Json(
        apart(&shared, async move |shared| shared.engine.task_page(&selection, sort.as_deref(), offset).await).await?,
    ))
}

/// One trace: its task, its spans in tree order with how each was counted, and its scores
#[utoipa::path(get, path = "/api/v1/traces/{trace_id}", tag = "dashboard", params(("trace_id" = String, Path)),
    responses((status = 200, description = "`task`, `spans` and `scores`; times are microseconds since 1970", body = Object),
        (status = 404, description = "The lake has no span of it", body = Problem)))]
pub(super) async fn trace(State(shared): State<Arc<Shared>>, Path(id): Path<String>) -> ApiResult<Json<Value>> {
    let missing = ApiError(
        StatusCode::NOT_FOUND,
        format!("there is no trace `{id}`; if it was just sent, try again in a moment"),
    );
    let TraceView { task, spans, scores } =
        apart(&shared, async move |shared| shared.engine.trace(&id).await).await?.ok_or(missing)?;
    let describe = |ExplainedSpan { span, depth, copies, role }: &ExplainedSpan| {
        let mut described = json!(span);
        (described["depth"], described["copies"], described["role"]) =
            (json!(depth), json!(copies), json!(role.to_string()));
        described["call"] = if let Role::Counted(call) = role { json!(call) } else { Value::Null };
        described
    };
    Ok(Json(json!({ "task": task, "spans": spans.iter().map(describe).collect::<Vec<_>>(), "scores": scores })))
}

/// The alerts that fire, and those that resolved in the last week
#[utoipa::path(get, path = "/api/v1/alerts", tag = "dashboard", responses((status = 200, description = "The newest first, as a webhook gets them", body = Vec<Object>)))]
pub(super) async fn alerts(State(shared): State<Arc<Shared>>) -> ApiResult<Json<Vec<Value>>> {
    let lake = &shared.service.lake;
    Ok(Json(
        lake.read_alerts(lake.now().minus(ALERT_HISTORY))
            .await?
            .alerts
            .iter()
            .rev()
            .take(500)
            .map(crate::alerts::as_json)
            .collect(),
    ))
}

/// One series that drift watches, over time
#[utoipa::path(get, path = "/api/v1/drift/series", tag = "dashboard",
    params(("metric" = String, Query), ("agent" = Option<String>, Query), ("task_type" = Option<String>, Query), ("since" = Option<String>, Query), ("until" = Option<String>, Query)),
    responses((status = 200, description = "Rows of `time`, `until`, `tasks` and `value`", body = Panel)))]
pub(super) async fn drift_series(
    State(shared): State<Arc<Shared>>,
    Query(mut parameters): Parameters,
) -> ApiResult<Json<Panel>> {
    let metric = take(&mut parameters, "metric").ok_or_else(|| ApiError::mistake("say which series with `metric`"))?;
    let (task_type, selection) = (take(&mut parameters, "task_type"), selection(&shared, &parameters)?);
    Ok(Json(
        apart(&shared, async move |shared| shared.engine.drift_series(&selection, task_type.as_deref(), &metric).await)
            .await?,
    ))
}

/// The cost report
#[utoipa::path(get, path = "/api/v1/report", tag = "reports",
    params(("week" = Option<String>, Query, description = "Such as 2026-W45"), ("since" = Option<String>, Query), ("until" = Option<String>, Query),
        ("timezone" = Option<String>, Query), ("format" = Option<String>, Query, description = "json, html, markdown or csv")),
    responses((status = 200, description = "The report", body = Object), (status = 400, description = "The request is wrong", body = Problem)))]
pub(super) async fn report(
    State(shared): State<Arc<Shared>>,
    Query(mut parameters): Parameters,
) -> ApiResult<Response> {
    let (format, request) = (take(&mut parameters, "format"), read::<ReportRequest>(parameters)?);
    let report =
        apart(&shared, async move |shared| shared.engine.report(shared.engine.report_period(&request).await?).await)
            .await?;
    rendered(&report, format.as_deref())
}

fn rendered(report: &tracelake_analytics::CostReport, format: Option<&str>) -> ApiResult<Response> {
    Ok(match format.unwrap_or("json") {
        "json" => Json(report).into_response(),
        "html" => Html(report.to_html()?).into_response(),
        "markdown" => ([(header::CONTENT_TYPE, "text/markdown; charset=utf-8")], report.to_markdown()).into_response(),
        "csv" => ([(header::CONTENT_TYPE, "text/csv; charset=utf-8")], report.to_records().to_csv()).into_response(),
        other => return Err(ApiError::mistake(format!("a report is json, html, markdown or csv, and not {other}"))),
    })
}

/// The latest runs of the schedules
#[utoipa::path(get, path = "/api/v1/results", tag = "reports", responses((status = 200, description = "The newest first, without their content", body = Panel)))]
pub(super) async fn results(State(shared): State<Arc<Shared>>) -> ApiResult<Json<Panel>> {
    Ok(Json(apart(&shared, async |shared| shared.engine.latest_results().await).await?))
}

/// One stored run
#[utoipa::path(get, path = "/api/v1/results/{schedule}/{due_at}", tag = "reports",
    params(("schedule" = String, Path), ("due_at" = String, Path), ("format" = Option<String>, Query, description = "For a report: json, html, markdown or csv")),
    responses((status = 200, description = "A report, or a job's `columns` and `rows`", body = Object), (status = 404, description = "There is no such run", body = Problem)))]
pub(super) async fn result(
    State(shared): State<Arc<Shared>>,
    Path((schedule, due_at)): Path<(String, String)>,
    Query(mut parameters): Parameters,
) -> ApiResult<Response> {
    let due_at = tracelake_analytics::parse_moment(&due_at, shared.service.lake.now())?;
    let run = shared.service.lake.read_results(&schedule, due_at).await?.into_iter().find(|run| run.due_at == due_at);
    let json = run
        .and_then(|run| run.result)
        .ok_or_else(|| ApiError(StatusCode::NOT_FOUND, "there is no such run, or it failed".into()))?;
    match serde_json::from_str(&json) {
        Ok(report) => rendered(&report, take(&mut parameters, "format").as_deref()),
        Err(_) => Ok(([(header::CONTENT_TYPE, "application/json")], json.into_string()).into_response()),
    }
}

async fn ledger(shared: &Shared) -> ApiResult<Arc<Ledger>> {
    let not_yet =
        || ApiError(StatusCode::SERVICE_UNAVAILABLE, "the budgets are still being added up; ask again".into());
    crate::budgets::ledger(shared).await.ok_or_else(not_yet)
}

/// Advice for a task's next step
#[utoipa::path(get, path = "/api/v1/budget", tag = "budgets", params(BudgetQuestion),
    responses((status = 200, description = "The advice", body = Advice), (status = 503, description = "The server has only just started", body = Problem)))]
pub(super) async fn budget(
    State(shared): State<Arc<Shared>>,
    Query(parameters): Parameters,
) -> ApiResult<Json<Advice>> {
    let question = read::<BudgetQuestion>(parameters)?;
    Ok(Json(ledger(&shared).await?.advise(&question, shared.service.lake.now())))
}

/// Each budget's fullest pools
#[utoipa::path(get, path = "/api/v1/budgets", tag = "budgets", responses((status = 200, description = "Up to 100 for each budget", body = Vec<Standing>)))]
pub(super) async fn budgets(State(shared): State<Arc<Shared>>) -> ApiResult<Json<Vec<Standing>>> {
    let (ledger, now) = (ledger(&shared).await?, shared.service.lake.now());
    Ok(Json(shared.queries.spawn_blocking(move || ledger.standings(now)).await.map_err(ApiError::fault)?))
}

/// Every table's columns, with what they mean
#[utoipa::path(get, path = "/api/v1/schema", tag = "sql", responses((status = 200, description = "The rows of the table `columns`", body = Vec<Object>)))]
pub(super) async fn schema(State(shared): State<Arc<Shared>>) -> Json<Vec<ColumnDescription>> {
    Json(shared.engine.columns())
}
