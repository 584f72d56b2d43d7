use anyhow::Result;
use chrono_tz::Tz;
use serde_json::json;
use tracelake_analyses::explain::{ExplainRequest, explain};
use tracelake_model::figures::Explanation;
use tracelake_render::{meaning_of_success, sentence};

use super::Context;
use crate::arguments::zone;
use crate::output::{self, Format, line, note};

#[derive(clap::Args)]
#[command(
    after_help = "It compares a period with the one before it, or a candidate with its baseline. Without either, it compares the last seven days of tasks with the seven before.

Examples:
  tracelake explain --metric spend --week 2026-W45
  tracelake explain --since 24h --where task_type=refund
  tracelake explain --metric latency --baseline v42 --candidate v43"
)]
pub(crate) struct Args {
    /// success_rate, spend, cost_per_task, cost_per_success, latency, reasoning_ratio, runaway_rate, abandoned_rate,
    /// score:NAME, penalty:NAME, tool:NAME, error:TYPE, or a number in `tasks` [default: success_rate]
    #[arg(long)]
    metric: Option<String>,
    /// An ISO week, such as 2026-W45
    #[arg(long, conflicts_with_all = ["since", "until"])]
    week: Option<String>,
    /// The start of the period: a time, a date in --timezone, or an age such as 24h
    #[arg(long, value_name = "WHEN")]
    since: Option<String>,
    /// Its end [default: the newest task]
    #[arg(long, value_name = "WHEN")]
    until: Option<String>,
    /// The start of the period to compare with [default: the one just before]
    #[arg(long, value_name = "WHEN")]
    baseline_since: Option<String>,
    /// Its end [default: --since]
    #[arg(long, value_name = "WHEN", requires = "baseline_since")]
    baseline_until: Option<String>,
    /// Where days and weeks begin [default: UTC]
    #[arg(long, value_name = "TZ", value_parser = zone)]
    timezone: Option<Tz>,
    /// The arm to compare with
    #[arg(long, requires = "candidate")]
    baseline: Option<String>,
    /// The arm to explain
    #[arg(long, requires = "baseline")]
    candidate: Option<String>,
    /// The dimension that names the arms [default: release]
    #[arg(long, value_name = "COL", requires = "baseline")]
    column: Option<String>,
    /// Only this agent's tasks
    #[arg(long)]
    agent: Option<String>,
    /// Only the tasks that have this value in a column, or in attributes.KEY
    #[arg(long = "where", value_name = "DIMENSION=VALUE")]
    conditions: Vec<String>,
}

pub(super) async fn run(context: &Context, args: Args) -> Result<()> {
    let Args {
        metric,
        week,
        since,
        until,
        baseline_since,
        baseline_until,
        timezone,
        baseline,
        candidate,
        column,
        agent,
        conditions,
    } = args;
    let request = ExplainRequest {
        metric,
        week,
        since,
        until,
        baseline_since,
        baseline_until,
        timezone,
        baseline,
        candidate,
        column,
        agent,
        conditions,
    };
    let explanation = explain(&context.engine().await?, &request, sentence).await?;
    match context.format {
        Format::Json | Format::Jsonl => line(&json!(explanation).to_string())?,
        Format::Table | Format::Markdown => {
            show(&explanation)?;
            if let Some(basis) = &explanation.basis {
                line(&format!("\nSuccess here is: {} (basis {basis}).", meaning_of_success(basis)))?;
            }
        }
        format => {
            output::print(format, output::records(&explanation.findings))?;
            note(&explanation.summary);
        }
    }
    Ok(())
}

pub(super) fn show(explanation: &Explanation) -> Result<()> {
    line(&explanation.summary)?;
    for (finding, number) in explanation.findings.iter().zip(1..) {
        line(&format!("\n{number}. {}", finding.sentence))?;
        if !finding.examples.is_empty() {
            line(&format!("   Examples: {}", finding.examples.join(" ")))?;
        }
        line(&format!("   {}", finding.sql))?;
    }
    if explanation.is_sampled {
        line("\nThere were too many tasks to read them all, so these figures are estimated from a sample.")?;
    }
    Ok(())
}
