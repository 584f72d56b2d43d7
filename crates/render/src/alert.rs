//! An alert as each kind of receiver takes it. Text from traces stays text in all of them.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};
use tracelake_model::{Alert, Time};

/// Alertmanager resolves an alert that is not sent again within this time.
const VALIDITY: Duration = Duration::from_secs(4 * 60);

pub fn rollback_summary(candidate: &str, reasons: &[String]) -> String {
    format!("Roll back {candidate}. {}", reasons.join(" "))
}

pub fn judge_summary(judge: &str, why: &str) -> String {
    format!("The judge {judge} has stopped, so new tasks get no score from it: {why}. Check its settings and its key.")
}

/// `series` is its agent, its task type and its metric, as far as it has them.
pub fn drift_summary(series: &[&str], change: Option<&str>, onset: Time, cause: Option<&str>) -> String {
    let change = change.unwrap_or("changed");
    format!("{} is {change} since {onset}. What changed: {}.", series.join(" "), cause.unwrap_or("unknown"))
}

pub fn webhook(alert: &Alert) -> Value {
    let text = |time: Option<Time>| time.map(|time| time.to_string());
    json!({
        "id": alert.id,
        "name": alert.name,
        "state": alert.state,
        "severity": alert.severity,
        "summary": alert.summary,
        "labels": alert.parsed_labels(),
        "details": alert.details.as_deref().and_then(|details| serde_json::from_str::<Value>(details).ok()),
        "onset": text(alert.onset),
        "fired_at": alert.fired_at.to_string(),
        "resolved_at": text(alert.resolved_at),
    })
}

pub fn slack(alert: &Alert) -> Value {
    let about = alert.parsed_labels().iter().map(|(name, value)| format!(" {name}={value}")).collect::<String>();
    let plain = format!(
        "[{}] {} (alert {}){about}\n{}",
        alert.state.as_str().to_uppercase(),
        alert.name,
        alert.id,
        alert.summary
    );
    crate::slack::message(&plain)
}

/// Labels are the alert's identity there, so nothing that changes goes in them.
pub fn alertmanager(alert: &Alert, now: Time) -> Value {
    let legal = |name: &str| {
        let name: String =
            name.chars().map(|letter| if letter.is_ascii_alphanumeric() { letter } else { '_' }).collect();
        let clashes = ["alertname", "severity"].contains(&name.as_str())
            || !name.starts_with(|first: char| first.is_ascii_alphabetic());
        if clashes { format!("label_{name}") } else { name }
    };
    let mut labels: BTreeMap<_, _> =
        alert.parsed_labels().into_iter().map(|(name, value)| (legal(&name), value)).collect();
    labels.extend([("alertname".into(), alert.name.to_string()), ("severity".into(), alert.severity.to_string())]);
    json!({
        "labels": labels,
        "annotations": { "summary": alert.summary, "details": alert.details.as_deref().unwrap_or(""), "tracelake_id": alert.id.to_string() },
        "startsAt": alert.fired_at.to_string(),
        "endsAt": alert.resolved_at.unwrap_or(now.plus(VALIDITY)).to_string(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slack_text_pings_nobody_and_fits_once_escaped() {
        let alert = Alert { summary: "<!channel> & ".repeat(1000).into(), ..Alert::default() };
        let text = slack(&alert)["text"].as_str().unwrap().to_owned();
        assert!(text.contains("&lt;!channel&gt; &amp; ") && !text.contains('<'));
        assert!(text.chars().count() <= 3000 && text.ends_with('…'));
    }
}
