//! Checks a lake without changing it, beside whatever else is running.

mod derived;
mod finding;

use tracelake_model::Reject;
use tracelake_store::check::{self, FileCheck, OffsetCheck};
use tracelake_store::{Lake, Table};

use self::finding::some_of;
pub use self::finding::{Check, Finding, Level};
use crate::error::Result;
use crate::find::Finder;
use crate::refresh::Refresher;

/// `refresher` derives each task again for comparison, and stores nothing.
pub async fn verify(refresher: &mut Refresher) -> Result<Vec<Finding>> {
    let lake = refresher.lake.clone();
    let mut findings = Vec::new();
    for table in lake.tables() {
        findings.push(check_files(table).await?);
    }
    let are_readable = findings.iter().all(|finding| finding.level == Level::Ok);
    findings.push(check_offsets(&lake.spans).await?);
    if are_readable {
        findings.extend(recorded_losses(&lake).await?);
        // It looks through every file, so what it finds owes nothing to the directories that the refresh goes by.
        let usual = std::mem::replace(&mut refresher.finder, Finder::without_directories(&lake, &refresher.settings));
        let finding = derived::check(refresher).await;
        refresher.finder = usual;
        findings.push(finding?);
    } else {
        let detail = "not compared until the files are sound".into();
        findings.push(Finding::new(Check::Derived, &lake.tasks, Level::Note, detail));
    }
    Ok(findings)
}

async fn check_files(table: &Table) -> Result<Finding> {
    let FileCheck { rows, files, faults } = check::files(table).await?;
    if faults.is_empty() {
        return Ok(Finding::new(Check::Files, table, Level::Ok, format!("rows: {rows}, files: {files}")));
    }
    let fix = if table.kind().is_derived() {
        "Run `tracelake rebuild`, and if that fails, restore a backup"
    } else {
        "Restore it from a backup, or go on without the damaged files with `tracelake repair`"
    };
    Ok(Finding::new(Check::Files, table, Level::Problem, format!("{}. {fix}", some_of(&faults))))
}

async fn check_offsets(table: &Table) -> Result<Finding> {
    let OffsetCheck { ranges, entries, faults } = check::offsets(table).await?;
    if faults.is_empty() {
        let detail = format!("{ranges} ranges follow each other, in entries {} to {}", entries.start(), entries.end());
        return Ok(Finding::new(Check::Offsets, table, Level::Ok, detail));
    }
    let detail = format!("{}. Restore the lake from a backup", some_of(&faults));
    Ok(Finding::new(Check::Offsets, table, Level::Problem, detail))
}

/// The gaps that a sound lake can have.
async fn recorded_losses(lake: &Lake) -> Result<Vec<Finding>> {
    let mut in_kafka = Vec::new();
    let mut in_files = Vec::new();
    for file in lake.rejects.snapshot().await?.files() {
        let note = |reject: Reject| {
            if reject.cause == Reject::EXPIRED {
                let topic = reject.topic.unwrap_or_default();
                let partition = reject.partition.unwrap_or(0);
                in_kafka.push(format!("{topic}/{partition} up to offset {}", reject.offset.unwrap_or(0)));
            } else if reject.cause == Reject::DAMAGED {
                in_files.push(reject.reason.into());
            }
        };
        lake.rejects.visit(file, &["cause", "topic", "partition", "offset", "reason"], note).await?;
    }
    let mut findings = Vec::new();
    for (check, what, losses) in [
        (Check::Offsets, "Kafka deleted records before they were stored", in_kafka),
        (Check::Files, "Damaged files were set aside", in_files),
    ] {
        if !losses.is_empty() {
            findings.push(Finding::new(check, &lake.rejects, Level::Note, format!("{what}: {}", some_of(&losses))));
        }
    }
    Ok(findings)
}
