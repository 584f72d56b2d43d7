//! Says what accounts for a change in any metric, between two periods or two arms. Canaries, drift and the report all
//! ask here.
//!
//! `queries/explain/` lists the tasks, `coding` and `sheet` turn their dimensions into numbers, and `stats` searches.

mod coding;
mod measure;
mod request;
mod sheet;

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, ident, lit, when};
use serde::Deserialize;
use tracelake_model::figures::{Explanation, Finding, FindingKind, MetricUnit, Remark, Wording};
use tracelake_query::{Arguments, Engine, Period, Result, Scope, Session, TaskFilter, has_value};
use tracelake_stats::explain::{self as stats, Kind, Scale};
use tracelake_store::LakeError;

pub(crate) use self::measure::Measure;
pub use self::request::ExplainRequest;
use self::sheet::{Legend, Sheet};
use crate::sql::query;

/// This bounds the memory of an explanation.
const MOST_TASKS_A_SIDE: f64 = 750_000.0;

/// One period or arm.
pub(crate) struct Side {
    pub(crate) name: String,
    pub(crate) conditions: Vec<Expr>,
}

impl Side {
    pub(crate) fn during(name: String, period: Period) -> Self {
        Self { name, conditions: period.conditions_on("start_time") }
    }

    pub(crate) fn arm(column: &str, name: &str, period: Period) -> Result<Self> {
        let mut side = Self::during(name.into(), period);
        side.conditions.push(has_value(column, name)?);
        Ok(side)
    }
}

pub(crate) struct Question {
    pub(crate) measure: Measure,
    /// Before and after.
    pub(crate) sides: [Side; 2],
    /// It holds both sides.
    pub(crate) period: Period,
    pub(crate) filter: Vec<Expr>,
    /// The dimension that tells two arms apart, and so explains nothing.
    pub(crate) arms_column: Option<String>,
    pub(crate) unit: Expr,
    /// Multiplies each task's weight.
    pub(crate) factor: Expr,
    /// Whether success is taken only from the tasks that were labelled as their agent's latest are.
    pub(crate) only_current: bool,
    pub(crate) most_tasks_a_side: f64,
}

impl Question {
    pub(crate) fn new(measure: Measure, sides: [Side; 2], period: Period) -> Self {
        Self {
            measure,
            sides,
            period,
            filter: Vec::new(),
            arms_column: None,
            unit: ident("session_id"),
            factor: lit(1.0),
            only_current: false,
            most_tasks_a_side: MOST_TASKS_A_SIDE,
        }
    }

    fn scope(&self) -> Result<Scope> {
        let [before, after] =
            self.sides.each_ref().map(|side| side.conditions.iter().cloned().fold(lit(true), Expr::and));
        let computed = vec![
            when(after, lit(true)).when(before, lit(false)).end()?.alias("is_after"),
            self.unit.clone().alias("unit_key"),
            self.factor.clone().alias("side_factor"),
            self.measure.amount.clone().unwrap_or(lit(ScalarValue::Float64(None))).alias("chosen_amount"),
        ];
        Ok(Scope { period: self.period, filter: TaskFilter { on_task: self.filter.clone() }, computed })
    }
}

/// A row of `sides.sql`.
#[derive(Deserialize)]
struct SideRow {
    is_after: bool,
    received: f64,
    tasks: f64,
    cost_cap: Option<f64>,
}

/// The row of `success.sql`.
#[derive(Deserialize)]
struct SuccessRow {
    before: Option<f64>,
    after: Option<f64>,
    basis: Option<String>,
    are_alike: bool,
}

pub async fn explain(engine: &Engine, request: &ExplainRequest, wording: Wording) -> Result<Explanation> {
    let session = engine.session(Scope::default())?;
    answer(engine, &session, &request.question(engine).await?, wording).await
}

/// It reads the versions that `pinned` does.
pub(crate) async fn answer(
    engine: &Engine,
    pinned: &Session,
    question: &Question,
    wording: Wording,
) -> Result<Explanation> {
    let Question { measure, sides, .. } = question;
    let session = engine.session(question.scope()?)?.pinned_like(pinned);
    let arguments = Arguments::default().with("metric", measure.kind).with("only_current", question.only_current);
    session.add_view("compared", query!("explain/compared"), &arguments).await?;
    let side_rows = session.rows::<SideRow>(query!("explain/sides"), &arguments).await?;
    let [before, after] = [false, true].map(|is_after| side_rows.iter().find(|side| side.is_after == is_after));
    let shares =
        [before, after].map(|side| side.map_or(1.0, |side| (question.most_tasks_a_side / side.received).min(1.0)));
    let success = add_marks(&session, measure, &arguments).await?;
    let mut explanation = Explanation {
        metric: measure.name.clone(),
        unit: measure.unit,
        sides: sides.each_ref().map(|side| side.name.clone()),
        tasks_before: before.map_or(0, |side| side.tasks.round() as u64),
        tasks_after: after.map_or(0, |side| side.tasks.round() as u64),
        is_comparable: success.as_ref().is_none_or(|success| success.are_alike),
        is_sampled: shares != [1.0; 2],
        ..Explanation::default()
    };
    if explanation.is_comparable {
        let arguments = arguments
            .with("share_before", shares[0])
            .with("share_after", shares[1])
            .with("cost_cap", before.and_then(|side| side.cost_cap));
        let tasks = session.plan(query!("explain/tasks"), &arguments).await?.execute_stream().await?;
        search(Sheet::read(tasks).await?, question, &mut explanation).await?;
    }
    if let Some(SuccessRow { before, after, basis, .. }) = success {
        (explanation.before, explanation.after, explanation.basis) = (before, after, basis);
    }
    for index in 0..explanation.findings.len() {
        explanation.findings[index].sentence = wording(Remark::Finding(&explanation, &explanation.findings[index]));
    }
    explanation.summary = wording(Remark::Change(&explanation));
    Ok(explanation)
}

