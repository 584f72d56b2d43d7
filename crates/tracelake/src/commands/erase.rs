//! `forget`, `mask` and `repair`, which change what is stored for good.

use anyhow::Result;
use serde_json::json;
use tracelake_derive::{Affected, Eraser};
use tracelake_model::AuditAction;
use tracelake_server::{ForgetRequest, forget_everywhere};
use tracelake_store::{Lake, system_clock};

use super::Context;
use super::upkeep::listed;
use crate::Misuse;
use crate::output::{self, Format, counted, note};

#[derive(clap::Args)]
#[command(
    after_help = "Each flag may be repeated, and a trace that meets any of them is forgotten. It cannot be undone. Kafka, backups and a bucket's old versions keep their own copies.

Examples:
  tracelake forget --user user-17 --user user-18 --dry-run
  tracelake forget --where attributes.customer=acme --keep-spend
  tracelake forget --trace 4bf92f3577b34da6a3ce929d0e0e4736"
)]
pub(crate) struct ForgetArgs {
    #[command(flatten)]
    subject: SubjectArgs,
    /// Keep the traces' figures, without their text, attributes, users and sessions
    #[arg(long)]
    keep_spend: bool,
    #[command(flatten)]
    trial: DryRun,
}

#[derive(clap::Args)]
#[group(required = true)]
struct SubjectArgs {
    /// Every trace in which a span has this user_id
    #[arg(long, value_name = "ID")]
    user: Vec<String>,
    /// Every trace in which a span has this session_id
    #[arg(long, value_name = "ID")]
    session: Vec<String>,
    /// The trace with this trace_id
    #[arg(long, value_name = "ID")]
    trace: Vec<String>,
    /// Every trace in which a span has this value
    #[arg(long = "where", value_name = "DIMENSION=VALUE")]
    conditions: Vec<String>,
}

#[derive(clap::Args)]
pub(crate) struct DryRun {
    /// Count what it would change, and change nothing
    #[arg(long)]
    dry_run: bool,
}

/// They rewrite files in this build's columns, and change no rule.
async fn open(context: &Context, is_dry_run: bool) -> Result<Lake> {
    let lake = context.open_lake().await?;
    Ok(if is_dry_run { lake } else { Lake::open_or_create(context.location(), system_clock()).await? })
}

fn print(context: &Context, affected: &Affected) -> Result<()> {
    if context.format != Format::Table {
        let rows = affected.0.iter().map(|(table, rows)| json!({ "table": table, "rows": rows }));
        output::print(context.format, output::records(rows))?;
    }
    Ok(())
}

pub(super) async fn forget(context: &Context, args: ForgetArgs) -> Result<()> {
    let ForgetArgs { subject, keep_spend, trial: DryRun { dry_run } } = args;
    let SubjectArgs { user: users, session: sessions, trace: traces, conditions } = subject;
    let forgetting =
        ForgetRequest { users, sessions, traces, conditions, keep_spend, dry_run }.check().map_err(Misuse)?;
    let lake = open(context, dry_run).await?;
    let affected = forget_everywhere(&lake, &context.refresh_settings(), &forgetting).await?;
    if !dry_run {
        context.audit(&lake, AuditAction::Forget, &forgetting.subject.outline()).await?;
    }
    print(context, &affected)?;
    let what = format!("{}{}", if keep_spend { "all but the figures in " } else { "" }, listed(&affected));
    note(&match (affected.0.is_empty(), dry_run) {
        (true, _) => "No table has a row with that id; ids are matched exactly.".into(),
        (false, true) => format!("This would forget {what}. Nothing was removed."),
        (false, false) => format!("Forgot {what}, and deleted the files that held them."),
    });
    Ok(())
}

pub(super) async fn mask(context: &Context, DryRun { dry_run }: DryRun) -> Result<()> {
    let lake = if dry_run { context.open_lake().await? } else { context.open_lake_to_write().await? };
    let masker = if dry_run { context.config.ingest.mask.clone() } else { context.ingest_settings(&lake).await?.mask };
    let affected = Eraser::new(&lake, &context.refresh_settings()).mask(&masker, dry_run).await?;
    if !dry_run {
        tracelake_analyses::drift::forget_values(&lake).await?;
        context.audit(&lake, AuditAction::Mask, &listed(&affected)).await?;
    }
    print(context, &affected)?;
    note(&match (affected.0.is_empty(), dry_run) {
        (true, _) => "No table holds anything to mask.".into(),
        (false, true) => format!("This would mask {}. Nothing was changed.", listed(&affected)),
        (false, false) => format!("Masked {}, and deleted the files that held them.", listed(&affected)),
    });
    Ok(())
}

pub(super) async fn repair(context: &Context, DryRun { dry_run }: DryRun) -> Result<()> {
    let lake = open(context, dry_run).await?;
    let losses = Eraser::new(&lake, &context.refresh_settings()).repair(dry_run).await?;
    output::print(context.format, output::records(&losses))?;
    let files = counted(losses.len() as u64, "file");
    if losses.is_empty() {
        note("No file needs to be set aside. For those of `tasks` and `calls`, run `tracelake rebuild`.");
    } else if dry_run {
        note(&format!("This would set {files} aside. Nothing was changed."));
    } else {
        context.audit(&lake, AuditAction::Repair, &json!(losses).to_string()).await?;
        tracelake_derive::catch_up(&mut context.refresher(&lake), &context.config.upkeep()).await?;
        note(&format!("Set {files} aside. The table `rejects` records the loss."));
    }
    Ok(())
}
