//! Whichever request of a step goes wrong, and however, the lake ends as it does without the fault.

use std::sync::Arc;
use std::time::Duration;

use object_store::ObjectStoreExt;
use rand::seq::{IndexedRandom, IteratorRandom};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tracelake_assemble::{Rules, UserPrice};
use tracelake_derive::{
    Affected, DeriveError, Eraser, Forgetting, Level, RefreshSettings, Refresher, Retention, compact, expire, verify,
};
use tracelake_model::{Call, Reject, Score, Span, Task};
use tracelake_store::{Commit, Lake, garbage, stored_offset};

use crate::faulty_store::{Fault, FaultyStore};
use crate::messages::{HOUR, START, batch};
use crate::world::{DAY, TRACES, World, messages, rows};

/// Of each step's requests, with each fault. `TRACELAKE_TEST_SEEDS` multiplies it.
const REQUESTS_TRIED: usize = 12;

#[derive(Debug, Clone, Copy)]
enum Step {
    Commit,
    Refresh,
    Compact,
    Expire,
    Reprice,
    Reassemble,
    Forget,
    Tidy,
}

const STEPS: [Step; 8] = [
    Step::Commit,
    Step::Refresh,
    Step::Compact,
    Step::Expire,
    Step::Reprice,
    Step::Reassemble,
    Step::Forget,
    Step::Tidy,
];
const FAULTS: [Fault; 4] = [Fault::Fails, Fault::FailsAfterLanding, Fault::DiesAfterLanding, Fault::Stalls];

fn settings() -> RefreshSettings {
    RefreshSettings {
        most_rows_rewritten_at_once: 3,
        most_rows_in_a_round: 6,
        least_rows_of_a_settled_file: 1,
        rows_in_a_piece: 16,
        ..RefreshSettings::default()
    }
}

fn refresher(lake: &Lake, step: Step) -> Refresher {
    let output = if (step as u8) < Step::Reprice as u8 { 2.0 } else { 5.0 };
    let price = UserPrice { model: Some("m".into()), input: Some(1.0), output: Some(output), ..UserPrice::default() };
    let scored_agents = Vec::from_iter((step as u8 >= Step::Reassemble as u8).then(|| "*".into()));
    Refresher::new(lake, Rules { prices: vec![price], scored_agents, ..Rules::default() }, settings())
}

/// The cutoffs fall at noon, between the traces.
fn retention(lake: &Lake) -> Retention {
    let days = |days: u32| Some(lake.now().since(START) + DAY * days + DAY / 2);
    Retention { spans: days(3), calls: days(6), tasks: days(9), rejects: Some(DAY), ..Retention::default() }
}

async fn take(step: Step, lake: &Lake) -> Result<(), DeriveError> {
    let (mut refresher, messages) = (refresher(lake, step), messages());
    match step {
        Step::Commit => {
            while let Some(stored) = stored_offset(lake, "t/0").await?.filter(|stored| *stored < messages.len() as i64)
            {
                // If it is lost, the next turn starts from the offset that won.
                let _ = batch(&messages, Some(stored), 10).commit(lake).await?;
            }
        }
        Step::Refresh | Step::Reprice | Step::Reassemble => while refresher.refresh(false).await?.is_none() {},
        Step::Compact => drop(compact(lake).await?),
        Step::Expire => {
            while expire(&mut refresher, &retention(lake), Duration::ZERO, &mut Affected::default()).await? {}
        }
        Step::Forget => {
            let mut forgetting = Forgetting::default();
            forgetting.subject.add("user_id", "1").unwrap();
            let mut eraser = Eraser::new(lake, &settings());
            eraser.patience = Some(Duration::ZERO);
            drop(eraser.forget(&forgetting).await?)
        }
        Step::Tidy => garbage::tidy(lake, HOUR).await?,
    }
    Ok(())
}

