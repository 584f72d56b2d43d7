//! What the expiry of every table has in common.

use std::sync::Arc;

use tracelake_model::Time;
use tracelake_store::{Commit, DataFile, Marker, Rewrite, Snapshot, Table};

use super::affected::Affected;
use crate::error::Result;

pub(super) fn files_before(snapshot: &Snapshot, cutoff: Time) -> Vec<Arc<DataFile>> {
    snapshot.files().iter().filter(|file| !file.holds_running && file.may_hold(None, Some(cutoff))).cloned().collect()
}

/// Commits straight after `snapshot`, if one is given, and else whenever the files are still there.
pub(super) async fn commit(
    table: &Table,
    snapshot: Option<&Snapshot>,
    Rewrite { mut change, rows }: Rewrite,
    cutoff: Time,
    expired: &mut Affected,
) -> Result<Commit> {
    if rows == 0 {
        return Ok(Commit::Landed);
    }
    let earlier_cutoff = table.snapshot().await?.marker(&Marker::ExpiredBefore).unwrap_or(i64::MIN);
    change.markers.push((Marker::ExpiredBefore, earlier_cutoff.max(cutoff.0)));
    let commit = match snapshot {
        Some(snapshot) => table.commit_after(snapshot, &change).await?,
        None => table.commit_if(&change, &[]).await?,
    };
    if commit.has_landed() {
        expired.add(table, rows);
    }
    Ok(commit)
}
