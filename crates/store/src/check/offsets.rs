//! Each commit of a partition begins where the one before ended.

use foldhash::HashMap;
use futures::TryStreamExt;

use crate::error::Result;
use crate::log::SourceRange;
use crate::table::Table;

pub struct OffsetCheck {
    /// The ranges of offsets that were checked, and the entries that held them.
    pub ranges: u64,
    pub entries: std::ops::RangeInclusive<i64>,
    pub faults: Vec<String>,
}

/// Walks the log from its oldest checkpoint.
pub async fn offsets(table: &Table) -> Result<OffsetCheck> {
    let log = table.log();
    let horizon = log.horizon().await?;
    let last = table.snapshot().await?.version;
    let start = log.state_at(horizon, None).await?.into_iter().flatten();
    let mut reached_by_source: HashMap<String, i64> =
        start.filter_map(|action| action.txn).map(|marker| (marker.app_id, marker.version)).collect();
    let mut faults = Vec::new();
    let mut ranges = 0;
    let mut entries = log.entries(horizon + 1..=last);
    while let Some((version, entry)) = entries.try_next().await? {
        let Some(actions) = entry else {
            faults.push(format!("entry {version} of the log is missing"));
            break;
        };
        for action in actions {
            for SourceRange { source, stored, next } in action.commit_info.into_iter().flat_map(|info| info.offsets) {
                ranges += 1;
                let reached = reached_by_source.get(&source).copied();
                if let Some(fault) = discontinuity(reached, stored, next) {
                    faults.push(format!("entry {version} {fault} of {source}"));
                }
            }
            reached_by_source.extend(action.txn.map(|marker| (marker.app_id, marker.version)));
        }
    }
    if !faults.is_empty() && log.horizon().await? > horizon {
        return Box::pin(offsets(table)).await;
    }
    Ok(OffsetCheck { ranges, entries: horizon..=last, faults })
}

fn discontinuity(reached: Option<i64>, from: Option<i64>, next: i64) -> Option<String> {
    let reached_at = reached.unwrap_or(0);
    let from_at = from.unwrap_or(0);
    if from > reached {
        Some(format!("skips offsets {reached_at} to {}", from_at - 1))
    } else if from < reached || next < reached_at {
        Some(format!("repeats offsets {} to {}", from_at.min(next), reached_at - 1))
    } else {
        None
    }
}
