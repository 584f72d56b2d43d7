//! SQL over the lake: the catalogue of tables, jobs, drift, canary verdicts, alert rules, reports and budgets. Knows nothing of Kafka or HTTP.
//!
//! Every analysis is a file in `queries/`. Where a decision is needed, SQL gives the sums and `stats` decides.

mod budget;
mod calendar;
mod canary;
mod catalogue;
mod decisions;
mod dialect;
mod drift;
mod engine;
mod error;
mod export;
mod functions;
mod job;
mod one_pass;
mod panels;
mod parameter;
mod period;
mod queries;
mod recipe;
mod records;
mod report;
mod rule;
mod scan;
mod selection;
mod session;
mod statement;
mod trace;
mod words;

pub use budget::{Advice, Budget, BudgetQuestion, Ledger, Level, Scope, SpentOn, Standing};
pub use calendar::{CalendarUnit, LocalPeriod};
pub use canary::{CanaryReport, CanaryRequest, CanarySettings, MetricReport, Verdict};
pub use datafusion::execution::SendableRecordBatchStream as Batches;
pub use decisions::{Decision, SeriesOverride, Silence};
pub use drift::{DriftReport, DriftSettings, DriftState, SeriesDrift};
pub use engine::Engine;
pub use error::AnalyticsError;
pub use export::{csv_line, parquet_properties, rounded};
pub use job::{Job, JobRequest};
pub use panels::{Overview, Panel};
pub use parameter::Parameter;
pub use period::{Period, parse_local_moment, parse_moment};
pub use recipe::{pack_function, unpack_function};
pub use records::{Records, json_rows, without_unions};
pub use report::{CostReport, ReportRequest};
pub use rule::{Breach, Rule};
pub use selection::Selection;
pub use session::Session;
pub use trace::{TraceView, stored_id};
