//! Adds both arms up, and chooses the test for each metric.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::Deserialize;
use tracelake_model::Time;
use tracelake_query::{Arguments, QueryError, Result, Session, moments, step_of};
use tracelake_stats::canary::{Cell, Design, RUNAWAY_MARGIN, SUCCESS_MARGIN, Scale, Slice, Sums, Test, rate_margin};

use super::cells::{Cells, SliceName};
use super::labelling::{Correction, Doubt, Labelling};
use super::metric::Metric;
use super::reference::{Amount, Reference};
use super::rollout::Rollout;
use super::settings::{CanarySettings, Judged};
use super::unit::unit_number;
use crate::sql::query;

const DEFAULT_RISE: f64 = 0.2;
/// A judge that may show less of a fall than this cannot justify a promotion.
const LEAST_PART_OF_MARGIN: f64 = 0.1;

/// Everything that went into a decision.
pub(super) struct Comparison<'a> {
    pub(super) settings: &'a CanarySettings,
    pub(super) rollout: Rollout,
    pub(super) reference: Reference,
    pub(super) as_of: Time,
    /// How far the data is behind the time that was asked about, if that is too far.
    pub(super) excess_lag: Option<Duration>,
    pub(super) horizon: Duration,
    pub(super) label_horizon: Duration,
    pub(super) design: Design,
    pub(super) cells: Vec<Cell>,
    pub(super) slices: Vec<Slice>,
    pub(super) slice_names: Vec<SliceName>,
    /// Those that were received, of the baseline and of the candidate.
    pub(super) mature_tasks: [u64; 2],
    pub(super) labelling: Labelling,
    pub(super) correction: Option<Correction>,
}

#[derive(Deserialize)]
struct ScoreRange {
    least: Option<f64>,
    most: Option<f64>,
}

/// Makes the view `scored`. Gives whether the score lies between 0 and 1, and so is a rate.
async fn add_score(session: &Session, score: Option<&str>) -> Result<bool> {
    let none = Arguments::default();
    let Some(score) = score else {
        session.add_view("scored", "SELECT *, CAST(NULL AS DOUBLE) AS score FROM aged", &none).await?;
        return Ok(false);
    };
    session.add_view("task_scores", query!("canary/scores"), &none.clone().with("score", score)).await?;
    let scored = "SELECT aged.*, score FROM aged LEFT JOIN task_scores USING (trace_id)";
    session.add_view("scored", scored, &none).await?;
    let range = "SELECT min(score) AS least, max(score) AS most FROM task_scores";
    let ranges: Vec<ScoreRange> = session.rows(range, &none).await?;
    if ranges.iter().any(|range| range.least.is_some_and(|least| least < 0.0)) {
        return Err(QueryError::Usage(format!(
            "the score {score} has negative values, which have no ratio; shift it above zero"
        )));
    }
    Ok(ranges.iter().all(|range| range.most.is_none_or(|most| most <= 1.0)))
}

