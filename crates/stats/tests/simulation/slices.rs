use rand::Rng;
use rand::distr::weighted::WeightedIndex;
use rand_chacha::ChaCha8Rng;
use tracelake_stats::canary::Verdict;

use crate::canary::{FULL, Outcomes};
use crate::rollout::{Task, Traffic};
use crate::{normal, runs};

const SHARES: [f64; 10] = [0.25, 0.2, 0.15, 0.1, 0.1, 0.07, 0.05, 0.04, 0.025, 0.015];

/// Sessions of about five tasks, which mix ten types and share 30% of their luck.
#[derive(Clone, Copy)]
struct Mixed {
    /// Each type's success, in the baseline and in the candidate.
    success: [[f64; 10]; 2],
    are_slices_judged: bool,
}

const USUAL: [f64; 10] = [0.8, 0.75, 0.7, 0.88, 0.8, 0.6, 0.95, 0.5, 0.92, 0.99];
const HARMLESS: Mixed = Mixed { success: [USUAL; 2], are_slices_judged: true };

impl Traffic for Mixed {
    fn share(&self, _: u64) -> f64 {
        0.1
    }

    fn draw(&self, rng: &mut ChaCha8Rng, is_candidate: bool, _: u64, tasks: &mut Vec<Task>) -> usize {
        let types = WeightedIndex::new(SHARES).unwrap();
        let (session_luck, session_size) = (rng.random::<f64>(), normal(rng));
        let first_type = rng.sample(&types);
        for _ in 0..rng.random_range(1..=9) {
            let own_type = if rng.random_bool(0.5) { first_type } else { rng.sample(&types) };
            let luck = if rng.random_bool(0.3_f64.sqrt()) { session_luck } else { rng.random() };
            let size = 0.3_f64.sqrt() * session_size + 0.7_f64.sqrt() * normal(rng);
            tasks.push(Task {
                success: luck < self.success[usize::from(is_candidate)][own_type],
                cost: (1.25 * size).exp() * if rng.random_bool(0.002) { 30.0 } else { 1.0 },
                latency: Some((0.5 * size + 0.4 * normal(rng)).exp()),
                output: Some((0.8 * size).exp()),
                reasoning: rng.random_range(0.3..0.7),
                slice: self.are_slices_judged.then_some(own_type),
            });
        }
        first_type % 3
    }
}

#[test]
fn ten_slices_neither_roll_back_nor_much_delay_a_harmless_release() {
    let without =
        Outcomes::of("ten types, judged together", FULL, &Mixed { are_slices_judged: false, ..HARMLESS }, runs(60));
    let with = Outcomes::of("ten types, also each alone", FULL, &HARMLESS, runs(60));
    assert!(with.share(Verdict::Rollback) <= 0.05);
    let [before, after] = [without, with].map(|outcomes| outcomes.median_tasks(Verdict::Promote).unwrap() as f64);
    assert!(after <= 1.3 * before, "{after} against {before}");
}

#[test]
fn harm_to_one_slice_is_rolled_back_although_the_whole_is_level() {
    for (name, slice, harmed) in [("a tenth from 0.88 to 0.55", 3, 0.55), ("a fortieth from 0.92 to 0.38", 8, 0.38)] {
        let mut candidate = USUAL;
        candidate[slice] = harmed;
        // The three largest types make up for it.
        for success in &mut candidate[..3] {
            *success += SHARES[slice] * (USUAL[slice] - harmed) / 0.6;
        }
        let outcomes = Outcomes::of(name, FULL, &Mixed { success: [USUAL, candidate], ..HARMLESS }, runs(60));
        assert!(outcomes.share(Verdict::Rollback) >= 0.95, "{name}");
    }
}
