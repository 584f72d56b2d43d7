use std::sync::Arc;

use object_store::ObjectStore;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use serde::{Deserialize, Serialize};
use tracelake_model::{TableKind, Time};
use url::Url;

use crate::activity::Activity;
use crate::clock::Clock;
use crate::error::{LakeError, Result};
use crate::location::{advice, locate};
use crate::notes::Notes;
use crate::table::{Change, Pace, Site, Table};

/// Format 2 keeps its cursors and pending rows by shard.
const FORMAT_VERSION: u32 = 2;
const FORMAT_FILE: &str = "format.json";
const SECRET_FILE: &str = "secret.json";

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
    pub judgements: Table,
    pub audit: Table,
    pub notes: Notes,
    pub(crate) url: Url,
    store: Arc<dyn ObjectStore>,
    activity: Activity,
    /// Each process has its own, since Google Cloud Storage allows an object one write a second.
    probe: String,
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

fn random_id() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}

impl Lake {
    /// Opens the lake at a path or URL, which must exist. It changes nothing, so an older build can go on using it.
    pub async fn open(location: &str, clock: Clock) -> Result<Self> {
        let (store, url) = locate(location)?;
        let lake = Self::at(store, &url, clock)?;
        let format = lake.format(location).await.map_err(|error| lake.explain(location, error))?;
        if format.is_some() { Ok(lake) } else { Err(LakeError::Missing(location.into())) }
    }

    /// For a process that will write. A lake of an older build gains this one's columns, and that build then refuses it.
    pub async fn open_or_create(location: &str, clock: Clock) -> Result<Self> {
        let (store, url) = locate(location)?;
        let lake = Self::at(store, &url, clock)?;
        lake.prepare(location).await.map_err(|error| lake.explain(location, error))?;
        Ok(lake)
    }

    /// `url` is the lake's address, and its path leads from the root of `store` to the lake.
    pub async fn open_or_create_in(store: Arc<dyn ObjectStore>, url: &Url, clock: Clock) -> Result<Self> {
        let lake = Self::at(store, url, clock)?;
        lake.prepare(url.as_str()).await?;
        Ok(lake)
    }

    fn at(store: Arc<dyn ObjectStore>, url: &Url, clock: Clock) -> Result<Self> {
        let root = Path::from_url_path(url.path()).map_err(object_store::Error::from)?;
        let activity = Activity::new(clock);
        let folder = PrefixStore::new(store.clone(), root.clone().join("_tracelake"));
        let notes = Notes::new(Arc::new(folder), activity.clone());
        let site = Site { store: &store, notes: &notes, url, root: &root, activity: &activity };
        Ok(Self {
            spans: Table::at(site, TableKind::Spans),
            scores: Table::at(site, TableKind::Scores),
            rejects: Table::at(site, TableKind::Rejects),
            tasks: Table::at(site, TableKind::Tasks),
            calls: Table::at(site, TableKind::Calls),
            alerts: Table::at(site, TableKind::Alerts),
            verdicts: Table::at(site, TableKind::Verdicts),
            results: Table::at(site, TableKind::Results),
            judgements: Table::at(site, TableKind::Judgements),
            audit: Table::at(site, TableKind::Audit),
            url: url.clone(),
            notes,
            store: Arc::new(PrefixStore::new(store, root)),
            activity,
            probe: format!("probes/{}", random_id()),
        })
    }

    /// The same lake, for background work. While the lake is quiet, snapshots and notes may be up to a minute old.
    pub fn at_leisure(&self) -> Self {
        self.at_pace(Pace::Leisurely)
    }

    /// Undoes [`Self::at_leisure`].
    pub fn exactly(&self) -> Self {
        self.at_pace(Pace::Exact)
    }

    fn at_pace(&self, pace: Pace) -> Self {
        let mut lake = self.clone();
        let Self { spans, scores, rejects, tasks, calls, alerts, verdicts, results, judgements, audit, .. } = &mut lake;
        for table in [spans, scores, rejects, tasks, calls, alerts, verdicts, results, judgements, audit] {
            *table = table.at_pace(pace);
        }
        lake.notes.is_at_leisure = pace == Pace::Leisurely;
        lake
    }

    /// Whether this process has seen no new spans, scores or tasks for some seconds.
    pub fn is_quiet(&self) -> bool {
        self.activity.is_quiet()
    }

    /// Has this process's background work read everything afresh.
    pub fn wake(&self) {
        self.activity.note_change();
    }

