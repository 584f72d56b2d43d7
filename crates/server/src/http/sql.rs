//! The user's own SQL and the jobs, which run in the workers.

use std::path::PathBuf;
use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{Path, Query, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use serde::Deserialize;
use serde_json::{Value, json};
use tracelake_model::{AuditAction, Time};
use tracelake_query::workers::Workers;
use tracelake_query::{Job, parse_moment};
use utoipa::ToSchema;

use super::error::{ApiError, ApiResult, Problem};
use super::guard::Gate;
use super::parameters::{Parameters, take};
use crate::access::Holder;
use crate::row_format::{Request, RowFormat};

#[derive(Clone)]
pub(super) struct Sql {
    pub(super) workers: Arc<Workers>,
    pub(super) jobs_folder: Option<PathBuf>,
    pub(super) gate: Arc<Gate>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct SqlRequest {
    /// One statement that only reads.
    sql: String,
    /// Narrows `tasks` and `calls`: a time, a date, or an age such as `24h`.
    since: Option<String>,
    until: Option<String>,
    #[serde(default)]
    format: RowFormat,
}

fn moment(server: &Sql, text: Option<&String>) -> ApiResult<Option<Time>> {
    Ok(text.map(|text| parse_moment(text, server.gate.analyst.lake().now())).transpose()?)
}

async fn respond(server: &Sql, holder: &Holder, request: Request, format: RowFormat) -> ApiResult<Response> {
    let body = server.workers.encoded(&server.gate.door.sight_of(holder), &request).await?;
    Ok(([(header::CONTENT_TYPE, format.media_type())], body).into_response())
}

/// Run a query
///
/// Closing the connection cancels it.
#[utoipa::path(post, path = "/api/v1/sql", tag = "sql", request_body = SqlRequest,
    responses((status = 200, description = "The rows", body = Vec<Object>), (status = 400, description = "The query is wrong, or does not only read", body = Problem),
        (status = 422, description = "The query is past a limit", body = Problem)))]
pub(super) async fn query(
    State(server): State<Sql>,
    Extension(holder): Extension<Holder>,
    body: Bytes,
) -> ApiResult<Response> {
    let SqlRequest { sql, since, until, format } = serde_json::from_slice(&body)
        .map_err(|error| ApiError::mistake(format!("send JSON such as {{\"sql\": \"SELECT 1\"}}: {error}")))?;
    server.gate.audit.note(&holder, AuditAction::Query, &sql);
    respond(
        &server,
        &holder,
        Request::Sql { sql, since: moment(&server, since.as_ref())?, until: moment(&server, until.as_ref())?, format },
        format,
    )
    .await
}

/// List the jobs, with their parameters and SQL
#[utoipa::path(get, path = "/api/v1/jobs", tag = "sql", responses((status = 200, description = "The jobs", body = Vec<Object>)))]
pub(super) async fn jobs(State(server): State<Sql>) -> ApiResult<Json<Value>> {
    Ok(Json(json!(Job::all(server.jobs_folder.as_deref())?)))
}

/// Run a job
///
/// Any other parameter in the address is one of the job's own.
#[utoipa::path(get, path = "/api/v1/jobs/{name}", tag = "sql",
    params(("name" = String, Path), ("by" = Option<String>, Query, description = "Columns to group by, separated by commas"),
        ("since" = Option<String>, Query), ("until" = Option<String>, Query), ("format" = Option<RowFormat>, Query)),
    responses((status = 200, description = "The rows", body = Vec<Object>), (status = 404, description = "There is no such job", body = Problem)))]
pub(super) async fn job(
    State(server): State<Sql>,
    Extension(holder): Extension<Holder>,
    Path(name): Path<String>,
    Query(parameters): Parameters,
) -> ApiResult<Response> {
    // By name alone: a path from the network must not be opened.
    let job = Job::named(&name, server.jobs_folder.as_deref())
        .map_err(|error| ApiError(StatusCode::NOT_FOUND, error.to_string()))?;
    let mut parameters: std::collections::BTreeMap<_, _> = parameters.into_iter().collect();
    server.gate.audit.note(&holder, AuditAction::Query, &format!("job {name} {}", json!(parameters)));
    let [since, until, by, format] = ["since", "until", "by", "format"].map(|name| parameters.remove(name));
    let format = format
        .map(|format| serde_json::from_value(format.into()))
        .transpose()
        .map_err(ApiError::mistake)?
        .unwrap_or_default();
    let by = by.iter().flat_map(|by| by.split(',')).filter(|column| !column.is_empty()).map(Into::into).collect();
    let since = moment(&server, since.as_ref())?;
    let until = moment(&server, until.as_ref())?;
    respond(&server, &holder, Request::Job { name, sql: job.sql, since, until, by, parameters, format }, format).await
}

/// How far success and cost can be trusted
#[utoipa::path(get, path = "/api/v1/doctor", tag = "dashboard", params(("since" = Option<String>, Query)),
    responses((status = 200, description = "A `summary`, and the job's rows as `findings`", body = Object)))]
pub(super) async fn doctor(
    State(server): State<Sql>,
    Extension(holder): Extension<Holder>,
    Query(mut parameters): Parameters,
) -> ApiResult<Json<Value>> {
    let Job { name, sql, .. } = Job::named("doctor", None)?;
    let since = moment(&server, take(&mut parameters, "since").as_ref())?;
    let (by, parameters) = Default::default();
    let request = Request::Job { name, sql, since, until: None, by, parameters, format: RowFormat::Json };
    let rows = server.workers.encoded(&server.gate.door.sight_of(&holder), &request).await?;
    let mut findings: Vec<_> = serde_json::from_slice(&rows).map_err(ApiError::fault)?;
    let summary = tracelake_render::rank_by_harm(&mut findings).map_err(ApiError::fault)?;
    Ok(Json(json!({ "summary": summary, "findings": findings })))
}
