//! OTLP over gRPC. A message is handed on undecoded, so that a reject keeps its bytes.

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use bytes::{Buf, BufMut};
use futures::FutureExt;
use futures::future::BoxFuture;
use prost::Message;
use tonic::codec::{Codec, CompressionEncoding, DecodeBuf, Decoder, EncodeBuf, Encoder};
use tonic::server::{Grpc, UnaryService};
use tracelake_ingest::{LARGEST_PUSH, PushEncoding};

use super::body;
use super::error::ApiError;
use super::otlp::{Exported, Intake, Signal, export};
use super::refusal::grpc_status;

pub(super) const TRACES: &str = "/opentelemetry.proto.collector.trace.v1.TraceService/Export";
pub(super) const LOGS: &str = "/opentelemetry.proto.collector.logs.v1.LogsService/Export";
/// Each may hold a whole request in memory. Further calls wait, unread.
static GRPC_CALLS: tokio::sync::Semaphore = tokio::sync::Semaphore::const_new(16);

pub(super) async fn traces(State(intake): State<Intake>, request: Request) -> Response {
    over_grpc(intake, Signal::Traces, request).await
}

pub(super) async fn logs(State(intake): State<Intake>, request: Request) -> Response {
    over_grpc(intake, Signal::Logs, request).await
}

async fn over_grpc(intake: Intake, signal: Signal, request: Request) -> Response {
    let grpc =
        Grpc::new(Undecoded).accept_compressed(CompressionEncoding::Gzip).accept_compressed(CompressionEncoding::Zstd);
    let call = async {
        let _turn = GRPC_CALLS.acquire().await;
        grpc.max_decoding_message_size(LARGEST_PUSH).unary(Export(intake, signal), request).await
    };
    let Ok(response) = tokio::time::timeout(body::LONGEST_UPLOAD, call).await else {
        return grpc_status(StatusCode::SERVICE_UNAVAILABLE, "the request took too long; send it again").into_http();
    };
    // tonic calls a message that is too large `OutOfRange`, which exporters would send again for ever.
    match tonic::Status::from_header_map(response.headers()) {
        Some(status) if status.code() == tonic::Code::OutOfRange => {
            grpc_status(StatusCode::PAYLOAD_TOO_LARGE, status.message()).into_http()
        }
        _ => response.into_response(),
    }
}

struct Export(Intake, Signal);

impl UnaryService<Vec<u8>> for Export {
    type Response = Exported;
    type Future = BoxFuture<'static, Result<tonic::Response<Exported>, tonic::Status>>;

    fn call(&mut self, request: tonic::Request<Vec<u8>>) -> Self::Future {
        let intake = self.0.clone();
        let signal = self.1;
        let exported = async move { export(&intake, signal, PushEncoding::OtlpProtobuf, request.into_inner()).await };
        exported
            .map(|exported| exported.map(Into::into).map_err(|ApiError(status, message)| grpc_status(status, &message)))
            .boxed()
    }
}

struct Undecoded;

impl Codec for Undecoded {
    type Encode = Exported;
    type Decode = Vec<u8>;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for Undecoded {
    type Item = Exported;
    type Error = tonic::Status;

    fn encode(&mut self, item: Exported, buffer: &mut EncodeBuf<'_>) -> Result<(), tonic::Status> {
        buffer.put_slice(&item.encode_to_vec());
        Ok(())
    }
}

impl Decoder for Undecoded {
    type Item = Vec<u8>;
    type Error = tonic::Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<Vec<u8>>, tonic::Status> {
        Ok(Some(buffer.copy_to_bytes(buffer.remaining()).into()))
    }
}
