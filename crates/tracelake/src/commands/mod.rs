pub(crate) mod alerts;
mod budgets;
pub(crate) mod canary;
pub(crate) mod demo;
pub(crate) mod doctor;
pub(crate) mod drift;
pub(crate) mod generate;
pub(crate) mod ingest;
pub(crate) mod job;
mod live_demo;
mod prompt;
pub(crate) mod report;
pub(crate) mod serve;
pub(crate) mod sql;
pub(crate) mod trace;
pub(crate) mod upkeep;

use std::process::ExitCode;

use anyhow::Result;
use tracelake_analytics::Engine;
use tracelake_lake::{Lake, Refresher, system_clock};

use crate::cli::{Cli, Command};
use crate::config::Config;
use crate::output::{Format, counted, note};

const DEFAULT_LAKE: &str = "lake";

/// What every command is given.
pub(crate) struct Context {
    location: Option<String>,
    pub(crate) config: Config,
    pub(crate) format: Format,
    /// `None` without `--format`.
    chosen_format: Option<Format>,
}

pub(crate) async fn run(cli: Cli) -> Result<ExitCode> {
    let context = &Context {
        config: Config::load(cli.config.as_deref())?,
        location: cli.lake,
        format: cli.format.unwrap_or_default(),
        chosen_format: cli.format,
    };
    match cli.command {
        Command::Ingest(args) => return ingest::run(context, args).await,
        Command::Canary(args) => return canary::run(context, args).await,
        Command::Verify => return upkeep::verify(context).await,
        Command::Maintain => upkeep::maintain(context).await?,
        Command::Forget(args) => upkeep::forget(context, args).await?,
        Command::Alerts(args) => alerts::run(context, args).await?,
        Command::Report(args) => report::run(context, args).await?,
        Command::Budgets => budgets::run(context).await?,
        Command::Demo(args) => demo::run(context, args).await?,
        Command::Serve(args) => serve::run(context, args).await?,
        Command::Sql(args) => sql::run(context, args).await?,
        Command::Job(args) => job::run(context, args).await?,
        Command::Drift(args) => drift::run(context, args).await?,
        Command::Trace(args) => trace::run(context, args).await?,
        Command::Doctor(args) => doctor::run(context, args).await?,
        Command::Generate(args) => generate::run(context, &args)?,
        Command::SqlWorker => {}
        Command::Rebuild => {
            let rebuilt = context.refresher(&context.open_lake().await?).rebuild().await?;
            note(&format!("Derived {} anew.", counted(rebuilt.tasks, "task")));
        }
    }
    Ok(ExitCode::SUCCESS)
}

impl Context {
    fn location(&self) -> &str {
        self.location.as_deref().unwrap_or(DEFAULT_LAKE)
    }

    async fn open_lake(&self) -> Result<Lake> {
        Ok(Lake::open(self.location(), system_clock()).await?)
    }

    async fn open_or_create_lake(&self) -> Result<Lake> {
        Ok(Lake::open_or_create(self.location(), system_clock()).await?)
    }

    fn refresher(&self, lake: &Lake) -> Refresher {
        Refresher::new(lake, self.config.rules(), self.config.refresh())
    }

    /// Opens the lake for queries, and says so if their answers would be out of date.
    async fn engine(&self) -> Result<Engine> {
        let (lake, rules) = (self.open_lake().await?, self.config.rules());
        let freshness = lake.freshness(&rules).await?;
        if freshness.unread_since.is_some() && !freshness.is_attended {
            note(
                "warning: some stored spans or scores are not yet in `tasks`, and no server is adding them; run `tracelake maintain`",
            );
        }
        if !freshness.follows_rules {
            note(
                "warning: `tasks` was derived under other prices or settings than these; pass the same --config, or apply these with `tracelake rebuild`",
            );
        }
        Ok(Engine::new(&lake, rules)?)
    }
}
