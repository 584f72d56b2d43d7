//! An OTLP request, borrowed from its bytes. Both encodings and both signals are read into these types.
//!
//! JSON is taken as exporters really write it: integers as numbers or strings, enums by number or name, `null` for an
//! absent field, and the older and snake-case spellings of keys.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::de::{self, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use tracelake_model::{Text, Time};

use super::value::Value;
use crate::limits::{DEEPEST_NESTING, MOST_ATTRIBUTES, push, too_deep, too_many_attributes};
use crate::refusal::excerpt;
use crate::{Cause, Refusal};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub(crate) struct Request<'a> {
    #[serde(alias = "resource_spans", alias = "batches")]
    pub(crate) resource_spans: List<Group<'a>>,
    #[serde(alias = "resource_logs")]
    pub(crate) resource_logs: List<Group<'a>>,
}

/// What one resource sent.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub(crate) struct Group<'a> {
    pub(crate) resource: Option<Described<'a>>,
    #[serde(rename = "scopeSpans", alias = "scope_spans", alias = "instrumentationLibrarySpans")]
    #[serde(alias = "scopeLogs", alias = "scope_logs")]
    pub(crate) scopes: List<Scoped<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub(crate) struct Scoped<'a> {
    #[serde(alias = "instrumentationLibrary")]
    pub(crate) scope: Option<Described<'a>>,
    #[serde(rename = "spans", alias = "logRecords", alias = "log_records")]
    pub(crate) items: List<Item<'a>>,
    #[serde(alias = "schema_url")]
    pub(crate) schema_url: Str<'a>,
}

/// A resource or a scope.
#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(crate) struct Described<'a> {
    pub(crate) name: Str<'a>,
    pub(crate) version: Str<'a>,
    pub(crate) attributes: List<KeyValue<'a>>,
}

/// A span, an event, a link or a log record.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub(crate) struct Item<'a> {
    #[serde(alias = "trace_id")]
    pub(crate) trace_id: Id<'a>,
    #[serde(alias = "span_id")]
    pub(crate) span_id: Id<'a>,
    #[serde(alias = "parent_span_id")]
    pub(crate) parent_span_id: Id<'a>,
    #[serde(alias = "trace_state")]
    pub(crate) trace_state: Str<'a>,
    pub(crate) flags: Scalar<'a>,
    #[serde(alias = "eventName", alias = "event_name")]
    pub(crate) name: Str<'a>,
    pub(crate) kind: Scalar<'a>,
    #[serde(rename = "startTimeUnixNano", alias = "start_time_unix_nano")]
    #[serde(alias = "timeUnixNano", alias = "time_unix_nano")]
    pub(crate) start: Scalar<'a>,
    #[serde(rename = "endTimeUnixNano", alias = "end_time_unix_nano")]
    #[serde(alias = "observedTimeUnixNano", alias = "observed_time_unix_nano")]
    pub(crate) end: Scalar<'a>,
    pub(crate) attributes: List<KeyValue<'a>>,
    #[serde(alias = "dropped_attributes_count")]
    pub(crate) dropped_attributes_count: Scalar<'a>,
    #[serde(alias = "dropped_events_count")]
    pub(crate) dropped_events_count: Scalar<'a>,
    #[serde(alias = "dropped_links_count")]
    pub(crate) dropped_links_count: Scalar<'a>,
    pub(crate) events: List<Item<'a>>,
    pub(crate) links: List<Item<'a>>,
    pub(crate) status: Option<ItemStatus<'a>>,
}

impl<'a> Item<'a> {
    pub(crate) fn attribute(&self, key: &str) -> Option<&Value<'a>> {
        self.attributes.0.iter().rfind(|attribute| &*attribute.key == key).map(|attribute| &attribute.value)
    }

    pub(crate) fn label(&self, key: &str) -> Option<Text> {
        self.attribute(key)?.as_label().map(Text::from)
    }

    pub(crate) fn trace_id(&self) -> Result<Option<Text>, Refusal> {
        self.trace_id.read("trace id", 16)
    }

    pub(crate) fn span_id(&self) -> Result<Option<Text>, Refusal> {
        self.span_id.read("span id", 8)
    }

    pub(crate) fn parent_span_id(&self) -> Result<Option<Text>, Refusal> {
        self.parent_span_id.read("parent span id", 8)
    }

    pub(super) fn check_limits(&self) -> Result<(), Refusal> {
        self.events
            .0
            .iter()
            .chain(&self.links.0)
            .chain([self])
            .try_for_each(|item| check_attributes(&item.attributes.0))
    }
}

