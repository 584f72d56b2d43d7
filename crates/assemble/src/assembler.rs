use std::sync::Arc;

use tracelake_model::{Ending, Price, SpanKind, Task, TaskState, Text, Time, Usage};

use crate::attributes::Joiner;
use crate::calls::Counted;
use crate::explain::{self, ExplainedSpan};
use crate::pricing::{Pricer, Unbilled};
use crate::sums::{add_up, add_up_costs};
use crate::times::{last_active, set_times};
use crate::tree::Tree;
use crate::{
    Call, LearnedTimeouts, Rules, Ruling, Span, accounts, agents, apply_ruling, calls, outcome, traits, twins,
};

const TOO_MANY_SPANS: &str = "too_many_spans";

/// Applies one set of rules, remembering the prices that it has looked up.
pub struct Assembler {
    rules: Rules,
    pricer: Pricer,
    attributes: Joiner,
    learned: Arc<LearnedTimeouts>,
}

impl Assembler {
    pub fn new(rules: Rules) -> Self {
        Self { pricer: Pricer::new(&rules), rules, attributes: Joiner::default(), learned: Arc::default() }
    }

    /// They only decide when a silent trace is closed, and so are no part of the rules.
    pub fn use_learned(&mut self, timeouts: Arc<LearnedTimeouts>) {
        self.learned = timeouts;
    }

    /// Every user price, and the catalogue's prices at `time`.
    pub fn prices(&self, time: Time) -> Vec<Price> {
        self.pricer.list(time)
    }

    /// What this usage, spread over that many calls, costs on a model at a time. `None` if the model has no price.
    pub fn quote(&mut self, model: &str, usage: Usage, calls: i64, time: Time) -> Option<f64> {
        let price_time = Some(time);
        let stands_for = Some(calls.max(1));
        let mut call = Call { kind: SpanKind::Llm, model: Some(model), price_time, stands_for, ..Call::default() };
        call.set_usage(usage);
        self.pricer.price(&mut call, Unbilled::Unknown);
        call.cost_usd
    }

    /// `None` if the spans show no agent work. Silence is measured up to `watermark`, the time until which every
    /// span that was sent has been stored. Only a closed task's calls are given to `take_call`.
    pub fn assemble(
        &mut self,
        spans: Vec<Span>,
        ruling: Option<Ruling>,
        watermark: Time,
        mut take_call: impl FnMut(&Call),
    ) -> Option<Task> {
        if !spans.iter().any(shows_agent_work) {
            return None;
        }
        let tree = self.tree(spans, watermark);
        let (task, counted) = self.summarise(&tree, &twins::find(&tree), ruling, watermark)?;
        for Counted { call, rule, .. } in counted.iter().filter(|_| task.state != TaskState::Running) {
            take_call(&Call {
                task_key: task.task_key.as_deref(),
                agent: task.agent.as_deref(),
                release: task.release.as_deref(),
                task_type: task.task_type.as_deref(),
                environment: task.environment.as_deref(),
                session_id: task.session_id.as_deref(),
                user_id: task.user_id.as_deref(),
                task_start_time: task.start_time,
                weight: task.weight,
                called_by: call.called_by.or(task.agent.as_deref().filter(|_| !call.in_subagent)),
                price_rule: rule.as_deref(),
                ..*call
            });
        }
        Some(task)
    }

    /// Seals a trace that has too many spans with those at hand. Its cost is then a lower bound, and only a score can
    /// give it an outcome.
    pub fn assemble_part(
        &mut self,
        spans: Vec<Span>,
        ruling: Option<Ruling>,
        take_call: impl FnMut(&Call),
    ) -> Option<Task> {
        let mut task = self.assemble(spans, None, Time(i64::MAX), take_call)?;
        (task.success, task.success_source, task.error_type) = (None, None, Some(TOO_MANY_SPANS.into()));
        task.ending = Some(Ending::Undecided);
        task.reported_success = None;
        (task.is_sealed, task.unpriced_calls) = (true, task.unpriced_calls + 1);
        apply_ruling(&mut task, ruling);
        Some(task)
    }

    /// Whether these rules give a stored call the price that it has.
    pub fn prices_alike(&mut self, call: &Call) -> bool {
        let mut repriced = Call { ..*call };
        let rule = self.pricer.reprice(&mut repriced);
        Call { price_rule: rule.as_deref(), ..repriced } == *call
    }

