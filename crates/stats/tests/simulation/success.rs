//! Whether the intervals of the success rate hold the truth, and how wide they are.

use rand::seq::{IndexedRandom, index};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tracelake_stats::interval::wilson;
use tracelake_stats::success::{Bounded, Eras, History, Marks, Sighting, Success, Tally};

use crate::runs;

const MINUTE: i64 = 60_000_000;

#[derive(Clone, Copy)]
pub(crate) struct Task {
    pub(crate) is_success: bool,
    pub(crate) session: Option<u64>,
    pub(crate) marks: Marks,
}

/// Tasks start a minute apart.
pub(crate) struct Lake {
    pub(crate) tasks: Vec<Task>,
    pub(crate) eras: Eras,
}

fn sighting(position: usize, task: &Task) -> Sighting<'static> {
    let start = Some(position as i64 * MINUTE);
    Sighting { start, weight: 1.0, marks: task.marks, judge: "model", ..Sighting::default() }
}

impl Lake {
    pub(crate) fn of(tasks: Vec<Task>) -> Self {
        let mut history = History::default();
        for (position, task) in tasks.iter().enumerate() {
            history.add(&sighting(position, task));
        }
        Self { eras: Eras::of(&history, |_| false, tasks.len() as i64 * MINUTE), tasks }
    }

    /// A failure costs two dollars, and a success one.
    pub(crate) fn tally(&self, is_wanted: impl Fn(usize) -> bool) -> Tally {
        let mut tally = Tally::default();
        let mut outcome_of = self.eras.outcomes();
        for (position, task) in self.tasks.iter().enumerate().filter(|(position, _)| is_wanted(*position)) {
            let seen = sighting(position, task);
            let usd = if task.is_success { 1.0 } else { 2.0 };
            tally.add(outcome_of(&seen), 1.0, task.session, Some(usd), seen.start);
        }
        tally
    }

