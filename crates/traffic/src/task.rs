//! Plays out one task: its spans as a library would send them, and what really happened.

use std::time::Duration;

use rand::Rng;
use rand::seq::IndexedRandom;
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;
use serde::Serialize;
use tracelake_model::{
    HUMAN_JUDGE, SUCCESS_SCORE, Score, Span, SpanKind, Status, TaskState, Text, Time, USER_JUDGE, Usage,
};

use crate::fleet::{GPT_5, GPT_5_MINI, Model, TaskType};
use crate::{Effect, Scenario};

const CRASH_RATE: f64 = 0.01;
const ERROR_RATE: f64 = 0.015;
const RUNAWAY_RATE: f64 = 0.003;
const RATE_LIMIT_RATE: f64 = 0.02;
const TOOL_ERROR_RATE: f64 = 0.04;
const HUMAN_REVIEW_RATE: f64 = 0.02;
/// Each pair is for a failure and for a success: how often an erring judge passes it, and how often its user rates it.
const PASS_RATES: [f64; 2] = [0.6, 0.98];
const FEEDBACK_RATES: [f64; 2] = [0.15, 0.01];
const CORRECTING_REVIEW_RATE: f64 = 0.15;
/// Below the size at which any of the models gets dearer.
const LARGEST_INPUT: f64 = 190_000.0;

const WORDS: &[&str] = &[
    "the", "order", "was", "shipped", "on", "Tuesday", "and", "customer", "asks", "for", "a", "refund", "test",
    "fails", "in", "module", "because", "of", "missing", "value", "please", "check", "report", "summary", "with",
    "sources", "next", "step",
];

#[derive(Debug, Clone)]
pub struct GeneratedTask {
    pub spans: Vec<Span>,
    pub scores: Vec<Score>,
    pub truth: Truth,
}

/// The task's row, once everything has arrived and the timeout has passed.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Truth {
    pub trace_id: Text,
    pub agent: &'static str,
    pub release: &'static str,
    /// Only the root says, so a crash loses it.
    pub task_type: Option<&'static str>,
    pub state: TaskState,
    pub success: bool,
    pub spans: i64,
    pub llm_calls: i64,
    pub llm_errors: i64,
    pub tool_calls: i64,
    pub tool_errors: i64,
    pub subagents: i64,
    pub input_tokens: i64,
    pub cache_read_tokens: i64,
    /// Like `reasoning_tokens`, it is unknown unless some call reports it.
    pub cache_write_tokens: Option<i64>,
    pub output_tokens: i64,
    pub reasoning_tokens: Option<i64>,
    pub cost_usd: f64,
    pub subagent_cost_usd: f64,
}

#[derive(Clone)]
pub(crate) struct Session {
    pub(crate) id: Text,
    pub(crate) user: Text,
    pub(crate) release: &'static str,
    pub(crate) task_type: &'static TaskType,
    /// The key of a failed task that the user is about to try again.
    pub(crate) retrying: Option<Text>,
}

struct Run<'a> {
    rng: &'a mut ChaCha8Rng,
    /// The fields that every span of the task has.
    template: Span,
    task: GeneratedTask,
    clock: Time,
    token_factor: f64,
    time_factor: f64,
    price_factor: f64,
    with_text: bool,
}

