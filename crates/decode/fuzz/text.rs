//! Gives each input to what reads the text within records: the masker, conversations, and coding agents' sessions.
#![no_main]

use serde::de::IgnoredAny;
use tracelake_decode::SessionFile;
use tracelake_mask::Masker;
use tracelake_model::{Span, SpanKind};

fn is_json(bytes: &[u8]) -> bool {
    serde_json::from_slice::<IgnoredAny>(bytes).is_ok()
}

fn mask(bytes: &[u8]) {
    let masker = Masker::default();
    let mut masked = bytes.to_vec();
    assert_eq!(masker.record(&mut masked), masked != bytes);
    if bytes.starts_with(b"{") && is_json(bytes) {
        assert!(is_json(&masked), "{}", String::from_utf8_lossy(&masked));
    }
}

fn converse(text: &str) {
    let text = || Some(text.into());
    let call = Span { kind: SpanKind::Llm, input: text(), output: text(), ..Span::default() };
    let with_events = Span { span_id: "b".into(), content: text(), events: text(), ..call.clone() };
    tracelake_conversation::read(&[call, with_events]).transcript();
}

fn read_session(bytes: &[u8]) {
    let Some(mut session) = SessionFile::recognise(bytes) else { return };
    for line in bytes.split(|byte| *byte == b'\n') {
        assert!(session.read(line).iter().all(|record| record == line || is_json(record)));
    }
    assert!(session.finish().iter().all(|record| is_json(record)));
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    mask(bytes);
    converse(&String::from_utf8_lossy(bytes));
    read_session(bytes);
});
