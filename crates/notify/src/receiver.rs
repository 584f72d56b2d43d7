//! Where messages go.

use serde::Deserialize;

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
