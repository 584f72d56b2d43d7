//! What a lake holds of the configuration: the sections that decide what it stores and what its numbers are.

use anyhow::Result;
use serde_json::{Map, Value};
use tracelake_store::Lake;

const NOTE: &str = "rules.json";
const SECTIONS: [&str; 5] = ["price", "aliases", "tasks", "ingest", "retention"];

/// Each section as its file gave it.
#[derive(Debug, Clone, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub(crate) struct Held(pub(crate) Map<String, Value>);

impl Held {
    /// Those that a file names.
    pub(crate) fn named_in(file: &str) -> Result<Self> {
        let mut sections: Map<String, Value> = toml::from_str(file)?;
        sections.retain(|name, _| SECTIONS.contains(&name.as_str()));
        Ok(Self(sections))
    }

    /// `None` for a lake that has not been given any.
    pub(crate) async fn read(lake: &Lake) -> Result<Option<Self>> {
        Ok(lake.notes.read(NOTE).await?)
    }

    pub(crate) async fn write(&self, lake: &Lake) -> Result<()> {
        Ok(lake.notes.write(NOTE, self).await?)
    }

    /// A file replaces each section that it names.
    pub(crate) fn changed_by(&self, file: &Self) -> Self {
        let mut sections = self.0.clone();
        sections.extend(file.0.clone());
        // More is stored only when a file says so, and never because it forgot to say otherwise.
        for name in ["keep_text", "mask"] {
            if let Some(earlier) = self.0.get("ingest").and_then(|ingest| ingest.get(name))
                && let Some(Value::Object(ingest)) = sections.get_mut("ingest")
            {
                ingest.entry(name).or_insert(earlier.clone());
            }
        }
        Self(sections)
    }

    /// A sentence for each section that differs from the earlier ones.
    pub(crate) fn changes_since(&self, earlier: &Self) -> Vec<String> {
        let mut changes = Vec::new();
        for (name, now) in self.0.iter().filter(|(name, now)| earlier.0.get(*name) != Some(now)) {
            let before = earlier.0.get(name).unwrap_or(&Value::Null);
            changes.push(match now {
                Value::Array(prices) => {
                    let kept =
                        prices.iter().filter(|price| before.as_array().is_some_and(|all| all.contains(price))).count();
                    let removed = before.as_array().map_or(0, Vec::len).saturating_sub(kept);
                    format!(
                        "[[price]]: {} new or changed, {kept} kept, {removed} replaced or removed",
                        prices.len() - kept
                    )
                }
                _ => format!("[{name}]: {}", changed_keys(before, now).join(", ")),
            });
        }
        changes
    }
}

fn changed_keys(before: &Value, now: &Value) -> Vec<String> {
    let members = |section: &Value| section.as_object().cloned().unwrap_or_default();
    let set = members(now).into_iter().filter(|(key, value)| before.get(key) != Some(value));
    let unset = members(before).into_iter().filter(|(key, _)| now.get(key).is_none());
    let changes: Vec<_> = set
        .map(|(key, value)| format!("{key} = {value}"))
        .chain(unset.map(|(key, _)| format!("{key} is unset")))
        .collect();
    if changes.is_empty() { vec!["the defaults".into()] } else { changes }
}
