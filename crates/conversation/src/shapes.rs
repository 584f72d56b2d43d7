//! The shapes in which APIs and frameworks write messages.

use serde_json::Value;

use crate::json::opened;
use crate::message::{Kind, Role, Said};

/// The members that hold a request's or a reply's messages, the likeliest first.
const WRAPPERS: [&str; 15] = [
    "messages",
    "contents",
    "choices",
    "candidates",
    "generations",
    "message",
    "message_content",
    "new_message",
    "content",
    "output",
    "outputs",
    "input",
    "inputs",
    "prompt",
    "kwargs",
];
/// JSON within a string is opened again, so the parser's own limit on depth is not enough.
const DEEPEST: usize = 16;

/// The first of the members that is not null.
pub(crate) fn member<'a>(value: &'a Value, names: &[&str]) -> Option<&'a Value> {
    names.iter().map(|name| &value[*name]).find(|member| !member.is_null())
}

fn text_in<'a>(value: &'a Value, names: &[&str]) -> Option<&'a str> {
    names.iter().find_map(|name| value[*name].as_str())
}

/// `role` is that of text that names none. `None` if the value has no shape that is known to hold messages.
pub(crate) fn messages(value: &Value, role: Role) -> Option<Vec<Said>> {
    Reader { depth: 0 }.messages(value, role)
}

/// A tool's arguments or its result, without the wrapping of the library that logged it.
pub(crate) fn plain(value: &Value) -> String {
    Reader { depth: 0 }.plain(value)
}

pub(crate) fn tool_call(name: &str, arguments: Option<&Value>) -> Said {
    let arguments = arguments.map(opened).unwrap_or_default();
    // A library that logs a function's call wraps its arguments.
    let own = match (arguments["args"].as_array(), &arguments["inputs"]) {
        (Some(positional), _) if positional.is_empty() && arguments["kwargs"].is_object() => &arguments["kwargs"],
        (_, inputs) if inputs.is_object() && arguments["input_str"].is_string() => inputs,
        _ => &arguments,
    };
    Said::new(Role::Assistant, Kind::ToolCall, &format!("{name}({})", as_text(own)))
}

pub(crate) fn as_text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

fn role_named(name: &str) -> Option<Role> {
    match name.to_lowercase().trim_end_matches("chunk").trim_end_matches("message") {
        "system" | "developer" => Some(Role::System),
        "user" | "human" => Some(Role::User),
        "assistant" | "ai" | "model" | "agent" | "bot" | "chatbot" => Some(Role::Assistant),
        "tool" | "function" | "tool-response" | "ipython" => Some(Role::Tool),
        _ => None,
    }
}

#[derive(Clone, Copy)]
struct Reader {
    depth: usize,
}

impl Reader {
    fn deeper(self) -> Option<Self> {
        (self.depth < DEEPEST).then_some(Self { depth: self.depth + 1 })
    }

    fn messages(self, value: &Value, role: Role) -> Option<Vec<Said>> {
        let inner = self.deeper()?;
        if let Some(items) = value.as_array() {
            if let [Value::String(name), content] = items.as_slice() {
                return Some(inner.content(content, role_named(name)?));
            }
            let read: Vec<_> = items.iter().filter_map(|item| inner.messages(item, role)).collect();
            return (!read.is_empty()).then(|| joined_texts(read, items));
        }
        if !value.is_object() {
            return None;
        }
        inner.message(value).or_else(|| inner.part(value, role)).or_else(|| inner.wrapped(value, role))
    }

    /// An object that names its role.
    fn message(self, value: &Value) -> Option<Vec<Said>> {
        // LangChain keeps a message's fields apart from its class.
        let class = value["id"].as_array().and_then(|path| path.last()?.as_str());
        let is_serialised = class.is_some() || value["data"]["content"].is_string();
        let fields = member(value, &["kwargs", "data"]).filter(|_| is_serialised).unwrap_or(value);
        let by_type = || text_in(fields, &["type"]).filter(|_| fields.get("content").is_some()).or(class);
        let role = match text_in(fields, &["role"]) {
            // With this role smolagents reminds the model of calls that it has made.
            Some("tool-call") => return Some(Vec::new()),
            Some(name) => role_named(name).unwrap_or(Role::User),
            None => role_named(by_type()?)?,
        };
        let mut said = Vec::new();
        if let Some(reasoning) = text_in(fields, &["reasoning_content", "reasoning"]) {
            said.push(Said::new(Role::Assistant, Kind::Reasoning, reasoning));
        }
        let content = member(fields, &["parts", "content", "contents", "refusal", "text"]);
        said.extend(content.map(|content| self.content(content, role)).unwrap_or_default());
        if fields["audio"].is_object() {
            said.push(Said::new(role, Kind::Text, text_in(&fields["audio"], &["transcript"]).unwrap_or("[audio]")));
        }
        let calls = opened(&fields["tool_calls"]);
        for call in calls.as_array().into_iter().flatten().chain(member(fields, &["function_call"])) {
            // Some libraries list a call both in the content and here.
            let is_in_content = |call: &Said| content.is_some_and(Value::is_array) && said.contains(call);
            let call = call_in(member(call, &["tool_call"]).unwrap_or(call)).filter(|call| !is_in_content(call));
            said.extend(call);
        }
        said.retain(|said| !said.text.is_empty() || said.kind == Kind::ToolResult);
        Some(said)
    }

