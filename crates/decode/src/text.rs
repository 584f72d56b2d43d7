//! How much of a text is kept, and how the rest of a span is written as JSON.

use std::borrow::Cow;

use serde::Serialize;
use tracelake_model::{Span, SpanKind, Text};

/// The most bytes kept of any one text.
pub(crate) const MAX_TEXT_BYTES: usize = 256 * 1024;

/// A cut goes back this far for the end of a word, since the start of a secret might not be known for one.
const LONGEST_WORD: usize = 4096;
const USUAL_VALUE_BYTES: usize = 32;

pub(crate) fn cut(text: &str) -> Cow<'_, str> {
    if text.len() <= MAX_TEXT_BYTES {
        return Cow::Borrowed(text);
    }
    let last = &text.as_bytes()[MAX_TEXT_BYTES - LONGEST_WORD..MAX_TEXT_BYTES];
    let gap = last.windows(2).rposition(|pair| !pair[0].is_ascii_digit() && matches!(pair[1], b' ' | b'\n' | b'"'));
    let end = gap.map_or(text.floor_char_boundary(MAX_TEXT_BYTES), |gap| MAX_TEXT_BYTES - LONGEST_WORD + gap + 2);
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

/// It only has to tell apart the inputs within one task, so it is short.
pub(crate) fn digest_input(span: &mut Span) {
    let input = span.input.as_deref().filter(|input| span.kind == SpanKind::Tool && !input.is_empty());
    span.input_digest = input.map(|input| (xxhash_rust::xxh3::xxh3_64(input.as_bytes()) >> 40) as i64);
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
