//! The tasks, dealt into two halves by their units, and the exact sums of any slice of them.

use super::claim::{Claim, Groups, Sign};
use super::group::{Group, Spread};
use super::{Condition, Dimension, Kind, Observation, Role, Scale};

pub(super) struct Task {
    unit: u64,
    pub(super) weight: f64,
    pub(super) x: f64,
    pub(super) y: f64,
    pub(super) tamed: f64,
    /// Its place in what the caller gave.
    position: u32,
    pub(super) is_set_aside: bool,
}

/// One side of one half, in the order of its units' hashes. So any first part of it is a fair sample.
#[derive(Default)]
pub(super) struct Block {
    pub(super) tasks: Vec<Task>,
    /// For each dimension, each task's value.
    pub(super) codes: Vec<Vec<u8>>,
}

impl Block {
    fn meets(&self, row: usize, condition: Condition) -> bool {
        self.codes[condition.dimension][row] == condition.code
    }

    fn is_in_slice(&self, row: usize, claim: &Claim) -> bool {
        self.meets(row, claim.focus) && claim.context.is_none_or(|context| self.meets(row, context))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reading {
    /// The tasks of one half that are not set aside.
    Half(usize),
    /// Those of both.
    Remaining,
    All,
}

pub(super) struct Halves {
    /// By half and then by side.
    pub(super) blocks: [[Block; 2]; 2],
    pub(super) roles: Vec<Role>,
    pub(super) scale: Scale,
}

impl Halves {
    pub(super) fn deal(tasks: &[Observation], dimensions: Vec<Dimension>, scale: Scale) -> Self {
        let mut order: Vec<(u64, u64, u32)> =
            tasks.iter().zip(0..).map(|(task, row)| (task.unit, task.key, row)).collect();
        order.sort_unstable();
        let mut blocks = <[[Block; 2]; 2]>::default();
        for (unit, _, position) in order {
            let Observation { is_after, weight, x, y, .. } = tasks[position as usize];
            // The root keeps a rise by a common factor common, and a few enormous tasks from deciding a test.
            let tamed = if matches!(scale, Scale::Amount | Scale::Total) { y.abs().sqrt().copysign(y) } else { y };
            let block = &mut blocks[(unit & 1) as usize][usize::from(is_after)];
            block.tasks.push(Task { unit, weight, x, y, tamed, position, is_set_aside: false });
        }
        let mut roles = Vec::new();
        for Dimension { role, codes } in dimensions {
            roles.push(role);
            for block in blocks.as_flattened_mut() {
                block.codes.push(block.tasks.iter().map(|task| codes[task.position as usize]).collect());
            }
        }
        Self { blocks, roles, scale }
    }

    pub(super) fn role(&self, condition: Condition) -> Role {
        self.roles[condition.dimension]
    }

    pub(super) fn spread(&self) -> Spread {
        Spread { scale: self.scale, relative: 0.0 }
    }

    /// A mix goes with its whole context, or the rivals that were left would unbalance the rest.
    pub(super) fn set_aside(&mut self, claim: &Claim) {
        let context = claim.context.filter(|_| claim.kind == Kind::Mix);
        for block in self.blocks.as_flattened_mut() {
            for row in 0..block.tasks.len() {
                let is_taken =
                    context.map_or_else(|| block.is_in_slice(row, claim), |context| block.meets(row, context));
                block.tasks[row].is_set_aside |= is_taken;
            }
        }
    }

    pub(super) fn restore(&mut self) {
        for task in self.blocks.as_flattened_mut().iter_mut().flat_map(|block| &mut block.tasks) {
            task.is_set_aside = false;
        }
    }

    pub(super) fn whole(&self) -> [Group; 2] {
        [0, 1].map(|side| self.sum(side, Reading::All, |_, _| [true])[0])
    }

    pub(super) fn groups(&self, claim: &Claim, reading: Reading) -> Groups {
        let mut is_rival = [claim.rivals.is_empty(); 256];
        for code in &claim.rivals {
            is_rival[usize::from(*code)] = true;
        }
        let place = |block: &Block, row: usize| {
            let is_in_slice = block.is_in_slice(row, claim);
            let is_compared = claim.rivals.is_empty() || claim.context.is_none_or(|context| block.meets(row, context));
            let is_in_rest = is_compared && !is_in_slice;
            [is_in_slice, is_in_rest && is_rival[usize::from(block.codes[claim.focus.dimension][row])], is_in_rest]
        };
        let sides = [0, 1].map(|side| self.sum(side, reading, place));
        let [slice, others, rest] = [0, 1, 2].map(|group| sides.map(|groups| groups[group]));
        Groups { slice, others, rest }
    }

    /// `place` says which of the groups a task is in.
    fn sum<const N: usize>(
        &self,
        side: usize,
        reading: Reading,
        place: impl Fn(&Block, usize) -> [bool; N],
    ) -> [Group; N] {
        let mut sums = [UnitSums::default(); N];
        for half in (0..2).filter(|half| reading != Reading::Half(1 - half)) {
            let block = &self.blocks[half][side];
            for (row, task) in block.tasks.iter().enumerate() {
                if reading == Reading::All || !task.is_set_aside {
                    for (sums, _) in sums.iter_mut().zip(place(block, row)).filter(|(_, is_in)| *is_in) {
                        sums.add(task);
                    }
                }
            }
        }
        sums.map(UnitSums::finish)
    }

    pub(super) fn examples(&self, claim: &Claim, sign: Sign, count: usize) -> Vec<usize> {
        let mut tasks = Vec::new();
        for [_, block] in &self.blocks {
            let own = block.tasks.iter().enumerate().filter(|(row, _)| block.is_in_slice(*row, claim));
            tasks.extend(own.map(|(_, task)| task));
        }
        tasks.sort_by(|a, b| sign.of(b.y).total_cmp(&sign.of(a.y)));
        tasks.iter().take(count).map(|task| task.position as usize).collect()
    }
}

/// Adds tasks up unit by unit, since the tasks of a session resemble each other.
#[derive(Clone, Copy, Default)]
struct UnitSums {
    group: Group,
    unit: u64,
    /// The present unit's weight, `x`, `y` and tamed `y`.
    open: [f64; 4],
    xx: f64,
    /// Of `y` and of tamed `y`: the sum of the units' squares, and of their products with `x`.
    products: [[f64; 2]; 2],
}

impl UnitSums {
    fn add(&mut self, task: &Task) {
        if task.unit != self.unit {
            self.close_unit();
            self.unit = task.unit;
        }
        self.group.task_squares += task.weight * task.weight;
        for (sum, value) in self.open.iter_mut().zip([1.0, task.x, task.y, task.tamed]) {
            *sum += task.weight * value;
        }
    }

    fn close_unit(&mut self) {
        let [tasks, x, y, tamed] = std::mem::take(&mut self.open);
        let unit =
            Group { units: f64::from(tasks > 0.0), tasks, squares: tasks * tasks, x, y, tamed, ..Group::default() };
        self.group = self.group.plus(&unit, 1.0);
        self.xx += x * x;
        for ([squares, with_x], value) in self.products.iter_mut().zip([y, tamed]) {
            *squares += value * value;
            *with_x += value * x;
        }
    }

    fn finish(mut self) -> Group {
        self.close_unit();
        let Self { group, xx, products, .. } = self;
        let variance = |[squares, with_x]: [f64; 2], sum: f64| {
            let mean = sum / group.x;
            let residuals = (squares - 2.0 * mean * with_x + mean * mean * xx).max(0.0);
            residuals / (group.x * group.x) * group.units / (group.units - 1.0).max(1.0)
        };
        Group {
            variance: variance(products[1], group.tamed),
            raw_variance: variance(products[0], group.y),
            total_variance: products[0][0],
            ..group
        }
    }
}
