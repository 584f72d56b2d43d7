//! Whatever the order, batching, duplication and restarts, the derived tables equal a rebuild and the truth.

use std::sync::Arc;
use std::time::Duration;

use object_store::ObjectStoreExt;
use object_store::memory::InMemory;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::json;
use tracelake_assemble::Rules;
use tracelake_derive::{Freshness, RefreshSettings, Refresher, UpkeepSettings, catch_up, compact, rebuild};
use tracelake_model::{Reject, Row, Score, Span, Task, Time};
use tracelake_store::progress::{self, ProgressReport};
use tracelake_store::{Commit, Lake, Load, Shards, garbage, stored_offset, system_clock};
use tracelake_traffic::{Encoding, Record, Scenario, Timeline, encode};

use crate::compare::{assert_close, assert_truth};
use crate::messages::{HOUR, START, batch};
use crate::visible;
use crate::world::rows;

/// A process that starts on the store, with nothing cached.
async fn open(store: &Arc<InMemory>) -> Lake {
    Lake::open_or_create_in(store.clone(), &"memory:///lake".parse().unwrap(), Arc::new(|| START.plus(48 * HOUR)))
        .await
        .unwrap()
}

async fn report(lake: &Lake, progress: Time) {
    let report = ProgressReport { partitions: [("t/0".into(), Some(progress))].into(), ..ProgressReport::default() };
    progress::report(lake, "consumer", report).await.unwrap();
}

/// Takes back a table's last commit, as if the process had died just before making it.
async fn undo_last_commit(store: &Arc<InMemory>, table: &tracelake_store::Table) {
    let version = table.snapshot().await.unwrap().version;
    store.delete(&format!("lake/{}/_delta_log/{version:020}.json", table.kind()).into()).await.unwrap();
}

