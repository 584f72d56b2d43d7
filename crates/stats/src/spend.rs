//! Splits the change in spend between two periods into causes that add up to it exactly.
//!
//! Spend is tasks × each group's share of them × tokens a task × price a token. At each level, one factor's change is
//! weighed by the other's average over the two periods, which leaves no remainder and favours neither period.

use std::collections::BTreeMap;

use crate::attribution::{Cell, split};

/// Pairs are `[before, after]`.
type Pair = [f64; 2];

/// Tasks that are alike, such as those of one type.
#[derive(Debug, Clone, Default)]
pub struct Group {
    pub tasks: Pair,
    /// All that they cost, which may be more than their lines.
    pub usd: Pair,
    pub lines: Vec<Line>,
}

/// What a group bought of one kind of token from one model.
#[derive(Debug, Clone, Default)]
pub struct Line {
    pub kind: String,
    pub model: Option<String>,
    pub tokens: Pair,
    pub usd: Pair,
}

/// In dollars. Vectors have an entry for each group.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Causes {
    pub volume: f64,
    pub mix: Vec<f64>,
    pub tokens: Vec<f64>,
    /// From tokens moving to dearer or cheaper models.
    pub model_choice: f64,
    pub prices: BTreeMap<Option<String>, PriceChange>,
    /// From the cost that is in no line.
    pub other: f64,
}

/// The effect of one model's own rates.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct PriceChange {
    pub usd: f64,
    /// What the later period's tokens cost at the earlier rates, and at the later.
    pub later_tokens_usd: Pair,
}

fn average([before, after]: Pair) -> f64 {
    before.midpoint(after)
}

fn change([before, after]: Pair) -> f64 {
    after - before
}

fn total(pairs: impl Iterator<Item = Pair>) -> Pair {
    pairs.fold([0.0; 2], |sum, pair| [sum[0] + pair[0], sum[1] + pair[1]])
}

/// Where one period has none of the denominator it takes the other's ratio, so that the ratio shows no change.
fn ratios(above: Pair, below: Pair) -> Pair {
    let [before, after] = [0, 1].map(|period| (below[period] > 0.0).then(|| above[period] / below[period]));
    [before.or(after), after.or(before)].map(Option::unwrap_or_default)
}

fn cells(counts: Pair, sums: Pair) -> (Cell, Cell) {
    [0, 1].map(|period| Cell { tasks: counts[period], sum: sums[period] }).into()
}

pub fn explain(groups: &[Group]) -> Causes {
    let tasks = total(groups.iter().map(|group| group.tasks));
    let usd = total(groups.iter().map(|group| group.usd));
    let mut causes = Causes {
        volume: change(tasks) * average(ratios(usd, tasks)),
        mix: vec![0.0; groups.len()],
        tokens: vec![0.0; groups.len()],
        ..Causes::default()
    };
    let parts = split(&groups.iter().map(|group| cells(group.tasks, group.usd)).collect::<Vec<_>>());
    for (index, (group, part)) in groups.iter().zip(parts).enumerate() {
        causes.mix[index] = average(tasks) * part.mix;
        if group.tasks.iter().all(|tasks| *tasks > 0.0) {
            causes.explain_group(index, group, average(tasks) * average([part.share_before, part.share_after]));
        }
    }
    causes
}

impl Causes {
    /// Splits the change in the group's cost a task, for that many tasks.
    fn explain_group(&mut self, index: usize, group: &Group, weight: f64) {
        let mut kinds: BTreeMap<&str, Vec<&Line>> = BTreeMap::new();
        let is_counted = |line: &&Line| (0..2).all(|period| line.tokens[period] > 0.0 || line.usd[period] == 0.0);
        group.lines.iter().filter(is_counted).for_each(|line| kinds.entry(&line.kind).or_default().push(line));
        self.other += weight * change(ratios(group.usd, group.tasks));
        for lines in kinds.values() {
            let tokens = total(lines.iter().map(|line| line.tokens));
            let usd = total(lines.iter().map(|line| line.usd));
            let per_task = ratios(tokens, group.tasks);
            self.other -= weight * change(ratios(usd, group.tasks));
            self.tokens[index] += weight * change(per_task) * average(ratios(usd, tokens));
            let parts = split(&lines.iter().map(|line| cells(line.tokens, line.usd)).collect::<Vec<_>>());
            for (line, part) in lines.iter().zip(parts) {
                self.model_choice += weight * average(per_task) * part.mix;
                let price = self.prices.entry(line.model.clone()).or_default();
                price.usd += weight * average(per_task) * part.rate;
                let later_tokens_usd = ratios(line.usd, line.tokens).map(|rate| rate * line.tokens[1]);
                price.later_tokens_usd = total([price.later_tokens_usd, later_tokens_usd].into_iter());
            }
        }
    }

