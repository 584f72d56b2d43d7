//! The files of `deploy/`, each under its own validator. `TRACELAKE_TEST_VALIDATORS` is a folder with `docker-compose`,
//! `kustomize` and the programs of Kubernetes.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::real_kafka::Topic;
use crate::real_servers::Broker;
use crate::support::{
    Helper, Run, Sandbox, eventually, free_ports, from_environment, now_seconds, read_json, repository, send, succeeds,
};

fn deployed(name: &str) -> PathBuf {
    repository().join("deploy").join(name)
}

fn validator(name: &str) -> Command {
    Command::new(Path::new(&from_environment("TRACELAKE_TEST_VALIDATORS")).join(name))
}

fn yaml_documents(path: &Path) -> Vec<Value> {
    let script = "import json, sys, yaml; json.dump(list(yaml.safe_load_all(open(sys.argv[1]))), sys.stdout)";
    serde_json::from_str(&succeeds(
        Command::new(from_environment("TRACELAKE_TEST_PYTHON")).args(["-c", script]).arg(path),
    ))
    .unwrap()
}

/// Arguments are read in order, so help is shown only if all before it were known.
#[track_caller]
fn assert_understood(sandbox: &Sandbox, arguments: &Value) {
    let words = arguments.as_array().unwrap().iter().map(|word| word.as_str().unwrap());
    sandbox.run(&words.chain(["--help"]).collect::<Vec<_>>()).exits(0);
}

#[test]
#[ignore = "needs docker-compose"]
fn the_compose_file_is_valid_and_its_parts_agree() {
    let mut compose = validator("docker-compose");
    compose.env_clear().arg("--file").arg(deployed("compose.yaml")).args(["config", "--format", "json"]);
    Run::from(compose.env("S3_SECRET", "secret").output().unwrap()).exits(1).says("set TRACELAKE_TOKEN");

    let project: Value = serde_json::from_str(&succeeds(compose.env("TRACELAKE_TOKEN", "token"))).unwrap();

    let command = &project["services"]["tracelake"]["command"];
    assert_understood(&Sandbox::new(), command);
    let exporter = &yaml_documents(&deployed("collector.yaml"))[0]["exporters"]["kafka"];
    let topics = ["traces", "logs"].map(|signal| exporter[signal]["topic"].as_str().unwrap());
    assert!(command.as_array().unwrap().contains(&format!("--topic={}", topics.join(",")).into()));
    assert!(project["services"]["topics"]["command"].to_string().contains(&topics.join(" ")));
}

#[test]
#[ignore = "needs the OpenTelemetry Collector and Apache Kafka"]
fn a_real_collector_loses_nothing_through_an_outage_of_kafka_and_its_own_death() {
    let (broker, sandbox, port) = (Broker::new(), Sandbox::new(), free_ports());
    let topic = Topic::at(broker.address(), 2);
    let http = format!("127.0.0.1:{port}");
    let changes = [
        format!("receivers.otlp.protocols.http.endpoint={http}"),
        format!("receivers.otlp.protocols.grpc.endpoint=127.0.0.1:{}", port + 1),
        format!("exporters.kafka.traces.topic={}", topic.name),
        "extensions.file_storage.directory=.".into(),
        "service.telemetry.metrics.level=none".into(),
    ];
    let start_collector = || {
        let mut collector = Command::new(from_environment("TRACELAKE_TEST_COLLECTOR"));
        collector
            .arg("--config")
            .arg(deployed("collector.yaml"))
            .args(changes.iter().map(|change| format!("--set={change}")));
        collector.env("KAFKA_BROKERS", broker.address()).current_dir(sandbox.path("")).stderr(Stdio::null());
        let collector = Helper(collector.spawn().unwrap());
        assert!(eventually(|| std::net::TcpStream::connect(&http).is_ok()));
        collector
    };
    sandbox.sh("generate --tasks 200 --encoding otlp-json --output all.jsonl --truth truth.jsonl").exits(0);
    let requests = std::fs::read_to_string(sandbox.path("all.jsonl")).unwrap();
    let requests: Vec<_> = requests.lines().collect();
    let push = |requests: &[&str]| {
        for request in requests {
            let signal = if request.contains("resourceSpans") { "traces" } else { "logs" };
            let answer =
                send(&http, &format!("POST /v1/{signal}"), &["Content-Type: application/json"], request.as_bytes());
            assert_eq!(answer.unwrap().status, 200);
        }
    };
    let logs = Topic::named(broker.address(), "otlp_logs", 1);
    let (before, during) = requests.split_at(requests.len() / 2);

    let collector = start_collector();
    push(before);
    broker.script("stop");
    push(during);
    // A sender gives up after ten seconds, and the Collector must not.
    std::thread::sleep(std::time::Duration::from_secs(12));
    drop(collector);
    let _collector = start_collector();
    broker.script("start");

    let direct = Sandbox::new();
    direct.pipe(&["ingest", "-"], requests.join("\n").as_bytes()).exits(0);
    let facts = "(SELECT trace_id, span_id FROM spans UNION SELECT trace_id, name FROM scores)";
    let load = format!("ingest {},{}", topic.flags(), logs.name);
    assert!(eventually(|| sandbox.sh(&load).code == 0 && sandbox.count(facts) == direct.count(facts)));
    sandbox.assert_tasks_are_the_truth();
}

