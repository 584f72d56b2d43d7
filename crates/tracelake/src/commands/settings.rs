//! `init` and `config check`.

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use tracelake_server::Role;
use tracelake_store::{Lake, system_clock};

use super::{Context, serve};
use crate::Misuse;
use crate::arguments::KafkaArgs;
use crate::config::Config;
use crate::output::{line, note};

const USUAL_FILE: &str = "tracelake.toml";
const STARTER: &str = include_str!("../starter.toml");

#[derive(clap::Args)]
#[command(after_help = "Examples:
  tracelake init
  tracelake init /etc/tracelake/tracelake.toml")]
pub(crate) struct InitArgs {
    /// The file to create, or - for standard output [default: that of --config, or tracelake.toml]
    file: Option<PathBuf>,
}

#[derive(clap::Subcommand)]
pub(crate) enum ConfigAction {
    /// Check a configuration as `serve` would, SQL and secrets included, without touching a lake or the network
    #[command(after_help = "Examples:
  tracelake config check
  tracelake config check /etc/tracelake/tracelake.toml")]
    Check {
        /// The file to check [default: that of --config, or tracelake.toml]
        file: Option<PathBuf>,
    },
}

fn chosen(file: Option<PathBuf>, configured: Option<PathBuf>) -> PathBuf {
    file.or(configured).unwrap_or_else(|| USUAL_FILE.into())
}

pub(super) fn init(args: InitArgs, configured: Option<PathBuf>) -> Result<()> {
    let path = chosen(args.file, configured);
    if path == Path::new("-") {
        return Ok(line(STARTER.trim_end())?);
    }
    let shown = path.display();
    match std::fs::File::create_new(&path).and_then(|mut file| file.write_all(STARTER.as_bytes())) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            return Err(Misuse(format!("{shown} exists and was left as it is; name another file")).into());
        }
        written => written.with_context(|| format!("cannot write {shown}"))?,
    }
    note(&format!(
        "Wrote {shown}. Commands read it when given `--config {shown}`, or with TRACELAKE_CONFIG set to it."
    ));
    Ok(())
}

pub(super) async fn check(ConfigAction::Check { file }: ConfigAction, configured: Option<PathBuf>) -> Result<()> {
    let path = chosen(file, configured);
    let context = Context::new(Config::load(Some(&path))?, None, None);
    // The queries of rules and schedules are tried on an empty lake.
    let folder = tempfile::tempdir()?;
    let lake = Lake::open_or_create(&folder.path().to_string_lossy(), system_clock()).await?;
    let checked = async {
        KafkaArgs::default().settings(&context.config)?;
        serve::check_addresses(&context.config)?;
        serve::with_analyses(serve::service(&context, &Role::ALL, "", lake, None).await?, &context.config)?
            .check()
            .await
    };
    checked.await.map_err(|error| {
        let problem = crate::describe(&error);
        Misuse(format!(
            "in the configuration {}: {}",
            path.display(),
            problem.trim_start_matches("in the configuration: ")
        ))
    })?;
    note(&format!("{} is valid.", path.display()));
    Ok(())
}
