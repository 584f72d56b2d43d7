//! Whichever request of a step goes wrong, and however, the lake ends as it does without the fault.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, SystemTime};

use object_store::memory::InMemory;
use object_store::{ObjectStore, ObjectStoreExt};
use rand::SeedableRng;
use rand::seq::IteratorRandom;
use rand_chacha::ChaCha8Rng;
use serde_json::json;
use tracelake_assemble::{Rules, UserPrice};
use tracelake_lake::{Affected, Lake, LakeError, Level, RefreshSettings, Refresher, Retention, Subject, Table};
use tracelake_model::{Call, Reject, Row, Score, Span, Task, Time};

use crate::faulty_store::{Fault, FaultyStore};
use crate::in_process::{HOUR, START, batch};

const DAY: Duration = Duration::from_secs(24 * 3600);
const TRACES: usize = 12;
/// Of each step's requests, with each fault. `TRACELAKE_TEST_SEEDS` multiplies it.
const REQUESTS_TRIED: usize = 12;

#[derive(Debug, Clone, Copy)]
enum Step {
    Commit,
    Refresh,
    Compact,
    Expire,
    Reprice,
    Forget,
    Tidy,
}

/// Traces a day apart, whose roots and scores come after all their calls, and some records that are no traces.
fn messages() -> Vec<Vec<u8>> {
    let time = |trace: usize| START.minus(DAY * trace as u32).to_string();
    let call = |trace| json!({ "trace_id": trace, "span_id": "b", "parent_span_id": "a", "model": "m", "output_tokens": 1000, "start_time": time(trace) });
    let root = |trace| json!({ "trace_id": trace, "span_id": "a", "kind": "agent", "user_id": trace % 3, "start_time": time(trace) });
    let score = |trace| json!({ "kind": "score", "trace_id": trace, "name": "success", "value": trace % 2 });
    let rest = (0..TRACES).flat_map(|trace| [root(trace), score(trace), json!({ "unrelated": true })]);
    (0..TRACES).map(call).chain(rest).map(|record| record.to_string().into_bytes()).collect()
}

/// What the processes on one store share.
struct World {
    store: Arc<InMemory>,
    /// It runs ahead of the store's, so that everything is old enough to be deleted.
    clock: Arc<AtomicI64>,
}

impl World {
    fn new() -> Self {
        Self { store: Arc::default(), clock: Arc::new(Time::from(SystemTime::now()).plus(2 * HOUR).0.into()) }
    }

    fn fork(&self) -> Self {
        Self { store: Arc::new(self.store.fork()), clock: Arc::new(self.clock.load(Ordering::SeqCst).into()) }
    }

    fn wait(&self, time: Duration) {
        self.clock.fetch_add(time.as_micros() as i64, Ordering::SeqCst);
    }

    async fn try_start(&self, store: Arc<dyn ObjectStore>) -> Result<Lake, LakeError> {
        let clock = self.clock.clone();
        let now = move || Time(clock.fetch_add(1, Ordering::SeqCst));
        Lake::open_or_create_in(store, &"memory:///lake".parse().unwrap(), Arc::new(now)).await
    }

    async fn start(&self) -> Lake {
        self.try_start(self.store.clone()).await.unwrap()
    }
}

fn refresher(lake: &Lake, step: Step) -> Refresher {
    let price =
        |output: f64| toml::from_str::<UserPrice>(&format!("model = 'm'\ninput = 1\noutput = {output}")).unwrap();
    let rules =
        Rules { prices: vec![price(if (step as u8) < Step::Reprice as u8 { 2.0 } else { 5.0 })], ..Rules::default() };
    // Cutoffs at noon, between the traces.
    let days = |days: u32| Some(Duration::from_micros((lake.now().0 - START.0).unsigned_abs()) + DAY * days + DAY / 2);
    let retention =
        Retention { spans: days(3), calls: days(6), tasks: days(9), rejects: Some(DAY), ..Retention::default() };
    Refresher::new(
        lake,
        rules,
        RefreshSettings {
            most_rows_rewritten_at_once: 3,
            most_rows_in_a_round: 6,
            retention,
            ..RefreshSettings::default()
        },
    )
}

