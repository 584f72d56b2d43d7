use rand::distr::weighted::WeightedIndex;
use rand::seq::index::sample;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tracelake_stats::explain::{Condition, Dimension, Explanation, Kind, Observation, Role, Scale, explain};

use crate::{median, normal, runs};

const VALUES: [usize; 20] = [2, 2, 3, 3, 3, 4, 4, 4, 5, 5, 5, 6, 6, 8, 8, 10, 10, 12, 20, 30];
const TASKS_A_SIDE: usize = 5000;

#[derive(Clone, Copy, PartialEq)]
enum Change {
    None,
    /// Every task is worse alike.
    Everywhere,
    /// A slice of this many conditions is worse.
    Within(usize),
    /// A slice that was always worse has more of the tasks.
    Mix,
}

/// Twenty dimensions of uneven values, of which four bear on the metric all along. Sessions of about three tasks share
/// half of their dimensions and some of their luck.
struct World {
    scale: Scale,
    shares: Vec<Vec<f64>>,
    /// On the scale of log-odds of failure, or of the logarithm of cost.
    effects: Vec<Vec<f64>>,
    change: Change,
    cause: Vec<Condition>,
    size: f64,
}

impl World {
    /// The cause has from 2% to a fifth of the tasks.
    fn new(rng: &mut ChaCha8Rng, scale: Scale, change: Change) -> Self {
        let uneven = |count: usize| {
            let total: f64 = (1..=count).map(|rank| (rank as f64).powf(-0.7)).sum();
            (1..=count).map(|rank| (rank as f64).powf(-0.7) / total).collect::<Vec<_>>()
        };
        let shares: Vec<Vec<f64>> = VALUES.into_iter().map(uneven).collect();
        let mut effects: Vec<Vec<f64>> = VALUES.into_iter().map(|count| vec![0.0; count]).collect();
        for dimension in sample(rng, VALUES.len(), 4) {
            effects[dimension].fill_with(|| 0.4 * normal(rng));
        }
        let conditions = if let Change::Within(count) = change { count } else { 1 };
        let (cause, share) = loop {
            let dimensions = sample(rng, VALUES.len(), conditions).into_iter();
            let condition =
                |dimension: usize| Condition { dimension, code: rng.random_range(1..=VALUES[dimension]) as u8 };
            let cause: Vec<Condition> = dimensions.map(condition).collect();
            let share: f64 = cause.iter().map(|part| shares[part.dimension][usize::from(part.code) - 1]).product();
            if (0.02..=0.2).contains(&share) {
                break (cause, share);
            }
        };
        let whole_shift = rng.random_range(0.1..0.5) * if scale == Scale::Rate { 1.0 } else { 0.7 };
        let size = (whole_shift / share).ln_1p();
        Self { scale, shares, effects, change, cause, size }
    }

    /// Also gives how far the change itself moves the whole, in the standard errors of the whole's difference.
    fn explain(&self, rng: &mut ChaCha8Rng) -> (Explanation, f64) {
        let mut expected = [0.0; 2];
        let mut tasks = Vec::new();
        let mut dimensions = vec![Dimension { role: Role::Source, codes: Vec::new() }; VALUES.len()];
        for is_after in [false, true] {
            let mut shares = self.shares.clone();
            if is_after && self.change == Change::Mix {
                shares[self.cause[0].dimension][usize::from(self.cause[0].code) - 1] *= 2.5;
            }
            let draws: Vec<_> = shares.iter().map(|shares| WeightedIndex::new(shares).unwrap()).collect();
            while tasks.len() < TASKS_A_SIDE * (1 + usize::from(is_after)) {
                let (unit, luck) = (rng.random(), normal(rng));
                let mut values: Vec<usize> = draws.iter().map(|draw| rng.sample(draw)).collect();
                for _ in 0..rng.random_range(1..=5) {
                    for dimension in (0..VALUES.len()).step_by(2) {
                        values[dimension] = rng.sample(&draws[dimension]);
                    }
                    for (dimension, value) in dimensions.iter_mut().zip(&values) {
                        dimension.codes.push(*value as u8 + 1);
                    }
                    let [usual, level] = self.levels(&values, is_after).map(|level| level + 0.5 * luck);
                    let y = match self.scale {
                        Scale::Rate => f64::from(rng.random_bool(self.mean_at(level))),
                        _ => (level + normal(rng)).exp(),
                    };
                    let without_change = if self.change == Change::Mix { 0.0 } else { self.mean_at(usual) };
                    expected[usize::from(is_after)] += self.mean_at(level) - without_change;
                    tasks.push(Observation { is_after, unit, key: rng.random(), weight: 1.0, x: 1.0, y });
                }
            }
        }
        let shift = (expected[1] - expected[0]).abs() / standard_error(&tasks);
        (explain(&tasks, dimensions, self.scale, self.scale == Scale::Rate), shift)
    }

    fn mean_at(&self, level: f64) -> f64 {
        if self.scale == Scale::Rate { 1.0 / (1.0 + (level - 1.6).exp()) } else { (level + 0.5).exp() }
    }

