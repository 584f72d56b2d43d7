use std::ops::Range;
use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch, new_null_array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use bytes::Bytes;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt};
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
use parquet::arrow::arrow_reader::{ArrowPredicateFn, ArrowReaderMetadata, ArrowReaderOptions, RowFilter};
use parquet::arrow::async_reader::AsyncFileReader;
use parquet::arrow::{ParquetRecordBatchStreamBuilder, ProjectionMask};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use tracelake_model::{Row, TextColumn};

use super::piece::groups_starting_in;
use super::{DataFile, Table};
use crate::error::{LakeError, Result};

const ROWS_PER_BATCH: usize = 1024;

/// Chooses rows by the text in one column.
#[derive(Clone)]
pub struct KeyTest {
    pub column: &'static str,
    pub passes: Arc<dyn Fn(&str) -> bool + Send + Sync>,
}

impl KeyTest {
    pub fn apply(&self, batch: &RecordBatch) -> BooleanArray {
        match batch.column_by_name(self.column).and_then(|keys| TextColumn::of(keys)) {
            Some(keys) => keys.iter().map(|key| Some(key.is_some_and(&*self.passes))).collect(),
            None => vec![false; batch.num_rows()].into(),
        }
    }
}

impl Table {
    /// Streams the wanted columns of the rows that pass the test.
    pub async fn scan(
        &self,
        file: &DataFile,
        is_wanted: impl Fn(&str) -> bool,
        test: Option<KeyTest>,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        self.scan_in_batches((file, 0..u64::MAX), is_wanted, test, ROWS_PER_BATCH).await
    }

    async fn scan_in_batches(
        &self,
        (file, starts): (&DataFile, Range<u64>),
        is_wanted: impl Fn(&str) -> bool,
        test: Option<KeyTest>,
        rows_per_batch: usize,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let end = self.read_end(file).await?;
        let mut source =
            StoredFile { store: self.store().clone(), path: file.path.as_str().into(), size: file.size, end };
        let footer = ArrowReaderMetadata::load_async(&mut source, ArrowReaderOptions::new()).await?;
        let mut builder =
            ParquetRecordBatchStreamBuilder::new_with_metadata(source, self.with_dimensions(footer, &is_wanted)?);
        let mask = |is_wanted: &dyn Fn(&str) -> bool| {
            let fields = builder.schema().fields().iter().enumerate();
            ProjectionMask::roots(
                builder.parquet_schema(),
                fields.filter(|(_, field)| is_wanted(field.name())).map(|(index, _)| index),
            )
        };
        let projection = mask(&is_wanted);
        if let Some(test) = test {
            let predicate =
                ArrowPredicateFn::new(mask(&|name| name == test.column), move |batch| Ok(test.apply(&batch)));
            builder = builder.with_row_filter(RowFilter::new(vec![Box::new(predicate)]));
        }
        let groups = groups_starting_in(builder.metadata(), &starts);
        Ok(builder
            .with_row_groups(groups)
            .with_projection(projection)
            .with_batch_size(rows_per_batch)
            .build()?
            .map_err(LakeError::from)
            .boxed())
    }

