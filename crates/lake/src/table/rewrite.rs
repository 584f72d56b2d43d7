//! Changes or drops rows by writing their files again.

use std::sync::Arc;

use futures::TryStreamExt;
use tracelake_model::Row;

use super::{Change, DataFile, RowWriter, Table};
use crate::error::Result;

/// Chooses rows by some of their columns.
pub(crate) struct Choice<'a, R> {
    pub(crate) columns: &'a [&'a str],
    pub(crate) includes: &'a (dyn Fn(&R) -> bool + Sync),
}

/// A change that is ready to be committed, and how many rows it affects.
#[derive(Default)]
pub(crate) struct Rewrite {
    pub(crate) change: Change,
    pub(crate) rows: u64,
}

impl Table {
    /// Shows each row of a file to `visit`, with only these columns known.
    pub(crate) async fn visit<R: Row>(
        &self,
        file: &DataFile,
        columns: &[&str],
        mut visit: impl FnMut(R),
    ) -> Result<()> {
        let mut rows = self.stream_rows::<R>(file, |column| columns.contains(&column)).await?;
        while let Some(rows) = rows.try_next().await? {
            rows.into_iter().for_each(&mut visit);
        }
        Ok(())
    }

    pub(crate) async fn count<R: Row>(&self, file: &DataFile, choice: &Choice<'_, R>) -> Result<u64> {
        let mut count = 0;
        self.visit(file, choice.columns, |row| count += u64::from((choice.includes)(&row))).await?;
        Ok(count)
    }

    /// Edits the chosen rows, or drops them if there is no `edit`. Each file keeps its place in the table.
    pub(crate) async fn rewrite<R: Row>(
        &self,
        files: &[Arc<DataFile>],
        choice: &Choice<'_, R>,
        edit: Option<&(dyn Fn(&mut R) + Sync)>,
    ) -> Result<Rewrite> {
        let mut rewrite = Rewrite::default();
        for file in files {
            let chosen = self.count(file, choice).await?;
            if chosen == 0 {
                continue;
            }
            rewrite.rows += chosen;
            rewrite.change.removed.push(file.clone());
            if edit.is_none() && chosen == file.rows {
                continue;
            }
            let mut writer = RowWriter::new(self);
            writer.files.may_cut = !file.holds_running;
            let mut batches = self.stream_rows::<R>(file, |_| true).await?;
            while let Some(mut rows) = batches.try_next().await? {
                rows.retain_mut(|row| !(choice.includes)(row) || edit.map(|edit| edit(row)).is_some());
                writer.extend(rows).await?;
            }
            let successor =
                |written| DataFile { sequence: file.sequence, holds_running: file.holds_running, ..written };
            rewrite.change.added.extend(writer.finish().await?.into_iter().map(successor));
        }
        Ok(rewrite)
    }
}
