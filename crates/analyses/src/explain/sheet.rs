//! Gathers the coded batches, and chooses the dimensions and the values that are worth searching.

use std::collections::BTreeMap;

use arrow::array::{Array, StringArray};
use datafusion::logical_expr::Expr;
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use tracelake_query::{Batches, QueryError, Result, has_value};
use tracelake_stats::explain::{Dimension, Observation, Role};
use tracelake_store::LakeError;

use super::coding::{self, COLUMNS, Coded, CodedBatch, MOST_KEYS, MOST_VALUES, TRAITS};
use super::measure::has_trait;

const BATCHES_AT_ONCE: usize = 4;
const MOST_DIMENSIONS: usize = 40;
const MOST_TRAITS: usize = 48;
/// A value with fewer tasks could not be confirmed on half of them.
const LEAST_TASKS: f64 = 10.0;

#[derive(Default)]
pub(super) struct Sheet {
    pub(super) observations: Vec<Observation>,
    trace_ids: Vec<StringArray>,
    dimensions: BTreeMap<String, Coded>,
}

/// What the codes of a dimension that is searched stand for.
pub(super) struct Legend {
    /// A dimension, or a family of traits.
    pub(super) name: String,
    values: Vec<String>,
    pub(super) role: Role,
    is_trait: bool,
}

impl Legend {
    pub(super) fn value(&self, code: u8) -> &str {
        &self.values[usize::from(code) - 1]
    }

    pub(super) fn condition(&self, code: u8) -> Result<Expr> {
        let value = self.value(code);
        if self.is_trait { Ok(has_trait(&format!("{}:{value}", self.name))) } else { has_value(&self.name, value) }
    }
}

fn role_of(name: &str) -> Role {
    match name {
        "looped_tools" | "category" | "state" => Role::Symptom,
        _ if ["release", "model"].contains(&name) || name.contains("version") => Role::Setting,
        _ => Role::Source,
    }
}

impl Sheet {
    pub(super) async fn read(batches: Batches) -> Result<Self> {
        let code = |batch| async {
            let batch = batch?;
            Result::Ok(tokio::spawn(async move { coding::code(&batch) }).await.map_err(LakeError::from)??)
        };
        let mut coded = batches.map_err(QueryError::from).map(code).buffered(BATCHES_AT_ONCE);
        let mut sheet = Self::default();
        while let Some(batch) = coded.try_next().await? {
            sheet.add(batch);
        }
        Ok(sheet)
    }

    fn add(&mut self, batch: CodedBatch) {
        for (name, part) in batch.dimensions {
            if self.dimensions.len() > MOST_KEYS && !self.dimensions.contains_key(&name) {
                continue;
            }
            let most = if name == TRAITS { u16::MAX.into() } else { MOST_VALUES };
            let is_traits = name == TRAITS;
            let whole = self.dimensions.entry(name).or_default();
            whole.is_too_varied |= part.is_too_varied;
            if whole.is_too_varied && !is_traits {
                whole.codes = Vec::new();
                continue;
            }
            let codes: Vec<u16> =
                [0].into_iter().chain(part.values.iter().map(|value| whole.code_of(value, most))).collect();
            whole.codes.resize(self.observations.len(), 0);
            whole.codes.extend(part.codes.iter().map(|code| codes[usize::from(*code)]));
        }
        self.observations.extend(batch.observations);
        self.trace_ids.push(batch.trace_ids);
    }

    pub(super) fn trace_id(&self, mut row: usize) -> Option<&str> {
        for ids in &self.trace_ids {
            if row < ids.len() {
                return Some(ids.value(row));
            }
            row -= ids.len();
        }
        None
    }

    /// The trait that the metric itself is made of, if any, would only explain itself.
    pub(super) fn take_dimensions(&mut self, metric: &str, arms_column: Option<&str>) -> (Vec<Legend>, Vec<Dimension>) {
        let mut coded = std::mem::take(&mut self.dimensions);
        let traits = coded.remove(TRAITS).unwrap_or_default();
        let mut named: Vec<_> = coded.into_iter().filter(|(_, coded)| !coded.is_too_varied).collect();
        let place = |name: &str| COLUMNS.iter().position(|column| *column == name).unwrap_or(COLUMNS.len());
        named.sort_by_key(|(name, _)| (Some(name.as_str()) != arms_column, place(name)));
        let mut found: Vec<(Legend, Dimension)> = Vec::new();
        for (name, coded) in named {
            if found.len() < MOST_DIMENSIONS
                && let Some((legend, dimension)) = self.ranked(name, &coded)
                && found.iter().all(|(_, known)| known.codes != dimension.codes)
            {
                found.push((legend, dimension));
            }
        }
        // The arms' column was taken first, so that its copies under other names go with it.
        found.retain(|(legend, _)| Some(legend.name.as_str()) != arms_column);
        found.extend(self.traits(&traits, metric));
        found.into_iter().unzip()
    }