pub(crate) fn play(
    rng: &mut ChaCha8Rng,
    scenario: &Scenario,
    session: &Session,
    start: Time,
    task_key: Text,
) -> GeneratedTask {
    let kind = session.task_type;
    let mut success_rate = kind.success;
    let mut error_rate = ERROR_RATE;
    let mut token_factor = 1.0;
    let mut time_factor = 1.0;
    let mut price_factor = 1.0;
    for regression in scenario.regressions.iter().filter(|regression| regression.start <= start) {
        if regression.release.is_none_or(|release| release == session.release)
            && regression.task_type.as_ref().is_none_or(|name| name == kind.name)
        {
            match regression.effect {
                Effect::Success(fall) => success_rate -= fall,
                Effect::Cost(factor) => token_factor *= factor,
                Effect::Latency(factor) => time_factor *= factor,
                Effect::Errors(rate) => error_rate = rate,
                Effect::Price(factor) => price_factor *= factor,
                Effect::Mix(_) => {}
            }
        }
    }
    let trace_id: Text = format!("{:032x}", rng.random::<u128>() | 1).into();
    let truth = Truth { trace_id: trace_id.clone(), agent: kind.agent, release: session.release, ..Truth::default() };
    let template = Span {
        trace_id,
        agent: Some(kind.agent.into()),
        release: Some(session.release.into()),
        environment: Some("production".into()),
        session_id: Some(session.id.clone()),
        ..Span::default()
    };
    let task = GeneratedTask { spans: Vec::new(), scores: Vec::new(), truth };
    let mut run = Run {
        rng,
        template,
        task,
        clock: start,
        token_factor,
        time_factor,
        price_factor,
        with_text: scenario.with_text,
    };

    let mut root = run.open(None, SpanKind::Agent, format!("invoke_agent {}", kind.agent));
    let is_runaway = run.chance(RUNAWAY_RATE);
    let steps = (run.around(kind.steps, 0.45) * if is_runaway { 12.0 } else { 1.0 }).round().clamp(1.0, 60.0) as u32;
    let usage = run.work(&root, kind, steps);
    if run.chance(CRASH_RATE) {
        run.task.truth.state = TaskState::Abandoned;
        return run.task;
    }
    (run.task.truth.state, run.task.truth.task_type) = (TaskState::Finished, Some(kind.name));
    (root.task_type, root.task_key, root.user_id) =
        (Some(kind.name.into()), Some(task_key), Some(session.user.clone()));
    if run.chance(error_rate) {
        run.failed_call(&root, &kind.model, "InternalServerError");
        (root.status, root.error_type) = (Status::Error, Some("InternalServerError".into()));
        run.close(root);
        return run.task;
    }
    // As many libraries do, the agent's span repeats the usage of its own calls.
    root.set_usage(usage);
    run.task.truth.success = run.chance(success_rate);
    root.success = (!kind.is_judged).then_some(run.task.truth.success);
    run.close(root);
    let last_moment = scenario.start.plus(scenario.duration);
    let is_success = run.task.truth.success;
    if scenario.has_erring_judge {
        if kind.is_judged {
            let passes = run.chance(PASS_RATES[usize::from(is_success)]);
            run.score("model", passes, 90.0, last_moment);
            if run.chance(CORRECTING_REVIEW_RATE) {
                run.score(HUMAN_JUDGE, is_success, 3600.0, last_moment);
            }
            if run.chance(FEEDBACK_RATES[usize::from(is_success)]) {
                run.score(USER_JUDGE, is_success, 30.0, last_moment);
            }
        }
        return run.task;
    }
    if kind.is_judged {
        run.score("model", is_success, 90.0, last_moment);
    }
    if run.chance(HUMAN_REVIEW_RATE) {
        run.task.truth.success ^= run.chance(0.15);
        run.score(HUMAN_JUDGE, run.task.truth.success, 6.0 * 3600.0, last_moment);
    }
    run.task
}

