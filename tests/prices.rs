//! The catalogue, and finding who served a call. Expected costs are worked out from the catalogue's listed rates.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use serde_json::{Value, json};

use crate::support::{Sandbox, assert_close, merged, otlp_request, otlp_span};

fn catalogue(usd_per_million: f64, since: &str) -> String {
    let prices = json!([{ "prices": { "input_mtok": 1 } }, { "constraint": { "start_date": since }, "prices": { "input_mtok": usd_per_million } }]);
    let model = json!({ "id": "acme-1", "match": { "equals": "acme-1" }, "prices": prices });
    json!([{ "id": "acme", "name": "Acme", "api_pattern": "https://acme", "model_match": { "starts_with": "acme" }, "models": [model] }]).to_string()
}

/// Gives the URL at which it serves the text.
fn feed(text: String) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/data.json?key=hush", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().map_while(Result::ok) {
            BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
            let _ =
                write!(stream, "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{text}", text.len());
        }
    });
    url
}

fn two_models() -> Sandbox {
    Sandbox::with(&["acme-1", "gpt-5"].map(|model| json!({ "model": model, "input_tokens": 1_000_000 })))
}

const COSTS: &str = "SELECT cost_usd FROM tasks ORDER BY model";

#[test]
fn the_built_in_catalogue_has_decembers_prices() {
    let call = |model| json!({ "model": model, "input_tokens": 100_000, "output_tokens": 10_000, "time": "2026-12-15T09:00:00Z" });
    let sandbox = Sandbox::with(&["gemini-2.5-pro", "gpt-5.6-sol"].map(call));
    assert_close(sandbox.table(COSTS), json!([[0.075 + 0.0375], [0.5 + 0.3]]));
    for command in ["doctor", "report"] {
        assert!(sandbox.sh(command).exits(0).out.contains("2026-12-22"), "{command}");
    }
}

#[test]
fn an_update_prices_history_again_and_a_bad_one_changes_nothing() {
    let sandbox = two_models();
    sandbox.write("data.json", catalogue(3.0, "2026-01-01"));
    sandbox.sh("prices update data.json").exits(0).says("1 model");
    for (name, text) in [("empty.json", "[]"), ("page.json", "<html>")] {
        sandbox.write(name, text);
        sandbox.sh(&format!("prices update {name}")).exits(1).says("no price catalogue");
    }
    let stale =
        sandbox.sh(&format!("prices update {}", feed(catalogue(9.0, "2025-01-01")))).exits(1).says("older than");
    assert!(!stale.err.contains("hush"));
    sandbox.sh("rebuild").exits(0);
    assert_close(sandbox.table(COSTS), json!([[3], [1.25]]));
    assert!(sandbox.sh("doctor").out.contains("data.json of 20"));
}

