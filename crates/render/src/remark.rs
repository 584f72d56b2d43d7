//! Puts an analysis's remarks into words.

use std::time::Duration;

use tracelake_model::figures::{BudgetRemark, CanaryRemark, Remark};

use crate::explanation;
use crate::words::{capitalised, count, percent, three_digits, usd};

const WAYS_FORWARD: &str =
    "Have a judge score both arms, or set outcomes = \"status\" if an error is the only way for this agent to fail.";

/// This is the `Wording` that analyses are handed.
pub fn sentence(remark: Remark<'_>) -> String {
    match remark {
        Remark::Canary(remark) => on_canary(remark),
        Remark::Budget(remark) => on_budget(remark),
        Remark::Shift { is_amount, values } => shift(is_amount, values),
        Remark::Change(whole) => explanation::summary(whole),
        Remark::Finding(whole, finding) => explanation::finding(whole, finding),
        Remark::Cause(whole) => explanation::cause(whole),
    }
}

fn on_canary(remark: CanaryRemark<'_>) -> String {
    use CanaryRemark::*;
    let brief = |value: Option<f64>| value.map_or_else(|| "unknown".into(), three_digits);
    let seconds = |duration: Duration| humantime::format_duration(Duration::from_secs(duration.as_secs()));
    let others = |seen: &[String]| match seen {
        [] => "there are no tasks at all, or none that `agent` and `where` allow".into(),
        _ => format!("tasks have {}", seen.join(", ")),
    };
    let unequal = |what: &str, baseline: f64, candidate: f64| {
        format!(
            "{} of the candidate's tasks have {what}, against {} of the baseline's.",
            percent(candidate),
            percent(baseline)
        )
    };
    match remark {
        AllWithinMargins => "Every metric is within its margin.".into(),
        MostTasksFail { baseline, candidate } => format!(
            "Most of the candidate's tasks fail: {}, against {} of the baseline's.",
            percent(candidate),
            percent(baseline)
        ),
        WorseBeyondChance { metric, baseline, candidate } => {
            format!("{metric} is worse beyond chance: {} against {}.", brief(candidate), brief(baseline))
        }
        SliceIsHarmed { agent, task_type, metric, values, is_clear } => {
            let [baseline, candidate] = values.map(three_digits);
            let slice = match (task_type, agent) {
                (Some(task_type), Some(agent)) => format!("the task type {task_type} of {agent}"),
                (Some(task_type), None) => format!("the task type {task_type}"),
                (None, agent) => format!("the agent {}", agent.unwrap_or("without a name")),
            };
            if is_clear {
                format!("In {slice}, {metric} is worse beyond chance: {candidate} against {baseline}.")
            } else {
                format!("In {slice}, {metric} looks worse: {candidate} against {baseline}. More tasks will tell.")
            }
        }
        IngestLags(None) => {
            "Ingest lags: a consumer has yet to catch up, and nothing is promoted on stale data.".into()
        }
        IngestLags(Some(lag)) => format!(
            "Ingest lags by {}, and nothing is promoted on stale data; check the consumer, or raise max_lag.",
            seconds(lag)
        ),
        NoCandidateTasks { column, candidate, seen } => {
            format!("No task has the {column} {candidate} yet; {}.", others(seen))
        }
        NoBaselineTasks { column, baseline, seen } => format!("No task has the {column} {baseline}; {}.", others(seen)),
        BaselineHasStopped { baseline, candidate } => {
            format!("{baseline} has had no task since {candidate} began; the arms must run side by side.")
        }
        RolloutIsOver { candidate, at, is_judged } => format!(
            "{candidate} has had no task since {}, so that rollout is over. {}",
            at.floor(Duration::from_secs(1)),
            if is_judged {
                "This verdict is on it, and says nothing of a new one."
            } else {
                "A new one is judged from its own first task; give `since` to judge the earlier one."
            }
        ),
        NoneIsMature { started, horizon } => format!(
            "None of the candidate's {started} tasks is yet {} old, the age at which tasks are judged.",
            seconds(horizon)
        ),
        LacksData(metrics) => format!(
            "An arm has no data yet for {}; `tracelake doctor` shows what is missing, and the metric setting chooses which to judge.",
            metrics.join(", ")
        ),
        TooFewUnits { metrics, least_units } => format!(
            "Too few mature units for {}: each arm needs {least_units}, over the same period and task types.",
            metrics.join(", ")
        ),
        BaselineIsZero(metrics) => {
            format!("The baseline's {} is zero and the candidate's is not, so there is no ratio.", metrics.join(", "))
        }
        IntervalReachesMargin(metrics) => format!("The interval still reaches the margin for {}.", metrics.join(", ")),
        RestsOnStatus => format!(
            "The outcomes rest on status: they only say that tasks finished without error, which cannot promote. {WAYS_FORWARD}"
        ),
        TooFewLabels { labels, least_labels } => format!(
            "The outcomes rest on status for now, which cannot promote: an arm has {labels} of the {least_labels} labelled tasks that it needs. {WAYS_FORWARD}"
        ),
        DifferentJudges => {
            "The arms are labelled by different judges or rubrics, so only their errors are compared, which cannot promote. Score both in the same way.".into()
        }
        JudgeMayBeBlind => {
            "The reviews do not yet show that the judge notices failures, so its verdicts cannot promote. Label more of the review queue, or mend the rubric.".into()
        }
        LowCoverage(share) => {
            format!("Only {} of the traffic is of task types and steps that both arms have run.", percent(share))
        }
        UncappedCostRatio(ratio) => {
            format!("Without caps the candidate costs {ratio:.2} times the baseline; look at its costliest tasks.")
        }
        UnequallyLabelled { baseline, candidate } => unequal("an outcome", baseline, candidate),
        UnequallyPriced { baseline, candidate } => unequal("a cost", baseline, candidate),
        WrongShare { step, expected, found } => format!(
            "In step {} the candidate had {} of the units instead of {}; its traces may be getting lost.",
            step + 1,
            percent(found),
            percent(expected)
        ),
        TasksNeeded(tasks) => format!("About {tasks} more candidate tasks are needed, very roughly."),
    }
}

