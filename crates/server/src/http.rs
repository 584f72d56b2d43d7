use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;

use crate::service::Shared;

pub(crate) fn routes(shared: Arc<Shared>) -> Router {
    Router::new().route("/healthz", get(async || "ok\n")).route("/readyz", get(readiness)).with_state(shared)
}

/// Ready while records are being stored and tasks refreshed.
async fn readiness(State(shared): State<Arc<Shared>>) -> (StatusCode, String) {
    let consumer_problem = shared.service.topics.as_ref().and_then(|topics| topics.health().problem);
    match consumer_problem.or_else(|| shared.refresh_problem.lock().clone()) {
        Some(problem) => (StatusCode::SERVICE_UNAVAILABLE, format!("{problem}\n")),
        None => (StatusCode::OK, "ready\n".into()),
    }
}
