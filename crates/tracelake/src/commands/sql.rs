use std::io::{IsTerminal, Read};

use anyhow::Result;
use futures::TryStreamExt;
use rustyline::error::ReadlineError;
use tracelake_analytics::{AnalyticsError, Engine, Period, Records, json_rows};

use super::Context;
use crate::arguments::PeriodArgs;
use crate::output::{Format, Printer, note};

#[derive(clap::Args)]
#[command(
    after_help = "The tables are tasks, calls, spans, scores, rejects, prices, alerts and verdicts. --since and --until narrow tasks and calls.

Example:
  tracelake sql \"SELECT model, sum(cost_usd) FROM calls GROUP BY model\""
)]
pub(crate) struct Args {
    /// Without one, queries are read from a prompt or from standard input
    query: Option<String>,
    #[command(flatten)]
    period: PeriodArgs,
}

pub(super) async fn run(context: &Context, args: Args) -> Result<()> {
    let (period, engine) = (args.period.period()?, context.engine().await?);
    let query = match args.query {
        Some(query) => query,
        None if std::io::stdin().is_terminal() => return prompt(&engine, period, context.format).await,
        None => {
            let mut query = String::new();
            std::io::stdin().read_to_string(&mut query)?;
            query
        }
    };
    execute(&engine, &query, period, context.format).await
}

async fn execute(engine: &Engine, query: &str, period: Period, format: Format) -> Result<()> {
    let mut batches = engine.sql(query, period).await?;
    let mut printer = Printer::new(format, Records::columns_of(&batches))?;
    while let Some(batch) = batches.try_next().await.map_err(AnalyticsError::from)? {
        json_rows(&batch)?.into_iter().try_for_each(|row| printer.row(row))?;
    }
    if printer.finish()? == 0 {
        note("No rows. Check the query's filters, or see what the lake holds with `tracelake doctor`.");
    }
    Ok(())
}

async fn prompt(engine: &Engine, period: Period, format: Format) -> Result<()> {
    note("End a query with ; and leave with Ctrl-D. Try SHOW TABLES; or DESCRIBE tasks;");
    let (mut editor, mut query) = (rustyline::DefaultEditor::new()?, String::new());
    loop {
        match editor.readline(if query.is_empty() { "tracelake> " } else { "        -> " }) {
            Ok(line) if query.is_empty() && ["exit", "quit", "\\q"].contains(&line.trim().trim_end_matches(';')) => {
                return Ok(());
            }
            Ok(line) if line.trim().is_empty() => {}
            Ok(line) => query += &format!("{line}\n"),
            Err(ReadlineError::Interrupted) => query.clear(),
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(error.into()),
        }
        if query.trim_end().ends_with(';') {
            editor.add_history_entry(query.trim_end())?;
            if let Err(error) = execute(engine, &std::mem::take(&mut query), period, format).await {
                note(&format!("error: {error}"));
            }
        }
    }
}
