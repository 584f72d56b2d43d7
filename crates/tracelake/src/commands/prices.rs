use anyhow::Result;
use tracelake_derive::catch_up;

use super::Context;
use crate::catalogue;
use crate::output::{counted, note};

#[derive(clap::Subcommand)]
pub(crate) enum Action {
    /// Store a newer price catalogue in the lake, and price its history again
    #[command(after_help = "Examples:
  tracelake prices update
  tracelake prices update data.json")]
    Update {
        /// The data.json of genai-prices [default: prices.url, or that project's own feed]
        #[arg(value_name = "FILE_OR_URL")]
        source: Option<String>,
    },
}

pub(super) async fn run(mut context: Context, Action::Update { source }: Action) -> Result<()> {
    let lake = context.open_or_create_lake().await?;
    let catalogue = catalogue::update(&lake, source.as_ref().unwrap_or(&context.config.prices.url)).await?;
    note(&format!("The price catalogue is now {catalogue}, with {}.", counted(catalogue.models() as u64, "model")));
    context.config.catalogue = catalogue;
    note(&match catch_up(&mut context.refresher(&lake), &context.config.upkeep()).await? {
        Some(refreshed) => format!("Priced {} again.", counted(refreshed.tasks, "task")),
        None => "A running server is pricing the tasks again.".into(),
    });
    Ok(())
}
