//! `tasks` and `calls` are what the facts give. Each side is reduced to a hash for each trace.

use foldhash::HashMap;
use futures::TryStreamExt;
use serde::Serialize;
use tracelake_mask::Labels;
use tracelake_model::{Call, Row, Task, TaskState, Time};
use tracelake_store::shard::{Key, key_of, keys_in, rows_where};
use tracelake_store::{Lake, Marker, Shards, Snapshot, Table, WAITING_INTERVAL};

use super::finding::{Check, Finding, Level, some_of};
use crate::error::Result;
use crate::find::{FileIndex, Keys};
use crate::refresh::{Derived, Refresher, Source, View};

/// Bounds the memory, at some tens of bytes for each.
const TASKS_IN_A_PASS: u64 = 4_000_000;

/// What one comparison found.
#[derive(Default)]
struct Comparison {
    equal: u64,
    sealed: u64,
    differing: Keys,
}

/// The stored rows of one trace.
#[derive(Default)]
struct Stored {
    hash: u64,
    tasks: u32,
    is_running: bool,
    is_sealed: bool,
}

fn hash(row: &impl Serialize) -> u64 {
    xxhash_rust::xxh3::xxh3_64(&serde_json::to_vec(row).unwrap_or_default())
}

pub(super) async fn check(refresher: &mut Refresher) -> Result<Finding> {
    let lake = refresher.lake.clone();
    let view = View::read(&lake).await?;
    let finding = |level, detail| Ok(Finding::new(Check::Derived, &lake.tasks, level, detail));
    if view.is_ahead_of_facts() {
        return finding(Level::Problem, "it has read facts that the lake lacks. Run `tracelake rebuild`".into());
    }
    if !view.follows(refresher.fingerprint) {
        let detail = "it was derived under other prices or settings. Run `tracelake rebuild`";
        return finding(Level::Problem, detail.into());
    }
    let passes = view.tasks.files().iter().map(|file| file.rows).sum::<u64>().div_ceil(TASKS_IN_A_PASS).max(1);
    let mut equal = 0;
    let mut sealed = 0;
    let mut differing = Keys::default();
    for pass in 0..passes {
        let found = compare(refresher, &view, |key| key % passes == pass).await?;
        (equal, sealed) = (equal + found.equal, sealed + found.sealed);
        differing.extend(found.differing);
    }
    // The tables are committed one by one, so a trace that was being changed may differ for a moment.
    for _ in 0..2 {
        if !differing.is_empty() {
            tokio::time::sleep(WAITING_INTERVAL).await;
            differing = compare(refresher, &View::read(&lake).await?, |key| differing.contains(&key)).await?.differing;
        }
    }
    if !differing.is_empty() {
        let examples = some_of(&ids_of(&lake, &view, differing).await?);
        return finding(
            Level::Problem,
            format!("these traces differ from their facts: {examples}. Run `tracelake rebuild`"),
        );
    }
    let unread: u64 = [view.unread_spans(), view.unread_scores()].iter().flatten().map(|file| file.rows).sum();
    let remarks = [(sealed, "sealed tasks have no facts to compare"), (unread, "facts are yet to be read")];
    let remarks: String =
        remarks.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("; {count} {what}")).collect();
    finding(Level::Ok, format!("{equal} tasks and their calls equal their facts{remarks}"))
}

