//! Posts JSON to a receiver, and says how long to wait before trying again.

use std::time::Duration;

use anyhow::{Result, anyhow};
use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use reqwest::StatusCode;
use serde_json::Value;

pub(crate) const POLL_INTERVAL: Duration = Duration::from_secs(1);
pub(crate) const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const LONGEST_RETRY_DELAY: Duration = Duration::from_secs(60);
const RETRY_DELAYS: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_secs(2))
    .with_max_delay(LONGEST_RETRY_DELAY)
    .without_max_times();

pub(crate) struct Outbound {
    client: reqwest::Client,
    delays: ExponentialBackoff,
    retry_after: Option<Duration>,
}

impl Outbound {
    pub(crate) fn new() -> Result<Self> {
        // A redirect would turn the POST into a GET, and look like success.
        let client =
            reqwest::Client::builder().timeout(REQUEST_TIMEOUT).redirect(reqwest::redirect::Policy::none()).build()?;
        Ok(Self { client, delays: RETRY_DELAYS.build(), retry_after: None })
    }

    /// The wait grows with each round that fails, unless the receiver has said how long to wait.
    pub(crate) fn delay_after(&mut self, round: &Result<()>) -> Duration {
        if round.is_ok() {
            self.delays = RETRY_DELAYS.build();
            return POLL_INTERVAL;
        }
        let usual = self.delays.next().unwrap_or(LONGEST_RETRY_DELAY);
        self.retry_after.take().unwrap_or(usual)
    }

    /// A message that the receiver calls invalid is given up, so that it does not hold up the rest. Any other failure
    /// may pass, or be mended in the configuration.
    pub(crate) async fn post(&mut self, url: &str, token: Option<&String>, body: &Value) -> Result<()> {
        let mut request = self.client.post(url).json(body);
        if let Some(token) = token {
            request = request.bearer_auth(token);
        }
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

/// An address may be a secret, so what is noted about it goes under its hash.
pub(crate) fn fingerprint(address: &str) -> String {
    format!("{:016x}", xxhash_rust::xxh3::xxh3_64(address.as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wait_doubles_up_to_a_minute_and_starts_again_after_a_success() {
        let mut outbound = Outbound::new().unwrap();
        let mut wait = |round: char| outbound.delay_after(&if round == 'x' { Err(anyhow!("down")) } else { Ok(()) });
        let seconds: Vec<u64> = ".xxxxxxx.x".chars().map(|round| wait(round).as_secs()).collect();
        assert_eq!(seconds, [1, 2, 4, 8, 16, 32, 60, 60, 1, 2]);
    }
}
