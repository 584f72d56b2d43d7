//! Verdicts as Argo Rollouts and Flagger expect them.
//!
//! To both, an error status means something drastic. So when a verdict cannot be computed the answer is to wait, and
//! only a request that is itself wrong gets an error.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};
use tracelake_analytics::{AnalyticsError, CanaryReport, CanaryRequest, CanarySettings};

use super::error::{ApiError, ApiResult, Problem};
use super::guard::has_right;
use super::{Parameters, apart};
use crate::shared::Shared;
use crate::tokens::Right;

fn wants_explanation(parameters: &mut Vec<(String, String)>) -> bool {
    parameters.extract_if(.., |(name, _)| name == "explain").filter(|(_, value)| value != "false").count() > 0
}

/// A canary's verdict, which is recorded
///
/// For Argo's web metric, and anyone else. It takes every setting of `tracelake canary`.
#[utoipa::path(get, path = "/api/v1/canary", tag = "canary",
    params(("baseline" = Option<String>, Query), ("candidate" = Option<String>, Query), ("name" = Option<String>, Query, description = "A configured canary"),
        ("explain" = Option<bool>, Query, description = "Adds the tools and errors that go with a regression")),
    responses((status = 200, description = "`verdict` is promote, rollback or wait; with `reasons` and `metrics`", body = Object),
        (status = 400, description = "The request is wrong", body = Problem)))]
pub(super) async fn verdict(
    State(shared): State<Arc<Shared>>,
    Query(mut parameters): Parameters,
) -> ApiResult<Json<Value>> {
    let explain = wants_explanation(&mut parameters);
    judge(shared, &parameters, explain, "api").await.map(Json).map_err(ApiError::mistake)
}

/// The same without recording it, for looking
#[utoipa::path(get, path = "/api/v1/canary/preview", tag = "canary",
    params(("baseline" = Option<String>, Query), ("candidate" = Option<String>, Query), ("name" = Option<String>, Query), ("explain" = Option<bool>, Query)),
    responses((status = 200, description = "The verdict, with its `request` and its `sql`", body = Object), (status = 400, description = "The request is wrong", body = Problem)))]
pub(super) async fn preview(
    State(shared): State<Arc<Shared>>,
    Query(mut parameters): Parameters,
) -> ApiResult<Json<Value>> {
    let (explain, settings) = (wants_explanation(&mut parameters), settings(&shared, &parameters)?);
    let request = json!(settings.request);
    let mut report = json!(apart(&shared, async move |shared| shared.engine.canary(&settings, explain).await).await?);
    (report["request"], report["sql"]) = (request, CanaryReport::queries().collect());
    Ok(Json(report))
}

#[derive(Deserialize, utoipa::ToSchema)]
pub(super) struct Hook {
    metadata: Option<BTreeMap<String, String>>,
}

/// A webhook for Flagger
///
/// Flagger's payload does not say which hook it is, so each has its own path. A refusal is 409, since Flagger would
/// retry a 5xx or a 429, and its body becomes a Kubernetes event.
#[utoipa::path(post, path = "/api/v1/flagger/{hook}", tag = "canary", request_body = Hook,
    params(("hook" = String, Path, description = "rollout, confirm-traffic-increase, confirm-promotion or rollback")),
    responses((status = 200, description = "Yes", body = String), (status = 409, description = "No", body = String)))]
pub(super) async fn flagger(
    State(shared): State<Arc<Shared>>,
    Path(hook): Path<String>,
    headers: HeaderMap,
    Query(mut parameters): Parameters,
    Json(payload): Json<Hook>,
) -> (StatusCode, String) {
    parameters.extend(payload.metadata.unwrap_or_default());
    let token = parameters.extract_if(.., |(name, _)| name == "token").last().map(|(_, token)| token);
    if !has_right(&shared, &headers, Right::Read)
        && !token.is_some_and(|token| shared.service.tokens.allow(Right::Read, &token))
    {
        return (StatusCode::UNAUTHORIZED, "this server needs its token, as `token` in the metadata".into());
    }
    let agrees_with: &[&str] = match hook.as_str() {
        "rollout" | "confirm-traffic-increase" => &["promote", "wait"],
        "confirm-promotion" => &["promote"],
        "rollback" => &["rollback"],
        _ => {
            return (
                StatusCode::NOT_FOUND,
                "the hooks are rollout, confirm-traffic-increase, confirm-promotion and rollback".into(),
            );
        }
    };
    match judge(shared, &parameters, false, "flagger").await {
        Ok(report) => {
            let verdict = report["verdict"].as_str().unwrap_or_default();
            let reasons: Vec<_> =
                report["reasons"].as_array().into_iter().flatten().filter_map(Value::as_str).collect();
            (
                if agrees_with.contains(&verdict) { StatusCode::OK } else { StatusCode::CONFLICT },
                format!("{verdict}: {}", reasons.join(" ")),
            )
        }
        Err(mistake) => (StatusCode::BAD_REQUEST, mistake),
    }
}

/// `name` starts from a configured canary, and the other parameters go over it.
fn settings(shared: &Shared, parameters: &[(String, String)]) -> Result<CanarySettings, AnalyticsError> {
    let unknown = |name: &String| AnalyticsError::Usage(format!("the configuration has no [canary.{name}]"));
    let configured = parameters
        .iter()
        .find(|(key, _)| key == "name")
        .map(|(_, name)| shared.service.canaries.get(name).cloned().ok_or_else(|| unknown(name)));
    let mut request: CanaryRequest = configured.transpose()?.unwrap_or_default();
    parameters.iter().filter(|(key, _)| key != "name").try_for_each(|(key, value)| request.set(key, value))?;
    request.check(shared.service.lake.now())
}

/// The error is a mistake in the request.
async fn judge(
    shared: Arc<Shared>,
    parameters: &[(String, String)],
    explain: bool,
    asked_by: &'static str,
) -> Result<Value, String> {
    let settings = settings(&shared, parameters).map_err(|error| error.to_string())?;
    let queries = shared.queries.clone();
    let problem = match queries.spawn(async move { shared.verdict(&settings, explain, asked_by).await }).await {
        Ok(Ok(report)) => return Ok(json!(report)),
        Ok(Err(AnalyticsError::Usage(mistake))) => return Err(mistake),
        Ok(Err(error)) => error.to_string(),
        Err(error) => error.to_string(),
    };
    tracing::error!(error = problem, "cannot compute a verdict");
    Ok(json!({ "verdict": "wait", "reasons": [format!("No verdict could be computed: {problem}.")], "metrics": [] }))
}
