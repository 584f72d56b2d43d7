mod dry_run;
mod summary;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};
use tokio::time::Instant;
use tracelake_decode::{Counted, DateOrder, DecimalMark, Mapping, Scale};
use tracelake_derive::{Freshness, catch_up};
use tracelake_ingest::{Input, Replacing, TopicReader, find_inputs, load_files, replay_rejects};
use tracelake_store::Lake;

use super::Context;
use crate::Misuse;
use crate::arguments::{KafkaArgs, pair, setting};
use crate::output::note;

const SOME_REJECTED: u8 = 3;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  tracelake ingest traces.jsonl.gz
  tracelake ingest runs.csv --map success=resolved --map cost_usd=cost --set release=v42 --dry-run
  tracelake ingest --brokers 127.0.0.1:9092 --topic otlp_spans

Exits 3 if it stored some records and rejected others.")]
pub(crate) struct Args {
    /// OTLP, other tools' exports, CSV, TSV, JSON, JSON lines or Parquet files, gzipped or not; folders of them; or - for standard input
    #[arg(value_name = "FILE", conflicts_with_all = ["brokers", "topic", "rejects"])]
    files: Vec<PathBuf>,
    /// Show how the first rows would be read, and store nothing
    #[arg(long, requires = "files", conflicts_with_all = ["rejects", "brokers", "topic"])]
    dry_run: bool,
    /// Load the lake's rejected records again, with any mapping flags given now
    #[arg(long, conflicts_with_all = ["brokers", "topic"])]
    rejects: bool,
    #[command(flatten)]
    mapping: MappingArgs,
    #[command(flatten)]
    kafka: KafkaArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Reading other logs")]
struct MappingArgs {
    /// Read a field from another column: a name, a dotted path, or several joined by +
    #[arg(long, value_parser = pair, value_name = "FIELD=COLUMN")]
    map: Vec<(String, String)>,
    /// Give every record this value
    #[arg(long, value_parser = pair, value_name = "FIELD=VALUE")]
    set: Vec<(String, String)>,
    /// Read one value of a field as another
    #[arg(long, value_parser = translation, value_name = "FIELD:VALUE=OTHER")]
    translate: Vec<(String, String, String)>,
    /// Leave out the rows that have this value
    #[arg(long, value_parser = pair, value_name = "COLUMN=VALUE")]
    skip: Vec<(String, String)>,
    /// Start from this [mapping.NAME] of the configuration
    #[arg(long, value_name = "NAME")]
    mapping: Option<String>,
    /// Whether the log counts reasoning tokens inside or outside its output tokens
    #[arg(long, value_parser = setting::<Counted>, value_name = "inside|outside")]
    reasoning: Option<Counted>,
    /// Whether the log counts cached tokens inside or outside its input tokens
    #[arg(long, value_parser = setting::<Counted>, value_name = "inside|outside")]
    cache: Option<Counted>,
    /// The zone of times that name none, such as Europe/Berlin [default: UTC]
    #[arg(long, value_name = "ZONE")]
    timezone: Option<chrono_tz::Tz>,
    /// Whether 03/04/2026 has the day or the month first
    #[arg(long, value_parser = setting::<DateOrder>, value_name = "dmy|mdy")]
    date_order: Option<DateOrder>,
    /// Whether 1,234 has a decimal comma
    #[arg(long, value_parser = setting::<DecimalMark>, value_name = "point|comma")]
    decimal: Option<DecimalMark>,
    /// The worst and the best value of the success scores [default: 0..1]
    #[arg(long, value_parser = setting::<Scale>, value_name = "WORST..BEST", allow_hyphen_values = true)]
    scale: Option<Scale>,
}

fn translation(text: &str) -> Result<(String, String, String), &'static str> {
    let parts = text.split_once(':').and_then(|(field, values)| Some((field, values.rsplit_once('=')?)));
    let (field, (value, other)) = parts.ok_or("write it as FIELD:VALUE=OTHER, such as success:escalated=false")?;
    Ok((field.into(), value.into(), other.into()))
}

