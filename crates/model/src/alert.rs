use std::collections::BTreeMap;

use serde::Deserialize;

use crate::column::text_enum;
use crate::row::row;
use crate::{Text, Time};

text_enum! {
    pub enum AlertState {
        Firing = "firing",
        Resolved = "resolved",
    }
}

row! {
    /// One episode of an alert, from when it fired until it resolved.
    pub struct Alert {
        /// The episode's number; later ones have higher numbers.
        pub id: i64,
        /// drift, canary_rollback, or the name of a rule.
        pub name: Text,
        /// JSON: what it is about, such as an agent and a metric.
        pub labels: Text,
        /// firing or resolved.
        pub state: AlertState,
        /// How urgent it is, such as warning or critical.
        pub severity: Text,
        /// What was wrong when it fired, in a sentence.
        pub summary: Text,
        /// JSON: the figures behind it when it fired.
        pub details: Option<Text>,
        /// For drift, when the shift began.
        pub onset: Option<Time>,
        /// When it fired.
        pub fired_at: Time,
        /// When it resolved.
        pub resolved_at: Option<Time>,
    }
}

impl Alert {
    /// One that has been found, and has yet to fire.
    pub fn new(
        name: &str,
        labels: &BTreeMap<String, String>,
        severity: &str,
        summary: &str,
        details: &impl serde::Serialize,
    ) -> Self {
        Self {
            name: name.into(),
            labels: serde_json::json!(labels).to_string().into(),
            severity: severity.into(),
            summary: summary.into(),
            details: Some(serde_json::json!(details).to_string().into()),
            ..Self::default()
        }
    }

    pub fn parsed_labels(&self) -> BTreeMap<String, String> {
        serde_json::from_str(&self.labels).unwrap_or_default()
    }

    /// What it is about: itself, or for drift each series of its incident.
    pub fn subjects(&self) -> Vec<AlertSubject> {
        #[derive(Deserialize)]
        struct Incident {
            series: Vec<AlertSubject>,
        }
        let incident = self.details.as_deref().and_then(|json| serde_json::from_str::<Incident>(json).ok());
        incident.map_or_else(
            || vec![AlertSubject { labels: self.parsed_labels(), onset: self.onset }],
            |incident| incident.series,
        )
    }
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
pub struct AlertSubject {
    pub labels: BTreeMap<String, String>,
    #[serde(deserialize_with = "onset_from_text")]
    pub onset: Option<Time>,
}

fn onset_from_text<'de, D: serde::Deserializer<'de>>(text: D) -> Result<Option<Time>, D::Error> {
    Ok(Option::<chrono::DateTime<chrono::Utc>>::deserialize(text)?.map(Time::from))
}

impl AlertSubject {
    pub fn has_labels(&self, wanted: &BTreeMap<String, String>) -> bool {
        wanted.iter().all(|(name, value)| self.labels.get(name) == Some(value))
    }
}
