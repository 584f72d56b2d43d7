//! Gathers the spans of one prompt, to which later entries of the file may add.

use std::collections::VecDeque;

use serde_json::{Map, Value, json};

const ROOT: &str = "prompt";
/// An entry adds only to spans that began shortly before it.
const MOST_OPEN_SPANS: usize = 256;

#[derive(Default)]
pub(super) struct Turns {
    agent: &'static str,
    /// What the file has said of the session so far, as members for each prompt's span.
    session: Value,
    /// The model in use, where a call does not name it.
    pub(super) model: Value,
    /// Codex's running totals, as last seen.
    pub(super) totals: Value,
    /// Whether Codex says where each turn starts, as its later versions do.
    pub(super) names_its_turns: bool,
    root: Option<Value>,
    open: VecDeque<Value>,
    complete: Vec<Value>,
}

fn merge(span: &mut Value, members: Value) {
    let given = if let Value::Object(members) = members { members } else { Map::new() };
    for (name, value) in given.into_iter().filter(|(_, value)| !value.is_null()) {
        span[name] = value;
    }
}

impl Turns {
    pub(super) fn new(agent: &'static str) -> Self {
        Self { agent, session: json!({}), ..Self::default() }
    }

    pub(super) fn describe_session(&mut self, members: Value) {
        merge(&mut self.session, members);
    }

    /// Starts a task, unless it is the present one.
    pub(super) fn begin(&mut self, id: &str, time: &Value) {
        if self.root.as_ref().is_none_or(|root| root["trace_id"] != id) {
            self.close();
            let mut root = json!({ "trace_id": id, "span_id": ROOT, "kind": "agent", "agent": self.agent, "start_time": time, "end_time": time });
            merge(&mut root, self.session.clone());
            self.root = Some(root);
        }
    }

    /// Starts a sub-agent's part of a task whose prompt is in another file.
    pub(super) fn begin_within(&mut self, id: &str, sub_agent: &str, time: &Value) {
        self.begin(id, time);
        self.describe(json!({ "span_id": sub_agent, "parent_span_id": ROOT, "agent": "sub-agent" }));
    }

    pub(super) fn describe(&mut self, members: Value) {
        if let Some(root) = &mut self.root {
            merge(root, members);
        }
    }

    /// The first of a task's prompts is its question.
    pub(super) fn ask(&mut self, prompt: Option<String>) {
        if self.root.as_ref().is_some_and(|root| root["input"].is_null()) {
            self.describe(json!({ "input": prompt }));
        }
    }

    /// Adds a span that began with the entry before and ends at `time`, or adds to the span of that id.
    pub(super) fn record(&mut self, id: &str, time: &Value, members: Value) {
        if self.root.is_none() {
            self.begin(id, time);
        }
        let Some(root) = &mut self.root else { return };
        let position = self.open.iter().position(|span| span["span_id"] == id).unwrap_or_else(|| {
            let place = json!({ "trace_id": root["trace_id"], "span_id": id, "parent_span_id": root["span_id"], "session_id": root["session_id"], "start_time": root["end_time"] });
            self.open.push_back(place);
            self.open.len() - 1
        });
        merge(&mut self.open[position], members);
        merge(&mut self.open[position], json!({ "end_time": time }));
        merge(root, json!({ "end_time": time }));
        if self.open.len() > MOST_OPEN_SPANS {
            self.complete.extend(self.open.pop_front());
        }
    }

    pub(super) fn close(&mut self) {
        // A command for the program itself, such as `/clear`, is no task.
        let has_worked = !self.open.is_empty();
        self.complete.extend(self.open.drain(..).chain(self.root.take().filter(|_| has_worked)));
    }

    pub(super) fn take_complete(&mut self) -> Vec<Vec<u8>> {
        // The result of a tool that was called under an earlier prompt says nothing of what it is.
        let known = self.complete.drain(..).filter(|span| span["kind"].is_string());
        known.map(|span| span.to_string().into_bytes()).collect()
    }
}
