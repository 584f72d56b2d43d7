//! A quick reader for JSON as programs usually write it, which is most of the cost of a load.
//!
//! It only ever declines: on `None` the caller reads the record again with `serde_json`, which has the last word on
//! what is valid and gives the errors.

use std::borrow::Cow;

use wide::u8x32;

#[derive(Clone)]
pub(crate) struct Scanner<'a> {
    json: &'a str,
    at: usize,
}

/// A bit for each byte that is a quote, a backslash or a control character.
#[inline(always)]
fn special_bytes(bytes: [u8; 32]) -> u32 {
    let bytes = u8x32::from(bytes);
    let all = u8x32::splat;
    (bytes.simd_eq(all(b'"')) | bytes.simd_eq(all(b'\\')) | bytes.simd_eq(bytes.min(all(b' ' - 1)))).to_bitmask()
}

/// The bytes before the first quote, backslash or control character.
#[inline(always)]
fn plain_length(bytes: &[u8]) -> usize {
    let mut length = 0;
    while let Some(block) = bytes.get(length..).and_then(<[u8]>::first_chunk) {
        match special_bytes(*block) {
            0 => length += block.len(),
            found => return length + found.trailing_zeros() as usize,
        }
    }
    length + bytes[length..].iter().take_while(|byte| !matches!(byte, b'"' | b'\\' | ..b' ')).count()
}

impl<'a> Scanner<'a> {
    /// Gives what `read` does, if that is the whole of `json`.
    pub(crate) fn whole<T>(json: &'a str, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let mut scanner = Self { json, at: 0 };
        read(&mut scanner).filter(|_| scanner.peek().is_none())
    }

    fn rest(&self) -> &'a [u8] {
        self.json.as_bytes().get(self.at..).unwrap_or_default()
    }

    /// The next byte after any white space.
    #[inline]
    pub(crate) fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.json.as_bytes().get(self.at)? {
                b' ' | b'\n' | b'\r' | b'\t' => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    /// Passes these very bytes, if they are next.
    #[inline]
    pub(crate) fn take(&mut self, expected: &str) -> bool {
        let is_next = self.rest().starts_with(expected.as_bytes());
        self.at += if is_next { expected.len() } else { 0 };
        is_next
    }

    #[inline(always)]
    fn expect(&mut self, byte: u8) -> Option<()> {
        (self.json.as_bytes().get(self.at) == Some(&byte) || self.peek()? == byte).then(|| self.at += 1)
    }

    /// A string without escapes, if one is the very next thing.
    #[inline(always)]
    pub(crate) fn plain_string(&mut self) -> Option<&'a str> {
        let rest = self.json.get(self.at..)?.strip_prefix('"')?;
        let length = plain_length(rest.as_bytes());
        let text = rest.get(..length).filter(|_| rest.as_bytes().get(length) == Some(&b'"'))?;
        self.at += length + 2;
        Some(text)
    }

    #[inline(always)]
    pub(crate) fn string(&mut self) -> Option<Cow<'a, str>> {
        self.plain_string().map(Cow::Borrowed).or_else(|| self.any_string())
    }

    #[inline(never)]
    fn any_string(&mut self) -> Option<Cow<'a, str>> {
        let start = self.at;
        (self.peek()? == b'"').then_some(())?;
        if self.at > start {
            return self.string();
        }
        let mut texts = serde_json::Deserializer::from_str(self.json.get(start..)?).into_iter::<String>();
        let text = texts.next()?.ok()?;
        self.at += texts.byte_offset();
        Some(text.into())
    }

    /// A value of any kind, as it is written.
    pub(crate) fn any_value(&mut self) -> Option<&'a str> {
        let first = self.peek()?;
        let start = self.at;
        let digits = self.rest().iter().take_while(|byte| byte.is_ascii_digit()).count();
        if digits > 0 && (first != b'0' || digits == 1) && matches!(self.rest().get(digits), Some(b',' | b'}')) {
            self.at += digits;
        } else if !(self.take("true") || self.take("false") || self.take("null")) {
            let mut values =
                serde_json::Deserializer::from_str(self.json.get(start..)?).into_iter::<serde::de::IgnoredAny>();
            values.next()?.ok()?;
            self.at += values.byte_offset();
        }
        self.json.get(start..self.at)
    }

    /// `member` is given each key, and must read its value.
    #[inline]
    pub(crate) fn object(&mut self, mut member: impl FnMut(&mut Self, &'a str) -> Option<()>) -> Option<()> {
        self.list(b'{', b'}', |scanner| {
            let key = scanner.plain_string().or_else(|| scanner.peek().and_then(|_| scanner.plain_string()))?;
            scanner.expect(b':')?;
            member(scanner, key)
        })
    }

    #[inline]
    pub(crate) fn array(&mut self, element: impl FnMut(&mut Self) -> Option<()>) -> Option<()> {
        self.list(b'[', b']', element)
    }

    #[inline]
    fn list(&mut self, open: u8, close: u8, mut item: impl FnMut(&mut Self) -> Option<()>) -> Option<()> {
        self.expect(open)?;
        if self.peek()? != close {
            // No item starts with `close`, so a comma at the end declines.
            while item(self).map(|()| self.expect(b','))?.is_some() {}
        }
        self.expect(close)
    }
}
