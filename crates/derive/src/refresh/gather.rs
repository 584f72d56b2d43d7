//! Collects every stored row of some traces, holding as few as possible at a time.
//!
//! The indexes say how many rows each trace has, so a trace is handed over the moment its last row is read. If the
//! traces are so scattered that too many would be incomplete at once, they are taken in several passes.

use std::collections::hash_map::Entry;
use std::marker::PhantomData;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::interleave_record_batch;
use foldhash::{HashMap, HashSet};
use futures::TryStreamExt;
use futures::stream::BoxStream;
use tracelake_model::{Call, Lend, Span};
use tracelake_store::{DataFile, Table};

use super::cache::{FileCache, FileIndex, TraceKey, TraceSet, Traced, key_of, keys_in};
use crate::error::{DeriveError, Result};

const ROWS_AT_A_TIME: usize = 4096;

/// A row of which a trace has many.
pub(super) trait Part: Traced + Lend {
    fn trace_of<'a>(row: &Self::Lent<'a>) -> &'a str;

    /// The same for a row that was delivered again.
    fn identity(&self) -> u64;
}

impl Part for Span {
    fn trace_of<'a>(span: &Self::Lent<'a>) -> &'a str {
        span.trace_id
    }

    fn identity(&self) -> u64 {
        key_of(&self.span_id) ^ self.end_time.map_or(0, |time| time.0.unsigned_abs())
    }
}

impl Part for Call {
    fn trace_of<'a>(call: &Self::Lent<'a>) -> &'a str {
        call.trace_id
    }

    fn identity(&self) -> u64 {
        key_of(&self.span_id)
    }
}

/// The files that hold some traces' rows.
pub(super) struct Plan {
    /// With whether every row of the file is wanted.
    files: Vec<(Arc<DataFile>, bool)>,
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
        let mut files = Vec::new();
        let mut traces = HashMap::<TraceKey, Extent>::default();
        let candidates = if wanted.is_empty() { &[] } else { candidates };
        let note = |file: &Arc<DataFile>, index: &FileIndex| {
            let found = index.find(wanted);
            let position = files.len() as u32;
            let wanted_rows: u64 = found.iter().map(|(_, rows)| u64::from(*rows)).sum();
            files.extend((wanted_rows > 0).then(|| (file.clone(), wanted_rows == file.rows)));
            for (key, rows) in found {
                let extent = traces.entry(key).or_insert(Extent { rows: 0, first_file: position, last_file: position });
                (extent.rows, extent.last_file) = (extent.rows + rows, position);
            }
        };
        cache.each_index(table, candidates, note).await?;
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

    /// The `running` traces are likely to be wanted again.
    pub(super) fn passes<'a, R>(&'a self, running: &'a TraceSet) -> impl Iterator<Item = Pass<'a, R>> {
        (0..self.passes).map(move |pass| Pass {
            plan: self,
            running,
            keys: Arc::new(self.traces.keys().copied().filter(|key| key % self.passes == pass).collect()),
            rows_to_come: self
                .traces
                .iter()
                .filter(|(key, _)| *key % self.passes == pass)
                .map(|(_, extent)| u64::from(extent.rows))
                .sum(),
            next_file: 0,
            batches: None,
            held: Vec::new(),
            incomplete: HashMap::default(),
            incomplete_rows: 0,
            rows: PhantomData,
        })
    }
}

/// A batch among those that are held, and a row of it.
type Place = (usize, usize);

struct Rows {
    places: Vec<Place>,
    /// False if there are more than the plan takes.
    is_whole: bool,
}

/// Some complete traces, still in the batches that they were read in.
pub(super) struct Gathered<R> {
    batches: Vec<RecordBatch>,
    traces: Vec<(TraceKey, Rows)>,
    rows: PhantomData<R>,
}

impl<R: Part> Gathered<R> {
    pub(super) fn keys(&self) -> impl Iterator<Item = TraceKey> {
        self.traces.iter().map(|(key, _)| *key)
    }

    pub(super) fn row_count(&self) -> usize {
        self.traces.iter().map(|(_, rows)| rows.places.len()).sum()
    }

    /// Gives each trace's position among the keys, its rows, of which there is at least one, and whether those are all.
    pub(super) fn for_each<'a>(&'a self, mut visit: impl FnMut(usize, Vec<R::Lent<'a>>, bool)) -> Result<()> {
        let readers = self.batches.iter().map(R::reader).collect::<std::result::Result<Vec<_>, _>>()?;
        for (position, (_, Rows { places, is_whole })) in self.traces.iter().enumerate() {
            let mut rows = Vec::with_capacity(places.len());
            places.iter().try_for_each(|(batch, row)| readers[*batch](*row, &mut rows))?;
            // Traces may share a key.
            while let Some(other) = rows.iter().map(R::trace_of).find(|id| *id != R::trace_of(&rows[0])) {
                visit(position, rows.extract_if(.., |row| R::trace_of(row) == other).collect(), *is_whole);
            }
            visit(position, rows, *is_whole);
        }
        Ok(())
    }
}

struct Incomplete {
    rows: Rows,
    rows_to_come: u32,
    /// For a trace that may be over the limit, which deliveries of the same row do not count towards.
    identities: Option<HashSet<u64>>,
}

