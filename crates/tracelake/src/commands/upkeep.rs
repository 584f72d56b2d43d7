//! `maintain`, `rebuild` and `verify`.

use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;
use tracelake_derive::{Affected, Level, Maintained};

use super::Context;
use crate::output::{self, Format, counted, note};

pub(super) fn listed(affected: &Affected) -> String {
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

pub(super) async fn verify(context: &Context) -> Result<ExitCode> {
    let findings = tracelake_derive::verify(&mut context.refresher(&context.open_lake().await?)).await?;
    output::print(context.format, output::records(&findings))?;
    let problems = findings.iter().filter(|finding| finding.level == Level::Problem).count() as u64;
    note(&if problems == 0 { "The lake is sound.".into() } else { format!("Found {}.", counted(problems, "problem")) });
    Ok(if problems == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
