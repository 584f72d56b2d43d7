//! SQL over the lake: the catalogue of tables, jobs, drift, canary verdicts and alert rules. Knows nothing of Kafka or HTTP.
//!
//! Every analysis is a file in `queries/`. Where a decision is needed, SQL gives the sums and `stats` decides.

mod canary;
mod catalogue;
mod decisions;
mod drift;
mod engine;
mod error;
mod job;
mod parameter;
mod records;
mod rule;
mod scan;
mod statement;
mod trace;

pub use canary::{CanaryReport, CanaryRequest, CanarySettings, MetricReport, Verdict};
pub use decisions::{Decision, SeriesOverride, Silence};
pub use drift::{DriftReport, DriftSettings, DriftState, SeriesDrift};
pub use engine::{Engine, Period, parse_moment};
pub use error::AnalyticsError;
pub use job::{Job, JobRequest};
pub use parameter::Parameter;
pub use records::{Records, json_rows};
pub use rule::{Breach, Rule};
pub use trace::TraceView;
