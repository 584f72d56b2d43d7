use std::sync::Arc;

use tracelake_store::{Lake, Shards};

use crate::error::Result;
use crate::find::Finder;
use crate::refresh::{Fold, Revision, Tenure};

/// Folds every pending row in, without deriving anything, and so under whatever rules. The tenure is of all the shards.
/// The caller looks again at whether it holds, and at whether rows are pending.
pub(super) async fn fold_pending(lake: &Lake, finder: &mut Finder, tenure: Tenure) -> Result<()> {
    for table in [&lake.calls, &lake.tasks] {
        let snapshot = table.snapshot().await?;
        if snapshot.has_pending(Shards::ALL) {
            let revision = Revision::begin(finder, (table, &snapshot), Shards::ALL, Arc::default(), 0).await?;
            let _ = tenure.commit(table, &revision.finish(finder, Fold::All, &[]).await?).await?;
        }
    }
    Ok(())
}
