//! Lays a report out as sections of text, charts and tables, which HTML and Markdown both show.

use chrono::NaiveDate;
use itertools::Itertools;
use serde::Serialize;
use serde_json::{Value, json};

use super::chart::{self, Bar};
use super::figures::{Change, CostReport, Day, Row, Totals, number};
use crate::words::{count, counted, percent, signed_usd, usd};

const UNKNOWN: &str = "–";
const MOST_CAUSES_LISTED: usize = 8;

#[derive(Serialize)]
pub(super) struct Document<'a> {
    pub(super) title: &'a str,
    pub(super) subtitle: String,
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

#[derive(Default, Serialize)]
pub(super) struct Section {
    pub(super) title: &'static str,
    pub(super) text: String,
    pub(super) chart: Option<String>,
    pub(super) tables: Vec<Table>,
}

#[derive(Serialize)]
pub(super) struct Table {
    /// Each heading, and whether its cells are numbers.
    pub(super) columns: Vec<(&'static str, bool)>,
    pub(super) rows: Vec<Vec<String>>,
    /// Each row's share of the spend, where that is drawn as a bar.
    shares: Vec<f64>,
    /// Whether it says only what the section's chart does.
    repeats_chart: bool,
}

#[derive(Clone, Copy)]
enum Cell {
    Text,
    Count,
    Usd,
    Effect,
    Percent,
    /// Dollars, shown as a share of the period's spend.
    Share,
}

fn shown(value: Option<f64>, write: fn(f64) -> String) -> String {
    value.map_or_else(|| UNKNOWN.into(), write)
}

/// Columns are a heading, the key in each row, and how it is written.
fn table(totals: &Totals, rows: impl Serialize, columns: &[(&'static str, &str, Cell)]) -> Table {
    let rows: Vec<Row> = serde_json::from_value(json!(rows)).unwrap_or_default();
    let cell = |row: &Row, (_, key, cell): &(&str, &str, Cell)| match (cell, number(row, key)) {
        (Cell::Text, _) => row.get(*key).and_then(Value::as_str).map_or_else(|| "(unknown)".into(), shortened),
        (Cell::Count, value) => shown(value, count),
        (Cell::Usd, value) => shown(value, usd),
        (Cell::Effect, value) => shown(value, signed_usd),
        (Cell::Percent, value) => shown(value, percent),
        (Cell::Share, value) => shown(totals.share(value), percent),
    };
    let share_key = columns.iter().find(|(.., cell)| matches!(cell, Cell::Share)).map(|(_, key, _)| *key);
    Table {
        columns: columns.iter().map(|(heading, _, cell)| (*heading, !matches!(cell, Cell::Text))).collect(),
        rows: rows.iter().map(|row| columns.iter().map(|column| cell(row, column)).collect()).collect(),
        shares: rows.iter().filter_map(|row| Some(totals.share(number(row, share_key?)).unwrap_or(0.0))).collect(),
        repeats_chart: false,
    }
}

fn shortened(text: &str) -> String {
    text.char_indices().nth(80).map_or_else(|| text.into(), |(end, _)| format!("{}…", &text[..end]))
}

/// Round amounts, as on an axis, need no cents.
fn brief_usd(amount: f64) -> String {
    let full = usd(amount);
    match amount {
        100.0.. => format!("${}", count(amount)),
        _ => full.trim_end_matches('0').trim_end_matches('.').into(),
    }
}

impl CostReport {
    pub(super) fn document(&self) -> Document<'_> {
        let conditions = &self.conditions;
        let change = self.change.as_ref().filter(|_| self.previous.tasks > 0).map(|change| self.change_section(change));
        let sections = [self.daily_section()].into_iter().chain(change).chain([
            self.spend_section(),
            self.distribution_section(),
            self.loss_section(),
            self.parts_section(),
            self.costliest_section(),
        ]);
        Document {
            title: &self.title,
            subtitle: format!("{} ({}), against {}", conditions.dates, conditions.timezone, conditions.previous_period),
            summary: &self.summary,
            warnings: &self.warnings,
            headlines: self.headlines(),
            sections: sections
                .filter(|section| self.current.tasks > 0 && section.tables.iter().any(|table| !table.rows.is_empty()))
                .collect(),
            conditions: self.stated_conditions(),
        }
    }

    fn headlines(&self) -> Vec<Headline> {
        let headline = |name: &str, figure: fn(&Totals) -> Option<f64>, write| Headline {
            name: name.into(),
            value: shown(figure(&self.current), write),
            note: format!("{} before", shown(figure(&self.previous), write)),
        };
        let projection = self.projection.iter().map(|projection| Headline {
            name: format!("{}{}", projection.month, if projection.days_left > 0.0 { ", projected" } else { "" }),
            value: usd(projection.month_end_usd),
            note: format!("{} so far", usd(projection.month_to_date_usd)),
        });
        let headlines = [
            headline("Spend", |totals| totals.total_usd, usd),
            headline("Tasks", |totals| Some(totals.tasks as f64), count),
            headline("Success rate", |totals| totals.success_rate, percent),
            headline("Cost per success", |totals| totals.cost_per_success_usd, usd),
        ];
        headlines.into_iter().chain(projection).collect()
    }

    fn daily_section(&self) -> Section {
        let bar = |day: &Day, colour| Bar {
            label: day.date.parse::<NaiveDate>().map(|date| date.format("%-d %b").to_string()).unwrap_or_default(),
            from: 0.0,
            to: day.usd.unwrap_or(0.0),
            note: shown(day.usd, |amount| if amount < 100.0 { format!("${amount:.2}") } else { brief_usd(amount) }),
            colour,
        };
        let earlier = self.previous_days.iter().filter(|_| self.previous.tasks > 0).map(|day| bar(day, chart::EARLIER));
        let bars: Vec<_> = earlier.chain(self.days.iter().map(|day| bar(day, chart::PRESENT))).collect();
        let columns = [("Day", "date", Cell::Text), ("Tasks", "tasks", Cell::Count), ("Spend", "usd", Cell::Usd)];
        Section {
            title: "Spend by day",
            text: "A task counts, with all its cost, on the day that it started.".into(),
            chart: chart::bars(&bars, brief_usd),
            tables: vec![Table { repeats_chart: true, ..table(&self.current, &self.days, &columns) }],
        }
    }

    fn change_section(&self, change: &Change) -> Section {
        let mut parts = vec![
            ("Volume", change.volume_usd, "more or fewer tasks"),
            ("Task mix", change.task_mix_usd, "a shift between cheap and costly kinds of task"),
            (
                "Tokens per task",
                change.tokens_per_task_usd,
                "more or fewer tokens for the same kind of task, or less of them cached",
            ),
            ("Price", change.price_usd, "what a token costs, through models' rates or the choice of model"),
        ];
        parts.extend((signed_usd(change.other_usd) != usd(0.0)).then_some((
            "Other",
            change.other_usd,
            "fees, and costs that came without token counts",
        )));
        let total = |label: &str, amount: f64, colour| Bar {
            label: label.into(),
            from: 0.0,
            to: amount,
            note: usd(amount),
            colour,
        };
        let mut level = self.previous.total_usd.unwrap_or(0.0);
        let mut bars = vec![total("Before", level, chart::EARLIER)];
        for (name, amount, _) in &parts {
            let colour = if *amount > 0.0 { chart::RISE } else { chart::FALL };
            bars.push(Bar {
                label: (*name).into(),
                from: level,
                to: level + amount,
                note: signed_usd(*amount),
                colour,
            });
            level += amount;
        }
        bars.push(total("Now", level, chart::PRESENT));

        parts.push(("Total", change.total_usd, ""));
        let parts: Vec<_> =
            parts.iter().map(|(name, usd, meaning)| json!({ "name": name, "usd": usd, "meaning": meaning })).collect();
        let moved = json!({ "name": "(moves between models)", "usd": change.model_choice_usd });
        let prices = change.models.iter().take(MOST_CAUSES_LISTED).map(|model| json!(model)).chain([moved]);
        let prices: Vec<_> =
            prices.filter(|row| row["usd"].as_f64().is_some_and(|amount| usd(amount) != usd(0.0))).collect();
        let group_columns = [
            ("Kind of task", "name", Cell::Text),
            ("Share before", "previous_share", Cell::Percent),
            ("Share now", "share", Cell::Percent),
            ("Task mix", "task_mix_usd", Cell::Effect),
            ("Tokens per task", "tokens_per_task_usd", Cell::Effect),
        ];
        let totals = &self.current;
        Section {
            title: "What changed",
            text: "The parts add up to the change exactly, before rounding.".into(),
            chart: chart::bars(&bars, brief_usd),
            tables: vec![
                table(
                    totals,
                    parts,
                    &[
                        ("Cause", "name", Cell::Text),
                        ("Meaning", "meaning", Cell::Text),
                        ("Effect", "usd", Cell::Effect),
                    ],
                ),
                table(totals, change.groups.iter().take(MOST_CAUSES_LISTED).collect_vec(), &group_columns),
                table(
                    totals,
                    prices,
                    &[
                        ("Model", "name", Cell::Text),
                        ("Change in rates", "rate_change", Cell::Percent),
                        ("Price", "usd", Cell::Effect),
                    ],
                ),
            ],
        }
    }

    fn spend_section(&self) -> Section {
        let spend = |heading, rows: &[Row], [size, last]: [(&'static str, &str, Cell); 2]| {
            let money =
                [("Spend", "usd", Cell::Usd), ("Share", "usd", Cell::Share), ("Before", "previous_usd", Cell::Usd)];
            table(&self.current, rows, &[&[(heading, "name", Cell::Text)], &money[..], &[size, last]].concat())
        };
        let of_tasks = [("Tasks", "tasks", Cell::Count), ("Per success", "cost_per_success_usd", Cell::Usd)];
        let user_columns = [
            ("Top users", "name", Cell::Text),
            ("Spend", "usd", Cell::Usd),
            ("Share", "usd", Cell::Share),
            ("Before", "previous_usd", Cell::Usd),
            of_tasks[0],
        ];
        let tables = vec![
            spend("Agent", &self.by_agent, of_tasks),
            spend("Task type", &self.by_task_type, of_tasks),
            spend("Model", &self.by_model, [("Calls", "calls", Cell::Count), ("Tokens", "tokens", Cell::Count)]),
            spend("Release", &self.by_release, of_tasks),
            table(&self.current, &self.top_users, &user_columns),
        ];
        Section { title: "Where it went", tables, ..Section::default() }
    }

    fn distribution_section(&self) -> Section {
        let bar = |bin: &Row| {
            let tasks = number(bin, "tasks").unwrap_or(0.0);
            Bar {
                label: format!("<{}", shown(number(bin, "to_usd"), brief_usd)),
                from: 0.0,
                to: tasks,
                note: count(tasks),
                colour: chart::PRESENT,
            }
        };
        let columns = [
            ("Mean", "mean_usd"),
            ("Median", "p50_usd"),
            ("90th percentile", "p90_usd"),
            ("99th percentile", "p99_usd"),
            ("Costliest", "max_usd"),
        ];
        Section {
            title: "Cost per task",
            text: "Among the tasks whose cost is known.".into(),
            chart: chart::bars(&self.histogram.iter().map(bar).collect_vec(), count),
            tables: vec![table(
                &self.current,
                [&self.distribution],
                &columns.map(|(heading, key)| (heading, key, Cell::Usd)),
            )],
        }
    }

    fn loss_section(&self) -> Section {
        let columns = [
            ("Outcome", "name", Cell::Text),
            ("Spend", "usd", Cell::Usd),
            ("Share", "usd", Cell::Share),
            ("Tasks", "tasks", Cell::Count),
        ];
        Section {
            title: "Money lost",
            text: "A retried task is one that a later task repeated. It may also have failed, so the total counts each task once.".into(),
            chart: None,
            tables: vec![table(&self.current, &self.losses, &columns)],
        }
    }

    fn parts_section(&self) -> Section {
        let (now, then) = (&self.current, &self.previous);
        let part = |name: &str, figure: fn(&Totals) -> Option<f64>| json!({ "name": name, "usd": figure(now), "previous_usd": figure(then) });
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
        let columns = [
            ("Part", "name", Cell::Text),
            ("Spend", "usd", Cell::Usd),
            ("Share", "usd", Cell::Share),
            ("Before", "previous_usd", Cell::Usd),
        ];
        Section {
            title: "Sub-agents, reasoning, fees and caching",
            text: format!(
                "{caching} The parts below overlap, since sub-agents also reason.{}",
                unitemised.unwrap_or_default()
            ),
            chart: None,
            tables: vec![table(now, parts, &columns)],
        }
    }

    fn costliest_section(&self) -> Section {
        let columns = [
            ("Trace", "trace_id", Cell::Text),
            ("Agent", "agent", Cell::Text),
            ("Task type", "task_type", Cell::Text),
            ("Outcome", "outcome", Cell::Text),
            ("Model calls", "llm_calls", Cell::Count),
            ("Cost", "usd", Cell::Usd),
        ];
        Section {
            title: "The costliest tasks",
            tables: vec![table(&self.current, &self.costliest_tasks, &columns)],
            ..Section::default()
        }
    }

    fn stated_conditions(&self) -> Vec<(&'static str, String)> {
        let (conditions, current) = (&self.conditions, &self.current);
        let shares = |amounts: &Row| {
            let total: f64 = amounts.values().filter_map(Value::as_f64).sum();
            let share = |(source, amount): (&String, &Value)| {
                Some(format!("{} {}", percent(amount.as_f64()? / total), source_in_words(source)))
            };
            if total > 0.0 { amounts.iter().filter_map(share).join(", ") } else { "none".into() }
        };
        let running = (current.running_tasks > 0).then(|| {
            format!(
                " Left out: {} still running, at {} so far.",
                counted(current.running_tasks as f64, "task"),
                shown(current.running_usd, usd)
            )
        });
        let projection = self.projection.as_ref().map(|projection| {
            (
                "Projection",
                format!(
                    "The month so far, plus {:.1} more days at this period's {} a day.",
                    projection.days_left,
                    usd(projection.daily_usd)
                ),
            )
        });
        let stated = [
            (
                "Period",
                format!(
                    "Tasks that started from {} up to {}; the period before is from {}.{}",
                    conditions.since,
                    conditions.until,
                    conditions.previous_since,
                    running.unwrap_or_default()
                ),
            ),
            (
                "Prices",
                format!(
                    "{}, and {} of your own. Spend: {}.",
                    conditions.price_catalogue,
                    counted(conditions.user_prices as f64, "price"),
                    shares(&conditions.spend_by_price_source)
                ),
            ),
            (
                "Unpriced",
                format!(
                    "{}, in {}.",
                    counted(current.unpriced_calls as f64, "call"),
                    counted(current.unpriced_tasks as f64, "task")
                ),
            ),
            ("Success", format!("Outcomes: {}.", shares(&conditions.tasks_by_success_source))),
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
