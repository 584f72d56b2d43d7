//! A label is an attribute that is known to hold nothing that a user or a model wrote. Anything else may be text.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

const LONGEST_LABEL: usize = 128;
const MOST_WORDS: usize = 4;

/// The last word of a label's name.
const ENDINGS: &[&str] = &[
    "ablation",
    "account",
    "agent",
    "app",
    "arm",
    "branch",
    "channel",
    "class",
    "cluster",
    "cohort",
    "commit",
    "count",
    "country",
    "currency",
    "customer",
    "dataset",
    "department",
    "effort",
    "env",
    "environment",
    "experiment",
    "expires",
    "feature",
    "flow",
    "format",
    "framework",
    "group",
    "host",
    "id",
    "ids",
    "kind",
    "language",
    "level",
    "locale",
    "method",
    "mode",
    "model",
    "name",
    "namespace",
    "node",
    "operation",
    "org",
    "organisation",
    "organization",
    "plan",
    "platform",
    "port",
    "priority",
    "product",
    "project",
    "provider",
    "region",
    "release",
    "role",
    "route",
    "scheme",
    "segment",
    "service",
    "sha",
    "stage",
    "status",
    "system",
    "team",
    "tenant",
    "tier",
    "tokens",
    "tool",
    "trial",
    "type",
    "variant",
    "version",
    "workflow",
    "workspace",
    "zone",
];
const NAMES: &[&str] = &["server.address", "gen_ai.response.finish_reasons", "gen_ai.response.finish_reason"];
/// OpenTelemetry's names for where a program runs.
const PREFIXES: &[&str] = &["cloud.", "deployment.", "faas.", "host.", "k8s.", "service.", "telemetry."];

/// It holds the names that a user has added. One that ends in `*` stands for all that start so.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Labels(Vec<String>);

impl Labels {
    /// Whether a string under this name is a label. Unless the user has named it, it must also look like one.
    pub fn allow(&self, name: &str, text: &str) -> bool {
        let is_named = |own: &String| own.strip_suffix('*').map_or(own == name, |start| name.starts_with(start));
        let is_short = text.len() <= LONGEST_LABEL && text.split_whitespace().count() <= MOST_WORDS;
        self.0.iter().any(is_named) || (is_short && is_known(name))
    }

    /// Numbers and booleans always are, and a list or an object is if all within it are.
    pub fn allow_value(&self, name: &str, value: &Value) -> bool {
        match value {
            Value::String(text) => text.parse::<f64>().is_ok() || self.allow(name, text),
            Value::Array(values) => values.iter().all(|value| self.allow_value(name, value)),
            Value::Object(members) => {
                members.iter().all(|(key, value)| self.allow_value(&format!("{name}.{key}"), value))
            }
            Value::Null | Value::Bool(_) | Value::Number(_) => true,
        }
    }

    /// Whether every member of a JSON object is one.
    pub fn allow_all(&self, json: &str) -> bool {
        let members = serde_json::from_str::<Map<String, Value>>(json);
        members.is_ok_and(|members| members.iter().all(|(name, value)| self.allow_value(name, value)))
    }

    /// The members of a JSON object that are labels, if there are any.
    pub fn among(&self, json: &str) -> Option<String> {
        let mut members: Map<String, Value> = serde_json::from_str(json).ok()?;
        members.retain(|name, value| self.allow_value(name, value));
        (!members.is_empty()).then(|| Value::from(members).to_string())
    }
}

fn is_known(name: &str) -> bool {
    let is_joint = |position: usize| {
        let (before, after) = name.as_bytes().split_at(position);
        before.last().is_none_or(|last| {
            !last.is_ascii_alphanumeric() || (last.is_ascii_lowercase() && after[0].is_ascii_uppercase())
        })
    };
    let ends_with = |word: &&str| {
        let start = name.len().saturating_sub(word.len());
        name.as_bytes()[start..].eq_ignore_ascii_case(word.as_bytes()) && is_joint(start)
    };
    NAMES.contains(&name) || PREFIXES.iter().any(|prefix| name.starts_with(prefix)) || ENDINGS.iter().any(ends_with)
}
