//! A result as the body of an HTTP answer. That can be far larger than its rows, so a worker makes it.

use anyhow::Result;
use parquet::arrow::ArrowWriter;
use serde::{Deserialize, Serialize};
use tracelake_query::workers::{Encoding, Rows, run_worker};
use tracelake_query::{Engine, records};
use tracelake_render::table::to_csv;
use utoipa::ToSchema;

pub(crate) type Request = tracelake_query::workers::Request<RowFormat>;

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
}

impl Encoding for RowFormat {
    fn encode(&self, rows: &Rows) -> Result<Vec<u8>> {
        let records = || records::from_batches(&rows.schema, &rows.batches);
        Ok(match self {
            Self::Json => serde_json::to_vec(&records()?.objects().collect::<Vec<_>>())?,
            Self::Table => serde_json::to_vec(&records()?)?,
            Self::Csv => to_csv(&records()?),
            Self::Parquet => {
                let mut writer =
                    ArrowWriter::try_new(Vec::new(), rows.schema.clone(), Some(records::parquet_properties()))?;
                rows.batches.iter().try_for_each(|batch| writer.write(batch))?;
                writer.into_inner()?
            }
        })
    }
}

/// The whole of a process that a `WorkerLaunch` starts. `open` makes the engine from the launch's configuration.
pub fn run_sql_worker(open: impl AsyncFnOnce(&str) -> Result<Engine>) -> Result<()> {
    run_worker::<RowFormat>(open)
}
