//! Signs in to Kafka with tokens that expire. The librdkafka that is built in can carry them, and cannot fetch them.

mod hand_over;
mod msk;
mod oidc;

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;
use rdkafka::ClientContext;
use rdkafka::client::Client;
use tokio::runtime::Handle;
use tracelake_model::Time;
use tracelake_store::system_clock;

use self::hand_over::hand_over;
use self::msk::Msk;
use self::oidc::Oidc;
use super::client::KafkaSettings;
use crate::IngestError;
use crate::error::Result;

const MECHANISM: [&str; 2] = ["sasl.mechanism", "sasl.mechanisms"];
const BY_IAM: &str = "AWS_MSK_IAM";
const OAUTH_PREFIX: &str = "sasl.oauthbearer.";
const FETCH_TIMEOUT: Duration = Duration::from_secs(10);
const RETRY_DELAY: Duration = Duration::from_secs(5);

type Properties = BTreeMap<String, String>;

struct Token {
    value: String,
    expires_at: Time,
}

enum Issuer {
    Oidc(Oidc),
    Msk(Msk),
}

/// Keeps one client in tokens, if its settings ask for them.
pub struct SignIn {
    issuer: Option<Issuer>,
    extensions: Vec<(String, String)>,
    /// When to fetch the next token, and when the present one expires.
    times: Mutex<(Time, Time)>,
}

fn is_by_iam(properties: &Properties) -> bool {
    MECHANISM.iter().any(|name| properties.get(*name).is_some_and(|value| value.eq_ignore_ascii_case(BY_IAM)))
}

fn oauth_setting<'a>(properties: &'a Properties, name: &str) -> Option<&'a str> {
    properties.get(&format!("{OAUTH_PREFIX}{name}")).map(String::as_str)
}

fn is_by_oidc(properties: &Properties) -> bool {
    oauth_setting(properties, "method").is_some_and(|method| method.eq_ignore_ascii_case("oidc"))
}

/// The properties without those that are read here, which librdkafka would refuse.
pub(super) fn for_librdkafka(properties: &Properties) -> Properties {
    let mut properties = properties.clone();
    if is_by_iam(&properties) || is_by_oidc(&properties) {
        properties.retain(|name, _| !name.starts_with(OAUTH_PREFIX) && !MECHANISM.contains(&name.as_str()));
        properties.insert(MECHANISM[0].into(), "OAUTHBEARER".into());
        properties.entry("security.protocol".into()).or_insert_with(|| "SASL_SSL".into());
    }
    properties
}

impl SignIn {
    pub fn of(KafkaSettings { brokers, properties, .. }: &KafkaSettings) -> Result<Self> {
        let issuer = if is_by_iam(properties) {
            Some(Issuer::Msk(Msk::new(brokers)?))
        } else if is_by_oidc(properties) {
            Some(Issuer::Oidc(Oidc::new(properties)?))
        } else {
            None
        };
        let mut extensions = Vec::new();
        for pair in oauth_setting(properties, "extensions").iter().flat_map(|pairs| pairs.split(',')) {
            let mistake = || IngestError::Settings(format!("write {OAUTH_PREFIX}extensions as KEY=VALUE,KEY=VALUE"));
            let (key, value) = pair.trim().split_once('=').ok_or_else(mistake)?;
            extensions.push((key.into(), value.into()));
        }
        Ok(Self { issuer, extensions, times: Mutex::default() })
    }

    /// Call it before the client's first request, and then every few seconds. It may block for one request of its own.
    pub fn keep_up(&self, client: &Client<impl ClientContext>) -> Result<()> {
        let Some(issuer) = &self.issuer else { return Ok(()) };
        // Brokers and issuers go by the real time, whatever clock the lake has.
        let now = system_clock()();
        let (renew_at, expires_at) = &mut *self.times.lock();
        if now < *renew_at {
            return Ok(());
        }
        let fetched = tokio::task::block_in_place(|| Handle::current().block_on(issuer.token(now)));
        match fetched.and_then(|token| hand_over(client, &token, &self.extensions).map(|()| token)) {
            Ok(token) => (*renew_at, *expires_at) = (now.plus(token.expires_at.since(now) / 2), token.expires_at),
            Err(problem) if now < *expires_at => {
                tracing::warn!(problem, "cannot renew the token for Kafka; the present one still holds");
                *renew_at = now.plus(RETRY_DELAY);
            }
            Err(problem) => return Err(IngestError::Kafka(format!("cannot get a token for Kafka: {problem}"))),
        }
        Ok(())
    }
}

impl Issuer {
    async fn token(&self, now: Time) -> std::result::Result<Token, String> {
        let fetch = async {
            match self {
                Self::Oidc(issuer) => issuer.token(now).await,
                Self::Msk(issuer) => issuer.token(now).await,
            }
        };
        tokio::time::timeout(FETCH_TIMEOUT, fetch).await.map_err(|_| "its issuer did not answer in time")?
    }
}
