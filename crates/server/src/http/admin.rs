//! What the right `admin` does.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::{Extension, Json};
use serde::Deserialize;
use tokio::runtime::Handle;
use tracelake_analyses::trace::stored_id;
use tracelake_derive::{Affected, Eraser, Forgetting, RefreshSettings};
use tracelake_model::AuditAction;
use tracelake_store::Lake;
use utoipa::ToSchema;

use super::error::{ApiError, ApiResult, Problem};
use super::guard::Gate;
use crate::access::Holder;

/// Every trace that meets any one of these is forgotten.
#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ForgetRequest {
    pub users: Vec<String>,
    pub sessions: Vec<String>,
    pub traces: Vec<String>,
    /// Each is DIMENSION=VALUE.
    #[serde(rename = "where")]
    pub conditions: Vec<String>,
    /// Keeps the traces' figures, without their text, attributes, users and sessions.
    pub keep_spend: bool,
    /// Only counts the rows.
    pub dry_run: bool,
}

impl ForgetRequest {
    pub fn check(&self) -> Result<Forgetting, String> {
        let mut forgetting =
            Forgetting { keeps_spend: self.keep_spend, is_dry_run: self.dry_run, ..Forgetting::default() };
        let mut values: Vec<(&str, &str)> = Vec::new();
        for (dimension, ids) in [("user_id", &self.users), ("session_id", &self.sessions), ("trace_id", &self.traces)] {
            values.extend(ids.iter().map(|id| (dimension, id.as_str())));
        }
        for condition in &self.conditions {
            values.push(condition.split_once('=').ok_or("write each condition as DIMENSION=VALUE")?);
        }
        if values.is_empty() {
            return Err("name some users, sessions, traces or conditions".into());
        }
        for (dimension, value) in values {
            let value = if dimension == "trace_id" { stored_id(value.trim()) } else { value.into() };
            forgetting.subject.add(dimension.trim(), &value)?;
        }
        Ok(forgetting)
    }
}

/// Also deletes drift's sums by dimension, which name their values.
pub async fn forget_everywhere(
    lake: &Lake,
    settings: &RefreshSettings,
    forgetting: &Forgetting,
) -> anyhow::Result<Affected> {
    let affected = Eraser::new(lake, settings).forget(forgetting).await?;
    if !forgetting.is_dry_run {
        tracelake_analyses::drift::forget_values(lake).await?;
    }
    Ok(affected)
}

/// Forget users, sessions, traces or the values of any dimension
///
/// It answers once the files are deleted, and goes on if the client leaves. After an error, send it again.
#[utoipa::path(post, path = "/api/v1/forget", tag = "admin", request_body = ForgetRequest,
    responses((status = 200, description = "How many rows of each table were removed or changed", body = Object),
        (status = 400, description = "The request is wrong", body = Problem)))]
pub(super) async fn forget(
    State(gate): State<Arc<Gate>>,
    Extension(holder): Extension<Holder>,
    body: Bytes,
) -> ApiResult<Json<BTreeMap<&'static str, u64>>> {
    // Two at once would keep taking the lease from each other.
    static TURN: parking_lot::Mutex<()> = parking_lot::Mutex::new(());
    let request: ForgetRequest = serde_json::from_slice(&body)
        .map_err(|error| ApiError::mistake(format!("send JSON such as {{\"users\": [\"user-17\"]}}: {error}")))?;
    let forgetting = request.check().map_err(ApiError::mistake)?;
    let lake = gate.analyst.lake().clone();
    if !lake.is_migrated().await? {
        return Err(ApiError(
            StatusCode::CONFLICT,
            "an older tracelake still writes this lake; upgrade that first".into(),
        ));
    }
    if !forgetting.is_dry_run {
        gate.audit.note(&holder, AuditAction::Forget, &forgetting.subject.outline());
    }
    let work = move || {
        let _turn = TURN.lock();
        Handle::current().block_on(forget_everywhere(&lake, &RefreshSettings::default(), &forgetting))
    };
    let affected = gate.analyst.threads.spawn_blocking(work).await.map_err(ApiError::fault)?;
    Ok(Json(affected.map_err(ApiError::fault)?.0))
}

/// End every session of a person or a token
#[utoipa::path(delete, path = "/api/v1/sessions/{name}", tag = "admin", params(("name" = String, Path, description = "As `audit.actor` has it")),
    responses((status = 204, description = "They end within five seconds, on every replica")))]
pub(super) async fn end_sessions(
    State(gate): State<Arc<Gate>>,
    Extension(holder): Extension<Holder>,
    Path(name): Path<String>,
) -> ApiResult<StatusCode> {
    gate.door.end_sessions_of(&name).await.map_err(ApiError::fault)?;
    gate.audit.note(&holder, AuditAction::SignOut, &name);
    Ok(StatusCode::NO_CONTENT)
}
