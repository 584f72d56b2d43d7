//! A quick reader for JSON as programs usually write it, which is most of the cost of a load.
//!
//! It only ever declines: on `None` the caller reads the record again with `serde_json`, which has the last word on
//! what is valid and gives the errors.

use std::borrow::Cow;

use crate::otlp::wire::Str;

#[derive(Clone)]
pub(crate) struct Scanner<'a> {
    json: &'a str,
    at: usize,
}

/// The high bit of the first byte that is a quote, a backslash or a control character, and perhaps of later ones.
fn special_bytes(word: u64) -> u64 {
    const ONES: u64 = u64::MAX / 0xFF;
    let below = |word: u64, byte: u8| word.wrapping_sub(ONES * u64::from(byte)) & !word;
    let equal_to = |byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
    (equal_to(b'"') | equal_to(b'\\') | below(word, b' ')) & (ONES << 7)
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

    #[inline]
    fn expect(&mut self, byte: u8) -> Option<()> {
        (self.peek()? == byte).then(|| self.at += 1)
    }

    /// Moves to the next quote, backslash or control character, and gives it.
    #[inline]
    fn next_special(&mut self) -> Option<u8> {
        while let Some(word) = self.rest().first_chunk() {
            let found = special_bytes(u64::from_le_bytes(*word));
            if found != 0 {
                self.at += found.trailing_zeros() as usize / 8;
                return self.rest().first().copied();
            }
            self.at += 8;
        }
        self.at += self.rest().iter().position(|byte| matches!(byte, b'"' | b'\\' | ..b' '))?;
        self.rest().first().copied()
    }

    #[inline(always)]
    pub(crate) fn string(&mut self) -> Option<Cow<'a, str>> {
        self.expect(b'"')?;
        let start = self.at;
        if self.next_special()? != b'"' {
            return self.escaped_string(start - 1);
        }
        self.at += 1;
        self.json.get(start..self.at - 1).map(Cow::Borrowed)
    }

    #[cold]
    fn escaped_string(&mut self, opening_quote: usize) -> Option<Cow<'a, str>> {
        self.at = opening_quote;
        serde_json::from_str::<Str<'_>>(self.any_value()?).ok().map(|text| text.0)
    }

    /// A value of any kind, as it is written.
    pub(crate) fn any_value(&mut self) -> Option<&'a str> {
        let (first, start) = (self.peek()?, self.at);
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
    pub(crate) fn object(&mut self, mut member: impl FnMut(&mut Self, Cow<'a, str>) -> Option<()>) -> Option<()> {
        self.list(b'{', b'}', |scanner| {
            let key = scanner.string().filter(|key| matches!(key, Cow::Borrowed(_)))?;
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
        while self.expect(close).is_none() {
            item(self)?;
            if self.expect(b',').is_some() {
                (self.peek()? != close).then_some(())?;
            } else {
                return self.expect(close);
            }
        }
        Some(())
    }
}