#[test]
fn a_server_updates_the_catalogue_when_asked_to() {
    let sandbox = two_models();
    let today = tracelake_store::system_clock()().to_string()[..10].to_owned();
    sandbox.configure(&format!("[prices]\nupdate_daily = true\nurl = '{}'", feed(catalogue(3.0, &today))));
    let server = sandbox.serve("");
    server.wait_until("the new price", || sandbox.count("tasks WHERE cost_usd = 3") == 1);
    let named = server.send("POST /api/v1/sql", &[], br#"{"sql":"SELECT price_catalogue() AS name"}"#);
    assert_eq!(named.json(), json!([{ "name": format!("127.0.0.1 of {today}") }]));
}

#[track_caller]
fn check(cases: &[(Value, Value)]) {
    let chat = json!({ "gen_ai.operation.name": "chat", "gen_ai.provider.name": "openai", "gen_ai.usage.input_tokens": 100_000 });
    let span =
        |((call, _), trace): (&(Value, Value), u32)| otlp_span(trace, 1, 0, 0..9, merged(chat.clone(), call.clone()));
    let sandbox = Sandbox::with(&[otlp_request("app", &cases.iter().zip(1..).map(span).collect::<Vec<_>>())]);
    assert_close(
        sandbox.sql("SELECT * FROM calls ORDER BY trace_id"),
        cases.iter().map(|(_, row)| row.clone()).collect::<Value>(),
    );
}

#[test]
fn the_host_says_who_served_a_call() {
    let at = |host: &str, model: &str| json!({ "server.address": host, "gen_ai.request.model": model });
    check(&[
        (at("api.groq.com", "openai/gpt-oss-120b"), json!({ "price_rule": "catalogue: groq/openai/gpt-oss-120b" })),
        (at("10.0.0.7", "openai/gpt-oss-120b"), json!({ "price_source": "unpriced" })),
        (at("localhost", "deepseek-chat"), json!({ "price_source": "unpriced" })),
        (at("gateway.internal", "gpt-5"), json!({ "cost_usd": 0.125 })),
        (at("acme.openai.azure.com", "gpt-5"), json!({ "cost_usd": 0.125 })),
        (
            merged(at("acme.openai.azure.com", "gpt-5"), json!({ "openai.response.service_tier": "priority" })),
            json!({ "cost_usd": 0.25 }),
        ),
    ]);
}

#[test]
fn what_tokens_cannot_price_is_unpriced_and_a_routers_charge_counts() {
    let routed = json!({
        "ai.operationId": "ai.generateText.doGenerate",
        "gen_ai.request.model": "acme-1",
        "ai.response.providerMetadata": r#"{"openrouter":{"usage":{"cost":0.5}}}"#,
    });
    let with_images = json!({ "gen_ai.request.model": "gpt-image-1", "gen_ai.usage.image.input_tokens": 40_000 });
    check(&[
        (json!({ "gen_ai.request.model": "whisper-1" }), json!({ "cost_usd": null, "price_source": "unpriced" })),
        (
            json!({ "gen_ai.request.model": "mistral-ocr-latest", "gen_ai.provider.name": "mistral" }),
            json!({ "price_source": "unpriced" }),
        ),
        (with_images, json!({ "cost_usd": 0.3 + 0.4 })),
        (routed, json!({ "cost_usd": 0.5, "price_source": "reported" })),
    ]);
}

#[test]
fn the_parts_of_a_cost_follow_each_kind_of_token() {
    let call = |id: &str, members: Value| merged(json!({ "trace_id": id, "kind": "llm", "model": "own" }), members);
    let sandbox = Sandbox::new();
    sandbox.configure(
        "[[price]]\nmodel = 'own'\ninput = 10\ncache_read = 1\ncache_write = 20\ncache_write_1h = 40\noutput = 50\n\
         reasoning = 30\naudio_input = 100\naudio_cache_read = 5\naudio_output = 200",
    );
    let text = json!({ "input_tokens": 1000, "cache_read_tokens": 600, "cache_write_tokens": 100, "output_tokens": 300, "reasoning_tokens": 100 });
    let mixed = json!({ "cache_write_1h_tokens": 25, "audio_input_tokens": 500, "audio_cache_read_tokens": 400, "audio_output_tokens": 50 });
    let gpt = json!({ "model": "gpt-5", "input_tokens": 1000, "cache_read_tokens": 800, "output_tokens": 65, "cost_usd": 0.002 });
    sandbox.load(&[
        call("1 text", text.clone()),
        call("2 mixed", merged(text, mixed)),
        call("3 reported at twice the list price", gpt),
        call("4 only output", json!({ "output_tokens": 10 })),
        call(
            "5 audio without room",
            json!({ "input_tokens": 0, "audio_input_tokens": 7, "output_tokens": 0, "audio_output_tokens": 3 }),
        ),
        call("6 unpriced", json!({ "model": "unknown", "input_tokens": 10, "output_tokens": 10 })),
    ]);

    let parts =
        ["uncached_cost", "cache_read_cost", "cache_write_cost", "output_cost", "reasoning_cost", "cache_savings"];
    let in_millionths = parts.map(|part| format!("{part}_usd * 1e6")).join(", ");
    assert_close(
        sandbox.table(&format!("SELECT {in_millionths} FROM calls ORDER BY trace_id")),
        json!([
            [3000, 600, 2000, 10_000 + 3000, 3000, 7000 - 2600],
            [2000 + 10_000, 200 + 2000, 1500 + 1000, 7500 + 10_000 + 3000, 3000, 3000 + 40_000 - 4700],
            [500, 200, null, 1300, null, 1800],
            [null, null, null, 500, null, null],
            [700, null, null, 600, null, null],
            [null, null, null, null, null, null],
        ]),
    );
}
