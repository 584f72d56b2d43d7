//! Finds ids in places that have no column for them: a reject's bytes, a stored report, an alert.

use aho_corasick::AhoCorasick;
use serde_json::Value;
use tracelake_model::Text;

const REPLACEMENT: &str = "[forgotten]";

pub(super) struct Mentions {
    /// The ids as text, and after them the bytes of those that are OTLP trace ids.
    searcher: Option<AhoCorasick>,
    texts: usize,
}

impl Mentions {
    pub(super) fn of<'a>(ids: impl Iterator<Item = &'a Text> + Clone) -> Self {
        let texts: Vec<Vec<u8>> = ids.clone().map(|id| id.as_bytes().to_vec()).collect();
        let binary = ids.filter_map(|id| hex::decode(id).ok().filter(|bytes| bytes.len() == 16));
        Self { texts: texts.len(), searcher: AhoCorasick::new(texts.into_iter().chain(binary)).ok() }
    }

    /// Where an id stands by itself, and not within a longer word. In protobuf its length comes before it.
    fn ranges<'a>(&'a self, bytes: &'a [u8]) -> impl Iterator<Item = std::ops::Range<usize>> + 'a {
        let is_word =
            |byte: Option<&u8>| byte.is_some_and(|byte| byte.is_ascii_alphanumeric() || b"-_@".contains(byte));
        let stands_alone = move |found: &aho_corasick::Match| {
            let before = bytes[..found.start()].last();
            found.pattern().as_usize() >= self.texts
                || (bytes.starts_with(b"\n") && before.is_some_and(|length| usize::from(*length) == found.len()))
                || !(is_word(before) || is_word(bytes.get(found.end())))
        };
        self.searcher
            .iter()
            .flat_map(move |searcher| searcher.find_overlapping_iter(bytes))
            .filter(stands_alone)
            .map(|found| found.range())
    }

    pub(super) fn are_in(&self, bytes: &[u8]) -> bool {
        self.ranges(bytes).next().is_some()
    }

    /// Whether one of the JSON's strings is an id. A number or a word of a sentence that equals one is a coincidence.
    pub(super) fn are_values_in(&self, json: Option<&Text>) -> bool {
        let mut json = parse(json);
        let mut is_found = false;
        each_string(&mut json, &mut |text| {
            is_found |= self.ranges(text.as_bytes()).any(|range| range.len() == text.len())
        });
        is_found
    }

    pub(super) fn remove_from_json(&self, json: &mut Text) {
        let mut value = parse(Some(json));
        each_string(&mut value, &mut |text| *text = self.removed_from(text));
        *json = value.to_string().into();
    }

    pub(super) fn removed_from(&self, text: &str) -> String {
        let mut result = String::new();
        let mut copied = 0;
        for range in self.ranges(text.as_bytes()) {
            if let Some(before) = text.get(copied..range.start).filter(|_| text.is_char_boundary(range.end)) {
                result.extend([before, REPLACEMENT]);
                copied = range.end;
            }
        }
        result + &text[copied..]
    }
}

fn parse(json: Option<&Text>) -> Value {
    json.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
}

fn each_string(value: &mut Value, visit: &mut dyn FnMut(&mut String)) {
    match value {
        Value::String(text) => visit(text),
        Value::Array(values) => values.iter_mut().for_each(|value| each_string(value, visit)),
        Value::Object(members) => members.values_mut().for_each(|value| each_string(value, visit)),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_is_found_whole_in_text_and_in_protobuf() {
        let ids = ["user-1".into(), Text::from("0a".repeat(16))];
        let mentions = Mentions::of(ids.iter());
        let inputs: [&[u8]; 5] = [b"x,user-1,y", b"\n\x08\n\x06user-1Jx", &[10; 16], b"user-12", b"superuser-1"];
        assert_eq!(inputs.map(|bytes| mentions.are_in(bytes)), [true, true, true, false, false]);
    }

    #[test]
    fn json_keeps_its_keys_and_numbers() {
        let ids = [Text::from("7")];
        let mut json = Text::from(r#"{"7":7,"user":"7","note":"7 spent 77"}"#);
        let mentions = Mentions::of(ids.iter());
        assert!(mentions.are_values_in(Some(&json)) && !mentions.are_values_in(Some(&r#"[7,"7 tasks"]"#.into())));
        mentions.remove_from_json(&mut json);
        assert_eq!(json, r#"{"7":7,"user":"[forgotten]","note":"[forgotten] spent 77"}"#);
    }
}
