//! `mentions(text, words)`: whether the text has those words, in any case. JSON is searched as a person reads it: by
//! its values, without their escapes.

use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray};
use arrow::datatypes::DataType;
use datafusion::logical_expr::ScalarUDF;
use jiter::{JsonValue, PartialMode};
use regex::{Regex, RegexBuilder};

use crate::functions::{misuse, scalar};

pub(crate) fn mentions() -> ScalarUDF {
    scalar("mentions", vec![DataType::Utf8; 2], DataType::Boolean, |columns| {
        let mut last: Option<(&str, Regex)> = None;
        let mut found = Vec::with_capacity(columns[0].len());
        for (text, words) in columns[0].as_string::<i32>().iter().zip(columns[1].as_string::<i32>()) {
            let Some((text, words)) = text.zip(words) else {
                found.push(false);
                continue;
            };
            let (_, pattern) = match last.take().filter(|(known, _)| *known == words) {
                Some(known) => last.insert(known),
                None => last.insert((words, pattern_of(words)?)),
            };
            found.push(is_in_text(pattern, text));
        }
        Ok(Arc::new(BooleanArray::from(found)))
    })
}

fn pattern_of(words: &str) -> datafusion::error::Result<Regex> {
    let pattern = RegexBuilder::new(&regex::escape(words)).case_insensitive(true).build();
    pattern.map_err(|_| misuse("that is too long to search for; give a few words".into()))
}

fn is_in_text(words: &Regex, text: &str) -> bool {
    if !text.trim_start().starts_with(['{', '[', '"']) {
        return words.is_match(text);
    }
    if !text.contains('\\') && !words.is_match(text) {
        return false;
    }
    match JsonValue::parse(text.as_bytes(), true) {
        Ok(value) => is_in_value(words, &value),
        // It is either no JSON at all, or JSON that was cut.
        Err(_) => {
            let start = JsonValue::parse_with_config(text.as_bytes(), true, PartialMode::TrailingStrings);
            words.is_match(text) || start.is_ok_and(|value| is_in_value(words, &value))
        }
    }
}

fn is_in_value(words: &Regex, value: &JsonValue<'_>) -> bool {
    match value {
        JsonValue::Str(text) => is_in_text(words, text),
        JsonValue::Array(values) => values.iter().any(|value| is_in_value(words, value)),
        JsonValue::Object(members) => members.iter().any(|(_, value)| is_in_value(words, value)),
        JsonValue::Int(number) => words.is_match(&number.to_string()),
        JsonValue::Float(number) => words.is_match(&number.to_string()),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_are_found_as_they_read_and_keys_are_not() {
        for (words, text, expected) in [
            ("RÜCKERSTATTUNG", r#"[{"content":"Eine R\u00fcckerstattung"}]"#, true),
            (r#"say "no" to C:\tmp"#, r#"{"a":"{\"b\":\"say \\\"no\\\" to C:\\\\tmp\"}"}"#, true),
            ("grüße", r#"[{"content":"Gr\u00fc\u00dfe und noch viel me"#, true),
            ("1042", r#"{"order":1042}"#, true),
            ("hello", "[INFO] hello", true),
            ("hello", r#""Well," she said, hello"#, true),
            ("content", r#"[{"content":"x"}]"#, false),
            ("a.c", "abc", false),
        ] {
            assert_eq!(is_in_text(&pattern_of(words).unwrap(), text), expected, "{words} in {text}");
        }
    }
}
