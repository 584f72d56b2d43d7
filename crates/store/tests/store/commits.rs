//! A commit lands exactly once or not at all, whatever other processes do meanwhile.

use std::sync::Arc;

use serde_json::json;
use tracelake_model::{Score, Span, TableKind};
use tracelake_store::{Commit, LakeError, garbage, stored_offset};

use crate::faulty_store::{Fault, FaultyStore};
use crate::messages::{HOUR, batch};
use crate::world::{World, messages, rows};

#[tokio::test(flavor = "multi_thread")]
async fn a_consumer_that_lost_its_partition_is_fenced() {
    let score = json!({ "kind": "score", "trace_id": "t", "name": "n", "value": 1 }).to_string().into_bytes();
    let messages = vec![score; 10];
    let world = World::new();
    let (old_owner, new_owner) = (world.start().await, world.start().await);
    let late = batch(&messages, stored_offset(&old_owner, "t/0").await.unwrap(), 8);
    assert_eq!(batch(&messages, None, 5).commit(&new_owner).await.unwrap(), Commit::Landed);
    assert_eq!(late.commit(&old_owner).await.unwrap(), Commit::Lost);
    assert_eq!(stored_offset(&old_owner, "t/0").await.unwrap(), Some(5));
    assert_eq!(rows::<Score>(&old_owner.scores).await.len(), 5);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_batch_is_stored_once_whichever_request_fails_and_however() {
    let messages = messages();
    let fresh = World::new();
    fresh.start().await;
    let counted = FaultyStore::new(&fresh.fork().store, None);
    let lake = fresh.try_start(Arc::new(counted.clone())).await.unwrap();
    let first = counted.requests();
    assert_eq!(batch(&messages, None, 15).commit(&lake).await.unwrap(), Commit::Landed);
    for fault in [Fault::Fails, Fault::FailsAfterLanding, Fault::DiesAfterLanding] {
        for at in first..counted.requests() {
            let world = fresh.fork();
            let store = FaultyStore::new(&world.store, Some((fault, at)));
            let _ = batch(&messages, None, 15).commit(&world.try_start(Arc::new(store)).await.unwrap()).await;
            let successor = world.start().await;
            assert_eq!(batch(&messages, None, 15).commit(&successor).await.unwrap(), Commit::Landed);
            // The first fifteen messages are twelve calls, a root, a score and a reject.
            let counts = [rows::<Span>(&successor.spans).await.len(), rows::<Score>(&successor.scores).await.len()];
            assert_eq!(counts, [13, 1], "{fault:?} at request {at}");
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_process_that_slept_through_a_trim_neither_commits_into_the_gap_nor_reads_the_past() {
    let (world, messages) = (World::new(), vec![b"{\"success\":true}".to_vec(); 130]);
    let (writer, reader, other) = (world.start().await, world.start().await, world.start().await);
    for sleeper in [&writer, &reader] {
        assert_eq!(stored_offset(sleeper, "t/0").await.unwrap(), None);
    }
    for offset in 0..110 {
        assert_eq!(batch(&messages, (offset > 0).then_some(offset), 1).commit(&other).await.unwrap(), Commit::Landed);
    }
    garbage::tidy(&other, HOUR).await.unwrap();
    // No time has passed by the writer's clock, as when a whole machine is suspended.
    assert!(matches!(batch(&messages, None, 130).commit(&writer).await, Err(LakeError::Overtaken(TableKind::Spans))));
    assert_eq!(stored_offset(&writer, "t/0").await.unwrap(), Some(110));
    world.wait(HOUR);
    assert_eq!(stored_offset(&reader, "t/0").await.unwrap(), Some(110));
    assert_eq!(rows::<Span>(&reader.spans).await.len(), 110);
}

#[tokio::test(flavor = "multi_thread")]
async fn files_that_were_deleted_as_orphans_cannot_be_committed() {
    let (world, messages) = (World::new(), messages());
    world.start().await;
    let counted = FaultyStore::new(&world.fork().store, None);
    let dry_run = world.try_start(Arc::new(counted.clone())).await.unwrap();
    assert_eq!(batch(&messages, None, 3).commit(&dry_run).await.unwrap(), Commit::Landed);
    let entry = counted.writes.lock().unwrap().pop().unwrap();
    let store = FaultyStore::new(&world.store, Some((Fault::Stalls, entry)));
    let slow = world.try_start(Arc::new(store.clone())).await.unwrap();
    let sweep = async {
        store.has_struck.cancelled().await;
        world.wait(25 * HOUR);
        garbage::tidy(&world.start().await, HOUR).await.unwrap();
        store.resume();
    };
    let records = batch(&messages, None, 3);
    let (commit, ()) = futures::join!(records.commit(&slow), sweep);
    assert!(matches!(commit, Err(LakeError::Swept(TableKind::Spans))), "{commit:?}");
    assert_eq!(records.commit(&slow).await.unwrap(), Commit::Landed);
    assert_eq!(rows::<Span>(&slow.spans).await.len(), 3);
}