async fn take(step: Step, lake: &Lake) -> Result<(), LakeError> {
    let (mut refresher, messages) = (refresher(lake, step), messages());
    match step {
        Step::Commit => {
            while let Some(stored) = lake.stored_offset("t/0").await?.filter(|stored| *stored < messages.len() as i64) {
                lake.commit_stream(&batch(&messages, Some(stored), 10)).await?;
            }
        }
        Step::Refresh | Step::Reprice => while refresher.refresh(false).await?.is_none() {},
        Step::Compact => drop(lake.compact().await?),
        Step::Expire => while refresher.expire(Duration::ZERO, &mut Affected::default()).await? {},
        Step::Forget => drop(refresher.forget(&Subject::User("1".into()), Some(Duration::ZERO)).await?),
        Step::Tidy => lake.tidy(HOUR).await?,
    }
    Ok(())
}

async fn rows<R: Row + serde::Serialize>(table: &Table) -> Vec<String> {
    let mut rows = Vec::new();
    for file in table.snapshot().await.unwrap().files() {
        rows.extend(table.read_rows::<R>(file).await.unwrap().iter().map(|row| json!(row).to_string()));
    }
    rows.sort();
    rows
}

/// Every fact and derived row, once the lake has settled after a step.
async fn content(world: &World, step: Step) -> Result<[Vec<String>; 5], String> {
    let lake = world.start().await;
    let mut refresher = refresher(&lake, step);
    refresher.refresh(true).await.unwrap().unwrap();
    if let Some(problem) = refresher.verify().await.unwrap().iter().find(|finding| finding.level != Level::Ok) {
        return Err(format!("{problem:?}"));
    }
    let Lake { spans, scores, rejects, tasks, calls, .. } = &lake;
    Ok([
        rows::<Span>(spans).await,
        rows::<Score>(scores).await,
        rows::<Reject>(rejects).await,
        rows::<Task>(tasks).await,
        rows::<Call>(calls).await,
    ])
}

/// The step meets the fault, and then is taken again as the product would: by the same process, or by its successor.
async fn disturb(world: &World, step: Step, fault: Fault, at: usize) {
    let store = FaultyStore::new(&world.store, Some((fault, at)));
    let (lake, finished) = (std::cell::OnceCell::new(), tokio::sync::Notify::new());
    let first = async {
        if let Ok(started) = world.try_start(Arc::new(store.clone())).await {
            let _ = take(step, lake.get_or_init(|| started)).await;
        }
        finished.notify_one();
    };
    let successor = async || {
        tokio::select! { () = store.has_struck.cancelled() => {}, () = finished.notified() => {} }
        if matches!(fault, Fault::Stalls | Fault::DiesAfterLanding) {
            world.wait(Duration::from_secs(600));
            let taken = take(step, &world.start().await).await;
            store.resume();
            taken.unwrap();
        }
    };
    // `deltalake` blocks its thread while it writes a checkpoint, so each process needs one of its own.
    let runtime = tokio::runtime::Handle::current();
    std::thread::scope(|threads| {
        threads.spawn(|| runtime.block_on(successor()));
        tokio::task::block_in_place(|| runtime.block_on(first));
    });
    world.wait(Duration::from_secs(600));
    match lake.get().filter(|_| fault != Fault::DiesAfterLanding && store.has_struck.is_cancelled()) {
        Some(survivor) => take(step, survivor).await.unwrap(),
        None => take(step, &world.start().await).await.unwrap(),
    }
}

/// A lake in which every step has work to do: small files, a log that is due a checkpoint, and a crashed load.
async fn prepared() -> World {
    let (world, messages) = (World::new(), messages());
    let lake = world.start().await;
    for offset in 0..TRACES as i64 + 10 {
        lake.commit_stream(&batch(&messages, (offset > 0).then_some(offset), 1)).await.unwrap();
    }
    for number in 0..80 {
        let mut empty = batch(&[], None, 0);
        (empty.ranges[0].source, empty.ranges[0].next) = (format!("idle/{number}"), 1);
        lake.commit_stream(&empty).await.unwrap();
    }
    take(Step::Refresh, &lake).await.unwrap();
    let some_file = lake.spans.location_of(&lake.spans.snapshot().await.unwrap().files()[0]);
    world
        .store
        .copy(&format!("lake/{some_file}").into(), &format!("lake/spans/1-{:032x}.parquet", 7).into())
        .await
        .unwrap();
    world
}

