//! Reads standings and advice from a ledger.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::Serialize;
use tracelake_model::figures::{BudgetRemark, Remark};
use tracelake_model::{Text, Time};
use tracelake_query::{Result, unknown};
use utoipa::ToSchema;

use super::ledger::Ledger;
use super::settings::{Budget, DIMENSIONS, Level, Scope, Window, is_dimension};
use super::tally::{Owner, Place, Spend, TaskSpend};
use crate::trace::stored_id;

const MOST_PLACES: usize = 5;
const MOST_STANDINGS_A_BUDGET: usize = 100;
/// A task stays among the standings this long after it ends, so that even a quick one can raise an alert.
const LINGER: Duration = Duration::from_secs(15 * 60);
const STALE_AFTER: Duration = Duration::from_secs(30);

/// What the caller says about its task. The lake learns most of this only from the root span, which is sent last.
#[derive(Debug, Clone, Default)]
pub struct BudgetQuestion {
    pub trace_id: Option<Text>,
    pub agent: Option<Text>,
    pub task_type: Option<Text>,
    /// The sub-agent that is about to take a step.
    pub subagent: Option<Text>,
    /// Its values in other dimensions, such as `user_id` or `attributes.team`.
    pub others: Vec<(Text, Text)>,
}

impl BudgetQuestion {
    /// An empty value counts as not given.
    pub fn parse(parameters: &[(String, String)]) -> Result<Self> {
        let mut question = Self::default();
        for (name, value) in parameters.iter().filter(|(_, value)| !value.is_empty()) {
            match name.as_str() {
                "trace_id" => question.trace_id = Some(value.into()),
                "agent" => question.agent = Some(value.into()),
                "task_type" => question.task_type = Some(value.into()),
                "subagent" => question.subagent = Some(value.into()),
                "user" | "session" => question.others.push((format!("{name}_id").into(), value.into())),
                _ if is_dimension(name) => question.others.push((name.into(), value.into())),
                _ => {
                    return Err(unknown(
                        "parameter",
                        name,
                        &[&["trace_id", "subagent", "attributes.KEY"][..], &DIMENSIONS].concat(),
                    ));
                }
            }
        }
        Ok(question)
    }
}

#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct Advice {
    /// The highest level among `budgets`.
    pub advice: Level,
    pub reasons: Vec<String>,
    pub budgets: Vec<Standing>,
    /// Whether any of the task's spans has arrived; `None` if no task was named.
    pub task_is_known: Option<bool>,
    #[serde(serialize_with = "Time::serialize_optional_as_text")]
    #[schema(value_type = Option<String>)]
    pub complete_until: Option<Time>,
    pub lag_seconds: Option<f64>,
    pub is_stale: bool,
}

/// One pool of one budget.
#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct Standing {
    pub budget: String,
    #[schema(value_type = String)]
    pub per: Scope,
    /// The task, or the value that has the pool, such as a user; for a sub-agent, `TRACE_ID/NAME`.
    pub subject: String,
    pub level: Level,
    pub unit: &'static str,
    pub limit: f64,
    pub spent: f64,
    pub remaining: f64,
    pub used: f64,
    /// Calls or tasks whose amount is unknown, and so not in `spent`.
    pub uncounted: u64,
    #[serde(serialize_with = "Time::serialize_optional_as_text")]
    #[schema(value_type = Option<String>)]
    pub since: Option<Time>,
    /// The largest parts: agents within a task, or else agents' task types.
    pub spent_on: Vec<SpentOn>,
    pub reason: String,
}

#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct SpentOn {
    #[schema(value_type = Option<String>)]
    agent: Option<Text>,
    #[schema(value_type = Option<String>)]
    task_type: Option<Text>,
    spent: f64,
}

/// A budget as it is set.
#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct Limit {
    budget: String,
    #[schema(value_type = String)]
    per: Scope,
    unit: &'static str,
    limit: f64,
    /// The value that a task must have in each of these dimensions.
    filters: BTreeMap<String, String>,
}

type Places = BTreeMap<Place, Spend>;

