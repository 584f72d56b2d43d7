//! The shapes are those of each API's reference. `tests/conversations.rs` reads real recordings.

use serde_json::{Value, json};
use tracelake_model::{Span, SpanKind, Status, Time};

use super::*;

fn span(id: &str, kind: SpanKind, input: &Value, output: &Value) -> Span {
    let text = |value: &Value| (!value.is_null()).then(|| shapes::as_text(value).into());
    let parent_span_id = (id != "root").then(|| "root".into());
    let start_time = id.parse().ok().map(Time);
    Span {
        span_id: id.into(),
        parent_span_id,
        kind,
        start_time,
        input: text(input),
        output: text(output),
        ..Span::default()
    }
}

fn call(input: &Value, output: &Value) -> Conversation {
    read([&span("1", SpanKind::Llm, input, output)])
}

fn lines(conversation: &Conversation) -> Vec<String> {
    conversation.messages.iter().map(Message::to_string).collect()
}

#[test]
fn each_api_gives_the_same_messages() {
    let anthropic = [
        json!({"system": [{"type": "text", "text": "Be brief."}], "messages": [
            {"role": "user", "content": [{"type": "text", "text": "Where?"}, {"type": "image", "source": {"data": "AAAA"}}]},
            {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "locate", "input": {"n": 1}}]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": [{"type": "text", "text": "Oslo"}]}]}]}),
        json!({"type": "message", "role": "assistant", "content": [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": "In Oslo."}]}),
    ];
    let responses = [
        json!({"instructions": "Be brief.", "input": [
            {"role": "user", "content": [{"type": "input_text", "text": "Where?"}, {"type": "input_image", "image_url": "data:,"}]},
            {"type": "function_call", "name": "locate", "arguments": "{\"n\": 1}"},
            {"type": "function_call_output", "output": "Oslo"}]}),
        json!({"instructions": "Be brief.", "output": [{"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm."}]},
            {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "In Oslo."}]}]}),
    ];
    let gemini = [
        json!({"config": {"system_instruction": "Be brief."}, "contents": [
            {"role": "user", "parts": [{"text": "Where?"}, {"inline_data": {"mime_type": "image/png", "data": "AAAA"}}]},
            {"role": "model", "parts": [{"function_call": {"name": "locate", "args": {"n": 1}}}]},
            {"role": "user", "parts": [{"function_response": {"name": "locate", "response": "Oslo"}}]}]}),
        json!({"candidates": [{"content": {"role": "model", "parts": [{"text": "Hm.", "thought": true}, {"text": "In Oslo."}]}}]}),
    ];
    let constructor = |class: &str, fields: Value| json!({"lc": 1, "type": "constructor", "id": ["langchain", class], "kwargs": fields});
    let langchain = [
        json!({"messages": [[
            constructor("SystemMessage", json!({"content": "Be brief."})),
            constructor("HumanMessage", json!({"content": [{"type": "text", "text": "Where?"}, {"type": "image_url", "image_url": {}}]})),
            {"type": "ai", "content": "", "tool_calls": [{"name": "locate", "args": {"n": 1}, "type": "tool_call"}]},
            {"type": "tool", "data": {"content": "Oslo", "type": "tool"}}]]}),
        json!({"generations": [[{"text": "In Oslo.", "type": "ChatGeneration",
            "message": constructor("AIMessage", json!({"content": [{"type": "reasoning", "text": "Hm."}, "In Oslo."]}))}]]}),
    ];
    for [input, output] in [anthropic, responses, gemini, langchain] {
        let twice = |value: &Value| json!(json!(value.to_string()).to_string());
        let unquoted = |value: &Value| json!(json!(value.to_string()).to_string().trim_matches('"'));
        for conversation in
            [call(&input, &output), call(&twice(&input), &twice(&output)), call(&unquoted(&input), &output)]
        {
            let expected = [
                "system: Be brief.",
                "user: Where?\n[image]",
                "assistant (tool call): locate({\"n\":1})",
                "tool: Oslo",
                "assistant (reasoning): Hm.",
                "assistant: In Oslo.",
            ];
            assert_eq!(lines(&conversation), expected, "{input}");
            assert_eq!(conversation.question.as_deref(), Some("Where?\n[image]"));
            assert_eq!(conversation.answer.as_deref(), Some("In Oslo."));
        }
    }
}

#[test]
fn the_question_is_the_last_of_a_history_and_an_agents_own_outranks_the_prompt() {
    let history = json!([["user", "Hello"], ["assistant", "Hi"], ["user", "Context: none. Why?"]]);
    let model = span("1", SpanKind::Llm, &history, &json!("Because."));
    assert_eq!(read([&model]).question.as_deref(), Some("Context: none. Why?"));

    let root = span("root", SpanKind::Agent, &json!({"query": "Why?", "limit": 3}), &json!({"answer": "Because [1]."}));
    let conversation = read([&model, &root, &model]);
    assert_eq!(
        (conversation.question.as_deref(), conversation.answer.as_deref()),
        (Some("Why?"), Some("Because [1]."))
    );
    assert_eq!(conversation.messages.len(), 5);
}

#[test]
fn a_reply_in_the_agents_own_json_stays_whole() {
    for reply in [
        json!({"type": "refund", "text": "Done", "usd": 5}),
        json!([{"text": "a", "score": 1}]),
        json!({"text": "Done"}),
    ] {
        let output = json!([{"role": "assistant", "content": reply.to_string()}]);
        assert_eq!(call(&json!("Go"), &output).answer, Some(reply.to_string()));
    }
}

#[test]
fn a_loop_keeps_each_turn_once_with_its_failures() {
    let ask = json!({"role": "user", "content": "Go"});
    let try_it = json!({"role": "assistant", "tool_calls": [{"function": {"name": "get", "arguments": "{}"}}]});
    let busy = json!({"role": "tool", "content": "Busy, said the tool."});
    let tool = |id| Span { tool: Some("get".into()), ..span(id, SpanKind::Tool, &json!({}), &json!("busy")) };
    let spans = [
        span("1", SpanKind::Llm, &json!([ask]), &try_it),
        tool("2"),
        span("3", SpanKind::Llm, &json!([ask, try_it, busy]), &try_it),
        Span { status: Status::Error, error_type: Some("Timeout".into()), output: None, ..tool("4") },
        Span { status: Status::Error, ..span("root", SpanKind::Agent, &Value::Null, &Value::Null) },
    ];

    let conversation = read(spans.iter().rev());

    let tries = "assistant (tool call): get({})";
    assert_eq!(lines(&conversation), ["user: Go", tries, "tool: busy", tries, "tool (error): get failed: Timeout"]);
    assert_eq!(conversation.answer, None);
}

#[test]
fn text_that_is_cut_anywhere_never_shows_as_json() {
    let whole =
        json!({"messages": [{"role": "user", "content": "Is \"é\" 😀\\ fine?"}], "temperature": 0.5}).to_string();
    let whole = whole.replace('😀', "\\ud83d\\ude00");
    let first_letter = whole.find("Is").unwrap() + 1;
    for (end, _) in whole.char_indices().filter(|(end, _)| *end >= first_letter) {
        let conversation = call(&json!(format!("{}…[cut: 9 more bytes]", &whole[..end])), &Value::Null);
        let question = conversation.question.unwrap_or_else(|| panic!("{}", &whole[..end]));
        let kept = question.trim_end_matches("…[cut: 9 more bytes]");
        assert!("Is \"é\" 😀\\ fine?".starts_with(kept) && !kept.is_empty(), "{end}: {question}");
    }
}

#[test]
fn a_history_that_lost_its_end_has_no_question() {
    let cut = r#"[{"role":"user","content":"Earlier"},{"role":"assistant","content":"Long…[cut: 99 more bytes]"#;
    let conversation = call(&json!(cut), &json!("Yes."));
    assert_eq!((conversation.question, conversation.messages.len()), (None, 3));
}

#[test]
fn flat_keys_are_ordered_by_number_and_follow_the_system_instructions() {
    let mut content = json!({"gen_ai.system_instructions": r#"[{"type":"text","content":"Count."}]"#});
    for number in (0..12).rev() {
        content[format!("gen_ai.prompt.{number}.role")] = json!("user");
        content[format!("gen_ai.prompt.{number}.content")] = json!(number.to_string());
    }
    let model =
        Span { content: Some(content.to_string().into()), ..span("1", SpanKind::Llm, &Value::Null, &Value::Null) };

    let texts: Vec<String> = read([&model]).messages.into_iter().map(|message| message.text).collect();

    assert_eq!(texts.join(" "), "Count. 0 1 2 3 4 5 6 7 8 9 10 11");
}

#[test]
fn circles_and_deep_nesting_end() {
    let mut nested = json!("deep");
    for _ in 0..10 {
        nested = json!({"input": {"content": [[nested]]}});
    }
    let own_parent = Span { parent_span_id: Some("1".into()), ..span("1", SpanKind::Llm, &nested, &json!("Yes.")) };
    assert_eq!(read([&own_parent]).answer.as_deref(), Some("Yes."));
}
