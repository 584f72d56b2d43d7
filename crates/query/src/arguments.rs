use std::collections::BTreeMap;

use datafusion::common::ScalarValue;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};
use tracelake_model::Time;

use crate::dialect::LakeDialect;
use crate::period::Period;
use crate::scope::offset_of;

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
        let mut spelled = String::new();
        let mut copied_until = 0;
        for found in Tokenizer::new(&LakeDialect, sql).tokenize_with_location().unwrap_or_default() {
            if let Token::Placeholder(name) = &found.token
                && let Some(value) = self.typed.get(name.trim_start_matches('$'))
            {
                let start = offset_of(found.span.start, sql);
                spelled.extend([&sql[copied_until..start], &literal(value)]);
                copied_until = start + name.len();
            }
        }
        spelled + &sql[copied_until..]
    }
}

pub fn timestamp(time: Option<Time>) -> ScalarValue {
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