    /// Applies these rules' prices to a stored task. `calls` must be all of its calls.
    pub fn reprice(&mut self, task: &mut Task, mut calls: Vec<Call>, mut take_call: impl FnMut(&Call)) {
        // Added up in another order, the costs could differ in their last digit from those of an assembly.
        calls.sort_by_key(|call| call.step);
        for call in &mut calls {
            let rule = self.pricer.reprice(call);
            take_call(&Call { price_rule: rule.as_deref(), ..*call });
        }
        add_up_costs(task, calls.iter());
        task.unpriced_calls += i64::from(task.error_type.as_deref() == Some(TOO_MANY_SPANS));
    }

    /// The task, if the trace is one, and each distinct span in tree order with the part that it plays.
    pub fn explain(
        &mut self,
        spans: Vec<Span>,
        ruling: Option<Ruling>,
        watermark: Time,
    ) -> (Option<Task>, Vec<ExplainedSpan>) {
        let tree = self.tree(spans, watermark);
        let twins = twins::find(&tree);
        let (task, counted) = self.summarise(&tree, &twins, ruling, watermark).unzip();
        (task, explain::spans(&tree, &twins, &counted.unwrap_or_default()))
    }

    fn tree<'a>(&self, mut spans: Vec<Span<'a>>, watermark: Time) -> Tree<'a> {
        accounts::reconcile(&mut spans);
        Tree::new(spans, |tree| self.has_timed_out(&describe(tree), last_active(&tree.spans), watermark))
    }

    fn has_timed_out(&self, task: &Task, last_active: Time, watermark: Time) -> bool {
        let timeout = self.rules.timeouts.of(task.agent.as_deref(), task.service.as_deref(), &self.learned);
        last_active.plus(timeout) <= watermark
    }

    fn summarise<'a>(
        &mut self,
        tree: &Tree<'a>,
        twins: &twins::Twins,
        ruling: Option<Ruling>,
        watermark: Time,
    ) -> Option<(Task, Vec<Counted<'a>>)> {
        if !tree.spans.iter().any(shows_agent_work) {
            return None;
        }
        let agents = agents::attribute(tree);
        let mut task = describe(tree);
        task.subagents = agents.subagent_runs;
        let root = tree.root.map(|root| &tree.spans[root]);
        let resource = root.into_iter().chain(&tree.spans).find_map(|span| span.resource);
        task.attributes = self.attributes.join(root.and_then(|root| root.attributes), resource);
        let last_active = last_active(&tree.spans);
        task.state = match tree.root {
            None if !self.has_timed_out(&task, last_active, watermark) => TaskState::Running,
            _ if outcome::is_waiting(tree) => TaskState::Paused,
            Some(_) => TaskState::Finished,
            None => TaskState::Abandoned,
        };
        set_times(&mut task, tree);
        task.last_active_time = (task.state == TaskState::Running).then_some(last_active);

        let counted = calls::count(tree, twins, &agents, &mut self.pricer, task.start_time);
        add_up(&mut task, tree, &counted);
        if task.state != TaskState::Running {
            let is_scored = self.rules.is_scored(task.agent.as_deref());
            outcome::decide(&mut task, tree, &agents, &counted, is_scored);
            traits::note(&mut task, tree, &counted);
            apply_ruling(&mut task, ruling);
        }
        Some((task, counted))
    }
}

fn shows_agent_work(span: &Span) -> bool {
    let library_names_an_agent = span.agent.is_some() && span.dialect.is_some() && !span.is_flat();
    span.kind != SpanKind::Other || span.reports_spend() || span.success.is_some() || library_names_an_agent
}

fn describe<'a>(tree: &Tree<'a>) -> Task {
    let spans = &tree.spans;
    let root = tree.root.map(|root| &spans[root]);
    let first =
        |column: fn(&Span<'a>) -> Option<&'a str>| root.into_iter().chain(spans).find_map(column).map(Text::new);
    let named = (0..spans.len()).filter(|index| spans[*index].agent.is_some());
    let outermost = named.min_by_key(|index| (Some(*index) != tree.root, tree.depth[*index]));
    // Services may sample apart, and the root's chance of being kept is the task's.
    let weight = match root {
        Some(root) => root.weight,
        None => spans.iter().filter_map(|span| span.weight).reduce(f64::min),
    };
    Task {
        weight: weight.or(Some(1.0)),
        service: first(|span| span.service),
        trace_id: spans[0].trace_id.into(),
        task_key: first(|span| span.task_key),
        agent: outermost.and_then(|index| spans[index].agent.map(Text::new)).or_else(|| first(|span| span.service)),
        release: first(|span| span.release),
        task_type: first(|span| span.task_type),
        environment: first(|span| span.environment),
        session_id: first(|span| span.session_id),
        user_id: first(|span| span.user_id),
        spans: spans.len() as i64,
        ..Task::default()
    }
}
