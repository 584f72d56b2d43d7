use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context as _, Result};
use tracelake_ingest::{KafkaSettings, SignIn, reach_brokers};
use tracelake_model::Time;
use tracelake_store::system_clock;
use tracelake_traffic::{
    Canary, Delivery, Effect, Encoding, Record, Regression, Scenario, Timeline, TopicWriter, encode,
};

use super::Context;
use crate::Misuse;
use crate::arguments::{KafkaArgs, moment, share};
use crate::output::{counted, note};

/// Small enough, with text, for a broker's default limit of a megabyte.
const RECORDS_PER_REQUEST: usize = 128;
const TASK_TYPES: [&str; 4] = ["refund", "order_status", "bug_fix", "briefing"];
const DAY: Duration = Duration::from_secs(24 * 3600);

#[derive(clap::Args)]
#[command(
    after_help = "The same seed, start and flags give the same records. The baseline release is v42 and the canary v43.

Examples:
  tracelake generate --tasks 20000 --duration 3d --regression success=0.2 --output traffic.jsonl
  tracelake generate --live --duration 1h --canary 10% --regression errors=0.8 --change-after 5m --brokers 127.0.0.1:9092 --topic traces"
)]
pub(crate) struct Args {
    /// The file to write, if not standard output or a topic
    #[arg(long, short, value_name = "FILE", conflicts_with = "brokers")]
    output: Option<PathBuf>,
    /// [default: otlp-proto for a topic or a .pb file, else flat]
    #[arg(long, value_enum)]
    encoding: Option<Wire>,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    #[arg(long, default_value_t = 10_000)]
    tasks: u64,
    /// The time over which the tasks start
    #[arg(long, default_value = "24h", value_parser = humantime::parse_duration)]
    duration: Duration,
    /// [default: so that the traffic ends at the last midnight, UTC]
    #[arg(long, value_parser = moment, value_name = "WHEN")]
    start: Option<Time>,
    /// Start now, and send each record when its time comes
    #[arg(long, conflicts_with = "start")]
    live: bool,
    /// Give model calls a few kilobytes of prompt and reply
    #[arg(long)]
    text: bool,
    /// Send this share of sessions to the canary release, from the change on
    #[arg(long, value_parser = share, value_name = "SHARE")]
    canary: Option<f64>,
    /// From the change on, harm the canary, or else all traffic: success=FALL, cost=FACTOR, latency=FACTOR, errors=SHARE, or price=FACTOR for GPT-5
    #[arg(long, value_parser = effect, value_name = "KIND=SIZE")]
    regression: Vec<Effect>,
    /// Harm only this task type: refund, order_status, bug_fix or briefing
    #[arg(long, requires = "regression", value_name = "TYPE", value_parser = TASK_TYPES, hide_possible_values = true)]
    only: Option<String>,
    /// From the change on, choose a task type this many times as often
    #[arg(long, value_parser = shift, value_name = "TYPE=FACTOR")]
    mix: Vec<(String, f64)>,
    /// When the canary and the regressions begin [default: three quarters of the way]
    #[arg(long, value_parser = humantime::parse_duration, value_name = "DURATION")]
    change_after: Option<Duration>,
    /// Write each task's true figures here, as JSON lines
    #[arg(long, value_name = "FILE")]
    truth: Option<PathBuf>,
    #[command(flatten)]
    kafka: KafkaArgs,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(super) enum Wire {
    Flat,
    OtlpJson,
    OtlpProto,
    /// All three in turn; for a topic
    Mixed,
}

fn factor(size: &str) -> Result<f64, &'static str> {
    size.parse().ok().filter(|factor| (0.01..=100.0).contains(factor)).ok_or("a factor is from 0.01 to 100")
}

fn shift(text: &str) -> Result<(String, f64), String> {
    match text.split_once('=') {
        Some((task_type, size)) if TASK_TYPES.contains(&task_type) => Ok((task_type.into(), factor(size)?)),
        _ => Err(format!("write TYPE=FACTOR, where the types are {}", TASK_TYPES.join(", "))),
    }
}

fn effect(text: &str) -> Result<Effect, String> {
    match text.split_once('=') {
        Some(("success", size)) => Ok(Effect::Success(share(size)?)),
        Some(("errors", size)) => Ok(Effect::Errors(share(size)?)),
        Some(("cost", size)) => Ok(Effect::Cost(factor(size)?)),
        Some(("latency", size)) => Ok(Effect::Latency(factor(size)?)),
        Some(("price", size)) => Ok(Effect::Price(factor(size)?)),
        _ => Err("write success=0.2, cost=1.5, latency=2, errors=0.8 or price=1.5".into()),
    }
}

fn now() -> Time {
    system_clock()()
}

