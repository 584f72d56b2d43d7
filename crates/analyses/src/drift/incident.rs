//! Gathers the firing series that seem to have one cause, so that they make one alert.

use std::time::Duration;

use super::SeriesDrift;

/// How far apart two onsets may be, for series that have the same cause, the same agent, or only the same metric.
const SAME_CAUSE: Duration = Duration::from_secs(24 * 3600);
const SAME_AGENT: Duration = Duration::from_secs(6 * 3600);
const SAME_METRIC: Duration = Duration::from_secs(2 * 3600);

/// Numbers the incidents from one. The series are in order of rank, so each incident's first is its weightiest.
pub(super) fn number(series: &mut [SeriesDrift]) {
    let mut incidents: Vec<Vec<usize>> = Vec::new();
    for (index, own) in series.iter().enumerate().filter(|(_, series)| series.onset.is_some()) {
        let belongs = |members: &&mut Vec<usize>| {
            let members = || members.iter().map(|member| &series[*member]);
            members().any(|other| move_together(own, other))
                && members().all(|other| share_a_cause(own, other) != Some(false))
        };
        match incidents.iter_mut().find(belongs) {
            Some(members) => members.push(index),
            None => incidents.push(vec![index]),
        }
    }
    for (members, number) in incidents.into_iter().zip(1..) {
        for member in members {
            series[member].incident = Some(number);
        }
    }
}

/// The conditions of its leading finding on where tasks ran, each as `DIMENSION=VALUE`.
fn cause(series: &SeriesDrift) -> Option<Vec<String>> {
    let finding = series.explanation.as_ref()?.findings.iter().find(|finding| !finding.is_deed)?;
    Some(finding.slice.iter().map(|(name, value)| format!("{name}={}", value.as_str().unwrap_or_default())).collect())
}

/// `None` unless that is known. Two causes are known to differ if they name other values of one dimension.
fn share_a_cause(one: &SeriesDrift, other: &SeriesDrift) -> Option<bool> {
    let [one, other] =
        [one, other].map(|series| [cause(series).unwrap_or_default(), series.slice.iter().cloned().collect()].concat());
    let causes = || one.iter().flat_map(|one| other.iter().map(move |other| (one, other)));
    if causes().any(|(one, other)| one == other) {
        return Some(true);
    }
    causes().any(|(one, other)| one.split('=').next() == other.split('=').next()).then_some(false)
}

fn move_together(one: &SeriesDrift, other: &SeriesDrift) -> bool {
    let is_rise = |series: &SeriesDrift| series.current > series.reference;
    let furthest = if share_a_cause(one, other) == Some(true) {
        SAME_CAUSE
    } else if one.agent == other.agent {
        SAME_AGENT
    } else if one.metric == other.metric && is_rise(one) == is_rise(other) {
        SAME_METRIC
    } else {
        return false;
    };
    one.onset.zip(other.onset).is_some_and(|(one, other)| one.max(other).since(one.min(other)) <= furthest)
}

#[cfg(test)]
mod tests {
    use tracelake_model::Time;

    use super::*;

    /// Each series is its agent, its metric, the hour of its onset, and its customer if it is a customer's.
    fn incidents(series: &[(&str, &str, i64, &str)]) -> Vec<usize> {
        let firing = |&(agent, metric, hour, customer): &(&str, &str, i64, &str)| SeriesDrift {
            agent: Some(agent.into()),
            metric: metric.into(),
            onset: Some(Time(hour * 3_600_000_000)),
            slice: (!customer.is_empty()).then(|| format!("attributes.customer={customer}")),
            ..SeriesDrift::default()
        };
        let mut series: Vec<_> = series.iter().map(firing).collect();
        number(&mut series);
        series.iter().filter_map(|series| series.incident).collect()
    }

    #[test]
    fn series_are_one_incident_if_they_began_together_and_have_something_in_common() {
        assert_eq!(
            incidents(&[("a", "cost", 0, ""), ("a", "latency", 5, ""), ("a", "success_rate", 30, "")]),
            [1, 1, 2]
        );
        assert_eq!(incidents(&[("a", "latency", 0, ""), ("b", "latency", 1, ""), ("c", "cost", 1, "")]), [1, 1, 2]);
        assert_eq!(incidents(&[("a", "cost", 0, "acme"), ("b", "latency", 20, "acme")]), [1, 1]);
    }

    #[test]
    fn series_with_different_causes_stay_apart_though_a_third_could_go_with_either() {
        assert_eq!(incidents(&[("a", "cost", 0, ""), ("a", "cost", 0, "acme"), ("a", "cost", 0, "globex")]), [1, 1, 2]);
    }
}