async fn survives_faults(step: Step) {
    let before = prepared().await;
    let steps = [Step::Commit, Step::Refresh, Step::Compact, Step::Expire, Step::Reprice, Step::Forget];
    for earlier in &steps[..step as usize] {
        take(*earlier, &before.start().await).await.unwrap();
    }
    let undisturbed = before.fork();
    let counted = FaultyStore::new(&undisturbed.store, None);
    take(step, &undisturbed.try_start(Arc::new(counted.clone())).await.unwrap()).await.unwrap();
    let (expected, writes) = (content(&undisturbed, step).await.unwrap(), counted.writes.lock().unwrap().clone());
    // By hand, from `messages` and the periods: spans, scores, rejects, tasks and calls.
    let counts = match step {
        Step::Commit | Step::Refresh | Step::Compact => [24, 12, 12, 12, 12],
        Step::Expire | Step::Reprice => [8, 12, 0, 10, 7],
        Step::Forget | Step::Tidy => [6, 9, 0, 7, 5],
    };
    assert_eq!(expected.each_ref().map(Vec::len), counts);
    assert!(writes.len() > 3, "{step:?} had nothing to do");

    let tried = REQUESTS_TRIED * std::env::var("TRACELAKE_TEST_SEEDS").map_or(1, |seeds| seeds.parse().unwrap());
    let mut rng = ChaCha8Rng::seed_from_u64(step as u64);
    for fault in [Fault::Fails, Fault::FailsAfterLanding, Fault::DiesAfterLanding, Fault::Stalls] {
        // The first two writes are those of starting up.
        let mut requests = writes[2..].iter().copied().choose_multiple(&mut rng, tried);
        if matches!(fault, Fault::Fails | Fault::Stalls) {
            requests.extend((0..counted.requests()).choose_multiple(&mut rng, tried / 3));
        }
        for at in requests {
            let world = before.fork();
            disturb(&world, step, fault, at).await;
            assert_eq!(content(&world, step).await.as_ref(), Ok(&expected), "{step:?}, {fault:?} at request {at}");
        }
    }
}

macro_rules! step_tests {
    ($($name:ident: $step:ident,)*) => {$(
        #[tokio::test(flavor = "multi_thread")]
        async fn $name() {
            survives_faults(Step::$step).await;
        }
    )*};
}

step_tests! {
    a_commit_survives_faults: Commit,
    a_refresh_survives_faults: Refresh,
    compaction_survives_faults: Compact,
    expiry_survives_faults: Expire,
    repricing_sealed_tasks_survives_faults: Reprice,
    forgetting_survives_faults: Forget,
    trimming_and_deleting_survive_faults: Tidy,
}

#[tokio::test(flavor = "multi_thread")]
async fn a_process_that_slept_through_a_trim_neither_commits_into_the_gap_nor_reads_the_past() {
    let (world, messages) = (World::new(), vec![b"{\"success\":true}".to_vec(); 130]);
    let (writer, reader, other) = (world.start().await, world.start().await, world.start().await);
    for sleeper in [&writer, &reader] {
        assert_eq!(sleeper.stored_offset("t/0").await.unwrap(), None);
    }
    for offset in 0..110 {
        other.commit_stream(&batch(&messages, (offset > 0).then_some(offset), 1)).await.unwrap();
    }
    other.tidy(HOUR).await.unwrap();
    // No time has passed by the writer's clock, as when a whole machine is suspended.
    assert!(matches!(writer.commit_stream(&batch(&messages, None, 130)).await, Err(LakeError::Overtaken("spans"))));
    assert_eq!(writer.stored_offset("t/0").await.unwrap(), Some(110));
    world.wait(HOUR);
    assert_eq!(reader.stored_offset("t/0").await.unwrap(), Some(110));
    assert_eq!(rows::<Span>(&reader.spans).await.len(), 110);
}

#[tokio::test(flavor = "multi_thread")]
async fn files_that_were_deleted_as_orphans_cannot_be_committed() {
    let (world, messages) = (World::new(), messages());
    world.start().await;
    let counted = FaultyStore::new(&world.fork().store, None);
    let dry_run = world.try_start(Arc::new(counted.clone())).await.unwrap();
    dry_run.commit_stream(&batch(&messages, None, 3)).await.unwrap();
    let entry = counted.writes.lock().unwrap().pop().unwrap();
    let store = FaultyStore::new(&world.store, Some((Fault::Stalls, entry)));
    let slow = world.try_start(Arc::new(store.clone())).await.unwrap();
    let sweep = async {
        store.has_struck.cancelled().await;
        world.wait(25 * HOUR);
        world.start().await.tidy(HOUR).await.unwrap();
        store.resume();
    };
    let records = batch(&messages, None, 3);
    let (commit, ()) = futures::join!(slow.commit_stream(&records), sweep);
    assert!(matches!(commit, Err(LakeError::Swept("spans"))), "{commit:?}");
    slow.commit_stream(&records).await.unwrap();
    assert_eq!(rows::<Span>(&slow.spans).await.len(), 3);
}
