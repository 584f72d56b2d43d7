//! The spans of the traces that have not closed, so that a new span costs no reading, and seldom an assembly.
//!
//! A trace is assembled at once when it may have closed. Until then its row in `tasks` is published again as often as a
//! round can afford, which on most lakes is at once, and always within a limit. The stored spans are the log: a trace
//! that is dropped from here, or lost in a restart, is gathered from its files again.

use std::collections::VecDeque;
use std::time::Duration;

use arrow::array::{Array, AsArray, RecordBatch};
use foldhash::HashMap;
use tracelake_model::{Span, Time};
use tracelake_store::shard::{Key, keys_in};

use super::RefreshSettings;
use super::held::{Gathered, Held, Place, ROWS_AT_A_TIME, Rows};
use crate::error::Result;
use crate::find::Keys;

/// The longest that a new trace waits for its first row, and that a row waits for its trace's newer spans.
const LONGEST_WAITS: [Duration; 2] = [Duration::from_secs(2), Duration::from_secs(30)];
/// A trace that has gained this many spans, and half as many as it had, does not wait.
const NOTABLE_GROWTH: usize = 16;
/// For this many spans that come, a round may assemble one more to keep rows fresh.
const SPANS_PER_ALLOWANCE: usize = 8;

struct OpenTrace {
    places: Vec<Place>,
    /// How many of them its row shows.
    published: usize,
    /// The round since which it has waited, if it does.
    waits_since: Option<u64>,
    last_round: u64,
}

/// It counts only while its trace has waited since that round.
struct Waiting {
    key: Key,
    round: u64,
    since: Time,
    /// The version of `spans` after which the spans that wait came.
    cursor: i64,
}

/// None of its traces has a closed task, or calls.
#[derive(Default)]
pub(super) struct OpenTraces {
    held: Held,
    traces: HashMap<Key, OpenTrace>,
    rows: usize,
    /// The traces without a row, and those with one, each in the order that they began to wait.
    queues: [VecDeque<Waiting>; 2],
    /// The spans that may yet be assembled ahead of their time. A long trace leaves a debt.
    allowance: i64,
    is_crowded: bool,
    round: u64,
}

/// Whether each span could be the top of its trace. The assembler decides whether it is.
fn tops_in(batch: &RecordBatch) -> impl Fn(usize) -> bool {
    let parents = batch.column_by_name("parent_span_id");
    let flags = ["is_marked_root", "parent_is_remote"].map(|name| batch.column_by_name(name)?.as_boolean_opt());
    move |row| {
        parents.is_none_or(|parents| parents.is_null(row))
            || flags.iter().flatten().any(|flags| flags.is_valid(row) && flags.value(row))
    }
}

impl OpenTraces {
    pub(super) fn has(&self, key: Key) -> bool {
        self.traces.contains_key(&key)
    }

    pub(super) fn has_waiting(&self) -> bool {
        self.queues.iter().any(|queue| !queue.is_empty())
    }

    /// The version of `spans` from which a successor must read again, if any spans wait.
    pub(super) fn replay(&self) -> Option<i64> {
        self.queues.iter().filter_map(|queue| Some(queue.front()?.cursor)).min()
    }

    pub(super) fn begin_round(&mut self, settings: &RefreshSettings) {
        self.round += 1;
        self.allowance = self.allowance.min(0) + settings.spans_published_in_a_round as i64;
    }

    /// Takes the spans of the traces that it has, and of those that are `new`. The spans came after `cursor`. The traces
    /// that must not wait are added to `due`.
    pub(super) fn add(&mut self, batch: RecordBatch, new: &Keys, cursor: i64, now: Time, due: &mut Keys) {
        let number = self.held.next_number();
        let round = self.round;
        let rows_before = self.rows;
        let is_top = tops_in(&batch);
        for (row, key) in keys_in(&batch).enumerate() {
            let trace = match self.traces.get_mut(&key) {
                Some(trace) => trace,
                None if new.contains(&key) => self.traces.entry(key).or_insert(OpenTrace::showing(Vec::new(), round)),
                None => continue,
            };
            trace.places.push((number, row));
            trace.last_round = round;
            self.rows += 1;
            let growth = trace.places.len() - trace.published;
            if is_top(row) || growth >= NOTABLE_GROWTH.max(trace.published / 2) {
                due.insert(key);
            } else if trace.waits_since.is_none() {
                trace.waits_since = Some(round);
                self.queues[usize::from(trace.published > 0)].push_back(Waiting { key, round, since: now, cursor });
            }
        }
        drop(is_top);
        self.allowance += ((self.rows - rows_before) / SPANS_PER_ALLOWANCE) as i64;
        if self.rows > rows_before {
            self.held.push(batch);
        }
    }