impl MappingArgs {
    fn resolve(self, context: &Context) -> Result<Mapping> {
        let unknown = |name| Misuse(format!("the configuration has no [mapping.{name}]; add it, or check --config"));
        let saved = self
            .mapping
            .map(|name| context.config.mapping.get(&name).cloned().ok_or_else(|| unknown(name)))
            .transpose()?;
        let Self { map, set, translate, skip, reasoning, cache, timezone, date_order, decimal, scale, .. } = self;
        let mut flags = Mapping {
            map: map.into_iter().collect(),
            set: set.into_iter().collect(),
            reasoning,
            cache,
            timezone,
            date_order,
            decimal,
            scale,
            ..Mapping::default()
        };
        for (field, value, other) in translate {
            flags.translate.entry(field).or_default().insert(value, other);
        }
        for (column, value) in skip {
            flags.skip.entry(column).or_default().push(value);
        }
        Ok(saved.unwrap_or_default().overridden_by(&flags))
    }
}

pub(super) async fn run(context: &Context, args: Args) -> Result<ExitCode> {
    let started = Instant::now();
    let config = &context.config;
    let mapping = args.mapping.resolve(context)?;
    let mapping_of = |topic: &str| config.mapping_of(topic).overridden_by(&mapping);
    let (lake, summary) = if args.rejects {
        let lake = context.open_lake_to_write().await?;
        let settings = context.ingest_settings(&lake).await?;
        let registry = args.kafka.registry(config)?;
        let summary =
            replay_rejects(&lake, &settings, registry.as_ref(), |topic| mapping_of(topic.unwrap_or_default())).await?;
        (lake, summary)
    } else if args.files.is_empty() {
        let nothing = || Misuse("name the files to load, - for standard input, or --brokers and --topic".into());
        let kafka = args.kafka.settings(config)?.ok_or_else(nothing)?;
        let lake = context.open_or_create_lake().await?;
        let reader = TopicReader::new(&lake, kafka, &context.ingest_settings(&lake).await?, mapping_of).await?;
        let summary = with_progress("Reading the topics", None, &AtomicU64::default(), reader.load()).await?;
        (lake, summary)
    } else {
        let inputs = find_inputs(&args.files)?;
        if args.dry_run {
            return dry_run::run(context, &inputs, &mapping).map(|()| ExitCode::SUCCESS);
        }
        let lake = context.open_or_create_lake().await?;
        let replacing = if context.lacks_rules { Replacing::Refused } else { Replacing::Allowed };
        let size = inputs.iter().map(Input::size).sum();
        let read = Arc::new(AtomicU64::default());
        let summary = with_progress(
            "Loading",
            size,
            &read,
            load_files(&lake, inputs, &context.ingest_settings(&lake).await?, &mapping, replacing, read.clone()),
        )
        .await?;
        for name in &summary.replaced {
            note(&format!("{name} was loaded before with other mapping flags. This load has replaced that one."));
        }
        (lake, summary)
    };
    let tasks = refresh(context, &lake).await?;
    summary::report(context.format, &summary, tasks, started.elapsed())?;
    Ok(match (summary.rejects, summary.spans + summary.scores) {
        (0, _) => ExitCode::SUCCESS,
        (_, 0) => ExitCode::FAILURE,
        _ => SOME_REJECTED.into(),
    })
}

/// The number of task rows written, if this process did the work.
pub(super) async fn refresh(context: &Context, lake: &Lake) -> Result<Option<u64>> {
    let mut refresher = context.refresher(lake);
    let upkeep = context.config.upkeep();
    let refreshed =
        with_progress("Assembling tasks", None, &AtomicU64::default(), catch_up(&mut refresher, &upkeep)).await?;
    if refreshed.is_none() && !context.lacks_rules && !Freshness::of(lake, &context.config.rules()).await?.follows_rules
    {
        note("A running server is deriving the tasks again, under the lake's new prices and settings.");
    }
    Ok(refreshed.map(|refreshed| refreshed.tasks))
}

/// Draws only on a terminal.
async fn with_progress<T>(
    message: &'static str,
    size: Option<u64>,
    done: &AtomicU64,
    work: impl Future<Output = T>,
) -> T {
    let template = if size.is_some() {
        "{msg} {wide_bar} {bytes}/{total_bytes}, {eta} left"
    } else {
        "{spinner} {msg} ({elapsed})"
    };
    let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_spinner());
    let bar = ProgressBar::new(size.unwrap_or(0)).with_style(style).with_message(message);
    bar.enable_steady_tick(Duration::from_millis(100));
    let mut work = std::pin::pin!(work);
    loop {
        match tokio::time::timeout(Duration::from_millis(100), &mut work).await {
            Ok(result) => {
                bar.finish_and_clear();
                return result;
            }
            Err(_) => bar.set_position(done.load(Ordering::Relaxed)),
        }
    }
}
