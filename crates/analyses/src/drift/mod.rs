//! Drift: SQL sums each window once, `rollup` keeps the sums, and `stats` replays the windows and decides. Tasks are read
//! again only to describe a series.

mod causes;
mod metric;
mod periods;
mod rollup;
mod series;
mod success;

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tracelake_model::Time;
use tracelake_model::figures::{DriftRemark, Remark, SeriesOverride, Wording};
use tracelake_query::{Arguments, Engine, Period, Result, Session};
use tracelake_stats::drift::{Assessment, Detector, LEAST_TASKS, WINDOW_SECONDS, Window, threshold};
use tracelake_store::progress;

pub(crate) use self::metric::Metric;
use self::rollup::{MOST_TASKS_AT_ONCE, Rollup};
use self::series::Series;
use self::success::Estimates;
use crate::sql::query;
use crate::volume::{tasks_between, tasks_of_any_time};

const WINDOW: Duration = Duration::from_secs(WINDOW_SECONDS.unsigned_abs());
const DAY: Duration = Duration::from_secs(24 * 3600);
/// The budget is shared as if there were at least this many series, so that a small lake does not spend all of it.
const FEWEST_SERIES: usize = 300;
/// Of an agent's tools, and of its error types, this many are watched one by one.
const MOST_CATEGORIES: usize = 20;
/// In a large lake, a server describes a series that goes on firing again after this long.
const DESCRIBED_FOR: Duration = Duration::from_secs(3600);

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

/// The parameters of `observations.sql`, which says what they are. The default is the series as they are watched.
pub(crate) struct Observing {
    times: Option<(Time, Time)>,
    least_tasks: i64,
    most_categories: i64,
    share: f64,
}

impl Default for Observing {
    fn default() -> Self {
        Self { times: None, least_tasks: LEAST_TASKS as i64, most_categories: MOST_CATEGORIES as i64, share: 1.0 }
    }
}

impl Observing {
    pub(crate) fn arguments(&self) -> Arguments {
        let (from, to) = self.times.unzip();
        Arguments::default()
            .with_time("from", from)
            .with_time("to", to)
            .with("least_tasks", self.least_tasks)
            .with("most_categories", self.most_categories)
            .with("share", self.share)
            .with("window_seconds", WINDOW_SECONDS)
    }
}

fn window_at(time: Time) -> i64 {
    time.0.div_euclid(WINDOW.as_micros() as i64)
}

fn start_of(window: i64) -> Time {
    Time(window.saturating_mul(WINDOW.as_micros() as i64))
}

/// Checks for drift, and keeps for the next check what it has added up.
#[derive(Default)]
pub struct Monitor {
    rollup: Rollup,
    is_resident: bool,
    /// The firing series as they were last described, and when.
    described: Option<(Time, Vec<SeriesDrift>)>,
}

impl Monitor {
    /// For a server. It stores its sums in the lake, and reports only the series that are firing.
    pub fn resident() -> Self {
        Self { is_resident: true, ..Self::default() }
    }

    /// The state of the series at the end of `period`, or now. Of the overrides that match a series, the last counts.
    pub async fn check(
        &mut self,
        engine: &Engine,
        settings: &DriftSettings,
        overrides: &[SeriesOverride],
        period: Period,
        wording: Wording,
    ) -> Result<DriftReport> {
        let lake = engine.lake();
        let maturity = settings.maturity.unwrap_or(engine.rules().timeouts.shortest_default());
        let matured = progress::watermark(lake).await?.minus(maturity);
        let as_of = period.until.map_or(matured, |until| until.min(matured)).floor(WINDOW);
        let session = engine.session(Period::default().into())?;
        let tasks = session.pin(&lake.tasks).await?;
        // Old logs are replayed up to their own end.
        let newest = tasks.files().iter().map(|file| file.newest().unwrap_or(as_of)).max();
        let recent = newest.unwrap_or(as_of).min(as_of).minus(settings.history).floor(DAY);
        let pinned =
            overrides.iter().filter(|decision| decision.pinned_until.is_some()).map(|decision| decision.normal_from);
        let since = period.since.unwrap_or(pinned.fold(recent, Time::min));
        let end = newest.map_or(as_of, |newest| as_of.min(newest.floor(DAY).plus(DAY)));
        let windows = window_at(since)..window_at(end).max(window_at(since));
        self.rollup.update(engine, &session, windows.clone(), self.is_resident).await?;

        let all = series::all_in(&self.rollup, &windows);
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
            Detector {
                scale: series.metric.scale(),
                threshold,
                effect_factor: settings.effect_factor,
                pinned_reference,
            }
            .replay(&series.windows[first..])
        };
        let mut assessed: Vec<_> = all.iter().map(|series| (series, assess(series))).collect();
        assessed.retain(|(_, assessment)| assessment.firing.is_some() || !self.is_resident);

        let first_needed = assessed.iter().map(|(series, assessment)| {
            let reference = assessment.reference.as_ref().map_or(i64::MAX, |reference| reference.windows.start);
            reference.min(series.first_current_window(assessment))
        });
        let needed_from = first_needed.min().map_or(as_of, start_of).max(since);
        let share =
            (MOST_TASKS_AT_ONCE / (tasks_between(&tasks, needed_from, as_of) + tasks_of_any_time(&tasks))).min(1.0);
        let plainly: Vec<_> =
            assessed.iter().map(|(series, assessment)| describe(series, assessment, None, None, wording)).collect();
        if let Some((time, described)) = &self.described
            && (share < 1.0 || described.is_empty() || lake.is_quiet())
            && (*time..time.plus(DESCRIBED_FOR)).contains(&lake.now())
            && described.iter().map(SeriesDrift::episode).eq(plainly.iter().map(SeriesDrift::episode))
        {
            return Ok(DriftReport { as_of, series: described.clone() });
        }
        let session =
            engine.session(Period { since: Some(needed_from), until: Some(as_of) }.into())?.pinned_like(&session);
        let series = describe_all(&session, &assessed, share, wording).await?;
        self.described = self.is_resident.then(|| (lake.now(), series.clone()));
        Ok(DriftReport { as_of, series })
    }
}

impl SeriesDrift {
    fn episode(&self) -> (&Option<String>, &Option<String>, &str, Option<Time>) {
        (&self.agent, &self.task_type, &self.metric, self.onset)
    }
}

/// What changed is sought in that `share` of the tasks.
async fn describe_all(
    session: &Session,
    assessed: &[(&Series, Assessment)],
    share: f64,
    wording: Wording,
) -> Result<Vec<SeriesDrift>> {
    let mut causes = BTreeMap::new();
    if assessed.iter().any(|(_, assessment)| assessment.firing.is_some()) {
        let observing = Observing { least_tasks: 0, share, ..Observing::default() };
        session.add_view("observations", query!("drift/observations"), &observing.arguments()).await?;
        causes = causes::explain(session, assessed, wording).await?;
    }
    let estimates = success::estimate(session, assessed).await?;
    let mut series: Vec<_> = assessed
        .iter()
        .enumerate()
        .map(|(id, (series, assessment))| describe(series, assessment, estimates.get(&id), causes.remove(&id), wording))
        .collect();
    series.sort_by_key(|series| series.state);
    Ok(series)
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
        onset: assessment.firing.map(|alert| start_of(alert.onset)),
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
