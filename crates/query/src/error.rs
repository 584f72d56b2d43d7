use datafusion::error::DataFusionError;

pub type Result<T> = std::result::Result<T, QueryError>;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum QueryError {
    /// The request is wrong, and the message says how.
    #[error("{0}")]
    Usage(String),
    #[error("{}", in_words(.0))]
    Query(#[source] DataFusionError),
    /// The process that ran the query has failed, through no fault of the query's.
    #[error("{0}")]
    Worker(String),
    #[error(transparent)]
    Lake(#[from] tracelake_store::LakeError),
    #[error(transparent)]
    Arrow(#[from] arrow::error::ArrowError),
    /// One of our own queries does not give the rows that its reader expects, which is a bug.
    #[error("the rows of a built-in query cannot be read: {0}")]
    Rows(#[from] serde::de::value::Error),
    #[error(transparent)]
    Schema(#[from] tracelake_model::SchemaMismatch),
}

/// DataFusion gives a parser's error in Rust's debug notation.
fn in_words(error: &DataFusionError) -> String {
    match error.find_root() {
        DataFusionError::SQL(mistake, _) => mistake.to_string(),
        _ => error.strip_backtrace(),
    }
}

impl QueryError {
    /// Whether the SQL itself is wrong, so that running it again cannot help.
    pub fn is_mistake_in_sql(&self) -> bool {
        use DataFusionError::{Plan, SQL, SchemaError};
        matches!(self, Self::Query(error) if matches!(error.find_root(), Plan(_) | SQL(..) | SchemaError(..)))
    }
}

impl From<DataFusionError> for QueryError {
    fn from(error: DataFusionError) -> Self {
        // One of our own functions may find the request to be wrong while the query runs.
        let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
        match causes.filter_map(|cause| cause.downcast_ref::<Self>()).next() {
            Some(Self::Usage(mistake)) => Self::Usage(mistake.clone()),
            _ => Self::Query(error),
        }
    }
}

/// Names the closest of `known`, if one is close, and lists them all.
pub fn unknown(what: &str, name: &str, known: &[&str]) -> QueryError {
    let likeness = |candidate: &&&str| (strsim::jaro_winkler(name, candidate) * 100.0) as u32;
    let closest = known.iter().max_by_key(likeness).filter(|closest| likeness(closest) > 80);
    let hint = closest.map_or_else(String::new, |closest| format!(" (did you mean `{closest}`?)"));
    let choices = if known.is_empty() { "there are none".into() } else { format!("choose from {}", known.join(", ")) };
    QueryError::Usage(format!("there is no {what} `{name}`{hint}; {choices}"))
}
