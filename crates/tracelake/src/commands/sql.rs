use std::io::{IsTerminal, Read};

use anyhow::Result;

use super::cluster::ClusterArgs;
use super::{Context, prompt};
use crate::arguments::PeriodArgs;
use crate::output::note;
use crate::results::OutputArgs;

#[derive(clap::Args)]
#[command(
    after_help = "`SELECT * FROM columns` describes the tables. --since and --until narrow tasks, calls, spans, scores and rejects.

Examples:
  tracelake sql \"SELECT model, sum(cost_usd) FROM calls GROUP BY model\"
  tracelake sql \"SELECT * FROM tasks\" --since 7d --output tasks.parquet"
)]
pub(crate) struct Args {
    /// Without one, queries are read from a prompt or from standard input
    // A query may open with a comment.
    #[arg(allow_hyphen_values = true)]
    query: Option<String>,
    #[command(flatten)]
    period: PeriodArgs,
    #[command(flatten)]
    destination: OutputArgs,
    #[command(flatten)]
    cluster: ClusterArgs,
}

pub(super) async fn run(context: &Context, args: Args) -> Result<()> {
    let period = args.period.period()?;
    let engine = args.cluster.engine(context).await?;
    let query = match args.query {
        Some(query) => query,
        None if std::io::stdin().is_terminal() && args.destination.output.is_none() => {
            return prompt::run(&engine, period, context.format).await;
        }
        None => {
            let mut query = String::new();
            std::io::stdin().read_to_string(&mut query)?;
            query
        }
    };
    if args.destination.write(context.chosen_format, engine.sql(&query, period).await?).await? == 0 {
        note("No rows. Check the query's filters, or see what the lake holds with `tracelake doctor`.");
    }
    Ok(())
}
