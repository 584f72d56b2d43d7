//! Hands the two periods' sums to `stats`, and names the causes that come back.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Deserialize;
use tracelake_model::figures::{Change, GroupChange, ModelChange};
use tracelake_stats::spend::{self, Group, Line};

/// A row of `groups.sql`.
#[derive(Deserialize)]
pub(super) struct GroupRow {
    agent: Option<String>,
    task_type: Option<String>,
    is_current: bool,
    tasks: f64,
    usd: Option<f64>,
}

/// A row of `purchases.sql`.
#[derive(Deserialize)]
pub(super) struct Purchase {
    agent: Option<String>,
    task_type: Option<String>,
    is_current: bool,
    model: Option<String>,
    tier: String,
    is_long_context: bool,
    family: String,
    kind: String,
    tokens: f64,
    usd: f64,
}

/// To a millionth of a dollar, so that names order what differs only by the rounding of sums.
pub(super) fn largest_first(usd: f64) -> Reverse<i64> {
    Reverse((usd * 1e6).round() as i64)
}

pub(super) fn explain(rows: Vec<GroupRow>, purchases: Vec<Purchase>) -> Change {
    let mut groups = BTreeMap::<_, Group>::new();
    let mut tasks = [0.0; 2];
    let mut usd = [0.0; 2];
    for row in rows {
        let group = groups.entry((row.agent, row.task_type)).or_default();
        let period = usize::from(row.is_current);
        (group.tasks[period], group.usd[period]) = (row.tasks, row.usd.unwrap_or(0.0));
        tasks[period] += group.tasks[period];
        usd[period] += group.usd[period];
    }
    let mut lines = BTreeMap::new();
    // Each model's input tokens in each period: in all, and in long contexts.
    let mut inputs = BTreeMap::<Option<String>, [[f64; 2]; 2]>::new();
    for Purchase { agent, task_type, is_current, model, tier, is_long_context, family, kind, tokens, usd } in purchases
    {
        if family == "input" {
            let [all, long] = &mut inputs.entry(model.clone()).or_default()[usize::from(is_current)];
            *all += tokens;
            *long += if is_long_context { tokens } else { 0.0 };
        }
        let place = ((agent, task_type), kind.clone(), model.clone(), tier.clone());
        let line = lines.entry(place).or_insert(Line { family, model, tier, kind, ..Line::default() });
        (line.tokens[usize::from(is_current)], line.usd[usize::from(is_current)]) = (tokens, usd);
    }
    for ((group, ..), line) in lines {
        groups.entry(group).and_modify(|group| group.lines.push(line));
    }

    let (names, groups): (Vec<_>, Vec<_>) = groups.into_iter().unzip();
    let causes = spend::explain(&groups);
    let share =
        |index: usize, period: usize| (tasks[period] > 0.0).then(|| groups[index].tasks[period] / tasks[period]);
    let describe = |(index, names): (usize, (Option<String>, Option<String>))| GroupChange {
        name: match names {
            (Some(agent), Some(task_type)) => format!("{task_type} ({agent})"),
            (Some(agent), None) => format!("untyped ({agent})"),
            (None, task_type) => task_type.unwrap_or_else(|| "untyped".into()),
        },
        previous_share: share(index, 0),
        share: share(index, 1),
        task_mix_usd: causes.mix[index],
        tokens_per_task_usd: causes.tokens[index] + causes.cache[index],
        cache_usd: causes.cache[index],
    };
    let mut groups: Vec<_> = names.into_iter().enumerate().map(describe).collect();
    let size = |group: &GroupChange| group.task_mix_usd.abs() + group.tokens_per_task_usd.abs();
    groups.sort_by_key(|group| largest_first(size(group)));
    let model = |name: &Option<String>| {
        let price = causes.prices.get(name).copied().unwrap_or_default();
        let [before, after] = price.later_tokens_usd;
        let long_shares =
            inputs.get(name).copied().unwrap_or_default().map(|[all, long]| (all > 0.0).then(|| long / all));
        ModelChange {
            name: name.clone(),
            usd: price.usd,
            rate_change: (before > 0.0).then(|| after / before - 1.0),
            tier_usd: causes.tiers.get(name).copied().unwrap_or_default(),
            previous_long_context_share: long_shares[0],
            long_context_share: long_shares[1],
        }
    };
    let mut models: Vec<_> = causes.prices.keys().merge(causes.tiers.keys()).dedup().map(model).collect();
    models.sort_by_key(|model| largest_first(model.usd.abs() + model.tier_usd.abs()));
    Change {
        total_usd: usd[1] - usd[0],
        volume_usd: causes.volume,
        task_mix_usd: causes.mix.iter().sum(),
        tokens_per_task_usd: causes.tokens.iter().chain(&causes.cache).sum(),
        cache_usd: causes.cache.iter().sum(),
        tier_usd: causes.tiers.values().sum(),
        price_usd: causes.price(),
        other_usd: causes.other,
        model_choice_usd: causes.model_choice,
        models,
        groups,
    }
}
