//! Collects every stored row of some traces, holding as few as possible at a time.
//!
//! The indexes say how many rows each trace has, so a trace is handed over the moment its last row is read. If the
//! traces are so scattered that too many would be incomplete at once, they are taken in several passes.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use arrow::array::RecordBatch;
use foldhash::{HashMap, HashSet};
use futures::TryStreamExt;
use futures::stream::BoxStream;
use tracelake_model::{Call, Span};

use super::cache::{FileCache, TraceKey, TraceSet, Traced, key_of, trace_test};
use crate::error::Result;
use crate::{DataFile, Table};

/// A row of which a trace has many.
pub(super) trait Part: Traced {
    /// The same for a row that was delivered again.
    fn identity(&self) -> u64;
}

impl Part for Span {
    fn identity(&self) -> u64 {
        key_of(&self.span_id) ^ self.end_time.map_or(0, |time| time.0.unsigned_abs())
    }
}

impl Part for Call {
    fn identity(&self) -> u64 {
        key_of(&self.span_id)
    }
}

/// The files that hold some traces' rows.
pub(super) struct Plan {
    files: Vec<Arc<DataFile>>,
    traces: HashMap<TraceKey, Extent>,
    passes: u64,
    most_rows: usize,
}

struct Extent {
    rows: u32,
    first_file: u32,
    last_file: u32,
}

impl Plan {
    /// Of any one trace, it takes no more than `most_rows` distinct rows.
    pub(super) async fn new(
        cache: &mut FileCache,
        table: &Table,
        candidates: &[Arc<DataFile>],
        wanted: &TraceSet,
        most_held: usize,
        most_rows: usize,
    ) -> Result<Self> {
        let (mut files, mut traces) = (Vec::new(), HashMap::<TraceKey, Extent>::default());
        for file in candidates.iter().filter(|_| !wanted.is_empty()) {
            let (found, position) = (cache.index(table, file).await?.find(wanted), files.len() as u32);
            files.extend((!found.is_empty()).then(|| file.clone()));
            for (key, rows) in found {
                let extent = traces.entry(key).or_insert(Extent { rows: 0, first_file: position, last_file: position });
                (extent.rows, extent.last_file) = (extent.rows + rows, position);
            }
        }
        let mut change_in_held = vec![0_i64; files.len() + 1];
        for extent in traces.values() {
            let rows = most_rows.min(extent.rows as usize) as i64;
            change_in_held[extent.first_file as usize] += rows;
            change_in_held[extent.last_file as usize + 1] -= rows;
        }
        let held = change_in_held.iter().scan(0, |held, change| Some(std::mem::replace(held, *held + change)));
        let passes = held.max().unwrap_or(0).unsigned_abs().div_ceil(most_held as u64).max(1);
        Ok(Self { files, traces, passes, most_rows })
    }

    pub(super) fn passes<R>(&self) -> impl Iterator<Item = Pass<'_, R>> {
        (0..self.passes).map(|pass| {
            let keys = self.traces.keys().copied().filter(|key| key % self.passes == pass).collect();
            Pass { plan: self, keys: Arc::new(keys), next_file: 0, batches: None, incomplete: HashMap::default() }
        })
    }
}

/// One trace's rows, of which there is at least one.
pub(super) struct Gathered<R> {
    pub(super) rows: Vec<R>,
    /// False if it has more than the plan takes.
    pub(super) is_whole: bool,
}

struct Incomplete<R> {
    gathered: Gathered<R>,
    rows_to_come: u32,
    /// For a trace that may be over the limit, which deliveries of the same row do not count towards.
    identities: Option<HashSet<u64>>,
}

pub(super) struct Pass<'a, R> {
    plan: &'a Plan,
    pub(super) keys: Arc<TraceSet>,
    next_file: usize,
    batches: Option<BoxStream<'static, Result<RecordBatch>>>,
    incomplete: HashMap<TraceKey, Incomplete<R>>,
}

impl<R: Part> Pass<'_, R> {
    /// Some more traces, perhaps none; `None` once all have been handed over.
    pub(super) async fn next(&mut self, cache: &mut FileCache, table: &Table) -> Result<Option<Vec<Gathered<R>>>> {
        let batch = match &mut self.batches {
            Some(batches) => batches.try_next().await?,
            None => None,
        };
        let Some(batch) = batch else {
            let Some(file) = self.plan.files.get(self.next_file) else { return Ok(None) };
            let keys = self.keys.clone();
            self.batches = Some(cache.scan(table, file, trace_test(move |key| keys.contains(&key))).await?);
            self.next_file += 1;
            return Ok(Some(Vec::new()));
        };
        let (mut done, most_rows) = (Vec::new(), self.plan.most_rows);
        for row in R::from_batch(&batch)? {
            let mut entry = match self.incomplete.entry(row.key()) {
                Entry::Occupied(entry) => entry,
                Entry::Vacant(entry) => {
                    let rows_to_come = self.plan.traces.get(entry.key()).map_or(1, |extent| extent.rows);
                    entry.insert_entry(Incomplete {
                        gathered: Gathered {
                            rows: Vec::with_capacity(most_rows.min(rows_to_come as usize)),
                            is_whole: true,
                        },
                        rows_to_come,
                        identities: (rows_to_come as usize > most_rows).then(HashSet::default),
                    })
                }
            };
            entry.get_mut().add(row, most_rows);
            if entry.get().rows_to_come == 0 {
                entry.remove().gathered.divide_into(&mut done);
            }
        }
        Ok(Some(done))
    }
}

impl<R: Part> Incomplete<R> {
    fn add(&mut self, row: R, most_rows: usize) {
        self.rows_to_come -= 1;
        if let Some(identities) = &mut self.identities {
            if identities.contains(&row.identity()) {
                return;
            }
            if identities.len() == most_rows {
                self.gathered.is_whole = false;
                return;
            }
            identities.insert(row.identity());
        }
        self.gathered.rows.push(row);
    }
}

impl<R: Part> Gathered<R> {
    /// Traces may share a key.
    fn divide_into(mut self, traces: &mut Vec<Self>) {
        while let Some(other) = self.rows.iter().map(R::trace_id).find(|id| *id != self.rows[0].trace_id()).cloned() {
            traces.push(Self { rows: self.rows.extract_if(.., |row| *row.trace_id() == other).collect(), ..self });
        }
        traces.push(self);
    }
}
