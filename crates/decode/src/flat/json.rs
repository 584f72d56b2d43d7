use std::borrow::Cow;
use std::fmt;
use std::iter::once_with;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::cell::{Cell, Entry};
use crate::limits::{MOST_ATTRIBUTES, too_many_attributes};
use crate::otlp::wire::{List, Str};
use crate::scanner::Scanner;

const USUAL_ENTRIES: usize = 24;

/// A JSON object's members, with their values not yet interpreted.
pub(crate) struct JsonRow<'a>(pub(super) Vec<Entry<'a>>);

impl<'a> JsonRow<'a> {
    pub(crate) fn parse(bytes: &'a [u8]) -> Result<Self, serde_json::Error> {
        // Checking the encoding once is quicker than once for each member.
        match std::str::from_utf8(bytes) {
            Ok(text) => Scanner::whole(text, Self::read_quickly).map_or_else(|| serde_json::from_str(text), Ok),
            Err(error) => Err(serde::de::Error::custom(error)),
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
        serde_json::from_str(json)
            .ok()
            .or_else(|| Some(Self(elements()?.into_iter().enumerate().map(numbered).collect())))
    }

    pub(crate) fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(key, _)| &**key)
    }
}

impl<'de> Deserialize<'de> for JsonRow<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

        struct RowVisitor;

        impl<'de> Visitor<'de> for RowVisitor {
            type Value = JsonRow<'de>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<Map: MapAccess<'de>>(self, mut map: Map) -> Result<Self::Value, Map::Error> {
                let mut entries = Vec::with_capacity(USUAL_ENTRIES);
                while let Some((Key(key), value)) = map.next_entry::<Key<'de>, &'de RawValue>()? {
                    if entries.len() == MOST_ATTRIBUTES {
                        return Err(serde::de::Error::custom(too_many_attributes().reason));
                    }
                    entries.push((key, cell(value.get())));
                }
                Ok(JsonRow(entries))
            }
        }

        deserializer.deserialize_map(RowVisitor)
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