/// Writes them to `all.yaml`.
fn built_manifests() -> Sandbox {
    let sandbox = Sandbox::new();
    succeeds(Command::new("cp").arg("-r").arg(deployed("kubernetes")).arg(sandbox.path("")));
    sandbox.write("kubernetes/token", "a token");
    sandbox.write("kubernetes/figures-token", "another");
    sandbox.write("all.yaml", succeeds(validator("kustomize").arg("build").arg(sandbox.path("kubernetes"))));
    sandbox
}

#[test]
#[ignore = "needs kube-apiserver, etcd and kubectl"]
fn a_real_api_server_takes_the_manifests_under_its_strictest_policy_for_pods() {
    let (sandbox, port) = (built_manifests(), free_ports());
    let [store, peers] = [port, port + 1].map(|port| format!("http://127.0.0.1:{port}"));
    let start = |program: &str, line: String| {
        let mut command = validator(program);
        Helper(
            command.args(line.split_whitespace()).current_dir(sandbox.path("")).stderr(Stdio::null()).spawn().unwrap(),
        )
    };
    succeeds(Command::new("openssl").args(["genrsa", "-out", "accounts.key"]).current_dir(sandbox.path("")));
    sandbox.write("tokens.csv", "test,test,1,system:masters");
    let _etcd = start(
        "etcd",
        format!(
            "--listen-client-urls {store} --advertise-client-urls {store} --listen-peer-urls {peers} --unsafe-no-fsync"
        ),
    );
    let _api = start(
        "kube-apiserver",
        format!(
            "--etcd-servers {store} --bind-address 127.0.0.1 --secure-port {} --advertise-address 192.0.2.1 --cert-dir .
            --endpoint-reconciler-type none --token-auth-file tokens.csv --service-account-issuer test
            --service-account-key-file accounts.key --service-account-signing-key-file accounts.key --service-cluster-ip-range 10.0.0.0/24",
            port + 2
        ),
    );
    let kubectl = |line: &str| {
        let access = format!(
            "--server https://127.0.0.1:{} --token test --insecure-skip-tls-verify --cache-dir cache",
            port + 2
        );
        Run::from(
            validator("kubectl")
                .env_clear()
                .args(format!("{access} {line}").split(' '))
                .current_dir(sandbox.path(""))
                .output()
                .unwrap(),
        )
    };
    assert!(eventually(|| kubectl("get --raw /readyz").code == 0));

    kubectl("apply --warnings-as-errors --validate=strict -f all.yaml").exits(0);

    let accounts = kubectl("get deployments -n tracelake -o jsonpath={..serviceAccountName}").exits(0).out;
    assert_eq!(accounts, ["tracelake"; 4].join(" "));
    let service = kubectl(
        "get service tracelake -n tracelake -o jsonpath={.metadata.name}.{.metadata.namespace}.svc:{.spec.ports[0].port}",
    );
    let address = format!("http://{}/api/v1/", service.exits(0).out);
    for file in ["argo-rollouts.yaml", "flagger.yaml"] {
        let text = std::fs::read_to_string(deployed(file)).unwrap();
        assert_eq!(text.matches(&address).count(), text.matches("url: ").count(), "{file}");
    }
}

