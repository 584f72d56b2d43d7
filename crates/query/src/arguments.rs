use std::collections::BTreeMap;

use datafusion::common::ScalarValue;
use tracelake_model::Time;

use crate::period::Period;

/// The values for a query's `$name` placeholders.
#[derive(Debug, Clone, Default)]
pub struct Arguments {
    pub(crate) typed: BTreeMap<String, ScalarValue>,
    /// Text that takes the type which its place in the query calls for.
    pub(crate) untyped: BTreeMap<String, String>,
}

impl Arguments {
    /// `$since` and `$until`.
    pub fn of(period: Period) -> Self {
        Self::default().with_time("since", period.since).with_time("until", period.until)
    }

    pub fn with(mut self, name: &str, value: impl Into<ScalarValue>) -> Self {
        self.typed.insert(name.into(), value.into());
        self
    }

    pub fn with_time(self, name: &str, time: Option<Time>) -> Self {
        self.with(name, timestamp(time))
    }

    /// One of our own queries with the values written in, for a person to read or run.
    pub fn spelled_out(&self, sql: &str) -> String {
        let fill = |piece: &str| {
            let (name, rest) = piece
                .split_at(piece.find(|letter: char| !letter.is_alphanumeric() && letter != '_').unwrap_or(piece.len()));
            self.typed.get(name).map_or_else(|| format!("${piece}"), |value| literal(value) + rest)
        };
        let mut pieces = sql.split('$');
        pieces.next().map(str::to_owned).into_iter().chain(pieces.map(fill)).collect()
    }
}

pub(crate) fn timestamp(time: Option<Time>) -> ScalarValue {
    ScalarValue::TimestampMicrosecond(time.map(|time| time.0), Some("UTC".into()))
}

/// The value as SQL would write it.
pub(crate) fn literal(value: &ScalarValue) -> String {
    match value {
        _ if value.is_null() => "NULL".into(),
        ScalarValue::Utf8(Some(text)) => format!("'{}'", text.replace('\'', "''")),
        ScalarValue::TimestampMicrosecond(Some(micros), _) => format!("TIMESTAMPTZ '{}'", Time(*micros)),
        other => other.to_string(),
    }
}
