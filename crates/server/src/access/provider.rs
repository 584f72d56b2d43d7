//! Signs a person in with OpenID Connect's authorisation code flow, and PKCE.
//!
//! The ID token comes straight from the provider over TLS, which section 3.1.3.7 of OpenID Connect Core takes in place of
//! a check of its signature.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use reqwest::{RequestBuilder, Url};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};
use tracelake_model::Time;

use super::rights::Right;

pub(crate) const CALLBACK: &str = "/auth/callback";
/// The group that all who can sign in are in.
const EVERYONE: &str = "*";
const TIMEOUT: Duration = Duration::from_secs(10);
const LONGEST_VISIT: Duration = Duration::from_secs(600);

/// The `[serve.oidc]` section of the configuration.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ProviderSettings {
    issuer: String,
    client_id: String,
    pub client_secret: String,
    /// Beyond `openid`, `profile` and `email`.
    #[serde(default)]
    scopes: Vec<String>,
    groups_claim: Option<String>,
    pub(super) groups: BTreeMap<String, Vec<Right>>,
}

impl ProviderSettings {
    pub fn validate(&self) -> Result<()> {
        private_url(&self.issuer).map(drop).context("in serve.oidc.issuer")
    }

    pub(super) fn rights_of(&self, groups: &[String]) -> Vec<Right> {
        let own = self.groups.iter().filter(|(group, _)| *group == EVERYONE || groups.contains(group));
        own.flat_map(|(_, rights)| rights).copied().collect()
    }
}

fn private_url(text: &str) -> Result<Url> {
    let url = Url::parse(text)?;
    let is_local = matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"));
    ensure!(url.scheme() == "https" || (url.scheme() == "http" && is_local), "{text} must start with https://");
    Ok(url)
}

/// What a browser keeps while it is at the provider.
#[derive(Serialize, Deserialize)]
pub(crate) struct Visit {
    state: String,
    nonce: String,
    verifier: String,
    began: Time,
}

#[derive(Deserialize)]
struct Discovery {
    issuer: String,
    authorization_endpoint: String,
    token_endpoint: String,
    userinfo_endpoint: Option<String>,
    token_endpoint_auth_methods_supported: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Grant {
    id_token: String,
    access_token: String,
}

pub(crate) struct Provider {
    settings: ProviderSettings,
    callback: String,
    client: reqwest::Client,
}

async fn answer_to<T: DeserializeOwned>(request: RequestBuilder) -> Result<T> {
    Ok(request.send().await?.error_for_status()?.json().await?)
}

impl Provider {
    pub(crate) fn new(settings: ProviderSettings, server_url: &str) -> Result<Self> {
        let client = reqwest::Client::builder().timeout(TIMEOUT).redirect(reqwest::redirect::Policy::none()).build()?;
        Ok(Self { settings, callback: format!("{}{CALLBACK}", server_url.trim_end_matches('/')), client })
    }

    async fn discover(&self) -> Result<Discovery> {
        let issuer = self.settings.issuer.trim_end_matches('/');
        let found: Discovery = answer_to(self.client.get(format!("{issuer}/.well-known/openid-configuration"))).await?;
        ensure!(
            found.issuer.trim_end_matches('/') == issuer,
            "the provider calls itself {}; put that in serve.oidc.issuer",
            found.issuer
        );
        Ok(found)
    }

    /// Where to send the browser.
    pub(crate) async fn begin(&self, now: Time) -> Result<(Url, Visit)> {
        let random = || format!("{}{}", uuid::Uuid::new_v4().simple(), uuid::Uuid::new_v4().simple());
        let visit = Visit { state: random(), nonce: random(), verifier: random(), began: now };
        let mut url = private_url(&self.discover().await?.authorization_endpoint)?;
        url.query_pairs_mut().extend_pairs([
            ("response_type", "code"),
            ("client_id", &self.settings.client_id),
            ("redirect_uri", &self.callback),
            ("scope", format!("openid profile email {}", self.settings.scopes.join(" ")).trim_end()),
            ("state", &visit.state),
            ("nonce", &visit.nonce),
            ("code_challenge", &BASE64.encode(Sha256::digest(&visit.verifier))),
            ("code_challenge_method", "S256"),
        ]);
        Ok((url, visit))
    }

