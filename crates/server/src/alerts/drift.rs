//! Makes one alert of each incident of drift.

use itertools::Itertools;
use serde_json::json;
use tracelake_analyses::drift::SeriesDrift;
use tracelake_model::Alert;
use tracelake_render::meaning_of_success;

use super::settings::DRIFT;

/// An incident keeps its alert for as long as any series that the alert named is firing, and takes in later series
/// without a new one. Only a fall in success is too grave for that.
pub(super) fn alerts_of(series: &[SeriesDrift], firing: &[Alert]) -> Vec<Alert> {
    let firing: Vec<_> =
        firing.iter().filter(|alert| alert.name == DRIFT).map(|alert| (alert, alert.subjects())).collect();
    let mut alerts = Vec::new();
    for incident in series.chunk_by(|a, b| a.incident == b.incident) {
        let alerts_naming = |series: &SeriesDrift| {
            let labels = series.labels();
            firing
                .iter()
                .filter(move |(_, subjects)| subjects.iter().any(|subject| subject.labels == labels))
                .map(|(alert, _)| *alert)
        };
        let (told, untold): (Vec<_>, Vec<_>) =
            incident.iter().partition(|series| alerts_naming(series).next().is_some());
        alerts.extend(told.iter().flat_map(|series| alerts_naming(series)).unique_by(|alert| alert.id).cloned());
        let has_fall = |series: &[&SeriesDrift]| series.iter().any(|series| series.is_fall_in_success());
        if told.is_empty() || has_fall(&untold) && !has_fall(&told) {
            alerts.push(new_alert(&untold));
        }
    }
    alerts
}

/// The first series leads.
fn new_alert(incident: &[&SeriesDrift]) -> Alert {
    let lead = incident[0];
    let explained = incident
        .iter()
        .find(|series| series.explanation.as_ref().is_some_and(|found| !found.findings.is_empty()))
        .unwrap_or(&lead);
    let changes: Vec<_> =
        incident.iter().map(|series| (name_of(series), series.change.as_deref().unwrap_or("changed"))).collect();
    let summary = tracelake_render::alert::drift_summary(
        &changes,
        lead.onset.unwrap_or_default(),
        explained.what_changed.as_deref(),
    );
    let subject = |series: &&SeriesDrift| json!({ "labels": series.labels(), "onset": series.onset.map(|onset| onset.to_string()), "change": series.change });
    let mut details = json!(lead);
    details["series"] = incident.iter().map(subject).collect();
    details["explanation"] = json!(explained.explanation);
    Alert { onset: lead.onset, ..Alert::new(DRIFT, &lead.labels(), "warning", &summary, &details) }
}

fn name_of(series: &SeriesDrift) -> String {
    let metric = series
        .basis
        .as_deref()
        .filter(|basis| *basis == "status")
        .map_or(series.metric.as_str(), |basis| meaning_of_success(basis));
    [&series.agent, &series.task_type, &series.slice]
        .into_iter()
        .flatten()
        .map(String::as_str)
        .chain([metric])
        .join(" ")
}

#[cfg(test)]
mod tests {
    use tracelake_model::Time;

    use super::*;

    fn falling(metrics: &[&str]) -> Vec<SeriesDrift> {
        let series = |metric: &&str| SeriesDrift {
            metric: (*metric).into(),
            incident: Some(1),
            onset: Some(Time(0)),
            reference: Some(0.9),
            current: Some(0.5),
            ..SeriesDrift::default()
        };
        metrics.iter().map(series).collect()
    }

    #[test]
    fn an_incident_keeps_its_one_alert_as_series_come_and_go_unless_success_falls() {
        let first = alerts_of(&falling(&["cost", "latency"]), &[]);
        assert_eq!((first.len(), first[0].subjects().len()), (1, 2));

        assert_eq!(alerts_of(&falling(&["latency", "runaway_rate"]), &first), first);
        let later = alerts_of(&falling(&["success_rate", "cost"]), &first);
        assert_eq!(
            later.iter().map(|alert| alert.parsed_labels()["metric"].clone()).collect_vec(),
            ["cost", "success_rate"]
        );
    }
}
