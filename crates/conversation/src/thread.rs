//! Walks a trace, and keeps each message once.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use tracelake_model::{Span, SpanKind, Status};

use crate::json::unwrapped;
use crate::message::{Conversation, Kind, Message, Role, Said};
use crate::shapes::{as_text, plain, tool_call};
use crate::sources::{INPUT, OUTPUT, Sources, last_word};

/// The columns of `spans` that [`read`] looks at.
pub const COLUMNS: [&str; 15] = [
    "span_id",
    "parent_span_id",
    "name",
    "kind",
    "start_time",
    "end_time",
    "status",
    "status_message",
    "error_type",
    "tool",
    "response_id",
    "input",
    "output",
    "content",
    "events",
];

const LONGEST_STATUS: usize = 10;
const SMOLAGENTS_HEADING: &str = "New task:\n";

/// The spans are of one trace, in any order and with any repeats.
pub fn read<'a>(spans: impl IntoIterator<Item = &'a Span>) -> Conversation {
    let mut thread = Thread::default();
    let mut open: Vec<Open<'_>> = Vec::new();
    for (span, depth) in in_tree_order(spans) {
        while let Some(ended) = open.pop_if(|last| last.depth >= depth) {
            thread.leave(&ended);
        }
        open.push(thread.enter(span, depth, open.last()));
    }
    while let Some(ended) = open.pop() {
        thread.leave(&ended);
    }
    thread.finish()
}

/// Parents come before their children, and siblings by their starts.
fn in_tree_order<'a>(spans: impl IntoIterator<Item = &'a Span>) -> Vec<(&'a Span, usize)> {
    let mut spans: Vec<&Span> = spans.into_iter().collect();
    // Of a span's copies, the last with something to say comes first.
    spans.sort_by_key(|span| (span.start_time, &span.span_id, span.output.is_none(), Reverse(span.end_time)));
    let mut ids = HashSet::new();
    spans.retain(|span| ids.insert(span.span_id.as_str()));
    let mut children = HashMap::<Option<&str>, Vec<&Span>>::new();
    for span in &spans {
        children.entry(span.parent_span_id.as_deref().filter(|id| ids.contains(id))).or_default().push(span);
    }
    let roots = children.remove(&None).unwrap_or_default();
    let mut ordered = Vec::new();
    // Spans whose parents form a circle have no root, and are reached last.
    for start in roots.into_iter().chain(spans) {
        let mut waiting = vec![(start, 0)];
        while let Some((span, depth)) = waiting.pop() {
            if ids.remove(span.span_id.as_str()) {
                ordered.push((span, depth));
                let own = children.remove(&Some(span.span_id.as_str())).unwrap_or_default();
                waiting.extend(own.into_iter().rev().map(|child| (child, depth + 1)));
            }
        }
    }
    ordered
}

/// A span whose children are being read.
struct Open<'a> {
    span: &'a Span,
    sources: Sources<'a>,
    depth: usize,
    /// The agents that it is or is within.
    agents: usize,
    is_within_tool: bool,
    /// Whether it only repeats the tool's span that it is within.
    is_twin: bool,
    /// What the thread had counted when the span began.
    replies_before: usize,
    errors_before: usize,
}

impl Open<'_> {
    /// Whether what goes in and out of it is the task's own question and answer.
    fn speaks_for_task(&self) -> bool {
        !self.is_within_tool && self.span.kind == SpanKind::Agent && self.agents == 1
            || self.span.parent_span_id.is_none() && self.span.kind == SpanKind::Other
    }

    fn tool(&self) -> &str {
        self.span.tool.as_deref().or(self.span.name.as_deref()).unwrap_or("tool")
    }
}

/// A text, with the span that has it.
type Found = Option<(String, String)>;

#[derive(Default)]
struct Thread {
    messages: Vec<Message>,
    /// How often each message has been said.
    known: HashMap<Said, usize>,
    response_ids: HashSet<String>,
    replies: usize,
    errors: usize,
    /// Calls that a model asked for, and that no tool's span has shown yet.
    asked_calls: Vec<String>,
    /// Results from tools' spans that no model has been sent yet. A model may be sent them in other words.
    unsent_results: Vec<Said>,
    agents_question: Found,
    models_question: Found,
    has_asked_a_model: bool,
    agents_answer: Found,
    models_answer: Found,
    /// The whole input and output of the outermost span, for a trace that shows nothing plainer.
    raw: [Found; 2],
}

