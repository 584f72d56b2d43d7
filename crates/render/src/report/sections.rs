//! The sections of a report, each with its text, its chart and its tables.

use chrono::NaiveDate;
use itertools::Itertools;
use serde::Serialize;
use tracelake_model::figures::{Bin, CostFigures, Day, Spend, Totals};

use super::chart::{self, Bar};
use super::grid::{Cell, Grid, shown};
use super::{causes, savings};
use crate::words::{count, meaning_of_success, percent, usd};

#[derive(Default, Serialize)]
pub(super) struct Section {
    pub(super) title: &'static str,
    pub(super) text: String,
    pub(super) chart: Option<String>,
    pub(super) tables: Vec<Grid>,
    pub(super) notes: Vec<Note>,
}

/// A paragraph, with the query that lists its tasks if it has one.
#[derive(Serialize)]
pub(super) struct Note {
    pub(super) text: String,
    pub(super) sql: Option<String>,
}

/// Those that have something to show, in their order.
pub(super) fn all(figures: &CostFigures) -> Vec<Section> {
    if figures.current.tasks == 0 {
        return Vec::new();
    }
    let mut sections = vec![daily(figures)];
    if let Some(change) = figures.change.as_ref().filter(|_| figures.previous.tasks > 0) {
        sections.push(causes::what_changed(figures, change));
        sections.extend(figures.explanation.as_ref().map(causes::slices));
    }
    sections.extend([
        savings::section(&figures.savings),
        spend(figures),
        distribution(figures),
        losses(figures),
        parts(figures),
        costliest(figures),
        judges(figures),
    ]);
    sections.retain(|section| !section.notes.is_empty() || section.tables.iter().any(|table| !table.rows.is_empty()));
    sections
}

/// Round amounts, as on an axis, need no cents.
pub(super) fn brief_usd(amount: f64) -> String {
    let full = usd(amount);
    match amount {
        100.0.. => format!("${}", count(amount)),
        _ => full.trim_end_matches('0').trim_end_matches('.').into(),
    }
}

fn daily(figures: &CostFigures) -> Section {
    let bar = |day: &Day, colour| Bar {
        label: day.date.parse::<NaiveDate>().map(|date| date.format("%-d %b").to_string()).unwrap_or_default(),
        from: 0.0,
        to: day.usd.unwrap_or(0.0),
        note: shown(day.usd, |amount| if amount < 100.0 { format!("${amount:.2}") } else { brief_usd(amount) }),
        colour,
    };
    let earlier =
        figures.previous_days.iter().filter(|_| figures.previous.tasks > 0).map(|day| bar(day, chart::EARLIER));
    let bars: Vec<_> = earlier.chain(figures.days.iter().map(|day| bar(day, chart::PRESENT))).collect();
    let table = Grid::of(figures.days.iter().map(|day| {
        [("Day", Cell::Text(Some(&day.date))), ("Tasks", Cell::count(day.tasks)), ("Spend", Cell::Usd(day.usd))]
    }));
    Section {
        title: "Spend by day",
        text: "A task counts, with all its cost, on the day that it started.".into(),
        chart: chart::bars(&bars, brief_usd),
        tables: vec![table.repeating_the_chart()],
        notes: Vec::new(),
    }
}

fn spend(figures: &CostFigures) -> Section {
    let share = |amount| Cell::Share(figures.current.share(amount));
    let of_tasks = |heading: &str, rows: &[Spend]| {
        Grid::of(rows.iter().map(|row| {
            [
                (heading, Cell::Text(row.name.as_deref())),
                ("Spend", Cell::Usd(row.usd)),
                ("Share", share(row.usd)),
                ("Before", Cell::Usd(row.previous_usd)),
                ("Month end", Cell::Usd(row.month_end_usd)),
                ("Tasks", Cell::count(row.tasks)),
                ("Per success", Cell::Usd(row.cost_per_success_usd)),
                ("Success is", Cell::Text(row.basis.as_deref().map(meaning_of_success))),
            ]
        }))
    };
    let models = figures.by_model.iter().map(|row| {
        [
            ("Model", Cell::Text(row.name.as_deref())),
            ("Spend", Cell::Usd(row.usd)),
            ("Share", share(row.usd)),
            ("Before", Cell::Usd(row.previous_usd)),
            ("Calls", Cell::count(row.calls)),
            ("Tokens", Cell::Count(row.tokens.map(|tokens| tokens as f64))),
        ]
    });
    let users = figures.top_users.iter().map(|row| {
        [
            ("Top users", Cell::Text(Some(&row.name))),
            ("Spend", Cell::Usd(row.usd)),
            ("Share", share(row.usd)),
            ("Before", Cell::Usd(row.previous_usd)),
            ("Tasks", Cell::count(row.tasks)),
        ]
    });
    let asked_for = figures.by.iter().map(|by| of_tasks(&by.dimension, &by.rows));
    let usual = [
        of_tasks("Agent", &figures.by_agent),
        of_tasks("Task type", &figures.by_task_type),
        Grid::of(models),
        of_tasks("Release", &figures.by_release),
        Grid::of(users),
    ];
    Section { title: "Where it went", tables: asked_for.chain(usual).collect(), ..Section::default() }
}

