use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context as _, Result};
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tracelake_ingest::{Pushes, TopicReader};
use tracelake_query::Engine;
use tracelake_query::workers::WorkerLaunch;
use tracelake_server::{AlertSettings, Certificate, Listeners, Role, Service};
use tracelake_store::{Lake, system_clock};

use super::Context;
use crate::Misuse;
use crate::arguments::{Address, KafkaArgs};
use crate::config::{Config, in_the_configuration};
use crate::held::Held;
use crate::{access, catalogue};

const USUAL_PORT: u16 = 4318;
const GRPC_PORT: u16 = 4317;
const POSTGRES_PORT: u16 = 5433;
const RULES_INTERVAL: Duration = Duration::from_secs(1);
const OPEN_ADVICE: &str = "set TRACELAKE_TOKEN, or pass --no-token to let anyone read and write";
const OFF: &str = "off";
/// The name of the mapping for `/api/v1/records`.
const PUSH_MAPPING: &str = "records";

#[derive(clap::Args)]
#[command(
    after_help = "TRACELAKE_TOKEN guards every route and protocol but the health checks. TRACELAKE_READ_TOKEN only reads, and TRACELAKE_WRITE_TOKEN only sends traces and scores. The configuration can name more tokens, each with its own rights.

Examples:
  tracelake serve
  tracelake serve --brokers 127.0.0.1:9092 --topic otlp_spans,otlp_logs
  tracelake serve --role query --lake s3://traces/lake"
)]
pub(crate) struct Args {
    /// Do only these parts of the work [default: all]
    #[arg(long, value_delimiter = ',', value_name = "ROLE,...", value_parser = role())]
    role: Vec<Role>,
    /// Where to serve the dashboard, the API and OTLP [default: 127.0.0.1:4318]
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    /// A further address for OTLP over gRPC, or `off` [default: port 4317, if --listen has port 4318]
    #[arg(long, value_name = "ADDR")]
    grpc: Option<String>,
    /// Where to speak the Postgres protocol, or `off` [default: port 5433, if --listen has port 4318]
    #[arg(long, value_name = "ADDR")]
    postgres: Option<String>,
    /// Let other machines and proxies in although no token is set
    #[arg(long)]
    no_token: bool,
    #[command(flatten)]
    kafka: KafkaArgs,
}

fn role() -> impl TypedValueParser<Value = Role> {
    PossibleValuesParser::new(Role::ALL.map(|role| PossibleValue::new(role.name()).help(role.summary())))
        .try_map(|name| Role::ALL.into_iter().find(|role| role.name() == name).ok_or("there is no such role"))
}

pub(super) async fn run(mut context: Context, args: Args) -> Result<()> {
    let config = &context.config;
    let stop = stop_on_signal()?;
    let roles: Vec<_> = Role::ALL.into_iter().filter(|role| args.role.is_empty() || args.role.contains(role)).collect();
    let grpc = address_for(Role::Ingest, &roles, ("--grpc", &args.grpc), &config.serve.grpc)?;
    let postgres = address_for(Role::Query, &roles, ("--postgres", &args.postgres), &config.serve.postgres)?;
    let kafka =
        if roles.contains(&Role::Ingest) { args.kafka.settings(config)? } else { args.kafka.topics_only(config)? };
    let needs_a_token = access::settings(config, &roles).map_err(in_the_configuration)?.is_open() && !args.no_token;
    if let Some(host) = config.serve.hosts.first().filter(|_| needs_a_token) {
        return Err(Misuse(format!("serve.hosts lets in whoever reaches {host}; {OPEN_ADVICE}")).into());
    }
    let http = bind(args.listen.as_ref().unwrap_or(&config.serve.listen), "--listen").await?;
    let listeners = listeners(http, grpc, postgres).await?;
    for listener in listeners.grpc.iter().chain(&listeners.postgres).chain([&listeners.http]) {
        let address = listener.local_addr()?;
        if needs_a_token && !address.ip().is_loopback() {
            return Err(Misuse(format!("other machines can reach {address}; {OPEN_ADVICE}")).into());
        }
    }
    let lake = match context.open_lake().await {
        // A server that only answers queries neither migrates the lake nor changes its rules.
        Ok(lake) if roles == [Role::Query] => lake,
        _ => context.open_or_create_lake().await?,
    };
    let _updates = (config.prices.update_daily && roles.contains(&Role::Refresh)).then(|| {
        AbortOnDropHandle::new(tokio::spawn(catalogue::update_daily(lake.clone(), config.prices.url.clone())))
    });
    while !stop.is_cancelled() {
        let edition = edition_of(&lake).await?;
        if edition.0.is_some() {
            // The file has had its say. From here on, whoever changes the lake's rules changes this server's.
            context.config.named = None;
        }
        context.take_rules_of(&lake).await?;
        let config = &context.config;
        let topics = match kafka.clone() {
            Some(kafka) => Some(
                TopicReader::new(&lake, kafka, &context.ingest_settings(&lake).await?, |topic| {
                    config.mapping_of(topic)
                })
                .await?,
            ),
            None => None,
        };
        let mut service = service(&context, &roles, context.location(), lake.clone(), topics).await?;
        service.access.is_open_to_all = args.no_token;
        let outdated = stop.child_token();
        let _watcher = AbortOnDropHandle::new(tokio::spawn(watch_rules(lake.clone(), edition, outdated.clone())));
        tracelake_server::run(with_analyses(service, config)?, listeners.shared()?, outdated).await?;
    }
    Ok(())
}

/// Differs whenever the lake's rules or its catalogue do.
type Edition = (Option<Held>, Option<u64>);

