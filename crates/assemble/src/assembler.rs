use std::time::Duration;

use tracelake_model::{AgentSpend, Call, Price, Score, Span, SpanKind, Status, Task, TaskState, Text, Time, Usage};

use crate::calls::{Counted, duration_ms};
use crate::explain::{self, ExplainedSpan};
use crate::pricing::{Pricer, UNPRICED, Unbilled};
use crate::tree::{Tree, is_call};
use crate::{Rules, agents, calls, outcome, twins};

/// A span that starts this long before its root has a wrong clock.
const EARLIEST_BEFORE_ROOT: Duration = Duration::from_secs(24 * 3600);

/// Applies one set of rules, remembering the prices that it has looked up.
pub struct Assembler {
    rules: Rules,
    pricer: Pricer,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Assembled {
    pub task: Task,
    /// Empty while the task runs.
    pub calls: Vec<Call>,
}

impl Assembler {
    pub fn new(rules: Rules) -> Self {
        Self { pricer: Pricer::new(&rules), rules }
    }

    /// Every user price, and the catalogue's prices at `time`.
    pub fn prices(&self, time: Time) -> Vec<Price> {
        self.pricer.list(time)
    }

    /// What this usage, spread over that many calls, costs on a model at a time. `None` if the model has no price.
    pub fn quote(&mut self, model: &str, usage: Usage, calls: i64, time: Time) -> Option<f64> {
        let mut call = Call { kind: SpanKind::Llm, model: Some(model.into()), ..Call::default() };
        call.set_usage(usage);
        self.pricer.price(&mut call, time, calls.max(1), Unbilled::Unknown);
        call.cost_usd
    }

    /// `None` if the spans show no agent work. Silence is measured up to `watermark`, the time until which every
    /// span that was sent has been stored.
    pub fn assemble(&mut self, spans: Vec<Span>, scores: &[Score], watermark: Time) -> Option<Assembled> {
        if !spans.iter().any(shows_agent_work) {
            return None;
        }
        let tree = self.tree(spans, watermark);
        let (task, counted) = self.summarise(&tree, &twins::find(&tree), scores, watermark)?;
        let calls = counted.into_iter().filter(|_| task.state != TaskState::Running).map(|counted| Call {
            task_key: task.task_key.clone(),
            agent: task.agent.clone(),
            release: task.release.clone(),
            task_type: task.task_type.clone(),
            environment: task.environment.clone(),
            session_id: task.session_id.clone(),
            user_id: task.user_id.clone(),
            task_start_time: task.start_time,
            called_by: counted.call.called_by.or_else(|| task.agent.clone().filter(|_| !counted.call.in_subagent)),
            ..counted.call
        });
        Some(Assembled { calls: calls.collect(), task })
    }

    /// The task, if the trace is one, and each distinct span in tree order with the part that it plays.
    pub fn explain(
        &mut self,
        spans: Vec<Span>,
        scores: &[Score],
        watermark: Time,
    ) -> (Option<Task>, Vec<ExplainedSpan>) {
        let tree = self.tree(spans, watermark);
        let twins = twins::find(&tree);
        let (task, counted) = self.summarise(&tree, &twins, scores, watermark).unzip();
        (task, explain::spans(tree, &twins, &counted.unwrap_or_default()))
    }

    fn tree(&self, spans: Vec<Span>, watermark: Time) -> Tree {
        Tree::new(spans, |spans| last_active(spans).plus(self.rules.task_timeout) <= watermark)
    }

