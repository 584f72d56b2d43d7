//! Loads files: one thread reads and cuts them into chunks, and the others decode.

mod chunk;
mod input;
mod reader;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use futures::{StreamExt, TryStreamExt};
use tokio::sync::mpsc;
use tracelake_decode::{Decoded, Mapping, Settings};
use tracelake_model::{Reject, Time};
use tracelake_store::{Lake, Load};

use self::chunk::Chunk;
pub use self::input::{Input, find_inputs};
use crate::Summary;
use crate::error::Result;
use crate::source::{Source, worker_count};
use crate::spans::Spans;

/// The lake's notes of the mapping that each file was loaded with.
const LOADS: &str = "loads";
const USUAL_SPANS_IN_A_CHUNK: usize = 1280;

/// Stores all of the inputs or, if one cannot be read as a whole, none. `bytes_read` counts along for a progress bar.
pub async fn load_files(
    lake: &Lake,
    inputs: Vec<Input>,
    settings: &Settings,
    mapping: &Mapping,
    bytes_read: Arc<AtomicU64>,
) -> Result<Summary> {
    let (sender, mut chunks) = mpsc::channel::<Chunk>(2);
    let loaded = inputs.iter().filter_map(Input::fingerprint).collect::<Vec<_>>();
    let used = mapping;
    let settings = settings.clone();
    let mapping = mapping.clone();
    let clock = lake.clone();
    let reader = tokio::task::spawn_blocking(move || {
        for input in &inputs {
            let source = Source::new(&settings, &mapping)?;
            reader::read(input, source, bytes_read.clone(), &mut |chunk| sender.blocking_send(chunk).is_ok())?;
        }
        Result::Ok(())
    });

    let decode = |chunk: Chunk| {
        let received_at = clock.now();
        tokio::task::spawn_blocking(move || {
            let mut spans = Spans::expecting(USUAL_SPANS_IN_A_CHUNK);
            let (mut decoded, rejects) = chunk.decode(received_at, |decoded| spans.take_from(decoded))?;
            let (spans, summary) = spans.finish(&mut decoded, rejects.iter());
            Result::Ok((chunk.file, spans, decoded.scores, rejects, summary))
        })
    };
    let mut decoded =
        futures::stream::poll_fn(|context| chunks.poll_recv(context)).map(decode).buffered(worker_count() + 1);
    let mut load = Load::new(lake);
    let mut total = Summary::default();
    let mut current = None::<Arc<chunk::OpenFile>>;
    while let Some(result) = decoded.try_next().await? {
        let (file, spans, scores, rejects, summary) = result?;
        if let Some(finished) = current.replace(file.clone()).filter(|previous| !Arc::ptr_eq(previous, &file)) {
            finished.check_mapping()?;
        }
        total.add(summary);
        load.add(spans, scores, rejects).await?;
    }
    reader.await??;
    current.map_or(Ok(()), |last| last.check_mapping())?;
    load.commit().await?;
    let remember = |name: String| async move { lake.notes.write(&format!("{LOADS}/{name}"), used).await };
    futures::stream::iter(loaded).map(remember).buffer_unordered(16).try_collect::<()>().await?;
    Ok(total)
}

/// The inputs that were last loaded under another mapping. Missing ids derive from the mapped values, so their rows
/// would be stored as new tasks.
pub async fn loaded_otherwise(lake: &Lake, inputs: &[Input], mapping: &Mapping) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for (input, fingerprint) in inputs.iter().filter_map(|input| Some((input, input.fingerprint()?))) {
        let earlier = lake.notes.read::<Mapping>(&format!("{LOADS}/{fingerprint}")).await?;
        names.extend(earlier.filter(|earlier| earlier != mapping).map(|_| input.name()));
    }
    Ok(names)
}

/// Decodes the start of an input, and stores nothing.
pub fn preview(input: &Input, settings: &Settings, mapping: &Mapping, now: Time) -> Result<(Decoded, Vec<Reject>)> {
    let mut first = None;
    reader::read(input, Source::new(settings, mapping)?, Arc::default(), &mut |chunk| {
        first = Some(chunk);
        false
    })?;
    let Some(chunk) = first else { return Ok(Default::default()) };
    let decoded = chunk.decode(now, |_| {})?;
    chunk.file.check_mapping()?;
    Ok(decoded)
}
