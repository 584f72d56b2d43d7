//! Why the spend changed: the sentences that say so, and the sections that show it.

use itertools::Itertools;
use tracelake_model::figures::{Change, CostFigures, Explanation, GroupChange, ModelChange};

use super::chart::{self, Bar};
use super::grid::{Cell, Grid};
use super::sections::{Note, Section, brief_usd};
use crate::words::{count, counted, percent, signed_usd, usd};

const MOST_CAUSES_LISTED: usize = 8;
const MOST_SLICES_NAMED: usize = 3;
/// A cause is named if it moved this share of the larger period's spend.
const WORTH_NAMING: f64 = 0.01;

pub(super) fn what_changed(figures: &CostFigures, change: &Change) -> Section {
    let mut parts = vec![
        ("Volume", change.volume_usd, "more or fewer tasks"),
        ("Task mix", change.task_mix_usd, "a shift between cheap and costly kinds of task"),
        (
            "Tokens per task",
            change.tokens_per_task_usd - change.cache_usd,
            "more or fewer tokens for the same kind of task",
        ),
        ("Caching", change.cache_usd, "more or less of the input read from the cache"),
        ("Models", change.model_choice_usd, "work moving between cheap and dear models"),
        ("Tiers", change.tier_usd, "calls moving to or from long-context rates, a service tier or a provider"),
        ("List prices", change.price_usd - change.model_choice_usd - change.tier_usd, "what the same tokens cost"),
        ("Other", change.other_usd, "fees, and costs that came without token counts"),
    ];
    parts.retain(|(name, amount, _)| *name == "Volume" || usd(*amount) != usd(0.0));
    let total = |label: &str, amount: f64, colour| Bar {
        label: label.into(),
        from: 0.0,
        to: amount,
        note: usd(amount),
        colour,
    };
    let mut level = figures.previous.total_usd.unwrap_or(0.0);
    let mut bars = vec![total("Before", level, chart::EARLIER)];
    for (name, amount, _) in &parts {
        let colour = if *amount > 0.0 { chart::RISE } else { chart::FALL };
        bars.push(Bar { label: (*name).into(), from: level, to: level + amount, note: signed_usd(*amount), colour });
        level += amount;
    }
    bars.push(total("Now", level, chart::PRESENT));

    parts.push(("Total", change.total_usd, ""));
    let causes = parts.into_iter().map(|(name, amount, meaning)| {
        [("Cause", Cell::Text(Some(name))), ("Meaning", Cell::Text(Some(meaning))), ("Effect", Cell::Effect(amount))]
    });
    let groups = change.groups.iter().take(MOST_CAUSES_LISTED).map(|group| {
        [
            ("Kind of task", Cell::Text(Some(&group.name))),
            ("Share before", Cell::Percent(group.previous_share)),
            ("Share now", Cell::Percent(group.share)),
            ("Task mix", Cell::Effect(group.task_mix_usd)),
            ("Tokens per task", Cell::Effect(group.tokens_per_task_usd - group.cache_usd)),
            ("Caching", Cell::Effect(group.cache_usd)),
        ]
    });
    let moved = change.models.iter().filter(|model| usd(model.usd.abs() + model.tier_usd.abs()) != usd(0.0));
    let prices = moved.take(MOST_CAUSES_LISTED).map(|model| {
        [
            ("Model", Cell::Text(model.name.as_deref())),
            ("Change in rates", Cell::Percent(model.rate_change)),
            ("List prices", Cell::Effect(model.usd)),
            ("Tiers", Cell::Effect(model.tier_usd)),
        ]
    });
    Section {
        title: "What changed",
        text: "The parts add up to the change exactly, before rounding.".into(),
        chart: chart::bars(&bars, brief_usd),
        tables: vec![Grid::of(causes), Grid::of(groups), Grid::of(prices)],
        notes: Vec::new(),
    }
}

pub(super) fn slices(explanation: &Explanation) -> Section {
    let mut notes = vec![Note { text: explanation.summary.clone(), sql: None }];
    for finding in &explanation.findings {
        let examples = if finding.examples.is_empty() {
            String::new()
        } else {
            format!(" Examples: {}.", finding.examples.join(", "))
        };
        notes.push(Note { text: format!("{}{examples}", finding.sentence), sql: Some(finding.sql.clone()) });
    }
    let text = "Every dimension was searched, and what tasks did. Slices may overlap, with each other and with the causes above.";
    Section { title: "The slices behind it", text: text.into(), notes, ..Section::default() }
}