    /// The person's name and groups.
    pub(crate) async fn finish(
        &self,
        visit: &Visit,
        state: &str,
        code: &str,
        now: Time,
    ) -> Result<(String, Vec<String>)> {
        ensure!(
            visit.state == state && now < visit.began.plus(LONGEST_VISIT),
            "it did not begin in this browser, or took too long"
        );
        let provider = self.discover().await?;
        let grant = self.redeem(&provider, visit, code).await?;
        let payload = grant.id_token.split('.').nth(1).context("the provider's ID token is no JWT")?;
        let claims: Value = serde_json::from_slice(&BASE64.decode(payload)?)?;
        check_claims(&claims, &provider.issuer, &self.settings.client_id, visit, now)?;

        let groups_claim = self.settings.groups_claim.as_deref().unwrap_or("groups");
        let mut further = Value::Null;
        if let Some(endpoint) =
            provider.userinfo_endpoint.filter(|_| claims[groups_claim].is_null() || claims["email"].is_null())
        {
            further = answer_to(self.client.get(private_url(&endpoint)?).bearer_auth(&grant.access_token)).await?;
            ensure!(further["sub"] == claims["sub"], "the provider described another person than its ID token");
        }
        let claim = |name: &str| if claims[name].is_null() { &further[name] } else { &claims[name] };
        let email = claim("email").as_str().filter(|_| *claim("email_verified") != false);
        let name = email.or(claims["sub"].as_str()).context("the provider's ID token names nobody")?;
        let groups = claim(groups_claim).as_array().map_or(std::slice::from_ref(claim(groups_claim)), Vec::as_slice);
        Ok((name.into(), groups.iter().filter_map(Value::as_str).map(Into::into).collect()))
    }

    async fn redeem(&self, provider: &Discovery, visit: &Visit, code: &str) -> Result<Grant> {
        let ProviderSettings { client_id, client_secret, .. } = &self.settings;
        let mut form = vec![
            ("grant_type", "authorization_code"),
            ("code", code),
            ("redirect_uri", &self.callback),
            ("code_verifier", &visit.verifier),
        ];
        let mut request = self.client.post(private_url(&provider.token_endpoint)?);
        let methods = provider.token_endpoint_auth_methods_supported.as_ref();
        if methods.is_none_or(|methods| methods.iter().any(|method| method == "client_secret_basic")) {
            // RFC 6749 has both parts encoded as in a form.
            let encoded = |text: &str| url::form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
            request = request.basic_auth(encoded(client_id), Some(encoded(client_secret)));
        } else {
            form.extend([("client_id", client_id.as_str()), ("client_secret", client_secret)]);
        }
        answer_to(request.form(&form))
            .await
            .context("the provider did not take the code; check serve.oidc.client_secret")
    }
}

fn check_claims(claims: &Value, issuer: &str, client_id: &str, visit: &Visit, now: Time) -> Result<()> {
    let is_for_us = claims["aud"] == client_id
        || claims["aud"].as_array().is_some_and(|all| all.iter().any(|one| one == client_id));
    ensure!(claims["iss"] == issuer && is_for_us, "the ID token is from another provider, or for another client");
    ensure!(claims["nonce"] == visit.nonce, "the ID token is for another sign-in");
    ensure!(
        claims["exp"].as_f64().is_some_and(|seconds| seconds * 1e6 > now.0 as f64),
        "the ID token has expired; check the clocks"
    );
    Ok(())
}

#[cfg(test)]
#[test]
fn an_id_token_counts_only_if_each_of_its_claims_fits() {
    let visit = Visit { state: String::new(), nonce: "n".into(), verifier: String::new(), began: Time(0) };
    let sound = serde_json::json!({ "iss": "i", "aud": ["other", "c"], "nonce": "n", "exp": 11 });
    let counts = |claims: &Value| check_claims(claims, "i", "c", &visit, Time(10_000_000)).is_ok();
    assert!(counts(&sound));
    for (name, wrong) in [("iss", "x".into()), ("aud", "other".into()), ("nonce", Value::Null), ("exp", 9.into())] {
        let mut claims = sound.clone();
        claims[name] = wrong;
        assert!(!counts(&claims), "{name}");
    }
}
