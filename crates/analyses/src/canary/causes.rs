//! What goes with a verdict: the explanation of its worst metric, and the arms' errors, tools and spend side by side.

use datafusion::logical_expr::{Expr, ident, lit, when};
use serde::Serialize;
use serde_json::Value;
use tracelake_model::figures::{Explanation, Wording};
use tracelake_query::{Arguments, Engine, Period, Result, Session, has_value, task_text, timestamp};
use tracelake_stats::canary::State;

use super::comparison::Comparison;
use super::report::CanaryReport;
use crate::explain::{Measure, Question, Side, answer};
use crate::sql::query;

#[derive(Debug, Clone, Serialize)]
pub struct Causes {
    pub explanation: Explanation,
    pub tools: Vec<Value>,
    pub error_types: Vec<Value>,
    pub spend_curve: Vec<Value>,
    pub recovery: Vec<Value>,
}

impl Causes {
    pub(super) async fn find(
        engine: &Engine,
        session: &Session,
        comparison: &Comparison<'_>,
        report: &CanaryReport,
        wording: Wording,
    ) -> Result<Self> {
        let arguments = Arguments::default().with_time("start", comparison.rollout.start);
        session.add_view("estimates", query!("canary/estimates"), &arguments).await?;
        let objects =
            async |sql| Result::Ok(session.records(sql, &arguments).await?.objects().map(Value::Object).collect());
        Ok(Self {
            explanation: answer(engine, session, &question(engine, comparison, report).await?, wording).await?,
            tools: objects(query!("canary/tools")).await?,
            error_types: objects(query!("canary/error_types")).await?,
            spend_curve: objects(query!("canary/spend_curve")).await?,
            recovery: objects(query!("canary/recovery")).await?,
        })
    }
}

/// It is about the first metric that fails, as a whole or in a slice, or else the first that is judged.
async fn question(engine: &Engine, comparison: &Comparison<'_>, report: &CanaryReport) -> Result<Question> {
    let request = &comparison.settings.request;
    let failing = report.metrics.iter().filter(|metric| metric.state == State::Fail).map(|metric| &metric.metric);
    let in_slices = report.slices.iter().map(|slice| &slice.metric);
    let metric = failing.chain(in_slices).chain(report.metrics.iter().map(|metric| &metric.metric)).next();
    let measure = Measure::parse(metric.map_or("success_rate", String::as_str))?;

    let since = comparison.rollout.start;
    let mature_before = comparison.as_of.minus(comparison.horizon);
    let period = Period {
        since,
        until: since.map(|start| if mature_before > start { mature_before } else { comparison.as_of }),
    };
    let arm = |name| Side::arm(request.arms_column(), name, period);
    let mut filter = engine.conditions(&request.conditions).await?;
    filter.extend(request.agent.as_deref().map(|agent| has_value("agent", agent)).transpose()?);
    Ok(Question {
        filter,
        arms_column: Some(request.arms_column().into()),
        unit: task_text(request.unit_column())?,
        factor: factor_of_steps(comparison)?,
        ..Question::new(measure, [arm(&request.baseline)?, arm(&request.candidate)?], period)
    })
}

/// Gives the baseline the candidate's mix of steps, since under a ramp the arms' tasks are mostly from different hours.
fn factor_of_steps(comparison: &Comparison<'_>) -> Result<Expr> {
    let share = |is_candidate: bool, step: usize| {
        let cells = || comparison.cells.iter().filter(move |cell| cell.is_candidate == is_candidate);
        let within: f64 = cells().filter(|cell| cell.step == step).map(|cell| cell.mature.n).sum();
        within / cells().map(|cell| cell.mature.n).sum::<f64>()
    };
    let request = &comparison.settings.request;
    let mut factor = when(has_value(request.arms_column(), &request.candidate)?, lit(1.0));
    for (step, start) in comparison.rollout.steps.iter().enumerate().rev() {
        let ratio = share(true, step) / share(false, step);
        if ratio.is_finite() {
            factor.when(ident("start_time").gt_eq(lit(timestamp(Some(*start)))), lit(ratio));
        }
    }
    Ok(factor.otherwise(lit(1.0))?)
}
