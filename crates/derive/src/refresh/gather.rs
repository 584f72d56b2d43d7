//! Collects every stored row of some traces, holding as few as possible at a time.
//!
//! The indexes say how many rows each trace has, so a trace is handed over the moment its last row is read. If the
//! traces are so scattered that too many would be incomplete at once, they are taken in several passes.

use std::collections::hash_map::Entry;
use std::marker::PhantomData;
use std::sync::Arc;

use arrow::array::RecordBatch;
use foldhash::{HashMap, HashSet};
use futures::TryStreamExt;
use futures::stream::BoxStream;
use tracelake_model::Packed;
use tracelake_store::shard::{Key, keys_in};
use tracelake_store::{Piece, Snapshot, Table};

use super::held::{Gathered, Part, ROWS_AT_A_TIME, Rows};
use crate::error::{DeriveError, Result};
use crate::find::{By, Depth, FileIndex, Finder, Keys, assembled_columns, is_among};

/// The pieces of files that hold some traces' rows.
pub(super) struct Plan {
    /// With whether every row of the piece is wanted.
    pieces: Vec<(Piece, bool)>,
    traces: HashMap<Key, Extent>,
    passes: u64,
    most_rows: usize,
}

struct Extent {
    rows: u32,
    first_piece: u32,
    last_piece: u32,
}

impl Plan {
    /// Of any one trace, it takes no more than `most_rows` distinct rows.
    pub(super) async fn new(
        finder: &mut Finder,
        (table, snapshot): (&Table, &Snapshot),
        wanted: &Keys,
        most_held: usize,
        most_rows: usize,
    ) -> Result<Self> {
        let mut pieces = Vec::new();
        let mut traces = HashMap::<Key, Extent>::default();
        let candidates = finder.candidates((table, snapshot), By::Trace, wanted, Depth::Whole).await?;
        let note = |piece: &Piece, index: &FileIndex| {
            let found = index.find(wanted);
            let position = pieces.len() as u32;
            let wanted_rows: u64 = found.iter().map(|(_, rows)| u64::from(*rows)).sum();
            pieces.extend((wanted_rows > 0).then(|| (piece.clone(), wanted_rows == index.all_rows)));
            for (key, rows) in found {
                let extent =
                    traces.entry(key).or_insert(Extent { rows: 0, first_piece: position, last_piece: position });
                (extent.rows, extent.last_piece) = (extent.rows + rows, position);
            }
        };
        finder.indexes.each(table, By::Trace, &candidates, note).await?;
        let mut change_in_held = vec![0_i64; pieces.len() + 1];
        for extent in traces.values() {
            let rows = most_rows.min(extent.rows as usize) as i64;
            change_in_held[extent.first_piece as usize] += rows;
            change_in_held[extent.last_piece as usize + 1] -= rows;
        }
        let held = change_in_held.iter().scan(0, |held, change| Some(std::mem::replace(held, *held + change)));
        let passes = held.max().unwrap_or(0).unsigned_abs().div_ceil(most_held as u64).max(1);
        Ok(Self { pieces, traces, passes, most_rows })
    }

    pub(super) fn passes<R>(&self) -> impl Iterator<Item = Pass<'_, R>> {
        (0..self.passes).map(move |pass| Pass {
            plan: self,
            keys: Arc::new(self.traces.keys().copied().filter(|key| key % self.passes == pass).collect()),
            rows_to_come: self
                .traces
                .iter()
                .filter(|(key, _)| *key % self.passes == pass)
                .map(|(_, extent)| u64::from(extent.rows))
                .sum(),
            next_piece: 0,
            batches: None,
            incomplete: HashMap::default(),
            rows: PhantomData,
        })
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
    pub(super) keys: Arc<Keys>,
    rows_to_come: u64,
    next_piece: usize,
    batches: Option<BoxStream<'static, tracelake_store::Result<RecordBatch>>>,
    incomplete: HashMap<Key, Incomplete>,
    rows: PhantomData<R>,
}

impl<R: Part> Pass<'_, R> {
    /// Some more traces, perhaps none; `None` once all have been handed over.
    pub(super) async fn next(&mut self, table: &Table) -> Result<Option<Gathered<R>>> {
        let mut traces = Vec::new();
        let mut rows = 0;
        while rows < ROWS_AT_A_TIME {
            let Some(batch) = self.next_batch(table).await? else { break };
            rows += batch.num_rows();
            self.rows_to_come = self.rows_to_come.saturating_sub(batch.num_rows() as u64);
            self.sort_into_traces(&batch, &mut traces)?;
        }
        // The traces that lack them would otherwise lose their tasks in silence.
        if rows == 0 && self.rows_to_come > 0 {
            return Err(DeriveError::RowsMissing(table.kind()));
        }
        Ok((rows > 0).then(|| Gathered::new(traces)))
    }

    async fn next_batch(&mut self, table: &Table) -> Result<Option<RecordBatch>> {
        loop {
            if let Some(batches) = &mut self.batches
                && let Some(batch) = batches.try_next().await?
            {
                return Ok(Some(batch));
            }
            self.batches = None;
            let Some((piece, is_all_wanted)) = self.plan.pieces.get(self.next_piece) else { return Ok(None) };
            let test = (!*is_all_wanted || self.plan.passes > 1).then(|| is_among(&self.keys));
            self.batches = Some(table.recall_piece(piece, assembled_columns(table), test).await?);
            self.next_piece += 1;
        }
    }

    fn sort_into_traces(&mut self, batch: &RecordBatch, complete: &mut Vec<(Key, Rows)>) -> Result<()> {
        let most_rows = self.plan.most_rows;
        let pack = R::packer(batch)?;
        let mut identities = None;
        for (row, key) in keys_in(batch).enumerate() {
            let mut entry = match self.incomplete.entry(key) {
                Entry::Occupied(entry) => entry,
                Entry::Vacant(entry) => {
                    let rows_to_come = self.plan.traces.get(&key).map_or(1, |extent| extent.rows);
                    entry.insert_entry(Incomplete {
                        rows: Rows { packed: Packed::expecting(most_rows.min(rows_to_come as usize)), is_whole: true },
                        rows_to_come,
                        identities: (rows_to_come as usize > most_rows).then(HashSet::default),
                    })
                }
            };
            let trace = entry.get_mut();
            if trace.identities.is_some() && identities.is_none() {
                identities = Some(R::from_batch(batch)?.iter().map(R::identity).collect::<Vec<_>>());
            }
            if trace.admits(identities.as_ref().map_or(0, |identities| identities[row]), most_rows) {
                pack(row, &mut trace.rows.packed)?;
            }
            trace.rows_to_come -= 1;
            if trace.rows_to_come == 0 {
                complete.push((key, entry.remove().rows));
            }
        }
        Ok(())
    }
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
