//! SQL over the lake: the catalogue of tables, jobs, and drift. Knows nothing of Kafka or HTTP.
//!
//! Every analysis is a file in `queries/`. Where a decision is needed, SQL gives the sums and `stats` decides.

mod catalogue;
mod drift;
mod engine;
mod error;
mod job;
mod parameter;
mod records;
mod scan;
mod statement;
mod trace;

pub use drift::{DriftReport, DriftSettings, DriftState, SeriesDrift, SeriesOverride};
pub use engine::{Engine, Period};
pub use error::AnalyticsError;
pub use job::{Job, JobRequest};
pub use parameter::Parameter;
pub use records::{Records, json_rows};
pub use trace::TraceView;