impl Thread {
    fn enter<'a>(&mut self, span: &'a Span, depth: usize, parent: Option<&Open<'a>>) -> Open<'a> {
        let tool_above = parent.filter(|parent| parent.span.kind == SpanKind::Tool);
        let open = Open {
            span,
            sources: Sources::of(span),
            depth,
            agents: parent.map_or(0, |parent| parent.agents) + usize::from(span.kind == SpanKind::Agent),
            is_within_tool: tool_above.is_some() || parent.is_some_and(|parent| parent.is_within_tool),
            is_twin: span.kind == SpanKind::Tool && tool_above.is_some_and(|above| above.span.tool == span.tool),
            replies_before: self.replies,
            errors_before: self.errors,
        };
        let found = |text: Option<String>| Some((span.span_id.to_string(), text?));
        if open.speaks_for_task() && self.agents_question.is_none() && !self.has_asked_a_model {
            self.agents_question = found(open.sources.of_an_agent(&INPUT));
        }
        if span.kind == SpanKind::Llm {
            let sent = open.sources.of_a_model(&INPUT);
            if !open.is_within_tool && !self.has_asked_a_model && sent.iter().any(|said| said.role == Role::User) {
                self.has_asked_a_model = true;
                let prompt = last_word(&sent, &INPUT, open.sources.is_cut(&INPUT));
                self.models_question = found(prompt.map(|prompt| prompt.trim_start_matches(SMOLAGENTS_HEADING).into()));
            }
            self.add_unless_known(&open, sent);
        } else if span.kind == SpanKind::Tool && !open.is_twin {
            self.note_call(&open);
        }
        open
    }

    fn leave(&mut self, open: &Open<'_>) {
        let Open { span, sources, .. } = open;
        let found = |text: Option<String>| Some((span.span_id.to_string(), text?));
        if span.kind == SpanKind::Llm {
            self.note_reply(open);
        } else if span.kind == SpanKind::Tool && !open.is_twin {
            if let Some(result) = sources.of_a_tool(&OUTPUT) {
                let result = Said::new(Role::Tool, Kind::ToolResult, &plain(&result));
                self.unsent_results.push(result.clone());
                self.add(open, result);
            }
        } else if open.speaks_for_task() {
            // An agent that hands over has no answer, and neither has the task until the next one gives it.
            let answer = found(sources.of_an_agent(&OUTPUT));
            if answer.is_some() || open.depth > 0 {
                self.agents_answer = answer;
            }
            if span.kind == SpanKind::Agent {
                self.raw = [&INPUT, &OUTPUT].map(|side| found(sources.whole(side).as_ref().map(as_text)));
            }
        }
        // An error passes up through its parents, which add nothing to it.
        if span.status == Status::Error && self.errors == open.errors_before {
            self.errors += 1;
            let is_tool = span.kind == SpanKind::Tool;
            let step = if is_tool { open.tool() } else { span.name.as_deref().unwrap_or(span.kind.as_str()) };
            let causes: Vec<&str> =
                [&span.error_type, &span.status_message].into_iter().filter_map(Option::as_deref).collect();
            let text = format!("{step} failed{}{}", if causes.is_empty() { "" } else { ": " }, causes.join(": "));
            self.add(open, Said::new(if is_tool { Role::Tool } else { Role::System }, Kind::Error, &text));
        }
    }

    fn note_call(&mut self, open: &Open<'_>) {
        let opening = format!("{}(", open.tool());
        let asked = self.asked_calls.iter().position(|call| call.starts_with(&opening));
        // A span may be named for its tool's class, so any call that is waiting may be its own.
        if let Some(position) = asked.or((!self.asked_calls.is_empty()).then_some(0)) {
            self.asked_calls.remove(position);
        } else if let Some(arguments) = open.sources.of_a_tool(&INPUT) {
            self.add(open, tool_call(open.tool(), Some(&arguments)));
        }
    }