pub(super) struct Pass<'a, R> {
    plan: &'a Plan,
    running: &'a TraceSet,
    pub(super) keys: Arc<TraceSet>,
    rows_to_come: u64,
    next_file: usize,
    batches: Option<BoxStream<'static, tracelake_store::Result<RecordBatch>>>,
    held: Vec<RecordBatch>,
    incomplete: HashMap<TraceKey, Incomplete>,
    incomplete_rows: usize,
    rows: PhantomData<R>,
}

impl<R: Part> Pass<'_, R> {
    /// Some more traces, perhaps none; `None` once all have been handed over.
    pub(super) async fn next(&mut self, cache: &mut FileCache, table: &Table) -> Result<Option<Gathered<R>>> {
        self.drop_finished_rows()?;
        let mut traces = Vec::new();
        let mut weight = 0;
        while weight < ROWS_AT_A_TIME
            && let Some(batch) = self.next_batch(cache, table).await?
        {
            weight += weight_of(&batch);
            self.rows_to_come = self.rows_to_come.saturating_sub(batch.num_rows() as u64);
            self.sort_into_traces(batch, &mut traces)?;
        }
        // The traces that lack them would otherwise lose their tasks in silence.
        if weight == 0 && self.rows_to_come > 0 {
            return Err(DeriveError::RowsMissing(table.kind()));
        }
        Ok((weight > 0).then(|| Gathered { batches: self.held.clone(), traces, rows: PhantomData }))
    }

    async fn next_batch(&mut self, cache: &mut FileCache, table: &Table) -> Result<Option<RecordBatch>> {
        loop {
            if let Some(batches) = &mut self.batches
                && let Some(batch) = batches.try_next().await?
            {
                return Ok(Some(batch));
            }
            self.batches = None;
            let Some((file, is_all_wanted)) = self.plan.files.get(self.next_file) else { return Ok(None) };
            self.batches = Some(match *is_all_wanted && self.plan.passes == 1 {
                true => cache.scan(table, file, None).await?,
                false => cache.scan_traces(table, file, &self.keys, self.running).await?,
            });
            self.next_file += 1;
        }
    }

    fn sort_into_traces(&mut self, batch: RecordBatch, complete: &mut Vec<(TraceKey, Rows)>) -> Result<()> {
        let most_rows = self.plan.most_rows;
        let mut identities = None;
        for (row, key) in keys_in(&batch).enumerate() {
            let mut entry = match self.incomplete.entry(key) {
                Entry::Occupied(entry) => entry,
                Entry::Vacant(entry) => {
                    let rows_to_come = self.plan.traces.get(&key).map_or(1, |extent| extent.rows);
                    entry.insert_entry(Incomplete {
                        rows: Rows { places: Vec::with_capacity(most_rows.min(rows_to_come as usize)), is_whole: true },
                        rows_to_come,
                        identities: (rows_to_come as usize > most_rows).then(HashSet::default),
                    })
                }
            };
            let trace = entry.get_mut();
            if trace.identities.is_some() && identities.is_none() {
                identities = Some(R::from_batch(&batch)?.iter().map(R::identity).collect::<Vec<_>>());
            }
            if trace.admits(identities.as_ref().map_or(0, |identities| identities[row]), most_rows) {
                trace.rows.places.push((self.held.len(), row));
                self.incomplete_rows += 1;
            }
            trace.rows_to_come -= 1;
            if trace.rows_to_come == 0 {
                self.incomplete_rows -= trace.rows.places.len();
                complete.push((key, entry.remove().rows));
            }
        }
        self.held.push(batch);
        Ok(())
    }

    /// Once the rows that are still needed are the smaller part of those held, copies them out of the batches in which
    /// many others are not.
    fn drop_finished_rows(&mut self) -> Result<()> {
        if self.held.iter().map(weight_of).sum::<usize>() <= 2 * self.incomplete_rows + 4 * ROWS_AT_A_TIME {
            return Ok(());
        }
        let mut needed: Vec<Vec<&mut Place>> = self.held.iter().map(|_| Vec::new()).collect();
        for place in self.incomplete.values_mut().flat_map(|trace| &mut trace.rows.places) {
            needed[place.0].push(place);
        }
        let mut kept = Vec::new();
        let mut sparse = Vec::new();
        let mut copied = Vec::new();
        for (batch, mut places) in self.held.iter().zip(needed).filter(|(_, places)| !places.is_empty()) {
            let is_mostly_needed = 4 * places.len() >= 3 * weight_of(batch);
            let position = if is_mostly_needed { kept.len() } else { sparse.len() };
            places.iter_mut().for_each(|place| place.0 = position);
            if is_mostly_needed {
                kept.push(batch.clone());
            } else {
                sparse.push(batch);
                places.sort_unstable();
                copied.extend(places);
            }
        }
        for places in copied.chunks_mut(ROWS_AT_A_TIME) {
            let moved = places.iter_mut().enumerate().map(|(row, place)| std::mem::replace(*place, (kept.len(), row)));
            kept.push(interleave_record_batch(&sparse, &moved.collect::<Vec<_>>())?);
        }
        self.held = kept;
        Ok(())
    }
}

/// In rows. Even an empty batch takes memory and time.
fn weight_of(batch: &RecordBatch) -> usize {
    batch.num_rows() + 128
}

impl Incomplete {
    fn admits(&mut self, identity: u64, most_rows: usize) -> bool {
        let Some(identities) = &mut self.identities else { return true };
        if identities.len() < most_rows {
            return identities.insert(identity);
        }
        self.rows.is_whole &= identities.contains(&identity);
        false
    }
}