async fn compare(refresher: &mut Refresher, view: &View, includes: impl Fn(Key) -> bool) -> Result<Comparison> {
    let lake = refresher.lake.clone();
    let mut unread = refresher.finder.indexes.traces_in(&lake.spans, &view.unsettled_spans()).await?;
    unread.extend(refresher.judged_by(view, &view.unread_scores()).await?.into_iter().flatten());
    let includes = |key: Key| includes(key) && !unread.contains(&key);

    // A task and its spans lose their text at different moments.
    let has_lost_text =
        [&view.spans, &view.tasks].iter().any(|table| table.marker(&Marker::TextExpiredBefore).is_some());
    let hash_of_task = |task: &Task| match task.attributes.as_ref().filter(|_| has_lost_text) {
        Some(json) => hash(&Task { attributes: Labels::default().among(json).map(Into::into), ..task.clone() }),
        None => hash(task),
    };

    let mut stored = HashMap::<Key, Stored>::default();
    each_row(&lake.tasks, &view.tasks, |task: Task| {
        if includes(key_of(&task.trace_id)) {
            let trace = stored.entry(key_of(&task.trace_id)).or_default();
            (trace.hash, trace.tasks) = (trace.hash.wrapping_add(hash_of_task(&task)), trace.tasks + 1);
            (trace.is_running, trace.is_sealed) = (task.state == TaskState::Running, task.is_sealed);
        }
    })
    .await?;
    each_row(&lake.calls, &view.calls, |call: Call| {
        if includes(key_of(&call.trace_id)) {
            let trace = stored.entry(key_of(&call.trace_id)).or_default();
            // A task that has just timed out gets its calls first.
            trace.hash = trace.hash.wrapping_add(if trace.is_running { 0 } else { hash(&call) });
        }
    })
    .await?;

    let mut traces = Keys::default();
    let note = |index: &FileIndex| traces.extend(index.keys.iter().filter(|key| includes(**key)));
    refresher.finder.indexes.each_of(&lake.spans, view.spans.files(), note).await?;
    traces.retain(|key| stored.get(key).is_none_or(|trace| !trace.is_sealed));
    // Whether a task has timed out depends on when one asks, so its stored state decides.
    let is_running = |key| stored.get(&key).is_some_and(|trace| trace.is_running);
    let mut derived = HashMap::<Key, u64>::default();
    let note = async |Derived { closed, running, calls, .. }: Derived, _| {
        let closed = Task::from_batch(&closed)?;
        let running = Task::from_batch(&running)?;
        let calls = Call::from_batch(&calls)?;
        let tasks = closed.iter().chain(&running).map(|task| (key_of(&task.trace_id), hash_of_task(task)));
        for (key, hash) in tasks.chain(calls.iter().map(|call| (key_of(&call.trace_id), hash(call)))) {
            let sum = derived.entry(key).or_default();
            *sum = sum.wrapping_add(hash);
        }
        Ok(())
    };
    refresher
        .derive(view, Source::Files(&traces), |key| Time(if is_running(key) { i64::MIN } else { i64::MAX }), note)
        .await?;

    let mut comparison = Comparison::default();
    for (key, trace) in stored {
        match derived.remove(&key) {
            _ if trace.is_sealed && trace.tasks == 1 => comparison.sealed += 1,
            Some(hash) if hash == trace.hash => comparison.equal += 1,
            _ => {
                comparison.differing.insert(key);
            }
        }
    }
    comparison.differing.extend(derived.into_keys());
    Ok(comparison)
}

/// The rows that a query sees.
async fn each_row<R: Row>(table: &Table, snapshot: &Snapshot, mut visit: impl FnMut(R)) -> Result<()> {
    let pending = table.pending_rows(snapshot, Shards::ALL).await?;
    let revised: Keys = pending.iter().flat_map(keys_in).collect();
    let reach = table.pending_reach(snapshot).await?;
    for file in snapshot.files() {
        let is_overlaid = reach.includes(file);
        let mut batches = table.scan_whole(file, None).await?;
        while let Some(batch) = batches.try_next().await? {
            R::from_batch(&rows_where(&batch, |key| !(is_overlaid && revised.contains(&key)))?)?
                .into_iter()
                .for_each(&mut visit);
        }
    }
    for batch in pending {
        R::from_batch(&batch)?.into_iter().for_each(&mut visit);
    }
    Ok(())
}

async fn ids_of(lake: &Lake, view: &View, mut keys: Keys) -> Result<Vec<String>> {
    let mut ids = Vec::new();
    for (table, snapshot) in [(&lake.tasks, &view.tasks), (&lake.calls, &view.calls), (&lake.spans, &view.spans)] {
        for file in snapshot.files() {
            if !keys.is_empty() {
                table
                    .visit(file, &["trace_id"], |row: Task| {
                        ids.extend(keys.remove(&key_of(&row.trace_id)).then(|| row.trace_id.into()))
                    })
                    .await?;
            }
        }
    }
    Ok(ids)
}