    fn note_reply(&mut self, open: &Open<'_>) {
        let span = open.span;
        let reply = open.sources.of_a_model(&OUTPUT);
        if reply.is_empty() {
            return;
        }
        let is_new_id = span.response_id.as_ref().is_none_or(|id| self.response_ids.insert(id.to_string()));
        // Two libraries may report one call, one span within the other or side by side.
        let repeats_last = reply.last().zip(self.messages.last()).is_some_and(|(own, last)| own.text == last.text);
        if self.replies > open.replies_before || !is_new_id && repeats_last {
            return;
        }
        self.replies += 1;
        let calls = reply.iter().filter(|said| said.kind == Kind::ToolCall);
        self.asked_calls = calls.map(|call| call.text.clone()).collect();
        if !open.is_within_tool {
            let answer = last_word(&reply, &OUTPUT, false).or_else(|| final_answer(&reply));
            self.models_answer = answer.map(|text| (span.span_id.to_string(), text));
        }
        for said in reply {
            self.add(open, said);
        }
    }

    fn add(&mut self, open: &Open<'_>, said: Said) {
        let Said { role, kind, text } = said.clone();
        let in_subagent = open.is_within_tool && !open.is_twin;
        self.messages.push(Message { span_id: open.span.span_id.to_string(), role, kind, text, in_subagent });
        *self.known.entry(said).or_default() += 1;
    }

    /// A model is sent the messages so far. One that is sent more often than it has been said is new.
    fn add_unless_known(&mut self, open: &Open<'_>, sent: Vec<Said>) {
        let mut times_sent = HashMap::<Said, usize>::new();
        let mut new = Vec::new();
        for said in sent {
            let times = times_sent.entry(said.clone()).or_default();
            *times += 1;
            if *times > self.known.get(&said).copied().unwrap_or(0) {
                new.push(said);
            } else if let Some(position) = self.unsent_results.iter().position(|result| *result == said) {
                self.unsent_results.remove(position);
            }
        }
        for said in new {
            if said.kind == Kind::ToolResult && self.unsent_results.pop().is_some() {
                *self.known.entry(said).or_default() += 1;
            } else {
                self.add(open, said);
            }
        }
    }

    fn finish(self) -> Conversation {
        let Self { mut messages, raw: [raw_question, raw_answer], .. } = self;
        let question =
            self.agents_question.or(self.models_question).or(raw_question.filter(|_| !self.has_asked_a_model));
        // A function may return a word such as "done", having passed the model's reply on by other means.
        let is_only_a_status = |(_, own): &(String, String)| {
            let is_a_word = own.len() <= LONGEST_STATUS && own.chars().all(|letter| letter.is_ascii_alphabetic());
            is_a_word
                && self
                    .models_answer
                    .as_ref()
                    .is_some_and(|(_, reply)| !reply.to_lowercase().contains(&own.to_lowercase()))
        };
        let answer = self
            .agents_answer
            .filter(|own| !is_only_a_status(own))
            .or(self.models_answer)
            .or(raw_answer.filter(|_| self.replies == 0));
        for (found, role) in [(&question, Role::User), (&answer, Role::Assistant)] {
            let Some((span_id, text)) = found.clone() else { continue };
            let shows_it =
                |message: &Message| message.role == role && message.kind == Kind::Text && message.text.contains(&text);
            if !messages.iter().any(shows_it) {
                let position = if role == Role::User { 0 } else { messages.len() };
                messages.insert(position, Message { span_id, role, kind: Kind::Text, text, in_subagent: false });
            }
        }
        if messages.iter().all(|message| message.kind == Kind::Error) {
            messages.clear();
        }
        Conversation { question: question.map(|(_, text)| text), answer: answer.map(|(_, text)| text), messages }
    }
}

/// Some frameworks have the model give its answer by calling a tool.
fn final_answer(reply: &[Said]) -> Option<String> {
    let call = reply.last().filter(|said| said.kind == Kind::ToolCall)?;
    let (name, arguments) = call.text.strip_suffix(')')?.split_once('(')?;
    let arguments = ["final_answer", "final_result"].contains(&name).then(|| unwrapped(arguments))?;
    let only = arguments.as_object().filter(|members| members.len() == 1).and_then(|members| members.values().next());
    Some(as_text(only.unwrap_or(&arguments)))
}
