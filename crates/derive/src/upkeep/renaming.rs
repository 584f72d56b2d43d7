//! Gives new ids to the traces that stay after a `forget`, and whose ids name someone.
//!
//! While only some tables have the new ids, a trace's spans, scores and task no longer find each other. So a marker
//! says that renaming has begun, and a refresher that meets it finishes the job before it does anything else.

use std::collections::BTreeMap;

use tracelake_model::{Call, Score, Span, Task, Text};
use tracelake_store::shard::are_in_one_shard;
use tracelake_store::{Change, Duty, Lake, Lease, Marker, Shards, WAITING_INTERVAL};

use super::erasure::{Eraser, rows_of, try_erasure};
use super::subject::{Ids, NOTED_IDS};
use crate::error::Result;
use crate::find::Finder;
use crate::refresh::Tenure;

/// A random id. The trace's rows stay in their files, so it must stay in its shard.
pub(super) fn alias_for(trace_id: &str) -> Text {
    loop {
        let alias = uuid::Uuid::new_v4().simple().to_string();
        if are_in_one_shard(&alias, trace_id) {
            return alias.into();
        }
    }
}

/// Those of every `forget` that has not ended.
pub(super) async fn noted_aliases(lake: &Lake) -> Result<BTreeMap<Text, Text>> {
    let noted = lake.exactly().notes.read_all::<Ids>(NOTED_IDS).await?;
    Ok(noted.into_iter().flat_map(|(_, ids)| ids.aliases).collect())
}

impl Eraser {
    /// Renames the traces whose aliases have been noted.
    pub(super) async fn rename(&mut self) -> Result<()> {
        let mut lease = Lease::seize(&self.lake, Duty::Refresh).await?;
        let renamed = async {
            loop {
                lease.regain(&self.lake).await?;
                let tenure = Tenure::claim(&self.lake, Shards::ALL).await?;
                if mark(&self.lake, tenure, true).await?
                    && finish_renaming(&self.lake, &mut self.finder, tenure).await?
                {
                    return Ok(());
                }
                tokio::time::sleep(WAITING_INTERVAL).await;
            }
        };
        let renamed = renamed.await;
        lease.release().await;
        renamed
    }
}

/// False if another process got in the way. The tenure is of all the shards.
pub(crate) async fn finish_renaming(lake: &Lake, finder: &mut Finder, tenure: Tenure) -> Result<bool> {
    let aliases = noted_aliases(lake).await?;
    let rename = |id: &mut Text| *id = aliases.get(id).unwrap_or(id).clone();
    let is_span = |span: &Span| aliases.contains_key(&span.trace_id);
    let is_score = |score: &Score| score.trace_id.as_ref().is_some_and(|id| aliases.contains_key(id));
    let is_call = |call: &Call| aliases.contains_key(&call.trace_id);
    let is_task = |task: &Task| aliases.contains_key(&task.trace_id);
    let rename_span = |span: &mut Span| rename(&mut span.trace_id);
    let rename_score = |score: &mut Score| score.trace_id.iter_mut().for_each(rename);
    let rename_call = |call: &mut Call| rename(&mut call.trace_id);
    let rename_task = |task: &mut Task| rename(&mut task.trace_id);
    for renaming in [
        rows_of(&lake.spans, &["trace_id"], &is_span, Some(&rename_span)),
        rows_of(&lake.scores, &["trace_id"], &is_score, Some(&rename_score)),
        rows_of(&lake.calls, &["trace_id"], &is_call, Some(&rename_call)),
        rows_of(&lake.tasks, &["trace_id"], &is_task, Some(&rename_task)),
    ] {
        let tenure = renaming.table().kind().is_derived().then_some(tenure);
        if try_erasure(lake, finder, renaming.as_ref(), tenure).await?.is_none() {
            return Ok(false);
        }
    }
    mark(lake, tenure, false).await
}

async fn mark(lake: &Lake, tenure: Tenure, is_renaming: bool) -> Result<bool> {
    let change = Change { markers: vec![(Marker::Renaming, is_renaming.into())], ..Change::default() };
    Ok(tenure.commit(&lake.tasks, &change).await?.has_landed())
}
