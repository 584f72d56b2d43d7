//! Builds a trace's calls: twins merged, parents' totals used only where nothing beneath reports, and each priced.

use std::sync::Arc;

use foldhash::HashMap;
use smallvec::smallvec;
use tracelake_model::{SpanKind, Status, Time, Usage};

use crate::agents::Agents;
use crate::pricing::{Pricer, Unbilled};
use crate::times::is_half_wrong;
use crate::tree::Tree;
use crate::twins::{Members, Twins};
use crate::{Call, Span};

/// A call, with the spans that it was built from.
pub(crate) struct Counted<'a> {
    pub(crate) call: Call<'a>,
    /// For `price_rule`, whose text is not the trace's to lend.
    pub(crate) rule: Option<Arc<str>>,
    pub(crate) spans: Members,
}

pub(crate) fn count<'a>(
    tree: &Tree<'a>,
    twins: &Twins,
    agents: &Agents<'a>,
    pricer: &mut Pricer,
    task_start: Option<Time>,
) -> Vec<Counted<'a>> {
    let build = |spans: &Members| Counted { call: merge(tree, spans, agents), rule: None, spans: spans.clone() };
    let mut counted: Vec<Counted> = twins.calls.iter().map(build).collect();
    let mut call_of = vec![None; tree.spans.len()];
    for (position, Counted { spans, .. }) in counted.iter().enumerate() {
        spans.iter().for_each(|span| call_of[*span] = Some(position));
    }

    // A tool's own fee says nothing about what the model calls cost.
    let usage_of = |index: usize| call_of[index].map_or(tree.spans[index].usage(), |call| counted[call].call.usage());
    let cost_of = |index: usize| {
        call_of[index].map_or(tree.spans[index].reported_cost_usd, |call| counted[call].call.reported_cost_usd)
    };
    // Some libraries write zeros for a call whose usage they did not see.
    let is_more_than_zero = |usage: Usage| usage.input.max(usage.output) > Some(0);
    let usage_beneath = tree.any_beneath(|index| is_more_than_zero(usage_of(index)));
    let cost_beneath = tree.any_beneath(|index| tree.spans[index].kind != SpanKind::Tool && cost_of(index).is_some());
    let has_children = tree.any_beneath(|_| true);
    let stands_in = |index: usize| {
        let span = &tree.spans[index];
        let adds_something = is_more_than_zero(span.usage())
            || (span.usage().is_reported() && !has_children[index])
            || (span.reported_cost_usd.is_some() && !cost_beneath[index]);
        call_of[index].is_none() && adds_something && !usage_beneath[index]
    };

    let stand_in_above = tree.nearest_above(stands_in);
    let mut covered: HashMap<usize, Vec<usize>> = HashMap::default();
    for (position, Counted { call, rule, spans }) in counted.iter_mut().enumerate() {
        let span = &tree.spans[spans[0]];
        if call.kind == SpanKind::Tool && (usage_beneath[spans[0]] || cost_beneath[spans[0]]) {
            call.set_usage(Usage::default());
            call.reported_cost_usd = None;
        }
        let stand_in = spans.iter().find_map(|span| stand_in_above[*span]).filter(|_| call.kind.is_model());
        let unbilled = match stand_in {
            _ if call.kind == SpanKind::Tool || call.status == Status::Error => Unbilled::Free,
            Some(_) => Unbilled::PaidByParent,
            None => Unbilled::Unknown,
        };
        stand_in.into_iter().for_each(|parent| covered.entry(parent).or_default().push(position));
        call.price_time = other_price_time(span, task_start);
        *rule = pricer.price(call, unbilled);
    }

    for index in (0..tree.spans.len()).filter(|index| stands_in(*index)) {
        let span = &tree.spans[index];
        let covered = covered.remove(&index).unwrap_or_default();
        let mut rule = None;
        let mut total = Call { kind: SpanKind::Agent, ..merge(tree, &[index], agents) };
        if let Some(example) = covered.iter().map(|call| &counted[*call].call).find(|call| call.model.is_some()) {
            total.model = total.model.or(example.model);
            total.provider = total.provider.or(example.provider);
        }
        if cost_beneath[index] {
            total.reported_cost_usd = None;
        } else {
            total.stands_for = Some(span.reported_llm_calls.unwrap_or(covered.len() as i64).max(1));
            total.price_time = other_price_time(span, task_start);
            rule = pricer.price(&mut total, Unbilled::Unknown);
        }
        counted.push(Counted { call: total, rule, spans: smallvec![index] });
    }
    // The tree's spans are in order of their start.
    if !counted.is_sorted_by_key(|counted| counted.spans[0]) {
        counted.sort_by_cached_key(|counted| counted.spans[0]);
    }
    counted.iter_mut().zip(1..).for_each(|(counted, step)| counted.call.step = step);
    counted
}

fn other_price_time(span: &Span, task_start: Option<Time>) -> Option<Time> {
    span.start_time.is_none_or(|start| !span.believes(start)).then(|| task_start.unwrap_or(span.received_at))
}

fn merge<'a>(tree: &Tree<'a>, members: &[usize], agents: &Agents<'a>) -> Call<'a> {
    let outermost = &tree.spans[members[0]];
    // The innermost span is closest to the provider, and least likely to have been reinterpreted.
    let innermost_first = || members.iter().rev().map(|member| &tree.spans[*member]);
    let first = |column: fn(&Span<'a>) -> Option<&'a str>| innermost_first().find_map(column);
    let attributed = members.iter().copied().find(|member| agents.in_subagent[*member]);
    let end_time = innermost_first().filter_map(|span| span.end_time).max();
    let has_status = |status| innermost_first().any(|span| span.status == status);
    let mut call = Call {
        trace_id: outermost.trace_id,
        span_id: outermost.span_id,
        kind: outermost.kind,
        called_by: attributed.iter().chain(members).find_map(|member| agents.name[*member]),
        in_subagent: attributed.is_some(),
        subagent_span_id: attributed.and_then(|member| agents.run[member]).map(|run| tree.spans[run].span_id),
        start_time: outermost.start_time,
        end_time,
        has_wrong_time: is_half_wrong(outermost).then_some(true),
        status: [Status::Error, Status::Ok].into_iter().find(|status| has_status(*status)).unwrap_or_default(),
        error_type: first(|span| span.error_type),
        provider: first(|span| span.provider),
        model: innermost_first().filter_map(|span| span.model).reduce(more_exact),
        tool: first(|span| span.tool).or_else(|| outermost.name.filter(|_| outermost.kind == SpanKind::Tool)),
        service_tier: first(|span| span.service_tier),
        reported_cost_usd: innermost_first().find_map(|span| span.reported_cost_usd),
        spans: members.len() as i64,
        server_address: first(|span| span.server_address),
        time_to_first_token_ms: innermost_first().find_map(|span| span.time_to_first_token_ms),
        ..Call::default()
    };
    // A library that misses a part of the input reports too little; one that miscounts output reports too much.
    let largest = innermost_first().fold(Usage::default(), |usage, span| usage.combine(span.usage(), i64::max));
    let output = innermost_first()
        .filter_map(|span| span.output_tokens)
        .find(|tokens| *tokens > 0 && Some(*tokens) >= largest.reasoning);
    call.set_usage(Usage { output: output.or(largest.output), ..largest });
    call
}

/// A dated name over the alias that it extends.
fn more_exact<'a>(preferred: &'a str, other: &'a str) -> &'a str {
    if other.starts_with(preferred.rsplit('/').next().unwrap_or_default()) && !preferred.ends_with(other) {
        other
    } else {
        preferred
    }
}
