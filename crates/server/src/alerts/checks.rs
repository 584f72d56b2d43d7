//! What is checked: the rules, the configured canaries, the budgets, the judges and drift.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tracelake_analyses::budget::Level;
use tracelake_analyses::canary::{CanaryRequest, Verdict};
use tracelake_analyses::drift::{DriftSettings, Monitor};
use tracelake_analyses::rule::{MOST_BREACHES, Rule};
use tracelake_model::{Alert, Time};
use tracelake_notify::{AlertLedger, Decision};
use tracelake_query::{Engine, Period, Result};
use tracelake_render::sentence;

use super::settings::{AlertSettings, BUDGET, CANARY, DRIFT, JUDGE};
use crate::analyst::Analyst;
use crate::budgets::LatestLedger;
use crate::judging::{Standing, Troubles};
use crate::lag::Lag;

/// Beyond this lag, recent windows are too incomplete to fire or resolve anything.
const STALE_AFTER: Duration = Duration::from_secs(120);

/// Each alert comes with how long it must hold before it fires.
type Found = Vec<(Alert, Duration)>;

/// Each runs by itself, so that a slow one delays no other.
#[derive(Clone)]
pub(super) enum Check {
    Rule(Rule),
    Canary(String, Box<CanaryRequest>),
    Budgets,
    Drift,
    Judges,
}

#[derive(Clone, Default)]
pub(super) struct Outcome {
    pub(super) found: Found,
    /// Whether an alert that it did not find has ended.
    pub(super) is_complete: bool,
}

impl Outcome {
    fn complete(found: Found) -> Self {
        Self { found, is_complete: true }
    }
}

impl Check {
    /// The name of the alerts that it raises.
    pub(super) fn name(&self) -> &str {
        match self {
            Self::Rule(rule) => &rule.name,
            Self::Canary(..) => CANARY,
            Self::Budgets => BUDGET,
            Self::Drift => DRIFT,
            Self::Judges => JUDGE,
        }
    }

    /// Tells it from every other check.
    pub(super) fn title(&self) -> String {
        match self {
            Self::Canary(name, _) => format!("canary {name}"),
            _ => self.name().into(),
        }
    }
}

pub(crate) struct Checks {
    /// It reads the lake at leisure. A verdict goes through the analyst, which does not.
    pub(crate) engine: Engine,
    pub(crate) analyst: Analyst,
    pub(crate) settings: AlertSettings,
    pub(crate) canaries: BTreeMap<String, CanaryRequest>,
    pub(crate) drift: DriftSettings,
    pub(crate) monitor: tokio::sync::Mutex<Monitor>,
    pub(crate) budgets: LatestLedger,
    pub(crate) judges: Troubles,
    pub(crate) started_at: Time,
}

impl Checks {
    pub(super) fn all(&self) -> Vec<Check> {
        let canaries = self.canaries.iter().map(|(name, request)| Check::Canary(name.clone(), request.clone().into()));
        let others = [Check::Budgets, Check::Drift, Check::Judges]
            .into_iter()
            .filter(|check| self.settings.is_enabled(check.name()));
        canaries.chain(self.settings.rules().into_iter().map(Check::Rule)).chain(others).collect()
    }

    /// `None` if the data is too far behind for it.
    pub(super) async fn run(&self, check: &Check) -> Result<Option<Outcome>> {
        let lake = self.engine.lake();
        let now = lake.now();
        let lag = Lag::at(now, &self.engine, self.started_at).await?;
        let is_fresh = lag.is_known && lag.behind <= STALE_AFTER;
        Ok(match check {
            Check::Rule(rule) if is_fresh || rule.watches_lag() => Some(self.check_rule(rule, now, lag.behind).await?),
            Check::Drift if is_fresh => Some(Outcome::complete(self.check_drift().await?)),
            Check::Rule(_) | Check::Drift => None,
            Check::Canary(name, request) => Some(Outcome::complete(
                self.check_canary(name, request, &AlertLedger::firing(lake).await?.alerts).await?,
            )),
            Check::Judges => Some(self.check_judges()),
            Check::Budgets => {
                // Spend that is over a level in stale data is over it in truth, but spend that is under may not be.
                let found = self.check_budgets(&AlertLedger::firing(lake).await?.alerts).await;
                found.map(|found| Outcome { found, is_complete: is_fresh })
            }
        })
    }

