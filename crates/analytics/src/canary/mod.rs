//! Canary verdicts: `queries/canary/` gives the sums, `stats` decides, and `report` puts the decision into words.

mod reference;
mod report;
mod rollout;
mod settings;

use std::collections::BTreeMap;
use std::time::Duration;

use arrow::datatypes::DataType;
use datafusion::logical_expr::cast;
use serde_json::Value;
use tracelake_model::{Time, VerdictRecord};
pub use tracelake_stats::canary::Verdict;
use tracelake_stats::canary::{Cell, Design, RUNAWAY_MARGIN, SUCCESS_MARGIN, Scale, Sums, Test, decide, rate_margin};

use self::reference::{Amount, Reference};
pub use self::report::{CanaryReport, MetricReport};
use self::rollout::Rollout;
use self::settings::Metric;
pub use self::settings::{CanaryRequest, CanarySettings};
use crate::error::Result;
use crate::job::task_column;
use crate::queries::query;
use crate::recipe::Recipe;
use crate::records::for_each_row;
use crate::session::Session;
use crate::statement::Arguments;
use crate::{Engine, Period, Records, functions};

const DEFAULT_RISE: f64 = 0.2;
/// For tasks that have no durations, such as rows of a log.
const FALLBACK_HORIZON: Duration = Duration::from_secs(60);

/// Everything that went into a decision.
struct Comparison<'a> {
    settings: &'a CanarySettings,
    rollout: Rollout,
    reference: Reference,
    as_of: Time,
    /// How far the data is behind the time that was asked about, if that is too far.
    excess_lag: Option<Duration>,
    horizon: Duration,
    label_horizon: Duration,
    design: Design,
    cells: Vec<Cell>,
}

impl Engine {
    /// With `explain`, the report also says which tools and errors go with a regression, which takes longer.
    pub async fn canary(&self, settings: &CanarySettings, explain: bool) -> Result<CanaryReport> {
        let (request, now) = (&settings.request, self.lake.now());
        let asked_about = settings.until.map_or(now, |until| until.min(now));
        let as_of = self.lake.freshness(&self.rules).await?.complete_until().min(asked_about);
        let text_of = |column: &Option<String>, default| {
            Result::Ok(cast(task_column(column.as_deref().unwrap_or(default))?, DataType::Utf8))
        };
        let computed = vec![
            text_of(&request.column, "release")?.alias("arm"),
            text_of(&request.unit, "session_id")?.alias("unit_key"),
        ];
        let session = self.session(Period::default(), computed)?;
        let arms = Arguments::default()
            .with("baseline", request.baseline.as_str())
            .with("candidate", request.candidate.as_str());
        let arms = arms.with("agent", request.agent.as_deref()).with_time("cutoff", Some(asked_about));
        session.add_view("arms", query!("canary/arms"), &arms).await?;

        let rollout = Rollout::find(&session, settings).await?;
        let reference = Reference::find(&session, &rollout).await?;
        let horizon = settings.horizon.or(reference.horizon()).unwrap_or(FALLBACK_HORIZON);
        let lag = Duration::from_micros((asked_about.0 - as_of.0).unsigned_abs());
        let mut comparison = Comparison {
            label_horizon: horizon.max(reference.label_horizon()),
            design: Design {
                tests: Vec::new(),
                cost_limit: None,
                shares: settings.steps.iter().map(|(_, share)| *share).collect(),
            },
            excess_lag: (lag > settings.max_lag).then_some(lag),
            cells: Vec::new(),
            settings,
            rollout,
            reference,
            as_of,
            horizon,
        };
        comparison.measure(&session).await?;
        let mut report = report::write(
            &comparison,
            &decide(&comparison.design, &comparison.cells),
            session.version_of("tasks").unwrap_or(0),
        );
        if explain && comparison.rollout.tasks.iter().all(|tasks| *tasks > 0) {
            let arguments = Arguments::default().with_time("start", comparison.rollout.start);
            let rows = async |sql| {
                let records = Records::collect(session.plan(sql, &arguments).await?.execute_stream().await?).await?;
                Result::Ok(Some(records.objects().map(Value::Object).collect()))
            };
            report.tools = rows(query!("canary/tools")).await?;
            report.error_types = rows(query!("canary/error_types")).await?;
            report.spend_curve = rows(query!("canary/spend_curve")).await?;
            report.recovery = rows(query!("canary/recovery")).await?;
        }
        Ok(report)
    }

    /// Keeps a verdict in the `verdicts` table.
    pub async fn record(&self, settings: &CanarySettings, report: &CanaryReport, asked_by: &str) -> Result<()> {
        let record = VerdictRecord {
            time: self.lake.now(),
            baseline: report.baseline.as_str().into(),
            candidate: report.candidate.as_str().into(),
            verdict: report.verdict.as_str().into(),
            asked_by: asked_by.into(),
            tasks_version: report.tasks_version,
            settings: serde_json::json!(settings.request).to_string().into(),
            result: serde_json::json!(report).to_string().into(),
        };
        Ok(self.lake.record_verdict(record).await?)
    }
}

