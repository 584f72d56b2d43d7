//! One attempt to have a model judge a conversation.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use reqwest::header::{HeaderMap, RETRY_AFTER};
use reqwest::{Response, StatusCode, Url};
use serde::Deserialize;
use serde_json::{Value, json};
use tracelake_conversation::Conversation;
use tracelake_model::Time;

use crate::{Reply, Rubric, fit};

const MOST_REPLY_BYTES: usize = 256 << 10;
const LONGEST_COMPLAINT: usize = 200;
const ANTHROPIC_VERSION: &str = "2023-06-01";

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Api {
    /// Chat completions, which most other servers speak too.
    #[default]
    Openai,
    Anthropic,
}

#[derive(Clone)]
pub struct Endpoint {
    pub url: String,
    pub api: Api,
    pub model: String,
    pub key: Option<String>,
    pub timeout: Duration,
    pub most_bytes: usize,
    pub most_output_tokens: u32,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Failure {
    /// The server asks for a pause, perhaps of a given length.
    Busy(Option<Duration>, String),
    /// A time-out, a broken connection or a fault of the server's, any of which may pass.
    Unanswered(Option<Duration>, String),
    /// The server will not take this task.
    Rejected(String),
    /// The key, the model or the address is wrong, so no task can be judged.
    Misconfigured(String),
}

pub struct Client {
    http: reqwest::Client,
    url: Url,
    endpoint: Endpoint,
    /// Set once the server has shown that it takes a request only without a schema for the reply.
    is_plain: AtomicBool,
}

impl Client {
    pub fn new(endpoint: Endpoint) -> Result<Self, String> {
        let mut url = Url::parse(&endpoint.url)
            .ok()
            .filter(|url| ["http", "https"].contains(&url.scheme()))
            .ok_or("url must start with http:// or https://")?;
        let base = url.path().trim_end_matches('/');
        let route = if endpoint.api == Api::Anthropic { "/messages" } else { "/chat/completions" };
        let base = if base.is_empty() { "/v1" } else { base.trim_end_matches(route) };
        url.set_path(&format!("{base}{route}"));
        // A redirect would take the key and the transcript to a host that nobody named.
        let http = reqwest::Client::builder().timeout(endpoint.timeout).redirect(reqwest::redirect::Policy::none());
        Ok(Self {
            http: http.build().map_err(|error| error.to_string())?,
            url,
            endpoint,
            is_plain: AtomicBool::new(false),
        })
    }

    /// About as many tokens as a request would send.
    pub fn input_tokens(&self, rubric: &Rubric, conversation: &Conversation) -> i64 {
        const BYTES_PER_TOKEN: usize = 4;
        ((rubric.instructions.len() + fit(conversation, self.endpoint.most_bytes).len()) / BYTES_PER_TOKEN) as i64
    }

    /// If the server rejects the request, it is sent once more: shorter if it was too long, and else in a plainer form.
    pub async fn judge(&self, rubric: &Rubric, conversation: &Conversation, now: Time) -> Result<Reply, Failure> {
        let task = fit(conversation, self.endpoint.most_bytes);
        let is_plain = self.is_plain.load(Ordering::Relaxed);
        match self.send(rubric, &task, is_plain, now).await {
            Err(Failure::Rejected(why))
                if ["context", "too long", "Too Large"].iter().any(|sign| why.contains(sign)) =>
            {
                self.send(rubric, &fit(conversation, task.len() / 3), is_plain, now).await
            }
            Err(Failure::Rejected(_)) if !is_plain && self.endpoint.api == Api::Openai => {
                let reply = self.send(rubric, &task, true, now).await?;
                self.is_plain.store(true, Ordering::Relaxed);
                Ok(reply)
            }
            outcome => outcome,
        }
    }

