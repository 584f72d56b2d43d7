//! Secrets, and text that is not to be kept, reach no file.

use serde_json::{Value, json};

use crate::support::{Sandbox, assert_close, lines, merged, otlp_attributes, otlp_request, otlp_span, trace};

/// It is made up.
const RANDOM_PART: &str = "x7Kq2Lm9Zt4Wb8Rv1Nc6Hy3Jd5Fp0Gs8";

fn key() -> String {
    format!("sk-proj-{RANDOM_PART}")
}

/// A key in every place that a record has, and in records that are rejected.
fn send_keys(sandbox: &Sandbox) {
    let key = key();
    let said = json!([{ "role": "user", "content": format!("My key is\n{key}") }]).to_string();
    let attributes =
        json!({ "gen_ai.operation.name": "invoke_agent", "gen_ai.input.messages": said, "note": key, "user.id": key });
    let event = json!({ "name": "exception", "attributes": otlp_attributes(&json!({ "exception.message": key })) });
    let more = json!({ "status": { "code": 2, "message": format!("401 for {key}") }, "events": [event], "name": key });
    let spans = [
        merged(otlp_span(1, 1, 0, 0..9, attributes.clone()), more),
        merged(otlp_span(2, 1, 0, 0..9, attributes), json!({ "traceId": "bad" })),
    ];
    // The cut would fall within the key.
    let long = format!("{} {key}", "a ".repeat(128 * 1024 - 9));
    let records = [
        otlp_request("s", &spans),
        json!({ "trace_id": "flat", "success": true, "input": long, "settings": { "auth": [key] } }),
        json!({ "kind": "score", "trace_id": "flat", "name": "success", "value": 1, "comment": key }),
        json!({ "trace_id": "wrong", "input_tokens": key }),
    ];
    sandbox.write("a.jsonl", lines(&records));
    sandbox.write("b.csv", format!("trace_id,success,output\nrow,true,{key}\nbad,perhaps,{key}\n"));
    sandbox.write("c.pb", [b"\n\x7f\x12\x28", key.as_bytes()].concat());
    sandbox.sh("ingest a.jsonl b.csv c.pb");
    assert_eq!(["tasks", "scores", "rejects"].map(|table| sandbox.count(table)), [3, 1, 4]);
}

#[test]
fn by_default_a_key_reaches_no_file_and_doctor_counts_it() {
    let sandbox = Sandbox::new();

    send_keys(&sandbox);

    assert_eq!(sandbox.files_with(&RANDOM_PART[..6]), [""; 0].map(std::path::PathBuf::from));
    let question = sandbox.table("SELECT question FROM transcripts WHERE question LIKE 'My%'");
    assert!(question[0][0].as_str().unwrap().starts_with("My key is\n[masked-api_key-"), "{question}");
    let masked: Vec<Value> = sandbox.rows("doctor").into_iter().filter(|row| row["finding"] == "masked").collect();
    assert_close(masked, json!([{ "subject": "api_key", "count": 3, "share": 1.0 }]));
    sandbox.sh("verify").exits(0);
}

#[test]
fn the_command_masks_what_was_stored_as_a_load_would_have() {
    let sandbox = Sandbox::new();
    sandbox.configure("[ingest.mask]\nsecrets = false");
    send_keys(&sandbox);
    sandbox.configure("[ingest]\nkeep_text = true");
    sandbox.sh("mask").exits(0).says("No table holds anything");
    sandbox.configure("[ingest.mask]");
    sandbox.sh("mask --dry-run").exits(0).says("4 rows of rejects, 1 row of scores, 3 rows of spans, 2 rows of tasks");
    assert!(!sandbox.files_with(RANDOM_PART).is_empty());

    sandbox.sh("mask").exits(0);

    assert_eq!(sandbox.files_with(RANDOM_PART), [""; 0].map(std::path::PathBuf::from));
    sandbox.sh("verify").exits(0);
    sandbox.sh("mask").exits(0).says("No table holds anything");
    sandbox.load(&[json!({ "trace_id": "later", "success": true, "output": key() })]);
    assert_eq!(
        sandbox.table("SELECT count(*), count(DISTINCT output) FROM spans WHERE output IS NOT NULL"),
        json!([[2, 1]])
    );
}

#[test]
fn loops_still_tell_masked_inputs_apart() {
    let pay = |card: &str| json!({ "kind": "tool", "tool": "pay", "input": json!({ "card": card }).to_string() });
    let cards = ["4111111111111111", "4012888888881881", "5555555555554444"];
    let traces = [trace("same", json!({}), &[cards[0]; 3].map(pay)), trace("different", json!({}), &cards.map(pay))];

    let sandbox = Sandbox::with(&traces.concat());

    assert!(sandbox.files_with(cards[0]).is_empty());
    assert_eq!(
        sandbox.table("SELECT trace_id, looped_tools FROM tasks ORDER BY 1"),
        json!([["different", null], ["same", "pay"]])
    );
}

#[test]
fn addresses_and_own_patterns_are_a_setting_and_spare_the_ids() {
    let sandbox = Sandbox::new();
    sandbox.configure("[ingest.mask]\npatterns = { case = '(' }");
    sandbox.sh("config check").exits(2).says("the pattern `case` is wrong");
    sandbox.configure("[ingest.mask]\nemails = true\npatterns = { case = 'CASE-\\d+' }");

    sandbox.load(&[json!({ "success": true, "user_id": "ann@example.com", "input": "ann@example.com on CASE-12" })]);

    let row = sandbox.table("SELECT user_id, regexp_replace(input, '-[0-9a-f]{8}', '', 'g') FROM spans");
    assert_eq!(row, json!([["ann@example.com", "[masked-email] on [masked-case]"]]));
}

#[test]
fn without_text_only_listed_attributes_stay() {
    let sandbox = Sandbox::new();
    sandbox.configure("[ingest]\nkeep_text = false\nkeep_attributes = ['ticket']");
    let labels = json!({ "customer": "acme", "ticket": "T-1", "attempt": 2 });
    let texts = json!({ "db.statement": "PRIVATE", "url.full": "https://example.com/PRIVATE", "exception.stacktrace": "PRIVATE", "x": "PRIVATE" });
    let all = merged(labels.clone(), texts);

    sandbox
        .load(&[otlp_request("s", &[otlp_span(1, 1, 0, 0..9, all.clone())]), merged(all, json!({ "success": true }))]);

    assert!(sandbox.files_with("PRIVATE").is_empty());
    assert_eq!(sandbox.table("SELECT attributes FROM spans"), json!([[labels.to_string()], [labels.to_string()]]));
}
