//! Writes files by copying encoded columns: several as one, in which each stays a row group with its own statistics, or
//! one again with only some of its row groups changed.

use std::sync::Arc;

use arrow::array::RecordBatch;
use bytes::Bytes;
use futures::TryStreamExt;
use parquet::arrow::ArrowSchemaConverter;
use parquet::bloom_filter::Sbbf;
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::{PageIndexPolicy, ParquetMetaData, ParquetMetaDataReader};
use parquet::file::writer::SerializedFileWriter;
use tokio::task::spawn_blocking;

use super::file::widen;
use super::{DataFile, KeyTest, Piece, Table};
use crate::error::Result;

const ROWS_PER_BATCH: usize = 4096;

fn footer_of(bytes: &Bytes) -> Result<ParquetMetaData> {
    Ok(ParquetMetaDataReader::new().with_offset_index_policy(PageIndexPolicy::Optional).parse_and_finish(bytes)?)
}

fn append(writer: &mut SerializedFileWriter<Vec<u8>>, bytes: &Bytes) -> Result<()> {
    let footer = footer_of(bytes)?;
    (0..footer.num_row_groups()).try_for_each(|number| append_group(writer, (bytes, &footer), number))
}

fn append_group(
    writer: &mut SerializedFileWriter<Vec<u8>>,
    (bytes, footer): (&Bytes, &ParquetMetaData),
    number: usize,
) -> Result<()> {
    let group = footer.row_group(number);
    let mut copy = writer.next_row_group()?;
    for (position, column) in group.columns().iter().enumerate() {
        let closed = ColumnCloseResult {
            bytes_written: column.compressed_size().unsigned_abs(),
            rows_written: group.num_rows().unsigned_abs(),
            metadata: column.clone(),
            bloom_filter: Sbbf::read_from_column_chunk(column, bytes)?,
            column_index: None,
            offset_index: footer.offset_index().and_then(|pages| pages.get(number)?.get(position).cloned()),
        };
        copy.append_column(bytes, closed)?;
    }
    copy.close()?;
    Ok(())
}

impl Table {
    /// There is at least one file, and they are of the same shards.
    pub(crate) async fn write_joined(&self, files: &[Arc<DataFile>]) -> Result<DataFile> {
        let schema = ArrowSchemaConverter::new().convert(&self.schema())?;
        let room = files.iter().map(|file| file.size as usize).sum();
        let mut writer = SerializedFileWriter::new(Vec::with_capacity(room), schema.root_schema_ptr(), Arc::default())?;
        for file in files {
            let mut bytes = self.read_whole(file).await?;
            if footer_of(&bytes)?.file_metadata().schema_descr().columns() != schema.columns() {
                bytes = self.with_present_columns(file).await?;
            }
            append(&mut writer, &bytes)?;
        }
        Ok(DataFile {
            rows: files.iter().map(|file| file.rows).sum(),
            times: files.iter().map(|file| file.times).reduce(widen).flatten(),
            sequence: files.iter().filter_map(|file| file.sequence).max(),
            shards: files[0].shards,
            is_full: true,
            ..self.store_bytes(writer.into_inner()?).await?
        })
    }

    /// Writes a file to take another's place. Each of these pieces of it keeps the rows that pass the test, and gains
    /// its batches; none of the pieces is empty. `None` if no row is left.
    pub async fn write_revised(
        &self,
        mut pieces: Vec<(Piece, Vec<RecordBatch>)>,
        survives: KeyTest,
    ) -> Result<Option<DataFile>> {
        let Some(file) = pieces.first().map(|(piece, _)| piece.file.clone()) else { return Ok(None) };
        let schema = ArrowSchemaConverter::new().convert(&self.schema())?;
        let bytes = self.read_whole(&file).await?;
        let footer = footer_of(&bytes)?;
        let has_present_columns = footer.file_metadata().schema_descr().columns() == schema.columns();
        let mut writer =
            SerializedFileWriter::new(Vec::with_capacity(bytes.len()), schema.root_schema_ptr(), Arc::default())?;
        let (mut first_row, mut rows, mut times) = (0, 0, file.times);
        for (number, group) in footer.row_groups().iter().enumerate() {
            let starts = first_row..first_row + group.num_rows().unsigned_abs();
            first_row = starts.end;
            let gained = pieces.iter_mut().find(|(piece, _)| piece.starts.contains(&starts.start));
            if gained.is_none() && has_present_columns {
                append_group(&mut writer, (&bytes, &footer), number)?;
                rows += starts.end - starts.start;
                continue;
            }
            let test = gained.is_some().then(|| survives.clone());
            let kept = self.scan_groups_as((&file, starts), self.schema(), test, ROWS_PER_BATCH).await?;
            let mut batches: Vec<_> = kept.try_collect().await?;
            batches.extend(gained.into_iter().flat_map(|(_, batches)| std::mem::take(batches)));
            let encoder = self.encoder_of(batches).await?;
            if encoder.rows > 0 {
                (rows, times) = (rows + encoder.rows, widen(times, encoder.times));
                append(&mut writer, &spawn_blocking(move || encoder.finish(None)).await??.into())?;
            }
        }
        if rows == 0 {
            return Ok(None);
        }
        let DataFile { sequence, shards, is_full, .. } = *file;
        Ok(Some(DataFile { rows, times, sequence, shards, is_full, ..self.store_bytes(writer.into_inner()?).await? }))
    }

    /// A file from before a migration lacks the columns that it added.
    async fn with_present_columns(&self, file: &DataFile) -> Result<Bytes> {
        let encoder = self.encoder_of(self.scan_whole(file, None).await?.try_collect().await?).await?;
        Ok(spawn_blocking(move || encoder.finish(None)).await??.into())
    }
}

#[cfg(test)]
mod tests {
    use object_store::memory::InMemory;
    use parquet::arrow::ArrowWriter;
    use tracelake_model::{Row, Span};

    use super::*;
    use crate::{Lake, system_clock};

    #[tokio::test]
    async fn a_joined_file_has_every_row_and_filter_even_if_a_part_lacks_columns() {
        let url = "memory:///".parse().unwrap();
        let table = Lake::open_or_create_in(Arc::new(InMemory::new()), &url, system_clock()).await.unwrap().spans;
        let span = |id: &str, tokens| Span { trace_id: id.into(), input_tokens: tokens, ..Span::default() };
        let older = Span::to_batch(&[span("old", None)]).project(&[0, 1]).unwrap();
        let mut writer = ArrowWriter::try_new(Vec::new(), older.schema(), None).unwrap();
        writer.write(&older).unwrap();
        let parts = [
            DataFile { rows: 1, ..table.store_bytes(writer.into_inner().unwrap()).await.unwrap() },
            table.write_file(vec![Span::to_batch(&[span("new", Some(7))])]).await.unwrap(),
        ];

        let joined = table.write_joined(&parts.map(Arc::new)).await.unwrap();

        assert_eq!(table.read_rows::<Span>(&joined).await.unwrap(), [span("old", None), span("new", Some(7))]);
        let bytes = table.read_whole(&joined).await.unwrap();
        for (group, id) in footer_of(&bytes).unwrap().row_groups().iter().zip(["old", "new"]) {
            let filter = Sbbf::read_from_column_chunk(group.column(0), &bytes).unwrap().unwrap();
            assert!(filter.check(id) && !filter.check("other"));
        }
    }
}