    /// Adds to `due` the traces whose rows are to be published now.
    pub(super) fn choose_waiting(&mut self, now: Time, takes_all: bool, due: &mut Keys) {
        for (queue, longest) in self.queues.iter_mut().zip(LONGEST_WAITS) {
            while let Some(waiting) = queue.front() {
                let trace = self.traces.get(&waiting.key).filter(|trace| trace.waits_since == Some(waiting.round));
                if let Some(trace) = trace.filter(|_| !due.contains(&waiting.key)) {
                    let is_overdue = !(waiting.since..waiting.since.plus(longest)).contains(&now);
                    if self.allowance > 0 {
                        self.allowance -= trace.places.len() as i64;
                    } else if !(takes_all || self.is_crowded || is_overdue) {
                        break;
                    }
                    due.insert(waiting.key);
                }
                queue.pop_front();
            }
        }
    }

    pub(super) fn span_count(&self, key: Key) -> usize {
        self.traces.get(&key).map_or(0, |trace| trace.places.len())
    }

    pub(super) fn remove(&mut self, key: Key) {
        self.rows -= self.traces.remove(&key).map_or(0, |trace| trace.places.len());
    }

    /// Takes the traces out, a few at a time. Those that turn out to be running come back through [`Self::keep`].
    pub(super) fn take(&mut self, keys: &Keys) -> Vec<Gathered<Span>> {
        let mut taken: Vec<(Key, Vec<Place>)> =
            keys.iter().filter_map(|key| Some((*key, self.traces.remove(key)?.places))).collect();
        // Traces that came together are then read together, and their tasks are stored in about the order of their times.
        taken.sort_unstable_by_key(|(_, places)| places.first().copied());
        let mut groups = Vec::<Gathered<Span>>::new();
        let mut rows = ROWS_AT_A_TIME;
        for (key, places) in taken {
            if rows >= ROWS_AT_A_TIME {
                groups.push(Gathered::new(self.held.clone(), Vec::new()));
                rows = 0;
            }
            rows += places.len();
            self.rows -= places.len();
            if let Some(group) = groups.last_mut() {
                group.traces.push((key, Rows { places, is_whole: true }));
            }
        }
        groups
    }

    /// Keeps those of the traces, which came from [`Self::take`] in this round, that are running.
    pub(super) fn keep(&mut self, taken: Gathered<Span>, running: &Keys) {
        for (key, rows) in taken.traces.into_iter().filter(|(key, _)| running.contains(key)) {
            self.insert(key, rows.places);
        }
    }

    /// The same for traces that were gathered from their files.
    pub(super) fn adopt(&mut self, mut gathered: Gathered<Span>, running: &Keys) -> Result<()> {
        gathered.traces.retain(|(key, _)| running.contains(key));
        if gathered.traces.is_empty() {
            return Ok(());
        }
        let places: Vec<Place> = gathered.traces.iter().flat_map(|(_, rows)| &rows.places).copied().collect();
        let number = self.held.push(gathered.held.copy(&places)?);
        let mut rows_before = 0;
        for (key, Rows { places, .. }) in gathered.traces {
            self.insert(key, (rows_before..rows_before + places.len()).map(|row| (number, row)).collect());
            rows_before += places.len();
        }
        Ok(())
    }

    fn insert(&mut self, key: Key, places: Vec<Place>) {
        self.rows += places.len();
        self.traces.insert(key, OpenTrace::showing(places, self.round));
    }

    /// Past its budget, it lets go of the traces that have been silent for longest.
    pub(super) fn end_round(&mut self, settings: &RefreshSettings) -> Result<()> {
        let bytes_per_row = self.held.bytes_per_row() + size_of::<(Key, OpenTrace, Place)>();
        let most_rows = settings.open_bytes / bytes_per_row;
        if self.rows > most_rows {
            let shown = self.traces.iter().filter(|(_, trace)| trace.waits_since.is_none());
            let mut by_silence: Vec<(u64, Key)> = shown.map(|(key, trace)| (trace.last_round, *key)).collect();
            by_silence.sort_unstable();
            for (_, key) in by_silence {
                if self.rows <= most_rows / 4 * 3 {
                    break;
                }
                self.remove(key);
            }
        }
        self.is_crowded = self.rows > most_rows;
        self.held.shrink(self.rows, self.traces.values_mut().flat_map(|trace| &mut trace.places))
    }
}

impl OpenTrace {
    fn showing(places: Vec<Place>, round: u64) -> Self {
        Self { published: places.len(), places, waits_since: None, last_round: round }
    }
}