impl Comparison<'_> {
    /// Runs the sums once, and once more for each score after the first.
    async fn measure(&mut self, session: &Session) -> Result<()> {
        // The query keeps times to the millisecond.
        let steps = self.rollout.steps.iter().map(|start| start.floor(Duration::from_millis(1))).collect();
        session.context.register_udf(Recipe::StepOf(steps).into_function());
        session.context.register_udf(functions::unit_number());
        session.context.register_udaf(functions::moments());
        session.add_rows("caps", self.reference.caps(&self.rollout.types)?)?;
        // Without durations nothing says how long is too long.
        let has_durations = self.settings.horizon.or(self.reference.horizon()).is_some();
        let arguments = Arguments::default()
            .with_time("start", self.rollout.start)
            .with_time("mature_before", Some(self.as_of.minus(self.horizon)))
            .with_time("labelled_before", Some(self.as_of.minus(self.label_horizon)))
            .with("horizon_ms", if has_durations { self.horizon.as_secs_f64() * 1000.0 } else { 0.0 })
            .with("label_horizon_ms", self.label_horizon.as_secs_f64() * 1000.0)
            .with("cost_cap", self.reference.cap(None, Amount::Cost))
            .with("latency_cap", self.reference.cap(None, Amount::Latency))
            .with("output_cap", self.reference.cap(None, Amount::Output));

        let metrics = &self.settings.metrics;
        let scores: Vec<_> = metrics.iter().filter_map(|metric| Some(Some(metric.score()?.0))).collect();
        let (mut cells, mut are_shares) = (BTreeMap::new(), BTreeMap::new());
        for score in if scores.is_empty() { vec![None] } else { scores } {
            session
                .add_view("task_scores", query!("canary/scores"), &Arguments::default().with("score", score))
                .await?;
            let scored_arms = match score {
                Some(_) => "SELECT arms.*, score FROM arms LEFT JOIN task_scores USING (trace_id)",
                None => "SELECT *, CAST(NULL AS DOUBLE) AS score FROM arms",
            };
            session.add_view("scored_arms", scored_arms, &Arguments::default()).await?;
            if let Some(score) = score {
                let range = session
                    .collect("SELECT min(score) AS least, max(score) AS most FROM task_scores", &Arguments::default())
                    .await?;
                let (mut least, mut most) = (0.0, 0.0);
                for_each_row(&range, |row| (least, most) = (row.sum("least"), row.sum("most")))?;
                if least < 0.0 {
                    return Err(crate::AnalyticsError::Usage(format!(
                        "the score {score} has negative values, which have no ratio; shift it above zero"
                    )));
                }
                are_shares.insert(score, most <= 1.0);
            }
            for_each_row(&session.collect(query!("canary/sums"), &arguments).await?, |row| {
                let sums = |column: &str| row.numbers(column).map(Sums::from).unwrap_or_default();
                let (is_candidate, step, type_number) =
                    (row.sum("is_candidate") > 0.0, row.sum("step") as usize, row.sum("type_number") as usize);
                let cell = cells.entry((is_candidate, step, type_number)).or_insert_with(|| Cell {
                    is_candidate,
                    step,
                    task_type: type_number.checked_sub(1),
                    started_units: row.sum("started_units"),
                    mature: sums("mature"),
                    labelled: sums("labelled"),
                    uncapped_cost: sums("uncapped_cost"),
                    closed: sums("closed"),
                    metrics: metrics
                        .iter()
                        .map(|metric| if metric.score().is_some() { Sums::default() } else { sums(&metric.name) })
                        .collect(),
                });
                for (_, own) in metrics
                    .iter()
                    .zip(&mut cell.metrics)
                    .filter(|(metric, _)| metric.score().is_some_and(|(name, _)| Some(name) == score))
                {
                    *own = sums("score");
                }
            })?;
        }
        self.cells = cells.into_values().collect();
        let is_share = |metric: &Metric| metric.score().is_some_and(|(name, _)| are_shares.get(name) == Some(&true));
        self.design.tests =
            metrics.iter().enumerate().map(|(index, metric)| self.test(index, metric, is_share(metric))).collect();
        let cost = metrics.iter().find(|metric| metric.name.starts_with("cost_per_"));
        self.design.cost_limit = cost.map(|metric| 1.0 + metric.margin.unwrap_or(DEFAULT_RISE));
        Ok(())
    }

    fn test(&self, index: usize, metric: &Metric, is_share: bool) -> Test {
        let (rise, higher_is_better) = (
            metric.margin.unwrap_or(DEFAULT_RISE),
            metric.score().map_or(metric.name == "success_rate", |(_, wanted)| wanted),
        );
        let baseline = |part: fn(&Sums) -> f64| {
            self.cells.iter().filter(|cell| !cell.is_candidate).map(|cell| part(&cell.metrics[index])).sum::<f64>()
        };
        let around = |rate: f64, default| {
            metric.margin.map_or(default, |size| rate_margin(rate, if higher_is_better { -size } else { size }))
        };
        let (scale, margin) = match metric.name.as_str() {
            "success_rate" => (Scale::Rate, around(self.reference.success_rate(), SUCCESS_MARGIN)),
            "runaway_rate" => (Scale::Rate, around(0.01, RUNAWAY_MARGIN)),
            "cost_per_task" | "cost_per_success" => (Scale::Log, self.reference.margin(Amount::Cost, rise)),
            "latency" => (Scale::Log, self.reference.margin(Amount::Latency, rise)),
            _ if is_share => {
                (Scale::Rate, around((baseline(|sums| sums.y) + 0.5) / (baseline(|sums| sums.x) + 1.0), SUCCESS_MARGIN))
            }
            _ if higher_is_better => (Scale::Log, -(1.0 - rise.min(0.99)).ln()),
            _ => (Scale::Log, rise.ln_1p()),
        };
        let least_denominator = if metric.name == "cost_per_success" { 10.0 } else { 0.0 };
        Test {
            scale,
            higher_is_better,
            margin,
            least_denominator,
            is_optional: !metric.was_asked_for && metric.name != "success_rate",
        }
    }
}
