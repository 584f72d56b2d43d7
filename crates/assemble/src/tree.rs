//! A trace's distinct spans as a tree. Nothing here recurses, so depth costs no stack.

use foldhash::HashMap;
use tracelake_model::{Interruption, SpanKind, Status};

use crate::Span;

const MOST_SEARCHED: usize = 32;

pub(crate) struct Tree<'a> {
    /// By start time, then id.
    pub(crate) spans: Vec<Span<'a>>,
    /// How often each span was delivered.
    pub(crate) copies: Vec<usize>,
    pub(crate) parent: Vec<Option<usize>>,
    /// Every span after its parent, and each subtree in one run.
    pub(crate) preorder: Vec<usize>,
    pub(crate) depth: Vec<usize>,
    pub(crate) root: Option<usize>,
}

pub(crate) fn is_call(span: &Span) -> bool {
    span.kind.is_model() || span.kind == SpanKind::Tool
}

impl<'a> Tree<'a> {
    /// `has_timed_out` says whether a trace without a root has been silent for so long that none will come.
    pub(crate) fn new(delivered: Vec<Span<'a>>, has_timed_out: impl FnOnce(&Self) -> bool) -> Self {
        let mut spans = delivered;
        let mut copies = None;
        let mut parent = loop {
            spans.sort_by(|a, b| {
                (a.start_time.or(a.end_time), a.span_id).cmp(&(b.start_time.or(b.end_time), b.span_id))
            });
            match parents(&spans) {
                Some(parents) => break parents,
                None => copies = Some(keep_one_copy(&mut spans)),
            }
        };
        let copies = spans.iter().map(|span| copies.as_ref().map_or(1, |copies| copies[span.span_id])).collect();
        break_cycles(&mut parent);
        spans.iter_mut().for_each(clear_interruption);
        let mut tree = Self { spans, copies, parent, preorder: Vec::new(), depth: Vec::new(), root: None };
        tree.walk();
        tree.root = tree.arrived_root().or_else(|| tree.lone_agent().filter(|_| has_timed_out(&tree)));
        if tree.adopt_strays() {
            tree.walk();
        }
        tree
    }

    /// The spans with no parent in the trace.
    pub(crate) fn tops(&self) -> impl Iterator<Item = usize> {
        (0..self.spans.len()).filter(|index| self.parent[*index].is_none())
    }

    /// For each span, whether one of its descendants passes the test.
    pub(crate) fn any_beneath(&self, test: impl Fn(usize) -> bool) -> Vec<bool> {
        let mut found = vec![false; self.spans.len()];
        for &index in self.preorder.iter().rev() {
            if let Some(parent) = self.parent[index] {
                found[parent] |= found[index] || test(index);
            }
        }
        found
    }

    /// For each span, its nearest ancestor that passes the test.
    pub(crate) fn nearest_above(&self, test: impl Fn(usize) -> bool) -> Vec<Option<usize>> {
        let mut nearest = vec![None; self.spans.len()];
        for &index in &self.preorder {
            nearest[index] =
                self.parent[index].and_then(|parent| if test(parent) { Some(parent) } else { nearest[parent] });
        }
        nearest
    }

    fn walk(&mut self) {
        let count = self.spans.len();
        let mut first_child = vec![None; count];
        let mut next_sibling = vec![None; count];
        let mut stack = Vec::new();
        for index in (0..count).rev() {
            match self.parent[index] {
                Some(parent) => next_sibling[index] = first_child[parent].replace(index),
                None => stack.push(index),
            }
        }
        (self.preorder, self.depth) = (Vec::with_capacity(count), vec![0; count]);
        while let Some(index) = stack.pop() {
            self.preorder.push(index);
            self.depth[index] = self.parent[index].map_or(0, |parent| self.depth[parent] + 1);
            stack.extend(next_sibling[index]);
            stack.extend(first_child[index]);
        }
    }

    fn arrived_root(&self) -> Option<usize> {
        let has_calls = self.any_beneath(|index| is_call(&self.spans[index]));
        let is_root = |index: &usize| {
            let span = &self.spans[*index];
            span.parent_span_id.is_none()
                || span.is_marked_root == Some(true)
                || (span.parent_is_remote == Some(true) && has_calls[*index])
        };
        self.tops().filter(is_root).min_by_key(|index| {
            let span = &self.spans[*index];
            (span.parent_span_id.is_some(), is_call(span), span.kind != SpanKind::Agent && !has_calls[*index])
        })
    }

