//! Canary verdicts: `queries/canary/` gives the sums, `stats` decides, and `report` gives the decision with its reasons.

mod comparison;
mod extent;
mod labelling;
mod metric;
mod reasons;
mod reference;
mod report;
mod rollout;
mod settings;
mod unit;

use std::time::Duration;

use arrow::datatypes::DataType;
use datafusion::logical_expr::cast;
use serde_json::{Value, json};
use tracelake_derive::Freshness;
use tracelake_model::VerdictRecord;
use tracelake_model::figures::Wording;
use tracelake_query::{Arguments, Engine, Result, Scope, Session, task_column};
pub use tracelake_stats::canary::Verdict;
use tracelake_stats::canary::{Design, decide};
use tracelake_store::Lake;

use self::comparison::Comparison;
use self::labelling::Labelling;
use self::reference::Reference;
pub use self::report::{CanaryReport, MetricReport};
use self::rollout::Rollout;
pub use self::settings::{CanaryRequest, CanarySettings};
use crate::sql::query;

/// For tasks that have no durations, such as rows of a log.
const FALLBACK_HORIZON: Duration = Duration::from_secs(60);

/// With `explain`, the report also says which tools and errors go with a regression, which takes longer.
pub async fn judge(
    engine: &Engine,
    settings: &CanarySettings,
    explain: bool,
    wording: Wording,
) -> Result<CanaryReport> {
    let lake = engine.lake();
    let request = &settings.request;
    let now = lake.now();
    let asked_about = settings.until.map_or(now, |until| until.min(now));
    let as_of = Freshness::of(lake, engine.rules()).await?.complete_until().min(asked_about);
    let text_of = |column: &Option<String>, default| {
        Result::Ok(cast(task_column(column.as_deref().unwrap_or(default))?, DataType::Utf8))
    };
    let computed = vec![
        text_of(&request.column, "release")?.alias("arm"),
        text_of(&request.unit, "session_id")?.alias("unit_key"),
    ];
    let session = engine.session(Scope { computed, ..Scope::default() })?;
    let arms = Arguments::default()
        .with("baseline", request.baseline.as_str())
        .with("candidate", request.candidate.as_str())
        .with("agent", request.agent.as_deref())
        .with_time("cutoff", Some(asked_about));
    session.add_view("arms", query!("canary/arms"), &arms).await?;

    let tasks = session.pin(&lake.tasks).await?;
    let rollout = Rollout::find(&session, &tasks, settings, asked_about).await?;
    let reference = Reference::find(&session, &tasks, &rollout).await?;
    let horizon = settings.horizon.or(reference.horizon()).unwrap_or(FALLBACK_HORIZON);
    let lag = asked_about.since(as_of);
    let shares = settings.steps.iter().map(|(_, share)| *share).collect();
    let mut comparison = Comparison {
        label_horizon: horizon.max(reference.label_horizon()),
        design: Design { tests: Vec::new(), cost_limit: None, shares },
        excess_lag: (lag > settings.max_lag).then_some(lag),
        cells: Vec::new(),
        mature_tasks: [0; 2],
        labelling: Labelling::default(),
        correction: None,
        settings,
        rollout,
        reference,
        as_of,
        horizon,
    };
    comparison.measure(&session).await?;
    let decision = decide(&comparison.design, &comparison.cells);
    let mut report = report::figures(&comparison, &decision, tasks.version);
    report.reasons = reasons::give(&comparison, &decision, &report, wording);
    if explain && comparison.rollout.tasks.iter().all(|tasks| *tasks > 0) {
        let arguments = Arguments::default().with_time("start", comparison.rollout.start);
        session.add_view("estimates", query!("canary/estimates"), &arguments).await?;
        report.tools = Some(objects(&session, query!("canary/tools"), &arguments).await?);
        report.error_types = Some(objects(&session, query!("canary/error_types"), &arguments).await?);
        report.spend_curve = Some(objects(&session, query!("canary/spend_curve"), &arguments).await?);
        report.recovery = Some(objects(&session, query!("canary/recovery"), &arguments).await?);
    }
    Ok(report)
}

async fn objects(session: &Session, sql: &str, arguments: &Arguments) -> Result<Vec<Value>> {
    Ok(session.records(sql, arguments).await?.objects().map(Value::Object).collect())
}

/// Keeps a verdict in the `verdicts` table.
pub async fn record(lake: &Lake, settings: &CanarySettings, report: &CanaryReport, asked_by: &str) -> Result<()> {
    let record = VerdictRecord {
        time: lake.now(),
        baseline: report.baseline.as_str().into(),
        candidate: report.candidate.as_str().into(),
        verdict: report.verdict.as_str().into(),
        asked_by: asked_by.into(),
        tasks_version: report.tasks_version,
        settings: json!(settings.request).to_string().into(),
        result: json!(report).to_string().into(),
    };
    Ok(lake.verdicts.append(&[record]).await?)
}
