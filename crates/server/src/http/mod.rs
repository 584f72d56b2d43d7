mod budget;
mod canary;

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::routing::{get, post};
use subtle::ConstantTimeEq;

use crate::service::Shared;

pub(crate) fn routes(shared: Arc<Shared>) -> Router {
    Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(readiness))
        .route("/api/v1/budget", get(budget::advice))
        .route("/api/v1/canary", get(canary::verdict))
        .route("/api/v1/flagger/{hook}", post(canary::flagger))
        .with_state(shared)
}

/// Ready while records are being stored and tasks refreshed.
async fn readiness(State(shared): State<Arc<Shared>>) -> (StatusCode, String) {
    let consumer_problem = shared.service.topics.as_ref().and_then(|topics| topics.health().problem);
    match consumer_problem.or_else(|| shared.refresh_problem.lock().clone()) {
        Some(problem) => (StatusCode::SERVICE_UNAVAILABLE, format!("{problem}\n")),
        None => (StatusCode::OK, "ready\n".into()),
    }
}

/// `from_body` is for Flagger, which cannot send headers.
fn is_authorised(shared: &Shared, headers: &HeaderMap, from_body: Option<&str>) -> bool {
    let from_header = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
    let is_right = |token: &String| {
        from_header.into_iter().chain(from_body).any(|given| given.as_bytes().ct_eq(token.as_bytes()).into())
    };
    shared.service.token.as_ref().is_none_or(is_right)
}
