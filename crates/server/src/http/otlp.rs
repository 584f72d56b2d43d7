//! The routes that take traces and scores. They hand the request's bytes on as they came, so that a reject keeps them.

use std::sync::Arc;

use axum::Extension;
use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures::TryStreamExt;
use prost::Message;
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tracelake_ingest::{Push, PushEncoding, Pushes};
use tracelake_model::AuditAction;

use super::body::{self, MOST_BYTES_ARRIVING};
use super::error::{ApiError, Problem};
use super::refusal::{PROTOBUF, media_type, refusal};
use crate::access::{Holder, Right};
use crate::audit::Audit;

#[derive(Clone)]
pub(super) struct Intake {
    pushes: Arc<Pushes>,
    arriving: Arc<Semaphore>,
    audit: Audit,
}

impl Intake {
    pub(super) fn new(pushes: Arc<Pushes>, audit: Audit) -> Self {
        Self { pushes, audit, arriving: Arc::new(Semaphore::new(MOST_BYTES_ARRIVING)) }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Signal {
    Traces,
    Logs,
}

/// Traces and logs have the same fields under the same numbers.
#[derive(Message)]
pub(super) struct Exported {
    #[prost(message, optional, tag = "1")]
    partial_success: Option<PartialSuccess>,
}

#[derive(Message)]
struct PartialSuccess {
    #[prost(int64, tag = "1")]
    rejected: i64,
    #[prost(string, tag = "2")]
    error_message: String,
}

pub(super) async fn export(
    intake: &Intake,
    signal: Signal,
    encoding: PushEncoding,
    bytes: Vec<u8>,
) -> Result<Exported, ApiError> {
    let route = if signal == Signal::Traces { "/v1/traces" } else { "/v1/logs" };
    let stored =
        intake.pushes.store(Push { bytes, encoding, route, key: None, sender: None, is_only_scores: false }).await?;
    let reason = stored.examples.first().map(|reject| format!("{}; it is kept in the table `rejects`", reject.reason));
    if stored.is_unreadable() {
        return Err(ApiError::mistake(reason.unwrap_or_default()));
    }
    let reason = reason.or((stored.ignored_logs > 0).then(|| {
        "only gen_ai.evaluation.result events and Codex's calls are stored, and other logs are dropped".into()
    }));
    let rejected = (stored.rejects + stored.ignored_logs) as i64;
    Ok(Exported { partial_success: reason.map(|error_message| PartialSuccess { rejected, error_message }) })
}

async fn over_http(intake: &Intake, signal: Signal, request: Request) -> Response {
    let (parts, content) = request.into_parts();
    let answer = async {
        let encoding = match media_type(&parts.headers).as_str() {
            PROTOBUF | "application/protobuf" => PushEncoding::OtlpProtobuf,
            "application/json" => PushEncoding::OtlpJson,
            _ => {
                return Err(ApiError(
                    StatusCode::UNSUPPORTED_MEDIA_TYPE,
                    format!("set Content-Type to {PROTOBUF} or application/json"),
                ));
            }
        };
        let exported =
            export(intake, signal, encoding, body::read(&intake.arriving, &parts.headers, content).await?).await?;
        let count = if signal == Signal::Traces { "rejectedSpans" } else { "rejectedLogRecords" };
        Ok(match (encoding, &exported.partial_success) {
            (PushEncoding::OtlpProtobuf, _) => {
                ([(header::CONTENT_TYPE, PROTOBUF)], exported.encode_to_vec()).into_response()
            }
            (_, Some(part)) => axum::Json(
                json!({ "partialSuccess": { count: part.rejected.to_string(), "errorMessage": part.error_message } }),
            )
            .into_response(),
            (_, None) => axum::Json(json!({})).into_response(),
        })
    };
    answer.await.unwrap_or_else(|ApiError(status, message)| refusal(&parts.headers, status, &message))
}

/// Store spans
///
/// An OTLP `ExportTraceServiceRequest`, in protobuf or JSON, plain or compressed. The answer comes once they are durable.
#[utoipa::path(post, path = "/v1/traces", tag = "ingest", request_body(content((Object = "application/json"), ("application/x-protobuf"))),
    responses((status = 200, description = "Stored; `partialSuccess` counts the spans that were rejected", body = Object),
        (status = 503, description = "Send it again after Retry-After")))]
