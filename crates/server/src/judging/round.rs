//! Judges a list of tasks while this process holds the lease.

use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracelake_analyses::judging::{DueTask, apply_rule, conversations};
use tracelake_judge::{Failure, Reply, Verdict, Word};
use tracelake_model::{Judgement, JudgementResult, Row, Sample, Score};
use tracelake_query::Result;
use tracelake_store::{Change, Lease, Marker};

use super::progress::Halt;
use super::runner::{JudgeRunner, USUAL_OUTPUT_TOKENS};
use super::settings::{Method, Model};

const CONVERSATIONS_AT_ONCE: usize = 128;
/// Replies are stored this often, so a crash pays twice for only a few.
const STORING_INTERVAL: Duration = Duration::from_secs(1);
/// After this the other judges have their turn, and new tasks theirs.
const LONGEST_ROUND: Duration = Duration::from_secs(20);
/// How long a stop waits for the replies that are on their way.
const STOP_PATIENCE: Duration = Duration::from_secs(10);
/// This many rejections in a row are the fault of the settings, and not of the tasks.
const MOST_REJECTIONS: u32 = 5;

pub(super) struct Round<'a> {
    pub(super) runner: &'a mut JudgeRunner,
    pub(super) lease: &'a Lease,
    pub(super) stop: &'a CancellationToken,
    /// The dollars that may still be spent.
    pub(super) allowance: f64,
    /// The value of [`Marker::Judged`] that the list of tasks is good for.
    pub(super) batches: Option<i64>,
}

/// What has been judged and not yet stored.
#[derive(Default)]
struct Batch {
    scores: Vec<Score>,
    judgements: Vec<Judgement>,
    /// They wait until it is clear that the tasks were at fault.
    rejections: Vec<Judgement>,
}

