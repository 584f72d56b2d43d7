//! Keeps a text that is JSON valid when a part of it is replaced.

use std::ops::Range;

/// Follows a text's quotes, from one finding to the next.
pub(crate) struct Quotes<'a> {
    text: &'a [u8],
    position: usize,
    is_in_string: bool,
}

impl<'a> Quotes<'a> {
    /// `None` for a text that does not open as JSON does.
    pub(crate) fn of(text: &'a [u8]) -> Option<Self> {
        let is_json = matches!(text.trim_ascii(), [b'{', ..] | [b'[', .., b']']);
        is_json.then_some(Self { text, position: 0, is_in_string: false })
    }

    /// The part of the range that can be replaced, and what its replacement needs on each side. Ranges come in order.
    pub(crate) fn fit(&mut self, mut range: Range<usize>) -> (Range<usize>, &'a [u8]) {
        let text = self.text;
        while self.position < range.start || (self.position < range.end && text[self.position] == b'"') {
            self.position += self.step();
        }
        range.start = self.position.min(range.end);
        if !self.is_in_string {
            let is_bare = |byte: &&u8| byte.is_ascii_alphanumeric() || b".+-".contains(byte);
            let value = range.start - text[..range.start].iter().rev().take_while(is_bare).count()
                ..range.start + text[range.start..].iter().take_while(is_bare).count();
            let is_number = value.end >= range.end
                && text.get(value.start).is_some_and(|first| matches!(first, b'0'..=b'9' | b'-'));
            return if is_number { (value, b"\"") } else { (range, b"") };
        }
        while self.position < range.end && text[self.position] != b'"' {
            self.position += self.step();
        }
        range.end = self.position.min(text.len());
        let quote = inner_quote(text, &range);
        (range, quote)
    }

    /// Gives the length of the character or the escape that is next.
    fn step(&mut self) -> usize {
        match self.text[self.position..] {
            [b'"', ..] => {
                self.is_in_string = !self.is_in_string;
                1
            }
            [b'\\', b'u', a, b, c, d, ..] if [a, b, c, d].iter().all(u8::is_ascii_hexdigit) => 6,
            [b'\\', next, ..] if next.is_ascii() => 2,
            _ => 1,
        }
    }
}

/// A number in JSON that is itself within a string takes the quotes of its name.
fn inner_quote<'a>(text: &'a [u8], range: &Range<usize>) -> &'a [u8] {
    let is_number = text[range.clone()].iter().all(u8::is_ascii_digit);
    match text[..range.start].trim_ascii_end().strip_suffix(b":") {
        Some(name @ [before @ .., b'\\', b'"']) if is_number => {
            &name[before.len() - before.iter().rev().take_while(|byte| **byte == b'\\').count()..]
        }
        _ => b"",
    }
}
