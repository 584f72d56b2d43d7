//! Reads a pushed body, within the limit on its size once it is decompressed.

use std::io::Read;
use std::time::Duration;

use axum::body::Body;
use axum::http::{HeaderMap, StatusCode, header};
use futures::TryStreamExt;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout_at};
use tracelake_ingest::{LARGEST_PUSH, PushError};

use super::error::ApiError;

/// For all the bodies that are on their way in.
pub(super) const MOST_BYTES_ARRIVING: usize = 4 * LARGEST_PUSH;
/// A sender that stalls must not keep its share of that room.
pub(super) const LONGEST_UPLOAD: Duration = Duration::from_secs(20);
static DECOMPRESSING: Semaphore = Semaphore::const_new(4);

type Decompressor = fn(&[u8]) -> std::io::Result<Box<dyn Read + '_>>;

impl From<PushError> for ApiError {
    fn from(error: PushError) -> Self {
        // Some exporters drop their batch on 429, and all send it again on 503.
        let is_final = matches!(error, PushError::NotOnlyScores);
        Self(if is_final { StatusCode::FORBIDDEN } else { StatusCode::SERVICE_UNAVAILABLE }, error.to_string())
    }
}

fn too_large() -> ApiError {
    ApiError(
        StatusCode::PAYLOAD_TOO_LARGE,
        format!("the request is over the limit of {} MiB; send smaller batches", LARGEST_PUSH >> 20),
    )
}

/// `arriving` has a permit for each byte that may be on its way in.
pub(super) async fn read(arriving: &Semaphore, headers: &HeaderMap, body: Body) -> Result<Vec<u8>, ApiError> {
    let coding = headers.get(header::CONTENT_ENCODING).map(|value| value.as_bytes().to_ascii_lowercase());
    let open: Option<Decompressor> = match coding.as_deref() {
        None | Some(b"identity" | b"") => None,
        Some(b"gzip") => Some(|bytes| Ok(Box::new(flate2::read::MultiGzDecoder::new(bytes)))),
        Some(b"deflate" | b"zlib") => Some(|bytes| Ok(Box::new(flate2::read::ZlibDecoder::new(bytes)))),
        Some(b"zstd") => Some(|bytes| Ok(Box::new(zstd::Decoder::with_buffer(bytes)?))),
        Some(_) => {
            let advice = "compress the body with gzip, deflate or zstd, or not at all";
            return Err(ApiError(StatusCode::UNSUPPORTED_MEDIA_TYPE, advice.into()));
        }
    };
    let mut chunks = body.into_data_stream();
    let mut bytes = Vec::new();
    let mut room = Vec::new();
    let deadline = Instant::now() + LONGEST_UPLOAD;
    let too_slow = |_| PushError::Unavailable("the body took too long to arrive".into());
    while let Some(chunk) =
        timeout_at(deadline, chunks.try_next()).await.map_err(too_slow)?.map_err(ApiError::mistake)?
    {
        if bytes.len() + chunk.len() > LARGEST_PUSH {
            return Err(too_large());
        }
        room.push(arriving.try_acquire_many(chunk.len() as u32).map_err(|_| PushError::Busy)?);
        bytes.extend_from_slice(&chunk);
    }
    let Some(open) = open.filter(|_| !bytes.is_empty()) else { return Ok(bytes) };
    let turn = DECOMPRESSING.acquire().await;
    let decompress = move || {
        let _turn = turn;
        let mut plain = Vec::new();
        let read = open(&bytes).and_then(|reader| reader.take(LARGEST_PUSH as u64 + 1).read_to_end(&mut plain));
        match read.map_err(|error| ApiError::mistake(format!("the body cannot be decompressed: {error}")))? {
            ..=LARGEST_PUSH => Ok(plain),
            _ => Err(too_large()),
        }
    };
    tokio::task::spawn_blocking(decompress).await.map_err(ApiError::fault)?
}