    fn lone_agent(&self) -> Option<usize> {
        let mut tops = self.tops();
        tops.next().filter(|top| tops.next().is_none() && self.spans[*top].kind == SpanKind::Agent)
    }

    /// Puts spans whose parent is lost, or was never named, beneath the root, whose totals include them.
    fn adopt_strays(&mut self) -> bool {
        let Some(root) = self.root.filter(|root| !is_call(&self.spans[*root])) else { return false };
        let is_peer = |span: &Span| span.kind == SpanKind::Agent && span.parent_span_id.is_none();
        let strays: Vec<_> = self.tops().filter(|top| *top != root && !is_peer(&self.spans[*top])).collect();
        for &stray in &strays {
            self.parent[stray] = Some(root);
        }
        !strays.is_empty()
    }
}

/// An exception that only steers the run is no error.
fn clear_interruption(span: &mut Span) {
    if let Some(interruption) = span.error_type.and_then(Interruption::named) {
        span.status = Status::Unset;
        span.error_type = None;
        if interruption == Interruption::Pause {
            span.is_paused = Some(true);
        }
    }
}

/// `None` if two of the spans have the same id.
fn parents(spans: &[Span]) -> Option<Vec<Option<usize>>> {
    if spans.len() <= MOST_SEARCHED {
        // Comparing a few ids by their ends is quicker than hashing them.
        let end_of = |id: &str| id.as_bytes().last_chunk().map_or(0, |end| u64::from_le_bytes(*end));
        let mut ends = [0; MOST_SEARCHED];
        ends.iter_mut().zip(spans).for_each(|(end, span)| *end = end_of(span.span_id));
        let find = |id: &str, among: usize| {
            let end = end_of(id);
            (0..among).find(|index| ends[*index] == end && spans[*index].span_id == id)
        };
        let are_distinct = spans.iter().enumerate().all(|(index, span)| find(span.span_id, index).is_none());
        return are_distinct.then(|| spans.iter().map(|span| find(span.parent_span_id?, spans.len())).collect());
    }
    let index_of: HashMap<&str, usize> = spans.iter().enumerate().map(|(index, span)| (span.span_id, index)).collect();
    let parent_of = |span: &Span| index_of.get(span.parent_span_id?).copied();
    (index_of.len() == spans.len()).then(|| spans.iter().map(parent_of).collect())
}

/// Gives how many copies of each span there were. The latest end wins, then the content's hash.
fn keep_one_copy<'a>(spans: &mut Vec<Span<'a>>) -> HashMap<&'a str, usize> {
    let mut copies: HashMap<&str, Vec<usize>> = HashMap::default();
    for (index, span) in spans.iter().enumerate() {
        copies.entry(span.span_id).or_default().push(index);
    }
    let rank = |index: &&usize| {
        let span = &spans[**index];
        (span.end_time, content_hash(span), std::cmp::Reverse(span.received_at))
    };
    let mut is_kept = vec![false; spans.len()];
    for copies in copies.values() {
        let winner = if let [only] = &copies[..] { Some(only) } else { copies.iter().max_by_key(rank) };
        winner.into_iter().for_each(|winner| is_kept[*winner] = true);
    }
    let mut is_kept = is_kept.into_iter();
    spans.retain(|_| is_kept.next() == Some(true));
    copies.into_iter().map(|(id, copies)| (id, copies.len())).collect()
}

/// Leaves out the payload, which a refresh does not read.
fn content_hash(span: &Span) -> u64 {
    let mut content = serde_json::to_value(span).unwrap_or_default();
    if let Some(columns) = content.as_object_mut() {
        columns.retain(|name, _| {
            name != "received_at" && !tracelake_model::Span::PAYLOAD_COLUMNS.contains(&name.as_str())
        });
    }
    xxhash_rust::xxh3::xxh3_64(content.to_string().as_bytes())
}

/// Cuts each cycle above its earliest span.
fn break_cycles(parent: &mut [Option<usize>]) {
    let mut first_reached_from = vec![None; parent.len()];
    for start in 0..parent.len() {
        let mut at = Some(start);
        while let Some(index) = at.filter(|index| first_reached_from[*index].is_none()) {
            first_reached_from[index] = Some(start);
            at = parent[index];
        }
        if let Some(entry) = at.filter(|index| first_reached_from[*index] == Some(start)) {
            let cycle = std::iter::successors(Some(entry), |index| parent[*index].filter(|next| *next != entry));
            let earliest = cycle.min().unwrap_or(entry);
            parent[earliest] = None;
        }
    }
}
