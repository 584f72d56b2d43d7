use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::quick_json;
use super::wire::{List, Request};
use crate::decoder::malformed_json;
use crate::limits::{attempt, too_deep};
use crate::{Cause, Refusal};

const REQUEST_KEYS: &[&str] = &["resourceSpans", "resource_spans", "batches", "resourceLogs", "resource_logs"];

/// `serde_json` stops at the bracket that opens this level of arrays and objects.
const SERDE_DEPTH_LIMIT: usize = 128;

/// `batches`, Tempo's name, is left out: a flat record may well have such a column.
pub(crate) fn is_request_key(key: &str) -> bool {
    key.starts_with("resource") && REQUEST_KEYS.contains(&key)
}

pub(crate) fn opens_as_json_request(bytes: &[u8]) -> bool {
    fn after<'a>(bytes: &'a [u8], token: &str) -> Option<&'a [u8]> {
        bytes.trim_ascii_start().strip_prefix(token.as_bytes())
    }
    let first_key = after(bytes, "{").and_then(|rest| after(rest, "\""));
    if !matches!(first_key.and_then(|key| key.first()), Some(b'r' | b'b')) {
        return false;
    }
    // White space within the quotes makes another key, whose list the reader of requests would skip without a word.
    let opens_a_list = |key: &&str| {
        let rest = first_key?.strip_prefix(key.as_bytes())?.strip_prefix(b"\"")?;
        after(after(rest, ":")?, "[")
    };
    REQUEST_KEYS.iter().find_map(opens_a_list).is_some()
}

pub(super) fn parse(bytes: &[u8]) -> Result<Request<'_>, Refusal> {
    let quickly = || std::str::from_utf8(bytes).ok().and_then(quick_json::request).ok_or(());
    attempt(quickly).or_else(|()| serde_json::from_slice(bytes)).map_err(|error| {
        if stopped_for_depth(bytes, &error) {
            too_deep()
        } else if error.is_data() {
            Cause::BadValue.because(format!("not a valid OTLP JSON request ({error}); mend the exporter"))
        } else {
            malformed_json(&error)
        }
    })
}

/// `serde_json` classes its limit on depth as a syntax error, so the two are told apart by where it stopped.
fn stopped_for_depth(bytes: &[u8], error: &serde_json::Error) -> bool {
    if !error.is_syntax() {
        return false;
    }
    let earlier_lines = bytes.split_inclusive(|byte| *byte == b'\n').take(error.line().saturating_sub(1));
    let line_start: usize = earlier_lines.map(<[u8]>::len).sum();
    match bytes.get(..line_start + error.column()) {
        Some(read @ [.., b'[' | b'{']) => open_brackets(read) == SERDE_DEPTH_LIMIT,
        _ => false,
    }
}

/// Counts the arrays and objects that are still open at the end of `json`.
fn open_brackets(json: &[u8]) -> usize {
    let mut depth = 0_usize;
    let mut is_in_string = false;
    let mut bytes = json.iter();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => is_in_string = !is_in_string,
            b'\\' if is_in_string => {
                bytes.next();
            }
            b'[' | b'{' if !is_in_string => depth += 1,
            b']' | b'}' if !is_in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    depth
}

/// Hands over a request for each span or log record while `visit` wants more, and nothing if the request's outline
/// cannot be read.
pub(super) fn split(bytes: &[u8], visit: &mut dyn FnMut(&[u8]) -> bool) {
    let Ok(request) = serde_json::from_slice::<Outline<'_>>(bytes) else { return };
    for (groups, is_logs) in [(&request.resource_spans, false), (&request.resource_logs, true)] {
        for group in &groups.0 {
            for scoped in &group.scopes.0 {
                // A schema URL that is not a string would cost every span of the scope.
                let schema_url = scoped.schema_url.filter(|url| url.get().starts_with('"'));
                for item in &scoped.items.0 {
                    let scopes = List(vec![ScopeOutline { scope: scoped.scope, items: List(vec![item]), schema_url }]);
                    let mut single = Outline::default();
                    let signal = if is_logs { &mut single.resource_logs } else { &mut single.resource_spans };
                    signal.0.push(GroupOutline { resource: group.resource, scopes });
                    if !visit(&serde_json::to_vec(&single).unwrap_or_default()) {
                        return;
                    }
                }
            }
        }
    }
}

fn is_empty<T>(list: &List<T>) -> bool {
    list.0.is_empty()
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Outline<'a> {
    #[serde(alias = "resource_spans", alias = "batches", skip_serializing_if = "is_empty")]
    resource_spans: List<GroupOutline<'a>>,
    #[serde(alias = "resource_logs", skip_serializing_if = "is_empty")]
    resource_logs: List<GroupOutline<'a>>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct GroupOutline<'a> {
    resource: Option<&'a RawValue>,
    #[serde(rename = "scopeSpans", alias = "scope_spans", alias = "instrumentationLibrarySpans")]
    #[serde(alias = "scopeLogs", alias = "scope_logs")]
    scopes: List<ScopeOutline<'a>>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct ScopeOutline<'a> {
    #[serde(alias = "instrumentationLibrary")]
    scope: Option<&'a RawValue>,
    #[serde(rename = "spans", alias = "logRecords", alias = "log_records")]
    items: List<&'a RawValue>,
    #[serde(rename = "schemaUrl", alias = "schema_url", skip_serializing_if = "Option::is_none")]
    schema_url: Option<&'a RawValue>,
}

#[cfg(test)]
mod tests;
