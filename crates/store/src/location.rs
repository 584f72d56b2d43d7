//! From a path or a URL to an object store.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::{BackoffConfig, ObjectStore, RetryConfig};
use url::Url;

use crate::LakeError;
use crate::error::Result;
use crate::local::SyncedFolder;

pub(crate) fn locate(location: &str) -> Result<(Arc<dyn ObjectStore>, Url)> {
    let located = match location.contains("://").then(|| Url::parse(location)) {
        Some(Ok(url)) if url.scheme() != "file" => bucket(&url).map(|store| (store, url)),
        Some(Ok(url)) => url.to_file_path().map_err(|()| "write a local URL as file:///path".into()).and_then(folder),
        Some(Err(error)) => Err(error.to_string()),
        None => std::path::absolute(location).map_err(|error| error.to_string()).and_then(folder),
    };
    located.map_err(|reason| LakeError::Unusable { location: location.into(), reason })
}

fn bucket(url: &Url) -> std::result::Result<Arc<dyn ObjectStore>, String> {
    fn shared(store: impl ObjectStore) -> Arc<dyn ObjectStore> {
        Arc::new(store)
    }
    // This outlasts some seconds of errors, or one request that times out after its 30 seconds. The default would hide
    // an outage for three minutes.
    let backoff =
        BackoffConfig { init_backoff: Duration::from_millis(300), max_backoff: Duration::from_secs(1), base: 2.0 };
    let retry = RetryConfig { backoff, max_retries: 10, retry_timeout: Duration::from_secs(45) };
    let store = match url.scheme() {
        "s3" | "s3a" => AmazonS3Builder::from_env().with_url(url.as_str()).with_retry(retry).build().map(shared),
        "gs" => GoogleCloudStorageBuilder::from_env().with_url(url.as_str()).with_retry(retry).build().map(shared),
        "az" | "azure" | "abfs" | "abfss" => {
            MicrosoftAzureBuilder::from_env().with_url(url.as_str()).with_retry(retry).build().map(shared)
        }
        _ => {
            return Err(
                "name a folder, or write s3://BUCKET/PREFIX, gs://BUCKET/PREFIX or az://CONTAINER/PREFIX".into()
            );
        }
    };
    store.map_err(|error| error.to_string())
}

fn folder(path: PathBuf) -> std::result::Result<(Arc<dyn ObjectStore>, Url), String> {
    if path.is_file() {
        return Err("it is a file; name a folder".into());
    }
    // Parsing again resolves `..`, which an object's path may not hold.
    let url = Url::from_directory_path(&path).ok().and_then(|url| Url::parse(url.as_str()).ok());
    Ok((Arc::new(SyncedFolder::default()), url.ok_or("it is not a valid path")?))
}

/// What to look at when the first request to a store fails.
pub(crate) fn advice(url: &Url) -> &'static str {
    match url.scheme() {
        "s3" | "s3a" => {
            "check that the bucket exists, and AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_REGION and AWS_ENDPOINT_URL; an http:// endpoint also needs AWS_ALLOW_HTTP=true"
        }
        "gs" => "check that the bucket exists, and GOOGLE_SERVICE_ACCOUNT or GOOGLE_APPLICATION_CREDENTIALS",
        "file" => "check the folder's permissions and the free space",
        _ => "check that the container exists, and AZURE_STORAGE_ACCOUNT_NAME and its key",
    }
}
