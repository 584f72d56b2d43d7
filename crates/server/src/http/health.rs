//! The routes that say how the pipeline is doing.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::{Extension, Json};
use serde_json::{Value, json};
use tracelake_analyses::canary::CanaryRequest;
use tracelake_analyses::panels::Holdings;
use tracelake_model::Time;
use tracelake_notify::AlertLedger;
use tracelake_query::Engine;

use super::error::ApiResult;
use crate::access::{Holder, Right};
use crate::health::Health;
use crate::lag::Lag;

#[derive(Clone)]
pub(super) struct Status {
    pub(super) health: Health,
    pub(super) engine: Engine,
    pub(super) started_at: Time,
    pub(super) canaries: Arc<BTreeMap<String, CanaryRequest>>,
}

/// Whether the process lives
#[utoipa::path(get, path = "/healthz", tag = "health", security(()), responses((status = 200, description = "It does", body = String)))]
pub(super) async fn health() -> &'static str {
    "ok\n"
}

/// Whether records are being stored and tasks refreshed
#[utoipa::path(get, path = "/readyz", tag = "health", security(()),
    responses((status = 200, description = "They are; a fault of Kafka is named here", body = String), (status = 503, description = "Why they are not", body = String)))]
pub(super) async fn readiness(State(health): State<Health>) -> (StatusCode, String) {
    match (health.own_problem(), health.kafka_fault()) {
        (Some(problem), _) => (StatusCode::SERVICE_UNAVAILABLE, format!("{problem}\n")),
        (None, Some(fault)) => (StatusCode::OK, format!("ready for pushes and queries, but {fault}\n")),
        (None, None) => (StatusCode::OK, "ready\n".into()),
    }
}

/// The pipeline's state
#[utoipa::path(get, path = "/api/v1/status", tag = "dashboard",
    responses((status = 200, description = "`lag_seconds`, `kafka_lag`, `problem`, `firing_alerts`, `newest_task`, `quick_range`, `canaries`, `may_write`, `holder` and `rights`", body = Object)))]
pub(super) async fn status(
    State(status): State<Status>,
    Extension(holder): Extension<Holder>,
) -> ApiResult<Json<Value>> {
    let lake = status.engine.lake();
    let now = lake.now();
    let holdings = Holdings::of(lake, now).await?;
    Ok(Json(json!({
        "now": now.to_string(),
        "lag_seconds": Lag::at(now, &status.engine, status.started_at).await?.behind.as_secs_f64(),
        "kafka_lag": status.health.kafka_lag(),
        "problem": status.health.problem(),
        "firing_alerts": AlertLedger::firing(lake).await?.alerts.len(),
        "has_tasks": holdings.has_tasks,
        "newest_task": holdings.newest_task.map(|time| time.to_string()),
        "quick_range": holdings.quick_range,
        "canaries": *status.canaries,
        "may_write": holder.may(Right::Label),
        "holder": holder.name,
        "rights": Vec::from_iter(Right::ALL.into_iter().filter(|right| holder.may(*right))),
    })))
}