    /// Without the change, and with it.
    fn levels(&self, values: &[usize], is_after: bool) -> [f64; 2] {
        let is_in_cause = self.cause.iter().all(|part| values[part.dimension] + 1 == usize::from(part.code));
        let planted = match self.change {
            Change::Everywhere if is_after => 0.3,
            Change::Within(_) if is_after && is_in_cause => self.size,
            Change::Mix if is_in_cause => self.size.max(1.0),
            _ => 0.0,
        };
        let usual: f64 = self.effects.iter().zip(values).map(|(effects, value)| effects[*value]).sum();
        [usual, usual + planted]
    }
}

/// Of the difference between the two sides' sums.
fn standard_error(tasks: &[Observation]) -> f64 {
    let squares = |side: &[Observation]| {
        let mean = side.iter().map(|task| task.y).sum::<f64>() / side.len() as f64;
        let units = side.chunk_by(|a, b| a.unit == b.unit);
        units.map(|unit| unit.iter().map(|task| task.y - mean).sum::<f64>().powi(2)).sum::<f64>()
    };
    tasks.chunk_by(|a, b| a.is_after == b.is_after).map(squares).sum::<f64>().sqrt()
}

fn play(scale: Scale, change: Change, seed: u64) -> (World, Explanation, f64) {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let world = World::new(&mut rng, scale, change);
    let (explanation, shift) = world.explain(&mut rng);
    (world, explanation, shift)
}

#[test]
fn a_planted_cause_that_moves_the_whole_is_ranked_first() {
    for scale in [Scale::Rate, Scale::Amount] {
        let mut shares = Vec::new();
        for (name, change, kind) in [
            ("one condition", Change::Within(1), Kind::Within),
            ("two conditions", Change::Within(2), Kind::Within),
            ("a mix", Change::Mix, Kind::Mix),
        ] {
            let is_first = |(world, explanation, _): &(World, Explanation, f64)| {
                explanation.findings.first().is_some_and(|first| {
                    first.kind == kind
                        && first.conditions.len() == world.cause.len()
                        && world.cause.iter().all(|part| first.conditions.contains(part))
                })
            };
            let moved = (0..).map(|seed| play(scale, change, seed)).filter(|(.., shift)| *shift > 1.96);
            let played: Vec<(bool, f64)> = moved.take(runs(40) as usize).map(|run| (is_first(&run), run.2)).collect();
            let [share, barely] = [f64::INFINITY, 3.0].map(|most| {
                let firsts = played.iter().filter(|(_, shift)| *shift < most).map(|(is_first, _)| f64::from(*is_first));
                firsts.clone().sum::<f64>() / firsts.count() as f64
            });
            let median = median(played.iter().map(|(_, shift)| Some((10.0 * shift) as u64)).collect());
            println!(
                "{scale:?}, {name}: first in {share:.3}, or {barely:.3} under 3 standard errors; median shift {median:?} tenths"
            );
            shares.push(share);
        }
        assert!(shares.iter().all(|share| *share >= 0.9), "{scale:?}: {shares:?}");
    }
}

#[test]
fn with_none_planted_a_cause_is_seldom_claimed() {
    for scale in [Scale::Rate, Scale::Amount] {
        for (name, change) in [("no change", Change::None), ("a change in all tasks", Change::Everywhere)] {
            let claims = (0..runs(100)).filter(|seed| !play(scale, change, *seed).1.findings.is_empty()).count();
            let share = claims as f64 / runs(100) as f64;
            println!("{scale:?}, {name}: a cause claimed in {:.1}% of {} runs", 100.0 * share, runs(100));
            assert!(share <= 0.05, "{scale:?}, {name}");
        }
    }
}

#[test]
fn a_release_that_is_dear_in_one_type_is_the_only_finding() {
    let has_one_finding = |seed: &u64| {
        let mut rng = ChaCha8Rng::seed_from_u64(*seed);
        let mut tasks = Vec::new();
        let mut dimensions = [Role::Source, Role::Setting].map(|role| Dimension { role, codes: Vec::new() });
        for is_after in [false, true].into_iter().flat_map(|side| [side; 3000]) {
            let task_type = rng.random_range(1..=3);
            let release = if is_after && rng.random_bool(0.4) { 2 } else { 1 };
            let factor = if (task_type, release) == (1, 2) { 2.5 } else { 1.0 };
            let y = factor * f64::from(task_type + 1) * (0.5 * normal(&mut rng)).exp();
            tasks.push(Observation { is_after, unit: rng.random(), key: rng.random(), weight: 1.0, x: 1.0, y });
            dimensions[0].codes.push(task_type);
            dimensions[1].codes.push(release);
        }
        let found = explain(&tasks, dimensions.into(), Scale::Total, false).findings;
        found.len() == 1
            && found[0].conditions == [Condition { dimension: 0, code: 1 }, Condition { dimension: 1, code: 2 }]
    };
    let alone = (0..runs(40)).filter(has_one_finding).count() as f64 / runs(40) as f64;
    assert!(alone >= 0.9, "{alone}");
}
