//! Running tasks: when their rows are published, when they time out, and what they cost.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tracelake_derive::{RefreshSettings, Refresher};
use tracelake_model::{Score, Span, Task};
use tracelake_store::Lake;

use crate::compare::assert_close;
use crate::faulty_store::FaultyStore;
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
    let mut refresher = refresher(&lake, 1 << 20);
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
