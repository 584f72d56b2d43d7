//! Shows DataFusion the Parquet files of one snapshot.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::Statistics;
use datafusion::common::stats::Precision;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::object_store::ObjectStoreUrl;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfigBuilder, ParquetSource};
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::empty::EmptyExec;
use tracelake_lake::{DataFile, Table};

/// The name under which the lake's store is registered.
pub(crate) const STORE_URL: &str = "lake://tables";
const FOOTER_GUESS: usize = 32 * 1024;

#[derive(Debug)]
pub(crate) struct Files {
    schema: SchemaRef,
    files: Vec<PartitionedFile>,
    rows: u64,
}

impl Files {
    pub(crate) fn new<'a>(table: &Table, files: impl Iterator<Item = &'a Arc<DataFile>> + Clone) -> Self {
        let describe = |file: &Arc<DataFile>| {
            let mut described = PartitionedFile::new("", file.size);
            described.object_meta.location = table.location_of(file);
            described
        };
        Self {
            schema: table.schema(),
            rows: files.clone().map(|file| file.rows).sum(),
            files: files.map(describe).collect(),
        }
    }
}

#[async_trait::async_trait]
impl TableProvider for Files {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    /// Filters reach the Parquet reader later, when the physical plan is optimised.
    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        if self.files.is_empty() {
            return Ok(Arc::new(EmptyExec::new(datafusion::common::project_schema(&self.schema, projection)?)));
        }
        let source = ParquetSource::new(self.schema()).with_metadata_size_hint(FOOTER_GUESS);
        let statistics =
            Statistics { num_rows: Precision::Inexact(self.rows as usize), ..Statistics::new_unknown(&self.schema) };
        let scan = FileScanConfigBuilder::new(ObjectStoreUrl::parse(STORE_URL)?, Arc::new(source))
            .with_file_groups(FileGroup::new(self.files.clone()).split_files(state.config().target_partitions()))
            .with_statistics(statistics)
            .with_projection_indices(projection.cloned())?
            .with_limit(limit);
        Ok(DataSourceExec::from_data_source(scan.build()))
    }
}
