//! Replaces some traces' closed rows in `tasks` or `calls`.
//!
//! A small file is rewritten at once. Rewriting a large one for a late score would be most of the work, so such rows
//! are left pending until a sweep folds them in.

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::TryStreamExt;
use itertools::Itertools;
use tracelake_store::shard::{Key, keys_in, rows_where};
use tracelake_store::{Change, DataFile, FileWriter, KeyTest, Marker, Pending, Piece, Reach, Shards, Snapshot, Table};

use super::is_stale;
use super::strays::SortingWriter;
use crate::error::Result;
use crate::find::{By, Depth, FileIndex, Finder, Keys, trace_test};

/// A round that changes any of them writes them all, at about a kilobyte each. More are folded in at once.
const MOST_PENDING_ROWS: usize = 20_000;
/// Late scores fall all over a lake, so folding all of them in each minute would cost more the older it is.
const FILES_IN_A_SWEEP: usize = 4;
/// The indexes of this many large files fit in memory together.
const MOST_TRACES_LOCATED: usize = 16;

/// Which pending rows a round folds in.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fold {
    #[default]
    None,
    /// Those of the few files that have waited longest.
    Oldest,
    All,
}

pub(crate) struct Revision {
    table: Table,
    snapshot: Snapshot,
    shards: Shards,
    writer: SortingWriter,
    replaced: Arc<Keys>,
    /// The files that hold the replaced traces' old rows, with those traces.
    holders: Vec<(Arc<DataFile>, Vec<Key>)>,
    /// The replaced traces whose new rows are to be pending.
    put_off: Keys,
    pending: Vec<RecordBatch>,
    has_changed_pending: bool,
}

impl Revision {
    pub(crate) async fn begin(
        finder: &mut Finder,
        (table, snapshot): (&Table, &Snapshot),
        shards: Shards,
        replaced: Arc<Keys>,
        most_rows_rewritten_at_once: u64,
    ) -> Result<Self> {
        let holders = finder.holders((table, snapshot), &replaced).await?;
        let large = holders.iter().filter(|(file, _)| file.rows > most_rows_rewritten_at_once);
        let mut put_off: Keys = large.flat_map(|(_, traces)| traces).copied().collect();
        if put_off.len() > MOST_PENDING_ROWS {
            put_off = Keys::default();
        }
        let mut pending = table.pending_rows(snapshot, shards).await?;
        let rows_before = row_count(&pending);
        for batch in pending.iter_mut().filter(|_| !replaced.is_empty()) {
            *batch = rows_where(batch, |key| !replaced.contains(&key))?;
        }
        Ok(Self {
            table: table.clone(),
            snapshot: snapshot.clone(),
            shards,
            writer: SortingWriter::new(table),
            has_changed_pending: !put_off.is_empty() || row_count(&pending) < rows_before,
            replaced,
            holders,
            put_off,
            pending,
        })
    }

    /// Takes all the new rows of some traces.
    pub(super) async fn add(&mut self, mut rows: RecordBatch) -> Result<()> {
        if !self.put_off.is_empty() {
            self.pending.push(rows_where(&rows, |key| self.put_off.contains(&key))?);
            rows = rows_where(&rows, |key| !self.put_off.contains(&key))?;
        }
        self.writer.push(rows).await
    }

    /// The files that are `renewed` come out as new, whether or not any of their rows has changed.
    pub(crate) async fn finish(mut self, finder: &mut Finder, fold: Fold, renewed: &[Arc<DataFile>]) -> Result<Change> {
        let fold = if row_count(&self.pending) > MOST_PENDING_ROWS { Fold::All } else { fold };
        let folded = self.choose_folded(finder, fold).await?;
        let mut homes = finder.holders((&self.table, &self.snapshot), &folded).await?;

        // The overlay can only hide a trace's old rows behind new ones, so those of a trace left with none go now.
        let may_hide = self.has_changed_pending || !folded.is_empty();
        let overlaid = self.pending.iter().filter(|_| may_hide).flat_map(keys_in);
        let overlaid: Keys = overlaid.filter(|key| !folded.contains(key)).collect();
        for (file, traces) in std::mem::take(&mut self.holders) {
            if traces.iter().any(|key| !overlaid.contains(key)) && homes.iter().all(|(home, _)| *home != file) {
                homes.push((file, Vec::new()));
            }
        }
        let gone =
            Arc::new(self.replaced.iter().filter(|key| !overlaid.contains(key)).chain(&folded).copied().collect());

        let mut change = Change::default();
        let mut homeless = folded.clone();
        for (file, mut traces) in homes {
            traces.retain(|key| homeless.remove(key));
            let is_renewed = renewed.contains(&file);
            change.added.extend(self.rewrite(finder, &file, &gone, &traces.into_iter().collect(), is_renewed).await?);
            change.removed.push(file);
        }
        for batch in self.pending.iter().filter(|_| !homeless.is_empty()) {
            self.writer.push(rows_where(batch, |key| homeless.contains(&key))?).await?;
        }
        for mut file in self.writer.finish().await? {
            file.shards = self.shards;
            change.added.push(file);
        }
        change.restated = renewed.iter().filter(|file| !change.removed.contains(file)).cloned().collect();
        if may_hide {
            let rows = self.pending.iter().map(|batch| rows_where(batch, |key| overlaid.contains(&key)));
            let rows = rows.collect::<tracelake_store::Result<_>>()?;
            let reach = reach_of(finder, (&self.table, &self.snapshot), &overlaid).await?;
            change.pending = Some(Pending { shards: self.shards, rows, reach });
        }
        Ok(change)
    }

