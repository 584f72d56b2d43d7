//! Signs what a browser keeps for the server, so that any replica can trust it.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use ring::hmac;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) struct Seal(hmac::Key);

impl Seal {
    pub(super) fn new(secret: &str, purpose: &str) -> Self {
        Self(hmac::Key::new(hmac::HMAC_SHA256, format!("{purpose} {secret}").as_bytes()))
    }

    pub(super) fn mark(&self, bytes: &[u8]) -> String {
        BASE64.encode(hmac::sign(&self.0, bytes))
    }

    pub(crate) fn close(&self, value: &impl Serialize) -> String {
        let content = BASE64.encode(serde_json::json!(value).to_string());
        format!("{content}.{}", self.mark(content.as_bytes()))
    }

    pub(crate) fn open<T: DeserializeOwned>(&self, sealed: &str) -> Option<T> {
        let (content, mark) = sealed.split_once('.')?;
        hmac::verify(&self.0, content.as_bytes(), &BASE64.decode(mark).ok()?).ok()?;
        serde_json::from_slice(&BASE64.decode(content).ok()?).ok()
    }
}
