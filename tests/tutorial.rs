//! Runs each command of `docs/tutorial.md`, and compares what it prints with what the page shows.

use std::process::Command;

use crate::support::{Run, Sandbox, from_environment, program, repository, succeeds};

/// In the page's output, this stands for any text.
const ANYTHING: char = '…';

/// Each command, with the output that follows it.
fn commands(page: &str) -> Vec<(&str, &str)> {
    let blocks = page.split("```console").skip(1).map(|block| block.split("```").next().unwrap());
    blocks
        .flat_map(|block| block.split("\n$ ").skip(1))
        .map(|step| step.split_once('\n').unwrap_or((step, "")))
        .collect()
}

fn is_as_shown(printed: &str, shown: &str) -> bool {
    let [printed, shown] = [printed, shown].map(|text| text.split_whitespace().collect::<Vec<_>>().join(" "));
    let mut parts = shown.split(ANYTHING).map(str::trim);
    let mut rest = printed.strip_prefix(parts.next().unwrap());
    for part in parts {
        rest = rest.and_then(|rest| Some(rest.split_once(part)?.1));
    }
    rest.is_some_and(|rest| rest.is_empty() || shown.ends_with(ANYTHING))
}

#[test]
#[ignore = "needs Python with the OpenTelemetry SDK"]
fn each_command_prints_what_the_page_shows() {
    let page = std::fs::read_to_string(repository().join("docs/tutorial.md")).unwrap();
    let sandbox = Sandbox::new();
    assert!(page.contains("\ntracelake serve\n") && page.contains("python examples/agent.py\n"));
    let server = sandbox.serve("");
    let mut agent = Command::new(from_environment("TRACELAKE_TEST_PYTHON"));
    succeeds(
        agent
            .arg(repository().join("examples/agent.py"))
            .env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{}", server.address)),
    );
    server.wait_until("the task", || sandbox.count("tasks WHERE state = 'finished'") == 1);
    assert_eq!(server.terminate(), Some(0));

    let commands = commands(&page);
    assert!(commands.len() >= 8);
    for (command, shown) in commands {
        let script = format!("tracelake() {{ \"$PROGRAM\" \"$@\"; }}; {{ {command}; }} 2>&1");
        let mut shell = Command::new("bash");
        shell.args(["-c", &script]).env_clear().env("PATH", from_environment("PATH")).env("PROGRAM", program());
        let printed = Run::from(shell.current_dir(sandbox.path("")).output().unwrap()).out;
        assert!(is_as_shown(&printed, shown), "{command} printed:\n{printed}");
    }
}
