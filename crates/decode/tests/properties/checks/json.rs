//! Counts the records in JSON without the decoder's help.

use std::fmt;

use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;
use tracelake_decode::Refusal;

const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";
const GROUPS: &[&str] = &["resourceSpans", "resource_spans", "resourceLogs", "resource_logs", "batches"];
const SCOPES: &[&str] = &["scopeSpans", "scope_spans", "instrumentationLibrarySpans", "scopeLogs", "scope_logs"];
const ITEMS: &[&str] = &["spans", "logRecords", "log_records"];

/// A value that was refused whole counts as one record.
pub(super) fn count_records(bytes: &[u8], refusals: &[Refusal]) -> usize {
    let mut count = 0;
    for value in values(bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes).trim_ascii()) {
        if refusals.iter().any(|refusal| refusal.raw.as_deref() == Some(value)) {
            count += 1;
            continue;
        }
        let Some(records) = records_in(value) else {
            panic!("this cannot be read, yet was not refused: {}", value.escape_ascii());
        };
        count += records;
    }
    count
}

/// The lines of the text, or the elements of its array, or else the text itself.
fn values(text: &[u8]) -> Vec<&[u8]> {
    let lines = text.split(|byte| *byte == b'\n');
    let has_object_line = lines.clone().any(|line| line.starts_with(b"{") && line.trim_ascii().ends_with(b"}"));
    if has_object_line && serde_json::from_slice::<IgnoredAny>(text).is_err() {
        return lines.map(<[u8]>::trim_ascii).filter(|line| !line.is_empty()).collect();
    }
    match serde_json::from_slice::<Vec<&RawValue>>(text) {
        Ok(elements) => elements.into_iter().map(|element| element.get().as_bytes()).collect(),
        Err(_) => vec![text],
    }
}

fn records_in(value: &[u8]) -> Option<usize> {
    // The decoder lets a string of OTLP hold broken characters and control characters.
    let bytes: Vec<u8> = value.iter().map(|byte| b' '.max(*byte)).collect();
    let json = String::from_utf8_lossy(&bytes);
    let members = members(&json)?;
    let has_otlp_key = members.iter().any(|(key, _)| key != "batches" && GROUPS.contains(&key.as_str()));
    let is_from_tempo = json[1..].trim_start().starts_with("\"batches\"") && members[0].1.get().starts_with('[');
    if !has_otlp_key && !is_from_tempo {
        return Some(1);
    }
    let mut count = 0;
    for group in listed_under(&json, GROUPS)? {
        for scope in listed_under(group.get(), SCOPES)? {
            count += listed_under(scope.get(), ITEMS)?.len();
        }
    }
    Some(count)
}

fn listed_under<'a>(json: &'a str, keys: &[&str]) -> Option<Vec<&'a RawValue>> {
    let mut lists = Vec::new();
    if json.starts_with('[') {
        // Serde also reads a struct from an array of its fields, and the list is the second of them.
        lists.extend(serde_json::from_str::<Vec<&RawValue>>(json).ok()?.get(1).copied());
    } else {
        lists.extend(members(json)?.into_iter().filter(|(key, _)| keys.contains(&key.as_str())).map(|(_, list)| list));
    }
    let mut elements = Vec::new();
    for list in lists {
        elements.extend(serde_json::from_str::<Option<Vec<&RawValue>>>(list.get()).ok()?.unwrap_or_default());
    }
    Some(elements)
}

/// An object's members in their order, with any that repeat a key.
pub(super) fn members(json: &str) -> Option<Vec<(String, &RawValue)>> {
    struct Members;

    impl<'de> Visitor<'de> for Members {
        type Value = Vec<(String, &'de RawValue)>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<Map: MapAccess<'de>>(self, mut map: Map) -> Result<Self::Value, Map::Error> {
            let mut members = Vec::new();
            while let Some(member) = map.next_entry()? {
                members.push(member);
            }
            Ok(members)
        }
    }

    let mut deserializer = serde_json::Deserializer::from_str(json);
    let members = deserializer.deserialize_map(Members).ok()?;
    deserializer.end().ok()?;
    Some(members)
}
