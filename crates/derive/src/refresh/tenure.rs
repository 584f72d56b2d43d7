//! The right to change some shards' derived rows.
//!
//! A lease only says who should. A process claims shards by writing a number of its own into `calls` and `tasks`, and
//! each of its commits lands only while the number is there. So one that was paused, or has lost its lease, changes
//! nothing, and while the number stays, what a process remembers of its shards is true.

use tracelake_store::{Change, Commit, Lake, Marker, Result, Shards, Snapshot, Table};

#[derive(Debug, Clone, Copy)]
pub(crate) struct Tenure {
    pub(crate) shards: Shards,
    number: i64,
}

impl Tenure {
    /// Whatever is to be decided under it must be read afterwards.
    pub(crate) async fn claim(lake: &Lake, shards: Shards) -> Result<Self> {
        let number = (uuid::Uuid::new_v4().as_u64_pair().1 >> 1) as i64;
        let change = Change {
            markers: shards.iter().map(|shard| (Marker::Owner(shard), number)).collect(),
            ..Change::default()
        };
        for table in [&lake.calls, &lake.tasks] {
            let _ = table.commit_if(&change, &[]).await?;
        }
        Ok(Self { shards, number })
    }

    pub(crate) fn holds(self, snapshot: &Snapshot) -> bool {
        self.shards.iter().all(|shard| snapshot.marker(&Marker::Owner(shard)) == Some(self.number))
    }

    /// The commit is lost if another process has claimed one of the shards, or replaced a file that it needs.
    pub(crate) async fn commit(self, table: &Table, change: &Change) -> Result<Commit> {
        if change.is_empty() {
            return Ok(Commit::Landed);
        }
        let owners: Vec<_> = self.shards.iter().map(|shard| (Marker::Owner(shard), Some(self.number))).collect();
        table.commit_if(change, &owners).await
    }
}
