//! Runs the rules, the configured canaries, the budgets and the drift check.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::json;
use tracelake_analytics::{
    AnalyticsError, CanaryRequest, Decision, DriftState, Level, Period, Rule, SeriesDrift, Verdict,
};
use tracelake_model::{Alert, Time};

use super::ledger::{Findings, Pending, advance};
use crate::shared::Shared;

pub(super) const DRIFT: &str = "drift";
pub(super) const CANARY: &str = "canary_rollback";
pub(super) const BUDGET: &str = "budget";
/// Beyond this lag, recent windows are too incomplete to fire or resolve anything.
const STALE_AFTER: Duration = Duration::from_secs(120);

type Found = Result<Vec<(Alert, Duration)>, AnalyticsError>;

#[derive(Default)]
struct Checker {
    pending: Pending,
    /// When drift was last checked, and under which decisions.
    last_drift: Option<(Instant, Vec<(i64, Decision)>)>,
}

pub(super) async fn run(shared: &Arc<Shared>) {
    let (mut ticker, mut checker) = (crate::logged_jobs::ticker(shared.service.alerts.every), Checker::default());
    loop {
        ticker.tick().await;
        if !shared.runs_schedules() {
            checker = Checker::default();
        } else if let Err(error) = checker.check(shared).await {
            tracing::error!(%error, "cannot check alerts");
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
    let (labels, details) = (json!(labels).to_string().into(), Some(json!(details).to_string().into()));
    Alert { name: name.into(), labels, severity: severity.into(), summary: summary.into(), details, ..Alert::default() }
}

impl Checker {
    async fn check(&mut self, shared: &Arc<Shared>) -> Result<(), AnalyticsError> {
        let (lake, settings) = (&shared.service.lake, &shared.service.alerts);
        let (ledger, now) = (lake.read_alerts(Time(i64::MAX)).await?, lake.now());
        let complete_until = shared.complete_until().await?;
        let lag = shared.lag_at(complete_until, now);
        let is_fresh = complete_until.is_some() && lag <= STALE_AFTER;

        let mut findings = Findings::default();
        let mut note = |name: &str, found: Option<Found>| match found {
            Some(Ok(found)) => findings.found.extend(found),
            failure => {
                failure.into_iter().for_each(|failure| {
                    tracing::error!(
                        alert = name,
                        error = failure.err().map(|error| error.to_string()),
                        "a check failed"
                    )
                });
                findings.unchecked.insert(name.into());
            }
        };
        for rule in settings.rules() {
            note(
                &rule.name,
                if is_fresh || rule.watches_lag() { Some(check_rule(shared, &rule, now, lag).await) } else { None },
            );
        }
        for (name, request) in &shared.service.canaries {
            note(CANARY, Some(check_canary(shared, name, request, &ledger.alerts).await));
        }
        if !settings.disable.iter().any(|name| name == BUDGET) {
            note(BUDGET, check_budgets(shared, &ledger.alerts, is_fresh).await.map(Ok));
        }
        if !settings.disable.iter().any(|name| name == DRIFT) {
            let decisions = Decision::all(lake).await?;
            let is_due = self
                .last_drift
                .as_ref()
                .is_none_or(|(time, earlier)| time.elapsed() >= settings.drift_every || *earlier != decisions);
            note(DRIFT, if is_fresh && is_due { Some(check_drift(shared).await) } else { None });
            self.last_drift =
                if is_fresh && is_due { Some((Instant::now(), decisions)) } else { self.last_drift.take() };
        }

        let Some(alerts) = advance(&ledger.alerts, ledger.last_id, findings, &mut self.pending, now) else {
            return Ok(());
        };
        let changed: Vec<_> = alerts.iter().filter(|alert| !ledger.alerts.contains(alert)).cloned().collect();
        if !lake.write_alerts(&ledger, alerts).await? {
            self.last_drift = None;
            return Ok(());
        }
        for Alert { id, name, state, summary, .. } in changed {
            tracing::warn!(id, name = name.as_str(), summary = summary.as_str(), "an alert is {}", state.as_str());
        }
        Ok(())
    }
}

async fn check_rule(shared: &Shared, rule: &Rule, now: Time, lag: Duration) -> Found {
    let breaches = shared.engine.breaches(rule, now, lag).await?;
    Ok(breaches
        .iter()
        .map(|breach| {
            (alert(&rule.name, &breach.labels, &rule.severity, &breach.summary, &breach.figures), rule.duration)
        })
        .collect())
}

/// A rollback is final, so its alert fires until the canary is changed or leaves the configuration.
async fn check_canary(shared: &Arc<Shared>, name: &str, request: &CanaryRequest, firing: &[Alert]) -> Found {
    let labels = [("canary", name), ("baseline", &request.baseline), ("candidate", &request.candidate)];
    let labels: BTreeMap<String, String> = labels.map(|(name, value)| (name.into(), value.into())).into();
    let unexplained = alert(CANARY, &labels, "critical", "", &());
    if firing.iter().any(|alert| alert.name == CANARY && alert.labels == unexplained.labels) {
        return Ok(vec![(unexplained, Duration::ZERO)]);
    }
    // Unlike the other checks, a verdict does not give way to users' queries.
    let (settings, own) = (request.clone().check(shared.service.lake.now())?, shared.clone());
    let verdict = shared.queries.spawn(async move { own.verdict(&settings, false, "schedule").await });
    let report = verdict.await.map_err(tracelake_lake::LakeError::from)??;
    let summary = format!("Roll back {}. {}", request.candidate, report.reasons.join(" "));
    Ok((report.verdict == Verdict::Rollback)
        .then(|| (alert(CANARY, &labels, "critical", &summary, &report.metrics), Duration::ZERO))
        .into_iter()
        .collect())
}

/// Each level that a pool crosses is an alert, until the pool is below that level again. Spend that is over a level
/// in stale data is over it in truth, but spend that is under may not be.
async fn check_budgets(shared: &Shared, firing: &[Alert], is_fresh: bool) -> Option<Vec<(Alert, Duration)>> {
    let firing = || firing.iter().filter(|alert| alert.name == BUDGET);
    let mut found: Vec<Alert> = firing().filter(|_| !is_fresh).cloned().collect();
    for standing in crate::budgets::ledger(shared).await?.standings(shared.service.lake.now()) {
        for level in [Level::Warn, Level::Degrade, Level::Stop].into_iter().filter(|level| *level <= standing.level) {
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

async fn check_drift(shared: &Shared) -> Found {
    let report = shared.engine.drift(&shared.service.drift, Period::default()).await?;
    let describe = |series: &SeriesDrift| {
        let labels = [
            ("agent", series.agent.clone()),
            ("task_type", series.task_type.clone()),
            ("metric", Some(series.metric.clone())),
        ];
        let labels = labels.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect();
        let subject =
            [&series.agent, &series.task_type].into_iter().flatten().map(|name| format!("{name} ")).collect::<String>();
        let (change, onset) = (series.change.as_deref().unwrap_or("changed"), series.onset.unwrap_or_default());
        let summary = format!(
            "{subject}{} is {change} since {onset}. What changed: {}.",
            series.metric,
            series.what_changed.as_deref().unwrap_or("unknown")
        );
        (Alert { onset: series.onset, ..alert(DRIFT, &labels, "warning", &summary, series) }, Duration::ZERO)
    };
    Ok(report.series.iter().filter(|series| series.state == DriftState::Firing).map(describe).collect())
}
