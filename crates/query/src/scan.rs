//! Shows DataFusion the Parquet files of one snapshot.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::{ScalarValue, Statistics};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::object_store::ObjectStoreUrl;
use datafusion::datasource::physical_plan::parquet::CachedParquetFileReaderFactory;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfigBuilder, ParquetSource};
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::{BinaryExpr, Expr, Operator, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::empty::EmptyExec;
use futures::{StreamExt, TryStreamExt};
use tracelake_model::Time;
use tracelake_store::{DataFile, Table};

use crate::column_cache::ColumnCache;
use crate::sight::Sight;

/// The name under which the lake's store is registered.
pub(crate) const STORE_URL: &str = "lake://tables";
const FOOTER_GUESS: usize = 32 * 1024;
const FILES_READ_AT_ONCE: usize = 8;

pub(crate) struct Files {
    pub(crate) table: Table,
    pub(crate) files: Vec<Arc<DataFile>>,
    pub(crate) cache: Option<Arc<ColumnCache>>,
    pub(crate) sight: Sight,
}

impl std::fmt::Debug for Files {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} files of {}", self.files.len(), self.table.kind())
    }
}

#[async_trait::async_trait]
impl TableProvider for Files {
    fn schema(&self) -> SchemaRef {
        self.table.plain_schema()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        use TableProviderFilterPushDown::{Inexact, Unsupported};
        let names_the_time =
            |filter: &Expr| filter.column_refs().iter().any(|column| column.name == self.table.time_column());
        Ok(filters.iter().map(|filter| if names_the_time(filter) { Inexact } else { Unsupported }).collect())
    }

    /// Here filters only rule out files by time. They reach the Parquet reader when the physical plan is optimised.
    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let may_match =
            |file: &&Arc<DataFile>| filters.iter().all(|filter| may_pass(file, self.table.time_column(), filter));
        let files: Vec<_> = self.files.iter().filter(may_match).cloned().collect();
        let schema = datafusion::common::project_schema(&self.schema(), projection)?;
        self.sight.check(self.table.kind(), &schema)?;
        let rows = files.iter().map(|file| file.rows).sum();
        let partitions = state.config().target_partitions();
        if files.is_empty() {
            return Ok(Arc::new(EmptyExec::new(schema)));
        }
        let is_counted = files.iter().all(|file| file.has_row_count());
        if let Some(cache) =
            self.cache.as_ref().filter(|cache| limit.is_none() && is_counted && cache.has_room_for(&schema, rows))
        {
            let batches = read_through(cache, files, &schema).await?;
            return Ok(MemorySourceConfig::try_new_exec(&divide(batches, rows, partitions), schema, None)?);
        }
        self.table.check_ends(&files).await.map_err(|error| DataFusionError::External(Box::new(error)))?;
        let describe = |file: &Arc<DataFile>| {
            let mut described = PartitionedFile::new("", file.size);
            described.object_meta.location = self.table.location_of(file);
            described
        };
        let url = ObjectStoreUrl::parse(STORE_URL)?;
        let runtime = state.runtime_env();
        let footers = runtime.cache_manager.get_file_metadata_cache();
        let readers = Arc::new(CachedParquetFileReaderFactory::new(runtime.object_store(&url)?, footers));
        let source = ParquetSource::new(self.schema())
            .with_metadata_size_hint(FOOTER_GUESS)
            .with_parquet_file_reader_factory(readers);
        let statistics =
            Statistics { num_rows: Precision::Inexact(rows as usize), ..Statistics::new_unknown(&self.schema()) };
        let scan = FileScanConfigBuilder::new(url, Arc::new(source))
            .with_file_groups(FileGroup::new(files.iter().map(describe).collect()).split_files(partitions))
            .with_statistics(statistics)
            .with_projection_indices(projection.cloned())?
            .with_limit(limit);
        Ok(DataSourceExec::from_data_source(scan.build()))
    }
}

async fn read_through(
    cache: &Arc<ColumnCache>,
    files: Vec<Arc<DataFile>>,
    schema: &SchemaRef,
) -> Result<Vec<RecordBatch>> {
    let read = |file: Arc<DataFile>| {
        let cache = cache.clone();
        let schema = schema.clone();
        async move { tokio::spawn(async move { cache.read(&file, &schema).await }).await? }
    };
    let reads: Vec<_> = files.into_iter().map(read).collect();
    let batches = futures::stream::iter(reads).buffered(FILES_READ_AT_ONCE).try_concat().await;
    batches.map_err(|error| DataFusionError::External(Box::new(error)))
}

/// Runs of consecutive batches with about as many rows each.
fn divide(batches: Vec<RecordBatch>, rows: u64, most: usize) -> Vec<Vec<RecordBatch>> {
    const LEAST_ROWS: u64 = 8192;
    let count = (rows / LEAST_ROWS).clamp(1, most as u64);
    let mut runs = vec![Vec::new(); count as usize];
    let mut rows_before = 0;
    for batch in batches {
        let run = (rows_before * count / rows.max(1)).min(count - 1);
        rows_before += batch.num_rows() as u64;
        runs[run as usize].push(batch);
    }
    runs
}

/// False only if the file's range of times shows that no row passes.
fn may_pass(file: &DataFile, time_column: &str, filter: &Expr) -> bool {
    let is_time = |expression: &Expr| matches!(expression, Expr::Column(column) if column.name == time_column);
    let passes = |filter| may_pass(file, time_column, filter);
    match filter {
        Expr::IsNull(tested) if is_time(tested) => file.oldest().is_none(),
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => match (op, &**right) {
            (Operator::And, _) => passes(left) && passes(right),
            (Operator::Or, _) => passes(left) || passes(right),
            (_, Expr::Literal(ScalarValue::TimestampMicrosecond(Some(micros), _), _)) if is_time(left) => match op {
                Operator::Gt | Operator::GtEq => file.may_hold(Some(Time(*micros)), None),
                Operator::Lt => file.may_hold(None, Some(Time(*micros))),
                Operator::LtEq => file.may_hold(None, Some(Time(micros.saturating_add(1)))),
                _ => true,
            },
            _ => true,
        },
        _ => true,
    }
}
