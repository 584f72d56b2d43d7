//! The rows of whole traces, on their way to being assembled.

use std::marker::PhantomData;

use tracelake_model::{Call, Lend, Packed, Row, Span};
use tracelake_store::shard::{Key, key_of};

pub(super) const ROWS_AT_A_TIME: usize = 4096;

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

/// One trace's rows.
pub(super) struct Rows {
    pub(super) packed: Packed,
    /// False if there are more than one trace may have.
    pub(super) is_whole: bool,
}

/// Some complete traces.
pub(crate) struct Gathered<R> {
    pub(super) traces: Vec<(Key, Rows)>,
    rows: PhantomData<R>,
}

impl<R> Gathered<R> {
    pub(super) fn new(traces: Vec<(Key, Rows)>) -> Self {
        Self { traces, rows: PhantomData }
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = Key> {
        self.traces.iter().map(|(key, _)| *key)
    }

    pub(super) fn row_count(&self) -> usize {
        self.traces.iter().map(|(_, rows)| rows.packed.row_count()).sum()
    }

    /// Gives each trace's position among the keys, its rows, of which there is at least one, and whether those are all.
    pub(super) fn for_each<'a>(&'a self, mut visit: impl FnMut(usize, Vec<R::Lent<'a>>, bool))
    where
        R: Part,
    {
        for (position, (_, Rows { packed, is_whole })) in self.traces.iter().enumerate() {
            let mut rows = R::unpack(packed);
            // Traces may share a key.
            while let Some(other) = rows.iter().map(R::trace_of).find(|id| *id != R::trace_of(&rows[0])) {
                visit(position, rows.extract_if(.., |row| R::trace_of(row) == other).collect(), *is_whole);
            }
            visit(position, rows, *is_whole);
        }
    }
}

impl Gathered<Span> {
    pub(super) fn response_keys(&self) -> impl Iterator<Item = Key> {
        let spans = self.traces.iter().flat_map(|(_, rows)| Span::unpack(&rows.packed));
        spans.filter_map(|span| span.response_id.map(key_of))
    }
}
