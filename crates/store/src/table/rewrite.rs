//! Changes or drops rows by writing their files again.

use std::sync::Arc;

use futures::TryStreamExt;
use tracelake_model::Row;

use super::{Change, DataFile, FileWriter, RowWriter, Table};
use crate::error::Result;

/// Chooses rows by some of their columns.
pub struct Choice<'a, R> {
    pub columns: &'a [&'a str],
    pub includes: &'a (dyn Fn(&R) -> bool + Sync),
}

/// A change that is ready to be committed, and how many rows it affects.
#[derive(Default)]
pub struct Rewrite {
    pub change: Change,
    pub rows: u64,
}

impl<R: Row> Choice<'_, R> {
    pub async fn count(&self, table: &Table, file: &DataFile) -> Result<u64> {
        let mut count = 0;
        table.visit(file, self.columns, |row| count += u64::from((self.includes)(&row))).await?;
        Ok(count)
    }

    /// Edits the chosen rows, or drops them if there is no `edit`. Each file keeps its place in the table.
    pub async fn rewrite(
        &self,
        table: &Table,
        files: &[Arc<DataFile>],
        edit: Option<&(dyn Fn(&mut R) + Sync)>,
    ) -> Result<Rewrite> {
        let mut rewrite = Rewrite::default();
        for file in files {
            let chosen = self.count(table, file).await?;
            if chosen == 0 {
                continue;
            }
            rewrite.rows += chosen;
            rewrite.change.removed.push(file.clone());
            if edit.is_none() && chosen == file.rows {
                continue;
            }
            let mut writer = RowWriter::new(FileWriter::in_place_of(table, file));
            let mut batches = table.stream_rows::<R>(file, |_| true).await?;
            while let Some(mut rows) = batches.try_next().await? {
                match edit {
                    Some(edit) => rows.iter_mut().filter(|row| (self.includes)(row)).for_each(edit),
                    None => rows.retain(|row| !(self.includes)(row)),
                }
                writer.extend(rows).await?;
            }
            rewrite.change.added.extend(writer.finish().await?);
        }
        Ok(rewrite)
    }
}
