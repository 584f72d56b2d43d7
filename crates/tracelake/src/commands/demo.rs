//! The whole pipeline on synthetic traffic: history from a file, then a stream through a broker and the real consumer.

use std::io::{BufWriter, Write};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use serde_json::json;
use tokio::net::TcpListener;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracelake_analyses::drift::DriftState;
use tracelake_analyses::rule::Rule;
use tracelake_decode::Mapping;
use tracelake_ingest::{Input, KafkaSettings, Replacing, TopicReader, load_files};
use tracelake_model::Time;
use tracelake_query::{Arguments, Engine, Job, JobRequest, Period};
use tracelake_server::Role;
use tracelake_store::{Lake, progress, system_clock};
use tracelake_traffic::{BuiltInBroker, Canary, Delivery, Effect, Regression, Scenario, Timeline, Truth};

use super::generate::{Wire, send, topic_writer};
use super::{Context, drift, job, serve};
use crate::output::{self, Format, counted, line};

const HOUR: Duration = Duration::from_secs(3600);
const HISTORY_HOURS: u32 = 36;
const STREAMED_HOURS: u32 = 8;
const TASKS: u64 = 6000;
const TOPIC: &str = "traces";
const PATIENCE: Duration = Duration::from_secs(120);

#[derive(clap::Args)]
#[command(after_help = "The lake is a new temporary folder, unless --lake names an empty one.

Examples:
  tracelake demo
  tracelake demo --no-serve --lake demo-lake")]
pub(crate) struct Args {
    /// Another seed gives other traffic
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Stop after the results, without the dashboard
    #[arg(long)]
    no_serve: bool,
}

pub(super) async fn run(context: &Context, args: Args) -> Result<()> {
    let location = match &context.location {
        Some(location) => location.clone(),
        None => tempfile::Builder::new().prefix("tracelake-demo-").tempdir()?.keep().display().to_string(),
    };
    let lake = Lake::open_or_create(&location, system_clock()).await?;
    ensure!(
        lake.spans.snapshot().await?.files().is_empty(),
        "{location} already holds traces, and the demo's are made up; give it a new folder with --lake"
    );

    context.store_rules(&lake).await?;

    let now = lake.now();
    let change = lake.now().minus(STREAMED_HOURS * HOUR);
    let harm = |effect| Regression {
        start: change,
        release: Some(Scenario::CANARY_RELEASE),
        task_type: Some("refund".into()),
        effect,
    };
    let scenario = Scenario {
        has_erring_judge: true,
        canary: Some(Canary { start: change, share: 0.5 }),
        regressions: vec![harm(Effect::Success(0.65)), harm(Effect::Cost(1.5))],
        ..Scenario::steady(
            args.seed,
            change.minus(HISTORY_HOURS * HOUR),
            (HISTORY_HOURS + STREAMED_HOURS) * HOUR,
            TASKS,
        )
    };
    line(&format!(
        "All of this traffic is synthetic. {STREAMED_HOURS} hours ago release v43 took half of it, with a planted fault:\nits refund tasks fail far more often, and cost half as much again.\n"
    ))?;
    let mut true_outcomes = Vec::new();
    let note_truth =
        |truth: &Truth| true_outcomes.extend((truth.agent == Scenario::JUDGED_AGENT).then_some(truth.success));
    let mut deliveries = Timeline::new(&scenario, note_truth).peekable();
    let spans =
        load_history(context, &lake, std::iter::from_fn(|| deliveries.next_if(|delivery| delivery.at < change)))
            .await?;
    line(&format!("Loaded {HISTORY_HOURS} hours of history from a file: {}.", counted(spans, "span")))?;
    line(&format!(
        "Streaming the last {STREAMED_HOURS} hours, sped up, through a built-in Kafka broker and the real consumer..."
    ))?;
    let broker = BuiltInBroker::start(&[TOPIC], 4)?;
    let kafka = KafkaSettings { brokers: broker.address(), topics: vec![TOPIC.into()], ..KafkaSettings::default() };
    stream(context, &location, &lake, kafka.clone(), deliveries.take_while(|delivery| delivery.at <= now).collect())
        .await?;
    show_results(context, &lake, change).await?;
    show_correction(context, &lake, &true_outcomes).await?;

    let program = std::env::args().next().unwrap_or_else(|| "tracelake".into());
    line(&format!(
        "\nThe lake is in {location}. Try next:\n
  export TRACELAKE_LAKE={location}
  {program} canary --baseline v42 --candidate v43
  {program} job success_rate --by release,task_type --since {STREAMED_HOURS}h
  {program} sql \"SELECT trace_id, agent, cost_usd FROM tasks ORDER BY cost_usd DESC NULLS LAST LIMIT 5\"
  {program} trace TRACE_ID
  {program} job review_queue
  {program} doctor\n
For your own traces, in a lake of their own: {program} ingest --lake ./lake FILE"
    ))?;
    if !args.no_serve {
        super::live_demo::run(context, &location, lake.clone(), kafka, args.seed).await?;
    }
    // The broker goes with this process, so nothing more can wait in it.
    Ok(progress::release_all(&lake).await?)
}

