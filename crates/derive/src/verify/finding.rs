use serde::Serialize;
use tracelake_store::Table;

/// Enough to start from, however much is wrong.
const MOST_EXAMPLES: usize = 5;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Ok,
    Note,
    Problem,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Check {
    Files,
    Offsets,
    Derived,
}

#[derive(Debug, Clone, Serialize)]
pub struct Finding {
    pub check: Check,
    pub table: &'static str,
    pub level: Level,
    pub detail: String,
}

impl Finding {
    pub(super) fn new(check: Check, table: &Table, level: Level, detail: String) -> Self {
        Self { check, table: table.kind().name(), level, detail }
    }
}

pub(super) fn some_of(examples: &[String]) -> String {
    let more = examples.len().checked_sub(MOST_EXAMPLES).filter(|more| *more > 0);
    let shown = examples[..examples.len().min(MOST_EXAMPLES)].join("; ");
    more.map_or_else(|| shown.clone(), |more| format!("{shown}; and {more} more"))
}
