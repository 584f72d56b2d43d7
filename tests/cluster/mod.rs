//! A scheduler and two executors, each a process on loopback. What they answer is compared with a local run.

mod faults;
mod jobs;
mod sql;

use serde_json::Value;

use crate::support::{Sandbox, Server, free_ports, is_close};

const RUNS_HERE: &str = "the cluster cannot run";

struct Cluster<'a> {
    sandbox: &'a Sandbox,
    scheduler: Server,
    executors: Vec<Server>,
}

impl<'a> Cluster<'a> {
    fn without_executors(sandbox: &'a Sandbox) -> Self {
        let scheduler = sandbox.start(&[], "cluster scheduler --listen 127.0.0.1:0", "scheduling on ");
        Self { sandbox, scheduler, executors: Vec::new() }
    }

    fn new(sandbox: &'a Sandbox) -> Self {
        let mut cluster = Self::without_executors(sandbox);
        for _ in 0..2 {
            cluster.add_executor("");
        }
        cluster
    }

    /// Gives its port.
    fn add_executor(&mut self, flags: &str) -> u16 {
        let (scheduler, port, scratch) =
            (&self.scheduler.address, free_ports(), format!("scratch/{}", self.executors.len()));
        std::fs::create_dir_all(self.sandbox.path(&scratch)).unwrap();
        let line = format!(
            "cluster executor --scheduler {scheduler} --listen 127.0.0.1:{port} --cores 1 --scratch {scratch} {flags}"
        );
        self.executors.push(self.sandbox.start(&[], &line, "joined the scheduler at "));
        port
    }

    /// Whether an executor holds rows that it has worked out.
    fn has_worked(&self, executor: usize) -> bool {
        let entries = walkdir::WalkDir::new(self.sandbox.path(&format!("scratch/{executor}")));
        entries.into_iter().flatten().any(|entry| entry.file_type().is_file())
    }

    fn run(&self, args: &[&str]) -> crate::support::Run {
        self.sandbox.run(&[args, &["--scheduler", &self.scheduler.address, "--partitions", "3"]].concat())
    }

    /// Gives the answer, and what the cluster's run said beside it.
    #[track_caller]
    fn assert_same(&self, args: &[&str]) -> (Value, String) {
        let args = [args, &["--format", "json"]].concat();
        let (here, there) = std::thread::scope(|scope| {
            let here = scope.spawn(|| self.sandbox.run(&args));
            let there = self.run(&args);
            (here.join().unwrap().exits(0), there)
        });
        assert_eq!(there.code, 0, "{args:?}: {}", there.err);
        let [expected, found] = [&here.out, &there.out].map(|out| serde_json::from_str::<Value>(out).unwrap());
        assert_alike(&found, &expected, &format!("{args:?} at "));
        (found, there.err)
    }
}

/// Sums may differ in their last digits, since they are added in another order.
#[track_caller]
fn assert_alike(found: &Value, expected: &Value, place: &str) {
    match (found, expected) {
        (Value::Array(found), Value::Array(expected)) if found.len() == expected.len() => {
            for (index, (found, expected)) in found.iter().zip(expected).enumerate() {
                assert_alike(found, expected, &format!("{place}/{index}"));
            }
        }
        (Value::Object(found), Value::Object(expected)) if found.keys().eq(expected.keys()) => {
            found
                .iter()
                .filter(|(key, _)| *key != "generated_at")
                .for_each(|(key, found)| assert_alike(found, &expected[key], &format!("{place}/{key}")));
        }
        _ => assert!(!found.is_object() && is_close(found, expected), "{place}\ncluster: {found}\n  local: {expected}"),
    }
}
