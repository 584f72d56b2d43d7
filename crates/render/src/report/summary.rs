//! The sentences that a report opens with.

use chrono::NaiveDateTime;
use itertools::Itertools;
use tracelake_model::figures::{CalendarUnit, CostFigures, Coverage, Totals};

use super::{causes, savings};
use crate::words::{counted, percent, usd};

/// Past this share of tasks with unknown costs, a change is neither sized nor explained in words.
const MOST_UNPRICED: f64 = 0.05;

pub(super) fn sentences(report: &CostFigures, coverage: &Coverage) -> Vec<String> {
    let current = &report.current;
    let previous = &report.previous;
    let before = match coverage.unit {
        _ if coverage.is_month_to_date => "on the same days of the month before",
        Some(CalendarUnit::Day) => "the day before",
        Some(CalendarUnit::Week) => "the week before",
        Some(CalendarUnit::Month) => "the month before",
        None => "in the period before",
    };
    let tasks = counted(current.tasks, "task");
    let at_least = if current.unpriced_tasks > 0 { "at least " } else { "" };
    // Missing costs would pass for savings.
    let is_comparable =
        [current, previous].iter().all(|totals| totals.unpriced_tasks as f64 <= MOST_UNPRICED * totals.tasks as f64);
    let spent = match current.total_usd {
        _ if current.tasks == 0 => "No task that started in this period has ended".into(),
        Some(total) => format!("Agents spent {}{} on {tasks}", at_least, usd(total)),
        None => format!("Agents ran {tasks}, at an unknown cost"),
    };
    let comparison = match (current.total_usd, previous.total_usd) {
        _ if previous.tasks == 0 => format!("; there were none {before}"),
        (Some(now), Some(then)) if is_comparable && then > 0.0 && percent((now / then - 1.0).abs()) != percent(0.0) => {
            format!(
                ", {} {} from {} {before}",
                if now > then { "up" } else { "down" },
                percent((now / then - 1.0).abs()),
                usd(then)
            )
        }
        (_, Some(then)) => format!(", against {} {before}", usd(then)),
        (_, None) => format!("; the cost {before} is unknown"),
    };
    let mut sentences = vec![format!("{spent}{comparison}.")];
    if let Some(change) = report.change.as_ref().filter(|_| is_comparable && current.tasks > 0 && previous.tasks > 0) {
        sentences.extend(causes::sentences(report, change));
    }
    sentences.extend(per_success(current, previous, before));
    let lost = report.losses.last().and_then(|total| total.usd).filter(|lost| *lost > 0.0);
    if let Some((lost, share)) = lost.zip(current.share(lost)) {
        sentences.push(format!(
            "Tasks that failed, were abandoned or had to be retried took {}, or {} of the spend.",
            usd(lost),
            percent(share)
        ));
    }
    sentences.extend(savings::headline(report));
    sentences.extend(report.projection.iter().filter(|projection| projection.days_left > 0.0).map(|projection| {
        format!(
            "At this rate {} will end at {} {}.",
            projection.month,
            if at_least.is_empty() { "about" } else { "more than" },
            usd(projection.month_end_usd)
        )
    }));
    sentences
}

fn per_success(current: &Totals, previous: &Totals, before: &str) -> Option<String> {
    let cost = usd(current.cost_per_success_usd?);
    let subject = if current.rests_on_status() { "A task that finished without error" } else { "A success" };
    Some(match previous.cost_per_success_usd {
        Some(earlier) if current.rests_on_the_same_as(previous) => {
            format!("{subject} cost {cost}, against {} {before}.", usd(earlier))
        }
        Some(_) => format!("{subject} cost {cost}; success was measured in another way {before}."),
        None => format!("{subject} cost {cost}."),
    })
}

pub(super) fn warnings(report: &CostFigures, coverage: &Coverage) -> Vec<String> {
    let CostFigures { current, previous, conditions, .. } = report;
    let tasks = |tasks: u64| counted(tasks, "task");
    let begins = |first: NaiveDateTime| format!("The lake's first task is from {}", first.format("%-d %B %Y at %H:%M"));
    let mut warnings = Vec::new();
    let mut warn = |warning: &str| warnings.push(warning.to_owned());
    if current.unpriced_tasks > 0 {
        let mut warning = format!(
            "The cost of {} is not fully known, so the totals are lower bounds.",
            tasks(current.unpriced_tasks)
        );
        let models = conditions.unpriced_calls_by_model.keys().take(5).join(", ");
        if !models.is_empty() {
            warning += &format!(" Add a price for {models}, or make those calls report their tokens.");
        }
        warn(&warning);
    }
    if previous.unpriced_tasks > 0 {
        warn(&format!(
            "The cost of {} in the period before is not fully known, which distorts the comparison.",
            tasks(previous.unpriced_tasks)
        ));
    }
    if coverage.is_period_open {
        warn("The period is not over, and is compared with the whole of the one before.");
    }
    if coverage.is_behind {
        warn("Traces from this period are still being stored, so its figures will grow.");
    }
    if let Some(first) = coverage.begins_within_period {
        warn(&format!("{}, so the period is only partly covered.", begins(first)));
    }
    if let Some(first) = coverage.begins_within_previous {
        warn(&format!(
            "{}, so the period before is only partly covered and the rise in volume is overstated.",
            begins(first)
        ));
    }
    if coverage.begins_within_month && report.projection.is_some() {
        warn("The projection leaves out the days of the month before the lake's first task.");
    }
    if conditions.untimed_tasks > 0 {
        warn(&format!("The lake has {} without a time, which no period includes.", tasks(conditions.untimed_tasks)));
    }
    if coverage.has_other_rules {
        warn(
            "The lake was priced under another configuration than this report's; `tracelake rebuild` applies this one.",
        );
    }
    if coverage.lacks_calls {
        warn(
            "Calls from this period or the one before have expired, so the spend by model and the causes of the change are incomplete.",
        );
    } else if !current.calls_agree() || !previous.calls_agree() {
        warn("A refresh was under way, so the spend by model differs from the total.");
    }
    warnings
}
