use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::quick_json;
use super::wire::{List, Request};
use crate::decoder::malformed_json;
use crate::limits::{attempt, too_deep};
use crate::{Cause, Refusal};

const REQUEST_KEYS: &[&str] = &["resourceSpans", "resource_spans", "batches", "resourceLogs", "resource_logs"];

/// `batches`, Tempo's name, is left out: a flat record may well have such a column.
pub(crate) fn is_request_key(key: &str) -> bool {
    key.starts_with("resource") && REQUEST_KEYS.contains(&key)
}

pub(crate) fn opens_as_json_request(bytes: &[u8]) -> bool {
    fn after<'a>(bytes: &'a [u8], token: &str) -> Option<&'a [u8]> {
        bytes.trim_ascii_start().strip_prefix(token.as_bytes())
    }
    let first_key = after(bytes, "{").and_then(|rest| after(rest, "\""));
    if !matches!(first_key.and_then(|key| key.trim_ascii_start().first()), Some(b'r' | b'b')) {
        return false;
    }
    let opens_a_list = |key: &&str| after(after(after(after(first_key?, key)?, "\"")?, ":")?, "[");
    REQUEST_KEYS.iter().find_map(opens_a_list).is_some()
}

pub(super) fn parse(bytes: &[u8]) -> Result<Request<'_>, Refusal> {
    let quickly = || std::str::from_utf8(bytes).ok().and_then(quick_json::request).ok_or(());
    attempt(quickly).or_else(|()| serde_json::from_slice(bytes)).map_err(|error| {
        if error.to_string().starts_with("recursion limit") {
            too_deep()
        } else if error.is_data() {
            Cause::BadValue.because(format!("not a valid OTLP JSON request ({error}); mend the exporter"))
        } else {
            malformed_json(&error)
        }
    })
}

/// Hands over a request for each span or log record while `visit` wants more, and nothing if the request's outline
/// cannot be read.
pub(super) fn split(bytes: &[u8], visit: &mut dyn FnMut(&[u8]) -> bool) {
    let Ok(request) = serde_json::from_slice::<Outline<'_>>(bytes) else { return };
    for (groups, is_logs) in [(&request.resource_spans, false), (&request.resource_logs, true)] {
        for group in &groups.0 {
            for scoped in &group.scopes.0 {
                for item in &scoped.items.0 {
                    let scopes = List(vec![ScopeOutline { scope: scoped.scope, items: List(vec![item]) }]);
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
}
