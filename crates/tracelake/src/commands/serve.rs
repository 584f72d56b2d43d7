use std::collections::BTreeMap;

use anyhow::{Context as _, Result};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tracelake_analytics::{Job, JobRequest};
use tracelake_ingest::TopicReader;
use tracelake_lake::Lake;
use tracelake_server::{AlertSettings, LoggedJob, Service};

use super::Context;
use crate::Misuse;
use crate::arguments::KafkaArgs;
use crate::config::ServeJob;

#[derive(clap::Args)]
#[command(after_help = "Example:
  tracelake serve --brokers 127.0.0.1:9092 --topic otlp_spans,otlp_logs")]
pub(crate) struct Args {
    /// Where to answer HTTP [default: 127.0.0.1:4318]
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    /// Listen beyond this machine although TRACELAKE_TOKEN is not set
    #[arg(long)]
    no_token: bool,
    #[command(flatten)]
    kafka: KafkaArgs,
}

pub(super) async fn run(context: &Context, args: Args) -> Result<()> {
    let (config, stop) = (&context.config, stop_on_signal()?);
    let (kafka, address) = (args.kafka.settings(config)?, args.listen.as_ref().unwrap_or(&config.serve.listen));
    let schedule = |job: &ServeJob| {
        let request = JobRequest { by: job.by.clone(), parameters: job.params.clone(), ..JobRequest::default() };
        Ok(LoggedJob {
            job: Job::find(&job.name, config.jobs.folder.as_deref())?,
            request,
            interval: job.every,
            lookback: job.since,
        })
    };
    let jobs = config.serve.job.iter().map(schedule).collect::<Result<_>>()?;
    let schedules = config.schedules()?;
    let lake = context.open_or_create_lake().await?;
    let topics = match kafka {
        Some(kafka) => Some(TopicReader::new(&lake, kafka, &config.ingest, |topic| config.mapping_of(topic)).await?),
        None => None,
    };
    let listener = TcpListener::bind(address)
        .await
        .with_context(|| format!("cannot listen on {address}; choose another address with --listen"))?;
    let token = std::env::var("TRACELAKE_TOKEN").ok().filter(|token| !token.is_empty());
    if token.is_none() && !args.no_token && !listener.local_addr()?.ip().is_loopback() {
        return Err(Misuse(format!(
            "other machines can reach {address}; set TRACELAKE_TOKEN, or pass --no-token to let anyone ask"
        ))
        .into());
    }
    Service {
        jobs,
        schedules,
        alerts: config.alerts.clone(),
        canaries: config.canary.clone(),
        token,
        ..service(context, lake, topics)
    }
    .run(listener, stop)
    .await
}

pub(super) fn service(context: &Context, lake: Lake, topics: Option<TopicReader>) -> Service {
    let config = &context.config;
    let (rules, refresh, drift) = (config.rules(), config.refresh(), config.drift.clone());
    Service {
        lake,
        rules,
        refresh,
        topics,
        jobs: Vec::new(),
        schedules: Vec::new(),
        budgets: config.budget.clone(),
        drift,
        alerts: AlertSettings::default(),
        canaries: BTreeMap::new(),
        token: None,
    }
}

fn stop_on_signal() -> Result<CancellationToken> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let stop = CancellationToken::new();
    let stopper = stop.clone();
    tokio::spawn(async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
        tracing::info!("stopping");
        stopper.cancel();
    });
    Ok(stop)
}
