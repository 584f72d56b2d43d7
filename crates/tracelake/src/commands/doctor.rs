use anyhow::Result;
use tracelake_query::records;
use tracelake_query::{Job, JobRequest};

use super::Context;
use crate::arguments::PeriodArgs;
use crate::output::{self, Format, for_people, line, note};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  tracelake doctor
  tracelake doctor --since 24h")]
pub(crate) struct Args {
    #[command(flatten)]
    period: PeriodArgs,
}

pub(super) async fn run(context: &Context, args: Args) -> Result<()> {
    let request = JobRequest { period: args.period.period()?, ..JobRequest::default() };
    let findings = records::collect(Job::find("doctor", None)?.run(&context.engine().await?, &request).await?).await?;
    if findings.rows.is_empty() {
        note("There is nothing to examine. Load traces with `tracelake ingest`, or widen --since and --until.");
    }
    if context.format != Format::Table {
        output::print(context.format, findings)?;
        return Ok(());
    }
    let mut findings: Vec<_> = findings.objects().collect();
    if !findings.is_empty() {
        line(&format!("{}\n", tracelake_render::rank_by_harm(&mut findings)?))?;
    }
    for alike in findings.chunk_by(|a, b| a["finding"] == b["finding"]) {
        line(&format!("{}: {}", for_people(&alike[0]["level"]), for_people(&alike[0]["finding"]).replace('_', " ")))?;
        for (index, finding) in alike.iter().enumerate() {
            let share = 100.0 * finding["share"].as_f64().unwrap_or(0.0);
            line(
                format!("  {:>9} {share:>5.1}%  {}", for_people(&finding["count"]), for_people(&finding["subject"]))
                    .trim_end(),
            )?;
            if !finding["fix"].is_null() && alike.get(index + 1).is_none_or(|next| next["fix"] != finding["fix"]) {
                line(&format!("  {}", for_people(&finding["fix"])))?;
            }
        }
        line("")?;
    }
    if !findings.is_empty() && findings.iter().all(|finding| finding["level"] != "warning") {
        line("No warnings.")?;
    }
    Ok(())
}
