//! A keeper's rounds, driven by a clock that the test moves.

use std::time::Duration;

use serde_json::json;
use tracelake_assemble::Rules;
use tracelake_derive::{Keeper, RefreshSettings, Refresher, Retention};
use tracelake_model::Reject;
use tracelake_store::pending::has_pending;
use tracelake_store::{Commit, DutyFlag, Lake};

use crate::messages::batch;
use crate::visible;
use crate::world::{DAY, World, rows};

fn keeper(lake: &Lake, retention: Retention, has_duty: &DutyFlag) -> Keeper {
    let settings = RefreshSettings { most_rows_rewritten_at_once: 0, ..RefreshSettings::default() };
    Keeper::new(Refresher::new(lake, Rules::default(), settings), retention, has_duty.clone())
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
        keeper.round(false).await.unwrap();
    }
    assert_eq!(visible::tasks(&lake).await[0]["success"], false);
    for (seconds, is_pending) in [(59, true), (1, false)] {
        world.wait(Duration::from_secs(seconds));
        keeper.round(false).await.unwrap();
        assert_eq!(has_pending(&lake.tasks.snapshot().await.unwrap()), is_pending);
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
    holder.round(false).await.unwrap();
    // That is within the lease's term, and after the wait for the first expiry.
    world.wait(Duration::from_secs(6));
    standby.round(false).await.unwrap();
    assert_eq!(duties.each_ref().map(DutyFlag::is_set), [true, false]);
    assert_eq!(rows::<Reject>(&lake.rejects).await.len(), 1);

    holder.stand_down().await;
    standby.round(false).await.unwrap();
    assert_eq!(duties.each_ref().map(DutyFlag::is_set), [false, true]);
    assert_eq!(rows::<Reject>(&lake.rejects).await.len(), 0);
}
