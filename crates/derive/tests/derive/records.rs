//! Spans and scores that are built by hand, and stored as a load would.

use tracelake_assemble::{Rules, UserPrice};
use tracelake_model::{Row, Score, Span, SpanKind, Time};
use tracelake_store::{Lake, Load};

/// A model call with a million output tokens, under a root that may be yet to come.
pub(crate) fn call(trace: u32, span: u32, time: Time, model: &str) -> Span {
    Span {
        trace_id: trace.to_string().into(),
        span_id: format!("call-{span}").into(),
        parent_span_id: Some("root".into()),
        kind: SpanKind::Llm,
        model: Some(model.into()),
        response_id: Some(format!("response-{trace}-{span}").into()),
        output_tokens: Some(1_000_000),
        start_time: Some(time),
        end_time: Some(time),
        received_at: time,
        ..Span::default()
    }
}

pub(crate) fn root(trace: u32, time: Time) -> Span {
    Span {
        trace_id: trace.to_string().into(),
        span_id: "root".into(),
        kind: SpanKind::Agent,
        start_time: Some(time),
        end_time: Some(time),
        received_at: time,
        ..Span::default()
    }
}

pub(crate) fn task(trace: u32, time: Time, model: &str) -> [Span; 2] {
    [call(trace, 0, time, model), root(trace, time)]
}

pub(crate) fn failure(trace: u32, time: Time) -> Score {
    Score {
        trace_id: Some(trace.to_string().into()),
        name: "success".into(),
        value: Some(0.0),
        received_at: time,
        ..Score::default()
    }
}

/// Each model comes with its dollars for a million output tokens.
pub(crate) fn priced(models: &[(&str, f64)]) -> Rules {
    let price = |&(model, output): &(&str, f64)| UserPrice {
        model: Some(model.into()),
        input: Some(0.0),
        output: Some(output),
        ..UserPrice::default()
    };
    Rules { prices: models.iter().map(price).collect(), ..Rules::default() }
}

pub(crate) async fn load(lake: &Lake, spans: Vec<Span>, scores: Vec<Score>) {
    let mut load = Load::new(lake);
    load.add(Span::to_batch(&spans), scores, Vec::new()).await.unwrap();
    load.commit().await.unwrap();
}
