//! An alert as each kind of receiver takes it. Text from traces stays text in all of them.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};
use tracelake_model::{Alert, Time};

use crate::Links;

const MOST_SERIES_NAMED: usize = 4;
/// Alertmanager resolves an alert that is not sent again within this time.
const VALIDITY: Duration = Duration::from_secs(4 * 60);

pub fn rollback_summary(candidate: &str, reasons: &[String]) -> String {
    format!("Roll back {candidate}. {}", reasons.join(" "))
}

pub fn judge_summary(judge: &str, why: &str) -> String {
    format!("The judge {judge} has stopped, so new tasks get no score from it: {why}. Check its settings and its key.")
}

/// Each series is its name and how it has changed. The first leads the incident.
pub fn drift_summary(series: &[(String, &str)], onset: Time, cause: Option<&str>) -> String {
    let described: Vec<_> = series.iter().map(|(name, change)| format!("{name} is {change}")).collect();
    let Some((first, others)) = described.split_first() else { return String::new() };
    let with_it = match others.len() {
        0 => String::new(),
        1..=MOST_SERIES_NAMED => format!(" With it, {}.", others.join("; ")),
        all => format!(" With it, {}; and {} more.", others[..MOST_SERIES_NAMED].join("; "), all - MOST_SERIES_NAMED),
    };
    format!("{first} since {onset}. What changed: {}.{with_it}", cause.unwrap_or("unknown"))
}

pub fn webhook(alert: &Alert, links: &Links) -> Value {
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
        "url": links.to_alert(alert),
    })
}

pub fn slack(alert: &Alert, links: &Links) -> Value {
    let about = alert.parsed_labels().iter().map(|(name, value)| format!(" {name}={value}")).collect::<String>();
    let plain = format!(
        "[{}] {} (alert {}){about}\n{}",
        alert.state.as_str().to_uppercase(),
        alert.name,
        alert.id,
        alert.summary
    );
    crate::slack::message(&plain, links.to_alert(alert).as_deref())
}

/// Labels are the alert's identity there, so nothing that changes goes in them.
pub fn alertmanager(alert: &Alert, now: Time, links: &Links) -> Value {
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
        "generatorURL": links.to_alert(alert).unwrap_or_default(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slack_text_pings_nobody_and_fits_once_escaped() {
        let alert = Alert { summary: "<!channel> & ".repeat(1000).into(), ..Alert::default() };
        let text = slack(&alert, &Links::default())["text"].as_str().unwrap().to_owned();
        assert!(text.contains("&lt;!channel&gt; &amp; ") && !text.contains('<'));
        assert!(text.chars().count() <= 3000 && text.ends_with('…'));

        let linked =
            slack(&alert, &Links { server: Some("https://lake.example/".into()) })["text"].as_str().unwrap().to_owned();
        assert!(linked.chars().count() <= 3000 && linked.ends_with("…\nhttps://lake.example/#/alerts?id=0"));
    }
}