impl Ledger {
    /// Covers every budget that applies to what is known of the task.
    pub fn advise(&self, question: &BudgetQuestion, now: Time) -> Advice {
        let trace_id = question.trace_id.as_deref().map(stored_id);
        let task = trace_id.as_deref().and_then(|id| self.task(id));
        let stored = task.map(|task| task.owner.clone()).unwrap_or_default();
        let owner = Owner {
            agent: question.agent.clone().or(stored.agent),
            task_type: question.task_type.clone().or(stored.task_type),
            others: [question.others.clone(), stored.others].concat(),
        };
        let mut budgets = Vec::new();
        for (index, budget) in self.budgets.iter().enumerate().filter(|(_, budget)| owner.is_under(budget)) {
            if let Some(pool) = owner.pool(budget) {
                let mut places = self.places(index, &pool);
                let is_uncounted = |task: &&TaskSpend| {
                    task.owner.pool(budget).as_ref() != Some(&pool) && task.is_within(self.window_starts[index])
                };
                if let Some(task) = task.filter(is_uncounted) {
                    places.entry(owner.place()).or_default().add(task.spend, task.weight);
                }
                budgets.push(self.standing(index, pool.as_str().into(), places));
            } else if let Some(id) = trace_id.as_deref().filter(|_| budget.is_within_a_task()) {
                // A sub-agent's cap stops that sub-agent, and not the task.
                let asking = question
                    .subagent
                    .as_ref()
                    .filter(|name| budget.subagent.as_ref().is_none_or(|wanted| *name == wanted));
                if budget.per == Scope::Task || asking.is_some() {
                    budgets.push(self.task_standing(index, id, task, asking.filter(|_| budget.per == Scope::Subagent)));
                }
            }
        }
        budgets.sort_by(|a, b| b.level.cmp(&a.level).then(b.used.total_cmp(&a.used)));

        let complete_until = Some(self.complete_until).filter(|time| *time > Time(0));
        let is_stale = self.complete_until.plus(STALE_AFTER) < now;
        let mut reasons: Vec<String> = budgets
            .iter()
            .filter(|standing| standing.level > Level::Ok || standing.uncounted > 0)
            .map(|standing| standing.reason.clone())
            .collect();
        if budgets.is_empty() {
            reasons.push(self.say(BudgetRemark::NoneApplies));
        }
        if is_stale {
            reasons.push(self.say(BudgetRemark::DataIsBehind));
        }
        Advice {
            advice: budgets.first().map_or(Level::Ok, |standing| standing.level),
            reasons,
            budgets,
            task_is_known: trace_id.map(|_| task.is_some()),
            complete_until,
            lag_seconds: complete_until.map(|time| now.millis_since(time).max(0.0) / 1000.0),
            is_stale,
        }
    }

    pub fn limits(&self) -> Vec<Limit> {
        let describe = |budget: &Budget| Limit {
            budget: budget.name.clone(),
            per: budget.per.clone(),
            unit: budget.unit(),
            limit: budget.limit(),
            filters: budget.filters().map(|(name, value)| (name.into(), value.into())).collect(),
        };
        self.budgets.iter().map(describe).collect()
    }

