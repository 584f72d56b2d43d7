//! One Delta table.
//!
//! It is loaded from its last checkpoint and then followed entry by entry, so neither a
//! start nor a commit lists the log.

mod checksum;
mod commit;
mod encode;
mod file;
mod memory;
mod pending;
mod piece;
mod read;
mod rewrite;
mod snapshot;
mod splice;
mod write;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use arrow::datatypes::{Schema, SchemaRef};
use object_store::ObjectStore;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use parking_lot::Mutex;
use tracelake_model::{ColumnDescription, TableKind, Time};
use url::Url;

pub use self::commit::Change;
use self::encode::Layout;
pub use self::file::DataFile;
pub(crate) use self::file::written_at;
pub use self::pending::{Pending, Reach};
pub use self::piece::Piece;
use self::read::without_dictionaries;
pub use self::read::{KeyTest, conformed};
pub use self::rewrite::{Choice, Rewrite};
pub use self::snapshot::Snapshot;
pub use self::write::FileWriter;
pub(crate) use self::write::RowWriter;
use crate::activity::Activity;
use crate::log::Log;
use crate::notes::Notes;

/// Clones share their cached snapshot.
#[derive(Clone)]
pub struct Table(Arc<Inner>, Pace);

/// Whether a reader needs the latest snapshot, or can do with a recent one while the lake is quiet.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Pace {
    Exact,
    Leisurely,
}

struct Inner {
    columns: Vec<ColumnDescription>,
    layout: Layout,
    plain_schema: SchemaRef,
    log: Log,
    activity: Activity,
    latest: tokio::sync::Mutex<snapshot::Latest>,
    /// The highest version that this process has seen or tried to commit.
    highest_version: AtomicI64,
    memory: Mutex<memory::Memory>,
    /// The files whose ends have been held to their checksums, for a reader that does not do so itself.
    checked: Mutex<HashSet<String>>,
    /// The pending files that are in use, by their ids.
    pending: Mutex<HashMap<i64, pending::Contents>>,
}

/// Where a lake's tables live.
#[derive(Clone, Copy)]
pub(crate) struct Site<'a> {
    pub(crate) store: &'a Arc<dyn ObjectStore>,
    pub(crate) notes: &'a Notes,
    pub(crate) url: &'a Url,
    pub(crate) root: &'a Path,
    pub(crate) activity: &'a Activity,
}

impl Table {
    pub(crate) fn at(site: Site<'_>, kind: TableKind) -> Self {
        let store = Arc::new(PrefixStore::new(site.store.clone(), site.root.clone().join(kind.name())));
        let mut url = site.url.clone();
        url.set_path(&format!("{}/{kind}/", site.url.path().trim_end_matches('/')));
        let (schema, columns) = kind.shape();
        let inner = Inner {
            columns,
            plain_schema: without_dictionaries(&schema),
            layout: Layout { schema, time_column: kind.time_column(), filtered_column: kind.filtered_column() },
            log: Log { kind, url, store, notes: site.notes.clone(), checkpointed: Arc::default() },
            activity: site.activity.clone(),
            latest: None.into(),
            highest_version: (-1).into(),
            memory: Mutex::default(),
            checked: Mutex::default(),
            pending: Mutex::default(),
        };
        Self(Arc::new(inner), Pace::Exact)
    }

    pub(crate) fn at_pace(&self, pace: Pace) -> Self {
        Self(self.0.clone(), pace)
    }

    pub(crate) fn highest_version(&self) -> i64 {
        self.0.highest_version.load(Ordering::Relaxed)
    }

    fn note_version(&self, version: i64) {
        let earlier = self.0.highest_version.fetch_max(version, Ordering::Relaxed);
        // Servers go on storing verdicts and alerts in a lake that gets no traffic.
        let shows_traffic = matches!(self.kind(), TableKind::Spans | TableKind::Scores | TableKind::Tasks);
        if shows_traffic && (0..version).contains(&earlier) {
            self.0.activity.note_change();
        }
    }

    pub fn kind(&self) -> TableKind {
        self.0.log.kind
    }

    pub fn schema(&self) -> SchemaRef {
        self.0.layout.schema.clone()
    }

    /// Its schema with plain text in place of dictionaries, as SQL sees it.
    pub fn plain_schema(&self) -> SchemaRef {
        self.0.plain_schema.clone()
    }

    /// A part of its schema.
    pub fn columns_where(&self, is_wanted: impl Fn(&str) -> bool) -> SchemaRef {
        let mut fields = self.schema().fields().to_vec();
        fields.retain(|field| is_wanted(field.name()));
        Arc::new(Schema::new(fields))
    }

    pub fn columns(&self) -> &[ColumnDescription] {
        &self.0.columns
    }

    pub fn time_column(&self) -> &'static str {
        self.0.layout.time_column
    }

    /// The file's path in [`crate::Lake::store`].
    pub fn location_of(&self, file: &DataFile) -> Path {
        Path::from(self.kind().name()).parts().chain(Path::from(file.path.as_str()).parts()).collect()
    }

    pub(crate) fn store(&self) -> &Arc<dyn ObjectStore> {
        &self.0.log.store
    }

    pub(crate) fn log(&self) -> &Log {
        &self.0.log
    }

    pub(crate) fn now(&self) -> Time {
        self.0.activity.now()
    }
}
