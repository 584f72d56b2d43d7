//! One Delta table.
//!
//! `deltalake` writes its checkpoints. It is loaded from the last one and then followed entry by entry, so neither a
//! start nor a commit lists the log.

mod commit;
mod encode;
mod file;
mod log;
mod read;
mod rewrite;
mod snapshot;
mod write;

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use deltalake_core::logstore::{LogStoreRef, StorageConfig, default_logstore};
use object_store::ObjectStore;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use tracelake_model::{ColumnDescription, Row, Time};
use url::Url;

pub(crate) use self::commit::{Change, ROWS_MARKER, SWEPT_MARKER};
use self::encode::Layout;
pub use self::file::DataFile;
pub(crate) use self::file::written_at;
pub(crate) use self::read::KeyTest;
pub(crate) use self::rewrite::{Choice, Rewrite};
pub use self::snapshot::Snapshot;
pub(crate) use self::write::{FULL_FILE_ROWS, FileWriter, RowWriter};
use crate::Clock;

#[derive(Clone)]
pub struct Table(Arc<Inner>);

struct Inner {
    name: &'static str,
    columns: Vec<ColumnDescription>,
    layout: Layout,
    store: Arc<dyn ObjectStore>,
    notes: Arc<dyn ObjectStore>,
    log: LogStoreRef,
    clock: Clock,
    latest: tokio::sync::Mutex<snapshot::Latest>,
}

/// Where a lake's tables live.
#[derive(Clone, Copy)]
pub(crate) struct Site<'a> {
    pub(crate) store: &'a Arc<dyn ObjectStore>,
    pub(crate) notes: &'a Arc<dyn ObjectStore>,
    pub(crate) url: &'a Url,
    pub(crate) root: &'a Path,
    pub(crate) clock: &'a Clock,
}

impl Table {
    pub(crate) fn at<R: Row>(
        site: Site<'_>,
        name: &'static str,
        time_column: &'static str,
        filtered_column: Option<&'static str>,
    ) -> Self {
        let store: Arc<dyn ObjectStore> = Arc::new(PrefixStore::new(site.store.clone(), site.root.clone().join(name)));
        let mut url = site.url.clone();
        url.set_path(&format!("{}/{name}/", site.url.path().trim_end_matches('/')));
        let log = default_logstore(store.clone(), site.store.clone(), &url, &StorageConfig::default());
        let (schema, columns, clock) = (R::schema(), ColumnDescription::of::<R>(name), site.clock.clone());
        Self(Arc::new(Inner {
            name,
            columns,
            layout: Layout { schema, time_column, filtered_column },
            store,
            notes: site.notes.clone(),
            log,
            clock,
            latest: None.into(),
        }))
    }

    pub fn name(&self) -> &'static str {
        self.0.name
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
        Path::from(self.0.name).parts().chain(Path::from(file.path.as_str()).parts()).collect()
    }

    pub(crate) fn store(&self) -> &Arc<dyn ObjectStore> {
        &self.0.store
    }

    fn now(&self) -> Time {
        (self.0.clock)()
    }
}
