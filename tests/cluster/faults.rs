//! A cluster that loses a process, or is set up wrongly, gives the right answer or none.

use std::process::Command;

use serde_json::json;

use super::Cluster;
use crate::support::{Run, Sandbox, free_ports};

const TASKS: u64 = 1500;
/// Its first stages are quick and its join is slow, so a kill comes while rows wait on both executors.
const SLOW: &str = "SELECT a.agent, count(*) AS pairs FROM tasks a JOIN tasks b USING (agent)
    WHERE md5(a.trace_id || b.trace_id) <> '' GROUP BY 1 ORDER BY 1";

fn loaded() -> Sandbox {
    let sandbox = Sandbox::new();
    let task = |number: u64| json!({ "trace_id": number.to_string(), "agent": format!("agent-{}", number % 6), "success": true });
    let tasks: Vec<_> = (0..TASKS).map(task).collect();
    tasks.chunks(500).for_each(|some| sandbox.load(some));
    sandbox
}

fn right_answer() -> String {
    (0..6).fold("agent,pairs\n".into(), |csv, agent| format!("{csv}agent-{agent},{}\n", (TASKS / 6).pow(2)))
}

/// Runs [`SLOW`], and calls `kill` once the last executor holds some of its rows.
fn interrupted(cluster: &Cluster<'_>, kill: impl FnOnce()) -> Run {
    std::thread::scope(|scope| {
        let query = scope.spawn(|| cluster.run(&["sql", SLOW, "--format", "csv"]));
        let last = cluster.executors.len() - 1;
        cluster.scheduler.wait_until("the executor's first rows", || cluster.has_worked(last));
        assert!(!query.is_finished());
        kill();
        query.join().unwrap()
    })
}

#[track_caller]
fn assert_clear_error(run: Run) {
    let run = run.exits(1).says("gave no answer").says("run it again");
    assert_eq!(run.out, "");
}

#[test]
fn a_killed_executor_gives_the_right_answer_or_a_clear_error() {
    let sandbox = loaded();
    let cluster = Cluster::new(&sandbox);

    let run = interrupted(&cluster, || cluster.executors[1].signal(nix::sys::signal::SIGKILL));

    if run.code == 0 {
        assert_eq!(run.out, right_answer())
    } else {
        assert_clear_error(run)
    }
    assert_eq!(cluster.run(&["sql", SLOW, "--format", "csv"]).exits(0).out, right_answer());
}

#[test]
fn losing_the_last_executor_or_the_scheduler_is_a_clear_error() {
    for kills_scheduler in [false, true] {
        let sandbox = loaded();
        let mut cluster = Cluster::without_executors(&sandbox);
        cluster.add_executor("");
        let victim = if kills_scheduler { &cluster.scheduler } else { &cluster.executors[0] };

        assert_clear_error(interrupted(&cluster, || victim.signal(nix::sys::signal::SIGKILL)));
    }
}

#[test]
fn a_cluster_that_is_set_up_wrongly_says_how() {
    let (sandbox, count) =
        (Sandbox::with(&[json!({ "agent": "a", "success": true })]), ["sql", "SELECT max(agent) FROM tasks"]);
    sandbox.pipe(&["ingest", "-", "--lake", "other"], b"{\"success\":true}").exits(0);
    let at = |address: &str| sandbox.run(&[&count[..], &["--scheduler", address]].concat());
    let mut cluster = Cluster::without_executors(&sandbox);

    at(&format!("127.0.0.1:{}", free_ports())).exits(1).says("no scheduler answers");
    at(&sandbox.serve("--role query").address).exits(1).says("is not a scheduler");
    at("localhost").exits(2).says("HOST:PORT");
    cluster.run(&count).exits(1).says("has no executor");
    cluster.add_executor("--lake other");
    cluster.run(&count).exits(1).says("this same --lake");
    sandbox.sh("cluster scheduler --listen 0.0.0.0:0").exits(2).says("--trusted-network");
    assert_eq!(cluster.executors.remove(0).terminate(), Some(0));
    assert_eq!(cluster.scheduler.terminate(), Some(0));
}

#[test]
fn with_a_token_only_those_who_have_it_reach_any_port() {
    let mut sandbox = Sandbox::new();
    sandbox.environment.push(("TRACELAKE_CLUSTER_TOKEN", "secret".into()));
    sandbox.sh("generate --tasks 200 --output all.pb").exits(0);
    sandbox.sh("ingest all.pb").exits(0);
    let mut cluster = Cluster::without_executors(&sandbox);
    let ports = [cluster.add_executor(""), cluster.add_executor("")];

    cluster.assert_same(&["sql", "SELECT agent, count(DISTINCT trace_id) FROM calls GROUP BY 1 ORDER BY 1"]);

    for token in ["", "secre", "secret2"] {
        let mut query = sandbox.command(&["sql", "SELECT 1", "--scheduler", &cluster.scheduler.address]);
        Run::from(query.env("TRACELAKE_CLUSTER_TOKEN", token).output().unwrap()).exits(1).says("has a token");
    }
    for address in ports.map(|port| format!("127.0.0.1:{port}")).iter().chain([&cluster.scheduler.address]) {
        let status = |agent: &str| {
            let url = format!("http://{address}/arrow.flight.protocol.FlightService/DoGet");
            let flags =
                ["-sd", "", "--http2-prior-knowledge", "--noproxy", "*", "-o", "/dev/null", "-w", "%{http_code}"];
            Run::from(Command::new("curl").args(flags).args(["--user-agent", agent, &url]).output().unwrap()).out
        };
        assert_eq!([status("tonic"), status("tracelake/secret tonic")], ["401", "200"], "{address}");
    }
}
