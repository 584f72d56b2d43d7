//! Finds the scores that decide tasks' outcomes.

use std::sync::Arc;

use foldhash::HashMap;
use futures::TryStreamExt;
use tracelake_assemble::Ruling;
use tracelake_model::{Row, SUCCESS_SCORE, Score, SpanOf};
use tracelake_store::{DataFile, KeyTest, Table};

use super::Refresher;
use super::cache::{FileCache, TraceSet, key_of, keys_in};
use super::excerpt::is_among;
use crate::error::Result;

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

    pub(super) fn is_empty(&self) -> bool {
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
        cache: &mut FileCache,
        table: &Table,
        files: &[Arc<DataFile>],
        traces: &Arc<TraceSet>,
    ) -> Result<Self> {
        let mut rulings = Self::default();
        for file in &cache.files_with(table, files, traces).await? {
            let add = |score: &Score, ruling| {
                if let Some(id) = &score.trace_id {
                    rulings.add(id, ruling);
                }
            };
            visit(cache, table, file, is_among(traces), add).await?;
        }
        Ok(rulings)
    }

    /// From the scores that name only the response that they judge.
    pub(super) async fn on_responses(cache: &mut FileCache, table: &Table, files: &[Arc<DataFile>]) -> Result<Self> {
        let mut rulings = Self::default();
        for file in &cache.files_where(table, files, |file, index| index.row_count() < file.rows).await? {
            let add = |score: &Score, ruling| {
                if let (None, Some(id)) = (&score.trace_id, &score.response_id) {
                    rulings.add(id, ruling);
                }
            };
            visit(cache, table, file, is_of_success(), add).await?;
        }
        Ok(rulings)
    }

    /// Those on these spans' responses, joined.
    pub(super) fn on_responses_of(&self, spans: &[SpanOf<&str>]) -> Option<Ruling> {
        spans.iter().filter(|_| !self.is_empty()).filter_map(|span| self.on(span.response_id?)).reduce(Ruling::join)
    }

    /// There is no index of responses, so this reads the ids of every span.
    async fn traces_of_responses(self, table: &Table, files: &[Arc<DataFile>]) -> Result<TraceSet> {
        let mut traces = TraceSet::default();
        let is_needed = !self.is_empty();
        let test = KeyTest { column: "response_id", passes: Arc::new(move |id| self.on(id).is_some()) };
        for file in files.iter().filter(|_| is_needed) {
            let mut batches = table.scan(file, |column| column == "trace_id", Some(test.clone())).await?;
            while let Some(batch) = batches.try_next().await? {
                traces.extend(keys_in(&batch));
            }
        }
        Ok(traces)
    }
}

fn is_of_success() -> KeyTest {
    KeyTest { column: "name", passes: Arc::new(|name| name == SUCCESS_SCORE) }
}

/// Hands over the file's scores that pass the test and rule on an outcome.
async fn visit(
    cache: &mut FileCache,
    table: &Table,
    file: &DataFile,
    test: KeyTest,
    mut take: impl FnMut(&Score, Ruling),
) -> Result<()> {
    let mut batches = cache.scan(table, file, Some(test)).await?;
    while let Some(batch) = batches.try_next().await? {
        for score in Score::from_batch(&batch)? {
            Ruling::of(&score).into_iter().for_each(|ruling| take(&score, ruling));
        }
    }
    Ok(())
}

impl Refresher {
    /// The traces that the success scores in these files judge by trace id, and those that they judge by response.
    pub(crate) async fn judged_by(
        &mut self,
        scores: &[Arc<DataFile>],
        spans: &[Arc<DataFile>],
    ) -> Result<[TraceSet; 2]> {
        let Self { lake, cache, .. } = self;
        // First, since it reads small files several at a time, and they are then at hand.
        let on_responses = Rulings::on_responses(cache, &lake.scores, scores).await?;
        let mut by_trace = TraceSet::default();
        for file in scores {
            let add = |score: &Score, _| by_trace.extend(score.trace_id.as_deref().map(key_of));
            visit(cache, &lake.scores, file, is_of_success(), add).await?;
        }
        Ok([by_trace, on_responses.traces_of_responses(&lake.spans, spans).await?])
    }
}
