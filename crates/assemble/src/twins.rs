//! Finds the spans that report the same call.
//!
//! Two spans from one instrumentation scope that are not nested are two calls, however alike they look, unless they
//! carry the same response id. So parallel calls with equal counts stay apart, and each pairs with one twin at most.

use foldhash::HashMap;
use smallvec::{SmallVec, smallvec};
use tracelake_model::{SpanKind, Status, Usage};

use crate::Span;
use crate::pricing::bare_model;
use crate::tree::{Tree, is_call};

/// How far an inner span may stick out of an outer one, since libraries round and read the clock differently.
const SLACK_MICROS: i64 = 5000;
/// Twins start close together; looking no further keeps a very wide trace linear.
const MOST_NEIGHBOURS: usize = 64;

/// Why a span is taken for a second report of a call.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Evidence {
    ResponseId,
    Nested,
    SideBySide,
    StreamSummary,
}

/// The spans of one call, which are seldom more than two.
pub(crate) type Members = SmallVec<[usize; 2]>;

pub(crate) struct Twins {
    /// The spans of each real call, earliest first, in the order that the calls started.
    pub(crate) calls: Vec<Members>,
    pub(crate) evidence: Vec<Option<Evidence>>,
}

pub(crate) fn find(tree: &Tree) -> Twins {
    let spans = &tree.spans;
    let mut finder = Finder {
        spans,
        leader: (0..spans.len()).collect(),
        members: (0..spans.len())
            .map(|index| if is_call(&spans[index]) { smallvec![index] } else { Members::new() })
            .collect(),
        evidence: vec![None; spans.len()],
    };
    let mut inner: HashMap<usize, Members> = HashMap::default();
    for (index, above) in tree.nearest_above(|index| spans[index].kind != SpanKind::Other).into_iter().enumerate() {
        if let Some(outer) = above.filter(|outer| is_call(&spans[index]) && may_wrap(&spans[*outer], &spans[index])) {
            inner.entry(outer).or_default().push(index);
        }
    }
    let innermost_first = || tree.preorder.iter().rev().filter_map(|outer| Some((*outer, inner.get(outer)?)));

    finder.join_by_response_id();
    let mut undecided = Vec::new();
    let mut is_undecided = vec![false; spans.len()];
    for (outer, inner) in innermost_first() {
        match finder.leaders(inner).as_slice() {
            [only] if !is_undecided[*only] => finder.join(outer, *only, Evidence::Nested),
            _ => {
                is_undecided[outer] = true;
                undecided.push((outer, inner));
            }
        }
    }
    finder.join_side_by_side(|index| !is_undecided[index]);
    for (outer, inner) in undecided {
        finder.settle_wrapper(outer, inner);
    }
    finder.join_stream_summaries();
    let mut calls: Vec<_> = finder.members.into_iter().filter(|members| !members.is_empty()).collect();
    for members in &mut calls {
        members.sort_unstable_by_key(|member| (spans[*member].start_time, tree.depth[*member], *member));
    }
    calls.sort_unstable_by_key(|members| members[0]);
    Twins { calls, evidence: finder.evidence }
}

/// Whether `outer` may be another library's view of the call directly inside it.
fn may_wrap(outer: &Span, inner: &Span) -> bool {
    match (outer.kind, inner.kind) {
        (SpanKind::Tool, SpanKind::Tool) => {
            // One library may trace both ends of a call, as with MCP.
            let is_far_end = inner.is_server == Some(true) || inner.parent_is_remote == Some(true);
            outer.tool == inner.tool && (outer.scope != inner.scope || is_far_end)
        }
        (SpanKind::Llm, SpanKind::Llm) | (SpanKind::Embedding, SpanKind::Embedding) => {
            let is_too_small_for_a_total = outer
                .output_tokens
                .zip(inner.output_tokens)
                .is_some_and(|(outer, inner)| 0 < outer && outer + 1 < inner)
                && outer.input_tokens < inner.input_tokens;
            let names_another_call = conflict(&outer.response_id, &inner.response_id)
                || !models_agree(outer, inner)
                || is_too_small_for_a_total;
            !(names_another_call
                && outer.reports_spend()
                && inner.reports_spend()
                && !counts_match(outer.usage(), inner.usage()))
        }
        _ => false,
    }
}

/// Whether an id's last part is too long to recur by chance. Ollama draws its ids from 999 values.
fn is_unique_id(id: &str) -> bool {
    id.len() >= 32 || id.rsplit(['-', '_']).next().is_some_and(|last| last.len() >= 10)
}