    async fn check_rule(&self, rule: &Rule, now: Time, lag: Duration) -> Result<Outcome> {
        let breaches = rule.breaches(&self.engine, now, lag).await?;
        let is_complete = breaches.len() <= MOST_BREACHES;
        let mut found = Vec::new();
        for breach in breaches.into_iter().take(MOST_BREACHES) {
            let alert = Alert::new(&rule.name, &breach.labels, &rule.severity, &breach.summary, &breach.figures);
            found.push((alert, rule.duration));
        }
        Ok(Outcome { found, is_complete })
    }

    /// A rollback is final, so its alert fires until the canary is changed or leaves the configuration.
    async fn check_canary(&self, name: &str, request: &CanaryRequest, firing: &[Alert]) -> Result<Found> {
        let labels = [("canary", name), ("baseline", &request.baseline), ("candidate", &request.candidate)];
        let labels: BTreeMap<String, String> = labels.map(|(name, value)| (name.into(), value.into())).into();
        let unexplained = Alert::new(CANARY, &labels, "critical", "", &());
        if firing.iter().any(|alert| alert.name == CANARY && alert.labels == unexplained.labels) {
            return Ok(vec![(unexplained, Duration::ZERO)]);
        }
        let settings = request.clone().check(self.engine.lake().now())?;
        let report = self.analyst.verdict(settings, false, "schedule").await?;
        if report.verdict != Verdict::Rollback {
            return Ok(Vec::new());
        }
        let summary = tracelake_render::alert::rollback_summary(&request.candidate, &report.reasons);
        Ok(vec![(Alert::new(CANARY, &labels, "critical", &summary, &report.metrics), Duration::ZERO)])
    }

    /// Each level that a pool crosses is an alert, until the pool is below that level again.
    async fn check_budgets(&self, firing: &[Alert]) -> Option<Found> {
        let firing: BTreeSet<_> =
            firing.iter().filter(|alert| alert.name == BUDGET).map(|alert| &alert.labels).collect();
        let mut found = Vec::new();
        for standing in self.budgets.get().await?.standings(self.engine.lake().now()) {
            for level in [Level::Warn, Level::Degrade, Level::Stop].into_iter().filter(|level| *level <= standing.level)
            {
                let labels =
                    [("budget", standing.budget.as_str()), ("subject", &standing.subject), ("level", level.as_str())];
                let labels = labels.map(|(name, value)| (name.into(), value.into())).into();
                let severity = if level == Level::Stop { "critical" } else { "warning" };
                let crossing = Alert::new(BUDGET, &labels, severity, &standing.reason, &standing);
                // A pool that passes several levels at once raises only the highest.
                if level == standing.level || firing.contains(&crossing.labels) {
                    found.push(crossing);
                }
            }
        }
        Some(found.into_iter().map(|alert| (alert, Duration::ZERO)).collect())
    }

    fn check_judges(&self) -> Outcome {
        let mut outcome = Outcome::complete(Vec::new());
        for (judge, standing) in self.judges.now() {
            match standing {
                Standing::Unknown => outcome.is_complete = false,
                Standing::Working => {}
                Standing::Stopped(why) => {
                    let summary = tracelake_render::alert::judge_summary(&judge, &why);
                    let labels = BTreeMap::from([("judge".into(), judge)]);
                    outcome.found.push((Alert::new(JUDGE, &labels, "warning", &summary, &()), Duration::ZERO));
                }
            }
        }
        outcome
    }

    async fn check_drift(&self) -> Result<Found> {
        let overrides = Decision::overrides(self.engine.lake()).await?;
        let report =
            self.monitor.lock().await.check(&self.engine, &self.drift, &overrides, Period::default(), sentence).await?;
        let firing = AlertLedger::firing(self.engine.lake()).await?.alerts;
        Ok(super::drift::alerts_of(&report.series, &firing).into_iter().map(|alert| (alert, Duration::ZERO)).collect())
    }
}
