//! Finds the JSON in a text that may have been quoted, escaped again, or cut short.

use serde_json::Value;

/// Ingest writes this, and a count, where it cuts a text.
const CUT_MARK: &str = "…[cut: ";
const MOST_LAYERS: usize = 3;

pub(crate) fn is_cut(text: &str) -> bool {
    split_at_cut(text).is_some()
}

fn split_at_cut(text: &str) -> Option<(&str, &str)> {
    let (kept, mark) = text.split_at(text.rfind(CUT_MARK)?);
    let count = mark[CUT_MARK.len()..].strip_suffix(" more bytes]")?;
    count.bytes().all(|digit| digit.is_ascii_digit()).then_some((kept, mark))
}

/// Text that holds no JSON comes back as a string.
pub(crate) fn unwrapped(text: &str) -> Value {
    let mut text = text.to_owned();
    for _ in 0..MOST_LAYERS {
        match parse(text.trim()) {
            Some(Value::String(inner)) => text = inner,
            Some(structure) => return structure,
            None => break,
        }
    }
    Value::String(text)
}

/// The same for a value that may be JSON within a string.
pub(crate) fn opened(value: &Value) -> Value {
    value.as_str().map_or_else(|| value.clone(), unwrapped)
}

fn parse(text: &str) -> Option<Value> {
    if !text.starts_with(['{', '[', '"']) {
        return None;
    }
    let is_escaped = text.trim_start_matches(['{', '[', ' ']).starts_with("\\\"");
    match split_at_cut(text) {
        Some((kept, mark)) if is_escaped => closed(&format!("\"{kept}"), mark),
        Some((kept, mark)) => closed(kept, mark),
        None if is_escaped => serde_json::from_str(&format!("\"{text}\"")).ok(),
        None => serde_json::from_str(text).ok(),
    }
}

/// Closes whatever was open at the cut. The mark stays at the end of the string that it cut.
fn closed(kept: &str, mark: &str) -> Option<Value> {
    let mut open = Vec::new();
    let mut is_in_string = false;
    let mut is_escaped = false;
    let mut string_start = 0;
    // The longest start of the text that ends between two members.
    let mut last_whole = 0;
    for (position, letter) in kept.char_indices() {
        match letter {
            _ if is_escaped => is_escaped = false,
            '\\' if is_in_string => is_escaped = true,
            '"' => {
                is_in_string = !is_in_string;
                string_start = position + 1;
            }
            _ if is_in_string => {}
            '{' | '[' => {
                open.push(if letter == '{' { '}' } else { ']' });
                last_whole = position + 1;
            }
            '}' | ']' => {
                open.pop();
                last_whole = position + 1;
            }
            ',' => last_whole = position,
            _ => {}
        }
    }
    let closers: String = open.iter().rev().collect();
    // The cut may have split an escape, of which the longest is a pair of surrogates.
    const LONGEST_ESCAPE: usize = 12;
    let ends =
        (kept.len().saturating_sub(LONGEST_ESCAPE).max(string_start)..=kept.len()).rev().filter(|_| is_in_string);
    let within_string = ends.filter_map(|end| kept.get(..end)).map(|start| format!("{start}{mark}\"{closers}"));
    let between_members = format!("{}{closers}", &kept[..last_whole]);
    within_string.chain([format!("{kept}{closers}"), between_members]).find_map(|text| serde_json::from_str(&text).ok())
}

/// Turns the keys `prefix.0.role`, `prefix.0.content` and so on back into the list that they were.
pub(crate) fn unflattened(keys: &Value, prefix: &str) -> Option<Value> {
    const DEEPEST: usize = 12;
    let mut tree = Value::Null;
    for (key, value) in keys.as_object()? {
        let Some(path) = key.strip_prefix(prefix).filter(|path| path.starts_with(|first: char| first.is_ascii_digit()))
        else {
            continue;
        };
        let mut node = &mut tree;
        for step in path.splitn(DEEPEST, '.') {
            if !node.is_object() {
                *node = Value::Object(Default::default());
            }
            node = &mut node[step];
        }
        *node = value.clone();
    }
    tree.is_object().then(|| with_lists(tree))
}

fn with_lists(value: Value) -> Value {
    let Value::Object(members) = value else { return value };
    if !members.keys().all(|key| key.parse::<usize>().is_ok()) {
        return members.into_iter().map(|(key, value)| (key, with_lists(value))).collect();
    }
    let mut items: Vec<_> = members.into_iter().collect();
    items.sort_by_key(|(key, _)| key.parse::<usize>().ok());
    items.into_iter().map(|(_, value)| with_lists(value)).collect()
}
