//! Finds the slices of tasks that account for a change between two sides, such as two weeks or two arms. It shows
//! association only. `docs/explain.md` gives the method and the simulated results.
//!
//! 1. The units are dealt into two halves by their hashes.
//! 2. Each half is searched for its few most promising claims, among all single values and pairs of values.
//! 3. A claim counts only if the other half bears it out, and if both together would be too much for chance among all
//!    the slices that were tried.
//! 4. The best one's tasks are set aside, and the rest are searched again. What is found then must also show in all of them.

mod claim;
mod group;
mod halves;
mod search;

use self::claim::{Claim, Evidence, Sign};
use self::group::Group;
use self::halves::{Halves, Reading};
use self::search::Survey;

/// The chances of a false claim: along the change, against it, about what tasks did, and of a replacement.
const ALPHAS: [f64; 4] = [0.036, 0.005, 0.006, 0.003];
/// The chance that a half bears out any false one of the claims that are put to it.
const HELD_OUT_ALPHA: f64 = 0.05;
/// The same for all the tasks, with those of earlier findings put back.
const IN_ALL_ALPHA: f64 = 0.001;
const MOST_FINDINGS: [usize; 3] = [4, 2, 3];
/// A finding must account for this share of the change, or of what chance could do to the whole.
const LEAST_SHARE: f64 = 0.1;
/// A mix inside a slice is named in its place if it accounts for this share of the slice's change.
const MOST_OF_IT: f64 = 0.7;
const BEYOND_CHANCE: f64 = crate::interval::Z;
/// What a task did often follows from where it ran, so it ranks as if it were this much smaller.
const DISCOUNT_OF_DEEDS: f64 = 0.5;
const EXAMPLES: usize = 3;

/// One task. The metric is `Σ weight·y / Σ weight·x`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Observation {
    pub is_after: bool,
    /// A hash of its session, and one of its own id.
    pub unit: u64,
    pub key: u64,
    pub weight: f64,
    pub x: f64,
    pub y: f64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scale {
    /// A share, from 0 to 1.
    Rate,
    /// An amount for each task or each success.
    Amount,
    /// One amount over another.
    Ratio,
    /// The sum of an amount, which also moves with the number of tasks.
    Total,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// Where tasks come from, such as a customer or a task type.
    Source,
    /// What they are run with, such as a release. It brings no tasks of its own.
    Setting,
    /// What they used, such as a tool.
    Use,
    /// What went wrong in them, such as an error.
    Symptom,
}

impl Role {
    pub fn is_deed(self) -> bool {
        matches!(self, Self::Use | Self::Symptom)
    }
}

#[derive(Debug, Clone)]
pub struct Dimension {
    pub role: Role,
    /// Each task's value. The weightiest values have the lowest codes, and zero stands for none and for the rare ones.
    pub codes: Vec<u8>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Condition {
    pub dimension: usize,
    pub code: u8,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// The slice's own value moved, and more than the rest's.
    Within,
    /// Its share of tasks moved, and it differs from the tasks whose share moved the other way.
    Mix,
    /// It brought more or fewer tasks.
    Volume,
    /// It took another's place outright, so the two never ran side by side.
    Replacement,
}

/// Pairs are `[before, after]`.
#[derive(Debug, Clone, PartialEq)]
pub struct Finding {
    pub kind: Kind,
    /// One or two. In a mix, the last is the one whose share moved.
    pub conditions: Vec<Condition>,
    /// How much more of `y` the later side has for it than it otherwise would.
    pub excess: f64,
    pub tasks: [f64; 2],
    pub values: [Option<f64>; 2],
    /// The metric in the tasks that it was set against: all the others, or in a mix those that gave way to it.
    pub others: [Option<f64>; 2],
    /// The positions of a few of its later tasks, those that lie furthest along its change.
    pub examples: Vec<usize>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Explanation {
    pub tasks: [f64; 2],
    pub values: [Option<f64>; 2],
    /// The whole change, in the unit of a finding's excess.
    pub excess: f64,
    pub is_beyond_chance: bool,
    pub slices_tried: usize,
    /// The largest first, and those that work against the change last.
    pub findings: Vec<Finding>,
}

/// If the whole has not moved beyond chance, the slices that got worse come first.
pub fn explain(tasks: &[Observation], dimensions: Vec<Dimension>, scale: Scale, higher_is_better: bool) -> Explanation {
    let mut halves = Halves::deal(tasks, dimensions, scale);
    let whole = halves.whole();
    let mut explanation = Explanation {
        tasks: whole.map(|side| side.tasks),
        values: whole.map(|side| side.value()),
        ..Default::default()
    };
    if explanation.values.contains(&None) {
        return explanation;
    }
    let (excess, error) = group::excess(&whole, scale);
    explanation.excess = excess;
    explanation.is_beyond_chance = excess.abs() > BEYOND_CHANCE * error;
    let is_rise = if explanation.is_beyond_chance { excess > 0.0 } else { !higher_is_better };
    let along = if is_rise { Sign::Rise } else { Sign::Fall };
    let least_excess = LEAST_SHARE * excess.abs().max(BEYOND_CHANCE * error);

    let mut hunt = Hunt::begin(&mut halves, false, least_excess);
    explanation.slices_tried = hunt.surveys[0].slices();
    let mut claims = hunt.take_best(along, ALPHAS[0], MOST_FINDINGS[0]);
    let replacement = hunt.best(along, ALPHAS[3], |kind| kind == Kind::Replacement);
    let against = hunt.take_best(along.opposite(), ALPHAS[1], MOST_FINDINGS[1]);
    if explanation.is_beyond_chance {
        claims.extend(Hunt::begin(&mut halves, true, least_excess).take_best(along, ALPHAS[2], MOST_FINDINGS[2]));
    }

    let mut ranked: Vec<(f64, Finding)> = Vec::new();
    for claim in &claims {
        let mut finding = describe(&halves, claim, along);
        let mut size = finding.excess.abs();
        if halves.role(claim.focus).is_deed() {
            // One error may only have taken another's place.
            size = size.min(excess.abs());
            finding.excess = along.of(size);
            size *= DISCOUNT_OF_DEEDS;
        }
        ranked.push((size, finding));
    }
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    explanation.findings.extend(ranked.into_iter().map(|(_, finding)| finding));
    explanation.findings.extend(replacement.iter().map(|claim| describe(&halves, claim, along)));
    explanation.findings.extend(against.iter().map(|claim| describe(&halves, claim, along.opposite())));
    explanation
}

/// The search among the tasks that no finding has yet taken.
struct Hunt<'a> {
    halves: &'a mut Halves,
    of_deeds: bool,
    surveys: [Survey; 2],
    least_excess: f64,
}

impl<'a> Hunt<'a> {
    fn begin(halves: &'a mut Halves, of_deeds: bool, least_excess: f64) -> Self {
        halves.restore();
        Self { surveys: [0, 1].map(|half| Survey::of(halves, half, of_deeds)), halves, of_deeds, least_excess }
    }

