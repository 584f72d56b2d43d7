//! Lines the two arms up by rollout step and task type, so that neither a ramp nor a harder mix looks like harm.

use std::collections::BTreeMap;

use super::{Cell, Sums};

const LEAST_BASELINE_UNITS: f64 = 10.0;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Stratum {
    pub task_type: Option<usize>,
    /// The step's share of candidate tasks, times the type's share of the step's baseline tasks.
    pub weight: f64,
    pub baseline: Sums,
    pub candidate: Sums,
}

impl Stratum {
    pub(super) fn is_usable(&self) -> bool {
        self.weight > 0.0 && self.baseline.units >= LEAST_BASELINE_UNITS - 1e-9 && self.candidate.units > 0.0
    }
}

/// One arm's part of a stratum: the tasks that set its weight, and the metric's own sums.
#[derive(Clone, Copy, Default)]
struct Arm {
    basis: Sums,
    metric: Sums,
}

impl Arm {
    fn add(&mut self, other: &Self, share: f64) {
        self.basis.add(&other.basis, share);
        self.metric.add(&other.metric, share);
    }
}

/// A release can lose a task's type, by crashing, or invent one. As strata such tasks would get next to no weight,
/// and so count for nothing against it. Instead each arm's are spread over its other types, in proportion.
pub fn stratify(cells: &[Cell], basis: impl Fn(&Cell) -> Sums, metric: impl Fn(&Cell) -> Sums) -> Vec<Stratum> {
    let mut steps: BTreeMap<usize, BTreeMap<Option<usize>, [Arm; 2]>> = BTreeMap::new();
    for cell in cells {
        let arms = steps.entry(cell.step).or_default().entry(cell.task_type).or_default();
        arms[usize::from(cell.is_candidate)].add(&Arm { basis: basis(cell), metric: metric(cell) }, 1.0);
    }
    let candidate_tasks: f64 = cells.iter().filter(|cell| cell.is_candidate).map(|cell| basis(cell).n).sum();
    let mut strata = Vec::new();
    for mut types in steps.into_values().filter(|_| candidate_tasks > 0.0) {
        let mut untyped = [Arm::default(); 2];
        for (_, arms) in
            types.extract_if(.., |task_type, arms| task_type.is_none() || arms[0].basis.units < LEAST_BASELINE_UNITS)
        {
            untyped.iter_mut().zip(&arms).for_each(|(all, arm)| all.add(arm, 1.0));
        }
        let typed_tasks = [0, 1].map(|arm| types.values().map(|arms| arms[arm].basis.n).sum::<f64>());
        let step_share = (typed_tasks[1] + untyped[1].basis.n) / candidate_tasks;
        if types.is_empty() {
            strata.push(Stratum {
                task_type: None,
                weight: step_share,
                baseline: untyped[0].metric,
                candidate: untyped[1].metric,
            });
        }
        for (task_type, mut arms) in types {
            let baseline_share = arms[0].basis.n / typed_tasks[0];
            let candidate_share = if typed_tasks[1] > 0.0 { arms[1].basis.n / typed_tasks[1] } else { baseline_share };
            arms[0].add(&untyped[0], baseline_share);
            arms[1].add(&untyped[1], candidate_share);
            strata.push(Stratum {
                task_type,
                weight: step_share * baseline_share,
                baseline: arms[0].metric,
                candidate: arms[1].metric,
            });
        }
    }
    strata
}
