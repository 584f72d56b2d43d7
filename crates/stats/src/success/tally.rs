//! The outcomes of a group of tasks, added up in a way that still shows how alike the tasks of a session are.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::Outcome;
use crate::interval::{Z, student_reach};

/// Past this many entries, sessions are dealt into buckets. Buckets vary as their sessions do, so little is lost.
const MOST_EXACT_ENTRIES: usize = 1024;
const BUCKETS: u64 = 256;
const WORD: usize = size_of::<u64>();

/// Tasks that differ in nothing but their weights, their costs and their sessions.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Class {
    pub(super) outcome: Outcome,
    pub(super) is_priced: bool,
}

/// The count, and the sums of the weights `w` and of `w·usd`.
type Amounts = [f64; 3];
/// The sums of `w²`, `w²·usd` and `w²·usd²`.
type Squares = [f64; 3];

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct ClassSums {
    amounts: Amounts,
    squares: Squares,
    /// Of the tasks that have no session.
    lone_amounts: Amounts,
    lone_squares: Squares,
}

impl ClassSums {
    pub(super) fn count(&self) -> f64 {
        self.amounts[0]
    }

    pub(super) fn weight(&self) -> f64 {
        self.amounts[1]
    }

    pub(super) fn usd(&self) -> f64 {
        self.amounts[2]
    }

    pub(super) fn squared_weight(&self) -> f64 {
        self.squares[0]
    }

    fn parts(&mut self) -> [&mut [f64; 3]; 4] {
        [&mut self.amounts, &mut self.squares, &mut self.lone_amounts, &mut self.lone_squares]
    }
}

/// A task adds `w·(constant + per_usd·usd)` to a sum whose variance is wanted.
#[derive(Debug, Clone, Copy)]
pub(super) struct Influence {
    pub(super) constant: f64,
    pub(super) per_usd: f64,
}

impl Influence {
    pub(super) fn constant(constant: f64) -> Self {
        Self { constant, per_usd: 0.0 }
    }

    fn squared(self, [ww, wwu, wwuu]: Squares) -> f64 {
        self.constant.powi(2) * ww + 2.0 * self.constant * self.per_usd * wwu + self.per_usd.powi(2) * wwuu
    }
}

/// The sum of squared influences, over tasks and over sessions.
#[derive(Debug, Clone, Copy)]
pub(super) struct Spread {
    pub(super) of_tasks: f64,
    of_sessions: f64,
    pub(super) tasks: f64,
    sessions: f64,
    /// The variance of `of_sessions`, which is great if a few sessions make most of it.
    unsteadiness: f64,
}

impl Spread {
    /// How many times sessions multiply this variance. `sizes` is the spread of the same tasks if each had an influence
    /// of one: sessions can do no worse than if all their tasks were alike.
    pub(super) fn clustering(self, sizes: Self) -> f64 {
        let worst = (sizes.of_sessions / sizes.of_tasks).max(1.0);
        if worst < 1.0 + 1e-9 {
            return 1.0;
        }
        // Satterthwaite's degrees of freedom.
        let freedom = (2.0 * self.of_sessions.powi(2) / self.unsteadiness).min(self.sessions - 1.0);
        let Some(reach) = student_reach(1.0, freedom + 1.0) else { return worst };
        let caution = (reach / Z).powi(2);
        if self.is_nothing(sizes) { worst } else { (caution * self.of_sessions / self.of_tasks).clamp(1.0, worst) }
    }

    pub(super) fn is_nothing(self, sizes: Self) -> bool {
        self.of_tasks <= 1e-18 * sizes.of_tasks
    }
}

/// What one class adds up to, in all and in each session or bucket.
#[derive(Debug, Clone, Default)]
struct Members {
    sums: ClassSums,
    sessions: HashMap<u64, Amounts>,
}

impl Members {
    /// Gives the number of entries that it has gained.
    #[inline]
    fn add_to_session(&mut self, session: u64, is_bucketed: bool, amounts: Amounts, sign: f64) -> usize {
        let before = self.sessions.len();
        add_to(self.sessions.entry(if is_bucketed { session % BUCKETS } else { session }).or_default(), amounts, sign);
        self.sessions.len() - before
    }
}

#[derive(Debug, Clone, Default)]
pub struct Tally {
    classes: HashMap<Class, Members>,
    /// Of all the classes' sessions.
    entries: usize,
    is_bucketed: bool,
    /// The first and the last start, in microseconds since 1970.
    pub times: Option<(i64, i64)>,
}