async fn edition_of(lake: &Lake) -> Result<Edition> {
    futures::try_join!(Held::read(lake), catalogue::digest(lake))
}

/// Every part of a server is built on its rules, so under new ones it starts afresh, on the same sockets.
async fn watch_rules(lake: Lake, in_use: Edition, outdated: CancellationToken) {
    let lake = lake.at_leisure();
    // Whoever changes them also commits to `spans`, which wakes a quiet lake.
    let look = async || {
        lake.spans.snapshot().await?;
        edition_of(&lake).await
    };
    while !look().await.is_ok_and(|edition| edition != in_use) {
        tokio::time::sleep(RULES_INTERVAL).await;
    }
    tracing::info!("the lake's prices or settings have changed; starting afresh under them");
    outdated.cancel();
}

/// Adds the configuration's alerts, canaries, logged jobs, schedules and judges.
pub(super) fn with_analyses(service: Service, config: &Config) -> Result<Service> {
    // The other roles need none of the schedules' secrets.
    let (jobs, schedules, judges, alerts) = match service.roles.contains(&Role::Schedules) {
        true => (config.logged_jobs()?, config.schedules()?, config.judges(true)?, config.alerts()?),
        false => Default::default(),
    };
    Ok(Service { jobs, schedules, judges, alerts, canaries: config.canary.clone(), ..service })
}

/// As far as can be told without looking up a name or taking a port.
pub(super) fn check_addresses(config: &Config) -> Result<()> {
    let further = [&config.serve.grpc, &config.serve.postgres].into_iter().flatten().filter(|address| *address != OFF);
    for address in further.chain([&config.serve.listen]) {
        address
            .parse::<Address>()
            .map_err(|advice| Misuse(format!("`{address}` under [serve] is no address; {advice}")))?;
    }
    Ok(())
}

/// Where a protocol is spoken that only `role` speaks. Servers of every role can share one configuration.
fn address_for<'a>(
    role: Role,
    roles: &[Role],
    (flag, given): (&str, &'a Option<String>),
    configured: &'a Option<String>,
) -> Result<Option<&'a str>> {
    match given.as_deref() {
        given if roles.contains(&role) => Ok(given.or(configured.as_deref())),
        None | Some(OFF) => Ok(Some(OFF)),
        Some(_) => Err(Misuse(format!("{flag} needs the role {}; add that to --role", role.name())).into()),
    }
}

async fn bind(address: &str, flag: &str) -> Result<TcpListener> {
    TcpListener::bind(address)
        .await
        .with_context(|| format!("cannot listen on {address}; choose another address with {flag}"))
}

/// The usual ports go together. One that nobody asked for, and that is taken, is done without.
pub(super) async fn listeners(http: TcpListener, grpc: Option<&str>, postgres: Option<&str>) -> Result<Listeners> {
    let main = http.local_addr()?;
    let further = async |asked: Option<&str>, port, flag| match asked {
        Some(OFF) => Ok(None),
        Some(address) => bind(address, flag).await.map(Some),
        None if main.port() == USUAL_PORT => Ok(bind(&SocketAddr::new(main.ip(), port).to_string(), flag)
            .await
            .inspect_err(|error| tracing::warn!("{error:#}"))
            .ok()),
        None => Ok(None),
    };
    Ok(Listeners {
        grpc: further(grpc, GRPC_PORT, "--grpc").await?,
        postgres: further(postgres, POSTGRES_PORT, "--postgres").await?,
        http,
    })
}

/// Without schedules, receivers or canaries.
pub(super) async fn service(
    context: &Context,
    roles: &[Role],
    location: &str,
    lake: Lake,
    topics: Option<TopicReader>,
) -> Result<Service> {
    let config = &context.config;
    let ingest = context.ingest_settings(&lake).await?;
    Ok(Service {
        roles: roles.into(),
        pushes: Pushes::new(&lake, &ingest, &config.mapping_of(PUSH_MAPPING), topics.as_ref())?,
        lake,
        topics,
        rules: config.rules(),
        refresh: context.refresh_settings(),
        upkeep: config.upkeep(),
        jobs: Vec::new(),
        jobs_folder: config.jobs.folder.clone(),
        schedules: Vec::new(),
        judges: Vec::new(),
        budgets: config.budget.clone(),
        drift: config.drift.clone(),
        alerts: AlertSettings::default(),
        canaries: Default::default(),
        sql: config.serve.sql,
        sql_worker: worker_launch(config, location)?,
        access: access::settings(config, roles).map_err(in_the_configuration)?,
        certificate: config.serve.tls.clone().map(Certificate::read).transpose().map_err(in_the_configuration)?,
        idle_timeout: config.serve.idle_timeout,
        masker: ingest.mask,
        hosts: config.serve.hosts.clone(),
        url: config.serve.url.clone(),
    })
}

pub(super) fn worker_launch(config: &Config, location: &str) -> Result<WorkerLaunch> {
    // On Linux this is the running program, even after an upgrade has replaced its file.
    let program = if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()?.into() };
    let arguments = vec!["sql-worker".into(), format!("--lake={location}").into()];
    Ok(WorkerLaunch { program, arguments, configuration: serde_json::to_string(&config.rules())? })
}

pub(crate) fn run_sql_worker(location: &str) -> Result<()> {
    tracelake_server::run_sql_worker(async |configuration| {
        Ok(Engine::new(&Lake::open(location, system_clock()).await?, serde_json::from_str(configuration)?)?)
    })
}

pub(super) fn stop_on_signal() -> Result<CancellationToken> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let stop = CancellationToken::new();
    let stopper = stop.clone();
    tokio::spawn(async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
        tracing::info!("stopping");
        stopper.cancel();
    });
    Ok(stop)
}
