use tracelake_model::TableKind;
use tracelake_store::LakeError;

pub(crate) type Result<T> = std::result::Result<T, DeriveError>;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum DeriveError {
    #[error(
        "this would derive every task again, and the lake does not hold the prices and settings that they were derived under; pass them once with --config, or an empty file for the defaults"
    )]
    RulesUnknown,
    #[error(
        "a file of `{table}` is damaged ({fault}), and it may hold sealed tasks, whose spans are gone; restore it from a backup"
    )]
    SealedDamaged { table: TableKind, fault: String },
    #[error(
        "a file of `{0}` has fewer rows than when it was first read; if another program changed it, run `tracelake verify` and restart"
    )]
    RowsMissing(TableKind),
    #[error(transparent)]
    Lake(#[from] LakeError),
    #[error(transparent)]
    Arrow(#[from] arrow::error::ArrowError),
    #[error(transparent)]
    Schema(#[from] tracelake_model::SchemaMismatch),
    #[error("a background task failed: {0}")]
    Task(#[from] tokio::task::JoinError),
}
