//! One Delta table.
//!
//! It is loaded from its last checkpoint and then followed entry by entry, so neither a
//! start nor a commit lists the log.

mod commit;
mod encode;
mod file;
mod read;
mod rewrite;
mod snapshot;
mod write;

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use object_store::ObjectStore;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use tracelake_model::{ColumnDescription, TableKind, Time};
use url::Url;

pub use self::commit::Change;
use self::encode::Layout;
pub use self::file::DataFile;
pub(crate) use self::file::written_at;
pub use self::read::KeyTest;
pub(crate) use self::read::conformed;
pub use self::rewrite::{Choice, Rewrite};
pub use self::snapshot::Snapshot;
pub use self::write::FileWriter;
pub(crate) use self::write::{FULL_FILE_ROWS, RowWriter};
use crate::clock::Clock;
use crate::log::Log;
use crate::notes::Notes;

/// Clones share their cached snapshot.
#[derive(Clone)]
pub struct Table(Arc<Inner>);

struct Inner {
    columns: Vec<ColumnDescription>,
    layout: Layout,
    log: Log,
    clock: Clock,
    latest: tokio::sync::Mutex<snapshot::Latest>,
}

/// Where a lake's tables live.
#[derive(Clone, Copy)]
pub(crate) struct Site<'a> {
    pub(crate) store: &'a Arc<dyn ObjectStore>,
    pub(crate) notes: &'a Notes,
    pub(crate) url: &'a Url,
    pub(crate) root: &'a Path,
    pub(crate) clock: &'a Clock,
}

impl Table {
    pub(crate) fn at(site: Site<'_>, kind: TableKind) -> Self {
        let store = Arc::new(PrefixStore::new(site.store.clone(), site.root.clone().join(kind.name())));
        let mut url = site.url.clone();
        url.set_path(&format!("{}/{kind}/", site.url.path().trim_end_matches('/')));
        let (schema, columns) = kind.shape();
        Self(Arc::new(Inner {
            columns,
            layout: Layout { schema, time_column: kind.time_column(), filtered_column: kind.filtered_column() },
            log: Log { kind, url, store, notes: site.notes.clone() },
            clock: site.clock.clone(),
            latest: None.into(),
        }))
    }

    pub fn kind(&self) -> TableKind {
        self.0.log.kind
    }

    pub fn schema(&self) -> SchemaRef {
        self.0.layout.schema.clone()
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

    fn now(&self) -> Time {
        (self.0.clock)()
    }
}
