//! Decides which alerts fire and which resolve, as a pure function of what fires already and what was just found.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tracelake_model::{Alert, AlertState, Text, Time};

/// An alert's name and labels, which say whether two findings are about the same thing.
type Identity = (Text, Text);

/// What one round of checks found.
#[derive(Default)]
pub struct Findings {
    /// Each with how long it must hold before it fires.
    pub found: Vec<(Alert, Duration)>,
    /// The names of the alerts that were not checked, which stay as they are.
    pub unchecked: BTreeSet<Text>,
}

/// Since when each finding that does not yet fire has held. A restart only makes it wait again.
#[derive(Default)]
pub struct Pending(BTreeMap<Identity, Time>);

fn identity(alert: &Alert) -> Identity {
    (alert.name.clone(), alert.labels.clone())
}

/// The alerts that now fire and those that have just resolved; `None` if nothing changes.
pub fn advance(
    firing: &[Alert],
    last_id: i64,
    findings: Findings,
    pending: &mut Pending,
    now: Time,
) -> Option<Vec<Alert>> {
    let mut found: BTreeMap<Identity, (Alert, Duration)> =
        findings.found.into_iter().map(|finding| (identity(&finding.0), finding)).collect();
    pending.0.retain(|identity, _| found.contains_key(identity) || findings.unchecked.contains(&identity.0));
    let mut alerts = firing.to_vec();
    for alert in &mut alerts {
        if found.remove(&identity(alert)).is_none() && !findings.unchecked.contains(&alert.name) {
            (alert.state, alert.resolved_at) = (AlertState::Resolved, Some(now));
        }
    }
    let has_held = |(identity, (_, duration)): &(Identity, (Alert, Duration))| {
        pending.0.entry(identity.clone()).or_insert(now).plus(*duration) <= now
    };
    for (id, (_, (alert, _))) in (last_id + 1..).zip(found.into_iter().filter(has_held)) {
        alerts.push(Alert { id, state: AlertState::Firing, fired_at: now, ..alert });
    }
    (alerts != firing).then_some(alerts)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Plays one check a minute: `x` is found, `.` is not, `?` could not be checked. Gives what changed at each.
    fn play(checks: &str, minutes_to_hold: u64) -> String {
        let mut firing = Vec::<Alert>::new();
        let mut pending = Pending::default();
        let mut last_id = 0;
        let step = |(minute, check): (usize, char)| {
            let finding =
                (Alert { name: "rule".into(), ..Alert::default() }, Duration::from_secs(60 * minutes_to_hold));
            let findings = Findings {
                found: (check == 'x').then_some(finding).into_iter().collect(),
                unchecked: (check == '?').then(|| "rule".into()).into_iter().collect(),
            };
            let Some(alerts) = advance(&firing, last_id, findings, &mut pending, Time(minute as i64 * 60_000_000))
            else {
                return '-';
            };
            last_id = alerts[0].id;
            firing = alerts.into_iter().filter(|alert| alert.state == AlertState::Firing).collect();
            if firing.is_empty() { 'R' } else { char::from_digit(last_id as u32, 10).unwrap() }
        };
        checks.chars().enumerate().map(step).collect()
    }

    #[test]
    fn an_alert_fires_once_and_resolves_once_for_each_episode() {
        assert_eq!(play(".xxx..x.", 0), "-1--R-2R");
    }

    #[test]
    fn a_condition_must_hold_without_a_break() {
        assert_eq!(play("xx.xxxx.x", 2), "-----1-R-");
    }

    #[test]
    fn a_check_that_could_not_run_changes_nothing() {
        assert_eq!(play("?x??x?.", 0), "-1----R");
    }
}