    fn summarise(
        &mut self,
        tree: &Tree,
        twins: &twins::Twins,
        scores: &[Score],
        watermark: Time,
    ) -> Option<(Task, Vec<Counted>)> {
        if !tree.spans.iter().any(shows_agent_work) {
            return None;
        }
        let agents = agents::attribute(tree);
        let mut task = describe(tree);
        task.subagents = agents.subagent_runs;
        let last_active = last_active(&tree.spans);
        task.state = match tree.root {
            Some(_) => TaskState::Finished,
            None if last_active.plus(self.rules.task_timeout) <= watermark => TaskState::Abandoned,
            None => TaskState::Running,
        };
        set_times(&mut task, tree);
        task.last_active_time = (task.state == TaskState::Running).then_some(last_active);

        let counted = calls::count(tree, twins, &agents, &mut self.pricer, task.start_time);
        add_up(&mut task, tree, &counted);
        if task.state != TaskState::Running {
            // An agent that was only created has done nothing that could succeed.
            let did_nothing = tree.spans.iter().all(|span| span.kind == SpanKind::Other && !span.reports_spend());
            let needs_label = did_nothing || self.rules.is_scored(task.agent.as_deref());
            outcome::decide(&mut task, tree, &agents, &counted, needs_label);
            outcome::apply_scores(&mut task, scores);
        }
        Some((task, counted))
    }
}

fn shows_agent_work(span: &Span) -> bool {
    let library_names_an_agent = span.agent.is_some() && span.dialect.is_some() && !span.is_flat();
    span.kind != SpanKind::Other || span.reports_spend() || span.success.is_some() || library_names_an_agent
}

/// A span whose own times are missing or unbelievable was last heard from when it arrived.
fn last_active(spans: &[Span]) -> Time {
    let believable =
        spans.iter().filter(|span| !span.is_from_the_future()).filter_map(|span| span.start_time.max(span.end_time));
    believable.max().or_else(|| spans.iter().map(|span| span.received_at).max()).unwrap_or_default()
}

fn describe(tree: &Tree) -> Task {
    let spans = &tree.spans;
    let root = tree.root.map(|root| &spans[root]);
    let first =
        |column: fn(&Span) -> &Option<Text>| root.into_iter().chain(spans).find_map(|span| column(span).clone());
    let named = (0..spans.len()).filter(|index| spans[*index].agent.is_some());
    let outermost = named.min_by_key(|index| (Some(*index) != tree.root, tree.depth[*index]));
    Task {
        trace_id: spans[0].trace_id.clone(),
        task_key: first(|span| &span.task_key),
        agent: outermost.and_then(|index| spans[index].agent.clone()).or_else(|| first(|span| &span.service)),
        release: first(|span| &span.release),
        task_type: first(|span| &span.task_type),
        environment: first(|span| &span.environment),
        session_id: first(|span| &span.session_id),
        user_id: first(|span| &span.user_id),
        spans: spans.len() as i64,
        attributes: root.and_then(|root| root.attributes.clone()),
        ..Task::default()
    }
}

fn set_times(task: &mut Task, tree: &Tree) {
    let root = tree.root.map(|root| &tree.spans[root]);
    let earliest = root
        .filter(|root| !root.is_from_the_future())
        .and_then(|root| root.start_time)
        .map(|start| start.minus(EARLIEST_BEFORE_ROOT));
    let is_sound = |span: &Span| {
        !span.is_from_the_future() && span.start_time.zip(earliest).is_none_or(|(start, earliest)| start >= earliest)
    };
    task.clock_suspect = !tree.spans.iter().all(is_sound);
    let any_sound = tree.spans.iter().any(is_sound);
    let trusted = || tree.spans.iter().filter(|span| is_sound(span) || !any_sound);

    let started = trusted().filter_map(|span| span.start_time).min();
    // Work that outlives the root, such as a write in the background, did not keep the user waiting.
    let bounds_the_task = |root: &&Span| !is_call(root) && is_sound(root) && tree.tops().count() == 1;
    let ended = root
        .filter(bounds_the_task)
        .and_then(|root| root.end_time)
        .or_else(|| trusted().filter_map(|span| span.end_time).max());
    task.start_time = started.or(ended);
    task.end_time = ended.filter(|_| task.state != TaskState::Running);
    task.duration_ms = duration_ms(started, task.end_time);
}

fn add_up(task: &mut Task, tree: &Tree, counted: &[Counted]) {
    let calls = || counted.iter().map(|counted| &counted.call);
    let count = |test: &dyn Fn(&Call) -> bool| calls().filter(|call| test(call)).count() as i64;
    let llm_calls = count(&|call| call.kind == SpanKind::Llm);
    let reported_calls = tree.spans.iter().filter_map(|span| span.reported_llm_calls).reduce(i64::saturating_add);
    task.llm_calls = match llm_calls {
        0 => reported_calls.or((count(&|call| call.kind == SpanKind::Agent) == 0).then_some(0)),
        _ => Some(llm_calls),
    };
    task.llm_errors = count(&|call| call.kind == SpanKind::Llm && call.status == Status::Error);
    task.tool_calls = count(&|call| call.kind == SpanKind::Tool);
    task.tool_errors = count(&|call| call.kind == SpanKind::Tool && call.status == Status::Error);
    task.unpriced_calls = count(&|call| call.price_source.as_deref() == Some(UNPRICED));

    let usage = calls().fold(Usage::default(), |total, call| total.combine(call.usage(), i64::saturating_add));
    (task.input_tokens, task.cache_read_tokens, task.cache_write_tokens) =
        (usage.input, usage.cache_read, usage.cache_write);
    (task.output_tokens, task.reasoning_tokens) = (usage.output, usage.reasoning);
    let is_billed_for_itself =
        |call: &Call| call.price_source.as_deref().is_some_and(|source| source != crate::pricing::PAID_BY_PARENT);
    task.billable_calls =
        count(&|call| call.usage().is_reported() || (call.kind != SpanKind::Tool && is_billed_for_itself(call)));
    let reasoning_outputs = || calls().filter_map(|call| call.reasoning_tokens.and(call.output_tokens));
    task.reasoning_calls = reasoning_outputs().count() as i64;
    task.reasoning_output_tokens = reasoning_outputs().reduce(i64::saturating_add);

    let every_call_failed = llm_calls > 0 && task.billable_calls == 0;
    task.cost_usd = calls().filter_map(|call| call.cost_usd).reduce(|a, b| a + b).or(every_call_failed.then_some(0.0));
    let by_subagents = || calls().filter(|call| call.in_subagent);
    let nothing_unknown = by_subagents().all(|call| call.price_source.is_none());
    task.subagent_cost_usd = by_subagents()
        .filter_map(|call| call.cost_usd)
        .reduce(|a, b| a + b)
        .or(task.cost_usd.filter(|_| nothing_unknown).map(|_| 0.0));
    task.model = costliest_model(calls()).or_else(|| tree.spans.iter().find_map(|span| span.model.clone()));
    task.spend_by_agent = spend_by_agent(task.agent.as_ref(), counted);
}

/// Until a sub-agent's own span arrives, only the name on its calls sets them apart.
fn spend_by_agent(own: Option<&Text>, counted: &[Counted]) -> Option<Text> {
    let calls = || counted.iter().map(|counted| &counted.call);
    let is_other = |call: &Call| call.in_subagent || call.called_by.as_ref().is_some_and(|name| Some(name) != own);
    calls().any(is_other).then_some(())?;
    let mut spend = std::collections::BTreeMap::new();
    for call in calls() {
        let agent = if is_other(call) { call.called_by.as_ref() } else { own };
        let entry = spend.entry((call.in_subagent, agent)).or_insert_with(|| AgentSpend {
            agent: agent.cloned(),
            is_subagent: call.in_subagent,
            ..AgentSpend::default()
        });
        entry.usd += call.cost_usd.unwrap_or(0.0);
        entry.tokens =
            [call.input_tokens, call.output_tokens].into_iter().flatten().fold(entry.tokens, i64::saturating_add);
        entry.unpriced_calls += i64::from(call.price_source.as_deref() == Some(UNPRICED));
    }
    serde_json::to_string(&spend.into_values().collect::<Vec<_>>()).ok().map(Into::into)
}

/// By cost, then by tokens where there is no price, then by name.
fn costliest_model<'a>(calls: impl Iterator<Item = &'a Call>) -> Option<Text> {
    let mut spend: std::collections::BTreeMap<&Text, (f64, f64)> = std::collections::BTreeMap::new();
    for call in calls {
        if let Some(model) = &call.model {
            let (cost, tokens) = spend.entry(model).or_default();
            *cost += call.cost_usd.unwrap_or(0.0);
            *tokens += (call.input_tokens.unwrap_or(0) + call.output_tokens.unwrap_or(0)) as f64;
        }
    }
    let costliest = spend.into_iter().max_by(|(_, a), (_, b)| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)));
    costliest.map(|(model, _)| model.clone())
}