pub(super) fn check_attributes(attributes: &[KeyValue<'_>]) -> Result<(), Refusal> {
    if attributes.len() > MOST_ATTRIBUTES {
        return Err(too_many_attributes());
    }
    if attributes.iter().any(|attribute| attribute.value.is_nested() && attribute.value.depth() > DEEPEST_NESTING) {
        Err(too_deep())
    } else {
        Ok(())
    }
}

#[derive(Deserialize)]
#[serde(from = "Str<'a>", bound(deserialize = "'de: 'a"))]
pub(crate) enum Id<'a> {
    Bytes(&'a [u8]),
    Text(Str<'a>),
    /// Another tool's, which may have any form.
    Any(&'a str),
}

impl Default for Id<'_> {
    fn default() -> Self {
        Self::Bytes(&[])
    }
}

impl<'a> From<Str<'a>> for Id<'a> {
    fn from(text: Str<'a>) -> Self {
        Self::Text(text)
    }
}

impl Id<'_> {
    pub(super) fn as_sent(&self) -> Cow<'_, str> {
        match self {
            Self::Bytes(bytes) => hex::encode(bytes).into(),
            Self::Text(text) => Cow::Borrowed(text),
            Self::Any(text) => Cow::Borrowed(text),
        }
    }

    /// In lower-case hex; `None` if it is empty or all zeros, which OTLP takes to mean absent.
    #[inline(always)]
    fn read(&self, what: &str, length: usize) -> Result<Option<Text>, Refusal> {
        let mut digits = [0; 32];
        let digits = &mut digits[..2 * length];
        // Without an early exit, these checks take the digits all at once.
        let is_hex =
            |text: &str| text.bytes().fold(text.len() == 2 * length, |all, digit| all & digit.is_ascii_hexdigit());
        let is_lower_hex =
            |block: &[u8; 16]| block.iter().fold(true, |all, digit| all & matches!(digit, b'0'..=b'9' | b'a'..=b'f'));
        let is_usual = |text: &str| {
            let blocks = text.as_bytes().as_chunks().0;
            text.len() == 2 * length && blocks.iter().all(is_lower_hex) && blocks[0] != [b'0'; 16]
        };
        let is_read = match self {
            Self::Bytes([]) | Self::Any("") => return Ok(None),
            Self::Any(text) if !is_hex(text) => return Ok(Some(Text::new(text))),
            Self::Any(text) => {
                digits.copy_from_slice(text.to_ascii_lowercase().as_bytes());
                true
            }
            Self::Text(text) if text.is_empty() => return Ok(None),
            Self::Bytes(bytes) => hex::encode_to_slice(bytes, digits).is_ok(),
            Self::Text(text) if is_usual(text) => return Ok(Some(Text::new(&**text))),
            Self::Text(text) if is_hex(text) => {
                digits.copy_from_slice(text.as_bytes());
                digits.make_ascii_lowercase();
                true
            }
            // Generic protobuf-to-JSON converters write ids in base64.
            Self::Text(text) => STANDARD.decode(&**text).is_ok_and(|bytes| hex::encode_to_slice(bytes, digits).is_ok()),
        };
        if !is_read {
            let sent = excerpt(&self.as_sent());
            let count = 2 * length;
            return Err(Cause::BadId.because(format!("the {what} {sent} is not {count} hex digits; mend the exporter")));
        }
        Ok(Text::from_utf8(&*digits).ok().filter(|_| digits.iter().any(|digit| *digit != b'0')))
    }
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(crate) struct ItemStatus<'a> {
    pub(crate) code: Scalar<'a>,
    pub(crate) message: Str<'a>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(crate) struct KeyValue<'a> {
    pub(crate) key: Str<'a>,
    pub(crate) value: Value<'a>,
}

/// A list that is charged to the record's allowance. `null` is an empty one.
#[derive(Serialize)]
pub(crate) struct List<T>(pub(crate) Vec<T>);

