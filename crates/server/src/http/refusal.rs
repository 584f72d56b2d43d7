//! Refuses an OTLP request in the form that its exporter understands.

use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use prost::Message;

pub(super) const PROTOBUF: &str = "application/x-protobuf";

/// `google.rpc.Status`.
#[derive(Message, serde::Serialize)]
struct RpcStatus {
    #[prost(int32, tag = "1")]
    code: i32,
    #[prost(string, tag = "2")]
    message: String,
}

pub(super) fn media_type(headers: &HeaderMap) -> String {
    let value = headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default();
    value.split([';', '+']).next().unwrap_or_default().trim().to_lowercase()
}

/// In the request's own encoding.
pub(super) fn refusal(headers: &HeaderMap, status: StatusCode, message: &str) -> Response {
    let body = RpcStatus { code: grpc_status(status, "").code().into(), message: message.into() };
    let retry = (status == StatusCode::SERVICE_UNAVAILABLE).then_some([(header::RETRY_AFTER, "1")]);
    match media_type(headers).as_str() {
        "application/grpc" => grpc_status(status, message).into_http(),
        PROTOBUF => (status, retry, [(header::CONTENT_TYPE, PROTOBUF)], body.encode_to_vec()).into_response(),
        _ => (status, retry, axum::Json(body)).into_response(),
    }
}

/// Only `Unavailable` is retried by every gRPC exporter, so back-pressure is that too.
pub(super) fn grpc_status(status: StatusCode, message: &str) -> tonic::Status {
    let code = match status {
        StatusCode::UNAUTHORIZED => tonic::Code::Unauthenticated,
        StatusCode::FORBIDDEN => tonic::Code::PermissionDenied,
        StatusCode::NOT_FOUND => tonic::Code::Unimplemented,
        StatusCode::PAYLOAD_TOO_LARGE => tonic::Code::ResourceExhausted,
        _ if status.is_client_error() => tonic::Code::InvalidArgument,
        _ => tonic::Code::Unavailable,
    };
    tonic::Status::new(code, message)
}
