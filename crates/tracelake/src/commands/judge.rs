use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;
use tracelake_analyses::judging::Reach;
use tracelake_query::Engine;
use tracelake_server::{Halt, JudgeRunner, Progress};
use tracelake_store::WAITING_INTERVAL;

use super::Context;
use super::ingest::refresh;
use super::serve::stop_on_signal;
use crate::Misuse;
use crate::arguments::PeriodArgs;
use crate::output::{self, counted, note};

/// With the waits between them, this many take about half a minute.
const MOST_FAILURES: u32 = 6;
const LONGEST_WAIT: Duration = Duration::from_secs(600);

#[derive(clap::Args)]
#[command(
    after_help = "Each [[judge]] of the configuration scores the tasks that it has drawn and not yet judged. `serve` does the same for new tasks.
Exits 1 if a judge has stopped.

Examples:
  tracelake judge --config tracelake.toml --since 7d --dry-run
  tracelake judge --config tracelake.toml --since 7d"
)]
pub(crate) struct Args {
    /// Send nothing; say how many tasks are due and what they would cost
    #[arg(long)]
    dry_run: bool,
    /// Only the judge that gives this score
    #[arg(long)]
    name: Option<String>,
    #[command(flatten)]
    period: PeriodArgs,
}

pub(super) async fn run(context: &Context, args: Args) -> Result<ExitCode> {
    let mut judges = context.config.judges(!args.dry_run)?;
    judges.retain(|judge| args.name.as_ref().is_none_or(|name| *name == judge.draw.name));
    if judges.is_empty() {
        let named = args.name.map(|name| format!(" named {name}")).unwrap_or_default();
        return Err(Misuse(format!(
            "the configuration has no [[judge]]{named}; add one, and give the file with --config"
        ))
        .into());
    }
    let reach = Reach::Past(args.period.period()?);
    let mut rows = Vec::new();
    if args.dry_run {
        let engine = context.engine().await?;
        for judge in judges {
            judge.check(&engine).await?;
            let mut runner = JudgeRunner::new(&engine, judge);
            let Progress { left, no_text, usd, .. } = runner.estimate(reach).await?;
            rows.push(row(&runner, left, json!({ "no_text": no_text, "estimated_usd": usd })));
        }
        output::print(context.format, output::records(rows))?;
        return Ok(ExitCode::SUCCESS);
    }

    let lake = context.open_lake_to_write().await?;
    refresh(context, &lake).await?;
    let engine = Engine::new(&lake, context.config.rules())?;
    let stop = stop_on_signal()?;
    let mut code = ExitCode::SUCCESS;
    for judge in judges {
        let mut runner = JudgeRunner::new(&engine, judge);
        if let Some(why) = judge_all(&mut runner, reach, &stop).await? {
            let title = runner.judge.title();
            note(&output::inert(&format!(
                "error: the judge {title} has stopped: {why}; check its url, model and api_key, or its condition"
            )));
            code = ExitCode::FAILURE;
        }
        rows.push(row(&runner, runner.progress.tasks(), json!(runner.progress)));
    }
    refresh(context, &lake).await?;
    output::print(context.format, output::records(rows))?;
    Ok(code)
}

fn row(runner: &JudgeRunner, tasks: u64, figures: Value) -> Value {
    let model = &runner.judge.draw.model;
    if let Some(model) =
        model.as_ref().filter(|_| figures.as_object().into_iter().flatten().any(|(_, usd)| usd.is_null()))
    {
        note(&format!(
            "warning: the cost of {model} is unknown, so a guess counts against max_usd_per_day; add a [[price]] for it"
        ));
    }
    let mut row = json!({ "judge": runner.judge.title(), "model": model, "tasks": tasks });
    for (name, figure) in figures.as_object().into_iter().flatten() {
        row[name] = figure.clone();
    }
    row
}

/// Gives the reason, if the judge had to stop.
async fn judge_all(runner: &mut JudgeRunner, reach: Reach, stop: &CancellationToken) -> Result<Option<String>> {
    let title = runner.judge.title();
    while !stop.is_cancelled() {
        let judged_before = runner.progress.tasks();
        let wait = match runner.round(reach, stop).await? {
            Halt::Done => break,
            Halt::More => Duration::ZERO,
            Halt::Elsewhere => WAITING_INTERVAL,
            Halt::Capped => {
                let left = counted(runner.progress.left, "task");
                note(&format!(
                    "The judge {title} has reached max_usd_per_day with {left} left; raise it, or run again tomorrow."
                ));
                break;
            }
            Halt::Paused(wait, why) if runner.failures_in_a_row < MOST_FAILURES && wait <= LONGEST_WAIT => {
                note(&output::inert(&format!("The judge {title} waits {} s: {why}", wait.as_secs())));
                wait
            }
            Halt::Paused(_, why) | Halt::Stopped(why) => return Ok(Some(why)),
        };
        if runner.progress.tasks() > judged_before && runner.progress.left > 0 {
            note(&format!("The judge {title} has {} left.", counted(runner.progress.left, "task")));
        }
        stop.run_until_cancelled(tokio::time::sleep(wait)).await;
    }
    Ok(None)
}