fn add_to(sums: &mut [f64; 3], more: [f64; 3], sign: f64) {
    for (sum, amount) in sums.iter_mut().zip(more) {
        *sum += sign * amount;
    }
}

impl Tally {
    /// `session` is a hash of the session's id.
    pub fn add(&mut self, outcome: Outcome, weight: f64, session: Option<u64>, usd: Option<f64>, start: Option<i64>) {
        let class = Class { outcome, is_priced: usd.is_some() };
        let spend = weight * usd.unwrap_or(0.0);
        let amounts = [1.0, weight, spend];
        let squares = [weight * weight, weight * spend, spend * spend];
        let members = self.classes.entry(class).or_default();
        add_to(&mut members.sums.amounts, amounts, 1.0);
        add_to(&mut members.sums.squares, squares, 1.0);
        if let Some(session) = session {
            self.entries += members.add_to_session(session, self.is_bucketed, amounts, 1.0);
            self.deal_into_buckets_if(self.entries > MOST_EXACT_ENTRIES);
        } else {
            add_to(&mut members.sums.lone_amounts, amounts, 1.0);
            add_to(&mut members.sums.lone_squares, squares, 1.0);
        }
        self.reach(start.zip(start));
    }

    /// For tasks that were added up without their costs and sessions. `weights` are the sums of `w` and of `w²`.
    pub fn add_sums(&mut self, outcome: Outcome, count: f64, weights: [f64; 2], start: Option<i64>) {
        let (amounts, squares) = ([count, weights[0], 0.0], [weights[1], 0.0, 0.0]);
        let sums = &mut self.classes.entry(Class { outcome, is_priced: false }).or_default().sums;
        for (own, more) in sums.parts().into_iter().zip([amounts, squares, amounts, squares]) {
            add_to(own, more, 1.0);
        }
        self.reach(start.zip(start));
    }

    pub fn merge(&mut self, other: &Self) {
        self.combine(other, 1.0);
        self.reach(other.times);
    }

    /// Takes back a tally that was merged into this one. The times stay as they are.
    pub fn remove(&mut self, other: &Self) {
        self.combine(other, -1.0);
        self.classes.retain(|_, members| {
            members.sessions.retain(|_, amounts| amounts[0] > 0.5);
            members.sums.count() > 0.5
        });
        self.count_entries();
        self.is_bucketed &= self.entries > 0;
    }

    pub fn is_empty(&self) -> bool {
        self.classes.is_empty()
    }

    pub fn memory(&self) -> usize {
        // Tables are between half full and full, and asking each would cost as much as adding to it.
        self.classes.capacity() * size_of::<(Class, Members)>() + 2 * self.entries * size_of::<(u64, Amounts)>()
    }

    fn combine(&mut self, other: &Self, sign: f64) {
        self.deal_into_buckets_if(other.is_bucketed);
        for (class, theirs) in &other.classes {
            let own = self.classes.entry(*class).or_default();
            for (own, theirs) in own.sums.parts().into_iter().zip({ theirs.sums }.parts()) {
                add_to(own, *theirs, sign);
            }
            for (session, amounts) in &theirs.sessions {
                self.entries += own.add_to_session(*session, self.is_bucketed, *amounts, sign);
            }
        }
        self.deal_into_buckets_if(self.entries > MOST_EXACT_ENTRIES);
    }

    fn reach(&mut self, times: Option<(i64, i64)>) {
        let Some((first, last)) = times else { return };
        self.times = Some(self.times.map_or((first, last), |own| (own.0.min(first), own.1.max(last))));
    }

    fn count_entries(&mut self) {
        self.entries = self.classes.values().map(|members| members.sessions.len()).sum();
    }

    #[inline]
    fn deal_into_buckets_if(&mut self, is_due: bool) {
        if !is_due || self.is_bucketed {
            return;
        }
        self.is_bucketed = true;
        for members in self.classes.values_mut() {
            for (session, amounts) in std::mem::take(&mut members.sessions) {
                members.add_to_session(session, true, amounts, 1.0);
            }
        }
        self.count_entries();
    }

    /// In a fixed order, so that the same tally always gives the same digits.
    pub(super) fn classes(&self) -> BTreeMap<Class, ClassSums> {
        self.classes.iter().map(|(class, members)| (*class, members.sums)).collect()
    }

