//! The Model Context Protocol, through its official client.

use serde_json::json;

use crate::support::{Sandbox, python, succeeds, trace};

#[test]
#[ignore = "needs Python with mcp"]
fn an_assistant_reads_the_lake_on_standard_input_and_over_http() {
    let call = json!({ "kind": "llm", "cost_usd": 2, "input": "long words ".repeat(10_000), "output": "Done." });
    let tasks = [("t1", "a"), ("t2", "b")]
        .map(|(id, release)| trace(id, json!({ "release": release, "success": true }), std::slice::from_ref(&call)));
    let sandbox = Sandbox::with(&tasks.concat());
    sandbox.configure("[serve]\nurl = 'https://lake.example'");
    let server = sandbox.serve_with(&[("TRACELAKE_TOKEN", "secret")], "");
    let mut client = python("use_mcp.py", &[&server.address, env!("CARGO_BIN_EXE_tracelake")]);
    succeeds(client.current_dir(sandbox.path("")));
}
