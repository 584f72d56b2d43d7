//! The judge against llama.cpp's server. Its model is tiny, so this tests the exchange and says nothing of the verdicts.

use std::process::{Command, Stdio};

use serde_json::json;

use crate::judges::answered;
use crate::support::{Helper, Sandbox, assert_close, eventually, free_ports, from_environment, http};

#[test]
#[ignore = "needs llama.cpp and a model"]
fn llama_cpp_takes_both_apis_and_refuses_a_wrong_key() {
    let folder = from_environment("TRACELAKE_TEST_LLAMA");
    let port = free_ports().to_string();
    let address = format!("127.0.0.1:{port}");
    let mut command = Command::new(format!("{folder}/bin/llama-server"));
    command.args(["--model", &format!("{folder}/judge.gguf"), "--host", "127.0.0.1", "--port", &port, "--offline"]);
    command.args([
        "--api-key",
        "sesame",
        "--ctx-size",
        "2048",
        "--parallel",
        "1",
        "--threads",
        "1",
        "--temp",
        "0",
        "--repeat-penalty",
        "1.3",
    ]);
    let _server = Helper(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
    assert!(eventually(|| http(&address, "GET", "/health", "").0 == 200));
    let sandbox = Sandbox::with(&answered(0..2));
    // It is too long for the server's context, and so is sent again in a shorter form.
    sandbox.load(&[
        json!({ "trace_id": "long", "input": "Is this long? ".repeat(300), "output": "Yes it is. ".repeat(300) }),
    ]);
    let judge = |name: &str, more: &str| {
        format!(
            "[[judge]]\nname = '{name}'\nurl = 'http://{address}/v1'\nmodel = 'tiny'\nshare = 1\nconcurrency = 1\nmax_output_tokens = 120\ntimeout = '10m'\n{more}\n"
        )
    };

    sandbox.configure(&judge("success", "api_key = 'wrong'"));
    sandbox.sh("judge").exits(1).says("401");
    sandbox.configure(
        &(judge("success", "api_key = 'sesame'") + &judge("safety", "api_key = 'sesame'\napi = 'anthropic'")),
    );
    let rows = sandbox.rows("judge");

    // The server holds a reply to the schema only on OpenAI's route.
    assert!(rows[0]["scored"].as_u64() >= Some(2), "{rows:?}");
    assert_close(rows, json!([{ "tasks": 3, "rejected": 0 }, { "tasks": 3, "rejected": 0 }]));
    assert_eq!(sandbox.count("judgements WHERE input_tokens > 200 AND output_tokens > 0"), 6);
}
