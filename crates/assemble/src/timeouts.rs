//! How long a trace without a root may be silent before it is closed.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub const USUAL_TIMEOUT: Duration = Duration::from_secs(15 * 60);

/// What the user has set.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Timeouts {
    /// If it is set, nothing is learned.
    pub overall: Option<Duration>,
    /// By the name of an agent or a service.
    pub named: BTreeMap<String, Duration>,
}

/// The timeouts that finished tasks suggest, by the name of an agent or a service. The empty name stands for the tasks
/// that have neither.
pub type LearnedTimeouts = BTreeMap<String, Duration>;

impl Timeouts {
    pub fn shortest_default(&self) -> Duration {
        self.overall.unwrap_or(USUAL_TIMEOUT)
    }

    /// Often only the root names the agent, so until it comes a task goes by its service.
    pub fn of(&self, agent: Option<&str>, service: Option<&str>, learned: &LearnedTimeouts) -> Duration {
        let find = |timeouts: &BTreeMap<String, Duration>| {
            [agent, service].into_iter().flatten().find_map(|name| timeouts.get(name).copied())
        };
        let suggested = || find(learned).or_else(|| learned.get("").copied().filter(|_| service.is_none()));
        find(&self.named).or(self.overall).or_else(suggested).unwrap_or(USUAL_TIMEOUT)
    }
}
