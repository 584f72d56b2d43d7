//! What a session promises, on a small lake in memory.

use std::sync::Arc;

use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::logical_expr::{ident, lit};
use datafusion::physical_plan::displayable;
use datafusion::prelude::{SessionConfig, SessionContext};
use object_store::ObjectStoreExt;
use object_store::memory::InMemory;
use serde::Deserialize;
use serde_json::{Value, json};
use tracelake_assemble::Rules;
use tracelake_model::{Ending, Row, Span, Task, TaskState, Time};
use tracelake_store::{Change, Lake, Pending, Reach, Shards};

use crate::success::HistoryCache;
use crate::{Arguments, Engine, Period, Scope, Session, TaskFilter};

const ODD_NAME: &str = "it\\'s '' $odd";

fn task(trace_id: &str, agent: &str) -> Task {
    Task { trace_id: trace_id.into(), agent: Some(agent.into()), ..Task::default() }
}

async fn engine() -> Engine {
    let url = "memory:///lake".parse().unwrap();
    let lake = Lake::open_or_create_in(Arc::new(InMemory::new()), &url, Arc::new(|| Time(1))).await.unwrap();
    lake.tasks.append(&[task("a", ODD_NAME), task("b", ODD_NAME), task("c", "other")]).await.unwrap();
    let span =
        |trace_id: &str, input: &str| Span { trace_id: trace_id.into(), input: Some(input.into()), ..Span::default() };
    lake.spans.append(&[span("a", "hello"), span("b", "goodbye"), span("c", "hello")]).await.unwrap();
    Engine::new(&lake, Rules::default()).unwrap()
}

async fn session() -> Session {
    engine().await.session(Scope::default()).unwrap()
}

async fn table(session: &Session, sql: &str) -> Value {
    json!(session.records(sql, &Arguments::default()).await.unwrap().rows)
}

#[tokio::test]
async fn a_filter_holds_however_a_query_names_tasks_and_so_does_its_written_form() {
    let engine = engine().await;
    let of_agent = ident("agent").eq(lit(ODD_NAME));
    let filter = TaskFilter { on_task: vec![of_agent.clone(), ident("trace_id").not_eq(lit("b"))] };
    let greeted = ["SELECT trace_id FROM spans WHERE input = 'hello'".to_owned()];
    let narrowed = engine.session(Scope { filter: filter.clone(), ..Scope::default() }).unwrap();
    let whole = engine.session(Scope::default()).unwrap();
    for sql in [
        "SELECT trace_id FROM\n    TASKS",
        "SELECT t.trace_id FROM spans JOIN \"tasks\" AS t USING (trace_id)",
        "SELECT trace_id FROM spans WHERE trace_id IN (SELECT trace_id FROM tasks)",
        "-- With a comment: é\r\n\n  with own AS (SELECT * FROM tasks) SELECT trace_id FROM own",
    ] {
        assert_eq!(table(&narrowed, sql).await, json!([["a"]]), "{sql}");
        let written = TaskFilter { on_task: vec![of_agent.clone()] }.written_into(sql, &greeted).unwrap();
        assert_eq!(table(&whole, &written).await, json!([["a"]]), "{written}");
    }
}

#[tokio::test]
async fn a_pending_row_stands_in_for_the_stored_one_and_meets_the_filter_itself() {
    let engine = engine().await;
    let lake = engine.lake();
    let snapshot = lake.tasks.snapshot().await.unwrap();
    let pending =
        Pending { shards: Shards::ALL, rows: vec![Task::to_batch(&[task("b", "other")])], reach: Reach::default() };
    let change = Change { pending: Some(pending), ..Change::default() };
    assert!(lake.tasks.commit_after(&snapshot, &change).await.unwrap().has_landed());
    for (agent, expected) in [(ODD_NAME, json!([["a"]])), ("other", json!([["b"], ["c"]]))] {
        let filter = TaskFilter { on_task: vec![ident("agent").eq(lit(agent))] };
        let session = engine.session(Scope { filter, ..Scope::default() }).unwrap();
        assert_eq!(table(&session, "SELECT trace_id FROM tasks ORDER BY 1").await, expected);
    }
}

#[tokio::test]
async fn a_view_is_planned_only_if_the_statement_reads_it() {
    let session = session().await;
    table(&session, "SELECT 'latest_scores' AS call_inputs -- not latest_scores").await;
    assert!(session.context().table_provider("latest_scores").await.is_err());
    table(&session, "SELECT count(*) FROM public.LATEST_SCORES").await;
    assert!(session.context().table_provider("latest_scores").await.is_ok());
}

#[derive(Debug, PartialEq, Deserialize)]
struct Sums {
    tasks: f64,
    usd: Option<f64>,
    first: Option<Time>,
}

#[tokio::test]
async fn a_missing_column_or_an_unexpected_null_is_an_error_and_never_a_zero() {
    let session = session().await;
    let read = async |columns: &str| {
        let sql = format!("SELECT to_timestamp_seconds(2) AS first, {columns}");
        session.rows::<Sums>(&sql, &Arguments::default()).await.map_err(|error| error.to_string())
    };
    assert_eq!(
        read("3 AS tasks, NULL AS usd").await,
        Ok(vec![Sums { tasks: 3.0, usd: None, first: Some(Time(2_000_000)) }])
    );
    assert!(read("3 AS tasks, 1.5 AS uds").await.unwrap_err().contains("no column `usd`"));
    assert!(read("3 AS tasks, 1.5 AS uds WHERE false").await.unwrap_err().contains("no column `usd`"));
    assert!(read("CAST(NULL AS DOUBLE) AS tasks, 1.5 AS usd").await.unwrap_err().contains("column `tasks`"));
    assert!(read("'three' AS tasks, 1.5 AS usd").await.unwrap_err().contains("column `tasks`"));
}

