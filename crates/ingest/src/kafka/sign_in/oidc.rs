//! Tokens from OAuth's grant for client credentials, under the settings' names in librdkafka.

use std::time::Duration;

use reqwest::Url;
use serde::Deserialize;
use serde_json::Value;
use tracelake_model::Time;

use super::{OAUTH_PREFIX, Properties, Token, oauth_setting};
use crate::IngestError;

const SETTINGS: [&str; 6] = ["method", "token.endpoint.url", "client.id", "client.secret", "scope", "extensions"];
/// For an issuer that does not say.
const USUAL_LIFE: Duration = Duration::from_secs(300);

pub(super) struct Oidc {
    endpoint: Url,
    client_id: String,
    secret: String,
    scope: Option<String>,
}

#[derive(Deserialize)]
struct Grant {
    access_token: String,
    /// Some issuers write it as text.
    #[serde(default)]
    expires_in: Value,
}

impl Oidc {
    pub(super) fn new(properties: &Properties) -> Result<Self, IngestError> {
        let mut names = properties.keys().filter_map(|name| name.strip_prefix(OAUTH_PREFIX));
        if let Some(name) = names.find(|name| !SETTINGS.contains(name)) {
            let known = SETTINGS.join(", ");
            return Err(IngestError::Settings(format!(
                "{OAUTH_PREFIX}{name} is not supported; those that are: {known}"
            )));
        }
        let lacks = |name| IngestError::Settings(format!("signing in to Kafka by OIDC needs {OAUTH_PREFIX}{name}"));
        let given = |name| oauth_setting(properties, name).ok_or_else(|| lacks(name));
        Ok(Self {
            endpoint: Url::parse(given("token.endpoint.url")?).map_err(|_| lacks("token.endpoint.url as a URL"))?,
            client_id: given("client.id")?.into(),
            secret: given("client.secret")?.into(),
            scope: oauth_setting(properties, "scope").map(Into::into),
        })
    }

    pub(super) async fn token(&self, now: Time) -> Result<Token, String> {
        let mut form = vec![("grant_type", "client_credentials")];
        form.extend(self.scope.as_deref().map(|scope| ("scope", scope)));
        let fetch = async {
            let request = reqwest::Client::builder().build()?.post(self.endpoint.clone()).form(&form);
            request.basic_auth(&self.client_id, Some(&self.secret)).send().await?.error_for_status()?.json().await
        };
        let advice = |error: reqwest::Error| format!("{error}; check the endpoint, the client's id and its secret");
        let Grant { access_token, expires_in } = fetch.await.map_err(advice)?;
        let seconds = expires_in.as_u64().or_else(|| expires_in.as_str()?.parse().ok());
        Ok(Token { value: access_token, expires_at: now.plus(seconds.map_or(USUAL_LIFE, Duration::from_secs)) })
    }
}
