//! Finds the scores that decide tasks' outcomes.

use std::sync::Arc;

use foldhash::HashMap;
use futures::TryStreamExt;
use tracelake_model::{Row, SUCCESS_SCORE, Score, Span, Text};

use super::Refresher;
use super::cache::{FileCache, TraceKey, TraceSet, key_of};
use crate::error::Result;
use crate::table::KeyTest;
use crate::{DataFile, Table};

/// Success scores by the key of the trace that they judge.
#[derive(Default)]
pub(super) struct Verdicts(pub(super) HashMap<TraceKey, Vec<Score>>);

impl Verdicts {
    pub(super) fn of(&self, trace_id: &str) -> Vec<Score> {
        let scores = self.0.get(&key_of(trace_id)).into_iter().flatten();
        scores.filter(|score| score.trace_id.as_deref() == Some(trace_id)).cloned().collect()
    }

    pub(super) fn add(&mut self, scores: impl IntoIterator<Item = Score>) {
        for score in scores {
            if let Some(trace_id) = &score.trace_id {
                self.0.entry(key_of(trace_id)).or_default().push(score);
            }
        }
    }
}

/// The success scores in one file, without their comments.
async fn success_scores(cache: &mut FileCache, table: &Table, file: &DataFile) -> Result<Vec<Score>> {
    let test = KeyTest { column: "name", passes: Arc::new(|name| name == SUCCESS_SCORE) };
    let (mut scores, mut batches) = (Vec::new(), cache.scan(table, file, Some(test)).await?);
    while let Some(batch) = batches.try_next().await? {
        scores.extend(Score::from_batch(&batch)?.into_iter().map(|score| Score {
            comment: None,
            attributes: None,
            ..score
        }));
    }
    Ok(scores)
}

pub(super) async fn verdicts_on(
    cache: &mut FileCache,
    table: &Table,
    files: &[Arc<DataFile>],
    traces: &TraceSet,
) -> Result<Verdicts> {
    let mut verdicts = Verdicts::default();
    for file in files.iter().filter(|_| !traces.is_empty()) {
        if !cache.index(table, file).await?.find(traces).is_empty() {
            let is_wanted = |score: &Score| score.trace_id.as_ref().is_some_and(|id| traces.contains(&key_of(id)));
            verdicts.add(success_scores(cache, table, file).await?.into_iter().filter(is_wanted));
        }
    }
    Ok(verdicts)
}

impl Refresher {
    /// The traces that the success scores in these files judge by trace id, and those that they judge by response.
    pub(crate) async fn judged_by(
        &mut self,
        scores: &[Arc<DataFile>],
        spans: &[Arc<DataFile>],
    ) -> Result<[TraceSet; 2]> {
        let Self { lake, cache, .. } = self;
        let mut by_trace = TraceSet::default();
        for file in scores {
            let scores = success_scores(cache, &lake.scores, file).await?;
            by_trace.extend(scores.iter().filter_map(|score| score.trace_id.as_deref()).map(key_of));
        }
        Ok([by_trace, ByResponse::read(cache, &lake.scores, scores).await?.traces(&lake.spans, spans).await?])
    }
}

/// Success scores that name only the response that they judge.
#[derive(Default)]
pub(super) struct ByResponse(HashMap<Text, Vec<Score>>);

impl ByResponse {
    pub(super) async fn read(cache: &mut FileCache, table: &Table, files: &[Arc<DataFile>]) -> Result<Self> {
        let mut found = Self::default();
        for file in files {
            if cache.index(table, file).await?.row_count() < file.rows {
                for score in
                    success_scores(cache, table, file).await?.into_iter().filter(|score| score.trace_id.is_none())
                {
                    found.0.entry(score.response_id.clone().unwrap_or_default()).or_default().push(score);
                }
            }
        }
        Ok(found)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn of<'a>(&'a self, spans: &'a [Span]) -> impl Iterator<Item = Score> + 'a {
        spans.iter().filter_map(|span| self.0.get(span.response_id.as_ref()?)).flatten().cloned()
    }

    /// The traces that hold the responses. There is no index for this, so it reads the ids of every span.
    async fn traces(self, table: &Table, files: &[Arc<DataFile>]) -> Result<TraceSet> {
        let mut traces = TraceSet::default();
        let is_needed = !self.0.is_empty();
        let test = KeyTest { column: "response_id", passes: Arc::new(move |id| self.0.contains_key(id)) };
        for file in files.iter().filter(|_| is_needed) {
            let mut batches = table.scan(file, |column| column == "trace_id", Some(test.clone())).await?;
            while let Some(batch) = batches.try_next().await? {
                traces.extend(Span::from_batch(&batch)?.iter().map(|span| key_of(&span.trace_id)));
            }
        }
        Ok(traces)
    }
}