#[tokio::test]
async fn a_macro_keeps_its_arguments_whole_and_refuses_a_clause_that_it_would_drop() {
    let session = session().await;
    // The arguments have the names of each other's parameters.
    let swapped =
        "SELECT 2 * known_usd(unpriced_calls + 1, cost_usd) FROM (SELECT 1.0 AS unpriced_calls, 0.0 AS cost_usd)";
    assert_eq!(table(&session, swapped).await, json!([[4.0]]));
    for call in ["cost_per_success() FILTER (WHERE false)", "cost_per_success(cost_usd)"] {
        let refusal = session.plan(&format!("SELECT {call} FROM tasks"), &Arguments::default()).await.unwrap_err();
        assert!(refusal.to_string().contains("write it as cost_per_success()"), "{refusal}");
    }
}

#[tokio::test]
async fn only_a_key_that_is_marked_nearly_unique_is_grouped_in_one_pass() {
    let config = SessionConfig::new().with_target_partitions(2);
    let context = SessionContext::new_with_state(Engine::bare_state(config, RuntimeEnv::default().into()).unwrap());
    for (key, is_one_pass) in [("nearly_unique(unit)", true), ("unit", false)] {
        let sql = format!("SELECT count(*) FROM (SELECT value % 999 AS unit FROM range(100000)) GROUP BY {key}");
        let plan = context.sql(&sql).await.unwrap().create_physical_plan().await.unwrap();
        let plan = displayable(plan.as_ref()).indent(false).to_string();
        assert_eq!(plan.contains("mode=SinglePartitioned"), is_one_pass, "{plan}");
    }
}

#[tokio::test]
async fn a_roll_up_reads_a_file_once_and_still_follows_periods_filters_and_revisions() {
    const MINUTE: i64 = 60_000_000;
    let engine = engine().await;
    let lake = engine.lake();
    let started = |number: i64, usd| Task {
        start_time: Some(Time(number * MINUTE / 1000)),
        cost_usd: Some(usd),
        ..task(&number.to_string(), if number % 4 == 0 { "rare" } else { "usual" })
    };
    // A thousand tasks a minute: two files of five minutes, and a few in the eleventh.
    for numbers in [0..5000, 5000..10_000, 10_000..10_010] {
        lake.tasks.append(&numbers.map(|number| started(number, 1.0)).collect::<Vec<_>>()).await.unwrap();
    }
    let sums = async |scope: Scope| {
        table(&engine.session(scope).unwrap(), "SELECT sum(received), sum(usd) FROM task_minutes").await
    };
    let between = |since, until| Scope::from(Period { since: Some(Time(since)), until: Some(Time(until)) });
    assert_eq!(sums(Scope::default()).await, json!([[10_013, 10_010.0]]));
    assert_eq!(sums(between(MINUTE / 2, 7 * MINUTE + 1)).await, json!([[6000, 6000.0]]));
    let filter = TaskFilter { on_task: vec![ident("agent").eq(lit("rare"))] };
    assert_eq!(sums(Scope { filter, ..between(MINUTE / 2, 7 * MINUTE + 1) }).await, json!([[1500, 1500.0]]));

    let snapshot = lake.tasks.snapshot().await.unwrap();
    let file_from = |start| snapshot.files().iter().find(|file| file.oldest() == Some(Time(start))).unwrap();
    let rows = vec![Task::to_batch(&[started(7000, 101.0)])];
    let pending = Pending { shards: Shards::ALL, rows, reach: Reach::of([&**file_from(5 * MINUTE)]) };
    let change = Change { pending: Some(pending), ..Change::default() };
    assert!(lake.tasks.commit_after(&snapshot, &change).await.unwrap().has_landed());
    assert_eq!(sums(Scope::default()).await, json!([[10_013, 10_110.0]]));

    // This one has none of the file's columns in memory.
    let fresh = Engine::new(lake, Rules::default()).unwrap();
    let count = "SELECT sum(received), sum(usd) FROM task_minutes";
    assert_eq!(table(&fresh.session(Scope::default()).unwrap(), count).await, json!([[10_013, 10_110.0]]));
    lake.store().delete(&lake.tasks.location_of(file_from(0))).await.unwrap();
    assert_eq!(table(&fresh.session(Scope::default()).unwrap(), count).await, json!([[10_013, 10_110.0]]));
}

#[tokio::test]
async fn a_task_whose_start_moves_out_of_its_file_has_its_label_counted_once() {
    let labelled = |trace_id, start| Task {
        start_time: Some(Time(start)),
        state: TaskState::Finished,
        ending: Some(Ending::Healthy),
        reported_success: Some(true),
        weight: Some(1.0),
        ..task(trace_id, "labelled")
    };
    let history_of = async |stored: [Task; 2], pending: &[Task]| {
        let engine = engine().await;
        let tasks = &engine.lake().tasks;
        tasks.append(&stored).await.unwrap();
        let pending = Pending { shards: Shards::ALL, rows: vec![Task::to_batch(pending)], reach: Reach::default() };
        let change = Change { pending: Some(pending), ..Change::default() };
        assert!(tasks.commit_if(&change, &[]).await.unwrap().has_landed());
        let snapshot = tasks.snapshot().await.unwrap();
        format!("{:?}", HistoryCache::default().history(engine.lake(), &snapshot).await.unwrap())
    };

    assert_eq!(
        history_of([labelled("d", 5), labelled("e", 6)], &[labelled("d", 4)]).await,
        history_of([labelled("d", 4), labelled("e", 6)], &[]).await
    );
}