async fn load_history(context: &Context, lake: &Lake, history: impl Iterator<Item = Delivery>) -> Result<u64> {
    let file = tempfile::NamedTempFile::new()?;
    let mut writer = BufWriter::new(&file);
    send(history, Wire::OtlpProto, false, |message| Ok(writer.write_all(message)?))?;
    writer.flush()?;
    let inputs = vec![Input::File(file.path().into())];
    Ok(load_files(
        lake,
        inputs,
        &context.ingest_settings(lake).await?,
        &Mapping::default(),
        Replacing::Refused,
        Default::default(),
    )
    .await?
    .spans)
}

async fn stream(
    context: &Context,
    location: &str,
    lake: &Lake,
    kafka: KafkaSettings,
    deliveries: Vec<Delivery>,
) -> Result<()> {
    let reader =
        TopicReader::new(lake, kafka.clone(), &context.ingest_settings(lake).await?, |_| Mapping::default()).await?;
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let stop = CancellationToken::new();
    let mut service = serve::service(context, &Role::ALL, location, lake.clone(), Some(reader.clone())).await?;
    // Hours of traffic in a few seconds would mislead the alerts, which go by the clock.
    service.alerts.disable =
        Rule::built_in().into_iter().map(|rule| rule.name).chain(["drift".into(), "budget".into()]).collect();
    let service =
        tokio::spawn(tracelake_server::run(service, serve::listeners(listener, None, None).await?, stop.clone()));

    let produce = move || {
        let topic = topic_writer(&kafka)?;
        let records = send(deliveries.into_iter(), Wire::Mixed, false, |message| Ok(topic.send(message)?))?;
        topic.flush()?;
        anyhow::Ok(records)
    };
    let records = tokio::task::spawn_blocking(produce).await??;
    let sent_at = lake.now();
    let started = Instant::now();
    while progress::watermark(lake).await? < sent_at && !service.is_finished() {
        if started.elapsed() > PATIENCE {
            let health = reader.health();
            bail!("the consumer did not catch up: {}", health.problem.or(health.kafka_fault).unwrap_or_default());
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    stop.cancel();
    service.await??;
    tracelake_derive::catch_up(&mut context.refresher(lake), &context.config.upkeep()).await?;
    Ok(line(&format!("Consumed {}, in OTLP protobuf, OTLP JSON and flat JSON.", counted(records, "record")))?)
}

async fn show_results(context: &Context, lake: &Lake, change: Time) -> Result<()> {
    let engine = Engine::new(lake, context.config.rules())?;
    let since = Some(change.minus(4 * HOUR).floor(4 * HOUR));
    let jobs = [
        ("Success rate in 4-hour windows", "success_rate", since, Some("release"), Some(("window", "4h"))),
        ("Cost per task since the rollout", "cost_distribution", Some(change), None, None),
        ("Reasoning ratio since the rollout", "reasoning_ratio", Some(change), Some("agent"), None),
    ];
    for (title, name, since, by, parameter) in jobs {
        line(&format!("\n{title} (job {name})\n"))?;
        let parameters = parameter.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
        let request = JobRequest {
            period: Period { since, until: None },
            by: by.into_iter().map(Into::into).collect(),
            parameters,
        };
        job::show(&engine, &Job::find(name, None)?, &request, Format::Table).await?;
    }
    let report = drift::check(context, &engine, Period::default(), Vec::new()).await?;
    line(&format!("\nDrift. {}\n", drift::summary(&report)))?;
    output::print(
        Format::Table,
        output::records(report.series.iter().filter(|series| series.state == DriftState::Firing)),
    )?;
    Ok(())
}

#[derive(serde::Deserialize)]
struct Rates {
    finished: f64,
    praised: Option<f64>,
    raw: Option<f64>,
    corrected: Option<f64>,
    low: Option<f64>,
    high: Option<f64>,
    reviews: f64,
}

async fn show_correction(context: &Context, lake: &Lake, true_outcomes: &[bool]) -> Result<()> {
    let sql = "SELECT weighted_avg(ending = 'healthy', weight) AS finished, weighted_avg(feedback, weight) AS praised,
            success()['raw_rate'] AS raw, success()['rate'] AS corrected, success()['low'] AS low, success()['high'] AS high,
            success()['reviews'] AS reviews
        FROM tasks WHERE agent = $agent";
    let session = Engine::new(lake, context.config.rules())?.session(Period::default().into())?;
    let arguments = Arguments::default().with("agent", Scenario::JUDGED_AGENT);
    let Some(rates) = session.rows::<Rates>(sql, &arguments).await?.pop() else { return Ok(()) };
    let truth = true_outcomes.iter().filter(|is_success| **is_success).count() as f64 / true_outcomes.len() as f64;
    line(&format!(
        "\nThe success rate of the agent {}, whose judge passes many wrong answers\n",
        Scenario::JUDGED_AGENT
    ))?;
    let row = |measure: &str, rate: Option<f64>| json!({ "measure": measure, "rate": rate, "low": null, "high": null });
    let corrected = format!("corrected by {}", counted(rates.reviews as u64, "review"));
    let rows = [
        row("finished without error", Some(rates.finished)),
        row("thumbs up, of users' feedback", rates.praised),
        row("raw, as the judge has it", rates.raw),
        json!({ "measure": corrected, "rate": rates.corrected, "low": rates.low, "high": rates.high }),
        row("the truth, known to the generator", Some(truth)),
    ];
    output::print(Format::Table, output::records(rows))?;
    Ok(())
}
