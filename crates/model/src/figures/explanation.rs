//! What accounts for a change in one metric. Its JSON form is these structs, and `docs/explain.md` describes it.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Explanation {
    /// What changed, and whether anything accounts for it.
    pub summary: String,
    pub metric: String,
    pub unit: MetricUnit,
    /// The names of the two periods or arms.
    pub sides: [String; 2],
    pub before: Option<f64>,
    pub after: Option<f64>,
    pub tasks_before: u64,
    pub tasks_after: u64,
    /// What success rests on, for a metric that needs it.
    pub basis: Option<String>,
    /// False if the two sides' outcomes rest on different bases.
    pub is_comparable: bool,
    pub is_beyond_chance: bool,
    /// The whole change, in the unit of a finding's excess.
    pub excess: Option<f64>,
    pub slices_tried: u64,
    /// Whether the findings' figures are estimated from a sample of the tasks.
    pub is_sampled: bool,
    pub findings: Vec<Finding>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MetricUnit {
    /// A share of tasks that is better high. Its excess is in failures.
    Successes,
    /// Any other share of tasks. Its excess is in tasks.
    Tasks,
    /// A share of tokens. Its excess is in tokens.
    Tokens,
    Usd,
    /// All that was spent. A slice's values are its cost per task.
    TotalUsd,
    Milliseconds,
    #[default]
    Number,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FindingKind {
    Within,
    Mix,
    Volume,
    Replacement,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub sentence: String,
    pub kind: FindingKind,
    /// Each dimension with its value.
    pub slice: Map<String, Value>,
    /// Whether the slice is of what tasks did, and not of where they ran.
    pub is_deed: bool,
    /// The failures, dollars or the like that the later side has because of it; negative if it has fewer.
    pub excess: f64,
    /// `None` unless the whole has changed beyond chance.
    pub share_of_change: Option<f64>,
    pub tasks_before: u64,
    pub tasks_after: u64,
    /// Its share of each side's tasks.
    pub share_before: f64,
    pub share_after: f64,
    pub before: Option<f64>,
    pub after: Option<f64>,
    /// The metric in the tasks that it was set against.
    pub others_before: Option<f64>,
    pub others_after: Option<f64>,
    pub examples: Vec<String>,
    /// Lists its tasks on the later side.
    pub sql: String,
}
