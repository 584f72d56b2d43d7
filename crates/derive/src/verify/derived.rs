//! `tasks` and `calls` are what the facts give. Each side is reduced to a hash for each trace.

use foldhash::HashMap;
use futures::TryStreamExt;
use serde::Serialize;
use tracelake_model::{Call, Row, Task, TaskState, Time};
use tracelake_store::pending::read_pending;
use tracelake_store::{Lake, Snapshot, Table, WAITING_INTERVAL};

use super::finding::{Check, Finding, Level, some_of};
use crate::error::Result;
use crate::refresh::{Derived, Facts, Refresher, TraceKey, TraceSet, Traced, View};

/// Bounds the memory, at some tens of bytes for each.
const TASKS_IN_A_PASS: u64 = 4_000_000;

/// What one comparison found.
#[derive(Default)]
struct Comparison {
    equal: u64,
    sealed: u64,
    differing: TraceSet,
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
    let mut differing = TraceSet::default();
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
    let unread: u64 = <[_; 2]>::from(view.unread_files()).iter().flatten().map(|file| file.rows).sum();
    let remarks = [(sealed, "sealed tasks have no facts to compare"), (unread, "facts are yet to be read")];
    let remarks: String =
        remarks.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("; {count} {what}")).collect();
    finding(Level::Ok, format!("{equal} tasks and their calls equal their facts{remarks}"))
}

async fn compare(refresher: &mut Refresher, view: &View, includes: impl Fn(TraceKey) -> bool) -> Result<Comparison> {
    let lake = refresher.lake.clone();
    let (new_spans, new_scores) = view.unread_files();
    let facts = Facts::all(view);
    let mut unread = refresher.cache.traces_in(&lake.spans, &new_spans).await?;
    unread.extend(refresher.judged_by(&new_scores, &facts.spans).await?.into_iter().flatten());
    let includes = |key: TraceKey| includes(key) && !unread.contains(&key);

    let mut stored = HashMap::<TraceKey, Stored>::default();
    each_row(&lake, &lake.tasks, &view.tasks, |task: Task| {
        if includes(task.key()) {
            let trace = stored.entry(task.key()).or_default();
            (trace.hash, trace.tasks) = (trace.hash.wrapping_add(hash(&task)), trace.tasks + 1);
            (trace.is_running, trace.is_sealed) = (task.state == TaskState::Running, task.is_sealed);
        }
    })
    .await?;
    each_row(&lake, &lake.calls, &view.calls, |call: Call| {
        if includes(call.key()) {
            let trace = stored.entry(call.key()).or_default();
            // A task that has just timed out gets its calls first.
            trace.hash = trace.hash.wrapping_add(if trace.is_running { 0 } else { hash(&call) });
        }
    })
    .await?;

    let mut traces = TraceSet::default();
    refresher
        .cache
        .each_index(&lake.spans, &facts.spans, |_, index| {
            traces.extend(index.keys.iter().filter(|key| includes(**key)))
        })
        .await?;
    traces.retain(|key| stored.get(key).is_none_or(|trace| !trace.is_sealed));
    // Whether a task has timed out depends on when one asks, so its stored state decides.
    let is_running = |key| stored.get(&key).is_some_and(|trace| trace.is_running);
    let mut derived = HashMap::<TraceKey, u64>::default();
    let note = async |Derived { closed, running, calls, .. }: Derived| {
        let closed = Task::from_batch(&closed)?;
        let running = Task::from_batch(&running)?;
        let calls = Call::from_batch(&calls)?;
        let tasks = closed.iter().chain(&running).map(|task| (task.key(), hash(task)));
        for (key, hash) in tasks.chain(calls.iter().map(|call| (call.key(), hash(call)))) {
            let sum = derived.entry(key).or_default();
            *sum = sum.wrapping_add(hash);
        }
        Ok(())
    };
    refresher.derive(&facts, &traces, |key| Time(if is_running(key) { i64::MIN } else { i64::MAX }), note).await?;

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
async fn each_row<R: Traced>(lake: &Lake, table: &Table, snapshot: &Snapshot, mut visit: impl FnMut(R)) -> Result<()> {
    let pending: Vec<R> = read_pending(lake, snapshot).await?;
    let revised: TraceSet = pending.iter().map(Traced::key).collect();
    for file in snapshot.files() {
        let mut batches = table.stream_rows::<R>(file, |_| true).await?;
        while let Some(rows) = batches.try_next().await? {
            rows.into_iter().filter(|row| !revised.contains(&row.key())).for_each(&mut visit);
        }
    }
    pending.into_iter().for_each(visit);
    Ok(())
}

async fn ids_of(lake: &Lake, view: &View, mut keys: TraceSet) -> Result<Vec<String>> {
    let mut ids = Vec::new();
    for (table, snapshot) in [(&lake.tasks, &view.tasks), (&lake.calls, &view.calls), (&lake.spans, &view.spans)] {
        for file in snapshot.files() {
            if !keys.is_empty() {
                table
                    .visit(file, &["trace_id"], |row: Task| {
                        ids.extend(keys.remove(&row.key()).then(|| row.trace_id.into()))
                    })
                    .await?;
            }
        }
    }
    Ok(ids)
}
