//! Alerts: `checks` finds what is wrong, `ledger` turns findings into episodes in the lake, and `delivery` tells
//! receivers what the lake says. The lease holder does all three; the lake is the only link between them.

mod checks;
mod delivery;
mod ledger;
mod message;

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use tracelake_analytics::Rule;

pub(crate) use self::message::webhook as as_json;
use crate::shared::Shared;

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AlertSettings {
    /// How often rules and canaries are checked.
    #[serde(with = "humantime_serde")]
    pub every: Duration,
    #[serde(with = "humantime_serde")]
    pub drift_every: Duration,
    /// Built-in rules, `drift` or `budget`, to turn off.
    pub disable: Vec<String>,
    pub rule: Vec<Rule>,
    pub receiver: Vec<Receiver>,
}

impl Default for AlertSettings {
    fn default() -> Self {
        Self {
            every: Duration::from_secs(30),
            drift_every: Duration::from_secs(300),
            disable: Vec::new(),
            rule: Vec::new(),
            receiver: Vec::new(),
        }
    }
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Receiver {
    pub kind: ReceiverKind,
    /// A secret, for Slack.
    pub url: String,
    /// Sent as a bearer token.
    pub token: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ReceiverKind {
    Alertmanager,
    Slack,
    Webhook,
}

impl AlertSettings {
    /// The user's rules, and the built-in ones that they neither replace nor disable.
    pub fn rules(&self) -> Vec<Rule> {
        let is_wanted =
            |rule: &Rule| !self.disable.contains(&rule.name) && self.rule.iter().all(|own| own.name != rule.name);
        Rule::built_in().into_iter().filter(is_wanted).chain(self.rule.clone()).collect()
    }

    pub fn validate(&self) -> anyhow::Result<()> {
        anyhow::ensure!(
            !self.every.is_zero() && !self.drift_every.is_zero(),
            "an interval under [alerts] is zero; write one such as \"30s\""
        );
        let known: Vec<_> = Rule::built_in()
            .into_iter()
            .map(|rule| rule.name)
            .chain([checks::DRIFT.into(), checks::BUDGET.into()])
            .collect();
        if let Some(name) = self.disable.iter().find(|name| !known.contains(name)) {
            anyhow::bail!("there is no alert `{name}` to disable; choose from {}", known.join(", "));
        }
        for (index, rule) in self.rule.iter().enumerate() {
            let is_taken = [checks::DRIFT, checks::CANARY, checks::BUDGET, ""].contains(&rule.name.as_str())
                || self.rule[..index].iter().any(|earlier| earlier.name == rule.name);
            anyhow::ensure!(!is_taken, "the alert rule's name `{}` is empty or taken; choose another", rule.name);
        }
        for receiver in &self.receiver {
            let is_http = crate::outbound::is_http(&receiver.url);
            anyhow::ensure!(is_http, "the url of a {:?} receiver must start with http:// or https://", receiver.kind);
        }
        Ok(())
    }
}

pub(crate) async fn run(shared: Arc<Shared>) {
    let deliveries = shared.service.alerts.receiver.iter().map(|receiver| delivery::run(&shared, receiver));
    futures::join!(checks::run(&shared), futures::future::join_all(deliveries));
}