impl Run<'_> {
    fn chance(&mut self, probability: f64) -> bool {
        self.rng.random::<f64>() < probability
    }

    /// Log-normal.
    fn around(&mut self, median: f64, spread: f64) -> f64 {
        median * (spread * self.rng.sample::<f64, _>(StandardNormal)).exp()
    }

    fn wait(&mut self, median_seconds: f64) {
        let seconds = self.around(median_seconds, 0.5).min(120.0) * self.time_factor;
        self.clock = Time(self.clock.0 + 1 + (seconds * 1e6) as i64);
    }

    fn open(&mut self, parent: Option<&Span>, kind: SpanKind, name: String) -> Span {
        self.wait(0.002);
        Span {
            span_id: format!("{:016x}", self.rng.random::<u64>() | 1).into(),
            parent_span_id: parent.map(|parent| parent.span_id.clone()),
            agent: parent.unwrap_or(&self.template).agent.clone(),
            name: Some(name.into()),
            kind,
            start_time: Some(self.clock),
            ..self.template.clone()
        }
    }

    fn close(&mut self, span: Span) {
        self.wait(0.001);
        self.task.truth.spans += 1;
        self.task.spans.push(Span { end_time: Some(self.clock), ..span });
    }

    /// Model calls on a growing context, with a tool call or a sub-agent between each two. Gives their total usage.
    fn work(&mut self, agent: &Span, kind: &TaskType, steps: u32) -> Usage {
        let mut context = self.around(kind.prompt_tokens, 0.7);
        let mut cached = 0.0;
        let mut total = Usage::default();
        for step in 1..=steps {
            if self.chance(RATE_LIMIT_RATE) {
                self.failed_call(agent, &kind.model, "RateLimitError");
            }
            total = total.combine(self.model_call(agent, &kind.model, context, cached).0, |a, b| a + b);
            (cached, context) = (context, context + self.around(600.0, 0.9));
            if step < steps && self.chance(kind.delegation) {
                self.delegate(agent);
            } else if step < steps {
                let tool = kind.tools.choose(self.rng).copied().unwrap_or_default();
                let mut span = self.tool_call(agent, tool);
                self.wait(0.3);
                if self.chance(TOOL_ERROR_RATE) {
                    (span.status, span.error_type) = (Status::Error, Some("TimeoutError".into()));
                    self.task.truth.tool_errors += 1;
                }
                self.close(span);
            }
        }
        total
    }

    fn tool_call(&mut self, agent: &Span, tool: &str) -> Span {
        self.task.truth.tool_calls += 1;
        Span { tool: Some(tool.into()), ..self.open(Some(agent), SpanKind::Tool, format!("execute_tool {tool}")) }
    }

    fn delegate(&mut self, agent: &Span) {
        let tool = self.tool_call(agent, "ask_researcher");
        let subagent = Span {
            agent: Some("researcher".into()),
            ..self.open(Some(&tool), SpanKind::Agent, "invoke_agent researcher".into())
        };
        self.task.truth.subagents += 1;
        for _ in 0..self.rng.random_range(1..=2) {
            let context = self.around(4000.0, 0.8);
            self.task.truth.subagent_cost_usd += self.model_call(&subagent, &GPT_5_MINI, context, 0.0).1;
        }
        self.close(subagent);
        self.close(tool);
    }

    fn open_call(&mut self, parent: &Span, model: &Model) -> Span {
        let span = self.open(Some(parent), SpanKind::Llm, format!("chat {}", model.name));
        Span { provider: Some(model.provider.into()), model: Some(model.name.into()), ..span }
    }

    fn failed_call(&mut self, agent: &Span, model: &Model, error: &str) {
        let span = Span { status: Status::Error, error_type: Some(error.into()), ..self.open_call(agent, model) };
        self.wait(0.4);
        self.task.truth.llm_calls += 1;
        self.task.truth.llm_errors += 1;
        self.close(span);
    }

    fn model_call(&mut self, agent: &Span, model: &Model, context: f64, cached: f64) -> (Usage, f64) {
        let input = (context * self.token_factor).clamp(10.0, LARGEST_INPUT) as i64;
        let read = ((cached * self.token_factor) as i64).min(input) / 128 * 128;
        let written = model.cache_write.map(|_| (input - read) / 2);
        let output = (self.around(250.0, 0.9) * self.token_factor).clamp(1.0, 60_000.0) as i64;
        let reasoning = model.reports_reasoning.then(|| (output as f64 * self.rng.random_range(0.2..0.85)) as i64);
        let usage = Usage {
            input: Some(input),
            cache_read: Some(read),
            cache_write: written,
            output: Some(output),
            reasoning,
            ..Usage::default()
        };
        let truth = &mut self.task.truth;
        if let Some(written) = written {
            *truth.cache_write_tokens.get_or_insert(0) += written;
        }
        if let Some(reasoning) = reasoning {
            *truth.reasoning_tokens.get_or_insert(0) += reasoning;
        }
        let written = written.unwrap_or(0);
        let price_factor = if model.name == GPT_5.name { self.price_factor } else { 1.0 };
        let cost = price_factor
            * ((input - read - written) as f64 * model.input
                + read as f64 * model.cache_read
                + written as f64 * model.cache_write.unwrap_or(0.0)
                + output as f64 * model.output)
            / 1e6;
        truth.llm_calls += 1;
        truth.input_tokens += input;
        truth.cache_read_tokens += read;
        truth.output_tokens += output;
        truth.cost_usd += cost;

        let mut span = self.open_call(agent, model);
        span.set_usage(usage);
        span.reported_cost_usd = (price_factor != 1.0).then_some(cost);
        if self.with_text {
            (span.input, span.output) = (Some(self.prose(500)), Some(self.prose(120)));
        }
        // Anthropic's client reports each call again, inside the framework's span.
        let twin = (model.provider == "anthropic").then(|| self.open_call(&span, model));
        self.wait(0.6 + output as f64 / 150.0);
        if let Some(mut twin) = twin {
            twin.set_usage(usage);
            self.close(Span { name: Some("anthropic.messages.create".into()), ..twin });
        }
        self.close(span);
        (usage, cost)
    }

    fn prose(&mut self, words: usize) -> Text {
        (0..words).filter_map(|_| WORDS.choose(self.rng).copied()).collect::<Vec<_>>().join(" ").into()
    }

    fn score(&mut self, judge: &str, passes: bool, median_delay_seconds: f64, last_moment: Time) {
        let due = self.clock.plus(Duration::from_secs_f64(self.around(median_delay_seconds, 0.7)));
        self.task.scores.push(Score {
            trace_id: Some(self.template.trace_id.clone()),
            name: SUCCESS_SCORE.into(),
            value: Some(f64::from(passes)),
            judge: Some(judge.into()),
            method: Some(if judge == USER_JUDGE { "thumbs" } else { "task-completed" }.into()),
            time: Some(due.min(last_moment).max(self.clock)),
            ..Score::default()
        });
    }
}
