//! Posts JSON to a receiver, and says how long to wait before trying again.

use std::time::Duration;

use anyhow::{Result, anyhow};
use reqwest::StatusCode;
use serde_json::{Value, json};

pub(crate) const POLL_INTERVAL: Duration = Duration::from_secs(1);
pub(crate) const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const LONGEST_RETRY_DELAY: Duration = Duration::from_secs(60);
/// Slack's limit for a section, in characters.
const LONGEST_SLACK_TEXT: usize = 3000;

pub(crate) struct Outbound {
    client: reqwest::Client,
    delay: Duration,
    retry_after: Option<Duration>,
}

impl Outbound {
    pub(crate) fn new() -> Result<Self> {
        // A redirect would turn the POST into a GET, and look like success.
        let client =
            reqwest::Client::builder().timeout(REQUEST_TIMEOUT).redirect(reqwest::redirect::Policy::none()).build()?;
        Ok(Self { client, delay: POLL_INTERVAL, retry_after: None })
    }

    /// Longer after each round that fails.
    pub(crate) fn delay_after(&mut self, round: &Result<()>) -> Duration {
        self.delay = if round.is_ok() { POLL_INTERVAL } else { (2 * self.delay).min(LONGEST_RETRY_DELAY) };
        self.retry_after.take().unwrap_or(self.delay)
    }

    /// A message that the receiver calls invalid is given up, so that it does not hold up the rest. Any other failure
    /// may pass, or be mended in the configuration.
    pub(crate) async fn post(&mut self, url: &str, token: Option<&String>, body: &Value) -> Result<()> {
        let request = token.into_iter().fold(self.client.post(url).json(body), reqwest::RequestBuilder::bearer_auth);
        let response = request.send().await.map_err(reqwest::Error::without_url)?;
        let wait =
            response.headers().get(reqwest::header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        match response.status() {
            status if status.is_success() => Ok(()),
            status @ (StatusCode::BAD_REQUEST | StatusCode::PAYLOAD_TOO_LARGE | StatusCode::UNPROCESSABLE_ENTITY) => {
                tracing::error!(host = response.url().host_str(), %status, "a receiver refused a message, which is not sent again");
                Ok(())
            }
            status => {
                self.retry_after =
                    wait.map(|seconds| Duration::from_secs(seconds).clamp(POLL_INTERVAL, 10 * LONGEST_RETRY_DELAY));
                Err(anyhow!("it answered {status}"))
            }
        }
    }
}

pub(crate) fn is_http(url: &str) -> bool {
    reqwest::Url::parse(url).is_ok_and(|url| ["http", "https"].contains(&url.scheme()))
}

/// An address may be a secret, so what is noted about it goes under its hash.
pub(crate) fn fingerprint(address: &str) -> String {
    format!("{:016x}", xxhash_rust::xxh3::xxh3_64(address.as_bytes()))
}

/// Markup is off, and the three characters that Slack would take for a mention or a link are escaped.
pub(crate) fn slack_message(plain: &str) -> Value {
    let (mut text, mut length) = (String::new(), 0);
    for letter in plain.chars() {
        let escaped = match letter {
            '&' => "&amp;".into(),
            '<' => "&lt;".into(),
            '>' => "&gt;".into(),
            other => other.to_string(),
        };
        length += escaped.chars().count();
        if length >= LONGEST_SLACK_TEXT {
            text.push('…');
            break;
        }
        text += &escaped;
    }
    json!({ "text": text, "mrkdwn": false, "unfurl_links": false, "unfurl_media": false })
}
