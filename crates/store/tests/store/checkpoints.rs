//! A checkpoint stands in for every entry before it.

use object_store::ObjectStoreExt;
use serde_json::{Value, json};
use tracelake_model::Span;
use tracelake_store::{Commit, Lake, Marker, Shards, compact, garbage, stored_offset};

use crate::messages::{HOUR, batch};
use crate::world::{World, rows};

async fn commit_one_by_one(lake: &Lake, offsets: std::ops::Range<i64>) {
    let messages: Vec<_> =
        (0..offsets.end).map(|id| json!({ "trace_id": id, "success": true }).to_string().into_bytes()).collect();
    for offset in offsets {
        assert_eq!(batch(&messages, (offset > 0).then_some(offset), 1).commit(lake).await.unwrap(), Commit::Landed);
    }
}

fn entry(version: i64) -> object_store::path::Path {
    format!("lake/spans/_delta_log/{version:020}.json").into()
}

/// Commits as another program would.
async fn commit_foreign(world: &World, lake: &Lake, action: Value) {
    let version = lake.spans.snapshot().await.unwrap().version + 1;
    world.store.put(&entry(version), action.to_string().into()).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn one_checkpoint_builds_on_another_and_leaves_out_replaced_files() {
    let world = World::new();
    let lake = world.start().await;
    for offsets in [0..101, 101..202] {
        commit_one_by_one(&lake, offsets).await;
        assert!(compact(&lake.spans, |_, _| true).await.unwrap() > 0);
        world.wait(HOUR);
        garbage::tidy(&lake, HOUR).await.unwrap();
    }
    let followed = lake.spans.snapshot().await.unwrap();
    assert!(world.store.head(&entry(followed.version - 1)).await.is_err(), "the log was not trimmed");

    let restarted = world.start().await;
    assert_eq!(restarted.spans.snapshot().await.unwrap().files(), followed.files());
    assert_eq!(stored_offset(&restarted, "t/0").await.unwrap(), Some(202));
    assert_eq!(rows::<Span>(&restarted.spans).await.len(), 202);
}

#[tokio::test(flavor = "multi_thread")]
async fn another_programs_file_keeps_its_name_through_a_checkpoint() {
    let world = World::new();
    let lake = world.start().await;
    let add = json!({ "path": "a%20b%25.parquet", "size": 1, "partitionValues": {}, "modificationTime": 0, "dataChange": true });
    commit_foreign(&world, &lake, json!({ "add": add })).await;
    commit_one_by_one(&lake, 0..100).await;
    garbage::tidy(&lake, HOUR).await.unwrap();
    assert!(world.store.head(&entry(1)).await.is_err(), "the log was not trimmed");
    assert!(world.start().await.spans.snapshot().await.unwrap().paths().contains("a b%.parquet"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_table_with_features_that_a_checkpoint_would_lose_keeps_its_log() {
    let world = World::new();
    let lake = world.start().await;
    let protocol = json!({ "minReaderVersion": 1, "minWriterVersion": 7, "writerFeatures": ["rowTracking"] });
    commit_one_by_one(&lake, 0..100).await;
    commit_foreign(&world, &lake, json!({ "protocol": protocol })).await;
    let refusal = garbage::tidy(&lake, HOUR).await.unwrap_err().to_string();
    assert!(refusal.contains("features of Delta"), "{refusal}");
    assert!(world.store.head(&entry(1)).await.is_ok());
}

/// The ids are those of formats 1 and 2. Under any other, a lake would forget its cursors and offsets.
#[tokio::test(flavor = "multi_thread")]
async fn markers_have_the_ids_that_lakes_have_stored() {
    let shard = Shards::ALL.iter().last().unwrap();
    let markers = [
        (Marker::Offset("kafka/c/t/0".into()), "kafka/c/t/0"),
        (Marker::SpansCursor(shard), "tracelake/cursor/spans"),
        (Marker::SpansCursor(shard), "tracelake/cursor/spans/7"),
        (Marker::Replay(shard), "tracelake/cursor/spans"),
        (Marker::Replay(shard), "tracelake/replay/7"),
        (Marker::ScoresCursor(shard), "tracelake/cursor/scores"),
        (Marker::ScoresCursor(shard), "tracelake/cursor/scores/7"),
        (Marker::Rules, "tracelake/rules"),
        (Marker::Sealed, "tracelake/sealed"),
        (Marker::Pending(shard), "tracelake/pending"),
        (Marker::Pending(shard), "tracelake/pending/7"),
        (Marker::Assembly, "tracelake/assembly"),
        (Marker::Renewal, "tracelake/renewal"),
        (Marker::ExpiredBefore, "tracelake/expired-before"),
        (Marker::LastAlert, "tracelake/last-alert"),
        (Marker::Schedule("weekly".into()), "tracelake/schedule/weekly"),
        (Marker::Rows, "tracelake/rows"),
        (Marker::Swept, "tracelake/swept"),
    ];
    let world = World::new();
    let lake = world.start().await;
    for (version, (marker, id)) in (1..).zip(markers) {
        commit_foreign(&world, &lake, json!({ "txn": { "appId": id, "version": version } })).await;
        assert_eq!(lake.spans.snapshot().await.unwrap().marker(&marker), Some(version), "{id}");
    }
}
