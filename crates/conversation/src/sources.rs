//! Finds the text of one span, wherever its library put it.

use serde_json::{Value, json};
use tracelake_model::{Span, Text};

use crate::json::{is_cut, opened, unflattened, unwrapped};
use crate::message::{Kind, Role, Said};
use crate::shapes::{as_text, member, messages};

/// Where text goes in, or where it comes out.
pub(crate) struct Side {
    pub(crate) role: Role,
    column: fn(&Span) -> &Option<Text>,
    flat_prefixes: [&'static str; 2],
    /// Attributes of the span or of its events that hold the whole of it.
    keys: &'static [&'static str],
    /// The members in which an application's own JSON has its text.
    members: &'static [&'static str],
}

pub(crate) const INPUT: Side = Side {
    role: Role::User,
    column: |span| &span.input,
    flat_prefixes: ["llm.input_messages.", "gen_ai.prompt."],
    keys: &["gen_ai.input.messages", "gen_ai.prompt", "llm.prompts", "request_data"],
    members: &["question", "query", "task", "user_input", "user_message", "message", "request", "text"],
};

pub(crate) const OUTPUT: Side = Side {
    role: Role::Assistant,
    column: |span| &span.output,
    flat_prefixes: ["llm.output_messages.", "gen_ai.completion."],
    keys: &["gen_ai.output.messages", "gen_ai.completion", "response_data"],
    members: &[
        "answer",
        "final_output",
        "final_answer",
        "output",
        "result",
        "response",
        "reply",
        "text",
        "content",
        "message",
    ],
};

pub(crate) struct Sources<'a> {
    span: &'a Span,
    content: Value,
    events: Vec<Value>,
}

fn parsed(json: &Option<Text>) -> Value {
    json.as_deref().and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
}

impl<'a> Sources<'a> {
    pub(crate) fn of(span: &'a Span) -> Self {
        let events = if let Value::Array(events) = parsed(&span.events) { events } else { Vec::new() };
        Self { span, content: parsed(&span.content), events }
    }

    fn attribute(&self, keys: &[&str]) -> Option<Value> {
        let in_events = || self.events.iter().find_map(|event| member(&event["attributes"], keys));
        member(&self.content, keys).or_else(in_events).map(opened)
    }

    /// Whether the end of that side was lost.
    pub(crate) fn is_cut(&self, side: &Side) -> bool {
        (side.column)(self.span).as_deref().is_some_and(is_cut) && self.flat(side).is_none()
    }

    /// That side as one value, whether or not it holds messages.
    pub(crate) fn whole(&self, side: &Side) -> Option<Value> {
        let own = (side.column)(self.span).as_deref().filter(|text| !text.trim().is_empty()).map(unwrapped);
        // Python prints a stream as its address, and its text is lost.
        let is_address = |text: &str| text.starts_with('<') && text.ends_with('>') && text.contains(" object at 0x");
        own.filter(|own| !own.as_str().is_some_and(is_address)).or_else(|| self.attribute(side.keys))
    }

    fn flat(&self, side: &Side) -> Option<Vec<Said>> {
        let mut list = side.flat_prefixes.iter().find_map(|prefix| unflattened(&self.content, prefix))?;
        for item in list.as_array_mut()?.iter_mut().filter(|item| item.is_object() && item["message"].is_null()) {
            item["role"] = member(item, &["role"]).cloned().unwrap_or_else(|| side.role.as_str().into());
        }
        messages(&list, side.role).filter(|said| !said.is_empty())
    }

