//! Cost reports, and the stored runs of the schedules.

use axum::extract::{Path, Query, State};
use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use axum::{Extension, Json};
use tracelake_analyses::panels::Panel;
use tracelake_analyses::report::{ReportRequest, figures, period};
use tracelake_model::AuditAction;
use tracelake_notify::ScheduleLog;
use tracelake_query::parse_moment;
use tracelake_render::table::to_csv;
use tracelake_render::{CostReport, sentence};

use super::error::{ApiError, ApiResult, Problem};
use super::parameters::{Parameters, read, take, take_all};
use super::views::Views;
use crate::access::Holder;
use crate::analyst::Analyst;
use crate::audit::Audit;

/// The cost report
#[utoipa::path(get, path = "/api/v1/report", tag = "reports",
    params(("week" = Option<String>, Query, description = "Such as 2026-W45"), ("since" = Option<String>, Query), ("until" = Option<String>, Query),
        ("month_to_date" = Option<bool>, Query), ("by" = Option<String>, Query, description = "Dimensions that get a table each, joined by commas"),
        ("timezone" = Option<String>, Query), ("format" = Option<String>, Query, description = "json, html, markdown or csv")),
    responses((status = 200, description = "The report", body = Object), (status = 400, description = "The request is wrong", body = Problem)))]
pub(super) async fn report(
    Extension(analyst): Extension<Analyst>,
    Query(mut parameters): Parameters,
) -> ApiResult<Response> {
    let format = take(&mut parameters, "format");
    let by: Vec<String> =
        take_all(&mut parameters, "by").iter().flat_map(|names| names.split(',')).map(Into::into).collect();
    let month_to_date = take(&mut parameters, "month_to_date").is_some_and(|value| value != "false");
    let request = ReportRequest { month_to_date, ..read(parameters)? };
    let (figures, coverage) = analyst
        .view(async move |engine| figures(&engine, period(&engine, &request).await?, &by, sentence).await)
        .await?;
    rendered(&CostReport::new(figures, &coverage), format.as_deref())
}

fn rendered(report: &CostReport, format: Option<&str>) -> ApiResult<Response> {
    Ok(match format.unwrap_or("json") {
        "json" => Json(report).into_response(),
        "html" => Html(report.to_html().map_err(ApiError::fault)?).into_response(),
        "markdown" => ([(header::CONTENT_TYPE, "text/markdown; charset=utf-8")], report.to_markdown()).into_response(),
        "csv" => ([(header::CONTENT_TYPE, "text/csv; charset=utf-8")], to_csv(&report.to_records())).into_response(),
        other => return Err(ApiError::mistake(format!("a report is json, html, markdown or csv, and not {other}"))),
    })
}

/// The latest runs of the schedules
#[utoipa::path(get, path = "/api/v1/results", tag = "reports", responses((status = 200, description = "The newest first, without their content", body = Panel)))]
pub(super) async fn results(
    State(views): State<Views>,
    Extension(holder): Extension<Holder>,
) -> ApiResult<Json<Panel>> {
    views.show(&holder, &[], async |panels| panels.latest_results().await).await
}

/// One stored run
#[utoipa::path(get, path = "/api/v1/results/{schedule}/{due_at}", tag = "reports",
    params(("schedule" = String, Path), ("due_at" = String, Path), ("format" = Option<String>, Query, description = "For a report: json, html, markdown or csv")),
    responses((status = 200, description = "A report, or a job's `columns` and `rows`", body = Object), (status = 404, description = "There is no such run", body = Problem)))]
pub(super) async fn result(
    State(audit): State<Audit>,
    Extension(holder): Extension<Holder>,
    Extension(analyst): Extension<Analyst>,
    Path((schedule, due_at)): Path<(String, String)>,
    Query(mut parameters): Parameters,
) -> ApiResult<Response> {
    audit.note(&holder, AuditAction::ReadText, &format!("the run of {schedule} at {due_at}"));
    let due_at = parse_moment(&due_at, analyst.lake().now())?;
    let run =
        ScheduleLog::new(analyst.lake(), &schedule).read(due_at).await?.into_iter().find(|run| run.due_at == due_at);
    let json = run
        .and_then(|run| run.result)
        .ok_or_else(|| ApiError(StatusCode::NOT_FOUND, "there is no such run, or it failed".into()))?;
    match serde_json::from_str(&json) {
        Ok(report) => rendered(&report, take(&mut parameters, "format").as_deref()),
        Err(_) => Ok(([(header::CONTENT_TYPE, "application/json")], json.into_string()).into_response()),
    }
}
