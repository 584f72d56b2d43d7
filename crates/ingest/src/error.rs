pub(crate) type Result<T> = std::result::Result<T, IngestError>;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum IngestError {
    /// A flag or a setting is wrong; nothing was stored.
    #[error("{0}")]
    Settings(String),
    /// An input as a whole cannot be read; nothing was stored.
    #[error("{input}: {problem}")]
    Input { input: String, problem: String },
    /// It may pass by itself.
    #[error("{0}")]
    Kafka(String),
    /// It may pass by itself, and the records wait.
    #[error("cannot use the Schema Registry: {0}")]
    Registry(String),
    /// It may yet be created.
    #[error("{0}")]
    NoSuchTopic(String),
    /// Going on could lose or double records.
    #[error("{0}")]
    Inconsistent(String),
    #[error(transparent)]
    Lake(#[from] tracelake_store::LakeError),
    #[error("a background task failed: {0}")]
    Task(#[from] tokio::task::JoinError),
}

impl From<tracelake_decode::SettingsError> for IngestError {
    fn from(error: tracelake_decode::SettingsError) -> Self {
        Self::Settings(error.to_string())
    }
}