    fn body(&self, rubric: &Rubric, task: &str, is_plain: bool) -> Value {
        let Endpoint { api, model, most_output_tokens, .. } = &self.endpoint;
        let user = json!({ "role": "user", "content": task });
        if *api == Api::Anthropic {
            return json!({ "model": model, "max_tokens": most_output_tokens, "system": rubric.instructions, "messages": [user] });
        }
        let mut body =
            json!({ "model": model, "messages": [{ "role": "system", "content": rubric.instructions }, user] });
        if is_plain {
            body["max_tokens"] = json!(most_output_tokens);
            return body;
        }
        let schema = json!({
            "type": "object",
            "properties": { "reason": { "type": "string" }, "pass": { "type": "boolean" }, "category": { "type": "string" } },
            "required": ["reason", "pass", "category"],
            "additionalProperties": false,
        });
        body["max_completion_tokens"] = json!(most_output_tokens);
        body["response_format"] =
            json!({ "type": "json_schema", "json_schema": { "name": "verdict", "strict": true, "schema": schema } });
        body
    }

    async fn send(&self, rubric: &Rubric, task: &str, is_plain: bool, now: Time) -> Result<Reply, Failure> {
        let Endpoint { api, key, .. } = &self.endpoint;
        let mut request = self.http.post(self.url.clone()).json(&self.body(rubric, task, is_plain));
        if *api == Api::Anthropic {
            request = request.header("anthropic-version", ANTHROPIC_VERSION);
        }
        if let Some(key) = key {
            request = if *api == Api::Anthropic { request.header("x-api-key", key) } else { request.bearer_auth(key) };
        }
        let response = request.send().await.map_err(|error| unanswered(&error))?;
        let status = response.status();
        let wait = retry_after(response.headers(), now);
        let body: Value = serde_json::from_slice(&start_of(response).await?).unwrap_or_default();
        let has_reply = body["choices"].is_array() || body["content"].is_array();
        // Some gateways report a provider's fault with the status 200.
        if status.is_success() && (has_reply || body["error"].is_null()) {
            return Ok(Reply::of(*api, &body));
        }
        let why = self.complaint(status, &body);
        Err(match status.as_u16() {
            429 | 529 => Failure::Busy(wait, why),
            200..300 | 408 | 409 | 500.. => Failure::Unanswered(wait, why),
            400 | 413 | 422 if !why.contains("API key") => Failure::Rejected(why),
            _ => Failure::Misconfigured(why),
        })
    }

    /// A server may quote the key that it was sent.
    fn complaint(&self, status: StatusCode, body: &Value) -> String {
        let said = [&body["error"]["message"], &body["error"], &body["message"], &body[0]["error"]["message"]];
        let Some(said) = said.into_iter().find_map(Value::as_str) else { return format!("it answered {status}") };
        let said = self.endpoint.key.as_ref().map_or_else(|| said.to_owned(), |key| said.replace(key, "(the key)"));
        format!("it answered {status}: {}", &said[..said.floor_char_boundary(LONGEST_COMPLAINT)])
    }
}

/// The error's own text is left out, since it has the address, which may hold a secret.
fn unanswered(error: &reqwest::Error) -> Failure {
    if error.is_builder() {
        return Failure::Misconfigured("api_key has a character that no header can carry".into());
    }
    let why = if error.is_timeout() {
        "it did not answer in time"
    } else if error.is_connect() {
        "it cannot be reached"
    } else {
        "the connection broke"
    };
    Failure::Unanswered(None, why.into())
}

async fn start_of(mut response: Response) -> Result<Vec<u8>, Failure> {
    let mut bytes = Vec::new();
    while bytes.len() < MOST_REPLY_BYTES
        && let Some(chunk) = response.chunk().await.map_err(|error| unanswered(&error))?
    {
        bytes.extend(chunk);
    }
    Ok(bytes)
}

/// The header has seconds or a date.
fn retry_after(headers: &HeaderMap, now: Time) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    let until_date = || Some(Time::from(chrono::DateTime::parse_from_rfc2822(text).ok()?).since(now));
    text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).or_else(until_date)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_is_given_in_seconds_or_as_a_date() {
        // Sunday, 6 November 1994, 08:49:37, the example of RFC 9110, is 784,111,777 seconds after 1970.
        let wait = |text: &str| {
            retry_after(&HeaderMap::from_iter([(RETRY_AFTER, text.parse().unwrap())]), Time(784_111_770_000_000))
        };
        let seconds =
            ["2", "0.5", "Sun, 06 Nov 1994 08:49:37 GMT", "-1", "soon"].map(|text| Some(wait(text)?.as_secs_f64()));
        assert_eq!(seconds, [Some(2.0), Some(0.5), Some(7.0), None, None]);
    }
}
