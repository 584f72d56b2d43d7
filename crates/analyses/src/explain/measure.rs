use arrow::datatypes::DataType;
use datafusion::functions::expr_fn::contains;
use datafusion::logical_expr::{Expr, cast, ident, lit};
use tracelake_model::figures::MetricUnit;
use tracelake_model::{Row, Task};
use tracelake_query::{Result, unknown};
use tracelake_stats::explain::Scale;

/// The families of `tasks.traits`.
pub(super) const TRAIT_FAMILIES: [&str; 4] = ["tool", "model", "tool_error", "error"];

/// The metrics that `tasks.sql` knows by name.
const NAMED: [(&str, Scale, MetricUnit); 8] = [
    ("success_rate", Scale::Rate, MetricUnit::Successes),
    ("cost_per_task", Scale::Amount, MetricUnit::Usd),
    ("cost_per_success", Scale::Amount, MetricUnit::Usd),
    ("spend", Scale::Total, MetricUnit::TotalUsd),
    ("latency", Scale::Amount, MetricUnit::Milliseconds),
    ("reasoning_ratio", Scale::Ratio, MetricUnit::Tokens),
    ("runaway_rate", Scale::Rate, MetricUnit::Tasks),
    ("abandoned_rate", Scale::Rate, MetricUnit::Tasks),
];

/// A metric that can be explained. Every metric of canaries and of drift is one, under the same name.
#[derive(Debug, Clone)]
pub(crate) struct Measure {
    pub(super) name: String,
    /// Its `$metric` in the queries.
    pub(super) kind: &'static str,
    pub(super) scale: Scale,
    pub(super) unit: MetricUnit,
    pub(super) higher_is_better: bool,
    pub(super) score: Option<String>,
    /// What is averaged, for the kind `column`.
    pub(super) amount: Option<Expr>,
}

pub(super) fn has_trait(name: &str) -> Expr {
    contains(ident("traits"), lit(serde_json::json!(name).to_string()))
}

impl Measure {
    pub(crate) fn parse(name: &str) -> Result<Self> {
        let plain = Self {
            name: name.into(),
            kind: "column",
            scale: Scale::Amount,
            unit: MetricUnit::Number,
            higher_is_better: false,
            score: None,
            amount: None,
        };
        let wanted = if name == "cost" { "cost_per_task" } else { name };
        if let Some((kind, scale, unit)) = NAMED.into_iter().find(|(known, ..)| *known == wanted) {
            return Ok(Self {
                name: kind.into(),
                kind,
                scale,
                unit,
                higher_is_better: unit == MetricUnit::Successes,
                ..plain
            });
        }
        let is_number = Task::schema().field_with_name(name).is_ok_and(|field| field.data_type().is_numeric());
        match name.split_once(':').filter(|(_, rest)| !rest.is_empty()) {
            Some((family @ ("score" | "penalty"), score)) => {
                Ok(Self { kind: "score", score: Some(score.into()), higher_is_better: family == "score", ..plain })
            }
            Some((family, _)) if TRAIT_FAMILIES.contains(&family) => {
                let amount = Some(cast(has_trait(name), DataType::Float64));
                Ok(Self { scale: Scale::Rate, unit: MetricUnit::Tasks, amount, ..plain })
            }
            None if is_number => {
                let unit = if name.ends_with("_usd") { MetricUnit::Usd } else { MetricUnit::Number };
                Ok(Self { unit, amount: Some(cast(ident(name), DataType::Float64)), ..plain })
            }
            _ => {
                let others = [
                    "score:NAME",
                    "penalty:NAME",
                    "tool:NAME",
                    "error:TYPE",
                    "input_tokens or any other number in `tasks`",
                ];
                Err(unknown("metric", name, &[&NAMED.map(|(name, ..)| name)[..], &others].concat()))
            }
        }
    }

    pub(super) fn needs_outcomes(&self) -> bool {
        matches!(self.kind, "success_rate" | "cost_per_success")
    }
}
