//! The cost report's figures. Their JSON form is these structs, and `docs/reports.md` describes it.

use chrono::NaiveDateTime;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Explanation;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct CostFigures {
    #[serde(flatten)]
    pub current: Totals,
    pub previous_total_usd: Option<f64>,
    pub previous: Totals,
    pub change: Option<Change>,
    pub projection: Option<Projection>,
    pub distribution: Distribution,
    pub histogram: Vec<Bin>,
    pub days: Vec<Day>,
    pub previous_days: Vec<Day>,
    pub by_agent: Vec<Spend>,
    pub by_task_type: Vec<Spend>,
    pub by_model: Vec<ModelSpend>,
    pub by_release: Vec<Spend>,
    pub top_users: Vec<UserSpend>,
    pub losses: Vec<Loss>,
    pub costliest_tasks: Vec<CostlyTask>,
    /// A report that a schedule stored may lack these.
    #[serde(default)]
    pub judges: Vec<JudgeSpend>,
    #[serde(default)]
    pub by: Vec<SpendBy>,
    #[serde(default)]
    pub explanation: Option<Explanation>,
    #[serde(default)]
    pub savings: Vec<Saving>,
    pub conditions: Conditions,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Totals {
    pub total_usd: Option<f64>,
    pub tasks: u64,
    pub successes: Option<u64>,
    /// The tasks that the success rate speaks for.
    pub rated_tasks: Option<u64>,
    pub success_rate: Option<f64>,
    pub success_low: Option<f64>,
    pub success_high: Option<f64>,
    pub basis: Option<String>,
    pub judged_by: Option<String>,
    pub cost_per_success_usd: Option<f64>,
    pub per_success_low: Option<f64>,
    pub per_success_high: Option<f64>,
    pub subagent_usd: Option<f64>,
    pub reasoning_usd: Option<f64>,
    pub tool_fee_usd: Option<f64>,
    pub cache_savings_usd: Option<f64>,
    pub cache_hit_rate: Option<f64>,
    pub unitemised_usd: Option<f64>,
    pub unpriced_tasks: u64,
    pub unpriced_calls: u64,
    pub running_tasks: u64,
    pub running_usd: Option<f64>,
    #[serde(default, skip_serializing)]
    calls_usd: Option<f64>,
}

impl Totals {
    pub fn calls_agree(&self) -> bool {
        let [tasks, calls] = [self.total_usd, self.calls_usd].map(Option::unwrap_or_default);
        (tasks - calls).abs() <= 1e-9 * tasks.max(1.0)
    }

    /// Whether their success rates, and so their costs per success, may be compared.
    pub fn rests_on_the_same_as(&self, other: &Self) -> bool {
        self.basis == other.basis && self.judged_by == other.judged_by
    }

    pub fn rests_on_status(&self) -> bool {
        self.basis.as_deref() == Some("status")
    }

    pub fn share(&self, usd: Option<f64>) -> Option<f64> {
        Some(usd? / self.total_usd.filter(|total| *total > 0.0)?)
    }
}

/// `total_usd` is the sum of the five parts after it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Change {
    pub total_usd: f64,
    pub volume_usd: f64,
    pub task_mix_usd: f64,
    pub tokens_per_task_usd: f64,
    pub price_usd: f64,
    /// Fees, and costs that came without token counts.
    pub other_usd: f64,
    /// The part of `tokens_per_task_usd` from more or less of the input being cached.
    #[serde(default)]
    pub cache_usd: f64,
    /// The parts of `price_usd` from tokens moving between models, and between a model's tiers. The rest is list prices.
    pub model_choice_usd: f64,
    #[serde(default)]
    pub tier_usd: f64,
    pub models: Vec<ModelChange>,
    pub groups: Vec<GroupChange>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ModelChange {
    pub name: Option<String>,
    pub usd: f64,
    /// How much more the same tokens cost, as a share.
    pub rate_change: Option<f64>,
    #[serde(default)]
    pub tier_usd: f64,
    /// The shares of its input tokens that were in calls past a long-context threshold.
    pub previous_long_context_share: Option<f64>,
    pub long_context_share: Option<f64>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct GroupChange {
    pub name: String,
    pub previous_share: Option<f64>,
    pub share: Option<f64>,
    pub task_mix_usd: f64,
    pub tokens_per_task_usd: f64,
    /// A part of `tokens_per_task_usd`.
    #[serde(default)]
    pub cache_usd: f64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Projection {
    pub month: String,
    pub month_to_date_usd: f64,
    pub daily_usd: f64,
    pub days_left: f64,
    pub month_end_usd: f64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Day {
    pub date: String,
    pub tasks: u64,
    pub usd: Option<f64>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Conditions {
    pub period: String,
    pub dates: String,
    pub previous_period: String,
    pub timezone: String,
    pub since: String,
    pub until: String,
    pub previous_since: String,
    /// A report that a schedule stored may lack it, and then it is `since`.
    pub previous_until: Option<String>,
    pub generated_at: String,
    pub price_catalogue: String,
    pub user_prices: usize,
    pub tasks_version: i64,
    pub spend_by_price_source: Map<String, Value>,
    pub tasks_by_success_source: Map<String, Value>,
    pub unpriced_calls_by_model: Map<String, Value>,
    pub untimed_tasks: u64,
}

/// The cost of a task, among those whose cost is known.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Distribution {
    pub mean_usd: Option<f64>,
    pub p50_usd: Option<f64>,
    pub p90_usd: Option<f64>,
    pub p99_usd: Option<f64>,
    pub max_usd: Option<f64>,
}

/// The tasks whose cost is in `[from_usd, to_usd)`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Bin {
    pub from_usd: f64,
    pub to_usd: f64,
    pub tasks: u64,
    pub total_usd: f64,
}

/// The spend by a dimension that was asked for.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SpendBy {
    pub dimension: String,
    pub rows: Vec<Spend>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SavingKind {
    Cache,
    Loops,
    FailedWork,
    CheaperModel,
}

/// What one change might have saved in the period. Savings overlap, so they do not add up.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Saving {
    pub kind: SavingKind,
    pub agent: Option<String>,
    /// The model whose prompts are not cached, the tools of a loop, or the task type that has a cheaper model.
    pub subject: Option<String>,
    pub usd: f64,
    pub tasks: u64,
    /// The share of input that was read from the cache, or the dearer model's success rate.
    pub share: Option<f64>,
    pub from_model: Option<String>,
    pub to_model: Option<String>,
    /// The cheaper model's success rate.
    pub to_share: Option<f64>,
}

/// The spend of one value of a dimension.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Spend {
    pub name: Option<String>,
    pub tasks: u64,
    pub usd: Option<f64>,
    pub previous_usd: Option<f64>,
    pub cost_per_success_usd: Option<f64>,
    pub basis: Option<String>,
    /// Its projection, made as the whole's is.
    pub month_end_usd: Option<f64>,
}

/// What one of tracelake's own judges spent.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct JudgeSpend {
    pub name: String,
    pub model: String,
    pub tasks: u64,
    pub scored: u64,
    pub usd: Option<f64>,
    /// Replies whose cost is unknown.
    pub unpriced: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ModelSpend {
    pub name: Option<String>,
    pub calls: u64,
    pub usd: Option<f64>,
    pub previous_usd: Option<f64>,
    pub tokens: Option<i64>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct UserSpend {
    pub name: String,
    pub tasks: u64,
    pub usd: Option<f64>,
    pub previous_usd: Option<f64>,
}

/// The tasks that bought no success in one way, or the total of all the ways.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Loss {
    pub name: String,
    pub tasks: u64,
    pub usd: Option<f64>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct CostlyTask {
    pub trace_id: String,
    pub agent: Option<String>,
    pub task_type: Option<String>,
    pub llm_calls: Option<i64>,
    pub usd: f64,
    pub outcome: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CalendarUnit {
    Day,
    Week,
    Month,
}

/// How much of a report's periods the lake holds.
#[derive(Debug, Clone, Default)]
pub struct Coverage {
    /// The period's unit, if it is exactly one.
    pub unit: Option<CalendarUnit>,
    /// Whether it is a month so far, against the same days of the month before.
    pub is_month_to_date: bool,
    pub is_period_open: bool,
    /// Whether traces from the period are still being stored.
    pub is_behind: bool,
    /// The local time of the lake's first task, if that is well into the period.
    pub begins_within_period: Option<NaiveDateTime>,
    pub begins_within_previous: Option<NaiveDateTime>,
    pub begins_within_month: bool,
    /// Whether the lake was priced under other rules than the report's.
    pub has_other_rules: bool,
    /// Whether some calls of either period may have expired.
    pub lacks_calls: bool,
}