impl Args {
    fn scenario(&self) -> Scenario {
        let start = self.start.unwrap_or(if self.live { now() } else { now().floor(DAY).minus(self.duration) });
        let change = start.plus(self.change_after.unwrap_or(self.duration / 4 * 3));
        let release = self.canary.map(|_| Scenario::CANARY_RELEASE);
        let regression =
            |effect: &Effect| Regression { start: change, release, task_type: self.only.clone(), effect: *effect };
        let shift = |(task_type, factor): &(String, f64)| Regression {
            start: change,
            release: None,
            task_type: Some(task_type.clone()),
            effect: Effect::Mix(*factor),
        };
        Scenario {
            with_text: self.text,
            canary: self.canary.map(|share| Canary { start: change, share }),
            regressions: self.regression.iter().map(regression).chain(self.mix.iter().map(shift)).collect(),
            ..Scenario::steady(self.seed, start, self.duration, self.tasks)
        }
    }
}

fn create(path: &Path) -> Result<Box<dyn Write>> {
    Ok(Box::new(File::create(path).with_context(|| format!("cannot create {}", path.display()))?))
}

pub(super) fn run(context: &Context, args: &Args) -> Result<()> {
    let kafka = if args.kafka.is_given() { args.kafka.settings(&context.config)? } else { None };
    let is_binary = kafka.is_some()
        || args.output.as_ref().is_some_and(|path| path.extension().is_some_and(|extension| extension == "pb"));
    let wire = args.encoding.unwrap_or(if is_binary { Wire::OtlpProto } else { Wire::Flat });
    if wire == Wire::Mixed && kafka.is_none() {
        return Err(Misuse("a file holds one encoding; --encoding mixed is for a topic".into()).into());
    }
    let topic = kafka.as_ref().map(|kafka| anyhow::Ok((topic_writer(kafka)?, SignIn::of(kafka)?))).transpose()?;
    let output = args.output.as_deref().filter(|path| *path != Path::new("-"));
    let mut file = BufWriter::new(output.map_or_else(|| Ok(Box::new(std::io::stdout()) as Box<dyn Write>), create)?);
    let mut truth_file =
        BufWriter::new(args.truth.as_deref().map_or_else(|| Ok(Box::new(std::io::sink()) as Box<dyn Write>), create)?);

    let scenario = args.scenario();
    let mut cost = 0.0;
    let mut successes = 0;
    let mut truth_written = Ok(());
    let timeline = Timeline::new(&scenario, |truth| {
        (cost, successes) = (cost + truth.cost_usd, successes + u64::from(truth.success));
        if args.truth.is_some() && truth_written.is_ok() {
            truth_written = writeln!(truth_file, "{}", serde_json::json!(truth));
        }
    });
    let records = send(timeline, wire, args.live, |message| match &topic {
        Some((topic, sign_in)) => {
            sign_in.keep_up(topic.client())?;
            Ok(topic.send(message)?)
        }
        None => Ok(file.write_all(message).and_then(|()| if args.live { file.flush() } else { Ok(()) })?),
    })?;
    truth_written.and_then(|()| truth_file.flush()).and_then(|()| file.flush())?;
    topic.as_ref().map(|(topic, _)| topic.flush()).transpose()?;
    note(&format!(
        "Generated {} as {}, from {}. In truth {successes} succeeded, and they cost ${cost:.6}.",
        counted(args.tasks, "synthetic task"),
        counted(records, "record"),
        scenario.start
    ));
    Ok(())
}

/// It writes to the first of the settings' topics.
pub(super) fn topic_writer(kafka: &KafkaSettings) -> Result<TopicWriter> {
    Ok(TopicWriter::new(reach_brokers(kafka)?, kafka.topics.first().map_or("", String::as_str))?)
}

/// Batches records as an exporter would, and gives their number. When `live`, each waits for its time.
pub(super) fn send(
    deliveries: impl Iterator<Item = Delivery>,
    wire: Wire,
    live: bool,
    mut write: impl FnMut(&[u8]) -> Result<()>,
) -> Result<u64> {
    let mut deliveries = deliveries.peekable();
    let mut batch = Vec::<Record>::new();
    let mut count = 0;
    let mut encodings =
        [(Wire::OtlpProto, Encoding::OtlpProto), (Wire::OtlpJson, Encoding::OtlpJson), (Wire::Flat, Encoding::Flat)]
            .to_vec();
    encodings.retain(|(kind, _)| wire == Wire::Mixed || wire == *kind);
    for (_, encoding) in encodings.into_iter().cycle() {
        let Some(first) = deliveries.peek() else { break };
        let due = live.then(|| first.at.plus(Duration::from_millis(200)).max(now()));
        std::thread::sleep(
            due.map_or(Duration::ZERO, |due| Duration::from_micros((due.0 - now().0).max(0).unsigned_abs())),
        );
        let ready = std::iter::from_fn(|| deliveries.next_if(|delivery| due.is_none_or(|due| delivery.at <= due)));
        batch.extend(ready.take(RECORDS_PER_REQUEST).map(|delivery| delivery.record));
        encode(&batch, encoding).iter().try_for_each(|message| write(message))?;
        count += batch.drain(..).len() as u64;
    }
    Ok(count)
}
