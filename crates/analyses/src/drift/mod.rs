//! Drift: SQL sums each window once, `rollup` keeps the sums, and `stats` replays the windows and decides. Tasks are read
//! again only to describe a series.

mod causes;
mod division;
mod incident;
mod metric;
mod present;
mod report;
mod rollup;
mod series;
mod success;
mod sums;

use std::collections::BTreeMap;
use std::time::Duration;

use itertools::Itertools;
use serde::Deserialize;
use tracelake_model::Time;
use tracelake_model::figures::{Remark, SeriesOverride, Wording};
use tracelake_query::{Arguments, Engine, Period, Result};
use tracelake_stats::drift::{Assessment, Bookmark, Detector, LEAST_TASKS, WINDOW_SECONDS, threshold};
use tracelake_store::{Lake, progress};

use self::causes::Causes;
use self::division::{DIMENSIONS_FOLDER, Division};
pub(crate) use self::metric::Metric;
use self::present::MOST_TASKS_AT_ONCE;
use self::report::Episode;
pub use self::report::{DriftReport, DriftState, SeriesDrift};
use self::rollup::Rollup;
use self::series::{Identity, Series};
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
    /// Dimensions whose commonest values get series of their own, as task types do.
    pub by: Vec<String>,
}

impl Default for DriftSettings {
    fn default() -> Self {
        Self {
            false_alerts_per_month: 1.0,
            effect_factor: 1.0,
            maturity: None,
            history: Duration::from_secs(45 * 24 * 3600),
            by: Vec::new(),
        }
    }
}

/// The parameters of `observations.sql`, which says what they are. The default is the series as they are watched.
pub(crate) struct Observing {
    least_tasks: i64,
    most_categories: i64,
}

impl Default for Observing {
    fn default() -> Self {
        Self { least_tasks: LEAST_TASKS as i64, most_categories: MOST_CATEGORIES as i64 }
    }
}

impl Observing {
    pub(crate) fn arguments(&self) -> Arguments {
        Arguments::default()
            .with("least_tasks", self.least_tasks)
            .with("most_categories", self.most_categories)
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
    rollups: Vec<Rollup>,
    bookmarks: BTreeMap<Identity, Bookmark>,
    causes: Causes,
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
        if self.rollups.is_empty() {
            self.begin(lake, settings).await?;
        }
        let mut all = Vec::new();
        for rollup in &mut self.rollups {
            rollup.update(engine, &session, windows.clone(), self.is_resident).await?;
            all.extend(series::all_in(rollup, &windows));
        }
        let threshold = threshold(all.len().max(FEWEST_SERIES), settings.false_alerts_per_month);
        let mut bookmarks = std::mem::take(&mut self.bookmarks);
        let mut assess = |series: &Series| {
            let slice = series.slice();
            let decision = overrides.iter().rfind(|decision| {
                period.until.is_none_or(|until| decision.normal_from <= until)
                    && decision.applies_to(
                        series.agent.as_deref(),
                        series.task_type.as_deref(),
                        slice.as_deref(),
                        series.metric.name(),
                    )
            });
            let pinned_reference =
                decision.and_then(|decision| Some(window_at(decision.normal_from)..window_at(decision.pinned_until?)));
            let first = decision.map_or(0, |decision| {
                series.windows.partition_point(|window| window.index < window_at(decision.normal_from))
            });
            let bookmark = bookmarks.remove(&series.identity()).unwrap_or_default();
            Detector {
                scale: series.metric.scale(),
                threshold,
                effect_factor: settings.effect_factor,
                pinned_reference,
            }
            .resume(&series.windows[first..], self.bookmarks.entry(series.identity()).or_insert(bookmark))
        };
        let mut assessed: Vec<_> = all.iter().map(|series| (series, assess(series))).collect();
        assessed.retain(|(_, assessment)| assessment.firing.is_some() || !self.is_resident);

        let within = Period { since: Some(since), until: Some(as_of) };
        let plainly =
            assessed.iter().map(|(series, assessment)| report::describe(series, assessment, None, wording).episode());
        let is_large = tasks_between(&tasks, since, as_of) + tasks_of_any_time(&tasks) > MOST_TASKS_AT_ONCE;
        if let Some((time, described)) = &self.described
            && (is_large || described.is_empty() || lake.is_quiet())
            && (*time..time.plus(DESCRIBED_FOR)).contains(&lake.now())
            && described.iter().map(SeriesDrift::episode).sorted().eq(plainly.sorted())
        {
            return Ok(DriftReport { as_of, series: described.clone() });
        }
        let estimates = success::estimate(engine, &session, &assessed, within).await?;
        let describe = |(id, (series, assessment)): (usize, &(&Series, Assessment))| {
            report::describe(series, assessment, estimates.get(&id), wording)
        };
        let mut series: Vec<_> = assessed.iter().enumerate().map(describe).collect();
        self.causes.fill(engine, &session, &assessed, &mut series, as_of, wording).await?;
        for series in &mut series {
            series.what_changed = series.explanation.as_ref().map(|explanation| wording(Remark::Cause(explanation)));
        }
        series.sort_by_key(|series| (series.state, series.onset.map(|_| series.rank())));
        incident::number(&mut series);
        series.sort_by_key(|series| (series.state, series.incident));
        self.described = self.is_resident.then(|| (lake.now(), series.clone()));
        Ok(DriftReport { as_of, series })
    }

    /// A server deletes the sums of the dimensions that it no longer watches.
    async fn begin(&mut self, lake: &Lake, settings: &DriftSettings) -> Result<()> {
        let dimensions = settings.by.iter().filter(|name| !["agent", "task_type"].contains(&name.as_str())).unique();
        let divisions: Vec<_> =
            [Division::TaskType].into_iter().chain(dimensions.cloned().map(Division::Dimension)).collect();
        if self.is_resident {
            delete_sums(lake, &divisions).await?;
        }
        self.rollups = divisions.into_iter().map(Rollup::new).collect();
        Ok(())
    }
}

/// Deletes the stored sums that name a dimension's values, which may be people's. They are added up again when needed.
pub async fn forget_values(lake: &Lake) -> Result<()> {
    delete_sums(lake, &[]).await
}

async fn delete_sums(lake: &Lake, kept: &[Division]) -> Result<()> {
    for (name, _) in lake.notes.sizes_in(DIMENSIONS_FOLDER).await? {
        if !kept.iter().any(|division| name.starts_with(&division.place().1)) {
            lake.notes.delete(&name).await?;
        }
    }
    Ok(())
}
