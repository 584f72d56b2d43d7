//! Verdicts as Argo Rollouts and Flagger expect them.
//!
//! To both, an error status means something drastic. So when a verdict cannot be computed the answer is to wait, and
//! only a request that is itself wrong gets an error.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::{Extension, Json};
use serde::Deserialize;
use serde_json::{Value, json};
use tracelake_analyses::canary::{self, CanaryReport, CanaryRequest, CanarySettings, Verdict};
use tracelake_query::QueryError;
use tracelake_render::sentence;

use super::error::{ApiError, ApiResult, Problem};
use super::parameters::Parameters;
use crate::access::{Door, Holder, Right};
use crate::analyst::Analyst;

#[derive(Clone)]
pub(super) struct Canaries {
    pub(super) configured: Arc<BTreeMap<String, CanaryRequest>>,
    pub(super) door: Arc<Door>,
}

/// What a request that is sound gets.
enum Answer {
    Judged(Box<CanaryReport>),
    /// No verdict could be computed, so the answer is to wait, for this reason.
    Failed(String),
}

fn wants_explanation(parameters: &mut Vec<(String, String)>) -> bool {
    parameters.extract_if(.., |(name, _)| name == "explain").filter(|(_, value)| value != "false").count() > 0
}

/// A canary's verdict, which is recorded
///
/// For Argo's web metric, and anyone else. It takes every setting of `tracelake canary`.
#[utoipa::path(get, path = "/api/v1/canary", tag = "canary",
    params(("baseline" = Option<String>, Query), ("candidate" = Option<String>, Query), ("name" = Option<String>, Query, description = "A configured canary"),
        ("explain" = Option<bool>, Query, description = "Adds the `explanation`, and the tools and errors that go with a regression"),
        ("where" = Option<String>, Query, description = "DIMENSION=VALUE, for a verdict on one slice")),
    responses((status = 200, description = "`verdict` is promote, rollback or wait; with `reasons` and `metrics`", body = Object),
        (status = 400, description = "The request is wrong", body = Problem)))]
pub(super) async fn verdict(
    State(canaries): State<Canaries>,
    Extension(analyst): Extension<Analyst>,
    Query(mut parameters): Parameters,
) -> ApiResult<Json<Value>> {
    let explain = wants_explanation(&mut parameters);
    Ok(Json(match canaries.judge(&analyst, &parameters, explain, "api").await.map_err(ApiError::mistake)? {
        Answer::Judged(report) => json!(report),
        Answer::Failed(reason) => json!({ "verdict": Verdict::Wait, "reasons": [reason], "metrics": [] }),
    }))
}

/// The same without recording it, for looking
#[utoipa::path(get, path = "/api/v1/canary/preview", tag = "canary",
    params(("baseline" = Option<String>, Query), ("candidate" = Option<String>, Query), ("name" = Option<String>, Query), ("explain" = Option<bool>, Query)),
    responses((status = 200, description = "The verdict, with its `request` and its `sql`", body = Object), (status = 400, description = "The request is wrong", body = Problem)))]
pub(super) async fn preview(
    State(canaries): State<Canaries>,
    Extension(analyst): Extension<Analyst>,
    Query(mut parameters): Parameters,
) -> ApiResult<Json<Value>> {
    let explain = wants_explanation(&mut parameters);
    let settings = canaries.settings(&analyst, &parameters)?;
    let request = json!(settings.request);
    let judged = analyst.view(async move |engine| canary::judge(&engine, &settings, explain, sentence).await);
    let mut report = json!(judged.await?);
    report["request"] = request;
    report["sql"] = CanaryReport::queries().collect();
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
    State(canaries): State<Canaries>,
    Extension(analyst): Extension<Analyst>,
    Path(hook): Path<String>,
    Extension(holder): Extension<Holder>,
    Query(mut parameters): Parameters,
    Json(payload): Json<Hook>,
) -> (StatusCode, String) {
    parameters.extend(payload.metadata.unwrap_or_default());
    let token = parameters.extract_if(.., |(name, _)| name == "token").last().map(|(_, token)| token);
    let holder = token.and_then(|token| canaries.door.holder_of_token(&token)).unwrap_or(holder);
    let analyst = analyst.within(canaries.door.sight_of(&holder));
    if !holder.may(Right::Figures) {
        return (StatusCode::UNAUTHORIZED, "this server needs its token, as `token` in the metadata".into());
    }
    let agrees_with: &[Verdict] = match hook.as_str() {
        "rollout" | "confirm-traffic-increase" => &[Verdict::Promote, Verdict::Wait],
        "confirm-promotion" => &[Verdict::Promote],
        "rollback" => &[Verdict::Rollback],
        _ => {
            let hooks = "the hooks are rollout, confirm-traffic-increase, confirm-promotion and rollback";
            return (StatusCode::NOT_FOUND, hooks.into());
        }
    };
    let (verdict, reasons) = match canaries.judge(&analyst, &parameters, false, "flagger").await {
        Ok(Answer::Judged(report)) => (report.verdict, report.reasons.join(" ")),
        Ok(Answer::Failed(reason)) => (Verdict::Wait, reason),
        Err(mistake) => return (StatusCode::BAD_REQUEST, mistake),
    };
    let status = if agrees_with.contains(&verdict) { StatusCode::OK } else { StatusCode::CONFLICT };
    (status, format!("{}: {reasons}", verdict.as_str()))
}

impl Canaries {
    /// `name` starts from a configured canary, and the other parameters go over it.
    fn settings(&self, analyst: &Analyst, parameters: &[(String, String)]) -> Result<CanarySettings, QueryError> {
        let mut request = CanaryRequest::default();
        if let Some((_, name)) = parameters.iter().find(|(key, _)| key == "name") {
            let unknown = || QueryError::Usage(format!("the configuration has no [canary.{name}]"));
            request = self.configured.get(name).cloned().ok_or_else(unknown)?;
        }
        for (key, value) in parameters.iter().filter(|(key, _)| key != "name") {
            request.set(key, value)?;
        }
        request.check(analyst.lake().now())
    }

    /// The error is a mistake in the request.
    async fn judge(
        &self,
        analyst: &Analyst,
        parameters: &[(String, String)],
        explain: bool,
        asked_by: &'static str,
    ) -> Result<Answer, String> {
        let mut settings = self.settings(analyst, parameters).map_err(|error| error.to_string())?;
        settings.is_for_a_controller = true;
        match analyst.verdict(settings, explain, asked_by).await {
            Ok(report) => Ok(Answer::Judged(report.into())),
            Err(QueryError::Usage(mistake)) => Err(mistake),
            Err(error) => {
                tracing::error!(error = error.to_string(), "cannot compute a verdict");
                Ok(Answer::Failed(format!("No verdict could be computed: {error}.")))
            }
        }
    }
}
