use std::io::Write;

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;

use crate::cli::Cli;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  tracelake completions bash > ~/.local/share/bash-completion/completions/tracelake
  tracelake completions fish > ~/.config/fish/completions/tracelake.fish")]
pub(crate) struct Args {
    /// The shell to write it for
    shell: Shell,
}

pub(super) fn run(args: &Args) -> Result<()> {
    // The generator offers hidden commands too, and panics on a closed pipe.
    let all = Cli::command();
    let shown = all.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    let mut offered =
        clap::Command::new("tracelake").version(env!("CARGO_PKG_VERSION")).args(all.get_arguments()).subcommands(shown);
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut offered, "tracelake", &mut script);
    Ok(std::io::stdout().write_all(&script)?)
}
