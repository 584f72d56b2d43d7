//! A coding agent can tell of the same work twice: in its session files, and over OTLP.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Account {
    Telemetry,
    SessionFile,
}

impl Account {
    /// The scope that the spans of session files are given.
    pub const SESSION_FILE_SCOPE: &str = "tracelake.session_file";
    /// The scope of Codex's log records, which name their conversation and not their prompt.
    pub const CODEX_SCOPE: &str = "codex";

    /// `None` for the scope of any other program.
    pub fn of(scope: Option<&str>) -> Option<Self> {
        match scope? {
            Self::SESSION_FILE_SCOPE => Some(Self::SessionFile),
            Self::CODEX_SCOPE | "claude-code" | "gemini-cli" => Some(Self::Telemetry),
            scope => scope.starts_with("com.anthropic.claude_code").then_some(Self::Telemetry),
        }
    }
}
