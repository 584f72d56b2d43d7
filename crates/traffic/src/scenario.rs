use std::time::Duration;

use tracelake_model::Time;

#[derive(Debug, Clone)]
pub struct Scenario {
    pub seed: u64,
    pub start: Time,
    /// Tasks start within this time, four times as often at the day's peak as at its trough.
    pub duration: Duration,
    pub tasks: u64,
    /// Whether model calls carry a few kilobytes of prompt and reply.
    pub with_text: bool,
    /// Whether the judge of [`Self::JUDGED_AGENT`] errs, people review a few of its tasks, and users give feedback.
    pub has_erring_judge: bool,
    pub canary: Option<Canary>,
    pub regressions: Vec<Regression>,
}

impl Scenario {
    pub const BASELINE_RELEASE: &str = "v42";
    pub const CANARY_RELEASE: &str = "v43";
    /// A judge scores its tasks. The other agents report their own success.
    pub const JUDGED_AGENT: &str = "analyst";

    /// Steady traffic on one release.
    pub fn steady(seed: u64, start: Time, duration: Duration, tasks: u64) -> Self {
        Self {
            seed,
            start,
            duration,
            tasks,
            with_text: false,
            has_erring_judge: false,
            canary: None,
            regressions: Vec::new(),
        }
    }
}

/// From `start`, this share of new sessions goes to the canary release.
#[derive(Debug, Clone, Copy)]
pub struct Canary {
    pub start: Time,
    pub share: f64,
}

/// Harms the tasks that start from `start` and match every filter that is set.
#[derive(Debug, Clone)]
pub struct Regression {
    pub start: Time,
    pub release: Option<&'static str>,
    pub task_type: Option<String>,
    pub effect: Effect,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Effect {
    /// Lowers the chance of success by this much.
    Success(f64),
    /// Multiplies token counts, and so cost.
    Cost(f64),
    /// Multiplies the time that calls take.
    Latency(f64),
    /// The share of tasks that end in an error.
    Errors(f64),
    /// Multiplies the prices of GPT-5. Its calls then report what they cost.
    Price(f64),
    /// Multiplies how often the task type is chosen.
    Mix(f64),
}
