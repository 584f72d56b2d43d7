use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tracelake_stats::canary::{SUCCESS_MARGIN, Verdict};
use tracelake_stats::success::Discernment;

use crate::rollout::{Rollout, Task, Traffic};
use crate::success::{Lake, PLAIN, Reviewed, World, review};
use crate::{median, normal, runs};

pub(crate) const FULL: Rollout = Rollout { most_tasks: 10_000, history: 20_000, matures: true };
const BASELINE_MIX: [f64; 3] = [0.5, 0.3, 0.2];

/// Three task types, with log-normal costs of which 0.2% are thirty times larger.
#[derive(Clone, Copy)]
struct Synthetic {
    /// The baseline's and the candidate's, at the baseline's mix.
    success: [f64; 2],
    cost_factor: f64,
    candidate_mix: [f64; 3],
    /// Sessions of about five tasks, which share 30% of their luck.
    has_sessions: bool,
    /// The share goes from 1% to 10% after 100 candidate tasks, just as success falls from 0.88 in both arms.
    ramps: bool,
}

const EQUAL: Synthetic =
    Synthetic { success: [0.8; 2], cost_factor: 1.0, candidate_mix: BASELINE_MIX, has_sessions: false, ramps: false };

impl Traffic for Synthetic {
    fn share(&self, candidate_tasks: u64) -> f64 {
        if self.ramps && candidate_tasks < 100 { 0.01 } else { 0.1 }
    }

    fn draw(&self, rng: &mut ChaCha8Rng, is_candidate: bool, candidate_tasks: u64, tasks: &mut Vec<Task>) -> usize {
        let mix = if is_candidate { self.candidate_mix } else { BASELINE_MIX };
        let choice = rng.random::<f64>();
        let task_type = usize::from(choice > mix[0]) + usize::from(choice > mix[0] + mix[1]);
        let success = if self.ramps && candidate_tasks < 100 { 0.88 } else { self.success[usize::from(is_candidate)] };
        // The types' failure rates average out to the arm's at the baseline's mix.
        let failure = 1.0 - success + success.min(1.0 - success) * [-0.4, 0.0, 1.0][task_type];
        let (size, shared) = if self.has_sessions { (rng.random_range(1..=9), 0.3_f64) } else { (1, 0.0) };
        let (session_luck, session_size) = (rng.random::<f64>(), normal(rng));
        for _ in 0..size {
            let luck = if rng.random_bool(shared.sqrt()) { session_luck } else { rng.random() };
            let size = shared.sqrt() * session_size + (1.0 - shared).sqrt() * normal(rng);
            let factor =
                if rng.random_bool(0.002) { 30.0 } else { 1.0 } * if is_candidate { self.cost_factor } else { 1.0 };
            tasks.push(Task {
                success: luck >= failure,
                cost: factor * ([1.0, 1.25, 1.5][task_type] * size).exp(),
                latency: Some((0.5 * size + 0.4 * normal(rng)).exp()),
                output: Some((0.8 * size).exp()),
                reasoning: rng.random_range(0.3..0.7),
                slice: None,
            });
        }
        task_type
    }
}

pub(crate) struct Outcomes(Vec<Option<(Verdict, u64)>>);

impl Outcomes {
    pub(crate) fn of(name: &str, rollout: Rollout, traffic: &impl Traffic, runs: u64) -> Self {
        let outcomes =
            Self((0..runs).map(|seed| rollout.play(traffic, &mut ChaCha8Rng::seed_from_u64(seed))).collect());
        let described = [Verdict::Rollback, Verdict::Promote].map(|verdict| {
            format!(
                "{verdict:?} {:.1}% (median {:?} tasks)",
                100.0 * outcomes.share(verdict),
                outcomes.median_tasks(verdict)
            )
        });
        println!("{name}, {runs} runs: {}", described.join(", "));
        outcomes
    }

