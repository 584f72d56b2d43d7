//! Searches one half for the claims that are worth putting to the other. It takes tasks to be independent, which is quick,
//! and only decides what gets tested.

use super::claim::{Claim, Evidence, Groups, LEAST_UNITS, Sign, weigh};
use super::group::{Group, Spread};
use super::halves::{Block, Halves};
use super::{Condition, Kind, Role, Scale};

/// Only so many of a dimension's values are paired with another's.
const PAIRED_VALUES: usize = 32;
/// A side is searched up to this many tasks times tables, and at least this many tasks.
const MOST_WORK: usize = 25_000_000;
const FEWEST_TASKS: usize = 30_000;
/// For a single value and for a pair: the evidence that makes a nominee, and how many of one kind there may be.
const LEAST_Z: [f64; 2] = [2.3, 3.3];
const MOST_NOMINEES: [usize; 2] = [1, 2];
/// The rivals of a value are the fewest that account for this much of the opposite move in shares.
const RIVALS_PART: f64 = 0.7;

type Sides = [Group; 2];

/// The sums of each value of a dimension, or of each pair of two dimensions' values.
struct Table {
    context: Option<usize>,
    focus: usize,
    /// By the context's code and then the focus's.
    cells: Vec<Vec<Sides>>,
}

pub(super) struct Survey {
    tables: Vec<Table>,
    whole: Sides,
    roles: Vec<Role>,
    spread: Spread,
    /// How many single values, and how many pairs, have tasks enough to be tried.
    tried: [usize; 2],
}

fn added<'a>(cells: impl IntoIterator<Item = &'a Sides>) -> Sides {
    cells.into_iter().fold(Sides::default(), |sum, cell| [0, 1].map(|side| sum[side].plus(&cell[side], 1.0)))
}

fn without(all: &Sides, part: &Sides) -> Sides {
    [0, 1].map(|side| all[side].plus(&part[side], -1.0))
}

/// Each task's count, weight, squared weight, `x` and tamed `y`.
fn terms(block: &Block, most: usize) -> Vec<[f64; 5]> {
    let of = |task: &super::halves::Task| {
        let weight = if task.is_set_aside { 0.0 } else { task.weight };
        [f64::from(weight > 0.0), weight, weight * weight, weight * task.x, weight * task.tamed]
    };
    block.tasks.iter().take(most).map(of).collect()
}

/// `cell_of` gives each task's cell among that many. The sums are then `factor` times as large.
fn tabulate(terms: &[[f64; 5]], cells: usize, cell_of: impl Iterator<Item = usize>, factor: f64) -> Vec<Group> {
    let mut sums = vec![[0.0; 5]; cells];
    for (term, cell) in terms.iter().zip(cell_of) {
        for (sum, value) in sums[cell].iter_mut().zip(term) {
            *sum += value;
        }
    }
    let group = |[units, tasks, squares, x, tamed]: [f64; 5]| {
        let [tasks, x, tamed] = [tasks, x, tamed].map(|sum| factor * sum);
        let squares = factor * factor * squares;
        Group { units, tasks, squares, task_squares: squares, x, y: tamed, tamed, ..Group::default() }
    };
    sums.into_iter().map(group).collect()
}

impl Survey {
    pub(super) fn of(halves: &Halves, half: usize, of_deeds: bool) -> Self {
        let blocks = &halves.blocks[half];
        let searched: Vec<usize> =
            (0..halves.roles.len()).filter(|index| halves.roles[*index].is_deed() == of_deeds).collect();
        let mut shapes: Vec<(Option<usize>, usize)> = searched.iter().map(|focus| (None, *focus)).collect();
        for (position, context) in searched.iter().enumerate().filter(|_| !of_deeds) {
            shapes.extend(searched[position + 1..].iter().map(|focus| (Some(*context), *focus)));
        }
        let most = (MOST_WORK / shapes.len().max(1)).max(FEWEST_TASKS);
        let terms = blocks.each_ref().map(|block| terms(block, most));
        let factors = [0, 1].map(|side| blocks[side].tasks.len() as f64 / terms[side].len().max(1) as f64);
        let values = |dimension: usize| {
            let highest = blocks.iter().filter_map(|block| block.codes[dimension].iter().copied().max()).max();
            usize::from(highest.unwrap_or(0)) + 1
        };
        let counts: Vec<usize> = (0..halves.roles.len()).map(values).collect();

        let mut survey = Self {
            tables: Vec::new(),
            whole: [0, 1].map(|side| tabulate(&terms[side], 1, std::iter::repeat(0), factors[side])[0]),
            roles: halves.roles.clone(),
            spread: Spread { scale: halves.scale, relative: relative_variance(&terms) },
            tried: [0; 2],
        };
        for (context, focus) in shapes {
            let most_values = if context.is_some() { PAIRED_VALUES } else { usize::MAX };
            let (rows, columns) =
                (context.map_or(1, |context| counts[context].min(most_values)), counts[focus].min(most_values));
            let [before, after] = [0, 1].map(|side| {
                let among = |code: &u8, count: usize| if usize::from(*code) < count { usize::from(*code) } else { 0 };
                let codes = &blocks[side].codes;
                let cells = codes[context.unwrap_or(focus)].iter().zip(&codes[focus]);
                let cells = cells.map(|(row, column)| among(row, rows) * columns + among(column, columns));
                tabulate(&terms[side], rows * columns, cells, factors[side])
            });
            let cells: Vec<Sides> = before.into_iter().zip(after).map(Sides::from).collect();
            survey.add(Table { context, focus, cells: cells.chunks(columns).map(<[Sides]>::to_vec).collect() });
        }
        survey
    }

