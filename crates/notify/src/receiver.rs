//! Where messages go.

use std::collections::BTreeMap;

use serde::Deserialize;
use tracelake_model::Alert;

use crate::mail::Mail;

/// Where alerts go.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Receiver {
    pub kind: ReceiverKind,
    /// A secret, for Slack.
    pub url: String,
    /// Sent as a bearer token.
    pub token: Option<String>,
    /// It takes only the alerts that have one of these severities, one of these names, and all of these labels. An
    /// empty list rules nothing out.
    #[serde(default)]
    pub severities: Vec<String>,
    #[serde(default)]
    pub names: Vec<String>,
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
}

impl Receiver {
    pub(crate) fn takes(&self, alert: &Alert) -> bool {
        let allows = |wanted: &[String], found: &str| wanted.is_empty() || wanted.iter().any(|wanted| wanted == found);
        allows(&self.severities, &alert.severity)
            && allows(&self.names, &alert.name)
            && alert.subjects().iter().any(|subject| subject.has_labels(&self.labels))
    }

    /// Two receivers may share an address and take different alerts.
    pub(crate) fn identity(&self) -> String {
        let Self { url, severities, names, labels, .. } = self;
        if severities.is_empty() && names.is_empty() && labels.is_empty() {
            return url.clone();
        }
        serde_json::json!([url, severities, names, labels]).to_string()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ReceiverKind {
    Alertmanager,
    Slack,
    Webhook,
}

/// Where a schedule's results go.
pub enum Target {
    Email(Box<Mail>),
    Slack(String),
    Webhook { url: String, token: Option<String> },
}

pub fn is_http(url: &str) -> bool {
    reqwest::Url::parse(url).is_ok_and(|url| ["http", "https"].contains(&url.scheme()))
}
