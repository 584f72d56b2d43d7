//! The dashboard's files, which are all inside the binary.

use std::collections::HashMap;
use std::io::Write;
use std::sync::LazyLock;

use axum::body::Bytes;
use axum::http::{HeaderMap, Method, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use include_dir::{Dir, include_dir};

use super::error::ApiError;

static WEB: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/web");

struct Asset {
    plain: Bytes,
    gzipped: LazyLock<Bytes, Box<dyn FnOnce() -> Bytes + Send>>,
    version: String,
}

static ASSETS: LazyLock<HashMap<String, Asset>> = LazyLock::new(|| {
    let own = WEB
        .files()
        .chain(WEB.dirs().flat_map(Dir::files))
        .map(|file| (file.path().display().to_string(), Bytes::from_static(file.contents())));
    // The crate offers Plotly only inside a script element.
    let scripts = plotly::Plot::offline_js_sources();
    let plotly =
        scripts.split_once('>').and_then(|(_, rest)| rest.split_once("</script>")).map_or("", |(script, _)| script);
    let asset = |(name, plain): (String, Bytes)| {
        let version = format!("W/\"{:016x}\"", xxhash_rust::xxh3::xxh3_64(&plain));
        let to_compress = plain.clone();
        (
            name,
            Asset {
                plain,
                version,
                gzipped: LazyLock::new(Box::new(move || gzip(&to_compress).unwrap_or_default().into())),
            },
        )
    };
    own.chain([("plotly.js".into(), plotly.to_owned().into())]).map(asset).collect()
});

/// Spares the first visitor the wait.
pub(crate) fn compress_assets() {
    for asset in ASSETS.values() {
        LazyLock::force(&asset.gzipped);
    }
}

fn gzip(plain: &[u8]) -> std::io::Result<Vec<u8>> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(plain)?;
    encoder.finish()
}

pub(super) async fn serve(method: Method, uri: Uri, headers: HeaderMap) -> Response {
    let answer = move || {
        let name = Some(uri.path().trim_start_matches('/')).filter(|name| !name.is_empty()).unwrap_or("index.html");
        let Some(asset) = ASSETS.get(name).filter(|_| [Method::GET, Method::HEAD].contains(&method)) else {
            return ApiError(StatusCode::NOT_FOUND, "there is no such route; /api/v1/openapi.json lists them".into())
                .into_response();
        };
        let has = |name, part: &str| {
            headers.get(name).and_then(|value| value.to_str().ok()).is_some_and(|value| value.contains(part))
        };
        let media_type = format!("{}; charset=utf-8", mime_guess::from_path(name).first_or_text_plain());
        let described = [
            (header::CONTENT_TYPE, media_type.as_str()),
            (header::ETAG, &asset.version),
            (header::CACHE_CONTROL, "no-cache"),
            (header::VARY, "accept-encoding"),
        ];
        if has(header::IF_NONE_MATCH, &asset.version) {
            (StatusCode::NOT_MODIFIED, described).into_response()
        } else if has(header::ACCEPT_ENCODING, "gzip") {
            (described, [(header::CONTENT_ENCODING, "gzip")], asset.gzipped.clone()).into_response()
        } else {
            (described, asset.plain.clone()).into_response()
        }
    };
    // Compressing the chart library for the first time would hold up other requests.
    tokio::task::spawn_blocking(answer).await.unwrap_or_else(|error| ApiError::fault(error).into_response())
}