    /// Each budget's fullest pools, and every pool that has reached a level.
    pub fn standings(&self, now: Time) -> Vec<Standing> {
        let is_recent = |task: &TaskSpend| {
            task.is_running || task.end_time.or(task.start_time).is_some_and(|end| end.plus(LINGER) > now)
        };
        let held = self.parts().flat_map(|part| part.tasks.iter().flat_map(|tasks| tasks.iter()));
        let recent: BTreeSet<&Text> = held.filter(|(_, task)| is_recent(task)).map(|(id, _)| id).collect();
        let mut all = Vec::new();
        for (index, budget) in self.budgets.iter().enumerate() {
            let pools: BTreeSet<&Text> =
                self.parts().filter_map(|part| part.pools.get(index)).flat_map(|(_, pools)| pools.0.keys()).collect();
            let mut standings: Vec<_> = pools
                .into_iter()
                .map(|pool| self.standing(index, pool.as_str().into(), self.places(index, pool)))
                .collect();
            let tasks = recent.iter().filter(|_| budget.is_within_a_task()).filter_map(|id| Some((id, self.task(id)?)));
            for (id, task) in tasks.filter(|(_, task)| task.owner.is_under(budget)) {
                if budget.per == Scope::Task {
                    standings.push(self.task_standing(index, id, Some(task), None));
                    continue;
                }
                let is_capped = |name: &Text, is_subagent: bool| match &budget.subagent {
                    Some(wanted) => name == wanted,
                    None => is_subagent || (task.is_running && task.owner.agent.as_ref() != Some(name)),
                };
                let names: BTreeSet<Text> = task
                    .by_agent()
                    .into_iter()
                    .filter_map(|(name, is_subagent, _)| name.filter(|name| is_capped(name, is_subagent)))
                    .collect();
                standings.extend(names.iter().map(|name| self.task_standing(index, id, Some(task), Some(name))));
            }
            standings.sort_by(|a, b| b.used.total_cmp(&a.used));
            for (place, standing) in standings.into_iter().enumerate() {
                if place < MOST_STANDINGS_A_BUDGET || standing.level > Level::Ok {
                    all.push(standing);
                }
            }
        }
        all
    }

    fn say(&self, remark: BudgetRemark<'_>) -> String {
        (self.wording)(Remark::Budget(remark))
    }

    fn places(&self, index: usize, pool: &Text) -> Places {
        let mut places = Places::new();
        for (place, spend) in self.parts().filter_map(|part| part.pools.get(index)?.1.0.get(pool)).flatten() {
            places.entry(place.clone()).or_default().add(*spend, 1.0);
        }
        places
    }

    fn task_standing(
        &self,
        index: usize,
        trace_id: &str,
        task: Option<&TaskSpend>,
        subagent: Option<&Text>,
    ) -> Standing {
        let mut places = Places::new();
        for (name, _, spend) in task
            .iter()
            .flat_map(|task| task.by_agent())
            .filter(|(name, ..)| subagent.is_none() || name.as_ref() == subagent)
        {
            places.entry((name, None)).or_default().add(spend, 1.0);
        }
        self.standing(index, subagent.map_or_else(|| trace_id.into(), |name| format!("{trace_id}/{name}")), places)
    }

    fn standing(&self, index: usize, subject: String, places: Places) -> Standing {
        let budget = &self.budgets[index];
        let mut total = Spend::default();
        for spend in places.values() {
            total.add(*spend, 1.0);
        }
        let spent = total.against(budget).max(0.0);
        let limit = budget.limit();
        let uncounted = if budget.is_in_dollars() { total.unpriced } else { total.tokenless }.round() as u64;
        // Spend that is unknown may be a reason to look, and never one to stop.
        let level = budget.level(spent).max(budget.level(spent + total.at_worst_uncounted(budget)).min(Level::Warn));
        let part =
            |((agent, task_type), spend): (Place, Spend)| SpentOn { agent, task_type, spent: spend.against(budget) };
        let mut spent_on: Vec<_> = places.into_iter().map(part).filter(|part| part.spent > 1e-12).collect();
        spent_on.sort_by(|a, b| b.spent.total_cmp(&a.spent));
        spent_on.truncate(MOST_PLACES);

        Standing {
            reason: self.say(BudgetRemark::Used {
                budget: &budget.name,
                per: &String::from(budget.per.clone()),
                subject: &subject,
                spent,
                limit,
                is_in_dollars: budget.is_in_dollars(),
                is_monthly: budget.window() == Some(Window::Month),
                sliding_window: match budget.window() {
                    Some(Window::Sliding(length)) => Some(length),
                    _ => None,
                },
                uncounted,
                is_raised_by_unknown: level > budget.level(spent),
            }),
            budget: budget.name.clone(),
            per: budget.per.clone(),
            subject,
            level,
            unit: budget.unit(),
            limit,
            spent,
            remaining: (limit - spent).max(0.0),
            used: spent / limit,
            uncounted,
            since: self.window_starts[index],
            spent_on,
        }
    }
}
