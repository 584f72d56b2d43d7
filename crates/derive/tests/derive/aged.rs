//! In an old lake, a late span or score still finds its task, and a round costs what it does in a young one.

use std::sync::Arc;
use std::time::Duration;

use object_store::ObjectStoreExt;
use serde_json::{Value, json};
use tracelake_derive::{Affected, Keeper, Level, RefreshSettings, Refresher, Retention, expire, verify};
use tracelake_model::{Call, Score, Span};
use tracelake_store::{DutyFlag, Lake, Table, join};

use crate::compare::assert_close;
use crate::faulty_store::FaultyStore;
use crate::messages::HOUR;
use crate::records::{call, failure, load, priced, task};
use crate::visible;
use crate::world::{DAY, World, rows};

const TASKS_A_DAY: u32 = 10;

/// A day's file counts as a large one.
fn settings() -> RefreshSettings {
    RefreshSettings { least_rows_of_a_settled_file: 5, most_rows_rewritten_at_once: 5, ..RefreshSettings::default() }
}

fn refresher(lake: &Lake, settings: RefreshSettings) -> Refresher {
    Refresher::new(lake, priced(&[("m", 1.0)]), settings)
}

/// Each day has a file in each table. The tasks are numbered from the oldest.
async fn aged(days: u32) -> World {
    let world = World::new();
    let lake = world.start().await;
    let mut refresher = refresher(&lake, settings());
    for day in 0..days {
        let time = lake.now().minus(DAY * (days - day));
        let traces = day * TASKS_A_DAY..(day + 1) * TASKS_A_DAY;
        let passes = traces.clone().map(|trace| Score { value: Some(1.0), ..failure(trace, time) }).collect();
        load(&lake, traces.flat_map(|trace| task(trace, time, "m")).collect(), passes).await;
        refresher.refresh(true).await.unwrap().unwrap();
    }
    world
}

async fn rows_of(lake: &Lake, trace: u32) -> Vec<Value> {
    let id = trace.to_string();
    visible::tasks(lake).await.into_iter().filter(|task| task["trace_id"] == id).collect()
}

