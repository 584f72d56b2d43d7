//! A result as the body of an HTTP answer. That can be far larger than its rows, so a worker makes it.

use anyhow::Result;
use parquet::arrow::ArrowWriter;
use serde::{Deserialize, Serialize};
use tracelake_analytics::{Records, parquet_properties};
use utoipa::ToSchema;

use super::Rows;

/// `json` is an array of objects, and `table` is `{"columns": [...], "rows": [[...]]}`.
#[derive(Clone, Copy, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum RowFormat {
    #[default]
    Json,
    Table,
    Csv,
    Parquet,
}

impl RowFormat {
    pub(crate) fn media_type(self) -> &'static str {
        match self {
            Self::Json | Self::Table => "application/json",
            Self::Csv => "text/csv; charset=utf-8",
            Self::Parquet => "application/vnd.apache.parquet",
        }
    }

    pub(super) fn encode(self, rows: &Rows) -> Result<Vec<u8>> {
        let records = || Records::of(&rows.schema, &rows.batches);
        Ok(match self {
            Self::Json => serde_json::to_vec(&records()?.objects().collect::<Vec<_>>())?,
            Self::Table => serde_json::to_vec(&records()?)?,
            Self::Csv => records()?.to_csv(),
            Self::Parquet => {
                let mut writer = ArrowWriter::try_new(Vec::new(), rows.schema.clone(), Some(parquet_properties()))?;
                rows.batches.iter().try_for_each(|batch| writer.write(batch))?;
                writer.into_inner()?
            }
        })
    }
}