impl Comparison<'_> {
    /// Runs the sums once, and again for each score after the first.
    pub(super) async fn measure(&mut self, session: &Session) -> Result<()> {
        // The query keeps times to the millisecond.
        let steps = self.rollout.steps.iter().map(|start| start.floor(Duration::from_millis(1))).collect();
        session.context().register_udf(step_of(steps));
        session.context().register_udf(unit_number());
        session.context().register_udaf(moments());
        session.add_rows("caps", self.reference.caps(&self.rollout.types)?)?;
        // Without durations nothing says how long is too long.
        let has_durations = self.settings.horizon.or(self.reference.horizon()).is_some();
        let arguments = Arguments::default()
            .with_time("start", self.rollout.start)
            .with_time("mature_before", Some(self.as_of.minus(self.horizon)))
            .with_time("labelled_before", Some(self.as_of.minus(self.label_horizon)))
            .with("baseline_weight", self.rollout.typical_weights[0])
            .with("candidate_weight", self.rollout.typical_weights[1])
            .with("horizon_ms", if has_durations { self.horizon.as_secs_f64() * 1000.0 } else { 0.0 })
            .with("label_horizon_ms", self.label_horizon.as_secs_f64() * 1000.0)
            .with("cost_cap", self.reference.cap(None, Amount::Cost))
            .with("latency_cap", self.reference.cap(None, Amount::Latency))
            .with("output_cap", self.reference.cap(None, Amount::Output));
        session.add_view("aged", query!("canary/aged"), &arguments).await?;
        self.labelling = Labelling::find(session).await?;
        session.add_rows("labelling", self.labelling.table()?)?;
        let arguments = arguments
            .with("is_by_status", self.labelling.is_by_status())
            .with("breaks_on_labels", self.labelling.breaks_on_labels());
        let evidence = [false, true].map(|is_candidate| self.labelling.evidence(is_candidate));
        self.correction = self.labelling.correction(session, SUCCESS_MARGIN).await?;

        let metrics = &self.settings.metrics;
        let mut scores: Vec<Option<&str>> =
            metrics.iter().filter_map(|judged| judged.metric.score()).map(Some).collect();
        if scores.is_empty() {
            scores.push(None);
        }
        let mut cells = Cells::new(metrics, evidence);
        let mut shares = BTreeSet::new();
        for score in scores {
            if add_score(session, score).await? {
                shares.extend(score);
            }
            cells.add_up(session, &arguments, &self.rollout, score).await?;
        }
        self.mature_tasks = cells.mature_tasks;
        (self.cells, self.slice_names, self.slices) = cells.finish();
        for (index, judged) in metrics.iter().enumerate() {
            let is_share = judged.metric.score().is_some_and(|score| shares.contains(score));
            self.design.tests.push(self.test(index, judged, is_share));
        }
        let cost = metrics.iter().find(|judged| judged.metric.is_cost());
        self.design.cost_limit = cost.map(|judged| 1.0 + judged.margin.unwrap_or(DEFAULT_RISE));
        Ok(())
    }

    /// A judge that errs shows only a part of a true fall, so its verdicts must clear only that part of a margin.
    fn part_of_margin(&self, metric: &Metric) -> f64 {
        let correction = self.correction.filter(|_| metric.needs_outcomes());
        correction.map_or(1.0, |correction| correction.least_of_margin.clamp(LEAST_PART_OF_MARGIN, 1.0))
    }

    /// Why the outcomes cannot justify a promotion, if they cannot.
    pub(super) fn doubt(&self) -> Option<Doubt> {
        let needs_outcomes = self.settings.metrics.iter().any(|judged| judged.metric.needs_outcomes());
        self.labelling.doubt().filter(|_| needs_outcomes && !self.settings.trusts_status)
    }

    pub(super) fn awaits_a_new_rollout(&self) -> bool {
        self.settings.is_for_a_controller && self.settings.until.is_none() && self.rollout.ended_at.is_some()
    }

    /// Whether the reviews leave open that the judge sees next to nothing of a fall.
    pub(super) fn has_blind_judge(&self) -> bool {
        self.settings.metrics.iter().any(|judged| self.part_of_margin(&judged.metric) <= LEAST_PART_OF_MARGIN)
    }

    fn test(&self, index: usize, judged: &Judged, is_share: bool) -> Test {
        let rise = judged.margin.unwrap_or(DEFAULT_RISE);
        let higher_is_better = judged.metric.higher_is_better();
        let baseline = |part: fn(&Sums) -> f64| {
            self.cells.iter().filter(|cell| !cell.is_candidate).map(|cell| part(&cell.metrics[index])).sum::<f64>()
        };
        let around = |rate: f64, default| {
            judged.margin.map_or(default, |size| rate_margin(rate, if higher_is_better { -size } else { size }))
        };
        // Where only some tasks have labels, errors are too many among those that have an outcome.
        let is_sampled = self.labelling.evidence(false) < 1.0 || self.labelling.is_by_status();
        let sampled_rate = is_sampled.then(|| (baseline(|sums| sums.y) + 0.5) / (baseline(|sums| sums.x) + 1.0));
        let corrected_rate = self.correction.and_then(|correction| correction.rate);
        let success_rate = corrected_rate.or(sampled_rate).unwrap_or(self.reference.success_rate());
        let (scale, margin) = match judged.metric {
            Metric::SuccessRate => (Scale::Rate, around(success_rate, SUCCESS_MARGIN)),
            Metric::RunawayRate => (Scale::Rate, around(0.01, RUNAWAY_MARGIN)),
            Metric::CostPerTask | Metric::CostPerSuccess => (Scale::Log, self.reference.margin(Amount::Cost, rise)),
            Metric::Latency => (Scale::Log, self.reference.margin(Amount::Latency, rise)),
            Metric::Score(_) | Metric::Penalty(_) if is_share => {
                let rate = (baseline(|sums| sums.y) + 0.5) / (baseline(|sums| sums.x) + 1.0);
                (Scale::Rate, around(rate, SUCCESS_MARGIN))
            }
            Metric::Score(_) => (Scale::Log, -(1.0 - rise.min(0.99)).ln()),
            Metric::ReasoningRatio | Metric::Penalty(_) => (Scale::Log, rise.ln_1p()),
        };
        Test {
            scale,
            higher_is_better,
            margin,
            part_to_clear: self.part_of_margin(&judged.metric),
            least_denominator: if judged.metric == Metric::CostPerSuccess { 10.0 } else { 0.0 },
            is_optional: !judged.was_asked_for && judged.metric != Metric::SuccessRate,
            is_sliced: judged.metric.is_sliced(),
        }
    }
}
