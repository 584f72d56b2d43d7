//! Every HTTP route. Their OpenAPI document is generated from the handlers' annotations.

mod assets;
mod body;
mod canary;
mod error;
mod grpc;
mod guard;
mod metrics;
mod otlp;
mod sql;
mod views;

use std::sync::Arc;

use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use tokio_util::task::AbortOnDropHandle;
use tracelake_analytics::AnalyticsError;
use utoipa::OpenApi;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

pub(crate) use self::assets::compress_assets;
pub(crate) use self::body::MOST_BYTES_ARRIVING;
use self::error::{ApiError, ApiResult};
pub(crate) use self::metrics::AgentFigures;
use crate::shared::Shared;

type Parameters = Query<Vec<(String, String)>>;

#[derive(OpenApi)]
#[openapi(info(title = "tracelake", description = "Streaming analytics for LLM-agent traces."), security(("token" = []), ()))]
struct Document;

pub(crate) fn routes(shared: Arc<Shared>) -> Router {
    let (described, mut document) = OpenApiRouter::with_openapi(Document::openapi())
        .routes(routes!(health))
        .routes(routes!(readiness))
        .routes(routes!(metrics::metrics))
        .routes(routes!(otlp::traces))
        .routes(routes!(otlp::logs))
        .routes(routes!(otlp::records))
        .routes(routes!(sql::query))
        .routes(routes!(sql::jobs))
        .routes(routes!(sql::job))
        .routes(routes!(canary::verdict))
        .routes(routes!(canary::preview))
        .routes(routes!(canary::flagger))
        .routes(routes!(views::status))
        .routes(routes!(views::overview))
        .routes(routes!(views::facets))
        .routes(routes!(views::tasks))
        .routes(routes!(views::trace))
        .routes(routes!(views::alerts))
        .routes(routes!(views::drift_series))
        .routes(routes!(views::report))
        .routes(routes!(views::results))
        .routes(routes!(views::result))
        .routes(routes!(views::budget))
        .routes(routes!(views::budgets))
        .routes(routes!(views::schema))
        .split_for_parts();
    document
        .components
        .get_or_insert_default()
        .add_security_scheme("token", SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer)));
    described
        .route("/api/v1/openapi.json", get(async || Json(document)))
        .route(grpc::GRPC_TRACES, post(grpc::over_grpc))
        .route(grpc::GRPC_LOGS, post(grpc::over_grpc))
        .fallback(assets::serve)
        .layer(middleware::from_fn_with_state(shared.clone(), guard::check))
        .with_state(shared)
}

/// Whether the process lives
#[utoipa::path(get, path = "/healthz", tag = "health", security(()), responses((status = 200, description = "It does", body = String)))]
async fn health() -> &'static str {
    "ok\n"
}

/// Whether records are being stored and tasks refreshed
#[utoipa::path(get, path = "/readyz", tag = "health", security(()),
    responses((status = 200, description = "They are", body = String), (status = 503, description = "Why they are not", body = String)))]
async fn readiness(State(shared): State<Arc<Shared>>) -> (StatusCode, String) {
    match shared.problem() {
        Some(problem) => (StatusCode::SERVICE_UNAVAILABLE, format!("{problem}\n")),
        None => (StatusCode::OK, "ready\n".into()),
    }
}

/// Runs one of our own analyses on the threads for queries, and stops it if the client goes away.
async fn apart<T: Send + 'static, Work>(shared: &Arc<Shared>, work: impl FnOnce(Arc<Shared>) -> Work) -> ApiResult<T>
where
    Work: Future<Output = Result<T, AnalyticsError>> + Send + 'static,
{
    let _turn = shared.views.acquire().await;
    Ok(AbortOnDropHandle::new(shared.queries.spawn(work(shared.clone()))).await.map_err(ApiError::fault)??)
}

/// Removes a parameter, and gives its last value unless that is empty.
fn take(parameters: &mut Vec<(String, String)>, name: &str) -> Option<String> {
    parameters.extract_if(.., |(key, _)| key == name).last().map(|(_, value)| value).filter(|value| !value.is_empty())
}
