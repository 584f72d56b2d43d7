//! Finds the scores that decide tasks' outcomes.

use std::sync::Arc;

use foldhash::HashMap;
use futures::TryStreamExt;
use itertools::Itertools;
use tracelake_assemble::Ruling;
use tracelake_model::{Row, SUCCESS_SCORE, Score, SpanOf};
use tracelake_store::shard::{Key, key_of, keys_in};
use tracelake_store::{DataFile, KeyTest, Piece, Snapshot, Table};

use super::{Refresher, View};
use crate::error::Result;
use crate::find::{By, Depth, Files, Finder, Keys, assembled_columns, is_among};

/// The ruling on each of some traces or responses. A backlog has millions, so they go by their ids' hashes,
/// which are too long to collide.
#[derive(Default)]
pub(super) struct Rulings(HashMap<[u8; 16], Ruling>);

fn hash_of(id: &str) -> [u8; 16] {
    xxhash_rust::xxh3::xxh3_128(id.as_bytes()).to_le_bytes()
}

impl Rulings {
    pub(super) fn on(&self, id: &str) -> Option<Ruling> {
        self.0.get(&hash_of(id)).cloned()
    }

    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn add(&mut self, id: &str, ruling: Ruling) {
        let key = hash_of(id);
        let joined = match self.0.remove(&key) {
            Some(known) => known.join(ruling),
            None => ruling,
        };
        self.0.insert(key, joined);
    }

    pub(super) async fn on_traces(
        finder: &mut Finder,
        (table, snapshot): (&Table, &Snapshot),
        traces: &Arc<Keys>,
        depth: Depth,
    ) -> Result<Self> {
        let mut rulings = Self::default();
        for file in files_of(finder.find((table, snapshot), By::Trace, traces, depth).await?) {
            let add = |score: &Score, ruling| {
                if let Some(id) = &score.trace_id {
                    rulings.add(id, ruling);
                }
            };
            visit(table, &file, is_among(traces), add).await?;
        }
        Ok(rulings)
    }

    /// From the scores that name only the response that they judge.
    pub(super) async fn on_responses(
        finder: &mut Finder,
        (table, snapshot): (&Table, &Snapshot),
        responses: Keys,
        depth: Depth,
    ) -> Result<Self> {
        let mut rulings = Self::default();
        let found = finder.find((table, snapshot), By::Response, &responses, depth).await?;
        let test = is_of_a_response_among(responses);
        for file in files_of(found) {
            let add = |score: &Score, ruling| {
                if let (None, Some(id)) = (&score.trace_id, &score.response_id) {
                    rulings.add(id, ruling);
                }
            };
            visit(table, &file, test.clone(), add).await?;
        }
        Ok(rulings)
    }

    /// Those on these spans' responses, joined.
    pub(super) fn on_responses_of(&self, spans: &[SpanOf<&str>]) -> Option<Ruling> {
        spans.iter().filter(|_| !self.is_empty()).filter_map(|span| self.on(span.response_id?)).reduce(Ruling::join)
    }
}

fn files_of(found: Vec<(Piece, Vec<Key>)>) -> Files {
    found.into_iter().map(|(piece, _)| piece.file).dedup().collect()
}

fn is_of_a_response_among(responses: Keys) -> KeyTest {
    KeyTest { column: "response_id", passes: Arc::new(move |id| responses.contains(&key_of(id))) }
}

fn is_of_success() -> KeyTest {
    KeyTest { column: "name", passes: Arc::new(|name| name == SUCCESS_SCORE) }
}

/// Hands over the file's scores that pass the test and rule on an outcome.
async fn visit(table: &Table, file: &DataFile, test: KeyTest, mut take: impl FnMut(&Score, Ruling)) -> Result<()> {
    let mut batches = table.recall_and_keep(file, assembled_columns(table), Some(test)).await?;
    while let Some(batch) = batches.try_next().await? {
        for score in Score::from_batch(&batch)? {
            Ruling::of(&score).into_iter().for_each(|ruling| take(&score, ruling));
        }
    }
    Ok(())
}

impl Refresher {
    /// The traces that the success scores in these files judge by trace id, and those that they judge by response.
    pub(crate) async fn judged_by(&mut self, view: &View, scores: &[Arc<DataFile>]) -> Result<[Keys; 2]> {
        let Self { lake, finder, .. } = self;
        // This reads small files several at a time, and they are then at hand.
        finder.indexes.each_of(&lake.scores, scores, |_| ()).await?;
        let mut by_trace = Keys::default();
        let mut responses = Keys::default();
        for file in scores {
            let add = |score: &Score, _| match (&score.trace_id, &score.response_id) {
                (Some(id), _) => by_trace.extend([key_of(id)]),
                (None, id) => responses.extend(id.as_deref().map(key_of)),
            };
            visit(&lake.scores, file, is_of_success(), add).await?;
        }
        let found = finder.find((&lake.spans, &view.spans), By::Response, &responses, Depth::Whole).await?;
        let test = is_of_a_response_among(responses);
        let mut by_response = Keys::default();
        for (piece, _) in found {
            let ids = lake.spans.columns_where(|name| ["trace_id", "response_id"].contains(&name));
            let mut batches = lake.spans.recall_piece(&piece, ids, Some(test.clone())).await?;
            while let Some(batch) = batches.try_next().await? {
                by_response.extend(keys_in(&batch));
            }
        }
        Ok([by_trace, by_response])
    }
}