async fn disturbed_run(seed: u64) {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let mut truth = Vec::new();
    let mut records: Vec<Record> =
        Timeline::new(&Scenario::steady(seed, START, HOUR, 60), |task| truth.push(json!(task)))
            .map(|delivery| delivery.record)
            .collect();
    for _ in 0..rng.random_range(0..60) {
        let copy = records[rng.random_range(0..records.len())].clone();
        records.insert(rng.random_range(0..records.len()), copy);
    }
    records.chunks_mut([1, 30, 200, 10_000][seed as usize % 4]).for_each(|chunk| chunk.shuffle(&mut rng));
    let score_count = records.iter().filter(|record| matches!(record, Record::Score(_))).count();
    let mut messages: Vec<_> = records
        .chunks(5)
        .flat_map(|chunk| {
            encode(chunk, [Encoding::Flat, Encoding::OtlpJson, Encoding::OtlpProto][rng.random_range(0..3)])
        })
        .collect();
    (0..7).for_each(|_| messages.insert(rng.random_range(0..messages.len()), b"nonsense".to_vec()));

    // Small limits make small data take the paths of large data: pending rows, sweeps, several passes or rounds,
    // directories, rows that wait, and open traces that are let go.
    let settings = RefreshSettings {
        most_rows_rewritten_at_once: rng.random_range(0..12),
        rows_in_a_piece: [16, u64::MAX][seed as usize / 3 % 2],
        least_rows_of_a_settled_file: [1, 20, u64::MAX][seed as usize / 2 % 3],
        most_spans_held: rng.random_range(50..400),
        starts_of_a_busy_agent: [3, 2048][seed as usize % 2],
        rows_gathered_in_a_second: [1, 500_000][seed as usize / 3 % 2],
        most_rows_in_a_round: [1, 100, 1 << 20][seed as usize / 4 % 3],
        spans_published_in_a_round: [0, 10, 4096][seed as usize % 3],
        open_bytes: [0, 5000, 1 << 20][rng.random_range(0..3)],
        ..RefreshSettings::default()
    };
    let store = Arc::new(InMemory::new());
    let mut lake = open(&store).await;
    let start_all = |lake: &Lake| [(); 3].map(|()| Refresher::new(lake, Rules::default(), settings.clone()));
    let mut refreshers = start_all(&lake);
    let mut processes = 1;
    loop {
        let stored = stored_offset(&lake, "t/0").await.unwrap();
        if stored == Some(messages.len() as i64) {
            break;
        }
        assert_eq!(batch(&messages, stored, rng.random_range(1..30)).commit(&lake).await.unwrap(), Commit::Landed);
        report(&lake, START.plus(HOUR.mul_f64(rng.random_range(0.0..2.0)))).await;
        let disturbance = rng.random_range(0..10);
        if disturbance == 0 {
            undo_last_commit(&store, &lake.spans).await;
        } else if rng.random_bool(0.8) {
            let before = lake.tasks.snapshot().await.unwrap().version;
            // Each goes at its own pace, and the first refresh of a lake takes all its shards.
            let place = rng.random_range(0..processes);
            refreshers[place].take_shards(Shards::share(place, processes));
            refreshers[place].refresh(rng.random_bool(0.15)).await.unwrap().unwrap();
            if seed % 2 == 1 && disturbance > 7 {
                processes = rng.random_range(1..=3);
            }
            if disturbance == 1 && lake.tasks.snapshot().await.unwrap().version > before {
                undo_last_commit(&store, &lake.tasks).await;
            }
        }
        if disturbance <= 2 {
            lake = open(&store).await;
            refreshers = start_all(&lake);
        } else if disturbance <= 4 {
            compact(&lake).await.unwrap();
        }
    }
    report(&lake, START.plus(48 * HOUR)).await;
    let mut refresher = Refresher::new(
        &lake,
        Rules::default(),
        RefreshSettings {
            spans_published_in_a_round: 1 << 20,
            rows_gathered_in_a_second: u64::MAX,
            ..settings.clone()
        },
    );
    refresher.refresh(false).await.unwrap().unwrap();

    let context = format!("seed {seed}");
    let counts = [
        rows::<Span>(&lake.spans).await.len(),
        rows::<Score>(&lake.scores).await.len(),
        rows::<Reject>(&lake.rejects).await.len(),
    ];
    assert_eq!(counts, [records.len() - score_count, score_count, 7], "{context}");
    let derived = (visible::tasks(&lake).await, visible::calls(&lake).await);
    assert_truth(&derived.0, truth, &context);
    let rows_in_files: u64 = lake.tasks.snapshot().await.unwrap().files().iter().map(|file| file.rows).sum();
    assert_eq!(rows_in_files, 60, "{context}: another engine must see one row for each task");
    catch_up(&mut refresher, &UpkeepSettings::default()).await.unwrap();
    assert!(
        derived == (visible::tasks(&lake).await, visible::calls(&lake).await),
        "{context}: a sweep changed the rows"
    );
    rebuild(&mut refresher, &UpkeepSettings::default()).await.unwrap();
    assert!(
        derived == (visible::tasks(&lake).await, visible::calls(&lake).await),
        "{context}: a rebuild changed the rows"
    );
}