fn conflict<T: PartialEq>(a: &Option<T>, b: &Option<T>) -> bool {
    a.is_some() && b.is_some() && a != b
}

/// On Azure a caller knows a model by the name of its deployment, which may be anything.
fn models_agree(a: &Span, b: &Span) -> bool {
    let is_on_azure = |span: &Span| span.provider.is_some_and(|provider| provider.to_lowercase().starts_with("az"));
    (a.scope != b.scope && (is_on_azure(a) || is_on_azure(b)))
        || a.model.zip(b.model).is_none_or(|(a, b)| bare_model(a).eq_ignore_ascii_case(bare_model(b)))
}

/// Some libraries add one output token to a streamed call, or leave the cache out of the input.
fn counts_match(a: Usage, b: Usage) -> bool {
    let gap = |a: Option<i64>, b: Option<i64>| a.zip(b).map(|(a, b)| (a - b).abs());
    gap(a.input, b.input).is_some_and(|gap| gap == 0 || gap == a.cached().max(b.cached()))
        && gap(a.output, b.output).is_none_or(|gap| gap <= 1)
}

fn interval(span: &Span) -> Option<(i64, i64)> {
    let start = span.start_time?.0;
    Some((start, span.end_time.map_or(start, |end| end.0)))
}

fn overlap(a: &Span, b: &Span) -> bool {
    interval(a).zip(interval(b)).is_some_and(|(a, b)| a.0 <= b.1 && b.0 <= a.1)
}

/// Each group is kept under one of its spans, its leader.
struct Finder<'a> {
    spans: &'a [Span<'a>],
    leader: Vec<usize>,
    members: Vec<Members>,
    evidence: Vec<Option<Evidence>>,
}

