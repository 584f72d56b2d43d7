//! A table's log: its entries, its checkpoints, and the horizon below which both are deleted.
//!
//! A deleted entry's name is free again, so a process that slept through a trim could "commit" there, or take the gap
//! for the end of the log. The horizon is raised before anything is deleted, and such a process checks it afterwards.

pub(crate) mod action;
mod checkpoint;

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt, PutMode};
use serde::Deserialize;
use serde_json::{Value, json};
use tracelake_model::{TableKind, Time};
use url::Url;

use self::action::Action;
pub use self::action::SourceRange;
use self::checkpoint::State;
use crate::error::{LakeError, Result};
use crate::notes::Notes;
use crate::objects::{REQUESTS_AT_ONCE, delete_all, list, read_bytes, read_json};

const FOLDER: &str = "_delta_log";
const COMMITS_PER_CHECKPOINT: i64 = 100;
const PUT_RETRIES: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(Duration::from_millis(40)).with_max_times(4);

#[derive(Clone)]
pub(crate) struct Log {
    pub(crate) kind: TableKind,
    pub(crate) url: Url,
    /// Its root is the table's folder.
    pub(crate) store: Arc<dyn ObjectStore>,
    pub(crate) notes: Notes,
    /// The version of the last checkpoint that this process knows of.
    pub(crate) checkpointed: Arc<AtomicI64>,
}

/// How an attempt to commit ended.
#[must_use]
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Commit {
    Landed,
    /// Another writer was first, and nothing has changed. Read the table again, and decide again.
    Lost,
}

impl Commit {
    pub fn has_landed(self) -> bool {
        self == Self::Landed
    }
}

/// An entry that is yet to be written.
pub(crate) struct Entry<'a> {
    pub(crate) time: Time,
    pub(crate) operation: &'a str,
    pub(crate) offsets: &'a [SourceRange],
    pub(crate) actions: Vec<Value>,
}

impl Entry<'_> {
    fn into_lines(self) -> Bytes {
        let info = json!({ "commitInfo": {
            "timestamp": self.time.0 / 1000,
            "operation": self.operation,
            "operationParameters": {},
            "engineInfo": concat!("tracelake/", env!("CARGO_PKG_VERSION")),
            "txnId": uuid::Uuid::new_v4().to_string(),
            "offsets": self.offsets,
        }});
        [info].iter().chain(&self.actions).map(|action| format!("{action}\n")).collect::<String>().into()
    }
}

/// An entry or a checkpoint, as the store lists it.
pub(crate) struct LogObject {
    pub(crate) version: i64,
    pub(crate) is_entry: bool,
    pub(crate) written_at: Time,
    path: Path,
}

#[derive(Default, Deserialize)]
struct LastCheckpoint {
    version: i64,
    parts: Option<u32>,
}

fn entry_path(version: i64) -> String {
    format!("{FOLDER}/{version:020}.json")
}

fn parse(lines: &[u8]) -> Result<Vec<Action>> {
    Ok(serde_json::Deserializer::from_slice(lines).into_iter().collect::<serde_json::Result<_>>()?)
}

impl Log {
    /// `None` if there is no such entry.
    pub(crate) async fn entry(&self, version: i64) -> Result<Option<Vec<Action>>> {
        read_bytes(&self.store, &entry_path(version)).await?.map(|lines| parse(&lines)).transpose()
    }

    /// Writes an entry, unless that version has one. A put can land and still report an error, so each entry has an id
    /// of its own, and reading it back tells whose it is.
    pub(crate) async fn put(&self, version: i64, entry: Entry<'_>) -> Result<Commit> {
        let lines = entry.into_lines();
        let path = entry_path(version).into();
        let put = || async {
            let is_ours = match self.store.put_opts(&path, lines.clone().into(), PutMode::Create.into()).await {
                Ok(_) => true,
                Err(object_store::Error::AlreadyExists { .. }) => self.store.get(&path).await?.bytes().await? == lines,
                Err(error) => return Err(error.into()),
            };
            Result::Ok((is_ours, self.horizon().await?))
        };
        let warn = |error: &LakeError, _| {
            tracing::warn!(table = self.kind.name(), version, %error, "a commit failed; trying again");
        };
        let (is_ours, horizon) = put.retry(PUT_RETRIES).notify(warn).await?;
        if version < horizon {
            return Err(LakeError::Overtaken(self.kind));
        }
        Ok(if is_ours { Commit::Landed } else { Commit::Lost })
    }

    pub(crate) fn unusable(&self, reason: &str) -> LakeError {
        LakeError::Unusable { location: self.url.to_string(), reason: reason.into() }
    }

