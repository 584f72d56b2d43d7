//! Alerts, and what people decide about them.

use std::time::Duration;

use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::{Extension, Json};
use serde_json::{Value, json};
use tracelake_model::{Alert, AuditAction};
use tracelake_notify::{AlertLedger, Decision};
use tracelake_store::Lake;

use super::error::{ApiError, ApiResult, Problem};
use super::parameters::{Parameters, take};
use crate::access::{Holder, Right};
use crate::analyst::Analyst;
use crate::audit::Audit;

const HISTORY: Duration = Duration::from_secs(7 * 24 * 3600);
const MOST_ALERTS: usize = 500;
const USUAL_SILENCE: Duration = Duration::from_secs(2 * 3600);

/// The alerts that fire, and those that resolved in the last week
#[utoipa::path(get, path = "/api/v1/alerts", tag = "alerts",
    responses((status = 200, description = "The newest first, as a webhook gets them, with the `decisions` that bear on each and `silenced_until`", body = Vec<Object>)))]
pub(super) async fn alerts(
    Extension(holder): Extension<Holder>,
    Extension(analyst): Extension<Analyst>,
) -> ApiResult<Json<Vec<Value>>> {
    let lake = analyst.lake();
    let ledger = AlertLedger::read(lake, lake.now().minus(HISTORY)).await?;
    let decisions = Decision::all(lake).await?;
    let describe = |mut alert: Alert| {
        let time = alert.resolved_at.unwrap_or(lake.now());
        let accepting = Decision::accepting(&alert).unwrap_or_default();
        let own: Vec<_> = decisions
            .iter()
            .filter(|(_, decision)| decision.silences(&alert, time) || accepting.contains(decision))
            .collect();
        let silences = own.iter().filter_map(|(_, decision)| match decision {
            Decision::Silence(silence) => Some(silence.until),
            Decision::Override(_) => None,
        });
        // A rule may have selected anything.
        if !holder.may(Right::Text) {
            (alert.labels, alert.summary, alert.details) =
                ("{}".into(), "Its details need the right `text`.".into(), None);
        }
        let mut described = tracelake_render::alert::webhook(&alert, &Default::default());
        described["silenced_until"] = json!(silences.max().map(|until| until.to_string()));
        described["is_accepted"] = json!(own.iter().any(|(_, decision)| accepting.contains(decision)));
        described["decisions"] = own.iter().map(|(id, _)| *id).collect();
        described
    };
    Ok(Json(ledger.alerts.into_iter().rev().take(MOST_ALERTS).map(describe).collect()))
}

async fn find(lake: &Lake, id: i64) -> ApiResult<Alert> {
    AlertLedger::find(lake, id).await?.ok_or_else(|| ApiError(StatusCode::NOT_FOUND, format!("there is no alert {id}")))
}

async fn save(lake: &Lake, audit: &Audit, holder: &Holder, decisions: &[Decision]) -> ApiResult<Json<Vec<i64>>> {
    let mut ids = Vec::new();
    for decision in decisions {
        let id = decision.save(lake).await?;
        audit.note(holder, AuditAction::Decision, &format!("{id}: {}", json!(decision)));
        ids.push(id);
    }
    Ok(Json(ids))
}

/// Stop sending an alert for a while
#[utoipa::path(post, path = "/api/v1/alerts/{id}/silence", tag = "alerts",
    params(("id" = i64, Path), ("for" = Option<String>, Query, description = "A duration; `2h` if unset")),
    responses((status = 200, description = "The decision's number", body = Vec<i64>), (status = 404, description = "There is no such alert", body = Problem)))]
pub(super) async fn silence(
    State(audit): State<Audit>,
    Extension(holder): Extension<Holder>,
    Extension(analyst): Extension<Analyst>,
    Path(id): Path<i64>,
    Query(mut parameters): Parameters,
) -> ApiResult<Json<Vec<i64>>> {
    let lake = analyst.lake();
    let length = take(&mut parameters, "for").map_or(Ok(USUAL_SILENCE), |text| humantime::parse_duration(&text));
    let length = length.map_err(|_| ApiError::mistake("write `for` as a duration, such as 4h"))?;
    let decision = Decision::silencing(&find(lake, id).await?, lake.now(), lake.now().plus(length));
    save(lake, &audit, &holder, &[decision]).await
}

/// Take a drift alert's values for the new normal
#[utoipa::path(post, path = "/api/v1/alerts/{id}/accept", tag = "alerts", params(("id" = i64, Path)),
    responses((status = 200, description = "A decision's number for each of its series", body = Vec<i64>), (status = 400, description = "It is no drift alert", body = Problem)))]
pub(super) async fn accept(
    State(audit): State<Audit>,
    Extension(holder): Extension<Holder>,
    Extension(analyst): Extension<Analyst>,
    Path(id): Path<i64>,
) -> ApiResult<Json<Vec<i64>>> {
    let not_drift = || ApiError::mistake(format!("alert {id} is no drift alert; silence it, or change its rule"));
    let decisions = Decision::accepting(&find(analyst.lake(), id).await?).ok_or_else(not_drift)?;
    save(analyst.lake(), &audit, &holder, &decisions).await
}

/// Take back a silence or a new normal
#[utoipa::path(delete, path = "/api/v1/decisions/{id}", tag = "alerts", params(("id" = i64, Path)),
    responses((status = 204, description = "It is taken back"), (status = 404, description = "There is no such decision", body = Problem)))]
pub(super) async fn undo(
    State(audit): State<Audit>,
    Extension(holder): Extension<Holder>,
    Extension(analyst): Extension<Analyst>,
    Path(id): Path<i64>,
) -> ApiResult<StatusCode> {
    if !Decision::undo(analyst.lake(), id).await? {
        return Err(ApiError(StatusCode::NOT_FOUND, format!("there is no decision {id}")));
    }
    audit.note(&holder, AuditAction::Decision, &format!("took back {id}"));
    Ok(StatusCode::NO_CONTENT)
}