    pub(crate) fn share(&self, wanted: Verdict) -> f64 {
        self.0.iter().flatten().filter(|(verdict, _)| *verdict == wanted).count() as f64 / self.0.len() as f64
    }

    pub(crate) fn median_tasks(&self, wanted: Verdict) -> Option<u64> {
        median(
            self.0
                .iter()
                .map(|outcome| outcome.filter(|(verdict, _)| *verdict == wanted).map(|(_, tasks)| tasks))
                .collect(),
        )
    }

    /// `reference` is the median in the method's own simulation.
    #[track_caller]
    fn assert_as_quick_as(&self, verdict: Verdict, reference: u64) {
        assert!(
            self.median_tasks(verdict).is_some_and(|tasks| tasks as f64 <= 1.25 * reference as f64),
            "reference {reference}"
        );
    }
}

#[test]
fn harmless_releases_are_seldom_rolled_back() {
    for (name, traffic, tasks_to_promote) in [
        ("equal arms", EQUAL, Some(1940)),
        ("a harder task mix", Synthetic { candidate_mix: [0.2, 0.3, 0.5], ..EQUAL }, None),
        ("correlated sessions", Synthetic { has_sessions: true, ..EQUAL }, Some(3920)),
        ("a ramp", Synthetic { ramps: true, ..EQUAL }, Some(1800)),
    ] {
        let outcomes = Outcomes::of(name, FULL, &traffic, runs(60));
        assert!(outcomes.share(Verdict::Rollback) <= 0.05, "{name}");
        tasks_to_promote.into_iter().for_each(|tasks| outcomes.assert_as_quick_as(Verdict::Promote, tasks));
    }
}

#[test]
fn releases_at_a_margin_are_seldom_promoted() {
    for (name, traffic) in [
        ("success at its margin", Synthetic { success: [0.8, 0.75], ..EQUAL }),
        ("the same with an easier mix", Synthetic { success: [0.8, 0.75], candidate_mix: [0.7, 0.2, 0.1], ..EQUAL }),
        ("cost at its margin", Synthetic { cost_factor: 1.2, ..EQUAL }),
    ] {
        assert!(Outcomes::of(name, FULL, &traffic, runs(60)).share(Verdict::Promote) <= 0.05, "{name}");
    }
}

#[test]
fn harmful_releases_are_rolled_back_soon() {
    for (name, traffic, tasks) in [
        ("success 0.80 to 0.70", Synthetic { success: [0.8, 0.7], ..EQUAL }, 260),
        ("success 0.80 to 0.75", Synthetic { success: [0.8, 0.75], ..EQUAL }, 780),
        ("success 0.99 to 0.95", Synthetic { success: [0.99, 0.95], ..EQUAL }, 220),
        ("cost x1.3", Synthetic { cost_factor: 1.3, ..EQUAL }, 1160),
        ("cost x2", Synthetic { cost_factor: 2.0, ..EQUAL }, 280),
    ] {
        Outcomes::of(name, FULL, &traffic, runs(60)).assert_as_quick_as(Verdict::Rollback, tasks);
    }
}

#[test]
fn the_breaker_needs_a_few_dozen_tasks_and_spares_hard_work() {
    let young = Rollout { most_tasks: 500, history: 0, matures: false };
    for success in [0.05, 0.3] {
        let outcomes = Outcomes::of(
            &format!("breaker, success 0.80 to {success}"),
            young,
            &Synthetic { success: [0.8, success], ..EQUAL },
            runs(60),
        );
        assert!(outcomes.median_tasks(Verdict::Rollback).is_some_and(|tasks| tasks <= 36));
    }
    let hard =
        Outcomes::of("breaker, success 0.30 in both", young, &Synthetic { success: [0.3; 2], ..EQUAL }, runs(60));
    assert!(hard.share(Verdict::Rollback) <= 0.05 / 7.0);
}

/// Every task has the verdict of a judge that errs, and people have reviewed 100 of the baseline's.
struct Judged(Synthetic);

