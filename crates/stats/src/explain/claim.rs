//! What may be claimed of a slice, and the evidence for it.

use super::group::{Group, Spread};
use super::{Condition, Kind, Scale};
use crate::interval::p_value;

/// A group with fewer units says nothing of its mean.
pub(super) const LEAST_UNITS: f64 = 5.0;
/// A slice stands out only if it moved this many times as far as the others' change would have taken it.
const LEAST_LEAD: f64 = 1.5;
/// A value has been replaced when it keeps less than this part of its share.
const REMNANT: f64 = 0.1;
/// A value that grew is named sooner than the one that gave way to it.
const BONUS_FOR_GROWTH: f64 = 1.3;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Sign {
    Rise,
    Fall,
}

impl Sign {
    pub(super) fn of(self, change: f64) -> f64 {
        if self == Self::Rise { change } else { -change }
    }

    pub(super) fn opposite(self) -> Self {
        if self == Self::Rise { Self::Fall } else { Self::Rise }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Claim {
    pub(super) kind: Kind,
    pub(super) context: Option<Condition>,
    pub(super) focus: Condition,
    /// For a mix or a replacement: the values of the focus's dimension whose share moved the other way.
    pub(super) rivals: Vec<u8>,
}

/// Each pair is `[before, after]`.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Groups {
    pub(super) slice: [Group; 2],
    /// The rivals within the context, if the claim has any, and otherwise all other tasks.
    pub(super) others: [Group; 2],
    /// All that the slice's share is taken of, but for the slice.
    pub(super) rest: [Group; 2],
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Evidence {
    /// The weakest of the differences that the claim needs, in standard errors.
    pub(super) z: f64,
    /// The same for all of them together, by which claims are compared.
    strength: f64,
    units: f64,
    pub(super) excess: f64,
}

impl Evidence {
    /// The chance of so much evidence for a claim that is false.
    pub(super) fn chance(&self) -> f64 {
        let both_ways = p_value(self.z, Some(self.units - 1.0)).filter(|_| self.z > 0.0);
        both_ways.map_or(1.0, |chance| chance / 2.0)
    }

    /// About twice the logarithm of the likelihood ratio.
    pub(super) fn merit(&self) -> f64 {
        self.strength.max(0.0).powi(2)
    }
}

impl Claim {
    pub(super) fn evidence(&self, groups: &Groups, spread: Spread, sign: Sign) -> Option<Evidence> {
        weigh(self.kind, groups, spread, sign)
    }
}

/// `None` if the groups are too small for a claim of this kind, or plainly do not fit it.
pub(super) fn weigh(kind: Kind, groups: &Groups, spread: Spread, sign: Sign) -> Option<Evidence> {
    let evidence = match kind {
        Kind::Within => within(groups, spread, sign),
        Kind::Mix => mix(groups, spread, sign),
        Kind::Volume => volume(groups, sign),
        Kind::Replacement => replacement(groups, spread, sign),
    };
    evidence.filter(|evidence| evidence.z.is_finite() && evidence.excess.is_finite())
}

fn has_a_mean(group: &Group) -> bool {
    group.units >= LEAST_UNITS && group.x > 1e-9
}

fn within(Groups { slice, others, .. }: &Groups, spread: Spread, sign: Sign) -> Option<Evidence> {
    if !slice.iter().chain(others).all(has_a_mean) {
        return None;
    }
    let [before, after] = slice.map(|side| side.mean());
    let own_change = sign.of(after - before);
    let own_variance = spread.of_difference([&slice[0], &slice[1]]);
    let others_before = others[0].mean();
    let others_change = others[1].mean() - others_before;
    let others_variance = spread.of_difference([&others[0], &others[1]]);

    // A change that all tasks share may add to each, or multiply it. The slice must stand out either way.
    let sure_change = (sign.of(others_change) - others_variance.sqrt()).max(0.0);
    let mut factors = vec![before / others_before];
    if spread.scale == Scale::Rate {
        factors.push((1.0 - before) / (1.0 - others_before));
    }
    let scaled = factors.into_iter().filter(|factor| factor.is_finite()).map(|factor| factor * sure_change);
    let shared_change = scaled.fold(sign.of(others_change), f64::max);
    if own_change < LEAST_LEAD * shared_change {
        return None;
    }
    let lead = (own_change - shared_change) / (own_variance + others_variance).sqrt();
    let z = lead.min(own_change / own_variance.sqrt());
    let excess = slice[1].y - slice[1].x * slice[0].value()?;
    Some(Evidence { z, strength: z, units: slice[0].units.min(slice[1].units), excess })
}

/// The slice's share on each side, and its growth in standard errors.
fn shares(Groups { slice, rest, .. }: &Groups) -> ([f64; 2], f64) {
    let all = [0, 1].map(|side| slice[side].plus(&rest[side], 1.0));
    let shares = [0, 1].map(|side| slice[side].tasks / all[side].tasks);
    let pooled = (slice[0].tasks + slice[1].tasks) / (all[0].tasks + all[1].tasks);
    let variance = |side: usize| {
        let own = (1.0 - shares[side]).powi(2) * slice[side].squares + shares[side].powi(2) * rest[side].squares;
        own.max(pooled * (1.0 - pooled) * all[side].squares) / all[side].tasks.powi(2)
    };
    (shares, (shares[1] - shares[0]) / (variance(0) + variance(1)).sqrt())
}

/// The slice is set against its rivals only where they ran side by side.
fn mix(groups: &Groups, spread: Spread, sign: Sign) -> Option<Evidence> {
    let Groups { slice, others, rest } = groups;
    let mut precision = 0.0;
    let mut difference = 0.0;
    let mut raw_difference = 0.0;
    let mut units = 0.0;
    for (own, rivals) in slice.iter().zip(others).filter(|(own, rivals)| has_a_mean(own) && has_a_mean(rivals)) {
        let weight = 1.0 / spread.of_difference([own, rivals]);
        precision += weight;
        difference += weight * (own.mean() - rivals.mean());
        raw_difference += weight * (own.value()? - rivals.value()?);
        units += own.units.min(rivals.units);
    }
    let (shares, growth) = shares(groups);
    let differs = sign.of(growth.signum() * difference / precision.sqrt());
    let bonus = if growth > 0.0 { BONUS_FOR_GROWTH } else { 1.0 };
    Some(Evidence {
        z: differs.min(growth.abs()),
        strength: bonus * differs * growth.abs() / differs.hypot(growth),
        units,
        excess: (shares[1] - shares[0]) * (slice[1].x + rest[1].x) * raw_difference / precision,
    })
}

fn volume(groups: &Groups, sign: Sign) -> Option<Evidence> {
    let Groups { slice, rest, .. } = groups;
    let gain = sign.of(slice[1].tasks - slice[0].tasks);
    let beyond_the_rest = sign.of(slice[1].tasks - slice[0].tasks * rest[1].tasks / rest[0].tasks);
    // Tasks that only moved over from the rest are no new work.
    let moved_over = sign.of(rest[0].tasks - rest[1].tasks);
    if gain <= 0.0 || moved_over > gain / 2.0 {
        return None;
    }
    let z = sign.of(shares(groups).1);
    let usual = slice.iter().find(|side| has_a_mean(side))?.value()?;
    let units = slice[0].units + slice[1].units;
    Some(Evidence { z, strength: z, units, excess: sign.of(gain.min(beyond_the_rest)) * usual })
}

fn replacement(Groups { slice, others, .. }: &Groups, spread: Spread, sign: Sign) -> Option<Evidence> {
    let (old, new) = (&others[0], &slice[1]);
    let is_outright = slice[0].tasks < REMNANT * old.tasks && others[1].tasks < REMNANT * new.tasks;
    if !is_outright || !has_a_mean(old) || !has_a_mean(new) {
        return None;
    }
    let z = sign.of(new.mean() - old.mean()) / spread.of_difference([old, new]).sqrt();
    Some(Evidence { z, strength: z, units: old.units.min(new.units), excess: new.y - new.x * old.value()? })
}
