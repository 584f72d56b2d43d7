use serde::{Deserialize, Serialize};

use crate::Time;

/// A person's word on what is normal for the drift series that match. A field that is `None` matches every series.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct SeriesOverride {
    pub agent: Option<String>,
    /// An empty one matches the tasks that have no type.
    pub task_type: Option<String>,
    pub metric: Option<String>,
    /// `DIMENSION=VALUE`, for a series of another dimension than the task type.
    #[serde(default)]
    pub slice: Option<String>,
    /// Earlier windows are forgotten.
    pub normal_from: Time,
    /// If set, `normal_from` to here stays the reference for good.
    pub pinned_until: Option<Time>,
}

impl SeriesOverride {
    pub fn applies_to(&self, agent: Option<&str>, task_type: Option<&str>, slice: Option<&str>, metric: &str) -> bool {
        let matches = |wanted: &Option<String>, found: Option<&str>| {
            wanted.as_ref().is_none_or(|wanted| wanted == found.unwrap_or(""))
        };
        let is_of_its_kind = match slice {
            Some(_) => self.task_type.is_none() && matches(&self.slice, slice),
            None => self.slice.is_none() && matches(&self.task_type, task_type),
        };
        matches(&self.agent, agent) && is_of_its_kind && matches(&self.metric, Some(metric))
    }
}
