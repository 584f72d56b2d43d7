use anyhow::Result;
use tracelake_analyses::drift::{DriftReport, DriftSettings, DriftState, Monitor};
use tracelake_notify::Decision;
use tracelake_query::{Engine, Period};
use tracelake_render::sentence;

use super::Context;
use crate::arguments::PeriodArgs;
use crate::output::{self, note};

#[derive(clap::Args)]
#[command(after_help = "The state is as of --until, or of now. Tasks from before --since are no part of any reference.

Examples:
  tracelake drift --firing
  tracelake drift --since 14d --format json")]
pub(crate) struct Args {
    /// Show only the series that are firing
    #[arg(long)]
    firing: bool,
    /// Also watch the commonest values of these columns or attributes.KEY [default: drift.by]
    #[arg(long, value_delimiter = ',', value_name = "COL,...")]
    by: Vec<String>,
    #[command(flatten)]
    period: PeriodArgs,
}

pub(super) async fn run(context: &Context, args: Args) -> Result<()> {
    let report = check(context, &context.engine().await?, args.period.period()?, args.by).await?;
    let shown = report.series.iter().filter(|series| !args.firing || series.state == DriftState::Firing);
    output::print(context.format, output::records(shown))?;
    note(&summary(&report));
    Ok(())
}

pub(super) async fn check(context: &Context, engine: &Engine, period: Period, by: Vec<String>) -> Result<DriftReport> {
    let configured = context.config.drift.clone();
    let settings = if by.is_empty() { configured } else { DriftSettings { by, ..configured } };
    engine.check_dimensions(&settings.by).await?;
    let overrides = Decision::overrides(engine.lake()).await?;
    Ok(Monitor::default().check(engine, &settings, &overrides, period, sentence).await?)
}

pub(super) fn summary(report: &DriftReport) -> String {
    let count = |state| report.series.iter().filter(|series| series.state == state).count();
    let firing = count(DriftState::Firing);
    let ok = count(DriftState::Ok);
    let learning = count(DriftState::Learning);
    let advice = match (firing + ok, learning) {
        (0, 0) => " No closed task started before then; load traces with their times, or check --since and --until.",
        (0, _) => " A series is watched once it has a day of history and 200 tasks.",
        _ => "",
    };
    format!("As of {}: {firing} firing, {ok} ok, {learning} learning.{advice}", report.as_of)
}
