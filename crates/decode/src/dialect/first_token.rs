//! The time to a streamed call's first token, which every library records in its own way.

use chrono_tz::Tz;
use tracelake_model::Span;

use crate::otlp::wire::Item;
use crate::parse::parse_time;

const SECONDS: f64 = 1000.0;

/// Attributes of the span or of one of its events, each with the milliseconds in its unit.
const WAITS: &[(&str, f64)] = &[
    ("tracelake.time_to_first_token_ms", 1.0),
    ("gen_ai.response.time_to_first_chunk", SECONDS),
    ("gen_ai.client.operation.time_to_first_chunk", SECONDS),
    (SERVERS_WAIT, SECONDS),
    ("ai.response.msToFirstChunk", 1.0),
];
const SERVERS_WAIT: &str = "gen_ai.server.time_to_first_token";
const LANGFUSE_MOMENT: &str = "langfuse.observation.completion_start_time";
const CHUNK_EVENTS: &[&str] = &[
    "First Token Stream Event",
    "gen_ai.content.completion.chunk",
    "llm.content.completion.chunk",
    "mlflow.chunk.item.0",
];

pub(super) fn millis_until(span: &Span, item: &Item<'_>) -> Option<f64> {
    let stated = || [item].into_iter().chain(&item.events.0).find_map(|holder| stated_in(holder, span));
    let marked = || {
        let chunk = item.events.0.iter().find(|event| CHUNK_EVENTS.contains(&&*event.name));
        let moment = match chunk {
            Some(chunk) => chunk.start.time().ok()??,
            None => parse_time(&item.label(LANGFUSE_MOMENT)?, Tz::UTC, None).ok()?,
        };
        Some(moment.millis_since(span.start_time?))
    };
    // Some libraries write zero for a call that was not streamed.
    stated().or_else(marked).filter(|millis| *millis > 0.0)
}

fn stated_in(item: &Item<'_>, span: &Span) -> Option<f64> {
    item.attributes.0.iter().find_map(|attribute| {
        let (key, unit) = WAITS.iter().find(|(key, _)| *key == &*attribute.key)?;
        let is_in_millis =
            *key == SERVERS_WAIT && span.scope.as_ref().is_some_and(|scope| scope.starts_with("strands"));
        Some(attribute.value.as_number()? * if is_in_millis { 1.0 } else { *unit })
    })
}
