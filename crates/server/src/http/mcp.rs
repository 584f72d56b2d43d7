//! The Model Context Protocol's transport over HTTP, without sessions or streams.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};

use super::error::ApiResult;
use super::guard::Gate;
use crate::access::Holder;
use crate::analyst::Analyst;
use crate::mcp::Tools;

/// The Model Context Protocol
#[utoipa::path(post, path = "/mcp", tag = "sql", request_body = Object,
    responses((status = 200, description = "The answer to a JSON-RPC request", body = Object), (status = 202, description = "It was a notification")))]
pub(super) async fn mcp(
    State((tools, gate)): State<(Tools, Arc<Gate>)>,
    Extension(holder): Extension<Holder>,
    Extension(analyst): Extension<Analyst>,
    message: Bytes,
) -> ApiResult<Response> {
    let (sight, audited) = (gate.door.sight_of(&holder), Some((gate.audit.via("mcp"), holder)));
    let answer =
        analyst.view(async move |engine| Ok(Tools { engine, sight, audited, ..tools }.answer(&message).await)).await?;
    Ok(answer.map_or(StatusCode::ACCEPTED.into_response(), |answer| Json(answer).into_response()))
}
