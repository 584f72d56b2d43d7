//! A keeper's rounds, driven by a clock that the test moves.

use std::time::Duration;

use serde_json::json;
use tracelake_assemble::Rules;
use tracelake_derive::{Keeper, RefreshSettings, Refresher, Retention};
use tracelake_model::Reject;
use tracelake_store::{Commit, DutyFlag, Lake, Shards};

use crate::messages::batch;
use crate::records::{load, priced, task};
use crate::visible;
use crate::world::{DAY, World, rows};

fn keeper(lake: &Lake, retention: Retention, has_duty: &DutyFlag) -> Keeper {
    let settings = RefreshSettings { most_rows_rewritten_at_once: 0, ..RefreshSettings::default() };
    Keeper::new(Refresher::new(lake, Rules::default(), settings), retention, has_duty.clone())
}

async fn work(keeper: &mut Keeper) {
    while keeper.round(false).await.unwrap() {}
}

#[tokio::test(flavor = "multi_thread")]
async fn a_revision_shows_at_once_and_is_swept_in_after_a_minute() {
    let world = World::new();
    let lake = world.start().await;
    let mut keeper = keeper(&lake, Retention::default(), &DutyFlag::default());
    let failure = json!({ "kind": "score", "trace_id": "t", "name": "success", "value": 0 });
    let messages = [json!({ "trace_id": "t", "success": true }), failure].map(|record| record.to_string().into_bytes());
    for stored in [None, Some(1)] {
        assert_eq!(batch(&messages, stored, 1).commit(&lake).await.unwrap(), Commit::Landed);
        work(&mut keeper).await;
    }
    assert_eq!(visible::tasks(&lake).await[0]["success"], false);
    for (seconds, is_pending) in [(59, true), (1, false)] {
        world.wait(Duration::from_secs(seconds));
        work(&mut keeper).await;
        assert_eq!(lake.tasks.snapshot().await.unwrap().has_pending(Shards::ALL), is_pending);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn only_the_lease_holder_expires_and_a_standby_takes_over_from_it() {
    let world = World::new();
    let lake = world.start().await;
    assert_eq!(batch(&[b"nonsense".to_vec()], None, 1).commit(&lake).await.unwrap(), Commit::Landed);
    let duties = [DutyFlag::default(), DutyFlag::default()];
    let mut holder = keeper(&lake, Retention::default(), &duties[0]);
    let mut standby = keeper(&lake, Retention { rejects: Some(DAY), ..Retention::default() }, &duties[1]);
    work(&mut holder).await;
    // That is within the lease's term, and after the wait for the first expiry.
    world.wait(Duration::from_secs(6));
    work(&mut standby).await;
    assert_eq!(duties.each_ref().map(DutyFlag::is_set), [true, false]);
    assert_eq!(rows::<Reject>(&lake.rejects).await.len(), 1);

    holder.stand_down().await;
    world.wait(Duration::from_secs(2));
    work(&mut standby).await;
    assert_eq!(duties.each_ref().map(DutyFlag::is_set), [false, true]);
    assert_eq!(rows::<Reject>(&lake.rejects).await.len(), 0);
}

/// The leader's lease is renewed by the real clock, and takes the helper on then.
async fn wait_for_shards(world: &World, helper: &mut Keeper) {
    while helper.shards() == Shards::NONE {
        world.wait(Duration::from_millis(100));
        tokio::time::sleep(Duration::from_millis(100)).await;
        work(helper).await;
    }
}

async fn wait_for_all_shards(leader: &Keeper) {
    let has_all = async {
        while leader.shards() != Shards::ALL {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), has_all).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_helper_under_other_rules_gives_its_shards_back() {
    let world = World::new();
    let (lake, other) = (world.start().await, world.start().await);
    let mut leader = keeper(&lake, Retention::default(), &DutyFlag::default());
    let refresher = Refresher::new(&other, priced(&[("m", 1.0)]), RefreshSettings::default());
    let mut helper = Keeper::new(refresher, Retention::default(), DutyFlag::default());
    work(&mut leader).await;
    wait_for_shards(&world, &mut helper).await;

    work(&mut helper).await;

    wait_for_all_shards(&leader).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn two_keepers_each_derive_about_half_and_the_one_that_is_left_derives_all() {
    let world = World::new();
    let lakes = [world.start().await, world.start().await];
    let [mut leader, mut helper] =
        lakes.each_ref().map(|lake| keeper(lake, Retention::default(), &DutyFlag::default()));
    work(&mut leader).await;
    wait_for_shards(&world, &mut helper).await;
    let add = async |traces: std::ops::Range<u32>| {
        load(&lakes[0], traces.flat_map(|trace| task(trace, lakes[0].now(), "m")).collect(), Vec::new()).await;
    };

    add(0..400).await;
    work(&mut leader).await;
    let leaders_part = visible::tasks(&lakes[0]).await.len();
    assert!((150..250).contains(&leaders_part), "{leaders_part}");
    work(&mut helper).await;
    assert_eq!(visible::tasks(&lakes[0]).await.len(), 400);

    drop(helper);
    add(400..500).await;
    world.wait(Duration::from_secs(9));
    wait_for_all_shards(&leader).await;
    work(&mut leader).await;
    assert_eq!((visible::tasks(&lakes[0]).await.len(), visible::calls(&lakes[0]).await.len()), (500, 500));
}
