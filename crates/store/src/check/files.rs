//! Every file that a table names is there and decodes, and together they hold the rows that were committed.

use futures::{StreamExt, TryStreamExt};
use object_store::ObjectStoreExt;
use parquet::errors::ParquetError;

use crate::error::{LakeError, Result};
use crate::marker::Marker;
use crate::objects::found;
use crate::shard::Shards;
use crate::table::{DataFile, Table};

const FILES_AT_ONCE: usize = 4;

pub struct FileCheck {
    pub rows: u64,
    pub files: usize,
    pub faults: Vec<String>,
}

pub async fn files(table: &Table) -> Result<FileCheck> {
    let last_entry = table.log().objects().await?.iter().map(|object| object.version).max();
    let snapshot = table.snapshot().await?;
    let mut faults = Vec::new();
    if last_entry > Some(snapshot.version) {
        faults.push(format!("entry {} of the log is missing, so later commits are not seen", snapshot.version + 1));
    }
    let inspect = |file: &std::sync::Arc<DataFile>| {
        let table = table.clone();
        let file = file.clone();
        tokio::spawn(async move {
            let fault = fault_in(&table, &file).await;
            // It may have been replaced, and deleted, since the check began.
            let counts = matches!(fault, Ok(None)) || table.snapshot().await?.paths().contains(file.name());
            if counts { fault.map(|fault| Some(format!("{} {}", file.name(), fault?))) } else { Ok(None) }
        })
    };
    let mut inspections = futures::stream::iter(snapshot.files()).map(inspect).buffered(FILES_AT_ONCE);
    while let Some(fault) = inspections.try_next().await? {
        faults.extend(fault?);
    }
    if let Err(error) = table.pending_rows(&table.snapshot().await?, Shards::ALL).await {
        faults.push(format!("its pending rows cannot be read ({error})"));
    }
    let rows: u64 = snapshot.files().iter().map(|file| file.rows).sum();
    let committed = snapshot.marker(&Marker::Rows).unwrap_or(0);
    if rows as i64 != committed {
        faults.push(format!("its files have {rows} rows, but tracelake committed {committed}"));
    }
    Ok(FileCheck { rows, files: snapshot.files().len(), faults })
}

/// What is wrong with the file, as the end of a sentence.
pub async fn fault_in(table: &Table, file: &DataFile) -> Result<Option<String>> {
    let Some(object) = found(table.store().head(&file.name().into()).await)? else {
        return Ok(Some("is missing".into()));
    };
    if object.size != file.size {
        return Ok(Some(format!("has {} bytes instead of {}", object.size, file.size)));
    }
    let count = async |rows, batch: arrow::array::RecordBatch| Ok(rows + batch.num_rows() as u64);
    let read = async {
        table.read_whole(file).await?;
        table.scan_whole(file, None).await?.try_fold(0, count).await
    };
    match read.await {
        Err(LakeError::Damaged { .. }) => Ok(Some("does not match its checksum".into())),
        Ok(rows) => {
            Ok((rows != file.rows && file.has_row_count()).then(|| format!("has {rows} rows instead of {}", file.rows)))
        }
        Err(LakeError::Parquet(ParquetError::External(error))) if error.is::<object_store::Error>() => {
            Err(ParquetError::External(error).into())
        }
        Err(error @ (LakeError::Parquet(_) | LakeError::Arrow(_))) => Ok(Some(format!("does not decode ({error})"))),
        Err(error) => Err(error),
    }
}