    fn add(&mut self, table: Table) {
        let named = table.cells.iter().skip(usize::from(table.context.is_some())).flat_map(|row| &row[1..]);
        let tried = named.filter(|cell| cell.iter().any(|side| side.units >= LEAST_UNITS)).count();
        self.tried[usize::from(table.context.is_some())] += tried;
        // A mix has its own tests for each order of the two dimensions.
        let turned = table.context.map(|context| Table {
            context: Some(table.focus),
            focus: context,
            cells: (0..table.cells[0].len())
                .map(|column| table.cells.iter().map(|row| row[column]).collect())
                .collect(),
        });
        self.tables.push(table);
        self.tables.extend(turned);
    }

    pub(super) fn slices(&self) -> usize {
        self.tried.iter().sum()
    }

    /// Single values and pairs each share half of the chance of a false claim.
    pub(super) fn part_of_chance(&self, claim: &Claim) -> f64 {
        0.5 / self.tried[usize::from(claim.context.is_some())].max(1) as f64
    }

    /// There are far more pairs than single values, so chance favours them by about this much merit.
    pub(super) fn penalty(&self, claim: &Claim) -> f64 {
        let [singles, pairs] = self.tried.map(|count| count.max(1) as f64);
        if claim.context.is_some() { 2.0 * (pairs / singles).max(10.0).ln() } else { 0.0 }
    }

    pub(super) fn nominees(&self, sign: Sign, is_wanted: fn(Kind) -> bool) -> Vec<Claim> {
        let mut nominees = Vec::new();
        for kind in
            [Kind::Within, Kind::Mix, Kind::Volume, Kind::Replacement].into_iter().filter(|kind| is_wanted(*kind))
        {
            for is_pair in [false, true] {
                let mut found = Vec::new();
                for table in
                    self.tables.iter().filter(|table| table.context.is_some() == is_pair && self.allows(table, kind))
                {
                    self.search(table, kind, sign, &mut found);
                }
                found.sort_by(|a, b| b.1.merit().total_cmp(&a.1.merit()));
                nominees.extend(found.into_iter().take(MOST_NOMINEES[usize::from(is_pair)]).map(|(claim, _)| claim));
            }
        }
        nominees
    }

    fn allows(&self, table: &Table, kind: Kind) -> bool {
        let role = self.roles[table.focus];
        match kind {
            Kind::Within => role != Role::Symptom && table.context.is_none_or(|context| context < table.focus),
            Kind::Mix => true,
            Kind::Volume => self.spread.scale == Scale::Total && role == Role::Source && table.context.is_none(),
            Kind::Replacement => table.context.is_none(),
        }
    }

    fn search(&self, table: &Table, kind: Kind, sign: Sign, found: &mut Vec<(Claim, Evidence)>) {
        let is_pair = table.context.is_some();
        for (row, cells) in table.cells.iter().enumerate().skip(usize::from(is_pair)) {
            let has_rivals = matches!(kind, Kind::Mix | Kind::Replacement);
            let all = if has_rivals { added(cells) } else { self.whole };
            let growth: Vec<f64> =
                cells.iter().map(|cell| cell[1].tasks / all[1].tasks - cell[0].tasks / all[0].tasks).collect();
            let movers = [-1.0, 1.0].map(|way| if has_rivals { leading(&growth, way) } else { Vec::new() });
            let their_sums = movers.each_ref().map(|codes| added(codes.iter().map(|code| &cells[usize::from(*code)])));
            for (code, slice) in cells.iter().enumerate().skip(1) {
                let way = usize::from(growth[code] < 0.0);
                let rest = without(&all, slice);
                let groups = Groups { slice: *slice, others: if has_rivals { their_sums[way] } else { rest }, rest };
                let evidence = weigh(kind, &groups, self.spread, sign);
                if let Some(evidence) = evidence.filter(|evidence| evidence.z > LEAST_Z[usize::from(is_pair)]) {
                    let context = table.context.map(|dimension| Condition { dimension, code: row as u8 });
                    let focus = Condition { dimension: table.focus, code: code as u8 };
                    found.push((Claim { kind, context, focus, rivals: movers[way].clone() }, evidence));
                }
            }
        }
    }
}

/// The codes whose shares moved furthest in one way.
fn leading(growth: &[f64], way: f64) -> Vec<u8> {
    let mut moves: Vec<(u8, f64)> = (0..=u8::MAX).zip(growth).map(|(code, growth)| (code, way * growth)).collect();
    moves.retain(|(_, size)| *size > 0.0);
    moves.sort_by(|a, b| b.1.total_cmp(&a.1));
    let mut left = RIVALS_PART * moves.iter().map(|(_, size)| size).sum::<f64>();
    let mut codes = Vec::new();
    for (code, size) in moves {
        if left > 0.0 {
            codes.push(code);
        }
        left -= size;
    }
    codes
}

/// A task's variance over the square of the mean, on both sides together.
fn relative_variance(sides: &[Vec<[f64; 5]>; 2]) -> f64 {
    let mut residuals = 0.0;
    let mut expected = 0.0;
    for terms in sides {
        let sum = |index: usize| terms.iter().map(|term| term[index]).sum::<f64>();
        let mean = sum(4) / sum(3);
        residuals += terms.iter().map(|[.., x, tamed]| (tamed - mean * x).powi(2)).sum::<f64>();
        expected += sum(2) * (sum(4) / sum(1)).powi(2);
    }
    Some(residuals / expected).filter(|ratio| ratio.is_finite()).unwrap_or(1.0)
}
