//! New rules are applied in pieces.

use std::sync::Arc;

use object_store::ObjectStoreExt;
use serde_json::json;
use tracelake_assemble::Rules;
use tracelake_derive::{
    Freshness, Keeper, Level, RefreshSettings, Refresher, Retention, UpkeepSettings, rebuild, verify,
};
use tracelake_store::{DutyFlag, Lake};

use crate::compare::assert_close;
use crate::faulty_store::FaultyStore;
use crate::records::{failure, load, priced, task};
use crate::visible;
use crate::world::World;

/// A piece is then one file.
fn refresher(lake: &Lake, rules: &Rules) -> Refresher {
    let settings =
        RefreshSettings { most_rows_in_a_round: 1, most_rows_rewritten_at_once: 1, ..RefreshSettings::default() };
    Refresher::new(lake, rules.clone(), settings)
}

/// Six files of ten tasks. Those of the second and the fifth used the rare model.
async fn world() -> World {
    let world = World::new();
    let lake = world.start().await;
    let mut refresher = refresher(&lake, &priced(&[("usual", 1.0), ("rare", 1.0)]));
    for file in 0..6 {
        let model = if file % 3 == 1 { "rare" } else { "usual" };
        load(&lake, (0..10).flat_map(|trace| task(10 * file + trace, lake.now(), model)).collect(), Vec::new()).await;
        refresher.refresh(true).await.unwrap().unwrap();
    }
    world
}

async fn total_usd(lake: &Lake) -> f64 {
    visible::tasks(lake).await.iter().map(|task| task["cost_usd"].as_f64().unwrap()).sum()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_new_price_rewrites_only_its_models_files_and_reads_no_span() {
    let world = world().await;
    let store = FaultyStore::new(&world.store, None);
    let lake = world.try_start(Arc::new(store.clone())).await.unwrap();
    let before = [lake.tasks.snapshot().await.unwrap(), lake.calls.snapshot().await.unwrap()];

    let refreshed = refresher(&lake, &priced(&[("usual", 1.0), ("rare", 3.0)])).refresh(true).await.unwrap().unwrap();

    assert_eq!(refreshed.tasks, 20);
    let is_of_spans = |path: &String| path.starts_with("lake/spans/") && path.ends_with(".parquet");
    assert!(!store.paths.lock().unwrap().iter().any(is_of_spans));
    for (table, before) in [&lake.tasks, &lake.calls].into_iter().zip(before) {
        assert_eq!(table.snapshot().await.unwrap().paths().intersection(&before.paths()).count(), 4);
    }
    assert_eq!(total_usd(&lake).await, 40.0 + 20.0 * 3.0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_renewal_takes_new_facts_in_between_its_pieces_and_goes_on_after_a_kill() {
    let dearer = priced(&[("usual", 2.0), ("rare", 2.0)]);
    for rules in [dearer.clone(), Rules { scored_agents: vec!["*".into()], ..dearer }] {
        let lake = world().await.start().await;
        let mut keeper = Keeper::new(refresher(&lake, &rules), Retention::default(), DutyFlag::default());
        while total_usd(&lake).await < 80.0 {
            assert!(keeper.round(false).await.unwrap());
        }
        load(&lake, task(100, lake.now(), "usual").into(), vec![failure(59, lake.now())]).await;
        assert!(keeper.round(false).await.unwrap());
        assert_eq!(visible::tasks(&lake).await.len(), 61);
        assert!(!Freshness::of(&lake, &rules).await.unwrap().follows_rules);
        let left = visible::tasks(&lake).await.iter().filter(|task| task["cost_usd"] == 1.0).count();
        drop(keeper);

        let mut successor = refresher(&lake, &rules);
        assert_eq!(successor.refresh(true).await.unwrap().unwrap().tasks, left as u64);

        assert!((39..=40).contains(&left), "{left}");
        assert_eq!(total_usd(&lake).await, 122.0);
        let failed: Vec<_> = visible::tasks(&lake).await.into_iter().filter(|task| task["success"] == false).collect();
        assert_close(failed, json!([{ "trace_id": "59" }]));
        assert!(verify(&mut successor).await.unwrap().iter().all(|finding| finding.level == Level::Ok));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn going_back_to_the_old_prices_halfway_undoes_the_pieces() {
    let lake = world().await.start().await;
    let dearer = refresher(&lake, &priced(&[("usual", 2.0), ("rare", 2.0)]));
    let mut keeper = Keeper::new(dearer, Retention::default(), DutyFlag::default());
    while total_usd(&lake).await < 80.0 {
        keeper.round(false).await.unwrap();
    }

    refresher(&lake, &priced(&[("usual", 1.0), ("rare", 1.0)])).refresh(true).await.unwrap().unwrap();

    assert_eq!(total_usd(&lake).await, 60.0);
}

#[tokio::test(flavor = "multi_thread")]
async fn going_back_to_the_old_prices_after_a_crash_within_a_piece_undoes_that_too() {
    let world = world().await;
    let lake = world.start().await;
    let dearer = refresher(&lake, &priced(&[("usual", 2.0), ("rare", 2.0)]));
    let mut keeper = Keeper::new(dearer, Retention::default(), DutyFlag::default());
    while total_usd(&lake).await < 70.0 {
        keeper.round(false).await.unwrap();
    }
    let version = lake.calls.snapshot().await.unwrap().version;
    world.store.delete(&format!("lake/calls/_delta_log/{version:020}.json").into()).await.unwrap();

    let lake = world.start().await;
    refresher(&lake, &priced(&[("usual", 1.0), ("rare", 1.0)])).refresh(true).await.unwrap().unwrap();

    assert_eq!(total_usd(&lake).await, 60.0);
}

#[tokio::test(flavor = "multi_thread")]
async fn two_rebuilds_at_once_both_end() {
    let world = world().await;
    let run = async || {
        let mut refresher = refresher(&world.start().await, &priced(&[("usual", 1.0), ("rare", 1.0)]));
        rebuild(&mut refresher, &UpkeepSettings::default()).await.unwrap().tasks
    };

    let (first, second) = futures::join!(run(), run());

    assert!(first.max(second) >= 60);
    assert_eq!(total_usd(&world.start().await).await, 60.0);
}