    /// The events that OpenTelemetry's older conventions have, one for each message, as a list of messages.
    fn in_events(&self, side: &Side) -> Vec<Value> {
        let as_message = |event: &Value| {
            let name = event["name"].as_str()?.strip_prefix("gen_ai.")?;
            let role = if side.role == Role::User { name.strip_suffix(".message")? } else { "assistant" };
            let attributes = Some(&event["attributes"]).filter(|_| side.role == Role::User || name == "choice")?;
            let content = member(attributes, &["content", "message", "gen_ai.event.content"]).unwrap_or(&Value::Null);
            let whole = opened(content);
            let fields = member(&whole, &["message"]).unwrap_or(&whole);
            let is_message = member(fields, &["content", "tool_calls"]).is_some() && side.role == Role::Assistant
                || attributes.get("gen_ai.event.content").is_some();
            let content = if is_message { &fields["content"] } else { content };
            let calls = if is_message { &fields["tool_calls"] } else { &attributes["tool_calls"] };
            Some(json!({ "role": role, "content": content, "tool_calls": calls }))
        };
        self.events.iter().filter_map(as_message).collect()
    }

    /// `None` unless it has a shape that is known to hold messages.
    fn structured(&self, side: &Side) -> Option<Vec<Said>> {
        let whole = || messages(&self.whole(side)?, side.role).filter(|said| !said.is_empty());
        let is_whole_cut = (side.column)(self.span).as_deref().is_some_and(is_cut);
        let found = if is_whole_cut { self.flat(side).or_else(whole) } else { whole().or_else(|| self.flat(side)) };
        found.or_else(|| messages(&self.in_events(side).into(), side.role))
    }

    /// What a model was sent, or what it replied.
    pub(crate) fn of_a_model(&self, side: &Side) -> Vec<Said> {
        let as_it_is = || {
            let whole = self.whole(side).filter(|whole| messages(whole, side.role).is_none())?;
            let texts = whole.as_array().filter(|items| items.iter().all(Value::is_string)).cloned();
            let said = texts.unwrap_or_else(|| vec![whole]).into_iter();
            Some(said.map(|text| Said::new(side.role, Kind::Text, &as_text(&text))).collect())
        };
        let mut said = self.structured(side).or_else(as_it_is).unwrap_or_default();
        if side.role == Role::Assistant {
            let reasoning = self.attribute(&["ai.response.reasoning"]);
            said.splice(..0, reasoning.map(|text| Said::new(Role::Assistant, Kind::Reasoning, &as_text(&text))));
            said.extend(
                self.attribute(&["ai.response.toolCalls"])
                    .and_then(|calls| messages(&calls, side.role))
                    .unwrap_or_default(),
            );
        } else if said.iter().all(|said| said.role != Role::System) {
            let instructions = self.attribute(&["gen_ai.system_instructions"]);
            let system =
                instructions.and_then(|content| messages(&json!({ "role": "system", "content": content }), side.role));
            said.splice(..0, system.unwrap_or_default());
        }
        said
    }

    /// A tool's arguments, or its result.
    pub(crate) fn of_a_tool(&self, side: &Side) -> Option<Value> {
        self.whole(side).or_else(|| Some(self.in_events(side).pop()?["content"].take()))
    }

    /// What an agent was asked, or what it answered, if that can be told from whatever else it was handed.
    pub(crate) fn of_an_agent(&self, side: &Side) -> Option<String> {
        if let Some(said) = self.structured(side) {
            return last_word(&said, side, self.is_cut(side));
        }
        let whole = self.whole(side)?;
        let text = whole.as_str().or_else(|| side.members.iter().find_map(|name| whole[*name].as_str()))?;
        Some(text.trim().to_owned()).filter(|text| !text.is_empty())
    }
}

/// The question or the answer among these messages.
pub(crate) fn last_word(said: &[Said], side: &Side, is_cut: bool) -> Option<String> {
    let position = said.iter().rposition(|said| said.is_text_of(side.role))?;
    // A cut takes the end of a history, and what is left of that belongs to earlier tasks.
    let is_history = is_cut && said.iter().any(|said| said.role != side.role && said.role != Role::System);
    let is_followed = side.role == Role::Assistant
        && said[position..].iter().any(|said| said.role != Role::Assistant || said.kind == Kind::ToolCall);
    (!is_history && !is_followed).then(|| said[position].text.clone())
}
