//! One judge's state from round to round.

use std::collections::HashMap;
use std::time::Duration;

use tokio_util::sync::CancellationToken;
use tracelake_analyses::judging::{DueTask, Reach, conversations};
use tracelake_assemble::Assembler;
use tracelake_model::Usage;
use tracelake_query::{Engine, QueryError, Result};
use tracelake_store::{Duty, Lease, Marker};

use super::progress::{Halt, Progress};
use super::round::Round;
use super::settings::{Judge, Method};

const MOST_TASKS_IN_A_ROUND: usize = 2000;
/// A task that the server fails on this often is passed over, so that it does not hold up the others.
const MOST_STRIKES: u32 = 3;
const TASKS_READ_FOR_AN_ESTIMATE: usize = 200;
/// A short reply, after a little reasoning.
pub(super) const USUAL_OUTPUT_TOKENS: i64 = 300;
/// A model without a price counts against the cap at these dollars for a million input and output tokens.
const GUESSED_RATES: [f64; 2] = [3.0, 15.0];
const LONGEST_BACKOFF: Duration = Duration::from_secs(60);
const LONGEST_PAUSE: Duration = Duration::from_secs(24 * 3600);
const DAY: Duration = Duration::from_secs(24 * 3600);
/// A server may spend this much of the day's cap ahead of the clock.
const HEAD_START: f64 = 0.25;

pub struct JudgeRunner {
    pub(super) engine: Engine,
    pub judge: Judge,
    pub progress: Progress,
    prices: Assembler,
    /// The most that one reply has counted for. `None` until there has been one.
    pub(super) dearest_usd: Option<f64>,
    pub(super) strikes: HashMap<String, u32>,
    pub(super) rejections_in_a_row: u32,
    /// The rounds that have ended in a pause since the last reply.
    pub failures_in_a_row: u32,
}

impl JudgeRunner {
    pub fn new(engine: &Engine, judge: Judge) -> Self {
        Self {
            prices: Assembler::new(engine.rules().clone()),
            engine: engine.clone(),
            judge,
            progress: Progress::new(),
            dearest_usd: None,
            strikes: HashMap::new(),
            rejections_in_a_row: 0,
            failures_in_a_row: 0,
        }
    }

    /// Judges some of the due tasks. Once `stop` is cancelled it starts on no more, and stores what it has.
    pub async fn round(&mut self, reach: Reach, stop: &CancellationToken) -> Result<Halt> {
        let lake = self.engine.lake().clone();
        let batches_before = lake.scores.snapshot().await?.marker(&Marker::Judged);
        let mut due = self.judge.draw.due(&self.engine, reach, MOST_TASKS_IN_A_ROUND).await?;
        self.progress.left = due.first().map_or(0, |task| task.all_due);
        let has_struck_out = |task: &DueTask| self.strikes.get(&task.trace_id) >= Some(&MOST_STRIKES);
        due.sort_by_key(|task| self.strikes.get(&task.trace_id).copied());
        // While nothing is answered, the fault is the server's and not any task's.
        if self.failures_in_a_row <= MOST_STRIKES && self.dearest_usd.is_some() {
            due.retain(|task| !has_struck_out(task));
        }
        if due.is_empty() {
            return Ok(Halt::Done);
        }
        let Some(lease) = Lease::try_acquire(&lake, Duty::Judging).await? else { return Ok(Halt::Elsewhere) };
        let halt = async {
            if lake.scores.snapshot().await?.marker(&Marker::Judged) != batches_before {
                return Ok(Halt::More);
            }
            let allowance = self.allowance(reach).await?;
            Round { runner: self, lease: &lease, stop, allowance, batches: batches_before }.run(&due).await
        };
        let halt = halt.await;
        lease.release().await;
        match halt {
            Err(QueryError::Usage(mistake)) => Ok(Halt::Stopped(mistake)),
            other => other,
        }
    }

    /// A server spreads the cap over the day. Otherwise it would judge only the mornings.
    async fn allowance(&self, reach: Reach) -> Result<f64> {
        let Method::Model(model) = &self.judge.method else { return Ok(0.0) };
        let now = self.engine.lake().now();
        let part = match reach {
            Reach::Past(_) => 1.0,
            Reach::Live { .. } => (now.since(now.floor(DAY)).div_duration_f64(DAY) + HEAD_START).min(1.0),
        };
        Ok(part * model.max_usd_per_day - self.judge.draw.spent_today(&self.engine, now).await?)
    }

    /// The server's own wish, or else a wait that doubles.
    pub(super) fn pause(&mut self, asked_for: Option<Duration>, why: String) -> Halt {
        let backoff = Duration::from_secs(1 << self.failures_in_a_row.min(6)).min(LONGEST_BACKOFF);
        self.failures_in_a_row += 1;
        Halt::Paused(asked_for.unwrap_or(backoff).min(LONGEST_PAUSE), why)
    }

    /// `None` if the model has no price, or the reply no counts.
    pub(super) fn cost_of(&mut self, usage: Usage) -> Option<f64> {
        let model = self.judge.draw.model.as_deref().filter(|_| usage.input.is_some() && usage.output.is_some())?;
        self.prices.quote(model, usage, 1, self.engine.lake().now())
    }

    /// What a reply counts for against the cap.
    pub(super) fn capped_cost_of(&mut self, input: i64, output: i64) -> f64 {
        let guess = (input as f64 * GUESSED_RATES[0] + output as f64 * GUESSED_RATES[1]) / 1e6;
        self.cost_of(Usage { input: Some(input), output: Some(output), ..Usage::default() }).unwrap_or(guess)
    }

    /// Says how many tasks are due and what they would cost, from some of their transcripts. It sends nothing.
    pub async fn estimate(&mut self, reach: Reach) -> Result<Progress> {
        let due = self.judge.draw.due(&self.engine, reach, TASKS_READ_FOR_AN_ESTIMATE).await?;
        let mut progress = Progress { left: due.first().map_or(0, |task| task.all_due), ..Progress::new() };
        let Method::Model(model) = self.judge.method.clone() else { return Ok(progress) };
        if due.is_empty() {
            return Ok(progress);
        }
        let stands_for = progress.left as f64 / due.len() as f64;
        let mut with_text = 0;
        for conversation in conversations(&self.engine, &self.judge.masker, &due)
            .await?
            .values()
            .filter(|found| !found.messages.is_empty())
        {
            let input = Some(model.client.input_tokens(&model.rubric, conversation));
            let cost = self.cost_of(Usage { input, output: Some(USUAL_OUTPUT_TOKENS), ..Usage::default() });
            progress.usd = progress.usd.zip(cost).map(|(so_far, cost)| so_far + stands_for * cost);
            with_text += 1;
        }
        progress.no_text = (stands_for * (due.len() - with_text) as f64).round() as u64;
        Ok(progress)
    }
}
