//! Checks a lake without changing it, beside whatever else is running.

mod derived;
mod files;
mod offsets;

use serde::Serialize;

use crate::error::Result;
use crate::{Refresher, Table};

/// Enough to start from, however much is wrong.
const MOST_EXAMPLES: usize = 5;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Ok,
    Note,
    Problem,
}

#[derive(Debug, Clone, Serialize)]
pub struct Finding {
    /// `files`, `offsets` or `derived`.
    pub check: &'static str,
    pub table: &'static str,
    pub level: Level,
    pub detail: String,
}

impl Finding {
    fn new(check: &'static str, table: &Table, level: Level, detail: String) -> Self {
        Self { check, table: table.name(), level, detail }
    }
}

fn some_of(examples: &[String]) -> String {
    let more = examples.len().checked_sub(MOST_EXAMPLES).filter(|more| *more > 0);
    let shown = examples[..examples.len().min(MOST_EXAMPLES)].join("; ");
    more.map_or_else(|| shown.clone(), |more| format!("{shown}; and {more} more"))
}

impl Refresher {
    pub async fn verify(&mut self) -> Result<Vec<Finding>> {
        let (lake, mut findings) = (self.lake.clone(), Vec::new());
        for table in lake.tables() {
            findings.push(files::check(&lake, table).await?);
        }
        let are_readable = findings.iter().all(|finding| finding.level == Level::Ok);
        findings.push(offsets::check(&lake.spans).await?);
        if are_readable {
            findings.extend(offsets::lost_in_kafka(&lake).await?);
            findings.push(self.check_derived().await?);
        } else {
            findings.push(Finding::new(
                "derived",
                &lake.tasks,
                Level::Note,
                "not compared until the files are sound".into(),
            ));
        }
        Ok(findings)
    }
}
