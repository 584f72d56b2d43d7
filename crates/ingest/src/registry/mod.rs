//! Records that name their schema in a Schema Registry. The schemas of a batch are fetched first, and then it is decoded.

mod frame;
mod schema;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use quick_cache::sync::Cache;
use reqwest::{StatusCode, Url};
use serde::Deserialize;
use tracelake_decode::{Decoded, Decoder, Receipt};

pub(crate) use self::frame::{HEADER, SchemaId};
use self::schema::{Part, Schema};
use crate::IngestError;
use crate::error::Result;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const CACHED_SCHEMAS: usize = 1000;
const MOST_PARTS: usize = 100;
/// The registry's own code for an unknown schema. Any other 404 is from a wrong address.
const NO_SUCH_SCHEMA: u32 = 40403;

#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RegistrySettings {
    pub url: String,
    pub user: Option<String>,
    pub password: Option<String>,
}

#[derive(Clone)]
pub struct Registry {
    url: Url,
    settings: RegistrySettings,
    client: reqwest::Client,
    cache: Arc<Cache<SchemaId, Arc<Schema>>>,
}

/// Each schema that some records name, or why its records cannot be read.
#[derive(Default)]
pub(crate) struct Schemas {
    known: BTreeMap<SchemaId, std::result::Result<Arc<Schema>, String>>,
    failure: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Answer {
    schema: String,
    #[serde(rename = "schemaType")]
    kind: Option<String>,
    references: Option<Vec<Reference>>,
    error_code: u32,
}

#[derive(Deserialize)]
struct Reference {
    name: String,
    subject: String,
    version: i64,
}

impl Registry {
    pub fn new(settings: RegistrySettings) -> Result<Self> {
        let wrong =
            || IngestError::Settings("write the Schema Registry's address as http://HOST:PORT or https://HOST".into());
        let url =
            Url::parse(&settings.url).ok().filter(|url| ["http", "https"].contains(&url.scheme())).ok_or_else(wrong)?;
        let client = reqwest::Client::builder().timeout(REQUEST_TIMEOUT).build().map_err(unavailable)?;
        Ok(Self { url, settings, client, cache: Cache::new(CACHED_SCHEMAS).into() })
    }

    async fn schema(&self, id: SchemaId) -> Result<std::result::Result<Arc<Schema>, String>> {
        if let Some(schema) = self.cache.get(&id) {
            return Ok(Ok(schema));
        }
        let Some(answer) = self.get(&id.path()).await? else {
            return Ok(Err("the registry has no such schema; check that the producer uses the same one".into()));
        };
        let kind = answer.kind.clone().unwrap_or_else(|| "AVRO".into());
        let mut parts = Vec::new();
        self.gather("record".into(), answer, &mut BTreeSet::new(), &mut parts).await?;
        let schema = Schema::parse(&kind, &parts).map(Arc::new).inspect(|schema| self.cache.insert(id, schema.clone()));
        Ok(schema.map_err(|error| format!("the schema cannot be used: {error}")))
    }

    /// Adds the schemas that one refers to, and then itself. One that is missing shows when they are parsed.
    async fn gather(
        &self,
        name: String,
        answer: Answer,
        seen: &mut BTreeSet<String>,
        parts: &mut Vec<Part>,
    ) -> Result<()> {
        for Reference { name, subject, version } in answer.references.unwrap_or_default() {
            let path = ["subjects".into(), subject, "versions".into(), version.to_string()];
            if seen.len() < MOST_PARTS
                && seen.insert(name.clone())
                && let Some(answer) = self.get(&path).await?
            {
                Box::pin(self.gather(name, answer, seen, parts)).await?;
            }
        }
        parts.push(Part { name, text: answer.schema });
        Ok(())
    }

    async fn get(&self, path: &[String]) -> Result<Option<Answer>> {
        let mut url = self.url.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path);
        }
        // A protobuf schema then comes as a descriptor. The other kinds take no notice.
        let mut request = self.client.get(url).query(&[("format", "serialized")]);
        if let Some(user) = &self.settings.user {
            request = request.basic_auth(user, self.settings.password.as_ref());
        }
        let response = request.send().await.map_err(unavailable)?;
        let status = response.status();
        match response.json::<Answer>().await {
            Ok(answer) if status.is_success() && !answer.schema.is_empty() => Ok(Some(answer)),
            Ok(answer) if status == StatusCode::NOT_FOUND && (40401..=NO_SUCH_SCHEMA).contains(&answer.error_code) => {
                Ok(None)
            }
            _ => Err(IngestError::Registry(format!(
                "it answers {status} and gives no schema; check its address, user and password"
            ))),
        }
    }
}

fn unavailable(error: reqwest::Error) -> IngestError {
    let what = if error.is_timeout() { "it does not answer" } else { "it cannot be reached" };
    IngestError::Registry(format!("{what} ({}); check its address and certificate", error.without_url()))
}

impl Schemas {
    /// Fails if the registry cannot say, since that is no fault of the records. After one failure it is not asked again,
    /// and only the schemas that are remembered can be added.
    pub(crate) async fn add(&mut self, ids: &BTreeSet<SchemaId>, registry: Option<&Registry>) -> Result<()> {
        for &id in ids {
            let schema = match (registry, &self.failure) {
                _ if self.known.contains_key(&id) => continue,
                (None, _) => Ok(Err("pass --schema-registry URL, or set kafka.registry".into())),
                (Some(registry), None) => registry.schema(id).await,
                (Some(registry), Some(failure)) => {
                    registry.cache.get(&id).map(Ok).ok_or_else(|| IngestError::Registry(failure.clone()))
                }
            };
            if let Err(IngestError::Registry(failure)) = &schema {
                self.failure = Some(failure.clone());
            }
            self.known.insert(id, schema?);
        }
        Ok(())
    }

    /// Decodes any record, whether or not it names a schema.
    pub(crate) fn decode(&self, decoder: &Decoder, record: &[u8], receipt: Receipt<'_>, out: &mut Decoded) {
        let Some((id, rest, schema)) =
            SchemaId::of(record).and_then(|(id, rest)| Some((id, rest, self.known.get(&id)?)))
        else {
            return decoder.message(record, receipt, out);
        };
        match schema
            .as_ref()
            .map_err(Clone::clone)
            .and_then(|schema| schema.read(rest).map_err(|error| error.to_string()))
        {
            Ok(message) => decoder.message(&message, receipt, out),
            Err(reason) => {
                let reason = format!("the record names schema {} of a Schema Registry: {reason}", id.path()[2]);
                decoder.unreadable(record, reason, out);
            }
        }
    }
}
