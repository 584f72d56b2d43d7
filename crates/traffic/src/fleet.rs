//! The imagined agents, and the models that they call.

/// List prices in US dollars per million tokens.
pub(crate) struct Model {
    pub(crate) provider: &'static str,
    pub(crate) name: &'static str,
    pub(crate) input: f64,
    pub(crate) cache_read: f64,
    /// `None` where the provider does not charge for, or report, cache writes.
    pub(crate) cache_write: Option<f64>,
    pub(crate) output: f64,
    pub(crate) reports_reasoning: bool,
}

pub(crate) const GPT_5: Model = Model {
    provider: "openai",
    name: "gpt-5-2025-08-07",
    input: 1.25,
    cache_read: 0.125,
    cache_write: None,
    output: 10.0,
    reports_reasoning: true,
};
pub(crate) const GPT_5_MINI: Model = Model {
    provider: "openai",
    name: "gpt-5-mini-2025-08-07",
    input: 0.25,
    cache_read: 0.025,
    cache_write: None,
    output: 2.0,
    reports_reasoning: true,
};
const SONNET: Model = Model {
    provider: "anthropic",
    name: "claude-sonnet-4-5-20250929",
    input: 3.0,
    cache_read: 0.3,
    cache_write: Some(3.75),
    output: 15.0,
    reports_reasoning: false,
};

pub(crate) struct TaskType {
    pub(crate) agent: &'static str,
    pub(crate) name: &'static str,
    /// Its share of sessions.
    pub(crate) share: f64,
    pub(crate) model: Model,
    pub(crate) success: f64,
    /// The median number of model calls, and of the first call's input tokens.
    pub(crate) steps: f64,
    pub(crate) prompt_tokens: f64,
    pub(crate) tools: &'static [&'static str],
    /// The chance that a step is handed to a sub-agent.
    pub(crate) delegation: f64,
    /// Whether a judge scores it afterwards, instead of the agent saying how it went.
    pub(crate) is_judged: bool,
}

pub(crate) const TASK_TYPES: &[TaskType] = &[
    TaskType {
        agent: "support",
        name: "refund",
        share: 0.38,
        model: GPT_5,
        success: 0.88,
        steps: 3.0,
        prompt_tokens: 2500.0,
        tools: &["lookup_order", "issue_refund"],
        delegation: 0.05,
        is_judged: false,
    },
    TaskType {
        agent: "support",
        name: "order_status",
        share: 0.3,
        model: GPT_5_MINI,
        success: 0.96,
        steps: 2.0,
        prompt_tokens: 1500.0,
        tools: &["lookup_order", "track_parcel"],
        delegation: 0.0,
        is_judged: false,
    },
    TaskType {
        agent: "coder",
        name: "bug_fix",
        share: 0.17,
        model: SONNET,
        success: 0.68,
        steps: 5.0,
        prompt_tokens: 9000.0,
        tools: &["read_file", "edit_file", "run_tests"],
        delegation: 0.1,
        is_judged: false,
    },
    TaskType {
        agent: crate::Scenario::JUDGED_AGENT,
        name: "briefing",
        share: 0.15,
        model: GPT_5,
        success: 0.8,
        steps: 4.0,
        prompt_tokens: 5000.0,
        tools: &["web_search", "fetch_page"],
        delegation: 0.3,
        is_judged: true,
    },
];
