//! Running tasks: when their rows are published, when they time out, and what they cost.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tracelake_derive::{Freshness, RefreshSettings, Refresher};
use tracelake_model::{Row, Score, Span, Task, Time};
use tracelake_store::Lake;
use tracelake_store::progress::{self, ProgressReport};

use crate::compare::assert_close;
use crate::faulty_store::FaultyStore;
use crate::messages::batch;
use crate::records::{call, failure, load, priced, root, task};
use crate::visible;
use crate::world::World;

const MINUTE: Duration = Duration::from_secs(60);

fn refresher(lake: &Lake, spans_published_in_a_round: usize) -> Refresher {
    Refresher::new(
        lake,
        priced(&[("m", 1.0)]),
        RefreshSettings { spans_published_in_a_round, ..RefreshSettings::default() },
    )
}

async fn after(refresher: &mut Refresher, lake: &Lake, spans: Vec<Span>) -> Vec<Value> {
    load(lake, spans, Vec::new()).await;
    refresher.refresh(false).await.unwrap().unwrap();
    visible::tasks(lake).await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_round_that_cannot_afford_a_row_publishes_it_within_its_limit_and_a_successor_does_so_at_once() {
    let world = World::new();
    let lake = world.start().await;
    let mut first = refresher(&lake, 0);
    after(&mut first, &lake, Vec::new()).await;
    let span = |number| vec![call(1, number, lake.now(), "m")];

    assert_close(after(&mut first, &lake, span(0)).await, json!([]));
    world.wait(Duration::from_secs(2));
    assert_close(after(&mut first, &lake, Vec::new()).await, json!([{ "state": "running", "cost_usd": 1.0 }]));
    assert_close(after(&mut first, &lake, span(1)).await, json!([{ "cost_usd": 1.0 }]));
    world.wait(Duration::from_secs(30));
    assert_close(after(&mut first, &lake, Vec::new()).await, json!([{ "cost_usd": 2.0 }]));
    assert_close(after(&mut first, &lake, span(2)).await, json!([{ "cost_usd": 2.0 }]));

    let mut successor = refresher(&lake, 0);
    assert_close(after(&mut successor, &lake, Vec::new()).await, json!([{ "cost_usd": 3.0 }]));
    assert_close(after(&mut successor, &lake, (3..19).flat_map(span).collect()).await, json!([{ "cost_usd": 19.0 }]));
    let closed = after(&mut successor, &lake, vec![root(1, lake.now())]).await;
    assert_close(closed, json!([{ "state": "finished", "cost_usd": 19.0 }]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_long_task_is_closed_without_reading_its_earlier_spans() {
    let world = World::new();
    let store = FaultyStore::new(&world.store, None);
    let (writer, lake) = (world.start().await, world.try_start(Arc::new(store.clone())).await.unwrap());
    let mut refresher = refresher(&lake, 4096);
    after(&mut refresher, &writer, Vec::new()).await;
    // The file is too large to stay in the table's own memory.
    after(&mut refresher, &writer, (0..40_000).map(|span| call(1, span, lake.now(), "m")).collect()).await;
    let large = lake.spans.snapshot().await.unwrap().files()[0].name().to_owned();
    load(&writer, vec![call(1, 40_000, lake.now(), "m"), root(1, lake.now())], Vec::new()).await;
    store.paths.lock().unwrap().clear();

    refresher.refresh(false).await.unwrap().unwrap();

    assert!(store.paths.lock().unwrap().iter().all(|path| !path.ends_with(&large)));
    let tasks = writer.tasks.snapshot().await.unwrap();
    let closed: Vec<Task> = writer.tasks.read_rows(&tasks.files()[0]).await.unwrap();
    assert_close(json!(closed), json!([{ "state": "finished", "cost_usd": 40_001.0 }]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_flood_of_open_traces_is_not_rewritten_for_another_agents_tasks() {
    let world = World::new();
    let lake = world.start().await;
    let settings = RefreshSettings {
        spans_published_in_a_round: 1 << 20,
        starts_of_a_busy_agent: 5000,
        ..RefreshSettings::default()
    };
    let mut refresher = Refresher::new(&lake, priced(&[("m", 1.0)]), settings);
    let of = |agent: &str, trace| Span { agent: Some(agent.into()), ..call(trace, 0, lake.now(), "m") };
    after(&mut refresher, &lake, (100..5100).map(|trace| of("flood", trace)).chain([of("calm", 1)]).collect()).await;
    let large_files = async || {
        let mut files = lake.tasks.snapshot().await.unwrap().files().to_vec();
        files.retain(|file| file.rows > 10);
        files
    };
    let before = large_files().await;

    let tasks = after(&mut refresher, &lake, vec![root(1, lake.now()), of("calm", 2)]).await;

    assert_eq!((before.len(), before[0].rows), (1, 5000));
    assert_eq!(large_files().await, before);
    let calm: Vec<_> = tasks.into_iter().filter(|task| task["agent"] == "calm").collect();
    assert_close(calm, json!([{ "state": "finished" }, { "state": "running" }]));
    world.wait(16 * MINUTE);
    assert!(after(&mut refresher, &lake, Vec::new()).await.iter().all(|task| task["state"] != "running"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_producer_whose_clock_is_off_has_its_tasks_closed_after_the_same_silence() {
    let world = World::new();
    let lake = world.start().await;
    let mut refresher = refresher(&lake, 4096);
    let now = lake.now();
    let times = [now, now.minus(20 * MINUTE), now.plus(120 * MINUTE), now.minus(180 * MINUTE)];
    let live = |(trace, time)| Span { received_at: now, sent_at: Some(now), ..call(trace, 0, time, "m") };
    after(&mut refresher, &lake, (0..).zip(times).map(live).collect()).await;

    // The last is old traffic that was sent again.
    for (minutes, of_live) in [(14, "running"), (2, "abandoned")] {
        world.wait(minutes * MINUTE);
        let states: Vec<_> =
            after(&mut refresher, &lake, Vec::new()).await.iter().map(|task| task["state"].clone()).collect();
        assert_eq!(states, [of_live, of_live, of_live, "abandoned"]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_trace_that_a_score_had_assembled_ahead_of_a_backlog_is_not_taken_for_new() {
    let lake = World::new().start().await;
    let settings = RefreshSettings { most_rows_in_a_round: 2, ..RefreshSettings::default() };
    let mut refresher = Refresher::new(&lake, priced(&[("m", 1.0)]), settings);
    after(&mut refresher, &lake, task(0, lake.now(), "m").into()).await;
    load(&lake, task(1, lake.now(), "m").into(), Vec::new()).await;
    let by_response = Score { trace_id: None, response_id: Some("response-2-0".into()), ..failure(2, lake.now()) };
    load(&lake, task(2, lake.now(), "m").into(), vec![by_response]).await;

    let tasks = after(&mut refresher, &lake, Vec::new()).await;

    assert_close(tasks, json!([{ "success": true }, { "success": true }, { "success": false }]));
}

async fn unread_since(lake: &Lake) -> Option<Time> {
    Freshness::of(lake, &priced(&[("m", 1.0)])).await.unwrap().unread_since
}

fn states(tasks: &[Value]) -> Vec<String> {
    tasks
        .iter()
        .map(|task| format!("{} {}", task["trace_id"].as_str().unwrap(), task["state"].as_str().unwrap()))
        .collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_busy_agents_traces_get_rows_when_they_close_or_after_half_a_minute_and_other_agents_at_once() {
    let world = World::new();
    let lake = world.start().await;
    let settings = RefreshSettings { starts_of_a_busy_agent: 1, ..RefreshSettings::default() };
    let mut refresher = Refresher::new(&lake, priced(&[("m", 1.0)]), settings);
    after(&mut refresher, &lake, task(0, lake.now(), "m").into()).await;
    let of = |agent: &str, trace| Span { agent: Some(agent.into()), ..call(trace, 0, lake.now(), "m") };

    let tasks = after(&mut refresher, &lake, vec![of("busy", 1), of("busy", 2), of("busy", 3), of("calm", 4)]).await;
    assert_eq!(states(&tasks), ["0 finished", "1 running", "4 running"]);
    world.wait(Duration::from_secs(29));
    let tasks = after(&mut refresher, &lake, vec![root(2, lake.now())]).await;
    assert_eq!(states(&tasks), ["0 finished", "1 running", "2 finished", "4 running"]);
    world.wait(Duration::from_secs(1));
    let tasks = after(&mut refresher, &lake, vec![of("busy", 5)]).await;
    assert_eq!(states(&tasks), ["0 finished", "1 running", "2 finished", "3 running", "4 running", "5 running"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_span_just_behind_its_root_joins_at_once_and_later_ones_are_gathered_in_batches() {
    let world = World::new();
    let lake = world.start().await;
    let settings = RefreshSettings { rows_gathered_in_a_second: 1, ..RefreshSettings::default() };
    let start = || Refresher::new(&lake, priced(&[("m", 1.0)]), settings.clone());
    let mut refresher = start();
    let span = |trace, number| vec![call(trace, number, lake.now(), "m")];
    let costs = |tasks: Vec<Value>| json!(tasks.iter().take(2).map(|task| &task["cost_usd"]).collect::<Vec<_>>());
    after(&mut refresher, &lake, task(1, lake.now(), "m").into()).await;
    world.wait(MINUTE);
    after(&mut refresher, &lake, span(1, 1)).await;

    // That gathering has begun a pause, which a trace that is still in memory need not wait for.
    after(&mut refresher, &lake, task(2, lake.now(), "m").into()).await;
    assert_close(costs(after(&mut refresher, &lake, [span(1, 2), span(2, 1)].concat()).await), json!([2.0, 2.0]));
    assert_eq!(visible::calls(&lake).await.len(), 4);
    assert!(unread_since(&lake).await.is_some());
    world.wait(Duration::from_secs(10));
    assert_close(costs(after(&mut refresher, &lake, Vec::new()).await), json!([3.0, 2.0]));

    assert_close(costs(after(&mut refresher, &lake, span(1, 3)).await), json!([3.0, 2.0]));
    assert_close(costs(after(&mut start(), &lake, Vec::new()).await), json!([4.0, 2.0]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_refresher_that_fell_behind_reads_no_open_trace_again_and_times_none_out_early() {
    let world = World::new();
    let store = FaultyStore::new(&world.store, None);
    let (writer, lake) = (world.start().await, world.try_start(Arc::new(store.clone())).await.unwrap());
    let settings = RefreshSettings { most_spans_held: 80_000, ..RefreshSettings::default() };
    let mut refresher = Refresher::new(&lake, priced(&[("m", 1.0)]), settings);
    after(&mut refresher, &writer, task(0, lake.now(), "m").into()).await;
    // Each file is too large to stay in the table's own memory, and two are too many for a round.
    let spans = |trace| (0..33_000).map(|span| call(trace, span, lake.now(), "m")).collect();
    after(&mut refresher, &writer, spans(1)).await;
    let first = lake.spans.snapshot().await.unwrap().files()[1].name().to_owned();
    // A new trace has the file's ids read, once.
    after(&mut refresher, &writer, task(4, lake.now(), "m").into()).await;
    world.wait(20 * MINUTE);
    for spans in [spans(2), spans(3), vec![root(1, lake.now())]] {
        load(&writer, spans, Vec::new()).await;
    }
    store.paths.lock().unwrap().clear();

    // A task that timed out on the way would be written once more.
    assert_eq!(refresher.refresh(false).await.unwrap().unwrap().tasks, 3);

    assert!(store.paths.lock().unwrap().iter().all(|path| !path.ends_with(&first)));
    assert_eq!(
        states(&visible::tasks(&writer).await),
        ["0 finished", "1 finished", "2 running", "3 running", "4 finished"]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_root_that_a_lagging_consumer_read_waits_for_the_other_partitions_and_no_longer_than_its_limit() {
    for others_catch_up in [true, false] {
        let world = World::new();
        let lake = world.start().await;
        let mut refresher = refresher(&lake, 4096);
        let sent_at = lake.now().minus(MINUTE);
        let report = async |time| {
            let partitions = [("t/0".to_owned(), Some(time))].into_iter().collect();
            progress::report(&lake, "consumer", ProgressReport { partitions, ..ProgressReport::default() })
                .await
                .unwrap();
        };
        let delayed = |span| vec![Span { sent_at: Some(sent_at), received_at: lake.now(), ..span }];
        report(sent_at.minus(MINUTE)).await;
        after(&mut refresher, &lake, task(0, sent_at, "m").into()).await;

        assert_eq!(after(&mut refresher, &lake, delayed(root(1, sent_at))).await.len(), 1);
        world.wait(Duration::from_secs(9));
        let again = [delayed(call(1, 0, sent_at, "m")), delayed(root(1, sent_at))].concat();
        assert_eq!(after(&mut refresher, &lake, again).await.len(), 1);
        assert!(unread_since(&lake).await.is_some());
        if others_catch_up {
            report(lake.now()).await
        } else {
            world.wait(Duration::from_secs(1))
        }

        let tasks = after(&mut refresher, &lake, Vec::new()).await;
        assert_close(tasks[1..].to_vec(), json!([{ "state": "finished", "cost_usd": 1.0 }]));
        assert_eq!(unread_since(&lake).await, None);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_backlog_that_is_stored_and_not_yet_read_leaves_tasks_complete_only_until_it_was_sent() {
    let lake = World::new().start().await;
    let sent_at = lake.now().minus(600 * MINUTE);
    let mut backlog = batch(&[b"{}".to_vec()], None, 1);
    backlog.spans = vec![Span::to_batch(&task(1, sent_at, "m").map(|span| Span { sent_at: Some(sent_at), ..span }))];
    assert!(backlog.commit(&lake).await.unwrap().has_landed());
    let complete_until = async || Freshness::of(&lake, &priced(&[("m", 1.0)])).await.unwrap().complete_until();

    assert_eq!(complete_until().await, sent_at);
    after(&mut refresher(&lake, 4096), &lake, Vec::new()).await;
    assert!(complete_until().await > lake.now().minus(MINUTE));
}