#[test]
#[ignore = "needs kustomize and kubernetes-validate"]
fn the_kubernetes_manifests_are_valid_and_run_every_role() {
    let mut sandbox = built_manifests();
    sandbox.environment.push(("FIGURES_TOKEN", "another".into()));

    let schema_check = Path::new(&from_environment("TRACELAKE_TEST_PYTHON")).with_file_name("kubernetes-validate");
    let report = succeeds(Command::new(schema_check).arg("--strict").arg(sandbox.path("all.yaml")));

    let objects = yaml_documents(&sandbox.path("all.yaml"));
    assert_eq!(report.lines().filter(|line| line.contains(" passed for ")).count(), objects.len(), "{report}");
    let containers = objects.iter().filter_map(|object| object.pointer("/spec/template/spec/containers/0"));
    let arguments: Vec<_> = containers.map(|container| &container["args"]).collect();
    arguments.iter().for_each(|arguments| assert_understood(&sandbox, arguments));
    let roles: Vec<_> = arguments.iter().map(|arguments| arguments[1].as_str().unwrap()).collect();
    assert_eq!(roles, ["--role=ingest", "--role=query", "--role=refresh", "--role=schedules"]);
    sandbox.sh("config check kubernetes/tracelake.toml").exits(0);
}

#[test]
#[ignore = "needs systemd-analyze"]
fn the_systemd_unit_is_valid() {
    let (folder, unit) =
        (tempfile::tempdir().unwrap(), std::fs::read_to_string(deployed("tracelake.service")).unwrap());
    let copy = folder.path().join("tracelake.service");
    std::fs::write(&copy, unit.replace("/usr/local/bin/tracelake", env!("CARGO_BIN_EXE_tracelake"))).unwrap();

    let run = Run::from(Command::new("systemd-analyze").arg("verify").arg(&copy).output().unwrap()).exits(0);

    // An unknown key is only a warning.
    assert!(!run.err.contains("tracelake.service"), "{}", run.err);
}

#[test]
#[ignore = "needs promtool"]
fn each_prometheus_rule_fires_on_its_own_fault() {
    succeeds(Command::new("promtool").args(["check", "rules"]).arg(deployed("prometheus/rules.yaml")));
    succeeds(Command::new("promtool").args(["test", "rules"]).arg(repository().join("tests/deploy/rules.test.yaml")));
}

#[test]
#[ignore = "needs Prometheus and Apache Kafka"]
fn prometheus_has_data_for_every_panel_and_every_rule() {
    let (sandbox, topic, address) = (Sandbox::new(), Topic::new(1), format!("127.0.0.1:{}", free_ports()));
    sandbox.configure("[[token]]\nname = 'prometheus'\nrights = ['figures']\nsecret = 'reader'");
    let server = sandbox.serve(&topic.flags());
    sandbox
        .sh(&format!("generate --tasks 100 --start {} --duration 5m {}", now_seconds() - 1800, topic.flags()))
        .exits(0);
    let target = format!("static_configs: [{{ targets: ['{}'] }}]", server.address);
    let job =
        format!("{{ job_name: tracelake, scrape_interval: 2s, authorization: {{ credentials: reader }}, {target} }}");
    sandbox.write("prometheus.yml", format!("scrape_configs: [{job}]"));
    let mut prometheus = Command::new("prometheus");
    prometheus.args(["--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address", &address]);
    let _prometheus = Helper(prometheus.current_dir(sandbox.path("")).stderr(Stdio::null()).spawn().unwrap());

    let dashboard = read_json(deployed("grafana/dashboard.json"));
    let targets =
        dashboard["panels"].as_array().unwrap().iter().filter_map(|panel| panel["targets"].as_array()).flatten();
    let of_panels = targets
        .map(|target| target["expr"].as_str().unwrap().replace("$job", "tracelake").replace("$__rate_interval", "1m"));
    let rules = std::fs::read_to_string(deployed("prometheus/rules.yaml")).unwrap();
    let words = rules.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
    let queries: Vec<_> =
        of_panels.chain(words.filter(|word| word.starts_with("tracelake_")).map(String::from)).collect();
    assert!(queries.len() > 20);
    for query in queries {
        let mut ask = Command::new("promtool");
        ask.args(["query", "instant", &format!("http://{address}"), &query]);
        assert!(eventually(|| Run::from(ask.output().unwrap()).out.contains("=>")), "no data for {query}");
    }
}