/// `TRACELAKE_TEST_SEEDS` runs more.
#[tokio::test(flavor = "multi_thread")]
async fn any_delivery_gives_the_rebuilt_tables_and_the_truth() {
    for seed in 0..std::env::var("TRACELAKE_TEST_SEEDS").map_or(12, |seeds| seeds.parse().unwrap()) {
        disturbed_run(seed).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_long_backlog_is_taken_in_several_rounds_and_each_task_counts_once() {
    for (most_rows_in_a_round, has_tasks) in [(1, false), (150, false), (1, true), (150, true)] {
        let context = format!("{most_rows_in_a_round} rows a round, with tasks before: {has_tasks}");
        let mut truth = Vec::new();
        let records: Vec<Record> =
            Timeline::new(&Scenario::steady(7, START, HOUR / 60, 60), |task| truth.push(json!(task)))
                .map(|delivery| delivery.record)
                .collect();
        let messages: Vec<_> = records.chunks(5).flat_map(|chunk| encode(chunk, Encoding::OtlpProto)).collect();
        let lake = open(&Arc::new(InMemory::new())).await;
        report(&lake, START).await;
        let settings = RefreshSettings { most_rows_in_a_round, ..RefreshSettings::default() };
        let mut refresher = Refresher::new(&lake, Rules::default(), settings);
        let mut stored = None;
        while stored != Some(messages.len() as i64) {
            assert_eq!(batch(&messages, stored, 10).commit(&lake).await.unwrap(), Commit::Landed);
            if has_tasks && stored.is_none() {
                refresher.refresh(false).await.unwrap().unwrap();
            }
            stored = stored_offset(&lake, "t/0").await.unwrap();
        }
        report(&lake, START.plus(48 * HOUR)).await;

        let before = lake.tasks.snapshot().await.unwrap().version;
        let refreshed = refresher.refresh(false).await.unwrap().unwrap();
        assert!(lake.tasks.snapshot().await.unwrap().version >= before + 3, "{context}: too few rounds");
        assert_eq!(Freshness::of(&lake, &Rules::default()).await.unwrap().unread_since, None, "{context}");
        assert_truth(&visible::tasks(&lake).await, truth, &context);
        if !has_tasks {
            assert_eq!(refreshed.tasks, 60, "{context}");
        }
        let calls = visible::calls(&lake).await;
        rebuild(&mut refresher, &UpkeepSettings::default()).await.unwrap();
        assert!(calls == visible::calls(&lake).await, "{context}: a rebuild changed the calls");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn lag_abandons_nothing_and_a_late_score_shows_before_it_is_folded_in() {
    let lake = open(&Arc::new(InMemory::new())).await;
    let mut refresher = Refresher::new(
        &lake,
        Rules::default(),
        RefreshSettings { most_rows_rewritten_at_once: 0, ..RefreshSettings::default() },
    );
    let add = async |spans: &[Span], scores: Vec<Score>| {
        let mut load = Load::new(&lake);
        load.add(Span::to_batch(spans), scores, Vec::new()).await.unwrap();
        load.commit().await.unwrap();
    };
    let outcome = async |refresher: &mut Refresher, sweep| {
        refresher.refresh(sweep).await.unwrap().unwrap();
        let in_file =
            lake.tasks.read_rows::<Task>(&lake.tasks.snapshot().await.unwrap().files()[0]).await.unwrap()[0].success;
        let row = &visible::tasks(&lake).await[0];
        json!([row["state"], row["success"], in_file])
    };
    let call = Span {
        trace_id: "t".into(),
        parent_span_id: Some("root".into()),
        kind: tracelake_model::SpanKind::Llm,
        end_time: Some(START),
        received_at: START,
        ..Span::default()
    };
    add(&[call], Vec::new()).await;
    report(&lake, START.plus(Duration::from_secs(14 * 60))).await;
    assert_eq!(outcome(&mut refresher, false).await, json!(["running", null, null]));
    report(&lake, START.plus(Duration::from_secs(15 * 60))).await;
    assert_eq!(outcome(&mut refresher, false).await, json!(["abandoned", false, false]));
    add(&[], vec![Score { trace_id: Some("t".into()), name: "success".into(), value: Some(1.0), ..Score::default() }])
        .await;
    assert_eq!(outcome(&mut refresher, false).await, json!(["abandoned", true, false]));
    assert_eq!(outcome(&mut refresher, true).await, json!(["abandoned", true, true]));
    let later = Score {
        trace_id: Some("t".into()),
        name: "success".into(),
        value: Some(0.0),
        time: Some(START),
        ..Score::default()
    };
    add(&[], vec![later]).await;
    assert_eq!(outcome(&mut refresher, true).await, json!(["abandoned", false, false]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_file_whose_statistics_another_program_recomputes_keeps_all_its_tasks() {
    let store = Arc::new(InMemory::new());
    let lake = open(&store).await;
    let mut refresher = Refresher::new(&lake, Rules::default(), RefreshSettings::default());
    let add = async |spans: &[(&str, &str, Option<&str>)]| {
        let span = |&(trace, id, parent): &(&str, &str, Option<&str>)| Span {
            trace_id: trace.into(),
            span_id: id.into(),
            parent_span_id: parent.map(Into::into),
            kind: tracelake_model::SpanKind::Llm,
            end_time: Some(START),
            received_at: START,
            ..Span::default()
        };
        let mut load = Load::new(&lake);
        load.add(Span::to_batch(&spans.iter().map(span).collect::<Vec<_>>()), Vec::new(), Vec::new()).await.unwrap();
        load.commit().await.unwrap();
    };
    report(&lake, START).await;
    add(&[("open", "a", Some("root")), ("closed", "a", None)]).await;
    let file = lake.spans.snapshot().await.unwrap().files()[0].clone();
    let add_again = async |stats: Option<&str>| {
        let entry = json!({ "add": {
            "path": file.name(), "size": file.size, "partitionValues": {}, "modificationTime": 0, "dataChange": false, "stats": stats,
        }});
        let path = format!("lake/spans/_delta_log/{:020}.json", lake.spans.snapshot().await.unwrap().version + 1);
        store.put(&path.into(), entry.to_string().into()).await.unwrap();
    };
    add_again(None).await;
    refresher.refresh(false).await.unwrap().unwrap();
    assert!(!lake.spans.snapshot().await.unwrap().files()[0].has_row_count());
    add(&[("open", "b", Some("root"))]).await;
    refresher.refresh(false).await.unwrap().unwrap();
    add_again(Some(r#"{"numRecords":2}"#)).await;
    refresher.refresh(false).await.unwrap().unwrap();
    assert_close(
        visible::tasks(&lake).await,
        json!([{ "trace_id": "closed", "spans": 1 }, { "trace_id": "open", "spans": 2 }]),
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn offsets_and_cursors_outlive_compaction_and_checkpoints() {
    let messages: Vec<_> =
        (0..120).map(|index| json!({ "trace_id": index, "success": true }).to_string().into_bytes()).collect();
    let store = Arc::new(InMemory::new());
    // The store dates log entries by the real clock.
    let open_after = async |delay: Duration| {
        let clock = Arc::new(move || system_clock()().plus(delay));
        Lake::open_or_create_in(store.clone(), &"memory:///lake".parse().unwrap(), clock).await.unwrap()
    };
    let lake = open_after(Duration::ZERO).await;
    for offset in 0..120 {
        assert_eq!(batch(&messages, (offset > 0).then_some(offset), 1).commit(&lake).await.unwrap(), Commit::Landed);
    }
    let mut refresher = Refresher::new(&lake, Rules::default(), RefreshSettings::default());
    catch_up(&mut refresher, &UpkeepSettings::default()).await.unwrap();
    garbage::tidy(&open_after(2 * HOUR).await, HOUR).await.unwrap();
    // Only the checkpoint is left to say what happened.
    for version in 0..121 {
        assert!(store.head(&format!("lake/spans/_delta_log/{version:020}.json").into()).await.is_err());
    }
    let later = open_after(2 * HOUR).await;
    assert_eq!(stored_offset(&later, "t/0").await.unwrap(), Some(120));
    assert_eq!(later.spans.snapshot().await.unwrap().files().len(), 1);
    assert_eq!(Freshness::of(&later, &Rules::default()).await.unwrap().unread_since, None);
    assert_eq!(
        object_store::ObjectStore::list_with_delimiter(&*store, Some(&"lake/spans".into()))
            .await
            .unwrap()
            .objects
            .len(),
        1
    );
    assert_eq!(rows::<Span>(&later.spans).await.len(), 120);
}