fn on_budget(remark: BudgetRemark<'_>) -> String {
    match remark {
        BudgetRemark::Used {
            budget,
            per,
            subject,
            spent,
            limit,
            is_in_dollars,
            is_monthly,
            sliding_window,
            uncounted,
            is_raised_by_unknown,
        } => {
            let amounts = if is_in_dollars {
                format!("{} of {}", usd(spent), usd(limit))
            } else {
                format!("{} of {} tokens", count(spent), count(limit))
            };
            let when = match sliding_window {
                Some(length) if length.as_secs() == 86_400 => " in the last 24h".into(),
                Some(length) => format!(" in the last {}", humantime::format_duration(length)),
                None if is_monthly => " this month".into(),
                None => String::new(),
            };
            let unknown = match uncounted {
                0 => String::new(),
                _ => format!(", not counting unknown amounts ({})", count(uncounted as f64)),
            };
            let doubt = if is_raised_by_unknown {
                " Those may have used it up; `tracelake doctor` says why they are unknown."
            } else {
                ""
            };
            let share = percent(spent / limit);
            let pool = match per {
                "lake" => "The whole lake".into(),
                "subagent" => format!("Sub-agent {subject}"),
                "task_type" => format!("Task type {subject}"),
                _ => format!("{} {subject}", capitalised(per.strip_prefix("attributes.").unwrap_or(per))),
            };
            format!("{pool} has used {amounts}{when}, {share} of the budget {budget}{unknown}.{doubt}")
        }
        BudgetRemark::NoneApplies => "No budget applies to what was asked about.".into(),
        BudgetRemark::DataIsBehind => "The data is behind, so more may have been spent.".into(),
    }
}

fn shift(is_amount: bool, [before, after]: [f64; 2]) -> String {
    let direction = if after < before { "down" } else { "up" };
    if is_amount {
        format!("{direction} {:.0}%", 100.0 * (after / before - 1.0).abs())
    } else {
        format!("{direction} {:.1} points", 100.0 * (after - before).abs())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_moves_in_points_and_an_amount_in_percent() {
        let shift = |is_amount, values| sentence(Remark::Shift { is_amount, values });
        assert_eq!([shift(false, [0.8, 0.6]), shift(true, [0.8, 1.0])], ["down 20.0 points", "up 25%"]);
    }
}