impl Traffic for Judged {
    fn share(&self, _: u64) -> f64 {
        0.5
    }

    fn draw(&self, rng: &mut ChaCha8Rng, is_candidate: bool, candidate_tasks: u64, tasks: &mut Vec<Task>) -> usize {
        let task_type = self.0.draw(rng, is_candidate, candidate_tasks, tasks);
        for task in tasks {
            task.success = PLAIN.verdict(rng, task.success);
        }
        task_type
    }

    fn part_of_margin(&self, rng: &mut ChaCha8Rng) -> f64 {
        let mut tasks = World { rate: self.0.success[0], judged_share: 1.0, errors: 0.0, ..PLAIN }.tasks(rng, 2000);
        review(rng, &mut tasks, 100, Reviewed::Judged);
        let lake = Lake::of(tasks);
        Discernment::of(&lake.tally(|_| true), &lake.eras, SUCCESS_MARGIN).least_of_margin
    }
}

#[test]
fn the_error_rates_hold_under_a_judge_that_errs() {
    let long = Rollout { most_tasks: 20_000, ..FULL };
    for [usual, at_margin] in [[0.8, 0.75], [0.95, 0.9206]] {
        let play = |name: &str, success, runs| {
            let name = format!("judged, {name}, from {usual}");
            Outcomes::of(&name, long, &Judged(Synthetic { success, ..EQUAL }), runs)
        };
        let harmless = play("equal arms", [usual; 2], runs(60));
        // Fewer than some hundreds of runs may pass 5% by chance, by up to two standard errors.
        let chance = if runs(60) < 300 { 2.0 * (0.05 * 0.95 / runs(60) as f64).sqrt() } else { 0.0 };
        assert!(harmless.share(Verdict::Rollback) <= 0.05 + chance);
        assert!(usual > 0.9 || harmless.share(Verdict::Promote) >= 0.7);
        assert!(play("at the margin", [usual, at_margin], runs(20)).share(Verdict::Promote) <= 0.05);
    }
}

/// Two runs of a benchmark, drawn from with replacement.
struct Resampled([Vec<Task>; 2]);

impl Traffic for Resampled {
    fn share(&self, _: u64) -> f64 {
        0.1
    }

    fn draw(&self, rng: &mut ChaCha8Rng, is_candidate: bool, _: u64, tasks: &mut Vec<Task>) -> usize {
        tasks.extend(self.0[usize::from(is_candidate)].choose(rng));
        0
    }
}

#[test]
#[ignore = "needs the public data sets"]
fn the_error_rates_hold_on_real_outcomes() {
    let path = format!("{}/task-logs/swebench-verified-bash-only.csv", std::env::var("TRACELAKE_TEST_PUBLIC").unwrap());
    let log = std::fs::read_to_string(path).unwrap();
    let run = |folder: &str| {
        let task = |line: &str| {
            let cells: Vec<_> = line.rsplit(',').collect();
            Task { success: cells[2] == "true", cost: cells[1].parse().unwrap(), ..Task::default() }
        };
        let tasks: Vec<_> =
            log.lines().filter(|line| line.split(',').next().unwrap().ends_with(folder)).map(task).collect();
        assert_eq!(tasks.len(), 500);
        tasks
    };
    // With no history, the caps come from the baseline's first tasks.
    let rollout = Rollout { history: 200, ..FULL };
    let same = Outcomes::of("GPT-5 against itself", rollout, &Resampled([run("_gpt-5"), run("_gpt-5")]), runs(200));
    assert!(same.share(Verdict::Rollback) <= 0.05);
    let worse = Resampled([run("claude-opus-4-5-20251101"), run("o3-2025-04-16")]);
    assert_eq!(Outcomes::of("o3 against Claude Opus 4.5", rollout, &worse, runs(200)).share(Verdict::Rollback), 1.0);
}
