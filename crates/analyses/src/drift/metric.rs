use serde::Deserialize;
use tracelake_query::{QueryError, unknown};
use tracelake_stats::drift::Scale;

/// What a series watches. The names are those of `observations.sql`.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) enum Metric {
    /// It counts every task. It is the denominator of the categories, and is not watched itself.
    Tasks,
    SuccessRate,
    RunawayRate,
    AbandonedRate,
    Cost,
    Latency,
    ReasoningRatio,
    /// The share of tasks that met a tool or an error, under its whole name, such as `tool:search`.
    Category(String),
}

impl Metric {
    const FIXED: [Self; 7] = [
        Self::Tasks,
        Self::SuccessRate,
        Self::RunawayRate,
        Self::AbandonedRate,
        Self::Cost,
        Self::Latency,
        Self::ReasoningRatio,
    ];

    pub(crate) fn name(&self) -> &str {
        match self {
            Self::Tasks => "tasks",
            Self::SuccessRate => "success_rate",
            Self::RunawayRate => "runaway_rate",
            Self::AbandonedRate => "abandoned_rate",
            Self::Cost => "cost",
            Self::Latency => "latency",
            Self::ReasoningRatio => "reasoning_ratio",
            Self::Category(name) => name,
        }
    }

    pub(crate) fn scale(&self) -> Scale {
        match self {
            Self::Cost | Self::Latency | Self::ReasoningRatio => Scale::Log,
            Self::Tasks | Self::SuccessRate | Self::RunawayRate | Self::AbandonedRate | Self::Category(_) => {
                Scale::Rate
            }
        }
    }

    pub(crate) fn is_amount(&self) -> bool {
        self.scale() == Scale::Log
    }

    /// The metric whose rows count this one's tasks.
    pub(crate) fn denominator(&self) -> &Self {
        if matches!(self, Self::Category(_)) { &Self::Tasks } else { self }
    }

    /// A mean of its observations as a rate, or as an amount in its own unit.
    pub(super) fn shown(&self, mean: f64) -> f64 {
        if self.is_amount() { mean.exp() } else { mean }
    }
}

impl TryFrom<String> for Metric {
    type Error = QueryError;

    fn try_from(name: String) -> Result<Self, QueryError> {
        if name.starts_with("tool:") || name.starts_with("error:") {
            return Ok(Self::Category(name));
        }
        let fixed = Self::FIXED;
        fixed.iter().find(|metric| metric.name() == name).cloned().ok_or_else(|| {
            let known: Vec<&str> = fixed.iter().map(Self::name).chain(["tool:NAME", "error:TYPE"]).collect();
            unknown("metric", &name, &known)
        })
    }
}