    fn take_best(&mut self, sign: Sign, alpha: f64, most: usize) -> Vec<Claim> {
        let mut claims = Vec::new();
        while claims.len() < most
            && let Some(claim) = self.best(sign, alpha, |kind| kind != Kind::Replacement)
        {
            self.halves.set_aside(&claim);
            self.surveys = [0, 1].map(|half| Survey::of(self.halves, half, self.of_deeds));
            claims.push(claim);
        }
        claims
    }

    /// Among claims of one kind it is the clearest, and among the kinds the largest.
    fn best(&self, sign: Sign, alpha: f64, is_wanted: fn(Kind) -> bool) -> Option<Claim> {
        let mut confirmed: Vec<(Claim, Evidence)> = Vec::new();
        for (half, survey) in self.surveys.iter().enumerate() {
            let nominees = survey.nominees(sign, is_wanted);
            let level = HELD_OUT_ALPHA / nominees.len() as f64;
            for claim in nominees {
                let weigh = |reading| claim.evidence(&self.halves.groups(&claim, reading), self.halves.spread(), sign);
                if weigh(Reading::Half(1 - half)).is_some_and(|evidence| evidence.chance() < level)
                    && let Some(evidence) = weigh(Reading::Remaining)
                    && evidence.chance() < alpha * survey.part_of_chance(&claim)
                    && sign.of(evidence.excess) > self.least_excess
                    // Setting a slice aside changes the others' shares, which is no finding.
                    && weigh(Reading::All).is_some_and(|all| all.chance() < IN_ALL_ALPHA && sign.of(all.excess) > self.least_excess)
                {
                    confirmed.push((claim, evidence));
                }
            }
        }
        let merit = |(claim, evidence): &&(Claim, Evidence)| evidence.merit() - self.surveys[0].penalty(claim);
        let clearest = [Kind::Replacement, Kind::Volume, Kind::Mix, Kind::Within].into_iter().filter_map(|kind| {
            confirmed.iter().rev().filter(|(claim, _)| claim.kind == kind).max_by(|a, b| merit(a).total_cmp(&merit(b)))
        });
        let (largest, evidence) = clearest.max_by(|a, b| a.1.excess.abs().total_cmp(&b.1.excess.abs()))?;
        // A slice's own value also moves when the mix inside it does, and that is the fuller account.
        let is_fuller = |(claim, inner): &&(Claim, Evidence)| {
            (largest.kind, largest.context) == (Kind::Within, None)
                && (claim.kind, claim.context) == (Kind::Mix, Some(largest.focus))
                && inner.excess.abs() >= MOST_OF_IT * evidence.excess.abs()
        };
        let fuller = confirmed.iter().filter(is_fuller).max_by(|a, b| merit(a).total_cmp(&merit(b)));
        Some(fuller.map_or(largest, |(claim, _)| claim).clone())
    }
}

/// The figures are those of the whole slice, whether or not an earlier finding shares some of its tasks.
fn describe(halves: &Halves, claim: &Claim, sign: Sign) -> Finding {
    let groups = halves.groups(claim, Reading::All);
    Finding {
        kind: claim.kind,
        conditions: claim.context.into_iter().chain([claim.focus]).collect(),
        excess: claim.evidence(&groups, halves.spread(), sign).map_or(0.0, |evidence| evidence.excess),
        tasks: groups.slice.map(|side| side.tasks),
        values: groups.slice.map(|side: Group| side.value()),
        others: groups.others.map(|side| side.value()),
        examples: halves.examples(claim, sign, EXAMPLES),
    }
}
