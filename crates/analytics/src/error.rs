use datafusion::error::DataFusionError;

pub(crate) type Result<T> = std::result::Result<T, AnalyticsError>;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum AnalyticsError {
    /// The request is wrong, and the message says how.
    #[error("{0}")]
    Usage(String),
    #[error("{}", .0.strip_backtrace())]
    Query(#[source] DataFusionError),
    #[error(transparent)]
    Lake(#[from] tracelake_lake::LakeError),
    #[error(transparent)]
    Arrow(#[from] arrow::error::ArrowError),
    #[error(transparent)]
    Template(#[from] minijinja::Error),
    #[error(transparent)]
    Schema(#[from] tracelake_model::SchemaMismatch),
}

impl From<DataFusionError> for AnalyticsError {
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
pub(crate) fn unknown(what: &str, name: &str, known: &[&str]) -> AnalyticsError {
    let likeness = |candidate: &&&str| (strsim::jaro_winkler(name, candidate) * 100.0) as u32;
    let closest = known.iter().max_by_key(likeness).filter(|closest| likeness(closest) > 80);
    let hint = closest.map_or_else(String::new, |closest| format!(" (did you mean `{closest}`?)"));
    let choices = if known.is_empty() { "there are none".into() } else { format!("choose from {}", known.join(", ")) };
    AnalyticsError::Usage(format!("there is no {what} `{name}`{hint}; {choices}"))
}
