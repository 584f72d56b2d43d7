//! The spans of the traces that have not closed, so that a new span costs no reading, and seldom an assembly.
//!
//! A trace is assembled at once when it may have closed, and until then when `publishing` says so. The stored spans are
//! the log: a trace that is dropped from here, or lost in a restart, is gathered from its files again.

use std::time::Duration;

use arrow::array::{Array, AsArray, RecordBatch};
use foldhash::HashMap;
use tracelake_model::{Lend, Packed, Span, Time};
use tracelake_store::shard::{Key, key_of, keys_in};

use super::RefreshSettings;
use super::held::{Gathered, ROWS_AT_A_TIME, Rows};
use super::publishing::{Publishing, Queue};
use super::revision::Fold;
use super::silences::{texts, times};
use crate::error::Result;
use crate::find::Keys;

/// A trace that has gained this many spans, and half as many as it had, does not wait.
const NOTABLE_GROWTH: usize = 16;
/// Spans travel by several partitions, so under load some come just after their roots in every round.
const ROUNDS_KEPT_AFTER_CLOSING: u64 = 3;
/// A consumer that gets a span later than this after it was sent is behind.
const USUAL_DELIVERY: Duration = Duration::from_secs(1);
const SPANS_EXPECTED: usize = 4;
/// Each span's trace is somewhere else in memory, and the processor can wait for many places at once.
const WARMED_AT_ONCE: usize = 64;

struct Trace {
    spans: Packed,
    /// How many of them its row shows.
    published: usize,
    /// The round since which it has waited, and where, if it does.
    waits_since: Option<(u64, Queue)>,
    last_round: u64,
    /// Traces that came together are assembled together, so that tasks are stored in about the order of their times.
    arrival: u64,
}

impl Trace {
    fn showing(spans: Packed, round: u64) -> Self {
        Self { published: spans.row_count(), spans, waits_since: None, last_round: round, arrival: 0 }
    }

    fn memory(&self) -> usize {
        self.spans.memory() + 2 * size_of::<(Key, Self)>()
    }
}

