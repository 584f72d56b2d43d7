use std::borrow::Cow;
use std::fmt;
use std::iter::once_with;

use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::cell::{Cell, Entry};
use crate::Refusal;
use crate::decoder::malformed_json;
use crate::limits::{MOST_ATTRIBUTES, too_many_attributes};
use crate::otlp::wire::{List, Str};
use crate::scanner::Scanner;

const USUAL_ENTRIES: usize = 24;

/// A JSON object's members, with their values not yet interpreted.
pub(crate) struct JsonRow<'a>(pub(super) Vec<Entry<'a>>);

#[derive(Debug)]
pub(crate) enum RowError {
    TooManyKeys,
    Invalid(serde_json::Error),
}

impl RowError {
    pub(crate) fn into_refusal(self) -> Refusal {
        match self {
            Self::TooManyKeys => too_many_attributes(),
            Self::Invalid(error) => malformed_json(&error),
        }
    }
}

impl<'a> JsonRow<'a> {
    pub(crate) fn parse(bytes: &'a [u8]) -> Result<Self, RowError> {
        // Checking the encoding once is quicker than once for each member.
        match std::str::from_utf8(bytes) {
            Ok(text) => Scanner::whole(text, Self::read_quickly).map_or_else(|| Self::read_with_serde(text), Ok),
            Err(error) => Err(RowError::Invalid(Error::custom(error))),
        }
    }

    fn read_with_serde(json: &'a str) -> Result<Self, RowError> {
        let mut has_too_many_keys = false;
        let mut deserializer = serde_json::Deserializer::from_str(json);
        match deserializer.deserialize_map(RowVisitor { has_too_many_keys: &mut has_too_many_keys }) {
            Ok(row) => deserializer.end().map(|()| row).map_err(RowError::Invalid),
            Err(_) if has_too_many_keys => Err(RowError::TooManyKeys),
            Err(error) => Err(RowError::Invalid(error)),
        }
    }

    fn read_quickly(scanner: &mut Scanner<'a>) -> Option<Self> {
        let mut entries = Vec::with_capacity(USUAL_ENTRIES);
        scanner.object(|scanner, key| {
            // `push` would build the entry aside, and copying what has just been written stalls the processor.
            match scanner.plain_string() {
                Some(text) => entries.extend(once_with(|| (key.into(), Cell::Text(text.into())))),
                None if scanner.peek()? == b'"' => entries.push((key.into(), Cell::Text(scanner.string()?))),
                None => {
                    let json = scanner.any_value()?;
                    entries.extend(once_with(|| (key.into(), cell(json))));
                }
            }
            (entries.len() <= MOST_ATTRIBUTES).then_some(())
        })?;
        Some(Self(entries))
    }

    /// An object, or an array keyed by position.
    pub(super) fn parse_container(json: &'a str) -> Option<Self> {
        let elements = || serde_json::from_str::<List<&RawValue>>(json).ok().map(|list| list.0);
        let numbered = |(index, value): (usize, &'a RawValue)| (index.to_string().into(), cell(value.get()));
        Self::read_with_serde(json)
            .ok()
            .or_else(|| Some(Self(elements()?.into_iter().enumerate().map(numbered).collect())))
    }

    /// A string's content, or any other value's JSON.
    pub(crate) fn text_of(&self, key: &str) -> Option<&str> {
        self.0.iter().find(|(name, _)| name == key).map(|(_, cell)| cell.text())
    }

    pub(crate) fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(key, _)| &**key)
    }
}

struct RowVisitor<'a> {
    /// An error of serde's can carry only text, so this tells the caller why the visitor stopped.
    has_too_many_keys: &'a mut bool,
}

impl<'de> Visitor<'de> for RowVisitor<'_> {
    type Value = JsonRow<'de>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<Map: MapAccess<'de>>(self, mut map: Map) -> Result<Self::Value, Map::Error> {
        #[derive(Deserialize)]
        struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

        let mut entries = Vec::with_capacity(USUAL_ENTRIES);
        while let Some((Key(key), value)) = map.next_entry::<Key<'de>, &'de RawValue>()? {
            if entries.len() == MOST_ATTRIBUTES {
                *self.has_too_many_keys = true;
                return Err(Error::custom("too many keys"));
            }
            entries.push((key, cell(value.get())));
        }
        Ok(JsonRow(entries))
    }
}

#[inline(always)]
fn cell(json: &str) -> Cell<'_> {
    match json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(text) if !text.contains('\\') => Cell::Text(Cow::Borrowed(text)),
        Some(_) => serde_json::from_str::<Str<'_>>(json).map_or(Cell::Json(json), |text| Cell::Text(text.0)),
        None if json == "null" => Cell::Missing,
        None => Cell::Json(json),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Cause;

    fn refusal_of(json: &[u8]) -> Option<Refusal> {
        JsonRow::parse(json).err().map(RowError::into_refusal)
    }

    #[test]
    fn only_a_row_past_the_limit_has_too_many_keys() {
        // The escape keeps the quick reader from taking the row.
        let row = |keys: usize| format!(r#"{{"\u006b":0{}}}"#, r#","k":0"#.repeat(keys - 1));
        assert_eq!(refusal_of(row(MOST_ATTRIBUTES).as_bytes()), None);
        let refusal = refusal_of(row(MOST_ATTRIBUTES + 1).as_bytes()).unwrap();
        assert_eq!(refusal.cause, Cause::TooLarge);
        assert!(refusal.reason.contains("more than 65536 attributes"), "{refusal:?}");
    }

    #[test]
    fn any_other_fault_is_malformed_and_says_what_it_is() {
        for (json, words) in [
            (&br#"{"a":1"#[..], "cut short"),
            (br#"{"a":1} x"#, "trailing characters"),
            (b"7", "expected an object"),
            (b"{\"a\":\"\xff\"}", "invalid utf-8"),
        ] {
            let refusal = refusal_of(json).unwrap();
            assert_eq!(refusal.cause, Cause::Malformed);
            assert!(refusal.reason.contains(words), "{refusal:?}");
        }
    }
}
