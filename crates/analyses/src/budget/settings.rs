//! The `[[budget]]` entries of the configuration.

use std::time::Duration;

use chrono_tz::Tz;
use serde::{Deserialize, Serialize};
use tracelake_model::Time;
use tracelake_model::figures::CalendarUnit;
use tracelake_query::ATTRIBUTE_PREFIX;

use crate::calendar::LocalPeriod;

/// A sliding window's start moves in this many steps over its length, so that sums can be kept between the steps.
const STEPS_IN_A_WINDOW: u32 = 1000;
const SESSION_WINDOW: Window = Window::Sliding(Duration::from_secs(24 * 3600));
/// The columns that a budget can be for, beside `attributes.KEY`.
pub(super) const DIMENSIONS: [&str; 7] =
    ["agent", "task_type", "user_id", "session_id", "environment", "release", "service"];

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Budget {
    pub name: String,
    pub(super) per: Scope,
    usd: Option<f64>,
    /// Input and output together.
    tokens: Option<u64>,
    window: Option<Window>,
    timezone: Option<Tz>,
    agent: Option<String>,
    task_type: Option<String>,
    user_id: Option<String>,
    /// `DIMENSION=VALUE`
    #[serde(default, rename = "where")]
    conditions: Vec<String>,
    pub(super) subagent: Option<String>,
    warn: Option<f64>,
    degrade: Option<f64>,
}

/// What has a pool of its own.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Scope {
    Task,
    Subagent,
    Lake,
    /// Each of its values has a pool.
    Dimension(String),
}

/// The dimensions that `per` has a shorter name for.
const SHORT_NAMES: [(&str, &str); 2] = [("user", "user_id"), ("session", "session_id")];

pub(super) fn is_dimension(name: &str) -> bool {
    DIMENSIONS.contains(&name) || name.starts_with(ATTRIBUTE_PREFIX)
}

impl TryFrom<String> for Scope {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match SHORT_NAMES.iter().find(|(short, _)| *short == text).map_or(text.as_str(), |(_, column)| column) {
            "task" => Ok(Self::Task),
            "subagent" => Ok(Self::Subagent),
            "lake" => Ok(Self::Lake),
            name if is_dimension(name) => Ok(Self::Dimension(name.into())),
            _ => Err(format!(
                "`{text}` cannot have a budget; choose from task, subagent, session, user, agent, task_type, environment, release, service, attributes.KEY or lake"
            )),
        }
    }
}