fn distribution(figures: &CostFigures) -> Section {
    let bar = |bin: &Bin| Bar {
        label: format!("<{}", brief_usd(bin.to_usd)),
        from: 0.0,
        to: bin.tasks as f64,
        note: count(bin.tasks as f64),
        colour: chart::PRESENT,
    };
    let costs = &figures.distribution;
    let row = [
        ("Mean", Cell::Usd(costs.mean_usd)),
        ("Median", Cell::Usd(costs.p50_usd)),
        ("90th percentile", Cell::Usd(costs.p90_usd)),
        ("99th percentile", Cell::Usd(costs.p99_usd)),
        ("Costliest", Cell::Usd(costs.max_usd)),
    ];
    Section {
        title: "Cost per task",
        text: "Among the tasks whose cost is known.".into(),
        chart: chart::bars(&figures.histogram.iter().map(bar).collect_vec(), count),
        tables: vec![Grid::of([row])],
        notes: Vec::new(),
    }
}

fn losses(figures: &CostFigures) -> Section {
    let rows = figures.losses.iter().map(|loss| {
        [
            ("Outcome", Cell::Text(Some(&loss.name))),
            ("Spend", Cell::Usd(loss.usd)),
            ("Share", Cell::Share(figures.current.share(loss.usd))),
            ("Tasks", Cell::count(loss.tasks)),
        ]
    });
    let text = "A retried task is one that a later task repeated. It may also have failed, so the total counts each task once.";
    Section { title: "Money lost", text: text.into(), tables: vec![Grid::of(rows)], ..Section::default() }
}

fn parts(figures: &CostFigures) -> Section {
    let now = &figures.current;
    let part = |name, figure: fn(&Totals) -> Option<f64>| {
        [
            ("Part", Cell::Text(Some(name))),
            ("Spend", Cell::Usd(figure(now))),
            ("Share", Cell::Share(now.share(figure(now)))),
            ("Before", Cell::Usd(figure(&figures.previous))),
        ]
    };
    let parts = [
        part("Sub-agents", |totals| totals.subagent_usd),
        part("Reasoning", |totals| totals.reasoning_usd),
        part("Tool fees", |totals| totals.tool_fee_usd),
    ];
    let caching = match now.cache_savings_usd {
        Some(saved) if saved >= 0.0 => format!(
            "Caching saved {}: {} of input tokens were read from the cache.",
            usd(saved),
            shown(now.cache_hit_rate, percent)
        ),
        Some(saved) => format!(
            "Caching cost {} more than it saved: {} of input tokens were read from the cache.",
            usd(-saved),
            shown(now.cache_hit_rate, percent)
        ),
        None => "What caching saved is unknown: no priced call reports its use of the cache.".into(),
    };
    let unitemised = now.share(now.unitemised_usd).map(|share| {
        format!(
            " {} of the spend came as a total without a list price, and is in none of reasoning, fees or savings.",
            percent(share)
        )
    });
    Section {
        title: "Sub-agents, reasoning, fees and caching",
        text: format!(
            "{caching} The parts below overlap, since sub-agents also reason.{}",
            unitemised.unwrap_or_default()
        ),
        tables: vec![Grid::of(parts)],
        ..Section::default()
    }
}

fn costliest(figures: &CostFigures) -> Section {
    let rows = figures.costliest_tasks.iter().map(|task| {
        [
            ("Trace", Cell::Text(Some(&task.trace_id))),
            ("Agent", Cell::Text(task.agent.as_deref())),
            ("Task type", Cell::Text(task.task_type.as_deref())),
            ("Outcome", Cell::Text(task.outcome.as_deref())),
            ("Model calls", Cell::Count(task.llm_calls.map(|calls| calls as f64))),
            ("Cost", Cell::Usd(Some(task.usd))),
        ]
    });
    Section { title: "The costliest tasks", tables: vec![Grid::of(rows)], ..Section::default() }
}

fn judges(figures: &CostFigures) -> Section {
    let rows = figures.judges.iter().map(|judge| {
        [
            ("Score", Cell::Text(Some(&judge.name))),
            ("Model", Cell::Text(Some(&judge.model))),
            ("Spend", Cell::Usd(judge.usd)),
            ("Tasks", Cell::count(judge.tasks)),
            ("Scored", Cell::count(judge.scored)),
            ("Unpriced", Cell::count(judge.unpriced)),
        ]
    });
    let text = "What judging cost in this period. It is in none of the figures above.";
    Section { title: "Judges", text: text.into(), tables: vec![Grid::of(rows)], ..Section::default() }
}
