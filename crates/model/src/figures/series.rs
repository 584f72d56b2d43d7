use serde::{Deserialize, Serialize};

use crate::Time;

/// A person's word on what is normal for the drift series that match. A field that is `None` matches every series.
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

impl SeriesOverride {
    pub fn applies_to(&self, agent: Option<&str>, task_type: Option<&str>, metric: &str) -> bool {
        let matches = |wanted: &Option<String>, found: Option<&str>| {
            wanted.as_ref().is_none_or(|wanted| wanted == found.unwrap_or(""))
        };
        matches(&self.agent, agent) && matches(&self.task_type, task_type) && matches(&self.metric, Some(metric))
    }
}
