//! Whose data is to be forgotten, and the ids that stand for it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tracelake_model::{Span, Text};
use tracelake_store::Lake;

use crate::error::Result;

/// The folder of the notes that hold [`Ids`].
pub(super) const NOTED_IDS: &str = "forgetting";
const ATTRIBUTE_PREFIX: &str = "attributes.";
type Column = (&'static str, fn(&Span) -> Option<&Text>);
/// Both `spans` and `tasks` have these.
const COLUMNS: [Column; 9] = [
    ("trace_id", |row| Some(&row.trace_id)),
    ("user_id", |row| row.user_id.as_ref()),
    ("session_id", |row| row.session_id.as_ref()),
    ("task_key", |row| row.task_key.as_ref()),
    ("agent", |row| row.agent.as_ref()),
    ("release", |row| row.release.as_ref()),
    ("task_type", |row| row.task_type.as_ref()),
    ("environment", |row| row.environment.as_ref()),
    ("service", |row| row.service.as_ref()),
];
/// The values of the others are common words, and name nobody.
const IDENTIFYING_COLUMNS: usize = 4;

/// Every trace in which a span has one of these values, by dimension.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct Subject(BTreeMap<String, BTreeSet<Text>>);

/// They are noted until the work is done, since the rows that gave them go first.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Ids {
    pub(super) traces: BTreeSet<Text>,
    pub(super) responses: BTreeSet<Text>,
    pub(super) sessions: BTreeSet<Text>,
    /// Every session that one of the traces is in, also where the rest of it stays.
    pub(super) touched_sessions: BTreeSet<Text>,
    pub(super) touched_users: BTreeSet<Text>,
    /// For each trace whose id names someone, the id that it gets if it stays.
    pub(super) aliases: BTreeMap<Text, Text>,
}

impl Subject {
    pub fn add(&mut self, dimension: &str, value: &str) -> std::result::Result<(), String> {
        let columns = COLUMNS.map(|(name, _)| name);
        if !columns.contains(&dimension) && !dimension.starts_with(ATTRIBUTE_PREFIX) {
            return Err(format!(
                "nothing is forgotten by `{dimension}`; choose from {}, attributes.KEY",
                columns.join(", ")
            ));
        }
        if value.trim().is_empty() {
            return Err(format!("a value of {dimension} is empty"));
        }
        self.0.entry(dimension.into()).or_default().insert(value.into());
        Ok(())
    }

    /// How many values each dimension has, which names nobody.
    pub fn outline(&self) -> String {
        self.0
            .iter()
            .map(|(dimension, values)| format!("{} of {dimension}", values.len()))
            .collect::<Vec<_>>()
            .join(", ")
    }

    /// The values that could name someone, each with its dimension.
    pub(super) fn identities(&self) -> impl Iterator<Item = (&str, &Text)> {
        let is_common = |dimension: &str| COLUMNS[IDENTIFYING_COLUMNS..].iter().any(|(name, _)| *name == dimension);
        let identifying = self.0.iter().filter(move |(dimension, _)| !is_common(dimension));
        identifying.flat_map(|(dimension, values)| values.iter().map(move |value| (dimension.as_str(), value)))
    }

    fn values_of(&self, dimension: &str) -> impl Iterator<Item = Text> {
        self.0.get(dimension).into_iter().flatten().cloned()
    }

    fn includes(&self, row: &Span) -> bool {
        self.0.iter().any(|(dimension, values)| match dimension.strip_prefix(ATTRIBUTE_PREFIX) {
            Some(key) => [&row.attributes, &row.resource]
                .into_iter()
                .flatten()
                .any(|json| member_as_text(json, key).is_some_and(|value| values.contains(value.as_str()))),
            None => COLUMNS
                .iter()
                .any(|(name, read)| name == dimension && read(row).is_some_and(|value| values.contains(value))),
        })
    }

    /// Adds to the ids that an earlier attempt noted.
    pub(super) async fn ids(&self, lake: &Lake, mut ids: Ids) -> Result<Ids> {
        ids.traces.extend(self.values_of("trace_id"));
        ids.sessions.extend(self.values_of("session_id"));
        let mut columns = vec!["trace_id", "session_id"];
        for dimension in self.0.keys() {
            let is_attribute = dimension.starts_with(ATTRIBUTE_PREFIX);
            columns.extend(if is_attribute { vec!["attributes", "resource"] } else { vec![dimension.as_str()] });
        }
        let spans = lake.spans.snapshot().await?;
        let tasks = lake.tasks.snapshot().await?;
        let searched = [(&lake.spans, &spans), (&lake.tasks, &tasks)];
        for (table, snapshot) in searched.into_iter().filter(|_| self.0.keys().any(|dimension| dimension != "trace_id"))
        {
            for file in snapshot.files() {
                let note = |row: Span| {
                    if self.includes(&row) {
                        ids.traces.insert(row.trace_id);
                        ids.sessions.extend(row.session_id);
                    }
                };
                table.visit(file, &columns, note).await?;
            }
        }
        for (table, snapshot) in searched.into_iter().filter(|_| !ids.traces.is_empty()) {
            for file in snapshot.files() {
                let note = |row: Span| {
                    if ids.traces.contains(&row.trace_id) {
                        ids.responses.extend(row.response_id);
                        ids.touched_sessions.extend(row.session_id);
                        ids.touched_users.extend(row.user_id);
                    }
                };
                table.visit(file, &["trace_id", "response_id", "session_id", "user_id"], note).await?;
            }
        }
        Ok(ids)
    }
}

/// As SQL's `->>` gives it.
fn member_as_text(json: &str, key: &str) -> Option<String> {
    match serde_json::from_str::<Map<String, Value>>(json).ok()?.remove(key)? {
        Value::String(text) => Some(text),
        other => Some(other.to_string()),
    }
}
