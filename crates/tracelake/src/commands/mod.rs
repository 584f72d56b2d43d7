pub(crate) mod alerts;
mod budgets;
pub(crate) mod canary;
pub(crate) mod cluster;
pub(crate) mod completions;
pub(crate) mod demo;
pub(crate) mod doctor;
pub(crate) mod drift;
pub(crate) mod generate;
pub(crate) mod ingest;
pub(crate) mod job;
mod live_demo;
mod prompt;
pub(crate) mod report;
pub(crate) mod schema;
pub(crate) mod serve;
pub(crate) mod settings;
pub(crate) mod sql;
pub(crate) mod trace;
pub(crate) mod upkeep;

use std::process::ExitCode;

use anyhow::Result;
use tracelake_derive::{Freshness, Refresher};
use tracelake_query::Engine;
use tracelake_store::{Lake, system_clock};

use crate::cli::{Cli, Command};
use crate::config::Config;
use crate::output::{Format, note};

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
    let Cli { command, lake, config, format } = cli;
    // Loaded only by the commands that use it, since `init` is given a file that does not exist yet.
    let context = || anyhow::Ok(Context::new(Config::load(config.as_deref())?, lake.clone(), format));
    match command {
        Command::Ingest(args) => return ingest::run(&context()?, args).await,
        Command::Canary(args) => return canary::run(&context()?, args).await,
        Command::Verify => return upkeep::verify(&context()?).await,
        Command::Maintain => upkeep::maintain(&context()?).await?,
        Command::Forget(args) => upkeep::forget(&context()?, args).await?,
        Command::Alerts(args) => alerts::run(&context()?, args).await?,
        Command::Report(args) => report::run(&context()?, args).await?,
        Command::Budgets => budgets::run(&context()?).await?,
        Command::Demo(args) => demo::run(&context()?, args).await?,
        Command::Serve(args) => serve::run(&context()?, args).await?,
        Command::Sql(args) => sql::run(&context()?, args).await?,
        Command::Job(args) => job::run(&context()?, args).await?,
        Command::Drift(args) => drift::run(&context()?, args).await?,
        Command::Trace(args) => trace::run(&context()?, args).await?,
        Command::Doctor(args) => doctor::run(&context()?, args).await?,
        Command::Generate(args) => generate::run(&context()?, &args)?,
        Command::Rebuild => upkeep::rebuild(&context()?).await?,
        Command::Cluster(args) => cluster::run(&context()?, args).await?,
        Command::Init(args) => settings::init(args, config)?,
        Command::Config(action) => settings::check(action, config).await?,
        Command::Schema(args) => schema::run(args)?,
        Command::Completions(args) => completions::run(&args)?,
        Command::SqlWorker => unreachable!("`main` starts a worker, which makes its own runtime"),
    }
    Ok(ExitCode::SUCCESS)
}

impl Context {
    fn new(config: Config, location: Option<String>, chosen_format: Option<Format>) -> Self {
        Self { location, config, format: chosen_format.unwrap_or_default(), chosen_format }
    }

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
        let lake = self.open_lake().await?;
        let rules = self.config.rules();
        let freshness = Freshness::of(&lake, &rules).await?;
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
