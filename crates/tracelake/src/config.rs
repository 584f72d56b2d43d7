//! The configuration file. `docs/configuration.md` describes it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use serde::Deserialize;
use tracelake_analyses::budget::Budget;
use tracelake_analyses::canary::CanaryRequest;
use tracelake_analyses::drift::DriftSettings;
use tracelake_assemble::{Catalogue, Rules, Timeouts, UserPrice};
use tracelake_decode::{Decoder, Mapping, Settings};
use tracelake_derive::{Retention, UpkeepSettings};
use tracelake_notify::{Receiver, SmtpSettings, is_http};
use tracelake_query::workers::SqlLimits;
use tracelake_query::{Job, JobRequest, task_column};
use tracelake_server::{
    AlertSettings, Judge, JudgeSettings, LoggedJob, ProviderSettings, Schedule, ScheduleSettings, TlsSettings,
    TokenSettings,
};
use tracelake_store::garbage::SHORTEST_GRACE;
use tracelake_store::system_clock;

use crate::Misuse;
use crate::held::Held;

pub(crate) const USUAL_ADDRESS: &str = "127.0.0.1:4318";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Config {
    tasks: Tasks,
    retention: Retention,
    upkeep: Upkeep,
    pub(crate) ingest: Settings,
    pub(crate) kafka: Kafka,
    /// By the name of a topic, or any name for `--mapping`.
    pub(crate) mapping: BTreeMap<String, Mapping>,
    price: Vec<UserPrice>,
    aliases: BTreeMap<String, String>,
    pub(crate) jobs: Jobs,
    pub(crate) drift: DriftSettings,
    pub(crate) serve: Serve,
    pub(crate) alerts: AlertSettings,
    pub(crate) canary: BTreeMap<String, CanaryRequest>,
    pub(crate) budget: Vec<Budget>,
    schedule: Vec<ScheduleSettings>,
    smtp: Option<SmtpSettings>,
    judge: Vec<JudgeSettings>,
    pub(crate) token: Vec<TokenSettings>,
    /// The file's folder, which its paths start from.
    #[serde(skip)]
    folder: PathBuf,
    pub(crate) prices: Prices,
    /// The sections that the file has for a lake; `None` without a file.
    #[serde(skip)]
    pub(crate) named: Option<Held>,
    #[serde(skip)]
    pub(crate) catalogue: Catalogue,
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Prices {
    pub(crate) update_daily: bool,
    pub(crate) url: String,
}

impl Default for Prices {
    fn default() -> Self {
        Self { update_daily: false, url: Catalogue::FEED.into() }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Tasks {
    #[serde(with = "humantime_serde")]
    timeout: Option<Duration>,
    timeouts: BTreeMap<String, humantime_serde::Serde<Duration>>,
    scored_agents: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Upkeep {
    #[serde(with = "humantime_serde")]
    grace: Option<Duration>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Kafka {
    pub(crate) brokers: Option<String>,
    pub(crate) topics: Vec<String>,
    pub(crate) group: Option<String>,
    pub(crate) properties: BTreeMap<String, toml::Value>,
    pub(crate) registry: Option<tracelake_ingest::RegistrySettings>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Jobs {
    pub(crate) folder: Option<PathBuf>,
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Serve {
    pub(crate) listen: String,
    pub(crate) grpc: Option<String>,
    pub(crate) postgres: Option<String>,
    pub(crate) hosts: Vec<String>,
    pub(crate) url: Option<String>,
    pub(crate) sql: SqlLimits,
    pub(crate) tls: Option<TlsSettings>,
    pub(crate) oidc: Option<ProviderSettings>,
    #[serde(with = "humantime_serde")]
    pub(crate) session_lifetime: Duration,
    #[serde(with = "humantime_serde")]
    pub(crate) idle_timeout: Duration,
    job: Vec<ServeJob>,
}

impl Default for Serve {
    fn default() -> Self {
        let job = |name: &str| ServeJob {
            name: name.into(),
            by: vec!["agent".into(), "release".into()],
            ..ServeJob::default()
        };
        let job = ["success_rate", "cost_distribution", "reasoning_ratio"].map(job).into();
        Self {
            listen: USUAL_ADDRESS.into(),
            grpc: None,
            postgres: None,
            hosts: Vec::new(),
            url: None,
            sql: SqlLimits::default(),
            tls: None,
            oidc: None,
            session_lifetime: Duration::from_secs(12 * 3600),
            // Load balancers keep an idle connection for a minute, and must be the ones to close it.
            idle_timeout: Duration::from_secs(75),
            job,
        }
    }
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ServeJob {
    name: String,
    #[serde(with = "humantime_serde")]
    every: Duration,
    #[serde(with = "humantime_serde")]
    since: Duration,
    by: Vec<String>,
    params: BTreeMap<String, String>,
}

impl Default for ServeJob {
    fn default() -> Self {
        let every = Duration::from_secs(60);
        let since = Duration::from_secs(3600);
        Self { name: String::new(), every, since, by: Vec::new(), params: BTreeMap::new() }
    }
}

impl Config {
    pub(crate) fn load(path: Option<&Path>) -> Result<Self> {
        let Some(path) = path else { return Ok(Self::default()) };
        Self::read(path).map_err(|error| Misuse(format!("in the configuration {}: {error}", path.display())).into())
    }

    fn read(path: &Path) -> Result<Self> {
        let text = std::fs::read_to_string(path)?;
        let named = Held::named_in(&text)?;
        let is_set = |name: &&str| named.0.get("tasks").is_some_and(|tasks| tasks.get(name).is_some());
        if let Some(name) = ["revision_window", "index_mib", "most_running"].into_iter().find(is_set) {
            bail!(
                "tasks.{name} is no longer a setting, since tasks are revised at any age and any number may be running; delete that line"
            );
        }
        let mut config = toml::from_str::<Self>(&text)?;
        config.named = Some(named);
        config.folder = path.parent().unwrap_or(path).into();
        config.jobs.folder = config.jobs.folder.map(|folder| config.folder.join(folder));
        for path in config.serve.tls.iter_mut().flat_map(|tls| [&mut tls.certificate, &mut tls.key]) {
            *path = config.folder.join(&path);
        }
        for (name, request) in &config.canary {
            request.clone().check(system_clock()()).map_err(|error| anyhow!("[canary.{name}]: {error}"))?;
        }
        config.alerts.validate()?;
        config.serve.sql.validate()?;
        ensure!(config.serve.url.as_deref().is_none_or(is_http), "serve.url must start with http:// or https://");
        for dimension in &config.drift.by {
            task_column(dimension).map_err(|error| anyhow!("drift.by: {error}"))?;
        }
        Budget::validate(&config.budget).map_err(anyhow::Error::msg)?;
        config.rules().validate()?;
        config.retention.validate().map_err(anyhow::Error::msg)?;
        ensure!(config.upkeep().grace >= SHORTEST_GRACE, "upkeep.grace is below {SHORTEST_GRACE:?}; raise it");
        for mapping in config.mapping.values().chain([&Mapping::default()]) {
            Decoder::new(&config.ingest, mapping)?;
        }
        let Serve { job, session_lifetime, idle_timeout, .. } = &config.serve;
        let mut intervals = job.iter().map(|job| job.every).chain([*session_lifetime, *idle_timeout]);
        ensure!(
            intervals.all(|interval| !interval.is_zero()),
            "an interval under [serve] is zero; write one such as \"1m\""
        );
        ensure!(
            config.drift.false_alerts_per_month > 0.0 && config.drift.effect_factor > 0.0,
            "the numbers under [drift] must be above 0"
        );
        Ok(config)
    }

    /// Takes a lake's sections in place of its own.
    pub(crate) fn hold(&mut self, held: &Held) -> Result<()> {
        let unknown =
            |error| anyhow!("the lake holds a setting that this tracelake does not know ({error}); upgrade it");
        let Self { tasks, retention, ingest, price, aliases, .. } =
            serde_json::from_value(held.0.clone().into()).map_err(unknown)?;
        self.tasks = tasks;
        self.retention = retention;
        self.ingest = ingest;
        self.price = price;
        self.aliases = aliases;
        Ok(())
    }

    /// With the receivers' secrets, which only the role that sends needs.
    pub(crate) fn alerts(&self) -> Result<AlertSettings> {
        let mut alerts = self.alerts.clone();
        let resolve =
            |receiver: &mut Receiver| receiver.token.iter_mut().chain([&mut receiver.url]).try_for_each(resolve_secret);
        let checked = alerts.receiver.iter_mut().try_for_each(resolve).and_then(|()| alerts.validate());
        checked.map(|()| alerts).map_err(in_the_configuration)
    }

    /// Their secrets are looked up here, so that only `serve` needs them.
    pub(crate) fn schedules(&self) -> Result<Vec<Schedule>> {
        let mut schedules = self.schedule.clone();
        let mut smtp = self.smtp.clone();
        let of_schedules =
            schedules.iter_mut().flat_map(|own| [&mut own.slack, &mut own.webhook, &mut own.webhook_token]).flatten();
        let of_smtp = smtp.iter_mut().flat_map(|smtp| smtp.password.iter_mut().chain([&mut smtp.url]));
        let resolved = of_schedules.chain(of_smtp).try_for_each(resolve_secret);
        let checked = resolved.and_then(|()| Schedule::all(&schedules, smtp.as_ref(), self.jobs.folder.as_deref()));
        checked.map_err(in_the_configuration)
    }

    /// Their keys are looked up only if they are to be used, so that no other command needs them.
    pub(crate) fn judges(&self, with_keys: bool) -> Result<Vec<Judge>> {
        let mut settings = self.judge.clone();
        let resolve = |judge: &mut JudgeSettings| {
            judge.api_key.take_if(|_| !with_keys);
            judge.api_key.iter_mut().chain(&mut judge.url).try_for_each(resolve_secret)
        };
        let checked =
            settings.iter_mut().try_for_each(resolve).and_then(|()| Judge::all(&settings, &self.canary, &self.folder));
        let mut judges = checked.map_err(in_the_configuration)?;
        judges.iter_mut().for_each(|judge| judge.masker = self.ingest.mask.clone());
        Ok(judges)
    }

    pub(crate) fn logged_jobs(&self) -> Result<Vec<LoggedJob>> {
        let logged = |job: &ServeJob| {
            Ok(LoggedJob {
                job: Job::find(&job.name, self.jobs.folder.as_deref())?,
                request: JobRequest { by: job.by.clone(), parameters: job.params.clone(), ..JobRequest::default() },
                interval: job.every,
                lookback: job.since,
            })
        };
        self.serve.job.iter().map(logged).collect()
    }

    pub(crate) fn rules(&self) -> Rules {
        Rules {
            timeouts: Timeouts {
                overall: self.tasks.timeout,
                named: self.tasks.timeouts.iter().map(|(name, timeout)| (name.clone(), **timeout)).collect(),
            },
            catalogue: self.catalogue.clone(),
            scored_agents: self.tasks.scored_agents.clone(),
            prices: self.price.clone(),
            aliases: self.aliases.clone(),
        }
    }

    pub(crate) fn upkeep(&self) -> UpkeepSettings {
        UpkeepSettings {
            grace: self.upkeep.grace.unwrap_or(UpkeepSettings::default().grace),
            retention: Retention { labels: self.ingest.keep_attributes.clone(), ..self.retention.clone() },
        }
    }

    pub(crate) fn mapping_of(&self, topic: &str) -> Mapping {
        self.mapping.get(topic).cloned().unwrap_or_default()
    }
}

pub(crate) fn in_the_configuration(error: anyhow::Error) -> anyhow::Error {
    Misuse(format!("in the configuration: {error:#}")).into()
}

/// Replaces `${NAME}` with that environment variable, so that the file need hold no secret.
pub(crate) fn resolve_secret(value: &mut String) -> Result<()> {
    if let Some(name) = value.strip_prefix("${").and_then(|rest| rest.strip_suffix('}')) {
        *value = std::env::var(name).map_err(|_| anyhow!("the environment variable {name} is not set"))?;
    }
    Ok(())
}