    pub fn price(&self) -> f64 {
        self.prices.values().fold(self.model_choice, |sum, price| sum + price.usd)
    }
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};

    use super::*;

    fn line(kind: &str, model: &str, tokens: Pair, usd: Pair) -> Line {
        Line { kind: kind.into(), model: Some(model.into()), tokens, usd }
    }

    fn group(tasks: Pair, lines: Vec<Line>) -> Group {
        Group { tasks, usd: total(lines.iter().map(|line| line.usd)), lines }
    }

    /// Volume, mix, tokens, price and other.
    fn parts(groups: &[Group]) -> [f64; 5] {
        let causes = explain(groups);
        [causes.volume, causes.mix.iter().sum(), causes.tokens.iter().sum(), causes.price(), causes.other]
            .map(|usd| (usd * 1e9).round() / 1e9)
    }

    #[test]
    fn a_single_cause_takes_the_whole_change() {
        let one = |tasks, tokens, usd| vec![group(tasks, vec![line("output", "a", tokens, usd)])];
        assert_eq!(parts(&one([10.0, 20.0], [100.0, 200.0], [5.0, 10.0])), [5.0, 0.0, 0.0, 0.0, 0.0]);
        assert_eq!(parts(&one([10.0, 10.0], [100.0, 200.0], [5.0, 10.0])), [0.0, 0.0, 5.0, 0.0, 0.0]);
        assert_eq!(parts(&one([10.0, 10.0], [100.0, 100.0], [5.0, 10.0])), [0.0, 0.0, 0.0, 5.0, 0.0]);
        assert_eq!(parts(&one([10.0, 10.0], [0.0, 0.0], [5.0, 10.0])), [0.0, 0.0, 0.0, 0.0, 5.0]);
        assert_eq!(parts(&one([0.0, 10.0], [0.0, 100.0], [0.0, 10.0])), [10.0, 0.0, 0.0, 0.0, 0.0]);
        let shifted = [one([8.0, 2.0], [8.0, 2.0], [8.0, 2.0]), one([2.0, 8.0], [6.0, 24.0], [6.0, 24.0])].concat();
        assert_eq!(parts(&shifted), [0.0, 12.0, 0.0, 0.0, 0.0]);
    }

    #[test]
    fn more_of_a_cheap_kind_of_token_is_no_fall_in_price() {
        let lines = vec![line("output", "a", [10.0; 2], [10.0; 2]), line("cache_read", "a", [0.0, 1000.0], [0.0, 1.0])];
        assert_eq!(parts(&[group([5.0; 2], lines)]), [0.0, 0.0, 1.0, 0.0, 0.0]);
    }

    #[test]
    fn a_move_to_a_dearer_model_is_price_but_no_models_own() {
        let lines = vec![line("output", "a", [100.0, 0.0], [1.0, 0.0]), line("output", "b", [0.0, 100.0], [0.0, 4.0])];
        let causes = explain(&[group([5.0; 2], lines)]);
        assert!((causes.model_choice - 3.0).abs() < 1e-12 && causes.prices.values().all(|price| price.usd == 0.0));
    }

    #[test]
    fn the_causes_add_up_whatever_is_missing_from_either_period() {
        for seed in 0..500 {
            let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(seed);
            let mut draw = |within: Pair| {
                within.map(|most| if most > 0.0 && rng.random_bool(0.8) { rng.random_range(1.0..50.0) } else { 0.0 })
            };
            let mut groups = Vec::new();
            for _ in 0..3 {
                let tasks = draw([1.0; 2]);
                let lines = [("x", "a"), ("x", "b"), ("y", "a")]
                    .map(|(kind, model)| line(kind, model, draw(tasks), draw(tasks)));
                let itemised = group(tasks, lines.into());
                groups.push(Group { usd: total([itemised.usd, draw(tasks)].into_iter()), ..itemised });
            }
            let expected = change(total(groups.iter().map(|group| group.usd)));
            assert!((parts(&groups).iter().sum::<f64>() - expected).abs() < 1e-7, "seed {seed}");
        }
    }
}