    fn content(self, content: &Value, role: Role) -> Vec<Said> {
        let structure = opened(content);
        let items = structure.as_array().map_or(std::slice::from_ref(&structure), Vec::as_slice);
        let part = |item: &Value| match item {
            Value::String(text) if content.is_array() => Some(vec![Said::new(role, Kind::Text, text)]),
            _ => self.deeper()?.part(member(item, &["message_content"]).unwrap_or(item), role),
        };
        let parts: Vec<_> = items.iter().map(part).collect();
        // A reply that is JSON of the agent's own design is text like any other.
        let is_parts = if content.is_array() { true } else { !parts.is_empty() && parts.iter().all(Option::is_some) };
        let is_own_json = content.is_string() && !structure.is_array();
        let mut said = if is_parts && !is_own_json {
            let or_as_text = |(part, item): (Option<Vec<Said>>, &Value)| {
                part.unwrap_or_else(|| vec![Said::new(role, Kind::Text, &as_text(item))])
            };
            joined_texts(parts.into_iter().zip(items).map(or_as_text).collect(), items)
        } else {
            vec![Said::new(role, Kind::Text, &as_text(content))]
        };
        for result in said.iter_mut().filter(|said| said.is_text_of(Role::Tool)) {
            *result = Said::new(Role::Tool, Kind::ToolResult, &self.plain(&result.text.as_str().into()));
        }
        said
    }

    /// One piece of a message's content. It gives nothing for a known piece that has nothing to show.
    fn part(self, part: &Value, role: Role) -> Option<Vec<Said>> {
        let kind = text_in(part, &["type", "part_kind"]).unwrap_or_default().replace('-', "_");
        let result = |holder: &Value| {
            let result = member(holder, &["response", "result", "output", "content"]);
            let has_failed = holder["is_error"] == true || holder["status"] == "error";
            let text = result.map(|result| self.plain(result)).unwrap_or_default();
            Said::new(Role::Tool, Kind::ToolResult, &if has_failed { format!("error: {text}") } else { text })
        };
        let thought = |text: &str| Said::new(Role::Assistant, Kind::Reasoning, text);
        let said = match kind.as_str() {
            "reasoning" | "thinking" | "redacted_thinking" => {
                let texts = ["thinking", "text", "content", "summary"].map(|name| self.plain(&part[name]));
                thought(texts.iter().find(|text| !["", "[]"].contains(&text.as_str())).map_or("", String::as_str))
            }
            "tool_call" | "tool_use" | "function_call" | "server_tool_use" | "mcp_tool_use" => call_in(part)?,
            "tool_call_response" | "function_call_output" | "tool_return" => result(part),
            other if other.ends_with("tool_result") => result(part),
            "text" | "input_text" | "output_text" | "summary_text" | "refusal" | "user_prompt" => {
                Said::new(role, Kind::Text, text_in(part, &["text", "content", "value", "refusal"])?)
            }
            "" => {
                if let Some(call) = member(part, &["toolUse", "functionCall", "function_call"]) {
                    call_in(call)?
                } else if let Some(holder) = member(part, &["toolResult", "functionResponse", "function_response"]) {
                    result(holder)
                } else if part["toolName"].is_string() {
                    call_in(part)?
                } else if let Some(text) = part.pointer("/reasoningContent/reasoningText/text").and_then(Value::as_str)
                {
                    thought(text)
                } else if let Some(text) = text_in(part, &["text"]).filter(|_| is_only_text(part)) {
                    if part["thought"] == true { thought(text) } else { Said::new(role, Kind::Text, text) }
                } else {
                    Said::new(role, Kind::Text, placeholder(part, "")?)
                }
            }
            other => Said::new(role, Kind::Text, placeholder(part, other)?),
        };
        Some(if said.text.is_empty() && said.kind != Kind::ToolResult { Vec::new() } else { vec![said] })
    }

