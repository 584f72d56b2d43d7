//! What people have decided about alerts. Each decision is a note in the lake, so every process sees it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tracelake_model::figures::SeriesOverride;
use tracelake_model::{Alert, AlertSubject, Time};
use tracelake_store::{Lake, Result};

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
    /// Whether it is for one alert, and so for none that has further labels.
    #[serde(default)]
    pub is_exact: bool,
    pub from: Time,
    pub until: Time,
}

impl Decision {
    pub fn silencing(alert: &Alert, from: Time, until: Time) -> Self {
        Self::Silence(Silence {
            name: alert.name.to_string(),
            labels: alert.parsed_labels(),
            is_exact: true,
            from,
            until,
        })
    }

    /// One for each of its series, which takes its values for normal from its onset. `None` unless it is of drift.
    pub fn accepting(alert: &Alert) -> Option<Vec<Self>> {
        let accept = |AlertSubject { labels, onset }| {
            let label = |name: &str| Some(labels.get(name).cloned().unwrap_or_default());
            let slice = labels.get("slice").cloned();
            Some(Self::Override(SeriesOverride {
                agent: label("agent"),
                task_type: label("task_type").filter(|_| slice.is_none()),
                slice,
                metric: label("metric"),
                normal_from: onset?,
                pinned_until: None,
            }))
        };
        alert.subjects().into_iter().map(accept).collect()
    }

    /// With their ids, oldest first.
    pub async fn all(lake: &Lake) -> Result<Vec<(i64, Self)>> {
        let notes = lake.notes.read_all::<Self>(FOLDER).await?.into_iter();
        let numbered = notes.filter_map(|(name, decision)| Some((name.rsplit('/').next()?.parse().ok()?, decision)));
        Ok(numbered.collect::<BTreeMap<_, _>>().into_iter().collect())
    }

    /// Gives its id.
    pub async fn save(&self, lake: &Lake) -> Result<i64> {
        let mut id = Self::all(lake).await?.last().map_or(1, |(last, _)| last + 1);
        while !lake.notes.create(&format!("{FOLDER}/{id}"), self).await? {
            id += 1;
        }
        lake.wake_all().await?;
        Ok(id)
    }

    /// Gives false if there is no such decision.
    pub async fn undo(lake: &Lake, id: i64) -> Result<bool> {
        let exists = Self::all(lake).await?.iter().any(|(known, _)| *known == id);
        if exists {
            lake.notes.delete(&format!("{FOLDER}/{id}")).await?;
            lake.wake_all().await?;
        }
        Ok(exists)
    }

    /// The decisions that bear on drift, oldest first.
    pub async fn overrides(lake: &Lake) -> Result<Vec<SeriesOverride>> {
        let mut overrides = Vec::new();
        for (_, decision) in Self::all(lake).await? {
            if let Self::Override(series) = decision {
                overrides.push(series);
            }
        }
        Ok(overrides)
    }

    pub fn silences(&self, alert: &Alert, time: Time) -> bool {
        let Self::Silence(silence) = self else { return false };
        let matches = if silence.is_exact {
            silence.labels == alert.parsed_labels()
        } else {
            alert.subjects().iter().all(|subject| subject.has_labels(&silence.labels))
        };
        (silence.from..silence.until).contains(&time) && silence.name == alert.name && matches
    }
}
