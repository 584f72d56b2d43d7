use anyhow::Result;
use serde_json::{Value, json};
use tracelake_model::figures::Records;
use tracelake_query::records;
use tracelake_query::{Engine, Job, JobRequest, Parameter};

use super::Context;
use super::cluster::ClusterArgs;
use crate::arguments::{PeriodArgs, pair};
use crate::output::{self, Format, for_people, line, note};
use crate::results::OutputArgs;

const BAR_WIDTH: f64 = 40.0;
const MOST_HISTOGRAMS: usize = 8;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  tracelake job success_rate --by release --param window=1h --param step=15m --since 24h
  tracelake job cost_distribution --by agent,task_type
  tracelake job my_analysis.sql --param threshold=0.5")]
pub(crate) struct Args {
    /// A job's name, or a .sql file; without one, the jobs are listed
    name: Option<String>,
    /// Group by these columns of `tasks`, or by attributes.KEY
    #[arg(long, value_delimiter = ',', value_name = "COL,...", requires = "name")]
    by: Vec<String>,
    /// A value for one of the job's parameters
    #[arg(long, value_parser = pair, value_name = "NAME=VALUE", requires = "name")]
    param: Vec<(String, String)>,
    /// Print the job's SQL, whose comments define its columns and parameters
    #[arg(long, requires = "name")]
    show: bool,
    #[command(flatten)]
    period: PeriodArgs,
    #[command(flatten)]
    destination: OutputArgs,
    #[command(flatten)]
    cluster: ClusterArgs,
}

pub(super) async fn run(context: &Context, args: Args) -> Result<()> {
    let folder = context.config.jobs.folder.as_deref();
    let Some(name) = args.name else { return list(&Job::all(folder)?, context.format) };
    let by = args.by.iter().map(|column| column.trim().to_owned()).collect();
    let request = JobRequest { period: args.period.period()?, by, parameters: args.param.into_iter().collect() };
    let job = Job::find(&name, folder)?;
    if args.show {
        return Ok(line(job.sql.replace('\t', "    ").replace('\r', "").trim_end())?);
    }
    let engine = args.cluster.engine(context).await?;
    if args.destination.output.is_some() {
        return args.destination.write(context.chosen_format, job.run(&engine, &request).await?).await.map(drop);
    }
    show(&engine, &job, &request, context.format).await
}

pub(super) async fn show(engine: &Engine, job: &Job, request: &JobRequest, format: Format) -> Result<()> {
    let records = records::collect(job.run(engine, request).await?).await?;
    if job.name == "cost_histogram" && format == Format::Table && !records.rows.is_empty() {
        return histograms(&records);
    }
    if output::print(format, records)? == 0 {
        let advice = if request.period == Default::default() {
            "Load traces with `tracelake ingest`"
        } else {
            "Widen --since and --until"
        };
        note(&format!(
            "No rows: no closed task has what this job needs. {advice}, see what the lake holds with `tracelake doctor`, or read the job with --show."
        ));
    } else if job.name == "cost_distribution" && format == Format::Table {
        let request = JobRequest { parameters: Default::default(), ..request.clone() };
        histograms(&records::collect(Job::find("cost_histogram", None)?.run(engine, &request).await?).await?)?;
    }
    Ok(())
}

fn list(jobs: &[Job], format: Format) -> Result<()> {
    let parameter = |parameter: &Parameter| {
        let unset = if parameter.is_required { ", required" } else { "" };
        let default = parameter.default.as_ref().map_or_else(|| unset.into(), |default| format!(" = {default}"));
        format!("{} ({}{default})", parameter.name, parameter.type_name)
    };
    let describe = |job: &Job| json!({ "name": job.name, "summary": job.summary, "parameters": job.parameters.iter().map(parameter).collect::<Vec<_>>().join(", ") });
    output::print(format, output::records(jobs.iter().map(describe)))?;
    Ok(())
}

/// The rows are the groups' columns, then a bin's bounds, tasks and total.
fn histograms(bins: &Records) -> Result<()> {
    let width = bins.columns.len().saturating_sub(4);
    let groups: Vec<_> = bins.rows.chunk_by(|a, b| a[..width] == b[..width]).collect();
    for group in groups.iter().take(MOST_HISTOGRAMS) {
        let names = bins.columns.iter().zip(&group[0][..width]).map(|(column, value)| {
            format!(", {column} {}", if value.is_null() { "unknown".into() } else { for_people(value) })
        });
        line(&format!("\nTasks by cost{}", names.collect::<String>()))?;
        let number = |bin: &[Value], index: usize| bin.get(width + index).and_then(Value::as_f64).unwrap_or(0.0);
        let tallest = group.iter().map(|bin| number(bin, 2)).fold(1.0, f64::max);
        for bin in *group {
            let bar = "█".repeat((BAR_WIDTH * number(bin, 2) / tallest).round() as usize);
            let range = format!("${} to ${}", number(bin, 0), number(bin, 1));
            let bar = if bar.is_empty() { "▏" } else { &bar };
            line(&format!("{range:>24} {bar} {}", number(bin, 2)))?;
        }
    }
    if groups.len() > MOST_HISTOGRAMS {
        note(&format!(
            "Drew {MOST_HISTOGRAMS} of {} groups; `job cost_histogram --format csv` has them all.",
            groups.len()
        ));
    }
    Ok(())
}