#[derive(Default)]
pub(super) struct OpenTraces {
    /// None of them has a closed task or calls, unless it was reopened in this round.
    open: HashMap<Key, Trace>,
    lately_closed: HashMap<Key, Trace>,
    /// Of both.
    memory: usize,
    budget: usize,
    publishing: Publishing,
    round: u64,
    arrivals: u64,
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
        self.open.contains_key(&key)
    }

    /// The version of `spans` from which a successor must read again, if any spans wait.
    pub(super) fn replay(&self) -> Option<i64> {
        self.publishing.oldest_cursor()
    }

    /// The same for the traces that wait to be closed.
    pub(super) fn unclosed_since(&self) -> Option<i64> {
        self.publishing.oldest_closing_cursor()
    }

    pub(super) fn begin_round(&mut self, settings: &RefreshSettings, now: Time) {
        self.round += 1;
        self.budget = settings.open_bytes;
        self.publishing.begin_round(settings, now);
    }

    /// True if the trace has lately closed. It must then be assembled in this round, in place of its rows.
    pub(super) fn reopen(&mut self, key: Key) -> bool {
        self.lately_closed.remove(&key).map(|trace| self.open.insert(key, trace)).is_some()
    }

    /// Takes the spans of the traces that it has, and of those that are `new`. The spans came after `cursor`. The traces
    /// that must not wait are added to `due`.
    pub(super) fn add(&mut self, batch: &RecordBatch, new: &Keys, cursor: i64, due: &mut Keys) -> Result<()> {
        let round = self.round;
        let (is_top, pack) = (tops_in(batch), Span::packer(batch)?);
        let senders = [texts(batch, "agent")?, texts(batch, "service")?];
        let deliveries = times(batch, "sent_at")?.zip(times(batch, "received_at")?);
        let keys: Vec<Key> = keys_in(batch).collect();
        for (row, (&key, (sent_at, received_at))) in keys.iter().zip(deliveries).enumerate() {
            if row % WARMED_AT_ONCE == 0 {
                let next = keys[row..].iter().take(WARMED_AT_ONCE);
                next.filter_map(|key| self.open.get(key)).for_each(|trace| trace.spans.warm());
            }
            let trace = match self.open.get_mut(&key) {
                Some(trace) => trace,
                None if new.contains(&key) => {
                    let trace = Trace::showing(Packed::expecting(SPANS_EXPECTED), round);
                    self.memory += trace.memory();
                    self.open.entry(key).or_insert(trace)
                }
                None => continue,
            };
            self.memory -= trace.memory();
            pack(row, &mut trace.spans)?;
            self.memory += trace.memory();
            self.arrivals += 1;
            (trace.last_round, trace.arrival) = (round, self.arrivals);
            self.publishing.note_span();
            if matches!(trace.waits_since, Some((_, Queue::Closing))) {
                continue;
            }
            let growth = trace.spans.row_count() - trace.published;
            let is_delayed = sent_at.is_some_and(|time| Some(time.plus(USUAL_DELIVERY)) < received_at);
            if is_top(row) && is_delayed {
                trace.waits_since = Some((round, Queue::Closing));
                self.publishing.add(Queue::Closing, key, round, cursor, sent_at);
            } else if is_top(row) || growth >= NOTABLE_GROWTH.max(trace.published / 2) {
                due.insert(key);
            } else if trace.waits_since.is_none() {
                let sender = senders.iter().find_map(|names| names.get(row)).unwrap_or_default();
                let queue =
                    if trace.published > 0 { Queue::Shown } else { self.publishing.queue_of_new(key_of(sender)) };
                trace.waits_since = Some((round, queue));
                self.publishing.add(queue, key, round, cursor, None);
            }
        }
        Ok(())
    }

    /// Adds to `due` the traces whose rows are to be published now.
    pub(super) fn choose_waiting(&mut self, fold: Fold, watermark: Time, due: &mut Keys) {
        let waiting_spans = |key: Key, place: (u64, Queue)| {
            self.open.get(&key).filter(|trace| trace.waits_since == Some(place)).map(|trace| trace.spans.row_count())
        };
        self.publishing.choose(fold, watermark, waiting_spans, due);
    }

    pub(super) fn span_count(&self, key: Key) -> usize {
        self.open.get(&key).map_or(0, |trace| trace.spans.row_count())
    }

    pub(super) fn remove(&mut self, key: Key) {
        for traces in [&mut self.open, &mut self.lately_closed] {
            self.memory -= traces.remove(&key).map_or(0, |trace| trace.memory());
        }
    }

    /// Forgets the closed traces whose last spans came before that round.
    fn forget_closed_before(&mut self, round: u64) {
        let forgotten = self.lately_closed.extract_if(|_, trace| trace.last_round < round);
        self.memory -= forgotten.map(|(_, trace)| trace.memory()).sum::<usize>();
    }

    pub(super) fn forget_closed(&mut self) {
        self.forget_closed_before(u64::MAX);
    }

    /// Takes the traces out, a few at a time. They come back through [`Self::keep`].
    pub(super) fn take(&mut self, keys: &Keys) -> Vec<Gathered<Span>> {
        let mut taken: Vec<(Key, Trace)> = keys.iter().filter_map(|key| self.open.remove_entry(key)).collect();
        taken.sort_unstable_by_key(|(_, trace)| trace.arrival);
        let mut groups = Vec::<Gathered<Span>>::new();
        let mut rows = ROWS_AT_A_TIME;
        for (key, trace) in taken {
            if rows >= ROWS_AT_A_TIME {
                groups.push(Gathered::new(Vec::new()));
                rows = 0;
            }
            rows += trace.spans.row_count();
            self.memory -= trace.memory();
            if let Some(group) = groups.last_mut() {
                group.traces.push((key, Rows { packed: trace.spans, is_whole: true }));
            }
        }
        groups
    }

    /// Keeps the traces that came from [`Self::take`] in this round.
    pub(super) fn keep(&mut self, taken: Gathered<Span>, running: &Keys) {
        for (key, rows) in taken.traces {
            self.insert(key, rows.packed, running.contains(&key));
        }
    }

    /// Keeps those of the traces, which were gathered from their files, that are running and that there is room for.
    pub(super) fn adopt(&mut self, gathered: Gathered<Span>, running: &Keys) {
        for (key, rows) in gathered.traces {
            if running.contains(&key) && self.memory <= self.budget {
                self.insert(key, rows.packed, true);
            }
        }
    }

    fn insert(&mut self, key: Key, spans: Packed, is_open: bool) {
        let trace = Trace::showing(spans, self.round);
        self.memory += trace.memory();
        if is_open { &mut self.open } else { &mut self.lately_closed }.insert(key, trace);
    }

    /// Past its budget, it lets go of the traces that have been silent for longest.
    pub(super) fn end_round(&mut self) {
        self.forget_closed_before((self.round + 1).saturating_sub(ROUNDS_KEPT_AFTER_CLOSING));
        if self.memory > self.budget {
            self.forget_closed();
        }
        if self.memory > self.budget {
            let shown = self.open.iter().filter(|(_, trace)| trace.waits_since.is_none());
            let mut by_silence: Vec<(u64, Key)> = shown.map(|(key, trace)| (trace.last_round, *key)).collect();
            by_silence.sort_unstable();
            for (_, key) in by_silence {
                if self.memory <= self.budget / 4 * 3 {
                    break;
                }
                self.remove(key);
            }
        }
        self.publishing.is_short_of_memory = self.memory > self.budget;
    }
}
