//! Lays a report out as one document, which HTML and Markdown both show.

use itertools::Itertools;
use serde::Serialize;
use serde_json::{Map, Value};
use tracelake_model::figures::{CostFigures, Totals};

use super::grid::shown;
use super::sections::{self, Section};
use crate::words::{count, counted, meaning_of_success, percent, usd};

#[derive(Serialize)]
pub(super) struct Document<'a> {
    pub(super) title: &'a str,
    pub(super) subtitle: String,
    pub(super) link: Option<&'a str>,
    pub(super) summary: &'a [String],
    pub(super) warnings: &'a [String],
    pub(super) headlines: Vec<Headline>,
    pub(super) sections: Vec<Section>,
    pub(super) conditions: Vec<(&'static str, String)>,
}

#[derive(Serialize)]
pub(super) struct Headline {
    pub(super) name: String,
    pub(super) value: String,
    pub(super) note: String,
}

impl<'a> Document<'a> {
    pub(super) fn of(title: &'a str, summary: &'a [String], warnings: &'a [String], figures: &CostFigures) -> Self {
        let conditions = &figures.conditions;
        Self {
            title,
            subtitle: format!("{} ({}), against {}", conditions.dates, conditions.timezone, conditions.previous_period),
            link: None,
            summary,
            warnings,
            headlines: headlines(figures),
            sections: sections::all(figures),
            conditions: stated_conditions(figures),
        }
    }
}

fn headlines(figures: &CostFigures) -> Vec<Headline> {
    let headline = |name: &str, figure: fn(&Totals) -> Option<f64>, write| Headline {
        name: name.into(),
        value: shown(figure(&figures.current), write),
        note: format!("{} before", shown(figure(&figures.previous), write)),
    };
    let projection = figures.projection.iter().map(|projection| Headline {
        name: format!("{}{}", projection.month, if projection.days_left > 0.0 { ", projected" } else { "" }),
        value: usd(projection.month_end_usd),
        note: format!("{} so far", usd(projection.month_to_date_usd)),
    });
    let CostFigures { current, previous, .. } = figures;
    let of_success = |name: &str, figure: fn(&Totals) -> Option<f64>, bounds: [Option<f64>; 2], write| {
        let mut headline = headline(name, figure, write);
        if figure(previous).is_some() && !current.rests_on_the_same_as(previous) {
            headline.note = "measured in another way before".into();
        }
        if let [Some(low), Some(high)] = bounds.map(|bound| bound.map(write)) {
            headline.note = format!("{low} to {high}; {}", headline.note);
        }
        if let Some(rated) = current.rated_tasks.filter(|rated| (*rated as f64) < 0.95 * current.tasks as f64) {
            headline.note = format!("over {}; {}", counted(rated, "task"), headline.note);
        }
        headline
    };
    let [rate, cost] = if current.rests_on_status() {
        ["Finished without error", "Cost per task finished"]
    } else {
        ["Success rate", "Cost per success"]
    };
    let headlines = [
        headline("Spend", |totals| totals.total_usd, usd),
        headline("Tasks", |totals| Some(totals.tasks as f64), count),
        of_success(rate, |totals| totals.success_rate, [current.success_low, current.success_high], percent),
        of_success(
            cost,
            |totals| totals.cost_per_success_usd,
            [current.per_success_low, current.per_success_high],
            usd,
        ),
    ];
    headlines.into_iter().chain(projection).collect()
}

fn stated_conditions(figures: &CostFigures) -> Vec<(&'static str, String)> {
    let conditions = &figures.conditions;
    let current = &figures.current;
    let shares = |amounts: &Map<String, Value>| {
        let total: f64 = amounts.values().filter_map(Value::as_f64).sum();
        let share = |(source, amount): (&String, &Value)| {
            Some(format!("{} {}", percent(amount.as_f64()? / total), source_in_words(source)))
        };
        if total > 0.0 { amounts.iter().filter_map(share).join(", ") } else { "none".into() }
    };
    let running = (current.running_tasks > 0).then(|| {
        format!(
            " Left out: {} still running, at {} so far.",
            counted(current.running_tasks, "task"),
            shown(current.running_usd, usd)
        )
    });
    let projection = figures.projection.as_ref().map(|projection| {
        (
            "Projection",
            format!(
                "The month so far, plus {:.1} more days at this period's {} a day.",
                projection.days_left,
                usd(projection.daily_usd)
            ),
        )
    });
    let basis = current.basis.as_deref().zip(current.rated_tasks).map(|(basis, tasks)| {
        format!(
            "The rate is over {}. Success here is: {} (basis {basis}). ",
            counted(tasks, "task"),
            meaning_of_success(basis)
        )
    });
    let stated = [
        (
            "Period",
            format!(
                "Tasks that started from {} up to {}; the period before is from {} up to {}.{}",
                conditions.since,
                conditions.until,
                conditions.previous_since,
                conditions.previous_until.as_ref().unwrap_or(&conditions.since),
                running.unwrap_or_default()
            ),
        ),
        (
            "Prices",
            format!(
                "{}, and {} of your own. Spend: {}.",
                conditions.price_catalogue,
                counted(conditions.user_prices as u64, "price"),
                shares(&conditions.spend_by_price_source)
            ),
        ),
        (
            "Unpriced",
            format!("{}, in {}.", counted(current.unpriced_calls, "call"), counted(current.unpriced_tasks, "task")),
        ),
        (
            "Success",
            format!(
                "{}Single tasks' outcomes: {}.",
                basis.unwrap_or_default(),
                shares(&conditions.tasks_by_success_source)
            ),
        ),
        (
            "Data",
            format!(
                "The traces received, as of {} (version {} of tasks).",
                conditions.generated_at, conditions.tasks_version
            ),
        ),
    ];
    stated.into_iter().chain(projection).collect()
}

fn source_in_words(source: &str) -> &str {
    match source {
        "catalogue" => "at list prices",
        "user" => "at your prices",
        "reported" => "as the application reported it",
        "score" => "from a score",
        "field" => "from the application",
        "status" => "only from whether an error was raised",
        other => other,
    }
}
