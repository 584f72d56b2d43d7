use std::time::Duration;

use serde::Serialize;
use tracelake_model::{Judgement, JudgementResult};

/// What a judge has done, or in a dry run what it would do.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Progress {
    pub scored: u64,
    pub refused: u64,
    pub unreadable: u64,
    pub rejected: u64,
    pub no_text: u64,
    /// The tasks that are still due.
    pub left: u64,
    /// `None` if a reply's cost is unknown.
    pub usd: Option<f64>,
}

impl Progress {
    pub(super) fn new() -> Self {
        Self { usd: Some(0.0), ..Self::default() }
    }

    pub fn tasks(&self) -> u64 {
        self.scored + self.refused + self.unreadable + self.rejected + self.no_text
    }

    pub(super) fn add(&mut self, judgement: &Judgement) {
        *match judgement.result {
            JudgementResult::Scored => &mut self.scored,
            JudgementResult::Refused => &mut self.refused,
            JudgementResult::Unreadable => &mut self.unreadable,
            JudgementResult::Rejected => &mut self.rejected,
            JudgementResult::NoText => &mut self.no_text,
        } += 1;
        self.left = self.left.saturating_sub(1);
        self.usd = self.usd.zip(judgement.cost_usd).map(|(so_far, cost)| so_far + cost);
    }
}

/// Why a round ended.
#[derive(Debug, Clone, PartialEq)]
pub enum Halt {
    /// No task is due.
    Done,
    /// There is more to do, and nothing is in the way.
    More,
    /// Another process is judging.
    Elsewhere,
    Capped,
    /// The server failed or is busy, and is to be left alone for this long.
    Paused(Duration, String),
    /// Nothing can be judged until a person has mended this.
    Stopped(String),
}
