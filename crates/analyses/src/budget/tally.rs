//! What some tasks have spent against each budget.

use std::collections::BTreeMap;

use foldhash::HashMap;
use serde_json::value::RawValue;
use tracelake_model::{AgentSpend, Task, TaskState, Text, Time};
use tracelake_query::ATTRIBUTE_PREFIX;

use super::settings::{Budget, Scope};

/// The columns of `tasks` that every tally needs.
pub(super) const COLUMNS: &[&str] = &[
    "trace_id",
    "agent",
    "task_type",
    "start_time",
    "end_time",
    "state",
    "cost_usd",
    "input_tokens",
    "output_tokens",
    "unpriced_calls",
    "spend_by_agent",
    "weight",
    "unpriced_tokens",
];

/// About what the dearest models in common use charge.
const DEAR_USD_PER_TOKEN: f64 = 25e-6;
/// Added for each call or task whose amount is unknown, since it may report no tokens.
const PRESUMED_TOKENS: f64 = 2000.0;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct Spend {
    pub(super) usd: f64,
    pub(super) tokens: f64,
    /// Calls, or whole tasks, whose cost is unknown.
    pub(super) unpriced: f64,
    pub(super) unpriced_tokens: f64,
    /// Tasks that may have used tokens, and report none.
    pub(super) tokenless: f64,
}

impl Spend {
    pub(super) fn add(&mut self, other: Self, times: f64) {
        self.usd += times * other.usd;
        self.tokens += times * other.tokens;
        self.unpriced += times * other.unpriced;
        self.unpriced_tokens += times * other.unpriced_tokens;
        self.tokenless += times * other.tokenless;
    }

    /// A generous guess at what is missing from [`Self::against`].
    pub(super) fn at_worst_uncounted(self, budget: &Budget) -> f64 {
        if !budget.is_in_dollars() {
            return self.tokenless * PRESUMED_TOKENS;
        }
        (self.unpriced_tokens + self.unpriced * PRESUMED_TOKENS) * DEAR_USD_PER_TOKEN
    }

    pub(super) fn against(self, budget: &Budget) -> f64 {
        if budget.is_in_dollars() { self.usd } else { self.tokens }
    }
}

/// Whose a task is.
#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Owner {
    pub(super) agent: Option<Text>,
    pub(super) task_type: Option<Text>,
    /// Its values in the other dimensions that budgets use. Of two for one dimension, the first counts.
    pub(super) others: Vec<(Text, Text)>,
}

/// The one pool of a budget for the whole lake.
const LAKE: Text = Text::const_new("lake");

impl Owner {
    fn of(task: &Task, dimensions: &[Text]) -> Self {
        let attributes: HashMap<String, &RawValue> =
            task.attributes.as_deref().and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
        let value = |name: &str| match name {
            "user_id" => task.user_id.clone(),
            "session_id" => task.session_id.clone(),
            "environment" => task.environment.clone(),
            "release" => task.release.clone(),
            "service" => task.service.clone(),
            _ => {
                let json = attributes.get(name.strip_prefix(ATTRIBUTE_PREFIX)?)?.get();
                serde_json::from_str(json).unwrap_or_else(|_| Some(json.into()))
            }
        };
        let others = dimensions.iter().filter_map(|name| Some((name.clone(), value(name)?))).collect();
        Self { agent: task.agent.clone(), task_type: task.task_type.clone(), others }
    }

    fn value(&self, dimension: &str) -> Option<&Text> {
        match dimension {
            "agent" => self.agent.as_ref(),
            "task_type" => self.task_type.as_ref(),
            _ => self.others.iter().find(|(name, _)| name == dimension).map(|(_, value)| value),
        }
    }

    pub(super) fn is_under(&self, budget: &Budget) -> bool {
        budget.filters().all(|(dimension, wanted)| self.value(dimension).map_or("", Text::as_str) == wanted)
    }

