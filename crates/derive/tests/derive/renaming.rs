//! A `forget` that gives traces new ids changes no figure, wherever it is killed.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tracelake_assemble::Rules;
use tracelake_derive::{DeriveError, Eraser, Forgetting, Level, RefreshSettings, Refresher, rebuild, verify};
use tracelake_model::{Call, Score, Span, Task};
use tracelake_store::{Commit, Lake};

use crate::faulty_store::{Fault, FaultyStore};
use crate::messages::{HOUR, START, batch};
use crate::world::{World, rows};

const SESSION: &str = "chat-204";

/// The longer trace is sealed, although its spans stay.
fn settings() -> RefreshSettings {
    RefreshSettings { most_spans_in_a_trace: 3, ..RefreshSettings::default() }
}

async fn prepared() -> World {
    let mut records = Vec::new();
    for (trace, calls) in [(format!("{SESSION}#1"), 1), (format!("{SESSION}#2"), 4)] {
        let span = |id: usize| json!({ "trace_id": trace, "span_id": id, "session_id": SESSION, "start_time": START.to_string() });
        for id in 0..=calls {
            let mut span = span(id);
            match id {
                0 => span["kind"] = "agent".into(),
                _ => (span["model"], span["parent_span_id"]) = ("m".into(), 0.into()),
            }
            records.push(span);
        }
        records.push(json!({ "kind": "score", "trace_id": trace, "name": "success", "value": 0 }));
    }
    let messages: Vec<_> = records.iter().map(|record| record.to_string().into_bytes()).collect();
    let world = World::new();
    let lake = world.start().await;
    assert_eq!(batch(&messages, None, messages.len()).commit(&lake).await.unwrap(), Commit::Landed);
    Refresher::new(&lake, Rules::default(), settings()).refresh(true).await.unwrap().unwrap();
    world
}

async fn forget(lake: &Lake) -> Result<(), DeriveError> {
    let mut forgetting = Forgetting { keeps_spend: true, ..Forgetting::default() };
    forgetting.subject.add("session_id", SESSION).unwrap();
    carry_out(lake, &forgetting).await
}

async fn carry_out(lake: &Lake, forgetting: &Forgetting) -> Result<(), DeriveError> {
    let mut eraser = Eraser::new(lake, &settings());
    eraser.patience = Some(Duration::ZERO);
    eraser.forget(forgetting).await.map(drop)
}

/// Whether each task is sealed, and whether it succeeded.
async fn tasks_in(lake: &Lake) -> Vec<(bool, Option<bool>)> {
    let tasks = rows::<Task>(&lake.tasks).await.into_iter().map(|row| serde_json::from_str::<Value>(&row).unwrap());
    let mut tasks: Vec<_> = tasks.map(|task| (task["is_sealed"] == true, task["success"].as_bool())).collect();
    tasks.sort();
    tasks
}

#[tokio::test(flavor = "multi_thread")]
async fn a_rebuild_after_a_killed_forget_keeps_each_task_once_with_its_score() {
    let before = prepared().await;
    let expected = [(false, Some(false)), (true, Some(false))];
    assert_eq!(tasks_in(&before.start().await).await, expected);
    let undisturbed = before.fork();
    let counted = FaultyStore::new(&undisturbed.store, None);
    forget(&undisturbed.try_start(Arc::new(counted.clone())).await.unwrap()).await.unwrap();
    let writes = counted.writes.lock().unwrap().clone();

    // The first two writes are those of starting up.
    for at in &writes[2..] {
        let world = before.fork();
        let store = FaultyStore::new(&world.store, Some((Fault::DiesAfterLanding, *at)));
        let _ = forget(&world.try_start(Arc::new(store)).await.unwrap()).await;
        world.wait(HOUR);
        let lake = world.start().await;
        let mut refresher = Refresher::new(&lake, Rules::default(), settings());

        rebuild(&mut refresher, &Default::default()).await.unwrap();
        assert_eq!(tasks_in(&lake).await, expected, "killed at request {at}");
        forget(&lake).await.unwrap();

        assert_eq!(tasks_in(&lake).await, expected, "killed at request {at}");
        let findings = verify(&mut refresher).await.unwrap();
        assert!(findings.iter().all(|finding| finding.level == Level::Ok), "at request {at}: {findings:?}");
        let Lake { spans, scores, tasks, calls, .. } = &lake;
        let left = [
            rows::<Span>(spans).await,
            rows::<Score>(scores).await,
            rows::<Task>(tasks).await,
            rows::<Call>(calls).await,
        ];
        assert!(!left.concat().concat().contains(SESSION), "killed at request {at}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_trace_that_a_killed_forget_has_renamed_can_still_be_forgotten_by_its_old_id() {
    let before = prepared().await;
    let mut of_one_trace = Forgetting::default();
    of_one_trace.subject.add("trace_id", &format!("{SESSION}#1")).unwrap();
    for at in 0.. {
        let world = before.fork();
        let store = FaultyStore::new(&world.store, Some((Fault::DiesAfterLanding, at)));
        if let Ok(lake) = world.try_start(Arc::new(store)).await {
            assert!(forget(&lake).await.is_err(), "it was never killed between the tables");
        }
        world.wait(HOUR);
        let lake = world.start().await;
        if !rows::<Span>(&lake.spans).await.concat().contains("#1") {
            carry_out(&lake, &of_one_trace).await.unwrap();

            assert_eq!(tasks_in(&lake).await, [(true, Some(false))]);
            return assert_eq!(rows::<Span>(&lake.spans).await.len(), 5);
        }
    }
}
