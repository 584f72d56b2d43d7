use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context as _, Result};
use chrono_tz::Tz;
use tracelake_analyses::report::{self, ReportRequest};
use tracelake_render::table::to_csv;
use tracelake_render::{CostReport, sentence};

use super::Context;
use super::cluster::ClusterArgs;
use crate::Misuse;
use crate::arguments::zone;
use crate::output::{Format, note};

#[derive(clap::Args)]
#[command(
    after_help = "Without a week or a range, it covers the last whole week, or else the week of the newest task. It is printed as Markdown, unless --format or the output's extension (.html, .md, .json, .csv) says otherwise.

Examples:
  tracelake report --week 2026-W45 --timezone Europe/Berlin --output week.html
  tracelake report --since 2026-10-01 --until 2026-11-01 --format json
  tracelake report --month-to-date --by user_id"
)]
pub(crate) struct Args {
    /// An ISO week, such as 2026-W45
    #[arg(long, conflicts_with_all = ["since", "until"])]
    week: Option<String>,
    /// The start of a range: a time, a date in --timezone, or an age such as 7d
    #[arg(long, value_name = "WHEN")]
    since: Option<String>,
    /// The end of the range, which is not part of it [default: now]
    #[arg(long, value_name = "WHEN")]
    until: Option<String>,
    /// This month so far, or up to --until, against the same days of the month before
    #[arg(long, conflicts_with_all = ["week", "since"])]
    month_to_date: bool,
    /// Add a table, with a forecast, for each of these columns of `tasks` or attributes.KEY
    #[arg(long, value_delimiter = ',', value_name = "COL,...")]
    by: Vec<String>,
    /// Where days and weeks begin, such as America/New_York [default: UTC]
    #[arg(long, value_name = "TZ", value_parser = zone)]
    timezone: Option<Tz>,
    /// The file to write, if not standard output
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    cluster: ClusterArgs,
}

pub(super) async fn run(context: &Context, args: Args) -> Result<()> {
    let Args { week, since, until, month_to_date, by, timezone, output, cluster } = args;
    let format = Format::of_output(context.chosen_format, output.as_deref())?;
    let engine = cluster.engine(context).await?;
    let period = report::period(&engine, &ReportRequest { week, since, until, month_to_date, timezone }).await?;
    let (figures, coverage) = report::figures(&engine, period, &by, sentence).await?;
    let report = CostReport::new(figures, &coverage);
    let content = match format {
        Format::Html => report.to_html()?.into_bytes(),
        Format::Table | Format::Markdown => report.to_markdown().into_bytes(),
        Format::Json => format!("{:#}\n", serde_json::json!(report)).into_bytes(),
        Format::Jsonl => format!("{}\n", serde_json::json!(report)).into_bytes(),
        Format::Csv => to_csv(&report.to_records()),
        Format::Parquet => return Err(Misuse("a report is html, markdown, json or csv".into()).into()),
    };
    let Some(path) = output else { return Ok(std::io::stdout().write_all(&content)?) };
    std::fs::write(&path, content).with_context(|| format!("cannot write {}", path.display()))?;
    note(&format!("{}. {}", report.title, report.summary[0]));
    report.warnings.iter().for_each(|warning| note(&format!("warning: {warning}")));
    Ok(())
}
