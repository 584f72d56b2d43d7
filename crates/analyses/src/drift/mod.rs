//! Drift: SQL sums each series by window, and `stats` replays the windows and decides.

mod causes;
mod metric;
mod periods;
mod series;
mod success;

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tracelake_model::Time;
use tracelake_model::figures::{DriftRemark, Remark, SeriesOverride, Wording};
use tracelake_query::{Arguments, Engine, Period, Result};
use tracelake_stats::drift::{Assessment, Detector, LEAST_TASKS, WINDOW_SECONDS, Window, threshold};
use tracelake_store::progress;

pub(crate) use self::metric::Metric;
use self::series::Series;
use self::success::Estimates;
use crate::sql::query;

const WINDOW: Duration = Duration::from_secs(WINDOW_SECONDS.unsigned_abs());
const DAY: Duration = Duration::from_secs(24 * 3600);
/// The budget is shared as if there were at least this many series, so that a small lake does not spend all of it.
const FEWEST_SERIES: usize = 300;

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DriftSettings {
    /// Across all series, when nothing has changed.
    pub false_alerts_per_month: f64,
    /// Multiplies the smallest shift worth an alert. Raise it for traffic that wanders from day to day.
    pub effect_factor: f64,
    /// How old a task must be before it counts; the task timeout if unset. Raise it if scores come later than that.
    #[serde(with = "humantime_serde")]
    pub maturity: Option<Duration>,
    /// How far back the windows are replayed.
    #[serde(with = "humantime_serde")]
    pub history: Duration,
}

impl Default for DriftSettings {
    fn default() -> Self {
        Self {
            false_alerts_per_month: 1.0,
            effect_factor: 1.0,
            maturity: None,
            history: Duration::from_secs(45 * 24 * 3600),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum DriftState {
    Firing,
    Ok,
    Learning,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct SeriesDrift {
    pub agent: Option<String>,
    pub task_type: Option<String>,
    pub metric: String,
    pub state: DriftState,
    #[serde(serialize_with = "Time::serialize_optional_as_text")]
    pub onset: Option<Time>,
    /// The rate, or the amount's geometric mean, in the reference period.
    pub reference: Option<f64>,
    /// The same since the onset if firing, else over the last day.
    pub current: Option<f64>,
    /// The tasks behind `current`.
    pub tasks: u64,
    /// In points for a rate and in percent for an amount.
    pub change: Option<String>,
    /// The release, model, environment or user that goes with the change.
    pub what_changed: Option<String>,
    /// For the success rate: the 95% interval of `current`, and what it rests on.
    pub low: Option<f64>,
    pub high: Option<f64>,
    pub basis: Option<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct DriftReport {
    /// The end of the last window that counted.
    pub as_of: Time,
    /// Firing ones first.
    pub series: Vec<SeriesDrift>,
}

/// What `observations.sql` needs.
pub(crate) fn observation_arguments() -> Arguments {
    Arguments::default().with("least_tasks", LEAST_TASKS as i64).with("window_seconds", WINDOW_SECONDS)
}

fn window_at(time: Time) -> i64 {
    time.0.div_euclid(WINDOW.as_micros() as i64)
}

/// The state of every series at the end of `period`, or now. Of the overrides that match a series, the last counts.
pub async fn check(
    engine: &Engine,
    settings: &DriftSettings,
    overrides: &[SeriesOverride],
    period: Period,
    wording: Wording,
) -> Result<DriftReport> {
    let lake = engine.lake();
    let matured =
        progress::watermark(lake).await?.minus(settings.maturity.unwrap_or(engine.rules().timeouts.shortest_default()));
    let as_of = period.until.map_or(matured, |until| until.min(matured)).floor(WINDOW);
    // Old logs are replayed up to their own end.
    let newest = lake.tasks.snapshot().await?.files().iter().map(|file| file.newest().unwrap_or(as_of)).max();
    let recent = newest.unwrap_or(as_of).min(as_of).minus(settings.history).floor(DAY);
    let pinned =
        overrides.iter().filter(|decision| decision.pinned_until.is_some()).map(|decision| decision.normal_from);
    let since = period.since.unwrap_or(pinned.fold(recent, Time::min));

    let session = engine.session(Period { since: Some(since), until: Some(as_of) }.into())?;
    session.add_view("observations", query!("drift/observations"), &observation_arguments()).await?;
    let all = series::read(&session).await?;

    let threshold = threshold(all.len().max(FEWEST_SERIES), settings.false_alerts_per_month);
    let assess = |series: &Series| {
        let decision = overrides.iter().rfind(|decision| {
            period.until.is_none_or(|until| decision.normal_from <= until)
                && decision.applies_to(series.agent.as_deref(), series.task_type.as_deref(), series.metric.name())
        });
        let pinned_reference =
            decision.and_then(|decision| Some(window_at(decision.normal_from)..window_at(decision.pinned_until?)));
        let first = decision.map_or(0, |decision| {
            series.windows.partition_point(|window| window.index < window_at(decision.normal_from))
        });
        Detector { scale: series.metric.scale(), threshold, effect_factor: settings.effect_factor, pinned_reference }
            .replay(&series.windows[first..])
    };
    let assessed: Vec<_> = all.iter().map(|series| (series, assess(series))).collect();
    let mut causes = causes::explain(&session, &assessed, wording).await?;
    let estimates = success::estimate(&session, &assessed).await?;
    let mut series: Vec<_> = assessed
        .iter()
        .enumerate()
        .map(|(id, (series, assessment))| describe(series, assessment, estimates.get(&id), causes.remove(&id), wording))
        .collect();
    series.sort_by_key(|series| series.state);
    Ok(DriftReport { as_of, series })
}

fn describe(
    series: &Series,
    assessment: &Assessment,
    estimates: Option<&Estimates>,
    what_changed: Option<String>,
    wording: Wording,
) -> SeriesDrift {
    let first = series.first_current_window(assessment);
    let total =
        |part: fn(&Window) -> f64| series.windows.iter().filter(|window| window.index >= first).map(part).sum::<f64>();
    let tasks = total(|window| window.tasks);
    let mut reference = assessment.reference.as_ref().map(|reference| series.metric.shown(reference.mean));
    let mut current = (tasks > 0.0).then(|| series.metric.shown(total(|window| window.sum) / tasks));
    if let Some(estimates) = estimates {
        reference = estimates.reference;
        current = estimates.current;
    }
    SeriesDrift {
        agent: series.agent.clone(),
        task_type: series.task_type.clone(),
        metric: series.metric.name().into(),
        state: match (&assessment.reference, assessment.firing) {
            (_, Some(_)) => DriftState::Firing,
            (Some(_), None) => DriftState::Ok,
            (None, None) => DriftState::Learning,
        },
        onset: assessment.firing.map(|alert| Time(alert.onset * WINDOW.as_micros() as i64)),
        reference,
        current,
        tasks: tasks as u64,
        change: reference.zip(current).map(|values| {
            wording(Remark::Drift(DriftRemark::Shift { is_amount: series.metric.is_amount(), values: values.into() }))
        }),
        what_changed,
        low: estimates.and_then(|estimates| estimates.low),
        high: estimates.and_then(|estimates| estimates.high),
        basis: estimates.and_then(|estimates| estimates.basis.clone()),
    }
}