    /// Has the wanted dimensions read as the dictionaries that they are stored as.
    fn with_dimensions(
        &self,
        footer: ArrowReaderMetadata,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<ArrowReaderMetadata> {
        let own = self.schema();
        let mut fields = footer.schema().fields().to_vec();
        let mut has_dimensions = false;
        for field in fields.iter_mut().filter(|field| *field.data_type() == DataType::Utf8 && is_wanted(field.name())) {
            if let Some((_, coded)) =
                own.column_with_name(field.name()).filter(|(_, own)| is_dimension(own.data_type()))
            {
                *field = Field::clone(field).with_data_type(coded.data_type().clone()).into();
                has_dimensions = true;
            }
        }
        if !has_dimensions {
            return Ok(footer);
        }
        let options = ArrowReaderOptions::new().with_schema(Schema::new(fields).into());
        Ok(ArrowReaderMetadata::try_new(footer.metadata().clone(), options)?)
    }

    /// Streams whole rows in the table's present schema, ready to be written again.
    pub async fn scan_whole(
        &self,
        file: &DataFile,
        test: Option<KeyTest>,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        self.scan_as(file, self.schema(), test, ROWS_PER_BATCH).await
    }

    /// Streams the columns of `schema`. Those that the file lacks are NULL.
    pub async fn scan_as(
        &self,
        file: &DataFile,
        schema: SchemaRef,
        test: Option<KeyTest>,
        rows_per_batch: usize,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        self.scan_groups_as((file, 0..u64::MAX), schema, test, rows_per_batch).await
    }

    /// The same, for the row groups whose first rows are in the range.
    pub(super) async fn scan_groups_as(
        &self,
        groups: (&DataFile, Range<u64>),
        schema: SchemaRef,
        test: Option<KeyTest>,
        rows_per_batch: usize,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let is_wanted = |name: &str| schema.column_with_name(name).is_some();
        let batches = self.scan_in_batches(groups, is_wanted, test, rows_per_batch).await?;
        Ok(batches.map(move |batch| conformed(&batch?, &schema)).boxed())
    }

    pub async fn read_rows<R: Row>(&self, file: &DataFile) -> Result<Vec<R>> {
        self.stream_rows(file, |_| true).await?.try_concat().await
    }

    /// The columns that are not wanted read as unknown.
    pub async fn stream_rows<R: Row>(
        &self,
        file: &DataFile,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<BoxStream<'static, Result<Vec<R>>>> {
        Ok(self.scan(file, is_wanted, None).await?.map(|batch| Ok(R::from_batch(&batch?)?)).boxed())
    }

    /// Shows each row of a file to `visit`, with only these columns known.
    pub async fn visit<R: Row>(&self, file: &DataFile, columns: &[&str], mut visit: impl FnMut(R)) -> Result<()> {
        let mut rows = self.stream_rows::<R>(file, |column| columns.contains(&column)).await?;
        while let Some(rows) = rows.try_next().await? {
            rows.into_iter().for_each(&mut visit);
        }
        Ok(())
    }
}

fn is_dimension(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Dictionary(..))
}

pub(super) fn without_dictionaries(schema: &Schema) -> SchemaRef {
    let plain = |field: &FieldRef| match is_dimension(field.data_type()) {
        true => Field::clone(field).with_data_type(DataType::Utf8).into(),
        false => field.clone(),
    };
    Schema::new(schema.fields().iter().map(plain).collect::<Vec<_>>()).into()
}

/// The batch with the schema's columns. Those that it lacks, because an older build wrote it, are NULL.
pub fn conformed(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let column = |field: &FieldRef| match batch.column_by_name(field.name()) {
        Some(column) if is_dimension(column.data_type()) != is_dimension(field.data_type()) => {
            cast(column, field.data_type())
        }
        Some(column) => Ok(column.clone()),
        None => Ok(new_null_array(field.data_type(), batch.num_rows())),
    };
    let columns = schema.fields().iter().map(column).collect::<std::result::Result<_, _>>()?;
    Ok(RecordBatch::try_new(schema.clone(), columns)?)
}

struct StoredFile {
    store: Arc<dyn ObjectStore>,
    path: Path,
    size: u64,
    /// Its last bytes, which have been checked.
    end: Bytes,
}

impl StoredFile {
    fn within_end(&self, range: &Range<u64>) -> Option<Bytes> {
        let start = range.start.checked_sub(self.size - self.end.len() as u64)? as usize;
        let length = range.end.checked_sub(range.start)? as usize;
        (range.end <= self.size).then(|| self.end.slice(start..start + length))
    }
}

fn external(error: object_store::Error) -> ParquetError {
    ParquetError::External(error.into())
}

impl AsyncFileReader for StoredFile {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, parquet::errors::Result<Bytes>> {
        match self.within_end(&range) {
            Some(bytes) => futures::future::ok(bytes).boxed(),
            None => self.store.get_range(&self.path, range).map_err(external).boxed(),
        }
    }

    fn get_byte_ranges(&mut self, ranges: Vec<Range<u64>>) -> BoxFuture<'_, parquet::errors::Result<Vec<Bytes>>> {
        match ranges.iter().map(|range| self.within_end(range)).collect() {
            Some(parts) => futures::future::ok(parts).boxed(),
            None => async move { self.store.get_ranges(&self.path, &ranges).await.map_err(external) }.boxed(),
        }
    }

    fn get_metadata<'a>(
        &'a mut self,
        _: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, parquet::errors::Result<Arc<ParquetMetaData>>> {
        let size = self.size;
        ParquetMetaDataReader::new().load_and_finish(self, size).map_ok(Arc::new).boxed()
    }
}
