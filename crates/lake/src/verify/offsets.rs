//! Each commit of a partition begins where the one before ended.

use foldhash::HashMap;
use futures::TryStreamExt;
use tracelake_model::Reject;

use super::{Finding, Level, some_of};
use crate::error::Result;
use crate::{Lake, SourceRange, Table};

/// Walks the log from its oldest checkpoint.
pub(super) async fn check(spans: &Table) -> Result<Finding> {
    let (horizon, last) = (spans.horizon().await?, spans.snapshot().await?.version);
    let start = spans.state_at(horizon, None).await?.into_iter().flatten();
    let mut offsets: HashMap<String, i64> =
        start.filter_map(|action| action.txn).map(|marker| (marker.app_id, marker.version)).collect();
    let (mut faults, mut ranges, mut entries) = (Vec::new(), 0, spans.entries(horizon + 1..=last));
    while let Some((version, entry)) = entries.try_next().await? {
        let Some(actions) = entry else {
            faults.push(format!("entry {version} of the log is missing"));
            break;
        };
        for action in actions {
            for SourceRange { source, stored, next } in action.commit_info.into_iter().flat_map(|info| info.offsets) {
                ranges += 1;
                let reached = offsets.get(&source).copied();
                faults.extend(
                    discontinuity(reached, stored, next).map(|fault| format!("entry {version} {fault} of {source}")),
                );
            }
            offsets.extend(action.txn.map(|marker| (marker.app_id, marker.version)));
        }
    }
    if !faults.is_empty() && spans.horizon().await? > horizon {
        return Box::pin(check(spans)).await;
    }
    let (level, detail) = match faults.is_empty() {
        true => (Level::Ok, format!("{ranges} ranges follow each other, in entries {horizon} to {last}")),
        false => (Level::Problem, format!("{}. Restore the lake from a backup", some_of(&faults))),
    };
    Ok(Finding::new("offsets", spans, level, detail))
}

fn discontinuity(reached: Option<i64>, from: Option<i64>, next: i64) -> Option<String> {
    let (reached_at, from_at) = (reached.unwrap_or(0), from.unwrap_or(0));
    if from > reached {
        Some(format!("skips offsets {reached_at} to {}", from_at - 1))
    } else if from < reached || next < reached_at {
        Some(format!("repeats offsets {} to {}", from_at.min(next), reached_at - 1))
    } else {
        None
    }
}

/// The one kind of gap that a sound lake can have.
pub(super) async fn lost_in_kafka(lake: &Lake) -> Result<Option<Finding>> {
    let mut losses = Vec::new();
    for file in lake.rejects.snapshot().await?.files() {
        let note = |reject: Reject| {
            if reject.cause == "expired" {
                let (topic, partition) = (reject.topic.unwrap_or_default(), reject.partition.unwrap_or(0));
                losses.push(format!("{topic}/{partition} up to offset {}", reject.offset.unwrap_or(0)));
            }
        };
        lake.rejects.visit(file, &["cause", "topic", "partition", "offset"], note).await?;
    }
    let detail = format!("Kafka deleted records before they were stored: {}", some_of(&losses));
    Ok((!losses.is_empty()).then(|| Finding::new("offsets", &lake.rejects, Level::Note, detail)))
}
