//! Advice on budgets.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use tracelake_analyses::budget::{Advice, BudgetQuestion, Ledger, Limit, Standing};

use super::error::{ApiError, ApiResult, Problem};
use super::parameters::Parameters;
use crate::analyst::Analyst;
use crate::budgets::LatestLedger;

#[derive(Clone)]
pub(super) struct Advisor {
    pub(super) analyst: Analyst,
    pub(super) ledger: LatestLedger,
}

async fn ledger(advisor: &Advisor) -> ApiResult<Arc<Ledger>> {
    let not_yet =
        || ApiError(StatusCode::SERVICE_UNAVAILABLE, "the budgets are still being added up; ask again".into());
    advisor.ledger.get().await.ok_or_else(not_yet)
}

/// Advice for a task's next step
///
/// `environment`, `release`, `service` and `attributes.KEY` may be given too.
#[utoipa::path(get, path = "/api/v1/budget", tag = "budgets",
    params(("trace_id" = Option<String>, Query), ("agent" = Option<String>, Query), ("task_type" = Option<String>, Query),
        ("user_id" = Option<String>, Query), ("session_id" = Option<String>, Query), ("subagent" = Option<String>, Query, description = "The sub-agent that is about to take a step.")),
    responses((status = 200, description = "The advice", body = Advice), (status = 503, description = "The server has only just started", body = Problem)))]
pub(super) async fn budget(State(advisor): State<Advisor>, Query(parameters): Parameters) -> ApiResult<Json<Advice>> {
    let question = BudgetQuestion::parse(&parameters)?;
    Ok(Json(ledger(&advisor).await?.advise(&question, advisor.analyst.lake().now())))
}

/// Each budget's fullest pools
#[utoipa::path(get, path = "/api/v1/budgets", tag = "budgets", responses((status = 200, description = "Up to 100 for each budget", body = Vec<Standing>)))]
pub(super) async fn budgets(State(advisor): State<Advisor>) -> ApiResult<Json<Vec<Standing>>> {
    let ledger = ledger(&advisor).await?;
    let now = advisor.analyst.lake().now();
    Ok(Json(advisor.analyst.threads.spawn_blocking(move || ledger.standings(now)).await.map_err(ApiError::fault)?))
}

/// Each budget as it is set, whether or not anything has been spent against it
#[utoipa::path(get, path = "/api/v1/budgets/limits", tag = "budgets", responses((status = 200, description = "In the configuration's order", body = Vec<Limit>)))]
pub(super) async fn limits(State(advisor): State<Advisor>) -> ApiResult<Json<Vec<Limit>>> {
    Ok(Json(ledger(&advisor).await?.limits()))
}