    /// Each code's tasks, and the sum of their `y`, on each side.
    fn sums(&self, coded: &Coded) -> Vec<[[f64; 2]; 2]> {
        let mut sums = vec![[[0.0; 2]; 2]; coded.values.len() + 1];
        for (task, code) in self.observations.iter().zip(coded.codes.iter().chain(std::iter::repeat(&0))) {
            let [tasks, amount] = &mut sums[usize::from(*code)][usize::from(task.is_after)];
            *tasks += 1.0;
            *amount += task.y.abs();
        }
        sums
    }

    /// `None` if it does not divide the tasks.
    fn ranked(&self, name: String, coded: &Coded) -> Option<(Legend, Dimension)> {
        let sums = self.sums(coded);
        let tasks_of = |code: usize| sums[code][0][0] + sums[code][1][0];
        let totals = [0, 1].map(|side| [0, 1].map(|part| sums.iter().map(|sum| sum[side][part]).sum::<f64>()));
        // It is rounded so that the order in which tasks were added up decides nothing.
        let weight = |code: usize| {
            let shares = sums[code].as_flattened().iter().zip(totals.as_flattened()).map(|(own, all)| own / all);
            (1e9 * shares.fold(0.0, f64::max)) as i64
        };
        let usable =
            (1..sums.len()).filter(|code| (LEAST_TASKS..self.observations.len() as f64).contains(&tasks_of(*code)));
        let kept: Vec<usize> =
            usable.sorted_by_key(|code| (-weight(*code), &coded.values[code - 1])).take(u8::MAX.into()).collect();
        let mut ranks = vec![0; sums.len()];
        for (code, rank) in kept.iter().zip(1..=u8::MAX) {
            ranks[*code] = rank;
        }
        let values: Vec<String> = kept.iter().map(|code| coded.values[code - 1].clone()).collect();
        let role = role_of(&name);
        (!values.is_empty())
            .then(|| (Legend { name, values, role, is_trait: false }, self.recoded(coded, &ranks, role)))
    }

    fn recoded(&self, coded: &Coded, codes: &[u8], role: Role) -> Dimension {
        let mut codes: Vec<u8> = coded.codes.iter().map(|code| codes[usize::from(*code)]).collect();
        codes.resize(self.observations.len(), 0);
        Dimension { role, codes }
    }

    /// Each trait is a dimension of one value. `lists` has a code for each list of traits.
    fn traits(&self, lists: &Coded, metric: &str) -> Vec<(Legend, Dimension)> {
        let sums = self.sums(lists);
        // A side whose tasks were stored without traits would seem to have done nothing.
        let is_known = |side: usize| sums[0][side][0] <= 0.01 * sums.iter().map(|sum| sum[side][0]).sum::<f64>();
        if !is_known(0) || !is_known(1) {
            return Vec::new();
        }
        let mut holders = BTreeMap::<String, Vec<usize>>::new();
        for (list, code) in lists.values.iter().zip(1..) {
            for name in serde_json::from_str::<Vec<String>>(list).unwrap_or_default() {
                holders.entry(name).or_default().push(code);
            }
        }
        holders.remove(metric);
        let tasks_of = |codes: &[usize]| codes.iter().map(|code| sums[*code][0][0] + sums[*code][1][0]).sum::<f64>();
        holders.retain(|_, codes| (LEAST_TASKS..self.observations.len() as f64).contains(&tasks_of(codes)));
        let commonest =
            holders.into_iter().sorted_by(|a, b| tasks_of(&b.1).total_cmp(&tasks_of(&a.1))).take(MOST_TRAITS);
        let describe = |(name, holders): (String, Vec<usize>)| {
            let (family, value) = name.split_once(':')?;
            let role = if family.ends_with("error") { Role::Symptom } else { Role::Use };
            let mut codes = vec![0; sums.len()];
            for holder in holders {
                codes[holder] = 1;
            }
            Some((
                Legend { name: family.into(), values: vec![value.into()], role, is_trait: true },
                self.recoded(lists, &codes, role),
            ))
        };
        commonest.filter_map(describe).collect()
    }
}
