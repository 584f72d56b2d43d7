//! Flags and kinds of value that several commands share.

use anyhow::Result;
use tracelake_ingest::{KafkaSettings, Registry, RegistrySettings};
use tracelake_model::Time;
use tracelake_query::{Period, parse_moment};
use tracelake_store::system_clock;

use crate::Misuse;
use crate::config::{Config, in_the_configuration, resolve_secret};

#[derive(clap::Args, Clone, Copy, Default)]
pub(crate) struct PeriodArgs {
    /// Only tasks that started at or after this: a time, a date (UTC), or an age such as 24h
    #[arg(long, value_parser = moment, value_name = "WHEN")]
    since: Option<Time>,
    /// Only tasks that started before this
    #[arg(long, value_parser = moment, value_name = "WHEN")]
    until: Option<Time>,
}

impl PeriodArgs {
    pub(crate) fn period(self) -> Result<Period> {
        match (self.since, self.until) {
            (Some(since), Some(until)) if since >= until => {
                Err(Misuse(format!("--since ({since}) must be before --until ({until})")).into())
            }
            (since, until) => Ok(Period { since, until }),
        }
    }
}

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Kafka")]
pub(crate) struct KafkaArgs {
    /// Bootstrap servers, as HOST:PORT,...
    #[arg(long)]
    pub(crate) brokers: Option<String>,
    /// A topic; repeat the flag or use commas for several
    #[arg(long, value_delimiter = ',')]
    pub(crate) topic: Vec<String>,
    /// The consumer group [default: one of this lake's own]
    #[arg(long)]
    group: Option<String>,
    /// Any librdkafka setting, such as security.protocol=SASL_SSL
    #[arg(short = 'X', long = "kafka-option", value_parser = pair, value_name = "NAME=VALUE")]
    properties: Vec<(String, String)>,
    /// The Schema Registry that has the schemas of Avro, Protobuf and JSON Schema records
    #[arg(long, value_name = "URL")]
    schema_registry: Option<String>,
}

impl KafkaArgs {
    pub(crate) fn is_given(&self) -> bool {
        self.brokers.is_some() || !self.topic.is_empty()
    }

    /// The flags over the configuration; `None` if neither names a topic or a broker.
    pub(crate) fn settings(&self, config: &Config) -> Result<Option<KafkaSettings>> {
        let mut settings = self.settings_without_secrets(config)?;
        let mut values = settings.iter_mut().flat_map(|settings| settings.properties.values_mut());
        values.try_for_each(resolve_secret).map_err(in_the_configuration)?;
        let registry = if settings.is_some() { self.registry(config)? } else { None };
        Ok(settings.map(|settings| KafkaSettings { registry, ..settings }))
    }

    pub(crate) fn registry(&self, config: &Config) -> Result<Option<Registry>> {
        // The configuration's password is for the configuration's registry alone.
        let given = self.schema_registry.clone().map(|url| RegistrySettings { url, ..RegistrySettings::default() });
        let Some(mut settings) = given.or_else(|| config.kafka.registry.clone()) else { return Ok(None) };
        let mut secrets = settings.user.iter_mut().chain(&mut settings.password);
        secrets.try_for_each(resolve_secret).map_err(in_the_configuration)?;
        Ok(Some(Registry::new(settings)?))
    }

    /// For a role that never reaches Kafka, and only needs to know of the topics.
    pub(crate) fn topics_only(&self, config: &Config) -> Result<Option<KafkaSettings>> {
        Ok(self
            .settings_without_secrets(config)?
            .map(|settings| KafkaSettings { properties: Default::default(), ..settings }))
    }

    fn settings_without_secrets(&self, config: &Config) -> Result<Option<KafkaSettings>> {
        let stored = &config.kafka;
        let topics = if self.topic.is_empty() { stored.topics.clone() } else { self.topic.clone() };
        let brokers = match (self.brokers.clone().or_else(|| stored.brokers.clone()), topics.is_empty()) {
            (None, true) => return Ok(None),
            (None, false) => return Err(Misuse("a topic needs --brokers HOST:PORT, or kafka.brokers".into()).into()),
            (Some(_), true) => return Err(Misuse("say which topic with --topic, or kafka.topics".into()).into()),
            (Some(brokers), false) => brokers,
        };
        let properties = stored
            .properties
            .iter()
            .map(|(name, value)| (name.clone(), value.as_str().map_or_else(|| value.to_string(), Into::into)));
        let properties = properties.chain(self.properties.clone()).collect();
        Ok(Some(KafkaSettings {
            brokers,
            topics,
            group: self.group.clone().or_else(|| stored.group.clone()),
            properties,
            registry: None,
        }))
    }
}

#[derive(Clone)]
pub(crate) struct Address {
    pub(crate) host: String,
    pub(crate) port: u16,
}

impl std::str::FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parts = text.rsplit_once(':').filter(|(host, _)| !host.is_empty() && !host.contains('/'));
        let address = parts.and_then(|(host, port)| Some(Self { host: host.into(), port: port.parse().ok()? }));
        address.ok_or("write it as HOST:PORT")
    }
}

impl std::fmt::Display for Address {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

/// A time, a date, `now`, or that long ago.
pub(crate) fn moment(text: &str) -> Result<Time, String> {
    parse_moment(text, system_clock()()).map_err(|error| error.to_string())
}

pub(crate) fn pair(text: &str) -> Result<(String, String), String> {
    let (name, value) =
        text.split_once('=').filter(|(name, _)| !name.trim().is_empty()).ok_or("write it as NAME=VALUE")?;
    Ok((name.trim().into(), value.into()))
}

/// A fraction, or a percentage such as `5%`.
pub(crate) fn share(text: &str) -> Result<f64, String> {
    let number = text
        .strip_suffix('%')
        .map_or_else(|| text.parse(), |percent| percent.parse().map(|percent: f64| percent / 100.0));
    number
        .ok()
        .filter(|share| (0.0..=1.0).contains(share))
        .ok_or_else(|| format!("`{text}` is not a share; write 0.05 or 5%"))
}

/// One of the words that the configuration takes for the same setting.
pub(crate) fn setting<T: serde::de::DeserializeOwned>(text: &str) -> Result<T, String> {
    serde_json::from_value(text.into()).map_err(|error| error.to_string())
}

pub(crate) fn zone(text: &str) -> Result<chrono_tz::Tz, &'static str> {
    text.parse().map_err(|_| "write a time zone's name, such as Europe/Berlin or UTC")
}
