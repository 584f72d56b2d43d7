//! Plays one rollout: draws units, keeps the sums that the SQL would, and polls the product's own decision.

use rand::Rng;
use rand_chacha::ChaCha8Rng;
use tracelake_stats::canary::{
    Arrivals, Cell, Design, Histogram, RUNAWAY_MARGIN, SUCCESS_MARGIN, Scale, Slice, Sums, Test, Verdict, decide,
    find_steps,
};

const POLL_EVERY: u64 = 20;
const TYPES: usize = 3;
/// Steps are found among at most this many periods, as in the product.
const PERIODS: usize = 256;

#[derive(Clone, Copy, Default)]
pub(crate) struct Task {
    pub(crate) success: bool,
    pub(crate) cost: f64,
    /// Latency and output tokens, where the traffic has them.
    pub(crate) latency: Option<f64>,
    pub(crate) output: Option<f64>,
    pub(crate) reasoning: f64,
    /// Its own type or agent, where those are judged too.
    pub(crate) slice: Option<usize>,
}

pub(crate) trait Traffic {
    /// The candidate's share of units, once it has had this many tasks.
    fn share(&self, candidate_tasks: u64) -> f64;

    /// One unit's tasks, and its type.
    fn draw(&self, rng: &mut ChaCha8Rng, is_candidate: bool, candidate_tasks: u64, tasks: &mut Vec<Task>) -> usize;