    /// The name of the pool that the task draws on.
    pub(super) fn pool(&self, budget: &Budget) -> Option<Text> {
        let name = match &budget.per {
            Scope::Dimension(dimension) => self.value(dimension).cloned(),
            Scope::Lake => Some(LAKE),
            Scope::Task | Scope::Subagent => None,
        };
        name.filter(|_| self.is_under(budget))
    }

    /// What a pool's spend is listed by.
    pub(super) fn place(&self) -> Place {
        (self.agent.clone(), self.task_type.clone())
    }
}

pub(super) type Place = (Option<Text>, Option<Text>);

#[derive(Debug, Clone)]
pub(super) struct TaskSpend {
    pub(super) owner: Owner,
    /// `None` if the task has no time that can be believed.
    pub(super) start_time: Option<Time>,
    pub(super) end_time: Option<Time>,
    pub(super) is_running: bool,
    pub(super) spend: Spend,
    /// A pool takes the spend this many times, since the task stands for those that sampling dropped.
    pub(super) weight: f64,
    by_agent: Option<Text>,
}

impl TaskSpend {
    pub(super) fn of(task: Task, dimensions: &[Text]) -> (Text, Self) {
        let tokens = [task.input_tokens, task.output_tokens].into_iter().flatten().map(|tokens| tokens as f64).sum();
        let lacks_cost = task.state != TaskState::Running && task.cost_usd.is_none();
        let unpriced = (task.unpriced_calls as f64).max(lacks_cost.into());
        let tokenless = f64::from(
            task.input_tokens.or(task.output_tokens).is_none() && (unpriced > 0.0 || task.cost_usd > Some(0.0)),
        );
        let unpriced_tokens =
            task.unpriced_tokens.map_or(if task.cost_usd.is_none() { tokens } else { 0.0 }, |tokens| tokens as f64);
        let spend = Self {
            owner: Owner::of(&task, dimensions),
            start_time: task.start_time,
            end_time: task.end_time,
            is_running: task.state == TaskState::Running,
            spend: Spend { usd: task.cost_usd.unwrap_or(0.0), tokens, unpriced, unpriced_tokens, tokenless },
            weight: task.weight.unwrap_or(1.0),
            by_agent: task.spend_by_agent,
        };
        (task.trace_id, spend)
    }

    /// Each agent's name, whether it is known to be a sub-agent, and what it spent.
    pub(super) fn by_agent(&self) -> Vec<(Option<Text>, bool, Spend)> {
        let Some(agents) = self.by_agent.as_deref().and_then(|json| serde_json::from_str::<Vec<AgentSpend>>(json).ok())
        else {
            return vec![(self.owner.agent.clone(), false, self.spend)];
        };
        let spend = |agent: &AgentSpend| Spend {
            usd: agent.usd,
            tokens: agent.tokens as f64,
            unpriced: agent.unpriced_calls as f64,
            unpriced_tokens: agent.unpriced_tokens as f64,
            tokenless: f64::from(agent.tokens == 0 && (agent.usd > 0.0 || agent.unpriced_calls > 0)),
        };
        agents.iter().map(|agent| (agent.agent.clone(), agent.is_subagent, spend(agent))).collect()
    }

    /// A running task counts however long ago it started, since it is still spending.
    pub(super) fn is_within(&self, window_start: Option<Time>) -> bool {
        self.is_running || self.start_time.zip(window_start).is_some_and(|(start, window_start)| start >= window_start)
    }
}

/// One budget's pools, over some tasks.
#[derive(Debug, Default)]
pub(super) struct Pools(pub(super) HashMap<Text, BTreeMap<Place, Spend>>);

impl Pools {
    /// A `sign` of -1 takes the task out again.
    pub(super) fn add(&mut self, budget: &Budget, window_start: Option<Time>, task: &TaskSpend, sign: f64) {
        if let Some(pool) = task.owner.pool(budget).filter(|_| task.is_within(window_start)) {
            self.0.entry(pool).or_default().entry(task.owner.place()).or_default().add(task.spend, sign * task.weight);
        }
    }
}
