use std::sync::Arc;
use std::time::SystemTime;

use futures::TryStreamExt;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt, PutMode};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tracelake_model::{Alert, Call, Reject, ScheduledResult, Score, Span, Task, Time, VerdictRecord};
use url::Url;

use crate::error::Result;
use crate::local::SyncedFolder;
use crate::table::Layout;
use crate::{LakeError, Table};

const FORMAT_VERSION: u32 = 1;
const FORMAT_FILE: &str = "format.json";

pub type Clock = Arc<dyn Fn() -> Time + Send + Sync>;

pub fn system_clock() -> Clock {
    Arc::new(|| SystemTime::now().into())
}

/// A folder or a bucket prefix with all of tracelake's state. Clones share their cached snapshots.
#[derive(Clone)]
pub struct Lake {
    pub spans: Table,
    pub scores: Table,
    pub rejects: Table,
    pub tasks: Table,
    pub calls: Table,
    pub alerts: Table,
    pub verdicts: Table,
    pub results: Table,
    /// `_tracelake/`: the small objects that belong to no table.
    pub(crate) notes: Arc<dyn ObjectStore>,
    store: Arc<dyn ObjectStore>,
    clock: Clock,
}

#[derive(Serialize, Deserialize)]
struct Format {
    version: u32,
    #[serde(default)]
    id: String,
    /// Within a format, tables and columns are only ever added; this is how many columns the tables declare.
    #[serde(default)]
    columns: usize,
}

impl Lake {
    /// Opens the lake at a path or URL, which must exist.
    pub async fn open(location: &str, clock: Clock) -> Result<Self> {
        let (store, url) = locate(location)?;
        let lake = Self::at(store, &url, clock)?;
        if lake.exists(location).await? { Ok(lake) } else { Err(LakeError::Missing(location.into())) }
    }

    pub async fn open_or_create(location: &str, clock: Clock) -> Result<Self> {
        let (store, url) = locate(location)?;
        Self::open_or_create_in(store, &url, clock).await
    }

    /// `url` is the lake's address, and its path leads from the root of `store` to the lake.
    pub async fn open_or_create_in(store: Arc<dyn ObjectStore>, url: &Url, clock: Clock) -> Result<Self> {
        let lake = Self::at(store, url, clock)?;
        if !lake.exists(url.as_str()).await? {
            let probe = format!("probe-{}", uuid::Uuid::new_v4());
            let honours_conditions = lake.create_note(&probe, &()).await? && !lake.create_note(&probe, &()).await?;
            lake.delete_note(&probe).await?;
            if !honours_conditions {
                let reason =
                    "the store overwrites objects that a conditional put must keep, so commits could be lost".into();
                return Err(LakeError::Unusable { location: url.to_string(), reason });
            }
            futures::future::try_join_all(lake.tables().map(Table::create)).await?;
            // Written last: a lake with a format has all its tables.
            lake.create_note(
                FORMAT_FILE,
                &Format {
                    version: FORMAT_VERSION,
                    id: uuid::Uuid::new_v4().simple().to_string(),
                    columns: lake.columns(),
                },
            )
            .await?;
        }
        Ok(lake)
    }

    fn at(store: Arc<dyn ObjectStore>, url: &Url, clock: Clock) -> Result<Self> {
        let root = Path::from_url_path(url.path()).map_err(object_store::Error::from)?;
        let site = crate::table::Site { store: &store, url, root: &root, clock: &clock };
        Ok(Self {
            spans: Table::at::<Span>(site, "spans", "start_time", Layout::ForWriting),
            scores: Table::at::<Score>(site, "scores", "received_at", Layout::ForReading),
            rejects: Table::at::<Reject>(site, "rejects", "received_at", Layout::ForWriting),
            tasks: Table::at::<Task>(site, "tasks", "start_time", Layout::ForReading),
            calls: Table::at::<Call>(site, "calls", "task_start_time", Layout::ForWriting),
            alerts: Table::at::<Alert>(site, "alerts", "resolved_at", Layout::ForReading),
            verdicts: Table::at::<VerdictRecord>(site, "verdicts", "time", Layout::ForReading),
            results: Table::at::<ScheduledResult>(site, "results", "ran_at", Layout::ForReading),
            notes: Arc::new(PrefixStore::new(store.clone(), root.clone().join("_tracelake"))),
            store,
            clock,
        })
    }

