//! Tokens for Amazon MSK. Each is a URL for the action `kafka-cluster:Connect`, signed with AWS's Signature Version 4.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use object_store::aws::{AmazonS3Builder, AwsCredential, AwsCredentialProvider};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use ring::{digest, hmac};
use tracelake_model::Time;

use super::Token;
use crate::IngestError;

const LIFE: Duration = Duration::from_secs(900);
const ALGORITHM: &str = "AWS4-HMAC-SHA256";
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub(super) struct Msk {
    region: String,
    credentials: AwsCredentialProvider,
}

impl Msk {
    pub(super) fn new(brokers: &str) -> Result<Self, IngestError> {
        let unknown = || IngestError::Settings("the brokers' names do not say their AWS region; set AWS_REGION".into());
        let region =
            region_of(brokers).map(Into::into).or_else(|| std::env::var("AWS_REGION").ok()).ok_or_else(unknown)?;
        // No bucket is asked. This is the way to the credentials that a lake on S3 would use.
        let store = AmazonS3Builder::from_env().with_bucket_name("none").with_region(&region).build();
        let store = store.map_err(|error| IngestError::Settings(format!("the AWS settings are wrong: {error}")))?;
        Ok(Self { region, credentials: store.credentials().clone() })
    }

    pub(super) async fn token(&self, now: Time) -> Result<Token, String> {
        let advice = |error| format!("{error}; give this process an AWS role, or AWS_ACCESS_KEY_ID and its secret");
        let credential = self.credentials.get_credential().await.map_err(advice)?;
        let url = format!("{}&User-Agent=tracelake", signed_url(&self.region, &credential, now));
        Ok(Token { value: URL_SAFE_NO_PAD.encode(url), expires_at: now.plus(LIFE) })
    }
}

/// A broker's name ends as `.kafka.eu-west-1.amazonaws.com` does.
fn region_of(brokers: &str) -> Option<&str> {
    brokers.split_once(".amazonaws.com")?.0.rsplit('.').next()
}

fn signed_url(region: &str, credential: &AwsCredential, now: Time) -> String {
    let moment = now.to_utc().format("%Y%m%dT%H%M%SZ").to_string();
    let scope = format!("{}/{region}/kafka-cluster/aws4_request", now.to_utc().format("%Y%m%d"));
    let host = format!("kafka.{region}.amazonaws.com");
    let mut parameters = vec![
        ("Action", "kafka-cluster:Connect".into()),
        ("X-Amz-Algorithm", ALGORITHM.into()),
        ("X-Amz-Credential", format!("{}/{scope}", credential.key_id)),
        ("X-Amz-Date", moment.clone()),
        ("X-Amz-Expires", LIFE.as_secs().to_string()),
        ("X-Amz-SignedHeaders", "host".into()),
    ];
    parameters.extend(credential.token.clone().map(|token| ("X-Amz-Security-Token", token)));
    parameters.sort();
    let pairs = parameters.iter().map(|(name, value)| format!("{name}={}", utf8_percent_encode(value, RESERVED)));
    let query = pairs.collect::<Vec<_>>().join("&");

    let hash = |text: &str| hex::encode(digest::digest(&digest::SHA256, text.as_bytes()));
    let request = format!("GET\n/\n{query}\nhost:{host}\n\nhost\n{}", hash(""));
    let to_sign = format!("{ALGORITHM}\n{moment}\n{scope}\n{}", hash(&request));
    // Each part of the scope narrows the key, and the last key signs.
    let mut signed = format!("AWS4{}", credential.secret_key).into_bytes();
    for part in scope.split('/').chain([to_sign.as_str()]) {
        signed = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &signed), part.as_bytes()).as_ref().to_vec();
    }
    format!("https://{host}/?{query}&X-Amz-Signature={}", hex::encode(signed))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The signature is what `aws-msk-iam-sasl-signer-python` 1.0.2 gives for these values.
    #[test]
    fn a_url_is_signed_as_by_amazons_own_signer() {
        let credential =
            AwsCredential { key_id: "AKID".into(), secret_key: "se/cret".into(), token: Some("a+b/c=".into()) };
        let region = region_of("b-1.shop.a1b2c3.c2.kafka.eu-west-1.amazonaws.com:9098,other:9098").unwrap();
        let url = signed_url(region, &credential, Time(1_793_610_000_000_000));
        assert!(
            url.ends_with("&X-Amz-Signature=6cd9ba9c463357771f6a1e3b1d617a862e6ea4cd320af2674982681a7dbe7659"),
            "{url}"
        );
    }
}
