//! Finds the files that hold a trace, or a model's response, at any age. Ids are random, so statistics cannot.
//!
//! A [`FileIndex`] lists the keys of one [`Piece`] of a file. Those of small and new files are looked through one by one.
//! The others are merged into the segments of a [`Directory`], which say which few pieces are worth a look. Files never
//! change, so none of this can go stale, and all of it can be made again.

mod directory;
mod file_index;
mod segment;

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use tracelake_model::TableKind;
use tracelake_store::shard::Key;
use tracelake_store::{DataFile, KeyTest, Lake, Piece, Result, Snapshot, Table, shard};

use self::directory::{Candidate, Directory};
pub(crate) use self::file_index::{FileIndex, FileIndexes, assembled_columns};
use crate::refresh::RefreshSettings;

/// For so few traces, a segment is taken at its word, which spares reading the ids of each file that it names. It names
/// a wrong file for about one trace in two million, and that only costs work.
const FEW_TRACES: usize = 4096;

pub(crate) type Keys = HashSet<Key>;
pub(crate) type Files = Vec<Arc<DataFile>>;

/// Which id a row is found by.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum By {
    Trace,
    /// Of `scores`, only those that name no trace are found this way.
    Response,
}

/// How far to look, in a lake whose directories have outgrown their memory.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Depth {
    /// Through the newest segments, as many as fit. It is for traces that show no sign of being old.
    Memory,
    Whole,
}

pub(crate) fn is_among(traces: &Arc<Keys>) -> KeyTest {
    let traces = traces.clone();
    trace_test(move |key| traces.contains(&key))
}

pub(crate) fn trace_test(passes: impl Fn(Key) -> bool + Send + Sync + 'static) -> KeyTest {
    KeyTest { column: "trace_id", passes: Arc::new(move |trace_id| passes(shard::key_of(trace_id))) }
}

pub(crate) struct Finder {
    pub(crate) indexes: FileIndexes,
    lake: Lake,
    settings: RefreshSettings,
    /// `None` for one that looks through every file, and so stores nothing.
    directories: Option<HashMap<(TableKind, By), Directory>>,
}

impl Finder {
    pub(crate) fn new(lake: &Lake, settings: &RefreshSettings) -> Self {
        Self { directories: Some(HashMap::default()), ..Self::without_directories(lake, settings) }
    }

    pub(crate) fn without_directories(lake: &Lake, settings: &RefreshSettings) -> Self {
        Self {
            indexes: FileIndexes::new(settings.rows_in_a_piece),
            lake: lake.exactly(),
            settings: settings.clone(),
            directories: None,
        }
    }

    /// Some pieces, in the table's order, among which are all that hold any of the keys. Running rows are left out.
    pub(crate) async fn candidates(
        &mut self,
        place: (&Table, &Snapshot),
        by: By,
        keys: &Keys,
        depth: Depth,
    ) -> Result<Vec<Piece>> {
        Ok(self.look_up(place, by, keys, depth).await?.into_iter().map(|candidate| candidate.piece).collect())
    }

    async fn look_up(
        &mut self,
        (table, snapshot): (&Table, &Snapshot),
        by: By,
        keys: &Keys,
        depth: Depth,
    ) -> Result<Vec<Candidate>> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let Some(directories) = &mut self.directories else {
            let pieces = self.indexes.pieces_of(snapshot.files().iter().filter(|file| !file.holds_running));
            return Ok(pieces.into_iter().map(|piece| Candidate { piece, listed: None }).collect());
        };
        let new = || Directory::new(&self.lake, table, by, &self.settings);
        let directory = directories.entry((table.kind(), by)).or_insert_with(new);
        directory.candidates(&mut self.indexes, snapshot, keys, depth).await
    }

    /// Covers the files that have settled, so that the first late span or score does not find much to catch up on.
    pub(crate) async fn keep_up_with(&mut self, (table, snapshot): (&Table, &Snapshot)) -> Result<()> {
        let Some(directories) = &mut self.directories else { return Ok(()) };
        let new = || Directory::new(&self.lake, table, By::Trace, &self.settings);
        directories.entry((table.kind(), By::Trace)).or_insert_with(new).bring_up_to(&mut self.indexes, snapshot).await
    }

    /// The pieces that hold a row with any of the keys, and those of the keys that they hold.
    pub(crate) async fn find(
        &mut self,
        (table, snapshot): (&Table, &Snapshot),
        by: By,
        keys: &Keys,
        depth: Depth,
    ) -> Result<Vec<(Piece, Vec<Key>)>> {
        let candidates = self.candidates((table, snapshot), by, keys, depth).await?;
        self.indexes.find(table, by, &candidates, keys).await
    }

    /// The files that hold a row of any of the traces, and those of the traces that they hold. Very rarely it names
    /// a trace in a file that lacks it.
    pub(crate) async fn holders(
        &mut self,
        place: (&Table, &Snapshot),
        traces: &Keys,
    ) -> Result<Vec<(Arc<DataFile>, Vec<Key>)>> {
        let candidates = self.look_up(place, By::Trace, traces, Depth::Whole).await?;
        let is_trusted = |candidate: &Candidate| candidate.listed.is_some() && traces.len() <= FEW_TRACES;
        let (trusted, rest): (Vec<_>, Vec<_>) = candidates.into_iter().partition(is_trusted);
        let rest: Vec<Piece> = rest.into_iter().map(|candidate| candidate.piece).collect();
        let read = self.indexes.find(place.0, By::Trace, &rest, traces).await?;
        let listed = trusted.into_iter().map(|Candidate { piece, listed }| (piece, listed.unwrap_or_default()));
        let mut holders = Vec::<(Arc<DataFile>, Vec<Key>)>::new();
        for (piece, traces) in listed.chain(read) {
            match holders.last_mut() {
                Some((file, known)) if *file == piece.file => known.extend(traces),
                _ => holders.push((piece.file, traces)),
            }
        }
        Ok(holders)
    }

    pub(crate) async fn files_with(&mut self, place: (&Table, &Snapshot), traces: &Keys) -> Result<Files> {
        Ok(self.holders(place, traces).await?.into_iter().map(|(file, _)| file).collect())
    }

    /// Whether no row of the table is found that way.
    pub(crate) async fn finds_nothing(&mut self, (table, snapshot): (&Table, &Snapshot), by: By) -> Result<bool> {
        let unlisted = self.candidates((table, snapshot), by, &Keys::from_iter([0]), Depth::Memory).await?;
        let directory = self.directories.as_ref().and_then(|all| all.get(&(table.kind(), by)));
        let mut is_empty = directory.is_none_or(Directory::is_empty);
        self.indexes.each(table, by, &unlisted, |_, index| is_empty &= index.keys.is_empty()).await?;
        Ok(is_empty)
    }

    /// Whether [`Depth::Memory`] left anything out, when each directory was last used.
    pub(crate) fn has_outgrown_memory(&self) -> bool {
        self.directories.iter().flat_map(HashMap::values).any(Directory::has_outgrown_memory)
    }

    /// Deletes every segment, in case one is damaged.
    pub(crate) async fn start_afresh(&mut self) -> Result<()> {
        for (name, _) in self.lake.notes.sizes_in(directory::FOLDER).await? {
            self.lake.notes.delete(&name).await?;
        }
        *self = Self::new(&self.lake, &self.settings);
        Ok(())
    }
}