    /// A request or a reply, with its messages in one of its members.
    fn wrapped(self, value: &Value, role: Role) -> Option<Vec<Said>> {
        let mut said = WRAPPERS.iter().find_map(|name| match (&value[*name], *name) {
            (Value::Array(choices), "choices" | "candidates") => {
                let first = choices.first()?;
                let text = || Some(vec![Said::new(role, Kind::Text, text_in(first, &["text"])?)]);
                self.wrapped(first, role).or_else(|| self.messages(&first["delta"], role)).or_else(text)
            }
            (text @ Value::String(_), "input" | "prompt" | "contents") if role == Role::User => {
                self.messages(&opened(text), role).or_else(|| Some(self.content(text, role)))
            }
            (inner, _) => self.messages(&opened(inner), role),
        })?;
        let names = ["system", "instructions", "system_instruction", "systemInstruction"];
        let system = member(value, &names).or_else(|| member(&value["config"], &names));
        if let Some(system) = system.filter(|_| role == Role::User && said.iter().all(|said| said.role != Role::System))
        {
            said.splice(..0, self.content(member(system, &["parts"]).unwrap_or(system), Role::System));
        }
        Some(said)
    }

    fn plain(self, value: &Value) -> String {
        let value = opened(value);
        let Some(inner) = self.deeper() else { return as_text(&value) };
        let is_typed_value = value["type"].is_string() && value.as_object().is_some_and(|members| members.len() == 2);
        if let Some(own) = member(&value, &["value"]).filter(|_| is_typed_value) {
            return inner.plain(own);
        }
        // Only a whole that is nothing but wrapping is unwrapped, so that none of a tool's own data is lost.
        let message = member(&value, &["output"]).filter(|output| output["lc"].is_number()).unwrap_or(&value);
        let said = match message {
            Value::Array(items) if !items.is_empty() => {
                let parts = items.iter().map(|item| inner.part(item, Role::Assistant));
                parts.collect::<Option<Vec<_>>>().map(|parts| parts.concat())
            }
            _ if message["lc"].is_number() || message["tool_call_id"].is_string() => inner.message(message),
            _ => None,
        };
        said.map_or_else(
            || as_text(&value),
            |said| said.into_iter().map(|said| said.text).collect::<Vec<_>>().join("\n"),
        )
    }
}

/// A part of Gemini's or Bedrock's has no type. A tool's own record may have a `text` among other data.
fn is_only_text(part: &Value) -> bool {
    let is_incidental = |key: &str| key == "text" || key.starts_with("thought") || key.starts_with("cache");
    part.as_object().is_some_and(|members| members.iter().all(|(key, value)| value.is_null() || is_incidental(key)))
}

fn call_in(call: &Value) -> Option<Said> {
    let call = member(call, &["function"]).unwrap_or(call);
    Some(tool_call(text_in(call, &["name", "toolName", "tool_name"])?, member(call, &["arguments", "input", "args"])))
}

fn placeholder(part: &Value, kind: &str) -> Option<&'static str> {
    let inline = member(part, &["inline_data", "inlineData", "file_data", "fileData"]);
    let media = text_in(inline.unwrap_or(part), &["modality", "mime_type", "mimeType", "mediaType", "media_type"]);
    let is_file = inline.is_some() || ["blob", "uri", "binary", "file", "input_file", "document"].contains(&kind);
    for (word, placeholder) in [("image", "[image]"), ("audio", "[audio]"), ("video", "[video]")] {
        let is_named = kind.contains(word) || kind.is_empty() && part[word]["source"].is_object();
        if is_named || is_file && media.is_some_and(|media| media.starts_with(word)) {
            return Some(placeholder);
        }
    }
    is_file.then_some("[file]")
}

/// Texts that are parts of one message become one text. `items` are what the messages were read from.
fn joined_texts(read: Vec<Vec<Said>>, items: &[Value]) -> Vec<Said> {
    let is_part = |item: &Value| item.is_string() || member(item, &["role", "message", "kwargs", "data"]).is_none();
    let is_typed_message = |item: &Value| text_in(item, &["type"]).and_then(role_named).is_some();
    let are_parts = items.iter().all(|item| !item.is_array() && is_part(item) && !is_typed_message(item));
    let mut all: Vec<Said> = Vec::new();
    for said in read.into_iter().flatten() {
        match all.last_mut() {
            Some(last) if are_parts && said.kind == Kind::Text && last.is_text_of(said.role) => {
                last.text = format!("{}\n{}", last.text, said.text);
            }
            _ => all.push(said),
        }
    }
    all
}
