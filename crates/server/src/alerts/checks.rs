//! Runs the rules, the configured canaries, the budgets and the drift check.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::json;
use tracelake_analyses::budget::Level;
use tracelake_analyses::canary::{CanaryRequest, Verdict};
use tracelake_analyses::drift::{self, DriftSettings, DriftState};
use tracelake_analyses::rule::Rule;
use tracelake_model::{Alert, Time};
use tracelake_notify::{AlertLedger, Decision, Findings, Pending, advance};
use tracelake_query::{Period, Result};
use tracelake_render::sentence;
use tracelake_store::{Cadence, DutyFlag};

use super::settings::{AlertSettings, BUDGET, CANARY, DRIFT};
use crate::analyst::Analyst;
use crate::budgets::LatestLedger;
use crate::lag::Lag;
use crate::ticker::ticker;

/// Beyond this lag, recent windows are too incomplete to fire or resolve anything.
const STALE_AFTER: Duration = Duration::from_secs(120);

/// Each alert comes with how long it must hold before it fires.
type Found = Vec<(Alert, Duration)>;

pub(crate) struct Checks {
    pub(crate) analyst: Analyst,
    pub(crate) settings: AlertSettings,
    pub(crate) canaries: BTreeMap<String, CanaryRequest>,
    pub(crate) drift: DriftSettings,
    pub(crate) budgets: LatestLedger,
    pub(crate) started_at: Time,
}

/// What one round leaves for the next. It starts afresh whenever the process gets the duty.
#[derive(Default)]
struct Memory {
    pending: Pending,
    /// When drift is due again, and the decisions that it was last checked under.
    last_drift: Option<(Cadence, Vec<(i64, Decision)>)>,
}

impl Checks {
    pub(crate) async fn run(self, has_duty: DutyFlag) {
        let mut ticker = ticker(self.settings.every);
        let mut memory = Memory::default();
        loop {
            ticker.tick().await;
            if !has_duty.is_set() {
                memory = Memory::default();
            } else if let Err(error) = self.round(&mut memory).await {
                tracing::error!(%error, "cannot check alerts");
            }
        }
    }

    async fn round(&self, memory: &mut Memory) -> Result<()> {
        let ledger = AlertLedger::firing(self.analyst.lake()).await?;
        let now = self.analyst.lake().now();
        let findings = self.find(&ledger.alerts, now, memory).await?;
        let Some(alerts) = advance(&ledger.alerts, ledger.last_id, findings, &mut memory.pending, now) else {
            return Ok(());
        };
        let changed: Vec<_> = alerts.iter().filter(|alert| !ledger.alerts.contains(alert)).cloned().collect();
        if !ledger.write(alerts).await?.has_landed() {
            memory.last_drift = None;
            return Ok(());
        }
        for Alert { id, name, state, summary, .. } in changed {
            tracing::warn!(id, name = name.as_str(), summary = summary.as_str(), "an alert is {}", state.as_str());
        }
        Ok(())
    }

    async fn find(&self, firing: &[Alert], now: Time, memory: &mut Memory) -> Result<Findings> {
        let lake = self.analyst.lake();
        let lag = Lag::at(now, &self.analyst.engine, self.started_at).await?;
        let is_fresh = lag.is_known && lag.behind <= STALE_AFTER;
        let mut findings = Findings::default();
        for rule in self.settings.rules() {
            if is_fresh || rule.watches_lag() {
                note(&mut findings, &rule.name, self.check_rule(&rule, now, lag.behind).await);
            } else {
                findings.unchecked.insert(rule.name.into());
            }
        }
        for (name, request) in &self.canaries {
            note(&mut findings, CANARY, self.check_canary(name, request, firing).await);
        }
        if self.settings.is_enabled(BUDGET) {
            if let Some(found) = self.check_budgets(firing, is_fresh).await {
                findings.found.extend(found);
            } else {
                findings.unchecked.insert(BUDGET.into());
            }
        }
        if self.settings.is_enabled(DRIFT) {
            let decisions = Decision::all(lake).await?;
            let last = memory.last_drift.as_ref();
            let is_due = last.is_none_or(|(cadence, earlier)| cadence.is_due(lake.now()) || *earlier != decisions);
            if is_fresh && is_due {
                note(&mut findings, DRIFT, self.check_drift().await);
                memory.last_drift = Some((Cadence::after(lake.now(), self.settings.drift_every), decisions));
            } else {
                findings.unchecked.insert(DRIFT.into());
            }
        }
        Ok(findings)
    }