/// Every fact and derived row, once the lake has settled after a step.
async fn content(world: &World, step: Step) -> Result<[Vec<String>; 5], String> {
    let lake = world.start().await;
    let mut refresher = refresher(&lake, step);
    refresher.refresh(true).await.unwrap().unwrap();
    if let Some(problem) = verify(&mut refresher).await.unwrap().iter().find(|finding| finding.level != Level::Ok) {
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
/// Gives whether the step came as far as the fault.
async fn disturb(world: &World, step: Step, fault: Fault, at: usize) -> bool {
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
    futures::join!(first, successor());
    let has_struck = store.has_struck.is_cancelled();
    world.wait(Duration::from_secs(600));
    match lake.get().filter(|_| fault != Fault::DiesAfterLanding && has_struck) {
        Some(survivor) => take(step, survivor).await.unwrap(),
        None => take(step, &world.start().await).await.unwrap(),
    }
    has_struck
}

/// A lake in which every step has work to do: small files, a log that is due a checkpoint, and a crashed load.
async fn prepared() -> World {
    let (world, messages) = (World::new(), messages());
    let lake = world.start().await;
    for offset in 0..TRACES as i64 + 10 {
        assert_eq!(batch(&messages, (offset > 0).then_some(offset), 1).commit(&lake).await.unwrap(), Commit::Landed);
    }
    for number in 0..80 {
        let mut empty = batch(&[], None, 0);
        (empty.ranges[0].source, empty.ranges[0].next) = (format!("idle/{number}"), 1);
        assert_eq!(empty.commit(&lake).await.unwrap(), Commit::Landed);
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
    for earlier in &STEPS[..step as usize] {
        take(*earlier, &before.start().await).await.unwrap();
    }
    let undisturbed = before.fork();
    let counted = FaultyStore::new(&undisturbed.store, None);
    take(step, &undisturbed.try_start(Arc::new(counted.clone())).await.unwrap()).await.unwrap();
    let (expected, writes) = (content(&undisturbed, step).await.unwrap(), counted.writes.lock().unwrap().clone());
    // By hand, from `messages` and the periods: spans, scores, rejects, tasks and calls.
    let counts = match step {
        Step::Commit | Step::Refresh | Step::Compact => [24, 12, 12, 12, 12],
        Step::Expire | Step::Reprice | Step::Reassemble => [8, 12, 0, 10, 7],
        Step::Forget | Step::Tidy => [6, 9, 0, 7, 5],
    };
    assert_eq!(expected.each_ref().map(Vec::len), counts);
    assert!(writes.len() > 3, "{step:?} had nothing to do");

    let tried = REQUESTS_TRIED * std::env::var("TRACELAKE_TEST_SEEDS").map_or(1, |seeds| seeds.parse().unwrap());
    let mut rng = ChaCha8Rng::seed_from_u64(step as u64);
    for fault in FAULTS {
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

/// Each history takes every step in turn. Processes fail at it one after another, each on what the last has left, and a
/// last one meets any fault. `TRACELAKE_TEST_FAULTS` says how many faults must strike in all.
#[tokio::test(flavor = "multi_thread")]
async fn histories_in_which_fault_follows_fault_end_as_an_undisturbed_one() {
    let wanted: usize = std::env::var("TRACELAKE_TEST_FAULTS").map_or(100, |faults| faults.parse().unwrap());
    let before = prepared().await;
    let undisturbed = before.fork();
    let mut requests = Vec::new();
    for step in STEPS {
        let counted = FaultyStore::new(&undisturbed.store, None);
        take(step, &undisturbed.try_start(Arc::new(counted.clone())).await.unwrap()).await.unwrap();
        requests.push(counted.requests());
    }
    let expected = content(&undisturbed, Step::Tidy).await;
    assert_eq!(expected.as_ref().unwrap().each_ref().map(Vec::len), [6, 9, 0, 7, 5]);

    let mut struck = 0;
    for seed in 0.. {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let world = before.fork();
        for (step, requests) in STEPS.into_iter().zip(&requests) {
            for _ in 0..rng.random_range(0..6) {
                // Nobody would end a stall.
                let fault = *FAULTS[..3].choose(&mut rng).unwrap();
                let store = FaultyStore::new(&world.store, Some((fault, rng.random_range(0..*requests))));
                if let Ok(lake) = world.try_start(Arc::new(store.clone())).await {
                    let _ = take(step, &lake).await;
                }
                struck += usize::from(store.has_struck.is_cancelled());
                world.wait(Duration::from_secs(600));
            }
            let fault = *FAULTS.choose(&mut rng).unwrap();
            struck += usize::from(disturb(&world, step, fault, rng.random_range(0..*requests)).await);
        }
        assert_eq!(content(&world, Step::Tidy).await, expected, "with the seed {seed}");
        if struck >= wanted {
            return println!("{struck} faults in {} histories", seed + 1);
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
    renewing_under_other_rules_survives_faults: Reassemble,
    forgetting_survives_faults: Forget,
    trimming_and_deleting_survive_faults: Tidy,
}
