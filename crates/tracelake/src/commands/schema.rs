use anyhow::Result;
use include_dir::{Dir, include_dir};

use crate::Misuse;
use crate::output::line;

static SCHEMAS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/schemas");

#[derive(clap::Args)]
#[command(after_help = "Examples:
  tracelake schema record > record.schema.json
  tracelake schema tasks")]
pub(crate) struct Args {
    /// A table, or `record` for the JSON Schema of a flat record; without one, the names are listed
    name: Option<String>,
}

pub(super) fn run(args: Args) -> Result<()> {
    let mut schemas: Vec<_> = SCHEMAS
        .files()
        .filter_map(|file| Some((file.path().to_str()?.split('.').next()?, file.contents_utf8()?)))
        .collect();
    schemas.sort_unstable();
    let names: Vec<_> = schemas.iter().map(|(name, _)| *name).collect();
    let Some(wanted) = args.name else { return Ok(line(&names.join("\n"))?) };
    let unknown = || Misuse(format!("there is no schema `{wanted}`; choose from {}", names.join(", ")));
    let (_, schema) = schemas.iter().find(|(name, _)| *name == wanted).ok_or_else(unknown)?;
    Ok(line(schema.trim_end())?)
}
