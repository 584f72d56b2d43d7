use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt, PutMode};
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tracelake_model::Time;

use crate::activity::{Activity, REST_INTERVAL};
use crate::error::Result;
use crate::objects::{REQUESTS_AT_ONCE, found, list, read_bytes};

/// Some notes' names and contents.
type Contents = Vec<(String, Bytes)>;

/// The small objects under `_tracelake/`, which belong to no table. Most are JSON.
#[derive(Clone)]
pub struct Notes {
    pub(crate) store: Arc<dyn ObjectStore>,
    pub(crate) is_at_leisure: bool,
    activity: Activity,
    /// What was last read at leisure, and when, by the name of a note or a folder.
    last_read: Arc<Mutex<HashMap<String, (Time, Contents)>>>,
    quiet_turn: Arc<tokio::sync::Mutex<()>>,
}

impl Notes {
    pub(crate) fn new(store: Arc<dyn ObjectStore>, activity: Activity) -> Self {
        Self { store, is_at_leisure: false, activity, last_read: Arc::default(), quiet_turn: Arc::default() }
    }

    pub async fn read<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let read = async { Ok(Vec::from_iter(read_bytes(&self.store, name).await?.map(|bytes| (name.into(), bytes)))) };
        let contents = self.recall_or(name, REST_INTERVAL, read).await?;
        Ok(contents.first().map(|(_, bytes)| serde_json::from_slice(bytes)).transpose()?)
    }

    pub async fn write(&self, name: &str, value: &impl Serialize) -> Result<()> {
        self.write_bytes(name, serde_json::to_vec(value)?).await
    }

    pub async fn write_bytes(&self, name: &str, bytes: Vec<u8>) -> Result<()> {
        let written = self.store.put(&name.into(), bytes.into()).await;
        self.forget(name);
        Ok(written.map(drop)?)
    }

    /// `None` if there is no such note.
    pub async fn read_range(&self, name: &str, range: Range<u64>) -> Result<Option<Bytes>> {
        found(self.store.get_range(&name.into(), range).await)
    }

    /// Gives false if the note already exists.
    pub async fn create(&self, name: &str, value: &impl Serialize) -> Result<bool> {
        let created =
            self.store.put_opts(&name.into(), serde_json::to_vec(value)?.into(), PutMode::Create.into()).await;
        self.forget(name);
        match created {
            Ok(_) => Ok(true),
            Err(object_store::Error::AlreadyExists { .. }) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }

    pub async fn delete(&self, name: &str) -> Result<()> {
        let deleted = self.store.delete(&name.into()).await;
        self.forget(name);
        found(deleted).map(drop)
    }

    /// Every note in a folder, with its name.
    pub async fn read_all<T: DeserializeOwned>(&self, folder: &str) -> Result<Vec<(String, T)>> {
        self.read_all_within(folder, REST_INTERVAL).await
    }

    /// The same, for notes of which a reader at leisure needs a copy that is no older than `interval`.
    pub(crate) async fn read_all_within<T: DeserializeOwned>(
        &self,
        folder: &str,
        interval: Duration,
    ) -> Result<Vec<(String, T)>> {
        let mut notes = Vec::new();
        for (name, bytes) in self.recall_or(folder, interval, self.read_folder(folder)).await? {
            notes.push((name, serde_json::from_slice(&bytes)?));
        }
        Ok(notes)
    }

    /// The name and the size of every note in a folder.
    pub async fn sizes_in(&self, folder: &str) -> Result<Vec<(String, u64)>> {
        Ok(list(&self.store, folder).await?.into_iter().map(|note| (note.location.into(), note.size)).collect())
    }

    /// The names in a folder that are numbers. Where a value must never fall, each is a new name and the highest counts.
    pub(crate) async fn numbers_in(&self, folder: &str) -> Result<Vec<i64>> {
        Ok(list(&self.store, folder).await?.iter().filter_map(|note| note.location.filename()?.parse().ok()).collect())
    }

    async fn read_folder(&self, folder: &str) -> Result<Contents> {
        let read = |note: ObjectMeta| {
            let store = self.store.clone();
            let name = note.location.to_string();
            async move { Result::Ok(read_bytes(&store, &name).await?.map(|bytes| (name, bytes))) }
        };
        let reads: Vec<_> = list(&self.store, folder).await?.into_iter().map(read).collect();
        let notes: Vec<_> = futures::stream::iter(reads).buffered(REQUESTS_AT_ONCE).try_collect().await?;
        Ok(notes.into_iter().flatten().collect())
    }

    async fn recall_or(
        &self,
        name: &str,
        interval: Duration,
        read: impl Future<Output = Result<Contents>>,
    ) -> Result<Contents> {
        if !self.is_at_leisure {
            return read.await;
        }
        // Loops that wake together would otherwise each ask the store.
        let _turn = if self.activity.is_quiet() { Some(self.quiet_turn.lock().await) } else { None };
        if let Some((read_at, contents)) = self.last_read.lock().get(name)
            && self.activity.still_holds(*read_at, interval)
        {
            return Ok(contents.clone());
        }
        let started = self.activity.now();
        let contents = read.await?;
        self.last_read.lock().insert(name.into(), (started, contents.clone()));
        Ok(contents)
    }

    /// A process always sees what it has written itself.
    fn forget(&self, name: &str) {
        self.last_read.lock().retain(|known, _| !name.starts_with(known.as_str()));
    }
}
