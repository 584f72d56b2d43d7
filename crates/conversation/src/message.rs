use std::fmt;

use serde::Serialize;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    System,
    User,
    Assistant,
    Tool,
}

impl Role {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::System => "system",
            Self::User => "user",
            Self::Assistant => "assistant",
            Self::Tool => "tool",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Text,
    Reasoning,
    /// Its text is `name(arguments)`.
    ToolCall,
    ToolResult,
    /// A step that failed, with what its span says of that.
    Error,
}

impl Kind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Text => "text",
            Self::Reasoning => "reasoning",
            Self::ToolCall => "tool_call",
            Self::ToolResult => "tool_result",
            Self::Error => "error",
        }
    }
}

/// A message, before it has a place in a trace.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Said {
    pub(crate) role: Role,
    pub(crate) kind: Kind,
    pub(crate) text: String,
}

impl Said {
    pub(crate) fn new(role: Role, kind: Kind, text: &str) -> Self {
        Self { role, kind, text: text.trim().into() }
    }

    pub(crate) fn is_text_of(&self, role: Role) -> bool {
        self.role == role && self.kind == Kind::Text
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Message {
    /// The span that first shows it.
    pub span_id: String,
    pub role: Role,
    pub kind: Kind,
    pub text: String,
    /// Whether it was said within a tool's call, so that its "user" is the agent that made the call.
    pub in_subagent: bool,
}

impl fmt::Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.in_subagent {
            f.write_str("[sub-agent] ")?;
        }
        match self.kind {
            Kind::Text | Kind::ToolResult => write!(f, "{}: {}", self.role.as_str(), self.text),
            Kind::Reasoning | Kind::ToolCall | Kind::Error => {
                write!(f, "{} ({}): {}", self.role.as_str(), self.kind.as_str().replace('_', " "), self.text)
            }
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct Conversation {
    /// What the task was asked to do.
    pub question: Option<String>,
    /// What it replied in the end.
    pub answer: Option<String>,
    /// It is empty if the trace has no text.
    pub messages: Vec<Message>,
}

impl Conversation {
    /// Each message on a line of its own, after its role.
    pub fn transcript(&self) -> Option<String> {
        let lines: Vec<String> = self.messages.iter().map(Message::to_string).collect();
        (!lines.is_empty()).then(|| lines.join("\n"))
    }
}
