//! Rows that wait in Arrow, in the batches that they were read in, for the rest of their traces.

use std::marker::PhantomData;
use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::compute::interleave_record_batch;
use tracelake_model::{Call, Lend, Row, Span};
use tracelake_store::shard::{Key, key_of};

use crate::error::Result;

pub(super) const ROWS_AT_A_TIME: usize = 4096;

/// A batch among those that are held, and a row of it.
pub(super) type Place = (usize, usize);

/// A row of which a trace has many.
pub(super) trait Part: Row + Lend {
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

/// In rows. Even an empty batch takes memory and time.
pub(super) fn weight_of(batch: &RecordBatch) -> usize {
    batch.num_rows() + 128
}

/// Clones are cheap, and do not see later changes.
#[derive(Clone, Default)]
pub(super) struct Held {
    batches: Arc<Vec<Arc<RecordBatch>>>,
    weight: usize,
}

impl Held {
    /// Gives the batch's number.
    pub(super) fn push(&mut self, batch: RecordBatch) -> usize {
        self.weight += weight_of(&batch);
        Arc::make_mut(&mut self.batches).push(batch.into());
        self.next_number() - 1
    }

    pub(super) fn next_number(&self) -> usize {
        self.batches.len()
    }

    /// An estimate, from the newest batch of some size.
    pub(super) fn bytes_per_row(&self) -> usize {
        let example = self.batches.iter().rfind(|batch| batch.num_rows() >= 256);
        let bytes = |batch: &RecordBatch| -> usize {
            batch.columns().iter().map(|column| column.to_data().get_slice_memory_size().unwrap_or(0)).sum()
        };
        example.map_or(0, |batch| bytes(batch) / batch.num_rows())
    }

    pub(super) fn copy(&self, places: &[Place]) -> Result<RecordBatch> {
        let batches: Vec<&RecordBatch> = self.batches.iter().map(Arc::as_ref).collect();
        Ok(interleave_record_batch(&batches, places)?)
    }

    /// Once the rows that are still needed are the smaller part of those held, copies them out of the batches in which
    /// many others are not.
    pub(super) fn shrink<'a>(&mut self, needed_rows: usize, needed: impl Iterator<Item = &'a mut Place>) -> Result<()> {
        if self.weight <= 2 * needed_rows + 4 * ROWS_AT_A_TIME {
            return Ok(());
        }
        let mut by_batch: Vec<Vec<&mut Place>> = self.batches.iter().map(|_| Vec::new()).collect();
        for place in needed {
            by_batch[place.0].push(place);
        }
        let mut kept = Self::default();
        let mut sparse = Vec::new();
        let mut copied = Vec::new();
        for (batch, mut places) in self.batches.iter().zip(by_batch).filter(|(_, places)| !places.is_empty()) {
            if 4 * places.len() >= 3 * weight_of(batch) {
                let number = kept.push(RecordBatch::clone(batch));
                places.iter_mut().for_each(|place| place.0 = number);
            } else {
                places.iter_mut().for_each(|place| place.0 = sparse.len());
                sparse.push(batch.as_ref());
                places.sort_unstable();
                copied.extend(places);
            }
        }
        for places in copied.chunks_mut(ROWS_AT_A_TIME) {
            let number = kept.next_number();
            let moved = places.iter_mut().enumerate().map(|(row, place)| std::mem::replace(*place, (number, row)));
            kept.push(interleave_record_batch(&sparse, &moved.collect::<Vec<_>>())?);
        }
        *self = kept;
        Ok(())
    }
}

/// One trace's rows.
pub(super) struct Rows {
    pub(super) places: Vec<Place>,
    /// False if there are more than one trace may have.
    pub(super) is_whole: bool,
}

/// Some complete traces.
pub(crate) struct Gathered<R> {
    pub(super) held: Held,
    pub(super) traces: Vec<(Key, Rows)>,
    rows: PhantomData<R>,
}

impl<R> Gathered<R> {
    pub(super) fn new(held: Held, traces: Vec<(Key, Rows)>) -> Self {
        Self { held, traces, rows: PhantomData }
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = Key> {
        self.traces.iter().map(|(key, _)| *key)
    }

    pub(super) fn row_count(&self) -> usize {
        self.traces.iter().map(|(_, rows)| rows.places.len()).sum()
    }

    /// The keys of the ids in a column of text.
    pub(super) fn keys_of(&self, column: &str) -> impl Iterator<Item = Key> {
        let ids_in = |batch: &'_ RecordBatch| batch.column_by_name(column)?.as_string_opt::<i32>().cloned();
        let columns: Vec<_> = self.held.batches.iter().map(|batch| ids_in(batch)).collect();
        self.traces.iter().flat_map(|(_, rows)| &rows.places).filter_map(move |(batch, row)| {
            columns[*batch].as_ref().filter(|ids| ids.is_valid(*row)).map(|ids| key_of(ids.value(*row)))
        })
    }

    /// Gives each trace's position among the keys, its rows, of which there is at least one, and whether those are all.
    pub(super) fn for_each<'a>(&'a self, mut visit: impl FnMut(usize, Vec<R::Lent<'a>>, bool)) -> Result<()>
    where
        R: Part,
    {
        let mut readers: Vec<_> = self.held.batches.iter().map(|_| None).collect();
        for (position, (_, Rows { places, is_whole })) in self.traces.iter().enumerate() {
            let mut rows = Vec::with_capacity(places.len());
            for (batch, row) in places {
                let reader = match &mut readers[*batch] {
                    Some(reader) => reader,
                    unread => unread.insert(Box::new(R::reader(&self.held.batches[*batch])?)),
                };
                reader(*row, &mut rows)?;
            }
            // Traces may share a key.
            while let Some(other) = rows.iter().map(R::trace_of).find(|id| *id != R::trace_of(&rows[0])) {
                visit(position, rows.extract_if(.., |row| R::trace_of(row) == other).collect(), *is_whole);
            }
            visit(position, rows, *is_whole);
        }
        Ok(())
    }
}