    async fn exists(&self, location: &str) -> Result<bool> {
        match self.read_note::<Format>(FORMAT_FILE).await? {
            Some(Format { version, .. }) if version > FORMAT_VERSION => Err(LakeError::Unusable {
                location: location.into(),
                reason: format!(
                    "it has format {version}, and this build reads up to {FORMAT_VERSION}; upgrade tracelake"
                ),
            }),
            Some(format) if format.columns < self.columns() => {
                futures::future::try_join_all(self.tables().map(Table::declare_columns)).await?;
                self.write_note(FORMAT_FILE, &Format { columns: self.columns(), ..format }).await?;
                Ok(true)
            }
            format => Ok(format.is_some()),
        }
    }

    fn columns(&self) -> usize {
        self.tables().iter().map(|table| table.schema().fields().len()).sum()
    }

    /// Tells this lake from any other, wherever it is mounted.
    pub async fn id(&self) -> Result<String> {
        Ok(self.read_note::<Format>(FORMAT_FILE).await?.map(|format| format.id).unwrap_or_default())
    }

    pub fn tables(&self) -> [&Table; 8] {
        [
            &self.spans,
            &self.scores,
            &self.rejects,
            &self.tasks,
            &self.calls,
            &self.alerts,
            &self.verdicts,
            &self.results,
        ]
    }

    /// The store that [`Table::location_of`] gives paths in.
    pub fn store(&self) -> Arc<dyn ObjectStore> {
        self.store.clone()
    }

    pub fn now(&self) -> Time {
        (self.clock)()
    }

    /// A note is a small JSON object under `_tracelake/`.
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
        let mut notes = Vec::new();
        for note in self.list_notes(folder).await? {
            let name = note.location.to_string();
            notes.extend(self.read_note(&name).await?.map(|content| (name, content)));
        }
        Ok(notes)
    }

    pub(crate) async fn list_notes(&self, folder: &str) -> Result<Vec<ObjectMeta>> {
        Ok(self.notes.list(Some(&folder.into())).try_collect().await?)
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

pub(crate) async fn read_json<T: DeserializeOwned>(store: &Arc<dyn ObjectStore>, name: &str) -> Result<Option<T>> {
    let Some(object) = found(store.get(&name.into()).await)? else { return Ok(None) };
    Ok(Some(serde_json::from_slice(&object.bytes().await?)?))
}

fn locate(location: &str) -> Result<(Arc<dyn ObjectStore>, Url)> {
    let unusable = |reason: String| LakeError::Unusable { location: location.into(), reason };
    let folder = match location.contains("://").then(|| Url::parse(location)) {
        Some(Ok(url)) if url.scheme() != "file" => {
            let settings = std::env::vars().map(|(name, value)| (name.to_ascii_lowercase(), value));
            let settings =
                settings.filter(|(name, _)| ["aws_", "google_", "azure_"].iter().any(|cloud| name.starts_with(cloud)));
            let (store, _) =
                object_store::parse_url_opts(&url, settings).map_err(|error| unusable(error.to_string()))?;
            return Ok((store.into(), url));
        }
        Some(Ok(url)) => url.to_file_path().map_err(|()| unusable("write a local URL as file:///path".into()))?,
        Some(Err(error)) => return Err(unusable(error.to_string())),
        None => std::path::absolute(location).map_err(|error| unusable(error.to_string()))?,
    };
    if folder.is_file() {
        return Err(unusable("it is a file; name a folder".into()));
    }
    // Parsing again resolves `..`, which an object's path may not hold.
    let url = Url::from_directory_path(&folder).ok().and_then(|url| Url::parse(url.as_str()).ok());
    Ok((Arc::new(SyncedFolder::default()), url.ok_or_else(|| unusable("it is not a valid path".into()))?))
}
