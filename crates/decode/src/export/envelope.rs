//! Objects that only wrap records: a page of an API's answer, or CloudWatch's events.

use serde_json::Value;

const LISTS: [&str; 5] = ["data", "runs", "traces", "logEvents", "events"];

/// The records within, as JSON; `None` if it is no envelope.
pub(crate) fn open(json: &[u8]) -> Option<Vec<String>> {
    let envelope: Value = serde_json::from_slice(json).ok()?;
    let list = LISTS.iter().find_map(|name| envelope[name].as_array());
    let records = match list {
        Some(list) => list.iter().map(|record| logged_in(record).unwrap_or_else(|| record.to_string())).collect(),
        None => vec![logged_in(&envelope)?],
    };
    records.iter().all(|record: &String| record.starts_with('{')).then_some(records)
}

fn logged_in(event: &Value) -> Option<String> {
    let message = event.get("@message").or(event.get("message").filter(|_| event.get("timestamp").is_some()))?;
    Some(message.as_str().map_or_else(|| message.to_string(), |text| text.trim().into()))
}
