//! Notes: the small JSON objects under `_tracelake/`, which belong to no table.

use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt, PutMode};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Lake;
use crate::error::Result;

/// Enough to hide the latency of a bucket.
pub(crate) const REQUESTS_AT_ONCE: usize = 16;

impl Lake {
    pub async fn read_note<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        read_json(&self.notes, name).await
    }

    pub async fn write_note(&self, name: &str, value: &impl Serialize) -> Result<()> {
        self.notes.put(&name.into(), serde_json::to_vec(value)?.into()).await?;
        Ok(())
    }

    /// False if the note already exists.
    pub async fn create_note(&self, name: &str, value: &impl Serialize) -> Result<bool> {
        match self.notes.put_opts(&name.into(), serde_json::to_vec(value)?.into(), PutMode::Create.into()).await {
            Ok(_) => Ok(true),
            Err(object_store::Error::AlreadyExists { .. }) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }

    pub async fn delete_note(&self, name: &str) -> Result<()> {
        found(self.notes.delete(&name.into()).await).map(drop)
    }

    /// Every note in a folder, with its name.
    pub async fn read_notes<T: DeserializeOwned>(&self, folder: &str) -> Result<Vec<(String, T)>> {
        let read = |note: ObjectMeta| {
            let (store, name) = (self.notes.clone(), note.location.to_string());
            async move { Result::Ok((read_bytes(&store, &name).await?, name)) }
        };
        let reads: Vec<_> = list(&self.notes, folder).await?.into_iter().map(read).collect();
        let notes: Vec<_> = futures::stream::iter(reads).buffered(REQUESTS_AT_ONCE).try_collect().await?;
        let present = notes.into_iter().filter_map(|(bytes, name)| Some((name, bytes?)));
        present.map(|(name, bytes)| Ok((name, serde_json::from_slice(&bytes)?))).collect()
    }
}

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

/// The names in a folder that are numbers. Where a value must never fall, each is a new name and the highest counts.
pub(crate) async fn numbers_in(store: &Arc<dyn ObjectStore>, folder: &str) -> Result<Vec<i64>> {
    Ok(list(store, folder).await?.iter().filter_map(|note| note.location.filename()?.parse().ok()).collect())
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
