//! The report as data. Its JSON form is these structs, and `docs/reports.md` describes it.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// A row of one of the report's queries.
pub(super) type Row = Map<String, Value>;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct CostReport {
    pub title: String,
    /// What was spent, what changed and why.
    pub summary: Vec<String>,
    /// What makes the figures incomplete, or the periods unlike.
    pub warnings: Vec<String>,
    #[serde(flatten)]
    pub(super) current: Totals,
    pub(super) previous_total_usd: Option<f64>,
    pub(super) previous: Totals,
    pub(super) change: Option<Change>,
    pub(super) projection: Option<Projection>,
    pub(super) distribution: Row,
    pub(super) histogram: Vec<Row>,
    pub(super) days: Vec<Day>,
    pub(super) previous_days: Vec<Day>,
    pub(super) by_agent: Vec<Row>,
    pub(super) by_task_type: Vec<Row>,
    pub(super) by_model: Vec<Row>,
    pub(super) by_release: Vec<Row>,
    pub(super) top_users: Vec<Row>,
    pub(super) losses: Vec<Row>,
    pub(super) costliest_tasks: Vec<Row>,
    pub(super) conditions: Conditions,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Totals {
    pub(super) total_usd: Option<f64>,
    pub(super) tasks: u64,
    pub(super) successes: u64,
    pub(super) success_rate: Option<f64>,
    pub(super) cost_per_success_usd: Option<f64>,
    pub(super) subagent_usd: Option<f64>,
    pub(super) reasoning_usd: Option<f64>,
    pub(super) tool_fee_usd: Option<f64>,
    pub(super) cache_savings_usd: Option<f64>,
    pub(super) cache_hit_rate: Option<f64>,
    pub(super) unitemised_usd: Option<f64>,
    pub(super) unpriced_tasks: u64,
    pub(super) unpriced_calls: u64,
    pub(super) running_tasks: u64,
    pub(super) running_usd: Option<f64>,
    #[serde(default, skip_serializing)]
    calls_usd: Option<f64>,
}

impl Totals {
    pub(super) fn calls_agree(&self) -> bool {
        let [tasks, calls] = [self.total_usd, self.calls_usd].map(Option::unwrap_or_default);
        (tasks - calls).abs() <= 1e-9 * tasks.max(1.0)
    }

    pub(super) fn share(&self, usd: Option<f64>) -> Option<f64> {
        Some(usd? / self.total_usd.filter(|total| *total > 0.0)?)
    }
}

/// `total_usd` is the sum of the five parts after it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Change {
    pub(super) total_usd: f64,
    pub(super) volume_usd: f64,
    pub(super) task_mix_usd: f64,
    pub(super) tokens_per_task_usd: f64,
    pub(super) price_usd: f64,
    /// Fees, and costs that came without token counts.
    pub(super) other_usd: f64,
    /// The part of `price_usd` from tokens moving between models; the rest is in `models`.
    pub(super) model_choice_usd: f64,
    pub(super) models: Vec<ModelChange>,
    pub(super) groups: Vec<GroupChange>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct ModelChange {
    pub(super) name: Option<String>,
    pub(super) usd: f64,
    /// How much more the same tokens cost, as a share.
    pub(super) rate_change: Option<f64>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct GroupChange {
    pub(super) name: String,
    pub(super) previous_share: Option<f64>,
    pub(super) share: Option<f64>,
    pub(super) task_mix_usd: f64,
    pub(super) tokens_per_task_usd: f64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Projection {
    pub(super) month: String,
    pub(super) month_to_date_usd: f64,
    pub(super) daily_usd: f64,
    pub(super) days_left: f64,
    pub(super) month_end_usd: f64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Day {
    pub(super) date: String,
    pub(super) tasks: u64,
    pub(super) usd: Option<f64>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Conditions {
    pub(super) period: String,
    pub(super) dates: String,
    pub(super) previous_period: String,
    pub(super) timezone: String,
    pub(super) since: String,
    pub(super) until: String,
    pub(super) previous_since: String,
    pub(super) generated_at: String,
    pub(super) price_catalogue: String,
    pub(super) user_prices: usize,
    pub(super) tasks_version: i64,
    pub(super) spend_by_price_source: Row,
    pub(super) tasks_by_success_source: Row,
    pub(super) unpriced_calls_by_model: Row,
    pub(super) untimed_tasks: u64,
}

pub(super) fn number(row: &Row, column: &str) -> Option<f64> {
    row.get(column)?.as_f64()
}