/// The largest cause first, and then the slices that those do not name.
pub(super) fn sentences(report: &CostFigures, change: &Change) -> Vec<String> {
    let current = &report.current;
    let previous = &report.previous;
    let least = WORTH_NAMING * current.total_usd.unwrap_or(0.0).max(previous.total_usd.unwrap_or(0.0));
    let tasks = format!("there were {}, against {}", counted(current.tasks, "task"), count(previous.tasks as f64));
    let names = |effect| leaders(change, effect).iter().map(|group| &group.name).join(" and ");
    let tokens = names(|group| group.tokens_per_task_usd - group.cache_usd);
    let tokens_usd = change.tokens_per_task_usd - change.cache_usd;
    let mut shifted = leaders(change, |group| group.task_mix_usd);
    shifted.sort_by(|a, b| share_moved(b).total_cmp(&share_moved(a)));
    let shift = |group: &&GroupChange| {
        let [from, to] = [group.previous_share, group.share].map(|share| percent(share.unwrap_or(0.0)));
        format!("{} went from {from} to {to} of tasks", group.name)
    };
    let direction = |amount: f64, up: &'static str, down| if amount > 0.0 { up } else { down };
    let mut causes = vec![
        (change.volume_usd, "Volume", tasks),
        (change.task_mix_usd, "The task mix", shifted.iter().map(shift).join(", and ")),
        (
            tokens_usd,
            "Tokens per task",
            format!("tasks used {}, most of all in {tokens}", direction(tokens_usd, "more", "fewer")),
        ),
        (
            change.cache_usd,
            "Caching",
            format!("{}, most of all in {}", cache_shift(report, change), names(|group| group.cache_usd)),
        ),
        (
            change.model_choice_usd,
            "The choice of models",
            format!("work moved to {} ones", direction(change.model_choice_usd, "dearer", "cheaper")),
        ),
        (change.other_usd, "Other costs", "these are fees, and costs that came without token counts".into()),
    ];
    causes.extend(change.models.iter().take(3).map(|model| {
        let size = model.rate_change.map_or_else(String::new, |rate| format!("{} ", percent(rate.abs())));
        let name = model.name.as_deref().unwrap_or("an unnamed model");
        (
            model.usd,
            "A price change",
            format!("the same tokens of {name} cost {size}{}", direction(model.usd, "more", "less")),
        )
    }));
    causes.extend(change.models.iter().take(3).map(|model| (model.tier_usd, "A change of tier", tier_shift(model))));
    causes.retain(|(amount, ..)| amount.abs() > least.max(1e-9));
    causes.sort_by(|a, b| b.0.abs().total_cmp(&a.0.abs()));
    let sentence = |(amount, cause, why): &(f64, &str, String)| {
        format!("{cause} {} {}: {why}.", direction(*amount, "added", "saved"), usd(amount.abs()))
    };
    let slices = report.explanation.iter().flat_map(|explanation| &explanation.findings).filter(|finding| {
        let is_named_above =
            finding.slice.keys().all(|dimension| ["agent", "task_type", "model"].contains(&dimension.as_str()));
        finding.excess.abs() > least && !is_named_above
    });
    causes.iter().map(sentence).chain(slices.take(MOST_SLICES_NAMED).map(|finding| finding.sentence.clone())).collect()
}

fn cache_shift(report: &CostFigures, change: &Change) -> String {
    let is_loss = change.cache_usd > 0.0;
    match [&report.previous, &report.current].map(|totals| totals.cache_hit_rate.unwrap_or(0.0)) {
        [before, now] if (now < before) == is_loss => {
            format!("{} of input was read from the cache, against {}", percent(now), percent(before))
        }
        _ => format!("{} of the input was read from the cache", if is_loss { "less" } else { "more" }),
    }
}

fn tier_shift(model: &ModelChange) -> String {
    let name = model.name.as_deref().unwrap_or("an unnamed model");
    let is_dearer = model.tier_usd > 0.0;
    match model.previous_long_context_share.zip(model.long_context_share) {
        Some((before, now)) if percent(before) != percent(now) && (now > before) == is_dearer => {
            format!("{} of the input of {name} paid long-context rates, against {}", percent(now), percent(before))
        }
        _ => format!(
            "calls of {name} moved to a {} service tier or provider",
            if is_dearer { "dearer" } else { "cheaper" }
        ),
    }
}

fn share_moved(group: &GroupChange) -> f64 {
    (group.share.unwrap_or(0.0) - group.previous_share.unwrap_or(0.0)).abs()
}

/// The group that did most for an effect, and the next if it did half as much.
fn leaders(change: &Change, effect: fn(&GroupChange) -> f64) -> Vec<&GroupChange> {
    let sign = change.groups.iter().map(effect).sum::<f64>().signum();
    let ranked: Vec<_> =
        change.groups.iter().sorted_by(|a, b| (sign * effect(b)).total_cmp(&(sign * effect(a)))).take(2).collect();
    ranked.iter().copied().filter(|group| sign * effect(group) >= sign * effect(ranked[0]) / 2.0).collect()
}