    /// The same for every process, after a change that came with no spans.
    pub async fn wake_all(&self) -> Result<()> {
        self.spans.commit_if(&Change::default(), &[]).await.map(drop)
    }

    /// For a process that reads what it writes: the rows of its latest small files stay in memory.
    pub fn keep_what_is_written(&self) {
        [&self.spans, &self.scores, &self.tasks, &self.calls].into_iter().for_each(Table::keep_what_is_written);
    }

    fn explain(&self, location: &str, error: LakeError) -> LakeError {
        let LakeError::Store(error) = error else { return error };
        LakeError::Unusable { location: location.into(), reason: format!("{error}; {}", advice(&self.url)) }
    }

    async fn prepare(&self, location: &str) -> Result<()> {
        let format = self.format(location).await?;
        self.notes.write(&self.probe, &()).await?;
        let was_overwritten = self.notes.create(&self.probe, &()).await?;
        let _ = self.notes.delete(&self.probe).await;
        if was_overwritten {
            let reason = "the store overwrites objects that a conditional put must keep, so commits could be lost; use one that honours If-None-Match";
            return Err(LakeError::Unusable { location: location.into(), reason: reason.into() });
        }
        if let Some(format) = format {
            if self.is_newer_than(&format) {
                futures::future::try_join_all(self.tables().map(Table::declare_columns)).await?;
                let migrated = Format { version: FORMAT_VERSION, columns: self.columns(), ..format };
                self.notes.write(FORMAT_FILE, &migrated).await?;
            }
        } else {
            futures::future::try_join_all(self.tables().map(Table::create)).await?;
            // Written last: a lake with a format has all its tables.
            let id = random_id();
            self.notes.create(FORMAT_FILE, &Format { version: FORMAT_VERSION, id, columns: self.columns() }).await?;
        }
        Ok(())
    }

    /// `None` if there is no lake.
    async fn format(&self, location: &str) -> Result<Option<Format>> {
        let Some(format) = self.notes.read::<Format>(FORMAT_FILE).await? else { return Ok(None) };
        let newer = |what: String| LakeError::Unusable {
            location: location.into(),
            reason: format!("a newer tracelake wrote it ({what}); upgrade this one"),
        };
        if format.version > FORMAT_VERSION {
            return Err(newer(format!(
                "it has format {}, and this build reads up to {FORMAT_VERSION}",
                format.version
            )));
        }
        if format.columns > self.columns() {
            return Err(newer("it has columns that this build would drop".into()));
        }
        Ok(Some(format))
    }

    fn is_newer_than(&self, format: &Format) -> bool {
        format.version < FORMAT_VERSION || format.columns < self.columns()
    }

    /// Whether it has this build's format and columns, which opening it only to read does not give it.
    pub async fn is_migrated(&self) -> Result<bool> {
        Ok(self.notes.read(FORMAT_FILE).await?.is_some_and(|format| !self.is_newer_than(&format)))
    }

    fn columns(&self) -> usize {
        self.tables().iter().map(|table| table.schema().fields().len()).sum()
    }

    /// Fails if the store takes no write now.
    pub async fn probe(&self) -> Result<()> {
        self.notes.write(&self.probe, &()).await?;
        // A store that allows no deleting still takes writes.
        let _ = self.notes.delete(&self.probe).await;
        Ok(())
    }

    /// Random bytes that every process of this lake shares, and that no query can read.
    pub async fn secret(&self) -> Result<String> {
        loop {
            if let Some(secret) = self.notes.read(SECRET_FILE).await? {
                return Ok(secret);
            }
            self.notes.create(SECRET_FILE, &[random_id(), random_id()].concat()).await?;
        }
    }

    /// Tells this lake from any other, wherever it is mounted.
    pub async fn id(&self) -> Result<String> {
        Ok(self.notes.read::<Format>(FORMAT_FILE).await?.map(|format| format.id).unwrap_or_default())
    }

    pub fn tables(&self) -> [&Table; 10] {
        [
            &self.spans,
            &self.scores,
            &self.rejects,
            &self.tasks,
            &self.calls,
            &self.alerts,
            &self.verdicts,
            &self.results,
            &self.judgements,
            &self.audit,
        ]
    }

    /// The store that [`Table::location_of`] gives paths in. They are the same wherever the lake is mounted.
    pub fn store(&self) -> Arc<dyn ObjectStore> {
        self.store.clone()
    }

    pub fn now(&self) -> Time {
        self.activity.now()
    }
}
