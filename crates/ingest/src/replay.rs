//! Loads rejected records again, once their cause is mended.

use std::collections::{HashMap, HashSet};

use tracelake_decode::{Decoded, Mapping, Receipt, Settings};
use tracelake_model::Reject;
use tracelake_store::{Lake, Load};

use crate::error::Result;
use crate::registry::{Registry, SchemaId, Schemas};
use crate::source::{ReadWith, Source};
use crate::spans::Spans;
use crate::{Summary, prompts};

/// Reads each reject as it was first read, except where `overrides` says otherwise. Those that can now be read leave
/// `rejects`; the rest stay, with their present reason.
pub async fn replay_rejects(
    lake: &Lake,
    settings: &Settings,
    registry: Option<&Registry>,
    overrides: impl Fn(Option<&str>) -> Mapping,
) -> Result<Summary> {
    let mut load = Load::new(lake);
    let mut summary = Summary::default();
    // One decoder for each input, since identical rows are numbered within their file.
    let mut sources: HashMap<String, Source> = HashMap::new();
    let mut seen = HashSet::new();
    for file in lake.rejects.snapshot().await?.files() {
        let mut decoded = Decoded::default();
        let mut remaining = Vec::new();
        let rejects = lake.rejects.read_rows::<Reject>(file).await?;
        let from_kafka =
            rejects.iter().filter(|reject| reject.topic.is_some()).filter_map(|reject| reject.raw.as_deref());
        let mut schemas = Schemas::default();
        schemas.add(&SchemaId::named_by(from_kafka), registry).await?;
        for reject in rejects {
            let Some(raw) = &reject.raw else {
                remaining.push(reject);
                continue;
            };
            // A file that was loaded twice has each of its rejects twice.
            if reject.file.is_some()
                && !seen.insert((reject.file.clone(), reject.line, xxhash_rust::xxh3::xxh3_128(raw)))
            {
                continue;
            }
            let stored: ReadWith =
                reject.read_with.as_deref().and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
            let mapping = stored.mapping.overridden_by(&overrides(reject.topic.as_deref()));
            let source = match sources.entry(format!("{:?}", (&reject.file, &mapping, &stored.header, stored.series))) {
                std::collections::hash_map::Entry::Occupied(entry) => entry.into_mut(),
                std::collections::hash_map::Entry::Vacant(entry) => {
                    let source = Source::new(settings, &mapping)?;
                    entry.insert(Source { decoder: source.decoder.in_series(stored.series), ..source })
                }
            };
            source.read_with.header = stored.header;
            // One Kafka record can hold several rejects, and rows that were stored under its own position.
            let position =
                stored.position.as_ref().map(|position| format!("{position}!{:x}", xxhash_rust::xxh3::xxh3_64(raw)));
            let receipt = Receipt { received_at: lake.now(), position: position.as_deref(), sent_at: stored.sent_at };
            match &source.read_with.header {
                Some(header) => {
                    for row in header.reader(raw.as_slice()).byte_records().map_while(std::result::Result::ok) {
                        source.decoder.delimited(header, &row, raw.ends_with(b"\n"), receipt, &mut decoded);
                    }
                }
                None => schemas.decode(&source.decoder, raw, receipt, &mut decoded),
            }
            let restated = decoded.refusals.drain(..).map(|refusal| Reject {
                reason: refusal.reason.into(),
                cause: refusal.cause.as_str().into(),
                raw: refusal.raw.or_else(|| reject.raw.clone()),
                ..reject.clone()
            });
            remaining.extend(restated);
        }
        // The record of a lost file is nothing that could have been loaded.
        let records: Vec<_> = remaining.iter().filter(|reject| reject.cause != Reject::DAMAGED).collect();
        let (spans, counts) = Spans::expecting(decoded.spans.len()).finish(&mut decoded, records.into_iter());
        summary.add(counts);
        load.add(prompts::place(lake, spans).await?, decoded.scores, remaining).await?;
        load.replaces_rejects(file.clone());
    }
    load.commit().await?;
    Ok(summary)
}
