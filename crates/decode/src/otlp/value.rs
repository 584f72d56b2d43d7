//! An OTLP attribute's value.

use std::borrow::Cow;

use serde::{Deserialize, Serialize, Serializer};

use super::wire::{KeyValue, List, Scalar, Str};
use crate::parse::parse_bool;
use crate::text::{MAX_TEXT_BYTES, cut};
use crate::usage::{MAX_COUNT, count_from};

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(from = "Option<Tagged<'a>>", bound(deserialize = "'de: 'a"))]
pub(crate) enum Value<'a> {
    #[default]
    Empty,
    Text(Cow<'a, str>),
    Bool(bool),
    Int(i64),
    Double(f64),
    Array(Vec<Value<'a>>),
    Map(Vec<KeyValue<'a>>),
}

impl Value<'_> {
    /// The value as a name or an id. Empty strings are how some libraries write "missing", and some JSON-encode strings.
    #[inline]
    pub(crate) fn as_label(&self) -> Option<Cow<'_, str>> {
        match self {
            Self::Text(text) if !text.is_empty() && !text.starts_with('"') => Some(Cow::Borrowed(text)),
            _ => self.as_unusual_label(),
        }
    }

    fn as_unusual_label(&self) -> Option<Cow<'_, str>> {
        let label = match self {
            Self::Text(text) => serde_json::from_str::<String>(text).map_or(Cow::Borrowed(&**text), Cow::Owned),
            Self::Bool(value) => value.to_string().into(),
            Self::Int(value) => value.to_string().into(),
            Self::Double(value) => value.to_string().into(),
            Self::Empty | Self::Array(_) | Self::Map(_) => return None,
        };
        (!label.is_empty()).then_some(label)
    }

    /// The value as it came if it is a string, else as JSON.
    pub(crate) fn as_text(&self) -> Option<Cow<'_, str>> {
        match self {
            Self::Empty => None,
            Self::Text(text) => (!text.is_empty()).then_some(Cow::Borrowed(&**text)),
            _ => serde_json::to_string(self).ok().map(Cow::Owned),
        }
    }

    pub(crate) fn as_number(&self) -> Option<f64> {
        let number = match self {
            Self::Int(value) => *value as f64,
            Self::Double(value) => *value,
            _ => self.as_label()?.trim().parse().ok()?,
        };
        number.is_finite().then_some(number)
    }

    pub(crate) fn as_count(&self) -> Option<i64> {
        match self {
            Self::Int(count) => (0..=MAX_COUNT).contains(count).then_some(*count),
            _ => count_from(self.as_number()?),
        }
    }

    pub(crate) fn as_bool(&self) -> Option<bool> {
        parse_bool(&self.as_label()?)
    }

    pub(crate) fn is_blank(&self) -> bool {
        matches!(self, Self::Empty) || matches!(self, Self::Text(text) if text.is_empty())
    }

    /// The bytes of text within the value; zero for numbers and booleans.
    pub(crate) fn text_length(&self) -> usize {
        match self {
            Self::Text(text) => text.len(),
            Self::Array(values) => values.iter().map(Self::text_length).sum(),
            Self::Map(members) => members.iter().map(|member| member.value.text_length()).sum(),
            _ => 0,
        }
    }

    pub(super) fn is_nested(&self) -> bool {
        matches!(self, Self::Array(_) | Self::Map(_))
    }

    /// The levels of arrays and maps.
    pub(super) fn depth(&self) -> usize {
        match self {
            Self::Array(values) => 1 + values.iter().map(Self::depth).max().unwrap_or(0),
            Self::Map(members) => 1 + members.iter().map(|member| member.value.depth()).max().unwrap_or(0),
            _ => 0,
        }
    }

    pub(crate) fn needs_cutting(&self) -> bool {
        match self {
            Self::Array(values) => values.iter().any(Self::needs_cutting),
            Self::Map(members) => members.iter().any(|member| member.value.needs_cutting()),
            _ => self.text_length() > MAX_TEXT_BYTES,
        }
    }
}

/// Writes the plain JSON that a query expects, without OTLP's type tags.
impl Serialize for Value<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Empty => serializer.serialize_none(),
            Self::Text(text) => serializer.serialize_str(&cut(text)),
            Self::Bool(value) => serializer.serialize_bool(*value),
            Self::Int(value) => serializer.serialize_i64(*value),
            Self::Double(value) if value.is_finite() => serializer.serialize_f64(*value),
            Self::Double(value) => serializer.collect_str(value),
            Self::Array(values) => serializer.collect_seq(values),
            Self::Map(members) => serializer.collect_map(members.iter().map(|member| (&*member.key, &member.value))),
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Tagged<'a> {
    #[serde(alias = "string_value")]
    string_value: Option<Str<'a>>,
    #[serde(alias = "bool_value")]
    bool_value: Option<bool>,
    #[serde(alias = "int_value")]
    int_value: Option<Scalar<'a>>,
    #[serde(alias = "double_value")]
    double_value: Option<Scalar<'a>>,
    #[serde(alias = "bytes_value")]
    bytes_value: Option<Str<'a>>,
    #[serde(alias = "array_value")]
    array_value: Option<Values<Value<'a>>>,
    #[serde(alias = "kvlist_value")]
    kvlist_value: Option<Values<KeyValue<'a>>>,
}

#[derive(Deserialize)]
struct Values<T> {
    #[serde(default = "List::default")]
    values: List<T>,
}

impl<'a> From<Option<Tagged<'a>>> for Value<'a> {
    /// A number that does not parse is kept as the text that it is.
    fn from(tagged: Option<Tagged<'a>>) -> Self {
        match tagged {
            Some(Tagged { string_value: Some(text), .. } | Tagged { bytes_value: Some(text), .. }) => {
                Self::Text(text.0)
            }
            Some(Tagged { bool_value: Some(value), .. }) => Self::Bool(value),
            Some(Tagged { int_value: Some(number), .. } | Tagged { double_value: Some(number), .. }) => match number {
                Scalar::Integer(value) => i64::try_from(value).map_or(Self::Double(value as f64), Self::Int),
                Scalar::Real(value) => Self::Double(value),
                Scalar::Word(text) => text.parse().map_or(Self::Text(text), Self::Double),
            },
            Some(Tagged { array_value: Some(array), .. }) => Self::Array(array.values.0),
            Some(Tagged { kvlist_value: Some(map), .. }) => Self::Map(map.values.0),
            _ => Self::Empty,
        }
    }
}