impl<T> Default for List<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct ListVisitor<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> Visitor<'de> for ListVisitor<T> {
            type Value = Vec<T>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a list")
            }

            fn visit_unit<E>(self) -> Result<Self::Value, E> {
                Ok(Vec::new())
            }

            fn visit_seq<Elements: SeqAccess<'de>>(
                self,
                mut elements: Elements,
            ) -> Result<Self::Value, Elements::Error> {
                let mut list = Vec::new();
                while let Some(element) = elements.next_element()? {
                    push(&mut list, element).map_err(|refusal| de::Error::custom(refusal.reason))?;
                }
                Ok(list)
            }
        }

        deserializer.deserialize_any(ListVisitor(PhantomData)).map(Self)
    }
}

/// A string, read as bytes because exporters cut text in the middle of a character; that must not cost the span.
#[derive(Debug, Clone, Default)]
pub(crate) struct Str<'a>(pub(crate) Cow<'a, str>);

impl<'a> Str<'a> {
    pub(super) fn lossy(bytes: &'a [u8]) -> Self {
        // The strict check is much the quicker.
        Self(std::str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed))
    }
}

impl Deref for Str<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Str<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct StrVisitor;

        impl<'de> Visitor<'de> for StrVisitor {
            type Value = Cow<'de, str>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string")
            }

            fn visit_none<E>(self) -> Result<Self::Value, E> {
                Ok(Cow::Borrowed(""))
            }

            fn visit_some<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
                deserializer.deserialize_bytes(self)
            }

            fn visit_borrowed_bytes<E>(self, bytes: &'de [u8]) -> Result<Self::Value, E> {
                Ok(Str::lossy(bytes).0)
            }

            fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Self::Value, E> {
                Ok(String::from_utf8_lossy(bytes).into_owned().into())
            }
        }

        deserializer.deserialize_option(StrVisitor).map(Str)
    }
}

/// A number, or the name of an enum's value.
#[derive(Debug, Clone)]
pub(crate) enum Scalar<'a> {
    Integer(i128),
    Real(f64),
    Word(Cow<'a, str>),
}

impl Default for Scalar<'_> {
    fn default() -> Self {
        Self::Integer(0)
    }
}

impl Scalar<'_> {
    /// The number, or the position in `names` of the name that the word ends with.
    pub(crate) fn code(&self, names: &[&str]) -> i64 {
        match self {
            Self::Integer(value) => i64::try_from(*value).unwrap_or(0),
            Self::Real(value) => *value as i64,
            Self::Word(word) => {
                let word = word.to_ascii_lowercase();
                names.iter().position(|name| word.ends_with(name)).map_or(0, |position| position as i64)
            }
        }
    }

    /// `None` for zero, which OTLP takes to mean absent.
    pub(crate) fn time(&self) -> Result<Option<Time>, Refusal> {
        let nanos = match self {
            Self::Integer(nanos) => u64::try_from(*nanos).map_err(|_| nanos.to_string()),
            Self::Real(nanos) if (0.0..u64::MAX as f64).contains(nanos) => Ok(*nanos as u64),
            Self::Real(nanos) => Err(nanos.to_string()),
            Self::Word(word) => Err(excerpt(word)),
        };
        let problem = |value| format!("the time {value} is not a count of nanoseconds since 1970; mend the exporter");
        let nanos = nanos.map_err(|value| Cause::BadValue.because(problem(value)))?;
        Ok((nanos > 0).then_some(Time((nanos / 1000) as i64)))
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Scalar<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct ScalarVisitor;

        impl Visitor<'_> for ScalarVisitor {
            type Value = Scalar<'static>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a number")
            }

            fn visit_unit<E>(self) -> Result<Self::Value, E> {
                Ok(Scalar::default())
            }

            fn visit_u64<E>(self, value: u64) -> Result<Self::Value, E> {
                Ok(Scalar::Integer(value.into()))
            }

            fn visit_i64<E>(self, value: i64) -> Result<Self::Value, E> {
                Ok(Scalar::Integer(value.into()))
            }

            fn visit_f64<E>(self, value: f64) -> Result<Self::Value, E> {
                Ok(Scalar::Real(value))
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
                Ok(text.parse().map_or_else(|_| Scalar::Word(text.to_owned().into()), Scalar::Integer))
            }
        }

        deserializer.deserialize_any(ScalarVisitor)
    }
}