    /// Adds up each session's parts, in the order of the sessions.
    fn by_session(&self, mut parts: Vec<(u64, f64)>) -> Vec<f64> {
        if !self.is_bucketed {
            parts.sort_by_key(|(session, _)| *session);
            let sessions = parts.chunk_by(|one, next| one.0 == next.0);
            return sessions.map(|session| session.iter().map(|(_, part)| part).sum()).collect();
        }
        let mut sums = [None; BUCKETS as usize];
        for (bucket, part) in parts {
            *sums[(bucket % BUCKETS) as usize].get_or_insert(0.0) += part;
        }
        sums.into_iter().flatten().collect()
    }

    /// Over the tasks whose class has an influence.
    pub(super) fn spread(&self, influence: impl Fn(Class) -> Option<Influence>) -> Spread {
        let mut spread = Spread { of_tasks: 0.0, of_sessions: 0.0, tasks: 0.0, sessions: 0.0, unsteadiness: 0.0 };
        let mut parts = Vec::with_capacity(self.entries);
        for (class, sums) in self.classes() {
            let Some(influence) = influence(class) else { continue };
            spread.of_tasks += influence.squared(sums.squares).max(0.0);
            spread.of_sessions += influence.squared(sums.lone_squares).max(0.0);
            spread.tasks += sums.count();
            spread.sessions += sums.lone_amounts[0];
            let sessions = self.classes[&class].sessions.iter();
            parts.extend(
                sessions.map(|(id, [_, weight, usd])| (*id, influence.constant * weight + influence.per_usd * usd)),
            );
        }
        let mut total = 0.0;
        let mut squares = 0.0;
        let mut fourths = 0.0;
        for sum in self.by_session(parts) {
            total += sum;
            squares += sum * sum;
            fourths += sum.powi(4);
            spread.sessions += 1.0;
        }
        spread.unsteadiness = (fourths - squares * squares / spread.sessions).max(0.0);
        let buckets = BUCKETS as f64;
        spread.of_sessions +=
            if self.is_bucketed { (squares - total * total / buckets) * buckets / (buckets - 1.0) } else { squares };
        spread
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let (first, last) = self.times.unwrap_or((i64::MAX, i64::MIN));
        let mut words = vec![u64::from(self.is_bucketed), first as u64, last as u64, self.classes.len() as u64];
        let code = |class: &Class| (class.outcome.0 as u64) << 1 | u64::from(class.is_priced);
        for (class, mut sums) in self.classes() {
            words.push(code(&class));
            words.extend(sums.parts().into_iter().flat_map(|part| part.map(f64::to_bits)));
        }
        for (class, members) in &self.classes {
            for (session, amounts) in &members.sessions {
                words.extend([code(class), *session]);
                words.extend(amounts.map(f64::to_bits));
            }
        }
        words.into_iter().map(u64::to_le_bytes).collect::<Vec<_>>().into_flattened()
    }

    /// `None` if the bytes are not from [`Self::to_bytes`].
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let words: Vec<u64> = bytes.as_chunks::<WORD>().0.iter().map(|word| u64::from_le_bytes(*word)).collect();
        let ([is_bucketed, first, last, classes], rest) = words.split_first_chunk()?;
        let (classes, sessions) = rest.split_at_checked(usize::try_from(*classes).ok()?.checked_mul(13)?)?;
        let times = Some((*first as i64, *last as i64)).filter(|(first, last)| first <= last);
        let mut tally = Self { is_bucketed: *is_bucketed == 1, times, ..Self::default() };
        let class = |code: u64| Class { outcome: Outcome((code >> 1) as i64), is_priced: code & 1 == 1 };
        for [code, numbers @ ..] in classes.as_chunks::<13>().0 {
            let mut sums = ClassSums::default();
            for (part, numbers) in sums.parts().into_iter().zip(numbers.as_chunks::<3>().0) {
                *part = numbers.map(f64::from_bits);
            }
            tally.classes.insert(class(*code), Members { sums, ..Members::default() });
        }
        for run in sessions.as_chunks::<5>().0.chunk_by(|one, next| one[0] == next[0]) {
            let entries = run.iter().map(|[_, session, amounts @ ..]| (*session, amounts.map(f64::from_bits)));
            tally.classes.get_mut(&class(run[0][0]))?.sessions.extend(entries);
        }
        tally.count_entries();
        Some(tally)
    }
}
