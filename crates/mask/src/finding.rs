use std::ops::Range;

/// Where a secret is in a text.
pub(crate) struct Finding<'a> {
    pub(crate) kind: &'a str,
    pub(crate) range: Range<usize>,
}

/// Whether no word goes on into this position. An escape such as `\n`, `\u00a0` or `%20` is no word.
pub(crate) fn starts_a_word(text: &[u8], position: usize) -> bool {
    match &text[..position] {
        [.., b'\\', b'n' | b'r' | b't'] => true,
        [.., b'\\', b'u', _, _, _, _] => true,
        [.., b'%', high, low] if high.is_ascii_hexdigit() && low.is_ascii_hexdigit() => true,
        [.., last] => !last.is_ascii_alphanumeric(),
        [] => true,
    }
}
