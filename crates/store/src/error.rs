use parquet::errors::ParquetError;
use tracelake_model::TableKind;

pub type Result<T> = std::result::Result<T, LakeError>;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LakeError {
    #[error("there is no lake at {0}; check --lake, or load some traces with `tracelake ingest` to create one")]
    Missing(String),
    #[error("cannot use {location} as a lake: {reason}")]
    Unusable { location: String, reason: String },
    #[error(
        "this process stood still for so long that the log of `{0}` moved on, and it cannot tell whether its last commit counts; try again"
    )]
    Overtaken(TableKind),
    #[error(
        "files for `{0}` were deleted as orphans before they were committed, so they were not stored; check this machine's clock, and try again"
    )]
    Swept(TableKind),
    #[error("the file {table}/{file} is not as it was written; `tracelake verify` says what to do")]
    Damaged { table: TableKind, file: String },
    #[error("the lake's storage failed: {0}")]
    Store(#[from] object_store::Error),
    #[error("a data file cannot be read or written: {0}; `tracelake verify` says whether it is damaged")]
    Parquet(#[from] ParquetError),
    #[error(transparent)]
    Arrow(#[from] arrow::error::ArrowError),
    #[error(transparent)]
    Schema(#[from] tracelake_model::SchemaMismatch),
    #[error("the lake's metadata cannot be read or written: {0}")]
    Metadata(#[from] serde_json::Error),
    #[error("a background task failed: {0}")]
    Task(#[from] tokio::task::JoinError),
}
