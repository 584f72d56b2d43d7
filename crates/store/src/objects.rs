//! Requests to an object store, for callers to whom a missing object is no error.

use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};
use serde::de::DeserializeOwned;

use crate::error::Result;

/// Enough to hide the latency of a bucket.
pub(crate) const REQUESTS_AT_ONCE: usize = 16;

/// `None` for an object that is not there.
pub(crate) fn found<T>(result: object_store::Result<T>) -> Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

pub(crate) async fn read_bytes(store: &Arc<dyn ObjectStore>, name: &str) -> Result<Option<Bytes>> {
    found(async { store.get(&name.into()).await?.bytes().await }.await)
}

pub(crate) async fn read_json<T: DeserializeOwned>(store: &Arc<dyn ObjectStore>, name: &str) -> Result<Option<T>> {
    Ok(read_bytes(store, name).await?.map(|bytes| serde_json::from_slice(&bytes)).transpose()?)
}

pub(crate) async fn list(store: &Arc<dyn ObjectStore>, folder: &str) -> Result<Vec<ObjectMeta>> {
    Ok(store.list(Some(&folder.into())).try_collect().await?)
}

/// Gives how many there were to delete.
pub(crate) async fn delete_all(store: &Arc<dyn ObjectStore>, paths: Vec<Path>) -> Result<u64> {
    let count = paths.len() as u64;
    let mut deletions = store.delete_stream(futures::stream::iter(paths.into_iter().map(Ok)).boxed());
    while let Some(deletion) = deletions.next().await {
        found(deletion)?;
    }
    Ok(count)
}