    async fn check_rule(&self, rule: &Rule, now: Time, lag: Duration) -> Result<Found> {
        let mut found = Vec::new();
        for breach in rule.breaches(&self.analyst.engine, now, lag).await? {
            let alert = alert(&rule.name, &breach.labels, &rule.severity, &breach.summary, &breach.figures);
            found.push((alert, rule.duration));
        }
        Ok(found)
    }

    /// A rollback is final, so its alert fires until the canary is changed or leaves the configuration.
    async fn check_canary(&self, name: &str, request: &CanaryRequest, firing: &[Alert]) -> Result<Found> {
        let labels = [("canary", name), ("baseline", &request.baseline), ("candidate", &request.candidate)];
        let labels: BTreeMap<String, String> = labels.map(|(name, value)| (name.into(), value.into())).into();
        let unexplained = alert(CANARY, &labels, "critical", "", &());
        if firing.iter().any(|alert| alert.name == CANARY && alert.labels == unexplained.labels) {
            return Ok(vec![(unexplained, Duration::ZERO)]);
        }
        // Unlike the other checks, a verdict does not give way to users' queries.
        let settings = request.clone().check(self.analyst.lake().now())?;
        let report = self.analyst.verdict(settings, false, "schedule").await?;
        if report.verdict != Verdict::Rollback {
            return Ok(Vec::new());
        }
        let summary = tracelake_render::alert::rollback_summary(&request.candidate, &report.reasons);
        Ok(vec![(alert(CANARY, &labels, "critical", &summary, &report.metrics), Duration::ZERO)])
    }

    /// Each level that a pool crosses is an alert, until the pool is below that level again. Spend that is over a level
    /// in stale data is over it in truth, but spend that is under may not be.
    async fn check_budgets(&self, firing: &[Alert], is_fresh: bool) -> Option<Found> {
        let firing = || firing.iter().filter(|alert| alert.name == BUDGET);
        let mut found: Vec<Alert> = if is_fresh { Vec::new() } else { firing().cloned().collect() };
        for standing in self.budgets.get().await?.standings(self.analyst.lake().now()) {
            for level in [Level::Warn, Level::Degrade, Level::Stop].into_iter().filter(|level| *level <= standing.level)
            {
                let labels =
                    [("budget", standing.budget.as_str()), ("subject", &standing.subject), ("level", level.as_str())];
                let labels = labels.map(|(name, value)| (name.into(), value.into())).into();
                let severity = if level == Level::Stop { "critical" } else { "warning" };
                let crossing = alert(BUDGET, &labels, severity, &standing.reason, &standing);
                // A pool that passes several levels at once raises only the highest.
                if level == standing.level || firing().any(|alert| alert.labels == crossing.labels) {
                    found.push(crossing);
                }
            }
        }
        Some(found.into_iter().map(|alert| (alert, Duration::ZERO)).collect())
    }

    async fn check_drift(&self) -> Result<Found> {
        let overrides = Decision::overrides(self.analyst.lake()).await?;
        let report = drift::check(&self.analyst.engine, &self.drift, &overrides, Period::default(), sentence).await?;
        let mut found = Vec::new();
        for series in report.series.iter().filter(|series| series.state == DriftState::Firing) {
            let parts = [
                ("agent", series.agent.as_ref()),
                ("task_type", series.task_type.as_ref()),
                ("metric", Some(&series.metric)),
            ];
            let known: Vec<_> = parts.into_iter().filter_map(|(name, value)| Some((name, value?.as_str()))).collect();
            let summary = tracelake_render::alert::drift_summary(
                &known.iter().map(|(_, value)| *value).collect::<Vec<_>>(),
                series.change.as_deref(),
                series.onset.unwrap_or_default(),
                series.what_changed.as_deref(),
            );
            let labels = known.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
            let alert = Alert { onset: series.onset, ..alert(DRIFT, &labels, "warning", &summary, series) };
            found.push((alert, Duration::ZERO));
        }
        Ok(found)
    }
}

/// The alerts of a check that failed stay as they are.
fn note(findings: &mut Findings, name: &str, found: Result<Found>) {
    match found {
        Ok(found) => findings.found.extend(found),
        Err(error) => {
            tracing::error!(alert = name, error = error.to_string(), "a check failed");
            findings.unchecked.insert(name.into());
        }
    }
}

fn alert(
    name: &str,
    labels: &BTreeMap<String, String>,
    severity: &str,
    summary: &str,
    details: &impl serde::Serialize,
) -> Alert {
    Alert {
        name: name.into(),
        labels: json!(labels).to_string().into(),
        severity: severity.into(),
        summary: summary.into(),
        details: Some(json!(details).to_string().into()),
        ..Alert::default()
    }
}
