use tracelake_assemble::{Assembler, ExplainedSpan};
use tracelake_model::{Row, Score, Span, Task};

use crate::error::Result;
use crate::statement::Arguments;
use crate::{Engine, Period};

/// One trace, assembled afresh from its facts.
#[derive(Debug, Clone)]
pub struct TraceView {
    /// `None` if the trace shows no agent work.
    pub task: Option<Task>,
    pub spans: Vec<ExplainedSpan>,
    pub scores: Vec<Score>,
}

/// An id as the lake holds it: hex is in lower case.
pub(crate) fn stored_id(trace_id: &str) -> String {
    let is_hex = trace_id.len() == 32 && trace_id.bytes().all(|digit| digit.is_ascii_hexdigit());
    if is_hex { trace_id.to_lowercase() } else { trace_id.into() }
}

impl Engine {
    /// `None` if the lake has no span of the trace.
    pub async fn trace(&self, trace_id: &str) -> Result<Option<TraceView>> {
        let watermark = self.lake.watermark().await?;
        let session = self.session(Period::default(), Vec::new())?;
        let arguments = Arguments::default().with("id", stored_id(trace_id));
        let (mut spans, mut scores) = (Vec::new(), Vec::new());
        for batch in session.collect("SELECT * FROM spans WHERE trace_id = $id", &arguments).await? {
            spans.extend(Span::from_batch(&batch)?);
        }
        if spans.is_empty() {
            return Ok(None);
        }
        let judged = "SELECT * FROM scores WHERE trace_id = $id
            UNION ALL SELECT * FROM scores WHERE trace_id IS NULL AND response_id IN (SELECT response_id FROM spans WHERE trace_id = $id)
            ORDER BY time";
        for batch in session.collect(judged, &arguments).await? {
            scores.extend(Score::from_batch(&batch)?);
        }
        let (task, spans) = Assembler::new((*self.rules).clone()).explain(spans, &scores, watermark);
        Ok(Some(TraceView { task, spans, scores }))
    }
}