async fn assert_sound(refresher: &mut Refresher) {
    let findings = verify(refresher).await.unwrap();
    assert!(findings.iter().all(|finding| finding.level == Level::Ok), "{findings:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn late_spans_and_scores_revise_a_task_of_any_age_even_when_the_directories_outgrow_their_memory() {
    let before = aged(45).await;
    for directory_bytes in [0, 1 << 20] {
        let lake = before.fork().start().await;
        let mut refresher = refresher(&lake, RefreshSettings { directory_bytes, ..settings() });
        let (now, then) = (lake.now(), lake.now().minus(DAY * 45));
        load(&lake, task(1000, now, "m").into(), Vec::new()).await;
        refresher.refresh(false).await.unwrap().unwrap();

        let delayed = Span { received_at: now, ..call(1, 1, then, "m") };
        let by_response = Score { trace_id: None, response_id: Some("response-3-0".into()), ..failure(3, now) };
        load(&lake, vec![delayed], vec![failure(2, now), by_response]).await;
        refresher.refresh(false).await.unwrap().unwrap();

        assert_close(rows_of(&lake, 1).await, json!([{ "state": "finished", "success": true, "cost_usd": 2.0 }]));
        assert_close(rows_of(&lake, 2).await, json!([{ "success": false, "cost_usd": 1.0 }]));
        assert_close(rows_of(&lake, 3).await, json!([{ "success": false, "cost_usd": 1.0 }]));
        assert_sound(&mut refresher).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_span_that_is_dated_today_joins_a_task_of_last_month() {
    let before = aged(45).await;
    for directory_bytes in [0, 1 << 20] {
        let world = before.fork();
        let lake = world.start().await;
        let mut refresher = refresher(&lake, RefreshSettings { directory_bytes, ..settings() });
        for spans in [task(1000, lake.now(), "m").into(), vec![call(4, 1, lake.now(), "m")]] {
            load(&lake, spans, Vec::new()).await;
            refresher.refresh(false).await.unwrap().unwrap();
        }
        if directory_bytes == 0 {
            // It then passes for a new trace until it times out.
            world.wait(Duration::from_secs(16 * 60));
            refresher.refresh(false).await.unwrap().unwrap();
        }

        assert_close(rows_of(&lake, 4).await, json!([{ "state": "finished", "success": true, "cost_usd": 2.0 }]));
        assert_sound(&mut refresher).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_score_revises_a_sealed_task_and_a_span_does_not() {
    let lake = aged(45).await.start().await;
    let mut refresher = refresher(&lake, settings());
    let retention = Retention { spans: Some(DAY * 7), ..Retention::default() };
    while expire(&mut refresher, &retention, Duration::ZERO, &mut Affected::default()).await.unwrap() {}

    load(&lake, vec![call(6, 1, lake.now(), "m")], vec![failure(5, lake.now())]).await;
    refresher.refresh(false).await.unwrap().unwrap();

    assert_close(rows_of(&lake, 5).await, json!([{ "is_sealed": true, "success": false, "cost_usd": 1.0 }]));
    assert_close(rows_of(&lake, 6).await, json!([{ "is_sealed": true, "success": true, "cost_usd": 1.0 }]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_damaged_or_missing_segment_only_costs_time() {
    let before = aged(20).await;
    let segments = before.start().await.notes.sizes_in("index").await.unwrap();
    assert!(segments.len() >= 3, "{segments:?}");
    for damage in 0..3 {
        let world = before.fork();
        for (name, _) in &segments {
            let path = format!("lake/_tracelake/{name}").into();
            let mut bytes = world.store.get(&path).await.unwrap().bytes().await.unwrap().to_vec();
            let length = bytes.len();
            match damage {
                0 => bytes[..length / 2].fill(0),
                1 => bytes.truncate(length - 1),
                _ => bytes.clear(),
            }
            world.store.put(&path, bytes.into()).await.unwrap();
        }
        let lake = world.start().await;
        load(&lake, vec![call(1, 1, lake.now(), "m")], Vec::new()).await;
        refresher(&lake, settings()).refresh(true).await.unwrap().unwrap();
        assert_close(rows_of(&lake, 1).await, json!([{ "state": "finished", "cost_usd": 2.0 }]));
    }
}

/// The requests, and the data files among them, of a process's first round and of its fifth. Each round has new tasks,
/// a late span and a late score.
async fn costs_of_rounds(days: u32) -> [[usize; 2]; 2] {
    let world = aged(days).await;
    let store = FaultyStore::new(&world.store, None);
    let (writer, lake) = (world.start().await, world.try_start(Arc::new(store.clone())).await.unwrap());
    for table in lake.tables() {
        table.snapshot().await.unwrap();
    }
    let mut refresher = refresher(&lake, settings());
    let mut costs = Vec::new();
    for round in 0..5 {
        let now = lake.now();
        let new = task(1_000_000 + round, now, "m").into_iter().chain([call(round * TASKS_A_DAY, 1, now, "m")]);
        load(&writer, new.collect(), vec![failure((5 + round) * TASKS_A_DAY, now)]).await;
        let before = store.requests();
        store.paths.lock().unwrap().clear();
        assert_eq!(refresher.refresh(false).await.unwrap().unwrap().tasks, 3);
        let paths = store.paths.lock().unwrap();
        let files: std::collections::BTreeSet<_> = paths.iter().filter(|path| path.ends_with(".parquet")).collect();
        costs.push([store.requests() - before, files.len()]);
    }
    [costs[0], costs[4]]
}

#[tokio::test(flavor = "multi_thread")]
async fn a_round_opens_as_many_files_in_a_lake_with_twenty_times_the_history() {
    // Both leave as many files that no segment covers yet.
    let ([young_first, young], [old_first, old]) = (costs_of_rounds(18).await, costs_of_rounds(362).await);

    assert_eq!(old, young);
    assert_eq!(old_first[1], young_first[1]);
    assert!(old_first[0] <= 2 * young_first[0], "{old_first:?} against {young_first:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pending_row_is_laid_over_its_own_file_alone() {
    let lake = aged(10).await.start().await;
    load(&lake, Vec::new(), vec![failure(35, lake.now())]).await;

    refresher(&lake, settings()).refresh(false).await.unwrap().unwrap();

    let snapshot = lake.tasks.snapshot().await.unwrap();
    let reach = lake.tasks.pending_reach(&snapshot).await.unwrap();
    assert_eq!(snapshot.files().iter().filter(|file| reach.includes(file)).count(), 1);
    assert_close(rows_of(&lake, 35).await, json!([{ "success": false }]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_days_files_are_joined_and_their_tasks_can_still_be_revised_and_expired() {
    let world = World::new();
    let lake = world.start().await;
    let mut refresher = refresher(&lake, RefreshSettings { rows_in_a_piece: 20, ..settings() });
    let then = lake.now().minus(DAY * 10);
    for hour in 0..8 {
        let spans = (hour * 10..(hour + 1) * 10).flat_map(|trace| task(trace, then.plus(HOUR * hour), "m"));
        load(&lake, spans.collect(), Vec::new()).await;
        refresher.refresh(true).await.unwrap().unwrap();
    }
    let before = (rows::<Span>(&lake.spans).await, rows::<Call>(&lake.calls).await);

    for table in [&lake.spans, &lake.spans, &lake.calls] {
        assert!(join(table, 80, |_, _| true).await.unwrap() >= 4);
    }
    let sizes = async |table: &Table| -> Vec<u64> {
        table.snapshot().await.unwrap().files().iter().map(|file| file.rows).collect()
    };
    assert_eq!([sizes(&lake.spans).await, sizes(&lake.calls).await], [vec![80, 80], vec![80]]);
    assert_eq!((rows::<Span>(&lake.spans).await, rows::<Call>(&lake.calls).await), before);

    let late = [call(5, 1, then, "m"), call(55, 1, then.plus(HOUR * 5), "m")];
    load(&lake, late.into(), Vec::new()).await;
    refresher.refresh(true).await.unwrap().unwrap();
    // A trace's calls join the first row group of their piece. Written whole, the file would have them at its end.
    let calls: Vec<Call> = lake.calls.read_rows(&lake.calls.snapshot().await.unwrap().files()[0]).await.unwrap();
    let places = |trace: &str| (0..calls.len()).filter(|place| calls[*place].trace_id == trace).collect::<Vec<_>>();
    assert_eq!((calls.len(), places("5"), places("55")), (82, vec![9, 10], vec![51, 52]));
    assert_close(rows_of(&lake, 55).await, json!([{ "state": "finished", "cost_usd": 2.0 }]));
    assert_sound(&mut refresher).await;
    let retention = Retention { spans: Some(DAY * 10 - HOUR * 3 / 2), ..Retention::default() };
    while expire(&mut refresher, &retention, Duration::ZERO, &mut Affected::default()).await.unwrap() {}
    assert_eq!(rows::<Span>(&lake.spans).await.len(), 121);
}

/// The times that a late span has a file of `spans` opened, in a lake of eight joined files with four parts each.
async fn reads_of_joined_files(late_trace: u32) -> usize {
    let world = World::new();
    let settings = || RefreshSettings { rows_in_a_piece: 21, ..settings() };
    let lake = world.start().await;
    let then = lake.now().minus(DAY * 10);
    for part in 0..32 {
        let then = then.plus(Duration::from_secs(part.into()));
        let mut spans: Vec<Span> = (part * 10..(part + 1) * 10).flat_map(|trace| task(trace, then, "m")).collect();
        // Trace 5 has a call in each part of the first file.
        spans.push(call(part / 4 * 40 + 5, 1 + part % 4, then, "m"));
        load(&lake, spans, Vec::new()).await;
    }
    refresher(&lake, settings()).refresh(true).await.unwrap().unwrap();
    while join(&lake.spans, 84, |_, _| true).await.unwrap() > 0 {}
    let joined = lake.spans.snapshot().await.unwrap();
    assert_eq!(joined.files().len(), 8);
    load(&lake, task(1000, lake.now(), "m").into(), Vec::new()).await;
    refresher(&lake, settings()).refresh(true).await.unwrap().unwrap();

    let store = FaultyStore::new(&world.store, None);
    let lake = world.try_start(Arc::new(store.clone())).await.unwrap();
    load(&lake, vec![call(late_trace, 9, then, "m")], Vec::new()).await;
    let mut refresher = refresher(&lake, settings());
    refresher.refresh(true).await.unwrap().unwrap();

    let is_joined = |path: &&String| joined.files().iter().any(|file| path.contains(file.name()));
    let reads = store.paths.lock().unwrap().iter().filter(is_joined).count();
    assert_close(rows_of(&lake, late_trace).await, json!([{ "cost_usd": if late_trace == 5 { 6.0 } else { 2.0 } }]));
    assert_sound(&mut refresher).await;
    reads
}

#[tokio::test(flavor = "multi_thread")]
async fn a_late_span_has_only_the_pieces_with_its_trace_read() {
    // Each is read for its keys, and then for the trace's rows.
    assert_eq!([reads_of_joined_files(25).await, reads_of_joined_files(5).await], [2, 8]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_keeper_joins_old_files_and_goes_on_refreshing_if_one_is_damaged() {
    for is_damaged in [false, true] {
        let world = World::new();
        let lake = world.start().await;
        let settings = RefreshSettings { rows_in_a_joined_file: 80, ..settings() };
        let mut keeper = Keeper::new(refresher(&lake, settings), Retention::default(), DutyFlag::default());
        for part in 0..4 {
            let spans = (part * 10..(part + 1) * 10).flat_map(|trace| task(trace, lake.now().minus(DAY * 2), "m"));
            load(&lake, spans.collect(), Vec::new()).await;
            keeper.round(false).await.unwrap();
        }
        if is_damaged {
            let path = format!("lake/spans/{}", lake.spans.snapshot().await.unwrap().files()[0].name()).into();
            world.store.put(&path, "damaged".into()).await.unwrap();
        }
        world.wait(Duration::from_secs(5));
        keeper.round(false).await.unwrap();
        assert_eq!(lake.spans.snapshot().await.unwrap().files().len(), if is_damaged { 4 } else { 1 });
    }
}
