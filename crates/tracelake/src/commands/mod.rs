pub(crate) mod alerts;
mod budgets;
pub(crate) mod canary;
pub(crate) mod cluster;
pub(crate) mod completions;
mod context;
pub(crate) mod demo;
pub(crate) mod doctor;
pub(crate) mod drift;
pub(crate) mod erase;
pub(crate) mod explain;
pub(crate) mod generate;
pub(crate) mod ingest;
pub(crate) mod job;
pub(crate) mod judge;
mod live_demo;
mod mcp;
pub(crate) mod prices;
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

pub(crate) use self::context::Context;
use crate::cli::{Cli, Command};
use crate::config::Config;

pub(crate) async fn run(cli: Cli) -> Result<ExitCode> {
    let Cli { command, lake, config, format } = cli;
    // Loaded only by the commands that use it, since `init` is given a file that does not exist yet.
    let unbound = || anyhow::Ok(Context::new(Config::load(config.as_deref())?, lake.clone(), format));
    let context = async || unbound()?.with_lakes_rules().await;
    match command {
        Command::Ingest(args) => return ingest::run(&context().await?, args).await,
        Command::Canary(args) => return canary::run(&context().await?, args).await,
        Command::Judge(args) => return judge::run(&context().await?, args).await,
        Command::Verify => return upkeep::verify(&context().await?).await,
        Command::Maintain => upkeep::maintain(&context().await?).await?,
        Command::Forget(args) => erase::forget(&context().await?, args).await?,
        Command::Mask(args) => erase::mask(&context().await?, args).await?,
        Command::Repair(args) => erase::repair(&context().await?, args).await?,
        Command::Alerts(args) => alerts::run(&context().await?, args).await?,
        Command::Report(args) => report::run(&context().await?, args).await?,
        Command::Mcp => mcp::run(&context().await?).await?,
        Command::Budgets => budgets::run(&context().await?).await?,
        Command::Demo(args) => demo::run(&unbound()?, args).await?,
        Command::Serve(args) => serve::run(context().await?, args).await?,
        Command::Sql(args) => sql::run(&context().await?, args).await?,
        Command::Job(args) => job::run(&context().await?, args).await?,
        Command::Drift(args) => drift::run(&context().await?, args).await?,
        Command::Explain(args) => explain::run(&context().await?, args).await?,
        Command::Trace(args) => trace::run(&context().await?, args).await?,
        Command::Doctor(args) => doctor::run(&context().await?, args).await?,
        Command::Generate(args) => generate::run(&unbound()?, &args)?,
        Command::Prices(action) => prices::run(context().await?, action).await?,
        Command::Rebuild => upkeep::rebuild(&context().await?).await?,
        Command::Cluster(args) => cluster::run(&unbound()?, args).await?,
        Command::Init(args) => settings::init(args, config)?,
        Command::Config(action) => settings::check(action, config).await?,
        Command::Schema(args) => schema::run(args)?,
        Command::Completions(args) => completions::run(&args)?,
        Command::SqlWorker => unreachable!("`main` starts a worker, which makes its own runtime"),
    }
    Ok(ExitCode::SUCCESS)
}