    /// Reads ahead, and gives each version in turn.
    pub(crate) fn entries(
        &self,
        versions: RangeInclusive<i64>,
    ) -> BoxStream<'static, Result<(i64, Option<Vec<Action>>)>> {
        let log = self.clone();
        let read = move |version| {
            let log = log.clone();
            async move { Ok((version, log.entry(version).await?)) }
        };
        futures::stream::iter(versions).map(read).buffered(REQUESTS_AT_ONCE).boxed()
    }

    /// The files that these entries took out of the table.
    pub(crate) async fn removed_by(&self, versions: RangeInclusive<i64>) -> Result<Vec<String>> {
        let paths = |(_, entry): (i64, Option<Vec<Action>>)| {
            entry.into_iter().flatten().filter_map(|action| Some(action.remove?.path)).collect::<Vec<_>>()
        };
        self.entries(versions).map_ok(paths).try_concat().await
    }

    /// They come in the order of their versions.
    pub(crate) async fn objects(&self) -> Result<Vec<LogObject>> {
        let describe = |object: object_store::ObjectMeta| {
            let (version, kind) = object.location.filename()?.split_once('.')?;
            let version = version.parse().ok()?;
            let is_entry = kind == "json";
            let is_known = is_entry || kind == "checkpoint.parquet";
            is_known.then(|| LogObject {
                version,
                is_entry,
                written_at: object.last_modified.into(),
                path: object.location,
            })
        };
        let mut objects: Vec<_> = list(&self.store, FOLDER).await?.into_iter().filter_map(describe).collect();
        objects.sort_by_key(|object| object.version);
        Ok(objects)
    }

    /// The oldest version that is kept. Unless it is 0, it has a checkpoint.
    pub(crate) async fn horizon(&self) -> Result<i64> {
        Ok(self.notes.numbers_in(&self.horizon_folder()).await?.into_iter().max().unwrap_or(0))
    }

    fn horizon_folder(&self) -> String {
        format!("horizon/{}", self.kind)
    }

    async fn last_checkpoint(&self) -> Result<LastCheckpoint> {
        Ok(read_json(&self.store, &format!("{FOLDER}/_last_checkpoint")).await?.unwrap_or_default())
    }

    /// The newest checkpoint, else the first entry. `None` if it is gone.
    pub(crate) async fn newest_state(&self) -> Result<Option<(i64, Vec<Action>)>> {
        let (horizon, last) = futures::try_join!(self.horizon(), self.last_checkpoint())?;
        let (version, parts) = if last.version >= horizon { (last.version, last.parts) } else { (horizon, None) };
        Ok(self.state_at(version, parts).await?.map(|actions| (version, actions)))
    }

    /// The actions that make up the table at a version that has a checkpoint, or at 0.
    pub(crate) async fn state_at(&self, version: i64, parts: Option<u32>) -> Result<Option<Vec<Action>>> {
        if version == 0 {
            return self.entry(0).await;
        }
        let mut actions = Vec::new();
        for part in 1..=parts.unwrap_or(1) {
            let part =
                parts.filter(|parts| *parts > 1).map_or_else(String::new, |parts| format!(".{part:010}.{parts:010}"));
            let name = format!("{FOLDER}/{version:020}.checkpoint{part}.parquet");
            let Some(bytes) = read_bytes(&self.store, &name).await? else { return Ok(None) };
            actions.extend(parse(&checkpoint::decode(bytes)?)?);
        }
        Ok(Some(actions))
    }

    pub(crate) fn may_need_checkpoint(&self, version: i64) -> bool {
        version - self.checkpointed.load(Ordering::Relaxed) >= COMMITS_PER_CHECKPOINT
    }

    /// `version` is the latest.
    pub(crate) async fn checkpoint_if_due(&self, version: i64) -> Result<()> {
        if self.may_need_checkpoint(version) {
            self.checkpointed.store(self.last_checkpoint().await?.version, Ordering::Relaxed);
        }
        if !self.may_need_checkpoint(version) {
            return Ok(());
        }
        // If the log has moved on, another process has written a newer checkpoint.
        let Some(state) = self.replay_to(version).await? else { return Ok(()) };
        if !state.is_plain() {
            return Err(
                self.unusable("another program has turned on features of Delta; restore the lake from a backup")
            );
        }
        let actions = state.into_actions();
        let name = format!("{FOLDER}/{version:020}.checkpoint.parquet");
        self.store.put(&name.into(), checkpoint::encode(&actions)?.into()).await?;
        let pointer = json!({ "version": version, "size": actions.len() });
        self.store.put(&format!("{FOLDER}/_last_checkpoint").into(), pointer.to_string().into()).await?;
        Ok(())
    }

    /// Gives `None` if the log was trimmed meanwhile, or has a checkpoint after `version`.
    async fn replay_to(&self, version: i64) -> Result<Option<State>> {
        let Some((start, actions)) = self.newest_state().await? else { return Ok(None) };
        let mut state = State::default();
        state.apply(actions);
        let mut entries = self.entries(start + 1..=version);
        while let Some((_, entry)) = entries.try_next().await? {
            let Some(entry) = entry else { return Ok(None) };
            state.apply(entry);
        }
        // Below the horizon, an entry may be one that a sleeping process put into the gap.
        let is_sound = start <= version && self.horizon().await? <= start;
        Ok(is_sound.then_some(state))
    }

    /// Deletes what lies before the newest sound checkpoint that is not after `version`. Gives how much that was.
    pub(crate) async fn trim(&self, objects: Vec<LogObject>, version: i64) -> Result<u64> {
        let folder = self.horizon_folder();
        let checkpoint = objects.iter().rfind(|object| !object.is_entry && object.version <= version);
        let earlier = self.notes.numbers_in(&folder).await?;
        let mut horizon = earlier.iter().copied().max().unwrap_or(0);
        if let Some(checkpoint) = checkpoint.filter(|checkpoint| checkpoint.version > horizon)
            && self.state_at(checkpoint.version, None).await?.is_some()
        {
            horizon = checkpoint.version;
            self.notes.write(&format!("{folder}/{horizon}"), &()).await?;
        }
        // A listing may miss a note that is created while it runs, so the one before stays too.
        let passed = earlier.iter().filter(|number| earlier.iter().any(|later| number < &later && *later < horizon));
        delete_all(&self.notes.store, passed.map(|earlier| format!("{folder}/{earlier}").into()).collect()).await?;
        let trimmed = objects.into_iter().filter(|object| object.version < horizon).map(|object| object.path);
        delete_all(&self.store, trimmed.collect()).await
    }
}
