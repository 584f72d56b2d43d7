//! Adds a task's calls up.

use tracelake_model::{AgentSpend, SpanKind, Status, Task, Text, Usage};

use crate::Call;
use crate::calls::Counted;
use crate::pricing::UNPRICED;
use crate::tree::Tree;

pub(crate) fn add_up(task: &mut Task, tree: &Tree, counted: &[Counted]) {
    let calls = || counted.iter().map(|counted| &counted.call);
    let count = |test: &dyn Fn(&Call) -> bool| calls().filter(|call| test(call)).count() as i64;
    let llm_calls = count(&|call| call.kind == SpanKind::Llm);
    let reported_calls = tree.spans.iter().filter_map(|span| span.reported_llm_calls).reduce(i64::saturating_add);
    task.llm_calls = match llm_calls {
        0 => reported_calls.or((count(&|call| call.kind == SpanKind::Agent) == 0).then_some(0)),
        _ => Some(llm_calls),
    };
    task.llm_errors = count(&|call| call.kind == SpanKind::Llm && call.status == Status::Error);
    task.embedding_calls = Some(count(&|call| call.kind == SpanKind::Embedding));
    let streamed = calls().filter(|call| call.time_to_first_token_ms.is_some());
    task.time_to_first_token_ms = streamed.min_by_key(|call| call.step).and_then(|call| call.time_to_first_token_ms);
    task.tool_calls = count(&|call| call.kind == SpanKind::Tool);
    task.tool_errors = count(&|call| call.kind == SpanKind::Tool && call.status == Status::Error);

    let usage = calls().fold(Usage::default(), |total, call| total.combine(call.usage(), i64::saturating_add));
    (task.input_tokens, task.cache_read_tokens, task.cache_write_tokens) =
        (usage.input, usage.cache_read, usage.cache_write);
    (task.output_tokens, task.reasoning_tokens) = (usage.output, usage.reasoning);
    let is_billed_for_itself =
        |call: &Call| call.price_source.is_some_and(|source| source != crate::pricing::PAID_BY_PARENT);
    task.billable_calls =
        count(&|call| call.usage().is_reported() || (call.kind != SpanKind::Tool && is_billed_for_itself(call)));
    let reasoning_outputs = || calls().filter_map(|call| call.reasoning_tokens.and(call.output_tokens));
    task.reasoning_calls = reasoning_outputs().count() as i64;
    task.reasoning_output_tokens = reasoning_outputs().reduce(i64::saturating_add);

    add_up_costs(task, calls());
    task.model = task.model.take().or_else(|| tree.spans.iter().find_map(|span| span.model.map(Text::new)));
}

/// The columns that depend on prices.
pub(crate) fn add_up_costs<'a>(task: &mut Task, calls: impl Iterator<Item = &'a Call<'a>> + Clone) {
    let calls = || calls.clone();
    task.unpriced_calls = calls().filter(|call| call.price_source == Some(UNPRICED)).count() as i64;
    task.unpriced_tokens = calls().map(unpriced_tokens).reduce(i64::saturating_add);
    let every_call_failed = calls().any(|call| call.kind.is_model()) && task.billable_calls == 0;
    task.cost_usd = calls().filter_map(|call| call.cost_usd).reduce(|a, b| a + b).or(every_call_failed.then_some(0.0));
    let by_subagents = || calls().filter(|call| call.in_subagent);
    let nothing_unknown = by_subagents().all(|call| call.price_source.is_none());
    task.subagent_cost_usd = by_subagents()
        .filter_map(|call| call.cost_usd)
        .reduce(|a, b| a + b)
        .or(task.cost_usd.filter(|_| nothing_unknown).map(|_| 0.0));
    task.model = costliest_model(calls()).or(task.model.take());
    task.spend_by_agent = spend_by_agent(task.agent.as_deref(), calls());
}

fn unpriced_tokens(call: &Call) -> i64 {
    if call.price_source == Some(UNPRICED) {
        call.input_tokens.unwrap_or(0) + call.output_tokens.unwrap_or(0)
    } else {
        0
    }
}

/// Until a sub-agent's own span arrives, only the name on its calls sets them apart.
fn spend_by_agent<'a>(own: Option<&str>, calls: impl Iterator<Item = &'a Call<'a>> + Clone) -> Option<Text> {
    let calls = || calls.clone();
    let is_other = |call: &Call| call.in_subagent || call.called_by.is_some_and(|name| Some(name) != own);
    calls().any(is_other).then_some(())?;
    let mut spend = std::collections::BTreeMap::new();
    for call in calls() {
        let agent = if is_other(call) { call.called_by } else { own };
        let entry = spend.entry((call.in_subagent, agent)).or_insert_with(|| AgentSpend {
            agent: agent.map(Text::new),
            is_subagent: call.in_subagent,
            ..AgentSpend::default()
        });
        entry.usd += call.cost_usd.unwrap_or(0.0);
        entry.tokens =
            [call.input_tokens, call.output_tokens].into_iter().flatten().fold(entry.tokens, i64::saturating_add);
        entry.unpriced_tokens = entry.unpriced_tokens.saturating_add(unpriced_tokens(call));
        entry.unpriced_calls += i64::from(call.price_source == Some(UNPRICED));
    }
    serde_json::to_string(&spend.into_values().collect::<Vec<_>>()).ok().map(Into::into)
}

/// By cost, then by tokens where there is no price, then by name.
fn costliest_model<'a>(calls: impl Iterator<Item = &'a Call<'a>>) -> Option<Text> {
    let mut spend: std::collections::BTreeMap<&str, (f64, f64)> = std::collections::BTreeMap::new();
    for call in calls {
        if let Some(model) = call.model {
            let (cost, tokens) = spend.entry(model).or_default();
            *cost += call.cost_usd.unwrap_or(0.0);
            *tokens += (call.input_tokens.unwrap_or(0) + call.output_tokens.unwrap_or(0)) as f64;
        }
    }
    let costliest = spend.into_iter().max_by(|(_, a), (_, b)| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)));
    costliest.map(|(model, _)| model.into())
}