impl Finder<'_> {
    fn join(&mut self, a: usize, b: usize, evidence: Evidence) {
        let kept = self.leader[a];
        let gone = self.leader[b];
        if kept != gone {
            self.evidence[a].get_or_insert(evidence);
            self.evidence[b].get_or_insert(evidence);
            // Moving the smaller group keeps a long chain of nested spans from taking quadratic time.
            let (into, from) =
                if self.members[kept].len() >= self.members[gone].len() { (kept, gone) } else { (gone, kept) };
            let moved = std::mem::take(&mut self.members[from]);
            for &member in &moved {
                self.leader[member] = into;
            }
            self.members[into].extend(moved);
        }
    }

    fn leaders(&self, spans: &[usize]) -> Members {
        let mut leaders: Members =
            spans.iter().map(|index| self.leader[*index]).filter(|leader| !self.members[*leader].is_empty()).collect();
        leaders.sort_unstable();
        leaders.dedup();
        leaders
    }

    fn group(&self, index: usize) -> impl Iterator<Item = &Span<'_>> + Clone {
        self.members[self.leader[index]].iter().take(MOST_NEIGHBOURS).map(|member| &self.spans[*member])
    }

    fn usage(&self, index: usize) -> Usage {
        self.group(index).map(Span::usage).find(Usage::is_reported).unwrap_or_default()
    }

    fn has_failed(&self, index: usize) -> bool {
        self.group(index).any(|span| span.status == Status::Error)
    }

    fn share_a_scope(&self, a: usize, b: usize) -> bool {
        self.group(a).any(|ours| self.group(b).any(|theirs| ours.scope == theirs.scope))
    }

    /// A small server or a test double may give one id to different calls, so the id alone is not enough.
    fn join_by_response_id(&mut self) {
        let spans = self.spans;
        let mut latest: HashMap<&str, usize> = HashMap::default();
        for (index, span) in spans.iter().enumerate().filter(|(_, span)| span.kind.is_model()) {
            let Some(earlier) = span.response_id.and_then(|id| latest.insert(id, index)) else { continue };
            let ours = span.usage();
            let theirs = spans[earlier].usage();
            let counts_allow = !ours.is_reported() || !theirs.is_reported() || counts_match(ours, theirs);
            let is_unique = span.response_id.is_some_and(is_unique_id);
            let is_same_call = if self.share_a_scope(earlier, index) {
                // A reply may be logged once for each of its blocks, with its output as counted so far.
                let is_further_block = is_unique && ours.input > Some(0) && ours.input == theirs.input;
                is_further_block || (counts_allow && overlap(span, &spans[earlier]))
            } else {
                is_unique || counts_allow || overlap(span, &spans[earlier])
            };
            if is_same_call {
                self.join(earlier, index, Evidence::ResponseId);
            }
        }
    }

    /// Pairs calls from different scopes, the closest in time first.
    fn join_side_by_side(&mut self, is_eligible: impl Fn(usize) -> bool) {
        let spans = self.spans;
        let calls: Vec<usize> = (0..spans.len()).filter(|index| is_call(&spans[*index])).collect();
        if calls.iter().all(|index| spans[*index].scope == spans[calls[0]].scope) {
            return;
        }
        let mut pairs = Vec::new();
        for (position, &first) in calls.iter().enumerate() {
            let Some((start, end)) = interval(&spans[first]) else { continue };
            let from_elsewhere = calls[position + 1..].iter().take(MOST_NEIGHBOURS * MOST_NEIGHBOURS);
            let during = from_elsewhere
                .map_while(|other| Some((*other, interval(&spans[*other]).filter(|times| times.0 <= end)?)));
            let others = during.filter(|(other, _)| spans[*other].scope != spans[first].scope).take(MOST_NEIGHBOURS);
            for (other, (other_start, other_end)) in others {
                let is_contained = other_end <= end + SLACK_MICROS || other_start <= start + SLACK_MICROS;
                let mostly_overlaps = (end - other_start) >= (other_end - other_start) / 10 * 9;
                if (is_contained || mostly_overlaps)
                    && self.look_alike(first, other, is_contained)
                    && is_eligible(first)
                    && is_eligible(other)
                {
                    let lacks_counts = !self.usage(first).is_reported() || !self.usage(other).is_reported();
                    pairs.push((
                        lacks_counts,
                        (other_start - start).saturating_add((other_end - end).abs()),
                        first,
                        other,
                    ));
                }
            }
        }
        pairs.sort_unstable();
        for (_, _, first, other) in pairs {
            if !self.share_a_scope(first, other) {
                self.join(first, other, Evidence::SideBySide);
            }
        }
    }

    fn look_alike(&self, a: usize, b: usize, is_contained: bool) -> bool {
        let ours = &self.spans[a];
        let theirs = &self.spans[b];
        if ours.kind != theirs.kind || self.has_failed(a) != self.has_failed(b) || self.share_a_scope(a, b) {
            return false;
        }
        if ours.kind == SpanKind::Tool {
            return is_contained && ours.tool.is_some() && ours.tool == theirs.tool;
        }
        let id_of = |index| self.group(index).find_map(|span| span.response_id);
        let our_usage = self.usage(a);
        let their_usage = self.usage(b);
        let have_counts = our_usage.is_reported() && their_usage.is_reported();
        !conflict(&id_of(a), &id_of(b))
            && models_agree(ours, theirs)
            && if have_counts { counts_match(our_usage, their_usage) } else { is_contained }
    }

    /// A span around several calls is the twin of the one attempt that it reports, or else just their total.
    fn settle_wrapper(&mut self, outer: usize, inner: &[usize]) {
        let inner = self.leaders(inner);
        if inner.contains(&self.leader[outer]) {
            return;
        }
        let succeeded: Vec<_> = inner.iter().copied().filter(|call| !self.has_failed(*call)).collect();
        match (succeeded.as_slice(), inner.last()) {
            ([reported], _) | ([], Some(reported)) => self.join(outer, *reported, Evidence::Nested),
            _ => {
                let leader = self.leader[outer];
                self.members[leader].retain(|member| *member != outer);
            }
        }
    }

    /// A streamed call may be a span without usage, and later an instant beside it that has the usage.
    fn join_stream_summaries(&mut self) {
        let spans = self.spans;
        let mut waiting: Vec<usize> = Vec::new();
        for (index, span) in spans.iter().enumerate().filter(|(_, span)| span.kind.is_model() && span.scope.is_some()) {
            if self.members[self.leader[index]].is_empty() {
                continue;
            }
            if span.start_time.is_none() || span.start_time != span.end_time {
                waiting.extend((!span.reports_spend() && span.status != Status::Error).then_some(index));
                continue;
            }
            let opened_it = |opener: &usize| {
                let usage = self.usage(*opener);
                let opening = &spans[*opener];
                opening.scope == span.scope
                    && opening.parent_span_id == span.parent_span_id
                    && models_agree(opening, span)
                    && (!usage.is_reported() || counts_match(usage, span.usage()))
            };
            let recent = || waiting.iter().enumerate().rev().take(MOST_NEIGHBOURS);
            let already_joined = recent().find(|(_, opener)| self.leader[**opener] == self.leader[index]);
            if let Some((position, _)) = already_joined.or_else(|| recent().find(|(_, opener)| opened_it(opener))) {
                self.join(waiting.remove(position), index, Evidence::StreamSummary);
            }
        }
    }
}