pub(super) async fn traces(State(intake): State<Intake>, request: Request) -> Response {
    over_http(&intake, Signal::Traces, request).await
}

/// Store evaluation events as scores
///
/// An OTLP `ExportLogsServiceRequest`. Other log records are counted as rejected, and dropped.
#[utoipa::path(post, path = "/v1/logs", tag = "ingest", request_body(content((Object = "application/json"), ("application/x-protobuf"))),
    responses((status = 200, description = "Stored", body = Object)))]
pub(super) async fn logs(State(intake): State<Intake>, request: Request) -> Response {
    over_http(&intake, Signal::Logs, request).await
}

/// Take metrics, and drop them
///
/// An exporter that sends every signal to one address then reports no errors.
#[utoipa::path(post, path = "/v1/metrics", tag = "ingest", request_body(content((Object = "application/json"), ("application/x-protobuf"))),
    responses((status = 200, description = "Dropped", body = Object)))]
pub(super) async fn metrics(request: Request) -> Response {
    let is_json = media_type(request.headers()) == "application/json";
    let read = request.into_body().into_data_stream().try_for_each(async |_| Ok(()));
    let _ = tokio::time::timeout(body::LONGEST_UPLOAD, read).await;
    if is_json { axum::Json(json!({})).into_response() } else { [(header::CONTENT_TYPE, PROTOBUF)].into_response() }
}

/// Store flat records
///
/// Spans, whole tasks or scores: one JSON object on each line, or an array of them.
#[utoipa::path(post, path = "/api/v1/records", tag = "ingest", request_body(content = String, content_type = "application/x-ndjson"),
    params(("Idempotency-Key" = Option<String>, Header, description = "The same for a request that is sent again")),
    responses((status = 200, description = "The counts of `spans`, `scores` and `rejects`, and the first `reasons`", body = Object),
        (status = 400, description = "Every record was rejected", body = Problem)))]
pub(super) async fn records(
    State(intake): State<Intake>,
    Extension(holder): Extension<Holder>,
    request: Request,
) -> Result<axum::Json<Value>, Response> {
    let (parts, content) = request.into_parts();
    let key = parts.headers.get("idempotency-key").filter(|key| !key.is_empty()).map(|key| hex::encode(key.as_bytes()));
    let store = async {
        let bytes = body::read(&intake.arriving, &parts.headers, content).await?;
        let (sender, is_only_scores) = (holder.name.clone(), !holder.may(Right::Send));
        let push =
            Push { bytes, encoding: PushEncoding::Records, route: "/api/v1/records", key, sender, is_only_scores };
        let stored = intake.pushes.store(push).await?;
        if !stored.reviewed.is_empty() {
            intake.audit.note(&holder, AuditAction::Label, &stored.reviewed.join(" "));
        }
        let reasons: Vec<_> = stored.examples.iter().map(|reject| reject.reason.as_str()).collect();
        if stored.spans + stored.scores == 0 && !reasons.is_empty() {
            return Err(ApiError::mistake(format!("no record could be read: {}", reasons[0])));
        }
        Ok(axum::Json(
            json!({ "spans": stored.spans, "scores": stored.scores, "rejects": stored.rejects, "reasons": reasons }),
        ))
    };
    store.await.map_err(|error: ApiError| {
        ((error.0 == StatusCode::SERVICE_UNAVAILABLE).then_some([(header::RETRY_AFTER, "1")]), error).into_response()
    })
}