    async fn choose_folded(&self, finder: &mut Finder, fold: Fold) -> Result<Keys> {
        let oldest_first = || self.pending.iter().flat_map(keys_in);
        if fold != Fold::Oldest {
            return Ok(oldest_first().filter(|_| fold == Fold::All).collect());
        }
        let mut waiting: Keys = oldest_first().collect();
        let mut folded = Keys::default();
        for _ in 0..FILES_IN_A_SWEEP {
            let Some(first) = oldest_first().find(|key| waiting.contains(key)) else { break };
            let files = finder.files_with((&self.table, &self.snapshot), &Keys::from_iter([first])).await?;
            let neighbours = finder.indexes.find_in(&self.table, &files, &waiting).await?;
            folded.extend(neighbours.into_iter().flat_map(|(_, traces)| traces).chain([first]));
            waiting.retain(|key| !folded.contains(key));
        }
        Ok(folded)
    }

    /// Writes the file's rows again, without those that are `gone`, and with the pending ones of the `folded` traces.
    async fn rewrite(
        &mut self,
        finder: &mut Finder,
        file: &Arc<DataFile>,
        gone: &Arc<Keys>,
        folded: &Keys,
        is_renewed: bool,
    ) -> Result<Vec<DataFile>> {
        // Among new rows, old ones would widen the range of times that queries go by, or pass for renewed.
        let stays_apart = !file.is_small()
            || is_stale(file, self.snapshot.marker(&Marker::Stale))
            || file.shards.without(self.shards) != Shards::NONE;
        let survives = {
            let gone = gone.clone();
            trace_test(move |key| !gone.contains(&key))
        };
        let pieces = finder.indexes.pieces_of([file]);
        if stays_apart && pieces.len() > 1 && !file.is_foreign && !is_renewed {
            let touched = finder.indexes.find(&self.table, By::Trace, &pieces, gone).await?;
            if (1..pieces.len()).contains(&touched.len()) {
                return self.rewrite_pieces(touched, survives, folded).await;
            }
        }
        let mut own_writer = stays_apart.then(|| FileWriter::in_place_of(&self.table, file));
        let mut write = async |batch| match &mut own_writer {
            Some(writer) => Ok(writer.push(batch).await?),
            None => self.writer.push(batch).await,
        };

        let mut has_survivors = false;
        let look = |index: &FileIndex| has_survivors |= index.keys.iter().any(|key| !gone.contains(key));
        finder.indexes.each_of(&self.table, std::slice::from_ref(file), look).await?;
        if has_survivors {
            let mut batches = self.table.recall(file, self.table.schema(), Some(survives)).await?;
            while let Some(batch) = batches.try_next().await? {
                write(batch).await?;
            }
        }
        for batch in self.pending.iter().filter(|_| !folded.is_empty()) {
            write(rows_where(batch, |key| folded.contains(&key))?).await?;
        }
        let Some(own_writer) = own_writer else { return Ok(Vec::new()) };
        let mut written = own_writer.finish().await?;
        for successor in written.iter_mut().filter(|_| is_renewed) {
            successor.sequence = None;
        }
        Ok(written)
    }

    /// A folded trace's rows go to the first piece that had any of its old ones.
    async fn rewrite_pieces(
        &self,
        touched: Vec<(Piece, Vec<Key>)>,
        survives: KeyTest,
        folded: &Keys,
    ) -> Result<Vec<DataFile>> {
        let mut unplaced = folded.clone();
        let mut revised = Vec::new();
        let last = touched.len() - 1;
        for (number, (piece, traces)) in touched.into_iter().enumerate() {
            let traces = Keys::from_iter(traces);
            let own: Keys = unplaced.extract_if(|key| number == last || traces.contains(key)).collect();
            let rows = self.pending.iter().map(|batch| rows_where(batch, |key| own.contains(&key)));
            revised.push((piece, rows.collect::<tracelake_store::Result<_>>()?));
        }
        Ok(Vec::from_iter(self.table.write_revised(revised, survives).await?))
    }
}

/// For many traces it settles for the files that may hold them, which takes no reading.
async fn reach_of(finder: &mut Finder, place: (&Table, &Snapshot), traces: &Keys) -> Result<Reach> {
    let holders = if traces.len() <= MOST_TRACES_LOCATED {
        finder.files_with(place, traces).await?
    } else if finder.has_outgrown_memory() {
        return Ok(Reach::default());
    } else {
        let pieces = finder.candidates(place, By::Trace, traces, Depth::Whole).await?;
        pieces.into_iter().map(|piece| piece.file).dedup().collect()
    };
    Ok(Reach::of(holders.iter().map(Arc::as_ref)))
}

fn row_count(batches: &[RecordBatch]) -> usize {
    batches.iter().map(RecordBatch::num_rows).sum()
}
