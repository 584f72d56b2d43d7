//! What people have decided about alerts. Each decision is a note in the lake, so every process sees it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tracelake_lake::Lake;
use tracelake_model::{Alert, Time};

use crate::AnalyticsError;
use crate::error::Result;

const FOLDER: &str = "decisions";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    Silence(Silence),
    Override(SeriesOverride),
}

/// Alerts that match still fire and are recorded, but are sent to nobody.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Silence {
    pub name: String,
    pub labels: BTreeMap<String, String>,
    pub from: Time,
    pub until: Time,
}

/// What is normal for the drift series that match. What is `None` matches all.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct SeriesOverride {
    pub agent: Option<String>,
    /// An empty one matches the tasks that have no type.
    pub task_type: Option<String>,
    pub metric: Option<String>,
    /// Earlier windows are forgotten.
    pub normal_from: Time,
    /// If set, `normal_from` to here stays the reference for good.
    pub pinned_until: Option<Time>,
}

impl Decision {
    /// With their ids, oldest first.
    pub async fn all(lake: &Lake) -> Result<Vec<(i64, Self)>> {
        let notes = lake.read_notes::<Self>(FOLDER).await?.into_iter();
        let numbered = notes.filter_map(|(name, decision)| Some((name.rsplit('/').next()?.parse().ok()?, decision)));
        Ok(numbered.collect::<BTreeMap<_, _>>().into_iter().collect())
    }

    /// Gives its id.
    pub async fn save(&self, lake: &Lake) -> Result<i64> {
        let mut id = Self::all(lake).await?.last().map_or(1, |(last, _)| last + 1);
        while !lake.create_note(&format!("{FOLDER}/{id}"), self).await? {
            id += 1;
        }
        Ok(id)
    }

    pub async fn undo(lake: &Lake, id: i64) -> Result<()> {
        if !Self::all(lake).await?.iter().any(|(known, _)| *known == id) {
            return Err(AnalyticsError::Usage(format!(
                "there is no decision {id}; list them with `tracelake alerts decisions`"
            )));
        }
        Ok(lake.delete_note(&format!("{FOLDER}/{id}")).await?)
    }

    pub fn silences(&self, alert: &Alert, time: Time) -> bool {
        let Self::Silence(silence) = self else { return false };
        let labels: BTreeMap<String, String> = serde_json::from_str(&alert.labels).unwrap_or_default();
        (silence.from..silence.until).contains(&time)
            && silence.name == alert.name
            && silence.labels.iter().all(|(name, value)| labels.get(name) == Some(value))
    }

    pub(crate) fn as_override(&self) -> Option<&SeriesOverride> {
        if let Self::Override(decision) = self { Some(decision) } else { None }
    }
}

impl SeriesOverride {
    pub(crate) fn applies_to(&self, agent: Option<&str>, task_type: Option<&str>, metric: &str) -> bool {
        let matches = |wanted: &Option<String>, found: Option<&str>| {
            wanted.as_ref().is_none_or(|wanted| wanted == found.unwrap_or(""))
        };
        matches(&self.agent, agent) && matches(&self.task_type, task_type) && matches(&self.metric, Some(metric))
    }
}
