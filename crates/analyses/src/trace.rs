use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use tracelake_assemble::{Assembler, ExplainedSpan, Ruling};
use tracelake_conversation::Conversation;
use tracelake_model::{Lend, Row, Score, Span, Task};
use tracelake_query::{Arguments, Engine, Result, Scope, Session};
use tracelake_store::{Marker, progress};

/// More are too many to show, or to hold.
const MOST_SPANS_SHOWN: usize = 200_000;

/// One trace, assembled afresh from its facts.
#[derive(Debug, Clone)]
pub struct TraceView {
    /// `None` if the trace shows no agent work. A sealed task is the stored one, whichever spans are left.
    pub task: Option<Task>,
    pub spans: Vec<ExplainedSpan>,
    pub scores: Vec<Score>,
    pub conversation: Conversation,
}

/// An id as the lake holds it: hex is in lower case.
pub fn stored_id(trace_id: &str) -> String {
    let is_hex = trace_id.len() == 32 && trace_id.bytes().all(|digit| digit.is_ascii_hexdigit());
    if is_hex { trace_id.to_lowercase() } else { trace_id.into() }
}

async fn read<R: Row>(session: &Session, query: &str, trace_id: &str) -> Result<Vec<R>> {
    let mut rows = Vec::new();
    for batch in session.plan(query, &Arguments::default().with("id", stored_id(trace_id))).await?.collect().await? {
        rows.extend(R::from_batch(&batch)?);
    }
    Ok(rows)
}

/// `None` if the lake has neither a span of the trace nor its task.
pub async fn find(engine: &Engine, trace_id: &str) -> Result<Option<TraceView>> {
    let watermark = progress::watermark(engine.lake()).await?;
    let session = engine.session(Scope::default())?;
    // Other columns are then decoded only for the few rows that match.
    session.context().state_ref().write().config_mut().options_mut().execution.parquet.pushdown_filters = true;
    let own_spans = format!("SELECT * FROM spans WHERE trace_id = $id LIMIT {MOST_SPANS_SHOWN}");
    let spans: Vec<Span> = read(&session, &own_spans, trace_id).await?;
    let mut sealed: Option<Task> = None;
    if session.pin(&engine.lake().tasks).await?.marker(&Marker::Sealed).is_some() {
        sealed = read(&session, "SELECT * FROM tasks WHERE trace_id = $id AND is_sealed", trace_id).await?.pop();
    }
    if spans.is_empty() && sealed.is_none() {
        return Ok(None);
    }
    let responses: StringArray = spans.iter().map(|span| span.response_id.as_deref()).collect();
    session.add_rows("responses", RecordBatch::try_from_iter([("id", Arc::new(responses) as ArrayRef)])?)?;
    let judged = "SELECT * FROM scores WHERE trace_id = $id
        UNION ALL SELECT * FROM scores WHERE trace_id IS NULL AND response_id IN (SELECT id FROM responses)
        ORDER BY time";
    let scores: Vec<Score> = read(&session, judged, trace_id).await?;
    let conversation = tracelake_conversation::read(&spans);
    let spans = spans.iter().map(Span::lend).collect();
    let mut assembler = Assembler::new(engine.rules().clone());
    assembler.use_learned(tracelake_derive::learned_timeouts(engine.lake()).await?.into());
    let (task, spans) = assembler.explain(spans, Ruling::deciding(&scores), watermark);
    Ok(Some(TraceView { task: sealed.or(task), spans, scores, conversation }))
}
