//! The `[alerts]` section of the configuration.

use std::time::Duration;

use serde::Deserialize;
use tracelake_analyses::rule::Rule;
use tracelake_notify::{Receiver, is_http};

/// The names of the alerts that come from no rule.
pub(super) const DRIFT: &str = "drift";
pub(super) const CANARY: &str = "canary_rollback";
pub(super) const BUDGET: &str = "budget";
pub(super) const JUDGE: &str = "judge_stopped";
pub(super) const CHECK_FAILING: &str = "check_failing";

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AlertSettings {
    /// How often rules and canaries are checked.
    #[serde(with = "humantime_serde")]
    pub every: Duration,
    #[serde(with = "humantime_serde")]
    pub drift_every: Duration,
    /// A check that takes longer is stopped, and has failed. Drift also gets the whole of its interval.
    #[serde(with = "humantime_serde")]
    pub timeout: Duration,
    /// Built-in rules, `drift`, `budget`, `judge_stopped` or `check_failing`, to turn off.
    pub disable: Vec<String>,
    pub rule: Vec<Rule>,
    pub receiver: Vec<Receiver>,
}

impl Default for AlertSettings {
    fn default() -> Self {
        Self {
            every: Duration::from_secs(30),
            drift_every: Duration::from_secs(300),
            timeout: Duration::from_secs(60),
            disable: Vec::new(),
            rule: Vec::new(),
            receiver: Vec::new(),
        }
    }
}

impl AlertSettings {
    /// The user's rules, and the built-in ones that they neither replace nor disable.
    pub fn rules(&self) -> Vec<Rule> {
        let is_wanted = |rule: &Rule| self.is_enabled(&rule.name) && self.rule.iter().all(|own| own.name != rule.name);
        Rule::built_in().into_iter().filter(is_wanted).chain(self.rule.clone()).collect()
    }

    pub(super) fn is_enabled(&self, name: &str) -> bool {
        !self.disable.iter().any(|disabled| disabled == name)
    }

    pub fn validate(&self) -> anyhow::Result<()> {
        anyhow::ensure!(
            !self.every.is_zero() && !self.drift_every.is_zero() && !self.timeout.is_zero(),
            "an interval under [alerts] is zero; write one such as \"30s\""
        );
        let known: Vec<_> = Rule::built_in()
            .into_iter()
            .map(|rule| rule.name)
            .chain([DRIFT.into(), BUDGET.into(), JUDGE.into(), CHECK_FAILING.into()])
            .collect();
        if let Some(name) = self.disable.iter().find(|name| !known.contains(name)) {
            anyhow::bail!("there is no alert `{name}` to disable; choose from {}", known.join(", "));
        }
        for (index, rule) in self.rule.iter().enumerate() {
            let is_taken = [DRIFT, CANARY, BUDGET, JUDGE, CHECK_FAILING, ""].contains(&rule.name.as_str())
                || self.rule[..index].iter().any(|earlier| earlier.name == rule.name);
            anyhow::ensure!(!is_taken, "the alert rule's name `{}` is empty or taken; choose another", rule.name);
        }
        // A secret is looked up only by the role that sends.
        for receiver in self.receiver.iter().filter(|receiver| !receiver.url.starts_with("${")) {
            anyhow::ensure!(
                is_http(&receiver.url),
                "the url of a {:?} receiver must start with http:// or https://",
                receiver.kind
            );
        }
        Ok(())
    }
}
