use std::sync::Arc;

use axum::Json;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, StatusCode};
use serde_json::{Value, json};
use tracelake_analytics::BudgetQuestion;

use super::is_authorised;
use crate::service::Shared;

pub(super) async fn advice(
    State(shared): State<Arc<Shared>>,
    headers: HeaderMap,
    Query(question): Query<BudgetQuestion>,
) -> (StatusCode, Json<Value>) {
    if !is_authorised(&shared, &headers, None) {
        return (
            StatusCode::UNAUTHORIZED,
            Json(json!({ "error": "this server needs its token, as `Authorization: Bearer TOKEN`" })),
        );
    }
    match crate::budgets::ledger(&shared).await {
        Some(ledger) => (StatusCode::OK, Json(json!(ledger.advise(&question, shared.service.lake.now())))),
        None => (
            StatusCode::SERVICE_UNAVAILABLE,
            Json(json!({ "error": "the budgets are still being added up; ask again" })),
        ),
    }
}
