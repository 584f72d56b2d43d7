//! Prompt and reply text: how much of it is kept, and how it is recognised under names that no dialect lists.

use std::borrow::Cow;

use serde::Serialize;
use tracelake_model::{Span, SpanKind, Text};

/// The most bytes kept of any one text.
pub(crate) const MAX_TEXT_BYTES: usize = 256 * 1024;

/// When text is not kept, a string longer than this is dropped whatever its name.
const LONGEST_LABEL: usize = 512;

const USUAL_VALUE_BYTES: usize = 32;

const TEXT_WORDS: &[&str] = &[
    "answer",
    "args",
    "arguments",
    "body",
    "choices",
    "chunk",
    "completion",
    "completions",
    "content",
    "contents",
    "description",
    "documents",
    "input",
    "inputs",
    "instructions",
    "message",
    "messages",
    "output",
    "outputs",
    "prompt",
    "prompts",
    "query",
    "question",
    "reply",
    "request",
    "response",
    "result",
    "text",
    "transcript",
];

/// A name that ends in one of these describes text without holding any.
const LABEL_WORDS: &[&str] = &[
    "count", "effort", "format", "id", "ids", "method", "model", "name", "reason", "reasons", "role", "status", "tier",
    "tokens", "type", "version",
];

pub(crate) fn cut(text: &str) -> Cow<'_, str> {
    if text.len() <= MAX_TEXT_BYTES {
        return Cow::Borrowed(text);
    }
    let end = text.floor_char_boundary(MAX_TEXT_BYTES);
    Cow::Owned(format!("{}…[cut: {} more bytes]", &text[..end], text.len() - end))
}

#[inline]
pub(crate) fn kept(text: &str) -> Text {
    if text.len() <= MAX_TEXT_BYTES { Text::new(text) } else { cut(text).into() }
}

/// As [`kept`], but written in its place: copying a short text that has just been written stalls the processor.
#[inline(always)]
pub(crate) fn keep_in(column: &mut Option<Text>, text: &str) {
    if text.len() <= size_of::<Text>() {
        column.insert(Text::const_new("")).push_str(text);
    } else {
        *column = Some(kept(text));
    }
}

/// Whether a string or a structure of `length` bytes under this name may hold what a user or a model wrote.
pub(crate) fn may_be_text(name: &str, length: usize) -> bool {
    let name = crate::field::snake_case(name);
    let is_label = name.rsplit('_').next().is_some_and(|last| LABEL_WORDS.contains(&last));
    length > LONGEST_LABEL || (!is_label && name.split('_').any(|word| TEXT_WORDS.contains(&word)))
}

/// It only has to tell apart the inputs within one task, so it is short.
pub(crate) fn digest_input(span: &mut Span) {
    let input = span.input.as_deref().filter(|input| span.kind == SpanKind::Tool && !input.is_empty());
    span.input_digest = input.map(|input| (xxhash_rust::xxh3::xxh3_64(input.as_bytes()) >> 40) as i64);
}

pub(crate) fn warn(span: &mut Span, warning: &str) {
    match &mut span.warnings {
        Some(warnings) if warnings.contains(warning) => {}
        Some(warnings) => warnings.extend([",", warning]),
        None => span.warnings = Some(warning.into()),
    }
}

/// Writes a JSON object member by member.
#[derive(Default)]
pub(crate) struct JsonObject(Vec<u8>);

impl JsonObject {
    pub(crate) fn insert(&mut self, key: &str, value: &(impl Serialize + ?Sized)) {
        self.open_member(key);
        // Writing strings and numbers to memory cannot fail.
        let _ = serde_json::to_writer(&mut self.0, value);
    }

    pub(crate) fn insert_json(&mut self, key: &str, json: &str) {
        self.open_member(key);
        self.0.extend_from_slice(json.as_bytes());
    }

    fn open_member(&mut self, key: &str) {
        self.0.reserve(key.len() + USUAL_VALUE_BYTES);
        self.0.push(if self.0.is_empty() { b'{' } else { b',' });
        let _ = serde_json::to_writer(&mut self.0, key);
        self.0.push(b':');
    }

    /// `None` if the object has no members.
    pub(crate) fn finish(mut self) -> Option<Text> {
        if self.0.is_empty() {
            return None;
        }
        self.0.push(b'}');
        String::from_utf8(self.0).ok().map(Text::from)
    }
}
