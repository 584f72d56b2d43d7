//! When a running task's row is written again: as often as a round can afford, which on most lakes is at once, and always
//! within a limit.

use std::collections::VecDeque;
use std::time::Duration;

use foldhash::HashMap;
use tracelake_model::Time;
use tracelake_store::shard::Key;

use super::RefreshSettings;
use super::revision::Fold;
use crate::find::Keys;

/// For this many spans that come, a round may assemble one more to keep rows fresh.
const SPANS_PER_ALLOWANCE: i64 = 8;
/// An agent is busy if it starts more than [`RefreshSettings::starts_of_a_busy_agent`] traces within this.
const STARTS_COUNTED_FOR: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Queue {
    New,
    /// The trace has a row, which lacks its newer spans.
    Shown,
    /// A busy agent's new trace. Every round would rewrite its row among thousands, and most close before their turn.
    Crowd,
    /// Its root was read by a consumer that is behind, and so may have overtaken spans in other partitions.
    Closing,
}

impl Queue {
    const ALL: [Self; 4] = [Self::New, Self::Shown, Self::Crowd, Self::Closing];

    fn longest_wait(self) -> Duration {
        Duration::from_secs(match self {
            Self::New => 2,
            Self::Closing => 10,
            Self::Shown | Self::Crowd => 30,
        })
    }

    /// Whether its traces go as soon as a round can afford them.
    fn is_eager(self) -> bool {
        matches!(self, Self::New | Self::Shown)
    }
}

/// It counts only while its trace has waited since that round.
struct Waiting {
    key: Key,
    round: u64,
    since: Time,
    /// The version of `spans` after which the spans that wait came.
    cursor: i64,
    /// It need not wait once the watermark has passed this.
    sent_at: Option<Time>,
}

#[derive(Default)]
pub(super) struct Publishing {
    /// Each is in the order that its traces began to wait.
    queues: [VecDeque<Waiting>; Queue::ALL.len()],
    /// The spans that may yet be assembled ahead of their time, times [`SPANS_PER_ALLOWANCE`]. A long trace leaves a debt.
    allowance: i64,
    /// Only a trace that does not wait can be let go of.
    pub(super) is_short_of_memory: bool,
    /// Each agent's new traces since `counted_since`, and in the stretch before.
    starts: [HashMap<Key, usize>; 2],
    counted_since: Time,
    most_starts: usize,
    now: Time,
}

impl Publishing {
    pub(super) fn begin_round(&mut self, settings: &RefreshSettings, now: Time) {
        (self.now, self.most_starts) = (now, settings.starts_of_a_busy_agent);
        self.allowance = self.allowance.min(0) + SPANS_PER_ALLOWANCE * settings.spans_published_in_a_round as i64;
        let is_within = |length| (self.counted_since..self.counted_since.plus(length)).contains(&now);
        if !is_within(STARTS_COUNTED_FOR) {
            let before = if is_within(2 * STARTS_COUNTED_FOR) {
                std::mem::take(&mut self.starts[0])
            } else {
                HashMap::default()
            };
            (self.starts, self.counted_since) = ([HashMap::default(), before], now);
        }
    }

    pub(super) fn note_span(&mut self) {
        self.allowance += 1;
    }

    pub(super) fn queue_of_new(&mut self, agent: Key) -> Queue {
        *self.starts[0].entry(agent).or_default() += 1;
        let is_busy =
            self.starts.iter().any(|starts| starts.get(&agent).is_some_and(|count| *count > self.most_starts));
        if is_busy { Queue::Crowd } else { Queue::New }
    }

    pub(super) fn add(&mut self, queue: Queue, key: Key, round: u64, cursor: i64, sent_at: Option<Time>) {
        self.queues[queue as usize].push_back(Waiting { key, round, since: self.now, cursor, sent_at });
    }

    pub(super) fn oldest_cursor(&self) -> Option<i64> {
        self.queues.iter().filter_map(|queue| Some(queue.front()?.cursor)).min()
    }

    pub(super) fn oldest_closing_cursor(&self) -> Option<i64> {
        Some(self.queues[Queue::Closing as usize].front()?.cursor)
    }

    /// `waiting_spans` gives a trace's number of spans, if it has waited in that queue since that round.
    pub(super) fn choose(
        &mut self,
        fold: Fold,
        watermark: Time,
        waiting_spans: impl Fn(Key, (u64, Queue)) -> Option<usize>,
        due: &mut Keys,
    ) {
        for (queue, kind) in self.queues.iter_mut().zip(Queue::ALL) {
            let takes_all = self.is_short_of_memory || fold >= if kind.is_eager() { Fold::Oldest } else { Fold::All };
            while let Some(waiting) = queue.front() {
                if let Some(spans) =
                    waiting_spans(waiting.key, (waiting.round, kind)).filter(|_| !due.contains(&waiting.key))
                {
                    let is_overdue = !(waiting.since..waiting.since.plus(kind.longest_wait())).contains(&self.now);
                    if self.allowance >= SPANS_PER_ALLOWANCE && kind.is_eager() {
                        self.allowance -= SPANS_PER_ALLOWANCE * spans as i64;
                    } else if !takes_all && !is_overdue && waiting.sent_at.is_none_or(|time| time >= watermark) {
                        break;
                    }
                    due.insert(waiting.key);
                }
                queue.pop_front();
            }
        }
    }
}