/// Makes the view `marked`. Gives the sides' success if the metric needs it.
async fn add_marks(session: &Session, measure: &Measure, arguments: &Arguments) -> Result<Option<SuccessRow>> {
    if measure.needs_outcomes() {
        session.add_view("with_outcomes", query!("explain/outcomes"), arguments).await?;
        session.add_view("marked", query!("explain/labelled"), arguments).await?;
        return Ok(session.rows(query!("explain/success"), arguments).await?.pop());
    }
    let mut marked = "SELECT *, CAST(NULL AS DOUBLE) AS mark, 1.0 AS stands_for FROM compared";
    if let Some(score) = &measure.score {
        session
            .add_view("task_scores", query!("canary/scores"), &arguments.clone().with("score", score.as_str()))
            .await?;
        marked = "SELECT compared.*, score AS mark, 1.0 AS stands_for FROM task_scores JOIN compared USING (trace_id)";
    }
    session.add_view("marked", marked, arguments).await?;
    Ok(None)
}

async fn search(mut sheet: Sheet, question: &Question, explanation: &mut Explanation) -> Result<()> {
    let Measure { name, mut scale, higher_is_better, score, .. } = question.measure.clone();
    if score.is_some() && sheet.observations.iter().all(|task| (0.0..=1.0).contains(&task.y)) {
        scale = Scale::Rate;
    }
    let arms_column = question.arms_column.clone();
    let work = tokio::task::spawn_blocking(move || {
        let (legends, dimensions) = sheet.take_dimensions(&name, arms_column.as_deref());
        let found = stats::explain(&sheet.observations, dimensions, scale, higher_is_better);
        (sheet, legends, found)
    });
    let (sheet, legends, found) = work.await.map_err(LakeError::from)?;

    let whole = |side: usize| {
        found.values[side].map(|mean| if scale == Scale::Total { mean * found.tasks[side] } else { mean })
    };
    (explanation.before, explanation.after) = (whole(0), whole(1));
    explanation.is_beyond_chance = found.is_beyond_chance;
    explanation.slices_tried = found.slices_tried as u64;
    explanation.excess = whole(0).and(whole(1)).map(|_| as_shown(found.excess, explanation.unit));
    for finding in &found.findings {
        explanation.findings.push(describe(finding, &found, &legends, &sheet, question)?);
    }
    Ok(())
}

/// Fewer successes are shown as more failures.
fn as_shown(excess: f64, unit: MetricUnit) -> f64 {
    if unit == MetricUnit::Successes { -excess } else { excess }
}

fn describe(
    finding: &stats::Finding,
    whole: &stats::Explanation,
    legends: &[Legend],
    sheet: &Sheet,
    question: &Question,
) -> Result<Finding> {
    let mut listed = TaskFilter { on_task: [&question.sides[1].conditions[..], &question.filter].concat() };
    let mut slice = serde_json::Map::new();
    for condition in &finding.conditions {
        let legend = &legends[condition.dimension];
        listed.on_task.push(legend.condition(condition.code)?);
        slice.insert(legend.name.clone(), legend.value(condition.code).into());
    }
    // A corrected rate of a few labels can stray past its ends.
    let is_rate = question.measure.scale == Scale::Rate;
    let [[before, after], [others_before, others_after]] = [finding.values, finding.others]
        .map(|pair| pair.map(|value| value.map(|value| if is_rate { value.clamp(0.0, 1.0) } else { value })));
    Ok(Finding {
        sentence: String::new(),
        kind: match finding.kind {
            Kind::Within => FindingKind::Within,
            Kind::Mix => FindingKind::Mix,
            Kind::Volume => FindingKind::Volume,
            Kind::Replacement => FindingKind::Replacement,
        },
        slice,
        is_deed: finding.conditions.iter().any(|condition| legends[condition.dimension].role.is_deed()),
        excess: as_shown(finding.excess, question.measure.unit),
        share_of_change: whole.is_beyond_chance.then(|| finding.excess / whole.excess),
        tasks_before: finding.tasks[0].round() as u64,
        tasks_after: finding.tasks[1].round() as u64,
        share_before: finding.tasks[0] / whole.tasks[0],
        share_after: finding.tasks[1] / whole.tasks[1],
        before,
        after,
        others_before,
        others_after,
        examples: finding.examples.iter().filter_map(|row| sheet.trace_id(*row)).map(Into::into).collect(),
        sql: listed.listing(&[])?,
    })
}
