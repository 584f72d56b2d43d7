use std::collections::BTreeMap;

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
    pub fn parsed_labels(&self) -> BTreeMap<String, String> {
        serde_json::from_str(&self.labels).unwrap_or_default()
    }
}