    /// The part of a margin that the tasks' outcomes must clear, which is less than all if a judge gave them.
    fn part_of_margin(&self, _: &mut ChaCha8Rng) -> f64 {
        1.0
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Rollout {
    pub(crate) most_tasks: u64,
    /// Tasks before the rollout, which give the caps.
    pub(crate) history: usize,
    /// With `false` no task matures, which leaves only the breaker.
    pub(crate) matures: bool,
}

struct Limits {
    /// For each type: cost, latency and output tokens.
    caps: [[f64; 3]; TYPES],
    design: Design,
}

impl Rollout {
    fn limits(self, traffic: &impl Traffic, rng: &mut ChaCha8Rng) -> Limits {
        let (mut by_type, mut overall) = (<[[Histogram; 3]; TYPES]>::default(), <[Histogram; 3]>::default());
        let (mut tasks, mut count) = (Vec::new(), 0);
        while count < self.history {
            let task_type = traffic.draw(rng, false, 0, &mut tasks);
            for task in tasks.drain(..).inspect(|_| count += 1) {
                for (amount, value) in [Some(task.cost), task.latency, task.output].into_iter().enumerate() {
                    for (histogram, value) in [&mut by_type[task_type][amount], &mut overall[amount]]
                        .into_iter()
                        .zip(value.into_iter().cycle())
                    {
                        histogram.add((100.0 * value.max(1e-9).ln()).ceil() as i64, 1.0, value);
                    }
                }
            }
        }
        let cap = |task_type: usize, amount: usize| {
            by_type[task_type][amount].cap_or(&overall[amount]).unwrap_or(f64::INFINITY)
        };
        let margin = |amount: usize| {
            Histogram::margin(by_type.iter().map(|histograms| &histograms[amount]), &overall[amount], 0.2)
        };
        let rate = |higher_is_better, margin| Test {
            scale: Scale::Rate,
            higher_is_better,
            margin,
            part_to_clear: 1.0,
            least_denominator: 0.0,
            is_optional: false,
            is_sliced: higher_is_better,
        };
        let log = |margin, least_denominator| Test {
            scale: Scale::Log,
            higher_is_better: false,
            margin,
            part_to_clear: 1.0,
            least_denominator,
            is_optional: true,
            is_sliced: false,
        };
        let part_to_clear = traffic.part_of_margin(rng);
        let tests = vec![
            Test { part_to_clear, ..rate(true, SUCCESS_MARGIN) },
            Test { is_sliced: true, ..log(margin(0), 0.0) },
            Test { part_to_clear, ..log(margin(0), 10.0) },
            Test { is_sliced: true, ..log(margin(1), 0.0) },
            log(1.2_f64.ln(), 0.0),
            rate(false, RUNAWAY_MARGIN),
        ];
        let caps = std::array::from_fn(|task_type| std::array::from_fn(|amount| cap(task_type, amount)));
        Limits { caps, design: Design { tests, cost_limit: Some(1.2), shares: Vec::new() } }
    }

    /// The first verdict that is not to wait, and the candidate's tasks by then. Nobody says where the steps are.
    pub(crate) fn play(self, traffic: &impl Traffic, rng: &mut ChaCha8Rng) -> Option<(Verdict, u64)> {
        let Limits { caps, design } = self.limits(traffic, rng);
        let empty: Vec<Cell> = (0..2 * TYPES)
            .map(|index| Cell {
                is_candidate: index >= TYPES,
                task_type: Some(index % TYPES),
                metrics: vec![Sums::default(); 6],
                ..Cell::default()
            })
            .collect();
        let (mut periods, mut period_length, mut units) = (Vec::<(Arrivals, Vec<Cell>)>::new(), 8, 0);
        let (mut starts, mut cells) = (Vec::new(), empty.clone());
        let (mut tasks, mut all_tasks, mut candidate_tasks, mut next_poll) = (Vec::new(), 0.0, 0, 0);
        let mut slices = Vec::<Slice>::new();
        while candidate_tasks < self.most_tasks {
            if units == PERIODS * period_length {
                periods = periods.chunks(2).map(|pair| join(&pair[0], &pair[1])).collect();
                (period_length, starts) = (2 * period_length, vec![usize::MAX]);
            }
            periods.resize_with(units / period_length + 1, || (Arrivals::default(), empty.clone()));
            let is_candidate = rng.random_bool(traffic.share(candidate_tasks));
            let task_type = traffic.draw(rng, is_candidate, candidate_tasks, &mut tasks);
            let (place, (arrivals, period)) =
                (usize::from(is_candidate) * TYPES + task_type, periods.last_mut().unwrap());
            let last_step = cells.len() - empty.len();
            for cell in [&mut period[place], &mut cells[last_step + place]] {
                self.add_unit(cell, &tasks, caps[task_type]);
            }
            tasks.sort_by_key(|task| task.slice);
            for own in tasks.chunk_by(|a, b| a.slice == b.slice) {
                let Some(slice) = own[0].slice else { continue };
                let arms = || Slice { cells: vec![empty[0].clone(), empty[TYPES].clone()] };
                slices.resize_with(slices.len().max(slice + 1), arms);
                self.add_unit(&mut slices[slice].cells[usize::from(is_candidate)], own, caps[task_type]);
            }
            let count = tasks.drain(..).count();
            *(if is_candidate { &mut arrivals.candidate } else { &mut arrivals.baseline }) += count as f64;
            (units, all_tasks, candidate_tasks) =
                (units + 1, all_tasks + count as f64, candidate_tasks + u64::from(is_candidate) * count as u64);
            if candidate_tasks <= next_poll {
                continue;
            }
            next_poll = candidate_tasks + if self.matures { POLL_EVERY - 1 - candidate_tasks % POLL_EVERY } else { 0 };
            let found = find_steps(
                &periods.iter().map(|(arrivals, _)| *arrivals).collect::<Vec<_>>(),
                all_tasks / units as f64,
            );
            if found != starts {
                let bounds: Vec<_> = [0].into_iter().chain(found.iter().copied()).chain([periods.len()]).collect();
                let step = |(step, range): (usize, &[usize])| {
                    let (_, cells) = periods[range[0] + 1..range[1]]
                        .iter()
                        .fold(periods[range[0]].clone(), |sum, period| join(&sum, period));
                    cells.into_iter().map(move |cell| Cell { step, ..cell })
                };
                (cells, starts) = (bounds.windows(2).enumerate().flat_map(step).collect(), found);
            }
            match decide(&design, &cells, &slices).verdict {
                Verdict::Wait => {}
                verdict => return Some((verdict, candidate_tasks)),
            }
        }
        None
    }

    fn add_unit(self, cell: &mut Cell, tasks: &[Task], [cost_cap, latency_cap, output_cap]: [f64; 3]) {
        let sum = |part: &dyn Fn(&Task) -> f64| tasks.iter().map(part).sum::<f64>();
        let (n, successes, cost) =
            (tasks.len() as f64, sum(&|task| f64::from(task.success)), sum(&|task| task.cost.min(cost_cap)));
        cell.started_units += 1.0;
        cell.closed.add_unit(n, n, n - successes);
        if !self.matures {
            return;
        }
        cell.mature.add_unit(n, n, n);
        cell.labelled.add_unit(n, n, n);
        cell.uncapped_cost.add_unit(n, n, sum(&|task| task.cost));
        cell.metrics[0].add_unit(n, n, successes);
        cell.metrics[1].add_unit(n, n, cost);
        cell.metrics[2].add_unit(n, successes, cost);
        cell.metrics[5].add_unit(n, n, sum(&|task| f64::from(task.cost > cost_cap)));
        if tasks[0].latency.is_some() {
            let output = |task: &Task| task.output.unwrap().min(output_cap);
            cell.metrics[3].add_unit(n, n, sum(&|task| task.latency.unwrap().min(latency_cap)));
            cell.metrics[4].add_unit(n, sum(&output), sum(&|task| task.reasoning * output(task)));
        }
    }
}

fn join((a, cells): &(Arrivals, Vec<Cell>), (b, others): &(Arrivals, Vec<Cell>)) -> (Arrivals, Vec<Cell>) {
    let mut cells = cells.clone();
    for (cell, other) in cells.iter_mut().zip(others) {
        cell.started_units += other.started_units;
        let ours = [&mut cell.mature, &mut cell.labelled, &mut cell.uncapped_cost, &mut cell.closed]
            .into_iter()
            .chain(&mut cell.metrics);
        let theirs =
            [&other.mature, &other.labelled, &other.uncapped_cost, &other.closed].into_iter().chain(&other.metrics);
        ours.zip(theirs).for_each(|(ours, theirs)| ours.add(theirs, 1.0));
    }
    (Arrivals { baseline: a.baseline + b.baseline, candidate: a.candidate + b.candidate }, cells)
}
