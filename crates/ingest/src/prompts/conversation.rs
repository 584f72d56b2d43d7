//! What is known of the prompts of one conversation, and the rules that give each of its spans a task.

use std::collections::BTreeMap;
use std::time::Duration;

use tracelake_model::{Account, Span, SpanKind, Text, Time};
use tracelake_store::conversations::Prompt;
use xxhash_rust::xxh3::xxh3_128;

/// Two accounts of one prompt begin this close together.
const SAME_START_WITHIN: Duration = Duration::from_secs(5);
/// A prompt's end is rounded up to this, so that most of its spans change no note.
const END_STEP: Duration = Duration::from_secs(30);
/// Past this, the oldest are forgotten.
const MOST_PROMPTS: usize = 5000;

/// The prompts are in the order of their starts.
pub(super) struct Conversation(pub(super) Vec<Prompt>);

fn first_time(span: &Span) -> Option<Time> {
    span.start_time.or(span.end_time)
}

fn last_time(span: &Span) -> Option<Time> {
    span.end_time.or(span.start_time)
}

impl Conversation {
    /// The spans must all be of this conversation. The same spans get the same traces when they come again.
    pub(super) fn place(&mut self, spans: &mut [&mut Span]) {
        self.divide_codex(spans);
        let mut traces = BTreeMap::<(Text, Account), Vec<&mut Span>>::new();
        for span in spans {
            if let Some(account) = Account::of(span.scope.as_deref()) {
                traces.entry((span.trace_id.clone(), account)).or_default().push(span);
            }
        }
        for ((own_id, account), spans) in traces {
            if let Some(trace_id) = self.note(account, &own_id, &spans) {
                spans.into_iter().for_each(|span| span.trace_id = trace_id.as_str().into());
            }
        }
        self.0.drain(..self.0.len().saturating_sub(MOST_PROMPTS));
    }

    /// Each record belongs to the last prompt before it. One from before any prompt keeps the conversation's id.
    fn divide_codex(&self, spans: &mut [&mut Span]) {
        let is_of_codex = |span: &Span| span.scope.as_deref() == Some(Account::CODEX_SCOPE);
        let reported = self.0.iter().filter(|prompt| prompt.account == Account::Telemetry);
        let mut prompts: BTreeMap<Time, Text> =
            reported.map(|prompt| (prompt.start, prompt.own_id.as_str().into())).collect();
        for root in spans.iter().filter(|span| is_of_codex(span) && span.kind == SpanKind::Agent) {
            if let Some(start) = root.start_time {
                let id = xxh3_128(format!("{} {}", root.trace_id, start.0).as_bytes());
                prompts.insert(start, format!("{id:032x}").into());
            }
        }
        for span in spans.iter_mut().filter(|span| is_of_codex(span)) {
            if let Some((_, id)) = first_time(span).and_then(|time| prompts.range(..=time).next_back()) {
                span.trace_id = id.clone();
            }
        }
    }

    /// Gives the trace in which the spans are to be stored; `None` if they show no prompt.
    fn note(&mut self, account: Account, own_id: &str, spans: &[&mut Span]) -> Option<String> {
        let start = spans.iter().filter_map(|span| first_time(span)).min()?;
        let end = spans.iter().filter_map(|span| last_time(span)).max()?.floor(END_STEP).plus(END_STEP);
        let known = self.0.iter().position(|prompt| prompt.account == account && prompt.own_id == own_id);
        let prompt = match known.map(|place| self.0.remove(place)) {
            Some(known) => Prompt { start: known.start.min(start), end: known.end.max(end), ..known },
            None if spans.iter().all(|span| span.kind == SpanKind::Other) => return None,
            None => {
                let calls = spans.iter().filter(|span| span.kind.is_model());
                let first_reply = calls.filter_map(|span| last_time(span)).min();
                let same = self.told_otherwise(account, own_id, start, first_reply);
                let trace_id = same.map_or(own_id, |same| &same.trace_id).into();
                Prompt { account, own_id: own_id.into(), trace_id, start, end }
            }
        };
        let trace_id = prompt.trace_id.clone();
        let key = |prompt: &Prompt| (prompt.start, std::cmp::Reverse(prompt.account));
        self.0.insert(self.0.partition_point(|earlier| key(earlier) <= key(&prompt)), prompt);
        Some(trace_id)
    }

    /// The other account's prompt that has this id, or else began with it, or else was running at its first reply.
    fn told_otherwise(&self, account: Account, id: &str, start: Time, first_reply: Option<Time>) -> Option<&Prompt> {
        let others = || self.0.iter().filter(|prompt| prompt.account != account);
        let gap = |prompt: &&Prompt| prompt.start.since(start).max(start.since(prompt.start));
        let was_running = |prompt: &&Prompt| first_reply.is_some_and(|time| (prompt.start..prompt.end).contains(&time));
        others()
            .find(|prompt| prompt.own_id == id)
            .or_else(|| others().min_by_key(gap).filter(|prompt| gap(prompt) <= SAME_START_WITHIN))
            .or_else(|| others().rfind(was_running))
    }
}
