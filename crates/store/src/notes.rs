use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt, PutMode};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::Result;
use crate::objects::{REQUESTS_AT_ONCE, found, list, read_bytes, read_json};

/// The small JSON objects under `_tracelake/`, which belong to no table.
#[derive(Clone)]
pub struct Notes {
    pub(crate) store: Arc<dyn ObjectStore>,
}

impl Notes {
    pub async fn read<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        read_json(&self.store, name).await
    }

    pub async fn write(&self, name: &str, value: &impl Serialize) -> Result<()> {
        self.store.put(&name.into(), serde_json::to_vec(value)?.into()).await?;
        Ok(())
    }

    /// Gives false if the note already exists.
    pub async fn create(&self, name: &str, value: &impl Serialize) -> Result<bool> {
        match self.store.put_opts(&name.into(), serde_json::to_vec(value)?.into(), PutMode::Create.into()).await {
            Ok(_) => Ok(true),
            Err(object_store::Error::AlreadyExists { .. }) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }

    pub async fn delete(&self, name: &str) -> Result<()> {
        found(self.store.delete(&name.into()).await).map(drop)
    }

    /// Every note in a folder, with its name.
    pub async fn read_all<T: DeserializeOwned>(&self, folder: &str) -> Result<Vec<(String, T)>> {
        let read = |note: ObjectMeta| {
            let store = self.store.clone();
            let name = note.location.to_string();
            async move { Result::Ok((read_bytes(&store, &name).await?, name)) }
        };
        let reads: Vec<_> = list(&self.store, folder).await?.into_iter().map(read).collect();
        let mut reads = futures::stream::iter(reads).buffered(REQUESTS_AT_ONCE);
        let mut notes = Vec::new();
        while let Some((bytes, name)) = reads.try_next().await? {
            if let Some(bytes) = bytes {
                notes.push((name, serde_json::from_slice(&bytes)?));
            }
        }
        Ok(notes)
    }

    /// The names in a folder that are numbers. Where a value must never fall, each is a new name and the highest counts.
    pub(crate) async fn numbers_in(&self, folder: &str) -> Result<Vec<i64>> {
        Ok(list(&self.store, folder).await?.iter().filter_map(|note| note.location.filename()?.parse().ok()).collect())
    }
}
