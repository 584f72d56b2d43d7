//! Puts an explanation into sentences that a manager can read.

use tracelake_model::figures::{Explanation, Finding, FindingKind, MetricUnit};

use crate::words::{capitalised, count, counted, meaning_of_success, percent, three_digits, usd};

pub(crate) fn summary(explanation: &Explanation) -> String {
    let Explanation { sides: [earlier, later], unit, findings, .. } = explanation;
    let metric = capitalised(&metric_name(explanation));
    if let Some(side) =
        [(explanation.tasks_after, later), (explanation.tasks_before, earlier)].iter().find(|(tasks, _)| *tasks == 0)
    {
        return format!("There is nothing to compare: {} has no closed task.", side.1);
    }
    if !explanation.is_comparable {
        return format!(
            "Success was measured in different ways in {earlier} and in {later}, so the two cannot be compared."
        );
    }
    let Some((before, after)) = explanation.before.zip(explanation.after) else {
        let side = if explanation.after.is_none() { later } else { earlier };
        return format!("{metric} is unknown in {side}; `tracelake doctor` shows what is missing.");
    };
    let change =
        format!("{metric} was {} in {later}, against {} in {earlier}", value(after, *unit), value(before, *unit));
    let size = match explanation.excess.filter(|_| explanation.is_beyond_chance) {
        Some(_) if *unit == MetricUnit::TotalUsd => {
            format!(
                ", on {} against {}",
                counted(explanation.tasks_after, "task"),
                count(explanation.tasks_before as f64)
            )
        }
        Some(excess) => format!(": {}", amount(excess, *unit)),
        // To call a large move chance would read as if it were small.
        None if (after - before).abs() > before.abs() / 4.0 => {
            ", though the tasks are too few or too uneven to rule out chance".into()
        }
        None => ", which is within chance".into(),
    };
    let tried = counted(explanation.slices_tried, "slice");
    let verdict = match (findings.iter().any(is_along), explanation.is_beyond_chance) {
        (true, true) => String::new(),
        (true, false) => " Some slices moved all the same.".into(),
        (false, true) => format!(
            " No slice accounts for it, of {tried} tried: it is spread over the traffic, or comes from something that the traces do not record."
        ),
        (false, false) => format!(" No slice moved either, of {tried} tried."),
    };
    format!("{change}{size}.{verdict}")
}

fn is_along(finding: &Finding) -> bool {
    finding.share_of_change.is_none_or(|share| share > 0.0)
}

pub(crate) fn finding(explanation: &Explanation, finding: &Finding) -> String {
    let what = capitalised(&phrase(explanation, finding));
    let part = match finding.share_of_change {
        Some(share) if share < 0.0 => ", which works against the change".into(),
        Some(share) if share > 1.1 => ", more than the whole change".into(),
        Some(share) if share > 0.95 => ", about the whole change".into(),
        Some(share) => format!(", {:.0}% of the change", 100.0 * share),
        None => String::new(),
    };
    format!("{what}. That is {}{part}.", amount(finding.excess, explanation.unit))
}

pub(crate) fn cause(explanation: &Explanation) -> String {
    let leading = explanation.findings.iter().find(|finding| is_along(finding));
    leading.map_or_else(|| "no one slice accounts for it".into(), |finding| phrase(explanation, finding))
}

fn phrase(explanation: &Explanation, finding: &Finding) -> String {
    let unit = explanation.unit;
    let shown = |number: Option<f64>| number.map_or_else(|| "unknown".into(), |number| value(number, unit));
    let metric = if unit == MetricUnit::TotalUsd { "the cost per task".into() } else { metric_name(explanation) };
    let conditions = conditions(finding);
    let slice = conditions.join(" with ");
    let shares =
        format!("{slice} went from {} to {} of tasks", share(finding.share_before), share(finding.share_after));
    match finding.kind {
        FindingKind::Within => {
            let rest = match finding.others_before.zip(finding.others_after) {
                Some((before, after)) => {
                    format!(", while in the rest it went from {} to {}", value(before, unit), value(after, unit))
                }
                None => String::new(),
            };
            format!("in {slice}, {metric} went from {} to {}{rest}", shown(finding.before), shown(finding.after))
        }
        FindingKind::Mix => format!(
            "{shares}, and there {metric} is {}, against {} in {}",
            shown(finding.after.or(finding.before)),
            shown(finding.others_after.or(finding.others_before)),
            if let [context, _] = &conditions[..] { format!("the rest of {context}") } else { "the others".into() }
        ),
        FindingKind::Volume => format!(
            "{slice} went from {} to {}, at {} each",
            count(finding.tasks_before as f64),
            counted(finding.tasks_after, "task"),
            shown(finding.after.or(finding.before))
        ),
        FindingKind::Replacement => {
            format!("{shares}, so it cannot be told from anything else that changed at that time")
        }
    }
}

fn conditions(finding: &Finding) -> Vec<String> {
    let condition = |(dimension, value): (&String, &serde_json::Value)| {
        let value = value.as_str().unwrap_or_default();
        match dimension.as_str() {
            "tool" => format!("tasks that call {value}"),
            "tool_error" => format!("tasks in which {value} fails"),
            "error" => format!("tasks that meet {value}"),
            "looped_tools" => format!("tasks that loop over {value}"),
            "category" => format!("failures of the kind {value}"),
            "task_type" => format!("task type {value}"),
            "user_id" => format!("user {value}"),
            other => format!("{} {value}", other.strip_prefix("attributes.").unwrap_or(other)),
        }
    };
    finding.slice.iter().map(condition).collect()
}

fn metric_name(explanation: &Explanation) -> String {
    match (explanation.metric.as_str(), explanation.basis.as_deref()) {
        ("success_rate", Some(basis @ "status")) => format!("the share that {}", meaning_of_success(basis)),
        ("latency", _) => "the mean latency".into(),
        (metric, _) => match metric.split_once(':') {
            Some((family @ ("score" | "penalty"), name)) => format!("the {family} {name}"),
            Some(_) => format!("the share with {metric}"),
            None if explanation.unit == MetricUnit::Number => format!("the mean of {metric}"),
            None => format!("the {}", metric.replace('_', " ")),
        },
    }
}

fn share(share: f64) -> String {
    if share == 0.0 || share >= 0.1 { format!("{:.0}%", 100.0 * share) } else { percent(share) }
}

fn value(value: f64, unit: MetricUnit) -> String {
    match unit {
        MetricUnit::Successes | MetricUnit::Tasks | MetricUnit::Tokens => percent(value),
        MetricUnit::Usd | MetricUnit::TotalUsd => usd(value),
        MetricUnit::Milliseconds => format!("{} s", three_digits(value / 1000.0)),
        MetricUnit::Number => three_digits(value),
    }
}

fn amount(excess: f64, unit: MetricUnit) -> String {
    let size = excess.abs();
    let [fewer, less] = if excess < 0.0 { ["fewer", "less"] } else { ["more"; 2] };
    match unit {
        MetricUnit::Successes => format!("{} {fewer} failures", count(size)),
        MetricUnit::Tasks => format!("{} {fewer} such tasks", count(size)),
        MetricUnit::Tokens => format!("{} {fewer} reasoning tokens", count(size)),
        MetricUnit::Usd | MetricUnit::TotalUsd => format!("{} {less}", usd(size)),
        MetricUnit::Milliseconds => format!("{} s {less} in all", count(size / 1000.0)),
        MetricUnit::Number => format!("{} {less} in all", if size < 100.0 { three_digits(size) } else { count(size) }),
    }
}