impl From<Scope> for String {
    fn from(scope: Scope) -> Self {
        match scope {
            Scope::Task => "task".into(),
            Scope::Subagent => "subagent".into(),
            Scope::Lake => "lake".into(),
            Scope::Dimension(name) => {
                SHORT_NAMES.iter().find(|(_, column)| *column == name).map_or(name, |(short, _)| (*short).into())
            }
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub(super) enum Window {
    Month,
    Sliding(Duration),
}

impl TryFrom<String> for Window {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match humantime::parse_duration(&text) {
            _ if text == "month" => Ok(Self::Month),
            Ok(length) if length.as_secs() > 0 => Ok(Self::Sliding(length)),
            _ => Err(format!("`{text}` is no window; write a duration such as \"24h\", or \"month\"")),
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    #[default]
    Ok,
    Warn,
    Degrade,
    Stop,
}

impl Level {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Warn => "warn",
            Self::Degrade => "degrade",
            Self::Stop => "stop",
        }
    }
}

impl Budget {
    pub fn validate(all: &[Self]) -> Result<(), String> {
        for (index, budget) in all.iter().enumerate() {
            let [warn, degrade] = budget.thresholds();
            let problem = if budget.name.is_empty() || all[..index].iter().any(|earlier| earlier.name == budget.name) {
                "needs a name of its own"
            } else if budget.usd.is_some() == budget.tokens.is_some() {
                "needs either `usd` or `tokens`; for both, write two budgets"
            } else if !(budget.limit() > 0.0 && budget.limit().is_finite()) {
                "needs a limit above 0"
            } else if budget.is_within_a_task() && budget.window.is_some() {
                "lasts as long as a task does, so it takes no `window`"
            } else if !budget.is_within_a_task() && budget.window().is_none() {
                "needs a `window`, such as \"24h\" or \"month\""
            } else if budget.timezone.is_some() && budget.window != Some(Window::Month) {
                "takes a `timezone` only with window = \"month\""
            } else if budget.subagent.is_some() && budget.per != Scope::Subagent {
                "takes a `subagent` only with per = \"subagent\""
            } else if !budget
                .conditions
                .iter()
                .all(|text| text.split_once('=').is_some_and(|(name, _)| is_dimension(name.trim())))
            {
                "needs each `where` as DIMENSION=VALUE, with agent, task_type, user_id, session_id, environment, release, service or attributes.KEY"
            } else if !(0.0 < warn && warn <= degrade && degrade <= 1.0) {
                "needs `warn` and `degrade` as rising shares of the limit, such as 0.8 and 0.9"
            } else {
                continue;
            };
            return Err(format!("the budget `{}` {problem}", budget.name));
        }
        Ok(())
    }

    pub(super) fn window(&self) -> Option<Window> {
        let is_per_session = matches!(&self.per, Scope::Dimension(name) if name == "session_id");
        self.window.or(is_per_session.then_some(SESSION_WINDOW))
    }

    /// The value that a task must have in each of those dimensions. An empty one stands for none.
    pub(super) fn filters(&self) -> impl Iterator<Item = (&str, &str)> {
        let named = [("agent", &self.agent), ("task_type", &self.task_type), ("user_id", &self.user_id)];
        let written =
            self.conditions.iter().filter_map(|text| text.split_once('=')).map(|(name, value)| (name.trim(), value));
        named.into_iter().filter_map(|(name, value)| Some((name, value.as_deref()?))).chain(written)
    }

    /// Those that it is divided or filtered by.
    pub fn dimensions(&self) -> impl Iterator<Item = &str> {
        let per = if let Scope::Dimension(name) = &self.per { Some(name.as_str()) } else { None };
        self.filters().map(|(name, _)| name).chain(per)
    }

    pub(super) fn is_within_a_task(&self) -> bool {
        matches!(self.per, Scope::Task | Scope::Subagent)
    }

    pub(super) fn is_in_dollars(&self) -> bool {
        self.usd.is_some()
    }

    pub(super) fn unit(&self) -> &'static str {
        if self.is_in_dollars() { "usd" } else { "tokens" }
    }

    pub(super) fn limit(&self) -> f64 {
        self.usd.or(self.tokens.map(|tokens| tokens as f64)).unwrap_or_default()
    }

    /// One that is left out gives way to the other.
    fn thresholds(&self) -> [f64; 2] {
        let degrade = self.degrade.unwrap_or(self.warn.unwrap_or(0.0).max(0.9));
        [self.warn.unwrap_or(degrade.min(0.8)), degrade]
    }

    pub(super) fn level(&self, spent: f64) -> Level {
        let [warn, degrade] = self.thresholds();
        // Ten times ten cents is a dollar, whatever binary fractions make of it.
        let has_reached = |(share, _): &(f64, Level)| spent >= share * self.limit() * (1.0 - 1e-9);
        [(1.0, Level::Stop), (degrade, Level::Degrade), (warn, Level::Warn)]
            .into_iter()
            .find(has_reached)
            .map_or(Level::Ok, |(_, level)| level)
    }

    pub(super) fn window_start(&self, now: Time) -> Option<Time> {
        Some(match self.window()? {
            Window::Month => LocalPeriod::containing(now, CalendarUnit::Month, self.timezone.unwrap_or(Tz::UTC)).since,
            Window::Sliding(length) => {
                now.minus(length).floor(Duration::from_secs((length / STEPS_IN_A_WINDOW).as_secs().clamp(1, 300)))
            }
        })
    }
}
