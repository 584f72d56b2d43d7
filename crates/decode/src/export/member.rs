//! Reads the members of JSON that many versions of a tool have written.

use std::borrow::Cow;

use chrono_tz::Tz;
use serde_json::Value;
use tracelake_model::Time;

use crate::Refusal;
use crate::field::snake_case;
use crate::parse::parse_time;
use crate::refusal::excerpt;

pub(super) trait Members {
    /// The first of these that is there and is not null or empty. Each is in snake case, and also matches camel case.
    fn any(&self, names: &[&str]) -> &Value;

    /// A string, or a number as one.
    fn text(&self, names: &[&str]) -> Option<String>;

    fn time(&self, names: &[&str]) -> Result<Option<Time>, Refusal>;

    fn list(&self) -> &[Value];

    /// What a string of JSON holds, or else the value itself.
    fn unquoted(&self) -> Cow<'_, Value>;
}

impl Members for Value {
    fn any(&self, names: &[&str]) -> &Value {
        let named = |name: &&str| {
            let loosely = || Some(self.as_object()?.iter().find(|(key, _)| snake_case(key) == *name)?.1);
            self.get(name).or_else(loosely).filter(|value| !value.is_null() && *value != "")
        };
        names.iter().find_map(named).unwrap_or(&Value::Null)
    }

    fn text(&self, names: &[&str]) -> Option<String> {
        match self.any(names) {
            Value::String(text) => Some(text.clone()),
            Value::Number(number) => Some(number.to_string()),
            _ => None,
        }
    }

    fn time(&self, names: &[&str]) -> Result<Option<Time>, Refusal> {
        let read = |text: String| {
            let about =
                |refusal: Refusal| refusal.cause.because(format!("{} {} {}", names[0], excerpt(&text), refusal.reason));
            parse_time(&text, Tz::UTC, None).map_err(about)
        };
        self.text(names).map(read).transpose()
    }

    fn list(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }

    fn unquoted(&self) -> Cow<'_, Value> {
        self.as_str().and_then(|json| serde_json::from_str(json).ok()).map_or(Cow::Borrowed(self), Cow::Owned)
    }
}
