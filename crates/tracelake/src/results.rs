//! Sends a query's rows to the terminal or to a file, as they come.

use std::path::PathBuf;

use anyhow::{Context, Result};
use futures::TryStreamExt;
use parquet::arrow::ArrowWriter;
use tracelake_query::records;
use tracelake_query::records::{json_rows, parquet_properties, without_unions};
use tracelake_query::{Batches, QueryError};

use crate::output::{Format, Printer, counted, note};

#[derive(clap::Args, Default)]
pub(crate) struct OutputArgs {
    /// Write the rows to this file: .csv, .json, .jsonl, .md or .parquet
    #[arg(long, short, value_name = "FILE")]
    pub(crate) output: Option<PathBuf>,
}

impl OutputArgs {
    /// Gives the number of rows. A file gets its name only once it is whole.
    pub(crate) async fn write(&self, chosen: Option<Format>, mut batches: Batches) -> Result<usize> {
        let format = Format::of_output(chosen, self.output.as_deref())?;
        let create = |path: &PathBuf| {
            let folder = std::path::absolute(path)?.with_file_name("");
            tempfile::Builder::new().make_in(folder, |path| std::fs::File::create_new(path))
        };
        let unwritable = || format!("cannot write {}", self.output.clone().unwrap_or_default().display());
        let draft = self.output.as_ref().map(create).transpose().with_context(unwritable)?;
        let rows = match (format, draft.as_ref().map(tempfile::NamedTempFile::reopen).transpose()?) {
            (Format::Parquet, Some(file)) => {
                let schema = without_unions(&arrow::array::RecordBatch::new_empty(batches.schema()))?.schema();
                let mut writer = ArrowWriter::try_new(file, schema, Some(parquet_properties()))?;
                while let Some(batch) = batches.try_next().await.map_err(QueryError::from)? {
                    writer.write(&without_unions(&batch)?)?;
                }
                writer.close()?.file_metadata().num_rows() as usize
            }
            (_, file) => {
                let mut printer = Printer::new(format, records::column_names(&batches.schema()), file)?;
                while let Some(batch) = batches.try_next().await.map_err(QueryError::from)? {
                    json_rows(&batch)?.into_iter().try_for_each(|row| printer.row(row))?;
                }
                printer.finish()?
            }
        };
        if let Some((draft, path)) = draft.zip(self.output.as_ref()) {
            draft.persist(path).with_context(unwritable)?;
            note(&format!("Wrote {} to {}.", counted(rows as u64, "row"), path.display()));
        }
        Ok(rows)
    }
}
