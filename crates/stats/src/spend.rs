//! Splits the change in spend between two periods into causes that add up to it exactly.
//!
//! Spend is tasks × each group's share of them × tokens a task × price a token. A token's price is in turn a mix of
//! models, of their tiers, and of cached and plain tokens, each at its own rate. At each level, one factor's change is
//! weighed by the other's average over the two periods, which leaves no remainder and favours neither period.

use std::collections::BTreeMap;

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

/// What a group bought of one kind of token, from one model at one tier.
#[derive(Debug, Clone, Default)]
pub struct Line {
    /// Tokens of one family can stand in for each other, as cached input does for plain input.
    pub family: String,
    pub model: Option<String>,
    pub tier: String,
    pub kind: String,
    pub tokens: Pair,
    pub usd: Pair,
}

/// In dollars. Vectors have an entry for each group.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Causes {
    pub volume: f64,
    pub mix: Vec<f64>,
    pub tokens: Vec<f64>,
    /// From more or less of the input being cached.
    pub cache: Vec<f64>,
    /// From tokens moving to dearer or cheaper models.
    pub model_choice: f64,
    /// From a model's tokens moving between its tiers.
    pub tiers: BTreeMap<Option<String>, f64>,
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

/// What the tokens of a family are divided by, from the top down.
#[derive(Clone, Copy)]
enum Level {
    Model,
    Tier,
    Kind,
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

/// Each part is a count and its cost. For each, this gives its average share of the count, and what the move in that
/// share did to the mean cost. There are none if either period has no count.
fn split(parts: &[(Pair, Pair)]) -> Vec<(f64, f64)> {
    let all = total(parts.iter().map(|(count, _)| *count));
    if all.contains(&0.0) {
        return Vec::new();
    }
    let shares_and_means = parts.iter().map(|(count, usd)| (ratios(*count, all), average(ratios(*usd, *count))));
    let overall: f64 = shares_and_means.clone().map(|(shares, mean)| average(shares) * mean).sum();
    shares_and_means.map(|(shares, mean)| (average(shares), change(shares) * (mean - overall))).collect()
}

fn tokens_and_usd(lines: &[&Line]) -> (Pair, Pair) {
    (total(lines.iter().map(|line| line.tokens)), total(lines.iter().map(|line| line.usd)))
}

fn grouped<'a>(lines: &[&'a Line], name: impl Fn(&'a Line) -> Option<&'a str>) -> Vec<Vec<&'a Line>> {
    let mut groups = BTreeMap::<_, Vec<&Line>>::new();
    for line in lines {
        groups.entry(name(line)).or_default().push(line);
    }
    groups.into_values().collect()
}

pub fn explain(groups: &[Group]) -> Causes {
    let tasks = total(groups.iter().map(|group| group.tasks));
    let usd = total(groups.iter().map(|group| group.usd));
    let mut causes = Causes {
        volume: change(tasks) * average(ratios(usd, tasks)),
        mix: vec![0.0; groups.len()],
        tokens: vec![0.0; groups.len()],
        cache: vec![0.0; groups.len()],
        ..Causes::default()
    };
    let parts = split(&groups.iter().map(|group| (group.tasks, group.usd)).collect::<Vec<_>>());
    for (index, (group, (share, mix))) in groups.iter().zip(parts).enumerate() {
        causes.mix[index] = average(tasks) * mix;
        if group.tasks.iter().all(|tasks| *tasks > 0.0) {
            causes.explain_group(index, group, average(tasks) * share);
        }
    }
    causes
}

impl Causes {
    /// Splits the change in the group's cost a task, for that many tasks.
    fn explain_group(&mut self, index: usize, group: &Group, weight: f64) {
        let is_counted = |line: &&Line| (0..2).all(|period| line.tokens[period] > 0.0 || line.usd[period] == 0.0);
        let counted: Vec<&Line> = group.lines.iter().filter(is_counted).collect();
        self.other += weight * change(ratios(group.usd, group.tasks));
        for lines in grouped(&counted, |line| Some(&line.family)) {
            let (tokens, usd) = tokens_and_usd(&lines);
            let per_task = ratios(tokens, group.tasks);
            self.other -= weight * change(ratios(usd, group.tasks));
            self.tokens[index] += weight * change(per_task) * average(ratios(usd, tokens));
            self.explain_rate(index, &lines, Level::Model, weight * average(per_task));
        }
    }

    /// Splits the change in what a token of these lines costs, for that many tokens.
    fn explain_rate(&mut self, index: usize, lines: &[&Line], level: Level, weight: f64) {
        let parts = grouped(lines, |line| match level {
            Level::Model => line.model.as_deref(),
            Level::Tier => Some(&line.tier),
            Level::Kind => Some(&line.kind),
        });
        let sums: Vec<_> = parts.iter().map(|lines| tokens_and_usd(lines)).collect();
        for ((lines, (tokens, usd)), (share, mix)) in parts.iter().zip(&sums).zip(split(&sums)) {
            let model = lines[0].model.clone();
            match level {
                Level::Model => {
                    self.model_choice += weight * mix;
                    self.explain_rate(index, lines, Level::Tier, weight * share);
                }
                Level::Tier => {
                    *self.tiers.entry(model).or_default() += weight * mix;
                    self.explain_rate(index, lines, Level::Kind, weight * share);
                }
                Level::Kind => {
                    self.cache[index] += weight * mix;
                    let rates = ratios(*usd, *tokens);
                    let price = self.prices.entry(model).or_default();
                    price.usd += weight * share * change(rates);
                    price.later_tokens_usd =
                        total([price.later_tokens_usd, rates.map(|rate| rate * tokens[1])].into_iter());
                }
            }
        }
    }

    /// From the choice of model, its tiers and its rates together.
    pub fn price(&self) -> f64 {
        self.prices.values().map(|price| price.usd).chain(self.tiers.values().copied()).sum::<f64>() + self.model_choice
    }
}

#[cfg(test)]
mod tests;