impl Round<'_> {
    pub(super) async fn run(mut self, due: &[DueTask]) -> Result<Halt> {
        let mut batch = Batch::default();
        let mut halt = None;
        match self.runner.judge.method.clone() {
            Method::Rule(condition) => {
                let verdicts = apply_rule(&self.runner.engine, &condition, due).await?;
                for task in due {
                    let verdict =
                        verdicts.get(&task.trace_id).map(|&passes| Verdict { passes, reason: None, category: None });
                    let result = if verdict.is_some() { JudgementResult::Scored } else { JudgementResult::NoText };
                    batch.scores.extend(verdict.map(|verdict| self.score(task, verdict)));
                    batch.judgements.push(self.judgement(task, result));
                }
            }
            Method::Model(model) => {
                let deadline = Instant::now() + LONGEST_ROUND;
                for tasks in due.chunks(CONVERSATIONS_AT_ONCE) {
                    if halt.is_none() {
                        halt = self.ask(&model, tasks, &mut batch, deadline).await?;
                    }
                }
            }
        }
        if !matches!(halt, Some(Halt::Stopped(_))) {
            batch.judgements.append(&mut batch.rejections);
        }
        if !self.store(&mut batch).await? {
            return Ok(Halt::Elsewhere);
        }
        Ok(halt.unwrap_or(if self.runner.progress.left == 0 { Halt::Done } else { Halt::More }))
    }

    /// Gives `None` if it got through all the tasks.
    async fn ask(
        &mut self,
        model: &Model,
        tasks: &[DueTask],
        batch: &mut Batch,
        deadline: Instant,
    ) -> Result<Option<Halt>> {
        let lake = self.runner.engine.lake().clone();
        let conversations = conversations(&self.runner.engine, &self.runner.judge.masker, tasks).await?;
        let mut waiting = tasks.iter().peekable();
        let mut asked = FuturesUnordered::new();
        let mut halt = None;
        let mut stored_at = Instant::now();
        let stop = self.stop.clone();
        let mut given_up = Box::pin(async {
            stop.cancelled().await;
            tokio::time::sleep(STOP_PATIENCE).await;
        });
        loop {
            // One request at a time shows whether the server answers, and what a reply costs.
            let is_proven = self.runner.dearest_usd.is_some() && self.runner.failures_in_a_row == 0;
            let has_room = asked.len() < if is_proven { model.concurrency } else { 1 };
            if let Some(task) = waiting.peek().copied().filter(|_| has_room && halt.is_none()) {
                let Some(conversation) = conversations.get(&task.trace_id).filter(|found| !found.messages.is_empty())
                else {
                    batch.judgements.push(self.judgement(task, JudgementResult::NoText));
                    waiting.next();
                    continue;
                };
                let input = model.client.input_tokens(&model.rubric, conversation);
                let usual = self.runner.capped_cost_of(input, USUAL_OUTPUT_TOKENS);
                let reserved = usual.max(self.runner.dearest_usd.unwrap_or(0.0));
                if self.stop.is_cancelled() || Instant::now() > deadline || !self.lease.is_held() {
                    halt = Some(Halt::More);
                } else if reserved <= self.allowance.max(0.0) {
                    self.allowance -= reserved;
                    let reply = model.client.judge(&model.rubric, conversation, lake.now());
                    asked.push(async move { (task, input, reserved, reply.await) });
                    waiting.next();
                    continue;
                } else if asked.is_empty() {
                    halt = Some(Halt::Capped);
                }
            }
            let answered = tokio::select! {
                answered = asked.next() => answered,
                () = &mut given_up => return Ok(Some(Halt::More)),
            };
            let Some((task, input, reserved, outcome)) = answered else { return Ok(halt) };
            self.allowance += reserved;
            match outcome {
                Ok(reply) => self.note_reply(task, input, reply, batch),
                Err(failure) => halt = self.note_failure(task, failure, batch, halt),
            }
            if stored_at.elapsed() >= STORING_INTERVAL {
                stored_at = Instant::now();
                if !self.store(batch).await? {
                    halt = Some(Halt::Elsewhere);
                }
            }
        }
    }

    fn note_reply(&mut self, task: &DueTask, guessed_input: i64, Reply { word, usage }: Reply, batch: &mut Batch) {
        let result = match word {
            Word::Verdict(verdict) => {
                batch.scores.push(self.score(task, verdict));
                JudgementResult::Scored
            }
            Word::Refusal => JudgementResult::Refused,
            Word::Unreadable => JudgementResult::Unreadable,
        };
        let runner = &mut *self.runner;
        let cost_usd = runner.cost_of(usage);
        let capped_usd = cost_usd.unwrap_or_else(|| {
            runner.capped_cost_of(usage.input.unwrap_or(guessed_input), usage.output.unwrap_or(USUAL_OUTPUT_TOKENS))
        });
        runner.dearest_usd = Some(capped_usd.max(runner.dearest_usd.unwrap_or(0.0)));
        runner.failures_in_a_row = 0;
        runner.rejections_in_a_row = 0;
        runner.strikes.remove(&task.trace_id);
        self.allowance -= capped_usd;
        batch.judgements.append(&mut batch.rejections);
        let (input_tokens, output_tokens) = (usage.input, usage.output);
        batch.judgements.push(Judgement {
            input_tokens,
            output_tokens,
            cost_usd,
            capped_usd,
            ..self.judgement(task, result)
        });
    }

    /// Gives the graver of `halt` and what the failure calls for.
    fn note_failure(
        &mut self,
        task: &DueTask,
        failure: Failure,
        batch: &mut Batch,
        halt: Option<Halt>,
    ) -> Option<Halt> {
        if matches!(failure, Failure::Unanswered(..)) {
            *self.runner.strikes.entry(task.trace_id.clone()).or_default() += 1;
        }
        match (failure, halt) {
            (_, Some(Halt::Stopped(why))) | (Failure::Misconfigured(why), _) => Some(Halt::Stopped(why)),
            (Failure::Busy(wait, _) | Failure::Unanswered(wait, _), Some(Halt::Paused(earlier, why))) => {
                Some(Halt::Paused(earlier.max(wait.unwrap_or_default()), why))
            }
            (Failure::Busy(wait, why) | Failure::Unanswered(wait, why), _) => Some(self.runner.pause(wait, why)),
            (Failure::Rejected(why), halt) => {
                batch.rejections.push(self.judgement(task, JudgementResult::Rejected));
                self.runner.rejections_in_a_row += 1;
                if self.runner.rejections_in_a_row >= MOST_REJECTIONS { Some(Halt::Stopped(why)) } else { halt }
            }
        }
    }

    fn judgement(&self, task: &DueTask, result: JudgementResult) -> Judgement {
        let draw = &self.runner.judge.draw;
        Judgement {
            time: self.runner.engine.lake().now(),
            trace_id: Some(task.trace_id.as_str().into()),
            name: draw.name.as_str().into(),
            model: draw.model.as_deref().map(Into::into),
            rubric_version: draw.version.as_str().into(),
            result,
            cost_usd: Some(0.0),
            ..Judgement::default()
        }
    }

    fn score(&self, task: &DueTask, verdict: Verdict) -> Score {
        let Judgement { time, trace_id, name, model, rubric_version, .. } =
            self.judgement(task, JudgementResult::Scored);
        let (judge, method) = match &self.runner.judge.method {
            Method::Model(model) => ("model", model.rubric.name.as_str()),
            Method::Rule(_) => ("rule", "condition"),
        };
        Score {
            trace_id,
            name,
            value: Some(f64::from(verdict.passes)),
            label: verdict.category.map(Into::into),
            comment: verdict.reason.map(Into::into),
            judge: Some(judge.into()),
            method: Some(method.into()),
            time: Some(time),
            received_at: time,
            sample: Some(Sample::Random),
            share: Some(task.share),
            model,
            rubric_version: Some(rubric_version),
            ..Score::default()
        }
    }

    /// Gives false if another process has judged meanwhile. The scores are then dropped, since it may have the same
    /// tasks, but the money was spent.
    async fn store(&mut self, batch: &mut Batch) -> Result<bool> {
        let lake = self.runner.engine.lake();
        let scores = std::mem::take(&mut batch.scores);
        let mut judgements = std::mem::take(&mut batch.judgements);
        if judgements.is_empty() {
            return Ok(true);
        }
        let number = self.batches.unwrap_or(0) + 1;
        let mut change = Change { markers: vec![(Marker::Judged, number)], ..Change::default() };
        if !scores.is_empty() {
            change.added.push(lake.scores.write_file(vec![Score::to_batch(&scores)]).await?);
        }
        let has_landed = lake.scores.commit_if(&change, &[(Marker::Judged, self.batches)]).await?.has_landed();
        if has_landed {
            self.batches = Some(number);
        }
        for judgement in &mut judgements {
            if has_landed {
                self.runner.progress.add(judgement);
            } else {
                judgement.trace_id = None;
            }
        }
        lake.judgements.append(&judgements).await?;
        lake.wake_all().await?;
        Ok(has_landed)
    }
}
