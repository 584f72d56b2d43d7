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
use tracelake_analytics::{AnalyticsError, CanaryRequest, CanarySettings};

use super::is_authorised;
use crate::service::Shared;

const UNAUTHORISED: &str =
    "this server needs its token, as `Authorization: Bearer TOKEN`, or for Flagger as `token` in the metadata";

/// For Argo's web metric, and anyone else.
pub(super) async fn verdict(
    State(shared): State<Arc<Shared>>,
    headers: HeaderMap,
    Query(mut parameters): Query<Vec<(String, String)>>,
) -> (StatusCode, Json<Value>) {
    if !is_authorised(&shared, &headers, None) {
        return (StatusCode::UNAUTHORIZED, Json(json!({ "error": UNAUTHORISED })));
    }
    let explain =
        parameters.extract_if(.., |(name, _)| name == "explain").filter(|(_, value)| value != "false").count() > 0;
    match judge(shared, &parameters, explain, "api").await {
        Ok(report) => (StatusCode::OK, Json(report)),
        Err(mistake) => (StatusCode::BAD_REQUEST, Json(json!({ "error": mistake }))),
    }
}

#[derive(Deserialize)]
pub(super) struct Hook {
    metadata: Option<BTreeMap<String, String>>,
}

/// Flagger's payload does not say which hook it is, so each has its own path. A refusal is 409, since Flagger would
/// retry a 5xx or a 429, and its body becomes a Kubernetes event.
pub(super) async fn flagger(
    State(shared): State<Arc<Shared>>,
    Path(hook): Path<String>,
    headers: HeaderMap,
    Query(mut parameters): Query<Vec<(String, String)>>,
    Json(payload): Json<Hook>,
) -> (StatusCode, String) {
    parameters.extend(payload.metadata.unwrap_or_default());
    let token = parameters.extract_if(.., |(name, _)| name == "token").last().map(|(_, token)| token);
    if !is_authorised(&shared, &headers, token.as_deref()) {
        return (StatusCode::UNAUTHORIZED, UNAUTHORISED.into());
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
