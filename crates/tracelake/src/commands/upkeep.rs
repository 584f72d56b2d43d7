//! `maintain`, `forget` and `verify`.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use serde_json::json;
use tracelake_analyses::trace::stored_id;
use tracelake_derive::{Affected, Forgetting, Level, Maintained, Subject};
use tracelake_store::{Duty, Lake, system_clock};

use super::Context;
use crate::output::{self, Format, counted, note};

/// For a server's running queries, before the files that they read are deleted.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
#[command(after_help = "It cannot be undone. Kafka, backups and a bucket's old versions keep their own copies.

Examples:
  tracelake forget --user user-17 --dry-run
  tracelake forget --trace 4bf92f3577b34da6a3ce929d0e0e4736")]
pub(crate) struct ForgetArgs {
    #[command(flatten)]
    subject: SubjectArgs,
    /// Count the rows, and remove nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct SubjectArgs {
    /// Every trace in which a span has this user_id
    #[arg(long, value_name = "ID", value_parser = id)]
    user: Option<String>,
    /// The trace with this trace_id
    #[arg(long, value_name = "ID", value_parser = id)]
    trace: Option<String>,
}

fn id(text: &str) -> Result<String, &'static str> {
    if text.trim().is_empty() { Err("the id is empty") } else { Ok(text.into()) }
}

fn listed(affected: &Affected) -> String {
    let parts = affected.0.iter().map(|(table, rows)| format!("{} of {table}", counted(*rows, "row")));
    parts.collect::<Vec<_>>().join(", ")
}

pub(super) async fn rebuild(context: &Context) -> Result<()> {
    let rebuilt = tracelake_derive::rebuild(
        &mut context.refresher(&context.open_lake_to_write().await?),
        &context.config.upkeep(),
    )
    .await?;
    note(&format!("Derived {} anew.", counted(rebuilt.tasks, "task")));
    Ok(())
}

pub(super) async fn maintain(context: &Context) -> Result<()> {
    let Maintained { merged_files, expired, deleted_objects } = tracelake_derive::maintain(
        &mut context.refresher(&context.open_lake_to_write().await?),
        &context.config.upkeep(),
    )
    .await?;
    if context.format != Format::Table {
        let row =
            json!({ "merged_files": merged_files, "deleted_objects": deleted_objects, "expired_rows": expired.0 });
        output::print(context.format, output::records([row]))?;
    }
    let expired = if expired.0.is_empty() { "Nothing expired".into() } else { format!("Expired {}", listed(&expired)) };
    let merged = counted(merged_files, "small file");
    let deleted = counted(deleted_objects, "old object");
    note(&format!("Merged {merged} and deleted {deleted}. {expired}."));
    Ok(())
}

pub(super) async fn forget(context: &Context, args: ForgetArgs) -> Result<()> {
    let subject = match args.subject {
        SubjectArgs { user: Some(user), .. } => Subject::User(user.into()),
        SubjectArgs { trace, .. } => Subject::Trace(stored_id(trace.unwrap_or_default().trim()).into()),
    };
    let mut lake = context.open_lake().await?;
    if !args.dry_run {
        // It rewrites files in this build's columns, and changes no rule.
        lake = Lake::open_or_create(context.location(), system_clock()).await?;
    }
    let is_attended = Duty::Refresh.is_taken(&lake).await?;
    let patience = (!args.dry_run).then_some(if is_attended { PATIENCE } else { Duration::ZERO });
    let affected = Forgetting::new(&lake, &context.refresh_settings()).forget(&subject, patience).await?;
    if !args.dry_run {
        tracelake_analyses::drift::forget_values(&lake).await?;
    }
    if context.format != Format::Table {
        let rows = affected.0.iter().map(|(table, rows)| json!({ "table": table, "rows": rows }));
        output::print(context.format, output::records(rows))?;
    }
    note(&match (affected.0.is_empty(), args.dry_run) {
        (true, _) => "No table has a row with that id; ids are matched exactly.".into(),
        (false, true) => format!("This would forget {}. Nothing was removed.", listed(&affected)),
        (false, false) => format!("Forgot {}, and deleted the files that held them.", listed(&affected)),
    });
    Ok(())
}

pub(super) async fn verify(context: &Context) -> Result<ExitCode> {
    let findings = tracelake_derive::verify(&mut context.refresher(&context.open_lake().await?)).await?;
    output::print(context.format, output::records(&findings))?;
    let problems = findings.iter().filter(|finding| finding.level == Level::Problem).count() as u64;
    note(&if problems == 0 { "The lake is sound.".into() } else { format!("Found {}.", counted(problems, "problem")) });
    Ok(if problems == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
