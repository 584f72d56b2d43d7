//! Runs each check by the clock, within a time limit, and records what it finds as soon as it ends.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;
use tracelake_model::Alert;
use tracelake_notify::{AlertLedger, Decision, Findings, Pending, advance};
use tracelake_store::{Cadence, DutyFlag, Lake, LakeError};

use super::checks::{Check, Checks, Outcome};
use super::settings::CHECK_FAILING;
use crate::threads::Threads;
use crate::ticker::ticker;

/// What a check found, or why it failed.
type Report = Result<Outcome, String>;

/// Rules and drift run on the `background` threads, which give way to users' queries. A verdict does not.
pub(crate) async fn watch(checks: Checks, background: Handle, has_duty: DutyFlag) {
    let checks = Arc::new(checks);
    let all = checks.all();
    let (sender, mut reports) = mpsc::channel(all.len().max(1));
    let mut running = JoinSet::new();
    let mut threads_of_rules = Vec::new();
    for (index, check) in all.iter().enumerate() {
        let threads = match check {
            Check::Rule(rule) if checks.settings.rule.iter().any(|own| own.name == rule.name) => {
                let own = Threads::for_one_rule()
                    .inspect_err(|error| tracing::warn!(%error, "cannot start a thread for a rule"));
                own.map_or_else(|_| background.clone(), |own| threads_of_rules.push_mut(own).handle.clone())
            }
            Check::Rule(_) | Check::Drift => background.clone(),
            Check::Canary(..) | Check::Budgets | Check::Judges => Handle::current(),
        };
        let repeated = Repeated { checks: checks.clone(), check: check.clone(), threads, has_duty: has_duty.clone() };
        running.spawn(repeated.run(index, sender.clone()));
    }

    let mut latest: Vec<Option<Report>> = vec![None; all.len()];
    let mut pending = Pending::default();
    // The ticks try again what could not be recorded, and end the alerts whose checks are no longer configured.
    let mut ticker = ticker(checks.settings.every);
    let mut unrecorded = vec![false; all.len()];
    loop {
        tokio::select! {
            Some((index, report)) = reports.recv() => {
                latest[index] = Some(report);
                unrecorded[index] = true;
            }
            _ = ticker.tick() => {}
        }
        if !has_duty.is_set() {
            latest.fill(None);
            pending = Pending::default();
            continue;
        }
        match record(checks.engine.lake(), findings(&checks, &all, &latest, &unrecorded), &mut pending).await {
            Ok(true) => unrecorded.fill(false),
            Ok(false) => {}
            Err(error) => tracing::error!(%error, "cannot record alerts"),
        }
    }
}

/// Only a new report can fire an alert. One can resolve when every check that raises it has a complete report.
fn findings(checks: &Checks, all: &[Check], latest: &[Option<Report>], is_new: &[bool]) -> Findings {
    let mut findings = Findings::default();
    for (check, report) in all.iter().zip(latest) {
        let has_news = all.iter().zip(is_new).any(|(other, is_new)| *is_new && other.name() == check.name());
        let outcome = report.as_ref().and_then(|report| report.as_ref().ok()).filter(|_| has_news);
        findings.found.extend(outcome.iter().flat_map(|outcome| outcome.found.iter().cloned()));
        if !outcome.is_some_and(|outcome| outcome.is_complete) {
            findings.unchecked.insert(check.name().into());
        }
        match report {
            _ if !checks.settings.is_enabled(CHECK_FAILING) => {}
            None => drop(findings.unchecked.insert(CHECK_FAILING.into())),
            Some(Ok(_)) => {}
            Some(Err(problem)) => {
                let labels = BTreeMap::from([("check".into(), check.title())]);
                let summary =
                    format!("The check {} fails, so its alerts can neither fire nor resolve: {problem}", check.title());
                // A single failure, which the next round mends, wakes nobody.
                findings
                    .found
                    .push((Alert::new(CHECK_FAILING, &labels, "warning", &summary, &()), 2 * checks.settings.every));
            }
        }
    }
    findings
}

/// Gives false if another process wrote first.
async fn record(lake: &Lake, findings: Findings, pending: &mut Pending) -> Result<bool, LakeError> {
    let ledger = AlertLedger::firing(lake).await?;
    let Some(alerts) = advance(&ledger.alerts, ledger.last_id, findings, pending, lake.now()) else { return Ok(true) };
    let changed: Vec<_> =
        alerts.iter().filter(|alert| alert.id > ledger.last_id || alert.resolved_at.is_some()).cloned().collect();
    if !ledger.write(alerts).await?.has_landed() {
        return Ok(false);
    }
    for Alert { id, name, state, summary, .. } in changed {
        tracing::warn!(id, name = name.as_str(), summary = summary.as_str(), "an alert is {}", state.as_str());
    }
    Ok(true)
}

struct Repeated {
    checks: Arc<Checks>,
    check: Check,
    threads: Handle,
    has_duty: DutyFlag,
}

impl Repeated {
    async fn run(self, index: usize, reports: mpsc::Sender<(usize, Report)>) {
        let lake = self.checks.engine.lake();
        let mut ticker = ticker(self.checks.settings.every);
        // Drift is due after its own interval, or as soon as someone has made a decision.
        let mut last_drift: Option<(Cadence, Vec<(i64, Decision)>)> = None;
        loop {
            ticker.tick().await;
            if !self.has_duty.is_set() {
                last_drift = None;
                continue;
            }
            let decisions = if matches!(self.check, Check::Drift) { Decision::all(lake).await.ok() } else { None };
            if let Some((cadence, earlier)) = &last_drift
                && !cadence.is_due(lake.now())
                && decisions.as_ref() == Some(earlier)
            {
                continue;
            }
            let report = self.once().await;
            if let Err(error) = &report {
                tracing::error!(check = self.check.title(), error, "a check failed");
            }
            let has_run = !matches!(report, Ok(None));
            last_drift = decisions
                .filter(|_| has_run)
                .map(|decisions| (Cadence::after(lake.now(), self.checks.settings.drift_every), decisions));
            if reports.send((index, report.map(Option::unwrap_or_default))).await.is_err() {
                return;
            }
        }
    }

    async fn once(&self) -> Result<Option<Outcome>, String> {
        let settings = &self.checks.settings;
        let limit = if matches!(self.check, Check::Drift) {
            settings.timeout.max(settings.drift_every)
        } else {
            settings.timeout
        };
        let checks = self.checks.clone();
        let check = self.check.clone();
        let work = AbortOnDropHandle::new(self.threads.spawn(async move { checks.run(&check).await }));
        match tokio::time::timeout(limit, work).await {
            Ok(Ok(outcome)) => outcome.map_err(|error| error.to_string()),
            Ok(Err(crash)) => Err(crash.to_string()),
            Err(_) => Err(format!("it took more than {limit:?}; make it quicker, or raise alerts.timeout")),
        }
    }
}