    fn success(&self, is_wanted: impl Fn(usize) -> bool) -> Success {
        Success::of(&self.tally(is_wanted), &self.eras)
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct World {
    pub(crate) rate: f64,
    pub(crate) sensitivity: f64,
    pub(crate) specificity: f64,
    pub(crate) judged_share: f64,
    /// Sessions of about five tasks, which share 30% of their luck.
    pub(crate) has_sessions: bool,
    /// The share of the failures that end in an error.
    pub(crate) errors: f64,
}

impl World {
    pub(crate) fn verdict(self, rng: &mut ChaCha8Rng, is_success: bool) -> bool {
        rng.random_bool(if is_success { self.sensitivity } else { 1.0 - self.specificity })
    }

    pub(crate) fn tasks(self, rng: &mut ChaCha8Rng, count: usize) -> Vec<Task> {
        let mut tasks = Vec::new();
        while tasks.len() < count {
            let session = self.has_sessions.then(|| rng.random());
            let session_luck: f64 = rng.random();
            for _ in 0..if self.has_sessions { rng.random_range(1..=9) } else { 1 } {
                let luck = if rng.random_bool(0.3_f64.sqrt()) { session_luck } else { rng.random() };
                let is_success = luck < self.rate;
                let ended_in_error = !is_success && rng.random_bool(self.errors);
                let is_judged = !ended_in_error && rng.random_bool(self.judged_share);
                let verdict = is_judged.then(|| self.verdict(rng, is_success));
                tasks.push(Task { is_success, session, marks: Marks { ended_in_error, verdict, ..Marks::default() } });
            }
        }
        tasks.truncate(count);
        tasks
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Reviewed {
    Judged,
    AnyHealthy,
}

pub(crate) fn review(rng: &mut ChaCha8Rng, tasks: &mut [Task], count: usize, reviewed: Reviewed) {
    let is_open = |task: &&mut Task| {
        !task.marks.ended_in_error && (reviewed == Reviewed::AnyHealthy || task.marks.verdict.is_some())
    };
    let mut open: Vec<&mut Task> = tasks.iter_mut().filter(is_open).collect();
    for position in index::sample(rng, open.len(), count) {
        open[position].marks.review = Some(open[position].is_success);
    }
}

/// The half-width of Wilson's interval for the reviews alone, as a share of all tasks.
fn reviews_alone(tasks: &[Task]) -> f64 {
    let reviews: Vec<bool> = tasks.iter().filter_map(|task| task.marks.review).collect();
    let passes = reviews.iter().filter(|passes| **passes).count() as f64;
    let [low, high] = wilson(passes / reviews.len() as f64, reviews.len() as f64).unwrap();
    let healthy = tasks.iter().filter(|task| !task.marks.ended_in_error).count();
    (high - low) / 2.0 * healthy as f64 / tasks.len() as f64
}

#[derive(Default)]
struct Coverage {
    runs: f64,
    held: f64,
    half_widths: f64,
}

impl Coverage {
    fn add(&mut self, Bounded { low, high, .. }: Bounded, truth: f64) {
        self.runs += 1.0;
        self.held += f64::from((low..=high).contains(&truth));
        self.half_widths += (high - low) / 2.0;
    }

    fn share(&self) -> f64 {
        self.held / self.runs
    }

    fn half_width(&self) -> f64 {
        self.half_widths / self.runs
    }

    /// A run of this size may fall short of 93% by chance, so it may miss by three standard errors of 95%.
    fn is_enough(&self) -> bool {
        self.share() >= (0.95 - 3.0 * (0.95 * 0.05 / self.runs).sqrt()).min(0.93)
    }
}

pub(crate) const PLAIN: World =
    World { rate: 0.8, sensitivity: 0.95, specificity: 0.6, judged_share: 0.25, has_sessions: false, errors: 0.1 };

#[test]
fn intervals_hold_the_truth_and_are_no_wider_than_the_reviews_alone() {
    let mut failures = Vec::new();
    let mut all = Coverage::default();
    for (rate, specificity, reviews, has_sessions, reviewed) in grid() {
        let world = World { rate, specificity, has_sessions, ..PLAIN };
        let mut coverage = Coverage::default();
        let mut of_cost = Coverage::default();
        let mut alone = 0.0;
        for seed in 0..runs(200) {
            let rng = &mut ChaCha8Rng::seed_from_u64(seed);
            let mut tasks = world.tasks(rng, 3000);
            review(rng, &mut tasks, reviews, reviewed);
            alone += reviews_alone(&tasks);
            let success = Lake::of(tasks).success(|_| true);
            coverage.add(success.rate.unwrap(), rate);
            all.add(success.rate.unwrap(), rate);
            let bought = success.purchase.unwrap();
            let [low, high] = bought.bounds.unwrap().map(|successes| successes / bought.usd);
            of_cost.add(Bounded { value: 0.0, low, high }, rate / (2.0 - rate));
        }
        let alone = alone / coverage.runs;
        let line = format!(
            "rate {rate}, specificity {specificity}, {reviews} reviews of {reviewed:?}, sessions {has_sessions}: \
             {:.1}% ±{:.1} (reviews alone ±{:.1}), cost per success {:.1}%",
            100.0 * coverage.share(),
            100.0 * coverage.half_width(),
            100.0 * alone,
            100.0 * of_cost.share()
        );
        println!("{line}");
        if !coverage.is_enough() || !of_cost.is_enough() || coverage.half_width() > alone + 0.01 {
            failures.push(line);
        }
    }
    assert!(failures.is_empty(), "{failures:#?}");
    assert!(all.share() >= 0.94, "{}", all.share());
}

fn grid() -> Vec<(f64, f64, usize, bool, Reviewed)> {
    let mut grid = Vec::new();
    for rate in [0.5, 0.8, 0.97] {
        for specificity in [0.4, 0.95] {
            for reviews in [30, 100, 300] {
                for has_sessions in [false, true] {
                    grid.extend(
                        [Reviewed::Judged, Reviewed::AnyHealthy]
                            .map(|reviewed| (rate, specificity, reviews, has_sessions, reviewed)),
                    );
                }
            }
        }
    }
    grid
}

#[test]
fn without_a_judge_or_with_every_task_labelled_sessions_widen_the_interval_enough() {
    for (judged_share, count) in [(1.0, 150), (1.0, 6000), (0.2, 3000)] {
        for rate in [0.5, 0.9] {
            let world = World { rate, sensitivity: 1.0, specificity: 1.0, judged_share, has_sessions: true, ..PLAIN };
            let mut coverage = Coverage::default();
            for seed in 0..runs(300) {
                let tasks = world.tasks(&mut ChaCha8Rng::seed_from_u64(seed), count);
                coverage.add(Lake::of(tasks).success(|_| true).rate.unwrap(), rate);
            }
            println!("{judged_share} of {count} labelled, rate {rate}: {:.1}%", 100.0 * coverage.share());
            assert!(coverage.is_enough() && coverage.share() < 0.99);
        }
    }
}

#[test]
fn a_window_with_few_reviews_borrows_the_agents_and_still_shows_a_fall() {
    for (usual, fallen) in [(0.85, 0.85), (0.85, 0.6), (0.97, 0.97), (0.97, 0.8), (0.5, 0.7)] {
        for (specificity, reviews) in [(0.4, 30), (0.6, 100), (0.95, 100), (0.6, 200)] {
            let mut coverage = Coverage::default();
            for seed in 0..runs(100) {
                let rng = &mut ChaCha8Rng::seed_from_u64(seed);
                let world = World { rate: usual, specificity, judged_share: 0.5, ..PLAIN };
                let mut tasks = world.tasks(rng, 4500);
                tasks.extend(World { rate: fallen, ..world }.tasks(rng, 500));
                review(rng, &mut tasks, reviews, Reviewed::Judged);
                coverage.add(Lake::of(tasks).success(|position| position >= 4500).rate.unwrap(), fallen);
            }
            println!(
                "{usual} to {fallen}, specificity {specificity}, {reviews} reviews: {:.1}% ±{:.1}",
                100.0 * coverage.share(),
                100.0 * coverage.half_width()
            );
            assert!(coverage.is_enough());
        }
    }
}

/// People's and a model's verdicts on the requirements of DevAI's tasks, by that data set's authors.
#[test]
#[ignore = "needs the public data sets"]
fn intervals_hold_on_a_real_judges_verdicts() {
    let path = format!("{}/judges/devai-requirements.csv", std::env::var("TRACELAKE_TEST_PUBLIC").unwrap());
    let file = std::fs::read_to_string(path).unwrap();
    let rows: Vec<Vec<&str>> = file.lines().skip(1).map(|line| line.split(',').collect()).collect();
    assert_eq!(rows.len(), 1098);
    let pair = |row: &Vec<&str>| (row[row.len() - 2] == "1", row[row.len() - 1] == "1");
    let runs_of_tasks: Vec<Vec<(bool, bool)>> =
        rows.chunk_by(|one, next| one[1..3] == next[1..3]).map(|run| run.iter().map(pair).collect()).collect();
    let truth = rows.iter().filter(|row| pair(row).0).count() as f64 / rows.len() as f64;
    for reviews in [30, 100, 300] {
        let mut coverage = Coverage::default();
        let mut uncorrected = Coverage::default();
        let mut alone = 0.0;
        for seed in 0..runs(2000) {
            let rng = &mut ChaCha8Rng::seed_from_u64(seed);
            let mut tasks = Vec::new();
            // One run's requirements resemble each other, as a session's tasks do.
            while tasks.len() < 3000 {
                let session = Some(rng.random());
                tasks.extend(runs_of_tasks.choose(rng).unwrap().iter().map(|&(is_success, verdict)| Task {
                    is_success,
                    session,
                    marks: Marks { verdict: Some(verdict), ..Marks::default() },
                }));
            }
            uncorrected.add(Lake::of(tasks.clone()).success(|_| true).rate.unwrap(), truth);
            review(rng, &mut tasks, reviews, Reviewed::Judged);
            alone += reviews_alone(&tasks);
            coverage.add(Lake::of(tasks).success(|_| true).rate.unwrap(), truth);
        }
        let alone = alone / coverage.runs;
        println!(
            "DevAI, {reviews} reviews: {:.1}% ±{:.1} (reviews alone ±{:.1}; the judge alone {:.1}%)",
            100.0 * coverage.share(),
            100.0 * coverage.half_width(),
            100.0 * alone,
            100.0 * uncorrected.share()
        );
        assert!(coverage.share() >= 0.93 && coverage.half_width() <= alone + 0.005);
    }
}
