//! Canary verdicts: `queries/canary/` gives the sums, `stats` decides, and `report` gives the decision with its reasons.

mod causes;
mod cells;
mod comparison;
mod extent;
mod labelling;
mod metric;
mod reasons;
mod reference;
mod report;
mod rollout;
mod settings;
mod slices;
mod unit;

use std::time::Duration;

use serde_json::json;
use tracelake_derive::Freshness;
use tracelake_model::figures::Wording;
use tracelake_model::{Time, VerdictRecord};
use tracelake_query::{Arguments, Engine, Result, Scope, Session, TaskFilter, task_text};
pub use tracelake_stats::canary::Verdict;
use tracelake_stats::canary::{Design, decide};
use tracelake_store::Lake;

pub use self::causes::Causes;
use self::comparison::Comparison;
use self::extent::Extent;
use self::labelling::Labelling;
use self::reference::Reference;
pub use self::report::{CanaryReport, MetricReport};
use self::rollout::Rollout;
pub use self::settings::{CanaryRequest, CanarySettings};
pub use self::slices::SliceReport;
use crate::sql::query;

/// For tasks that have no durations, such as rows of a log.
const FALLBACK_HORIZON: Duration = Duration::from_secs(60);
/// A baseline with this many tasks beside the candidate, or half as many as that had, ran side by side with it.
const ENOUGH_BESIDE: u64 = 200;

/// With `explain`, the report also says what accounts for a regression, which takes longer.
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
    let session = with_arms(engine, request, asked_about).await?;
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
        slices: Vec::new(),
        slice_names: Vec::new(),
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
    let decision = decide(&comparison.design, &comparison.cells, &comparison.slices);
    let mut report = report::figures(&comparison, &decision, tasks.version);
    report.reasons = reasons::give(&comparison, &decision, &report, wording);
    if explain && comparison.rollout.tasks.iter().all(|tasks| *tasks > 0) {
        report.causes = Some(Causes::find(engine, &session, &comparison, &report, wording).await?);
    }
    Ok(report)
}

/// A session that has the view `arms`.
async fn with_arms(engine: &Engine, request: &CanaryRequest, cutoff: Time) -> Result<Session> {
    engine.check_dimensions(&[request.arms_column(), request.unit_column()]).await?;
    let computed =
        vec![task_text(request.arms_column())?.alias("arm"), task_text(request.unit_column())?.alias("unit_key")];
    let filter = TaskFilter { on_task: engine.conditions(&request.conditions).await? };
    let session = engine.session(Scope { computed, filter, ..Scope::default() })?;
    let arms = Arguments::default()
        .with("baseline", request.baseline.as_str())
        .with("candidate", request.candidate.as_str())
        .with("agent", request.agent.as_deref())
        .with_time("cutoff", Some(cutoff));
    session.add_view("arms", query!("canary/arms"), &arms).await?;
    Ok(session)
}

/// When the candidate's latest rollout began, if the baseline ran beside it.
pub(crate) async fn shared_start(engine: &Engine, request: &CanaryRequest, until: Time) -> Result<Option<Time>> {
    let session = with_arms(engine, request, until).await?;
    let tasks = session.pin(&engine.lake().tasks).await?;
    let extent = Extent::find(&session, &tasks, &request.candidate, None, until).await?;
    let is_shared = |start: &Time| {
        let [baseline, candidate] = [&request.baseline, &request.candidate].map(|arm| extent.tasks_since(arm, *start));
        baseline >= candidate.div_ceil(2).min(ENOUGH_BESIDE)
    };
    Ok(extent.candidate.map(|run| run.first).filter(is_shared))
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
