use rand::{Rng, SeedableRng};

use super::*;

/// The kind `output` is a family of its own, and any other is input. A model may be followed by its tier.
fn line(kind: &str, model: &str, tokens: Pair, usd: Pair) -> Line {
    let (model, tier) = model.split_once(' ').unwrap_or((model, ""));
    let family = if kind == "output" { "output" } else { "input" };
    Line { family: family.into(), model: Some(model.into()), tier: tier.into(), kind: kind.into(), tokens, usd }
}

fn group(tasks: Pair, lines: Vec<Line>) -> Group {
    Group { tasks, usd: total(lines.iter().map(|line| line.usd)), lines }
}

/// Volume, mix, tokens, cache, price and other.
fn parts(groups: &[Group]) -> [f64; 6] {
    let causes = explain(groups);
    let [mix, tokens, cache] = [&causes.mix, &causes.tokens, &causes.cache].map(|parts| parts.iter().sum());
    [causes.volume, mix, tokens, cache, causes.price(), causes.other].map(|usd| (usd * 1e9).round() / 1e9)
}

#[test]
fn a_single_cause_takes_the_whole_change() {
    let one = |tasks, tokens, usd| vec![group(tasks, vec![line("output", "a", tokens, usd)])];
    assert_eq!(parts(&one([10.0, 20.0], [100.0, 200.0], [5.0, 10.0])), [5.0, 0.0, 0.0, 0.0, 0.0, 0.0]);
    assert_eq!(parts(&one([10.0, 10.0], [100.0, 200.0], [5.0, 10.0])), [0.0, 0.0, 5.0, 0.0, 0.0, 0.0]);
    assert_eq!(parts(&one([10.0, 10.0], [100.0, 100.0], [5.0, 10.0])), [0.0, 0.0, 0.0, 0.0, 5.0, 0.0]);
    assert_eq!(parts(&one([10.0, 10.0], [0.0, 0.0], [5.0, 10.0])), [0.0, 0.0, 0.0, 0.0, 0.0, 5.0]);
    assert_eq!(parts(&one([0.0, 10.0], [0.0, 100.0], [0.0, 10.0])), [10.0, 0.0, 0.0, 0.0, 0.0, 0.0]);
    let shifted = [one([8.0, 2.0], [8.0, 2.0], [8.0, 2.0]), one([2.0, 8.0], [6.0, 24.0], [6.0, 24.0])].concat();
    assert_eq!(parts(&shifted), [0.0, 12.0, 0.0, 0.0, 0.0, 0.0]);
}

#[test]
fn more_of_a_cheap_kind_of_token_is_no_fall_in_price() {
    let lines = vec![line("output", "a", [10.0; 2], [10.0; 2]), line("cache_read", "a", [0.0, 1000.0], [0.0, 1.0])];
    assert_eq!(parts(&[group([5.0; 2], lines)]), [0.0, 0.0, 1.0, 0.0, 0.0, 0.0]);
}

#[test]
fn losing_the_cache_is_neither_more_tokens_nor_a_higher_price() {
    let lines = vec![line("plain", "a", [20.0, 100.0], [2.0, 10.0]), line("cache_read", "a", [80.0, 0.0], [0.8, 0.0])];
    assert_eq!(parts(&[group([5.0; 2], lines)]), [0.0, 0.0, 0.0, 7.2, 0.0, 0.0]);
}

#[test]
fn a_move_to_a_dearer_model_or_tier_is_no_models_own_price() {
    let moved_to = |other| {
        let lines =
            vec![line("output", "a", [100.0, 0.0], [1.0, 0.0]), line("output", other, [0.0, 100.0], [0.0, 4.0])];
        let causes = explain(&[group([5.0; 2], lines)]);
        assert!(causes.prices.values().all(|price| price.usd == 0.0));
        [causes.model_choice, causes.tiers.values().sum()].map(|usd| (usd * 1e9).round() / 1e9)
    };
    assert_eq!([moved_to("b"), moved_to("a long")], [[3.0, 0.0], [0.0, 3.0]]);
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
            let lines = [("x", "a"), ("x", "a long"), ("x", "b"), ("y", "a"), ("output", "a")]
                .map(|(kind, model)| line(kind, model, draw(tasks), draw(tasks)));
            let itemised = group(tasks, lines.into());
            groups.push(Group { usd: total([itemised.usd, draw(tasks)].into_iter()), ..itemised });
        }
        let expected = change(total(groups.iter().map(|group| group.usd)));
        assert!((parts(&groups).iter().sum::<f64>() - expected).abs() < 1e-7, "seed {seed}");
    }
}
