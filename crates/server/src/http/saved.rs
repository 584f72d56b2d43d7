//! Queries that people have saved. Each is a note in the lake, so everyone sees it on every server.

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::{Extension, Json};
use serde::{Deserialize, Serialize};
use tracelake_model::AuditAction;
use utoipa::ToSchema;
use xxhash_rust::xxh3::xxh3_128;

use super::error::{ApiError, ApiResult, Problem};
use crate::access::Holder;
use crate::analyst::Analyst;
use crate::audit::Audit;

const FOLDER: &str = "queries";
const MOST_QUERIES: usize = 200;
const LONGEST_NAME: usize = 200;
const LARGEST_QUERY: usize = 64 << 10;

#[derive(Serialize, Deserialize, ToSchema)]
pub(super) struct SavedQuery {
    /// The address gives it.
    #[serde(default)]
    name: String,
    sql: String,
    /// For a chart, the column that goes across.
    #[serde(default)]
    chart_by: Option<String>,
    /// The one column that goes up, if not all do.
    #[serde(default)]
    chart_of: Option<String>,
    /// Whether the board shows it.
    #[serde(default)]
    is_pinned: bool,
}

fn note_of(name: &str) -> String {
    format!("{FOLDER}/{:032x}", xxh3_128(name.as_bytes()))
}

/// The saved queries
#[utoipa::path(get, path = "/api/v1/queries", tag = "sql", responses((status = 200, description = "By name", body = Vec<SavedQuery>)))]
pub(super) async fn list(Extension(analyst): Extension<Analyst>) -> ApiResult<Json<Vec<SavedQuery>>> {
    let notes = analyst.lake().notes.read_all::<SavedQuery>(FOLDER).await?;
    let mut queries: Vec<_> = notes.into_iter().map(|(_, query)| query).collect();
    queries.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(Json(queries))
}

/// Save a query, in place of any of that name
#[utoipa::path(put, path = "/api/v1/queries/{name}", tag = "sql", params(("name" = String, Path)), request_body = SavedQuery,
    responses((status = 204, description = "It is saved"), (status = 400, description = "It is past a limit", body = Problem)))]
pub(super) async fn save(
    State(audit): State<Audit>,
    Extension(holder): Extension<Holder>,
    Extension(analyst): Extension<Analyst>,
    Path(name): Path<String>,
    body: String,
) -> ApiResult<StatusCode> {
    if name.len() > LONGEST_NAME || body.len() > LARGEST_QUERY {
        let limits = format!("{LONGEST_NAME} bytes of name and {} KiB of SQL", LARGEST_QUERY >> 10);
        return Err(ApiError::mistake(format!("a saved query has at most {limits}; shorten it")));
    }
    let query: SavedQuery = serde_json::from_str(&body)
        .map_err(|error| ApiError::mistake(format!("send JSON such as {{\"sql\": \"SELECT 1\"}}: {error}")))?;
    let notes = &analyst.lake().notes;
    let note = note_of(&name);
    if notes.sizes_in(FOLDER).await?.iter().filter(|(other, _)| *other != note).count() >= MOST_QUERIES {
        return Err(ApiError::mistake(format!("a lake holds at most {MOST_QUERIES} saved queries; delete one")));
    }
    audit.note(&holder, AuditAction::Query, &format!("saved as {name}: {}", query.sql));
    notes.write(&note, &SavedQuery { name, ..query }).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Delete a saved query
#[utoipa::path(delete, path = "/api/v1/queries/{name}", tag = "sql", params(("name" = String, Path)), responses((status = 204, description = "There is now none of that name")))]
pub(super) async fn delete(
    State(audit): State<Audit>,
    Extension(holder): Extension<Holder>,
    Extension(analyst): Extension<Analyst>,
    Path(name): Path<String>,
) -> ApiResult<StatusCode> {
    audit.note(&holder, AuditAction::Query, &format!("deleted the saved query {name}"));
    analyst.lake().notes.delete(&note_of(&name)).await?;
    Ok(StatusCode::NO_CONTENT)
}
