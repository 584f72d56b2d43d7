use tracelake_query::{Result, unknown};

/// What a canary compares between its arms.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Metric {
    SuccessRate,
    CostPerTask,
    CostPerSuccess,
    Latency,
    ReasoningRatio,
    RunawayRate,
    /// A score of which more is better.
    Score(String),
    /// A score of which more is worse.
    Penalty(String),
}

impl Metric {
    pub(super) const STANDARD: [Self; 6] = [
        Self::SuccessRate,
        Self::CostPerTask,
        Self::CostPerSuccess,
        Self::Latency,
        Self::ReasoningRatio,
        Self::RunawayRate,
    ];

    pub(super) fn parse(text: &str) -> Result<Self> {
        match text.split_once(':') {
            Some(("score", name)) if !name.is_empty() => return Ok(Self::Score(name.into())),
            Some(("penalty", name)) if !name.is_empty() => return Ok(Self::Penalty(name.into())),
            _ => {}
        }
        Self::STANDARD.into_iter().find(|metric| metric.name() == text).ok_or_else(|| {
            let standard = Self::STANDARD.map(|metric| metric.name());
            let known: Vec<&str> = standard.iter().map(String::as_str).chain(["score:NAME", "penalty:NAME"]).collect();
            unknown("metric", text, &known)
        })
    }

    pub(super) fn name(&self) -> String {
        match self {
            Self::SuccessRate => "success_rate".into(),
            Self::CostPerTask => "cost_per_task".into(),
            Self::CostPerSuccess => "cost_per_success".into(),
            Self::Latency => "latency".into(),
            Self::ReasoningRatio => "reasoning_ratio".into(),
            Self::RunawayRate => "runaway_rate".into(),
            Self::Score(name) => format!("score:{name}"),
            Self::Penalty(name) => format!("penalty:{name}"),
        }
    }

    /// The name of the score that it is made of, if it is.
    pub(super) fn score(&self) -> Option<&str> {
        match self {
            Self::Score(name) | Self::Penalty(name) => Some(name),
            _ => None,
        }
    }

    pub(super) fn higher_is_better(&self) -> bool {
        matches!(self, Self::SuccessRate | Self::Score(_))
    }

    pub(super) fn needs_outcomes(&self) -> bool {
        matches!(self, Self::SuccessRate | Self::CostPerSuccess)
    }

    /// Whether each task type and agent is judged on it too.
    pub(super) fn is_sliced(&self) -> bool {
        matches!(self, Self::SuccessRate | Self::CostPerTask | Self::Latency)
    }

    pub(super) fn is_cost(&self) -> bool {
        matches!(self, Self::CostPerTask | Self::CostPerSuccess)
    }
}
