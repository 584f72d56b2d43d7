//! Reads inputs from start to end: one thread cuts them into chunks, and the others decode.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use arrow::array::RecordBatch;
use futures::{StreamExt, TryStreamExt};
use tokio::sync::mpsc;
use tracelake_decode::{Habits, Mapping, Settings};
use tracelake_model::{Reject, Score};
use tracelake_store::Lake;

use super::chunk::{Chunk, OpenFile};
use super::{Input, reader};
use crate::error::Result;
use crate::source::{Source, worker_count};
use crate::spans::Spans;
use crate::{Summary, prompts};

const USUAL_SPANS_IN_A_CHUNK: usize = 1280;

/// How one input is to be read.
#[derive(Clone)]
pub(super) struct Plan {
    pub(super) input: Input,
    pub(super) mapping: Mapping,
    pub(super) series: u32,
    pub(super) habits: Habits,
}

/// What only the whole of an input shows.
#[derive(Clone, Default)]
pub(super) struct Seen {
    pub(super) nameless_rows: Vec<u64>,
    pub(super) habits: Habits,
}

pub(super) struct Rows {
    pub(super) spans: RecordBatch,
    pub(super) scores: Vec<Score>,
    pub(super) rejects: Vec<Reject>,
}

/// Gives what was seen of each plan's input.
pub(super) async fn read(
    lake: &Lake,
    plans: Vec<Plan>,
    settings: &Settings,
    bytes_read: Arc<AtomicU64>,
    mut take: impl AsyncFnMut(Rows) -> Result<()>,
) -> Result<(Summary, Vec<Seen>)> {
    let (sender, mut chunks) = mpsc::channel::<(usize, Chunk)>(2);
    let mut seen = vec![Seen::default(); plans.len()];
    let settings = settings.clone();
    let reader = tokio::task::spawn_blocking(move || {
        for (index, Plan { input, mapping, series, habits }) in plans.into_iter().enumerate() {
            let mut source = Source::new(&settings, &mapping)?;
            source.decoder = source.decoder.in_series(series);
            source.decoder.adopt(&habits);
            source.read_with.series = series;
            reader::read(&input, source, bytes_read.clone(), &mut |chunk| {
                sender.blocking_send((index, chunk)).is_ok()
            })?;
        }
        Result::Ok(())
    });

    let decode = |(index, chunk): (usize, Chunk)| {
        let received_at = lake.now();
        tokio::task::spawn_blocking(move || {
            let mut spans = Spans::expecting(USUAL_SPANS_IN_A_CHUNK);
            let (mut decoded, rejects) = chunk.decode(received_at, |decoded| spans.take_from(decoded, None))?;
            let (spans, summary) = spans.finish(&mut decoded, rejects.iter());
            Result::Ok((
                index,
                chunk.file,
                Rows { spans, scores: decoded.scores, rejects },
                decoded.nameless_rows,
                summary,
            ))
        })
    };
    let mut decoded =
        futures::stream::poll_fn(|context| chunks.poll_recv(context)).map(decode).buffered(worker_count() + 1);
    let mut total = Summary::default();
    let mut current = None::<Arc<OpenFile>>;
    while let Some(result) = decoded.try_next().await? {
        let (index, file, rows, nameless_rows, summary) = result?;
        seen[index].nameless_rows.extend(nameless_rows);
        seen[index].habits = file.source.decoder.habits();
        if let Some(finished) = current.replace(file.clone()).filter(|previous| !Arc::ptr_eq(previous, &file)) {
            finished.check_mapping()?;
        }
        total.add(summary);
        take(Rows { spans: prompts::place(lake, rows.spans).await?, ..rows }).await?;
    }
    reader.await??;
    current.map_or(Ok(()), |last| last.check_mapping())?;
    Ok((total, seen))
}
