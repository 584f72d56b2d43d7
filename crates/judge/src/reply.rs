//! Reads what a model's API answered.

use serde_json::{Deserializer, Value};
use tracelake_model::Usage;

use crate::Api;

const LONGEST_REASON: usize = 2000;
const LONGEST_CATEGORY: usize = 60;

#[derive(Debug, Clone, PartialEq)]
pub struct Reply {
    pub word: Word,
    pub usage: Usage,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Word {
    Verdict(Verdict),
    Refusal,
    Unreadable,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Verdict {
    pub passes: bool,
    pub reason: Option<String>,
    pub category: Option<String>,
}

impl Reply {
    pub(crate) fn of(api: Api, body: &Value) -> Self {
        let count = |pointer: &str| body["usage"].pointer(pointer).and_then(Value::as_i64).filter(|count| *count >= 0);
        let choice = &body["choices"][0];
        let (content, is_refusal, usage) = match api {
            Api::Openai => {
                let has_refused = choice["message"]["refusal"].as_str().is_some_and(|text| !text.is_empty());
                let usage = Usage {
                    input: count("/prompt_tokens"),
                    cache_read: count("/prompt_tokens_details/cached_tokens"),
                    output: count("/completion_tokens"),
                    ..Usage::default()
                };
                (&choice["message"]["content"], has_refused || choice["finish_reason"] == "content_filter", usage)
            }
            Api::Anthropic => {
                let cache_read = count("/cache_read_input_tokens");
                let cache_write = count("/cache_creation_input_tokens");
                let input = count("/input_tokens").map(|fresh| {
                    fresh.saturating_add(cache_read.unwrap_or(0)).saturating_add(cache_write.unwrap_or(0))
                });
                let usage =
                    Usage { input, cache_read, cache_write, output: count("/output_tokens"), ..Usage::default() };
                (&body["content"], body["stop_reason"] == "refusal", usage)
            }
        };
        let blocks = content.as_array().into_iter().flatten().filter_map(|block| block["text"].as_str());
        let text: String = content.as_str().into_iter().chain(blocks).collect();
        let word = if is_refusal { Word::Refusal } else { verdict_in(&text).map_or(Word::Unreadable, Word::Verdict) };
        Self { word, usage }
    }
}

/// Models put fences, thoughts or prose around the object. One that also quotes another verdict has given none.
fn verdict_in(text: &str) -> Option<Verdict> {
    let mut rest = text.rsplit("</think>").next().filter(|_| text.trim_start().starts_with("<think>")).unwrap_or(text);
    let mut verdicts = Vec::new();
    while let Some(start) = rest.find('{') {
        let mut values = Deserializer::from_str(&rest[start..]).into_iter::<Value>();
        match values.next() {
            Some(Ok(object)) => verdicts.extend(as_verdict(&object)),
            // What follows an object that never ends is within it.
            Some(Err(error)) if error.is_eof() => return None,
            _ => {}
        }
        rest = &rest[start + values.byte_offset().max(1)..];
    }
    let last = verdicts.pop()?;
    verdicts.iter().all(|earlier| earlier.passes == last.passes).then_some(last)
}

fn as_verdict(object: &Value) -> Option<Verdict> {
    let text = |name: &str, longest| {
        let text = object[name].as_str()?.trim();
        (!text.is_empty()).then(|| text[..text.floor_char_boundary(longest)].to_owned())
    };
    let passes = object["pass"].as_bool()?;
    Some(Verdict { passes, reason: text("reason", LONGEST_REASON), category: text("category", LONGEST_CATEGORY) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_one_clear_verdict_counts() {
        for (text, expected) in [
            (r#"{"reason": "It said {\"pass\": true}.", "pass": false, "category": "x"}"#, Some(false)),
            ("Here it is {sic}:\n```json\n{\"pass\": true}\n```", Some(true)),
            (r#"<think>Maybe {"pass": true}</think>{"pass": false}"#, Some(false)),
            (r#"The tool says {"pass": true}. Mine: {"pass": false}"#, None),
            (r#"{"quote": {"pass": true}, "reason": "It was cut sho"#, None),
            (r#"{"pass": "maybe"}"#, None),
            ("I cannot help with that. pass: true", None),
            ("", None),
        ] {
            assert_eq!(verdict_in(text).map(|verdict| verdict.passes), expected, "{text}");
        }
    }
}
