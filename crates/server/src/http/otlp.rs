//! The routes that take traces and scores. They hand the request's bytes on as they came, so that a reject keeps them.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use prost::Message;
use serde_json::{Value, json};
use tracelake_ingest::{Push, PushEncoding};

use super::error::Problem;
use super::grpc::{GRPC_LOGS, GRPC_TRACES, grpc_status};
use super::{ApiError, body};
use crate::shared::Shared;

const PROTOBUF: &str = "application/x-protobuf";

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

/// `google.rpc.Status`.
#[derive(Message, serde::Serialize)]
struct RpcStatus {
    #[prost(int32, tag = "1")]
    code: i32,
    #[prost(string, tag = "2")]
    message: String,
}

pub(super) fn is_route(path: &str) -> bool {
    ["/v1/traces", "/v1/logs", GRPC_TRACES, GRPC_LOGS].contains(&path)
}

fn media_type(headers: &HeaderMap) -> String {
    let value = headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default();
    value.split([';', '+']).next().unwrap_or_default().trim().to_lowercase()
}

/// In the request's own encoding.
pub(super) fn refusal(headers: &HeaderMap, status: StatusCode, message: &str) -> Response {
    let body = RpcStatus { code: grpc_status(status, "").code().into(), message: message.into() };
    let retry = [StatusCode::TOO_MANY_REQUESTS, StatusCode::SERVICE_UNAVAILABLE]
        .contains(&status)
        .then_some([(header::RETRY_AFTER, "1")]);
    match media_type(headers).as_str() {
        "application/grpc" => grpc_status(status, message).into_http(),
        PROTOBUF => (status, retry, [(header::CONTENT_TYPE, PROTOBUF)], body.encode_to_vec()).into_response(),
        _ => (status, retry, axum::Json(body)).into_response(),
    }
}

pub(super) async fn export(
    shared: &Shared,
    signal: Signal,
    encoding: PushEncoding,
    bytes: Vec<u8>,
) -> Result<Exported, ApiError> {
    let route = if signal == Signal::Traces { "/v1/traces" } else { "/v1/logs" };
    let stored = shared.service.pushes.store(Push { bytes, encoding, route, key: None }).await?;
    let reason = stored.examples.first().map(|reject| format!("{}; it is kept in the table `rejects`", reject.reason));
    let is_unreadable =
        stored.examples.iter().any(|reject| ["malformed", "unrecognised"].contains(&reject.cause.as_str()));
    if is_unreadable && stored.spans + stored.scores + stored.ignored_logs == 0 {
        return Err(ApiError::mistake(reason.unwrap_or_default()));
    }
    let reason = reason.or((stored.ignored_logs > 0)
        .then(|| "only gen_ai.evaluation.result events are stored, and other logs are dropped".into()));
    let rejected = (stored.rejects + stored.ignored_logs) as i64;
    Ok(Exported { partial_success: reason.map(|error_message| PartialSuccess { rejected, error_message }) })
}

async fn over_http(shared: &Shared, signal: Signal, request: Request) -> Response {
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
        let exported = export(shared, signal, encoding, body::read(shared, &parts.headers, content).await?).await?;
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
/// An OTLP `ExportTraceServiceRequest`, in protobuf or JSON, with or without gzip. The answer comes once they are durable.
#[utoipa::path(post, path = "/v1/traces", tag = "ingest", request_body(content((Object = "application/json"), ("application/x-protobuf"))),
    responses((status = 200, description = "Stored; `partialSuccess` counts the spans that were rejected", body = Object),
        (status = 429, description = "Send it again after Retry-After"), (status = 503, description = "Send it again after Retry-After")))]
pub(super) async fn traces(State(shared): State<Arc<Shared>>, request: Request) -> Response {
    over_http(&shared, Signal::Traces, request).await
}

/// Store evaluation events as scores
///
/// An OTLP `ExportLogsServiceRequest`. Other log records are counted as rejected, and dropped.
#[utoipa::path(post, path = "/v1/logs", tag = "ingest", request_body(content((Object = "application/json"), ("application/x-protobuf"))),
    responses((status = 200, description = "Stored", body = Object)))]
pub(super) async fn logs(State(shared): State<Arc<Shared>>, request: Request) -> Response {
    over_http(&shared, Signal::Logs, request).await
}

/// Store flat records
///
/// Spans, whole tasks or scores: one JSON object on each line, or an array of them.
#[utoipa::path(post, path = "/api/v1/records", tag = "ingest", request_body(content = String, content_type = "application/x-ndjson"),
    params(("Idempotency-Key" = Option<String>, Header, description = "The same for a request that is sent again")),
    responses((status = 200, description = "The counts of `spans`, `scores` and `rejects`, and the first `reasons`", body = Object),
        (status = 400, description = "Every record was rejected", body = Problem)))]
pub(super) async fn records(
    State(shared): State<Arc<Shared>>,
    request: Request,
) -> Result<axum::Json<Value>, Response> {
    let (parts, content) = request.into_parts();
    let key = parts.headers.get("idempotency-key").filter(|key| !key.is_empty()).map(|key| hex::encode(key.as_bytes()));
    let store = async {
        let bytes = body::read(&shared, &parts.headers, content).await?;
        let stored = shared
            .service
            .pushes
            .store(Push { bytes, encoding: PushEncoding::Records, route: "/api/v1/records", key })
            .await?;
        let reasons: Vec<_> = stored.examples.iter().map(|reject| reject.reason.as_str()).collect();
        if stored.spans + stored.scores == 0 && !reasons.is_empty() {
            return Err(ApiError::mistake(format!("no record could be read: {}", reasons[0])));
        }
        Ok(axum::Json(
            json!({ "spans": stored.spans, "scores": stored.scores, "rejects": stored.rejects, "reasons": reasons }),
        ))
    };
    store.await.map_err(|error: ApiError| {
        ((error.0 == StatusCode::TOO_MANY_REQUESTS).then_some([(header::RETRY_AFTER, "1")]), error).into_response()
    })
}
