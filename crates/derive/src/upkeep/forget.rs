//! Removes some users', sessions' or traces' data from every table.

use serde_json::json;
use tracelake_model::{
    Alert, AuditEntry, Call, Judgement, Reject, ScheduledResult, Score, Span, Task, Text, VerdictRecord,
};
use tracelake_store::conversations::{self, Prompt};

use super::affected::Affected;
use super::erasure::{Eraser, count, rows_of};
use super::mentions::Mentions;
use super::renaming::{alias_for, noted_aliases};
use super::subject::{NOTED_IDS, Subject};
use crate::error::Result;

#[derive(Debug, Clone, Default)]
pub struct Forgetting {
    pub subject: Subject,
    /// Whether its traces stay, without their text, attributes, users and sessions.
    pub keeps_spend: bool,
    /// Whether the rows are only counted.
    pub is_dry_run: bool,
}

/// Spans, calls and tasks lose the same ids, so that they still agree.
macro_rules! remove_ids {
    ($row:expr) => {
        ($row.user_id, $row.session_id, $row.task_key) = (None, None, None)
    };
}

fn blank_span(span: &mut Span) {
    remove_ids!(span);
    span.texts().into_iter().for_each(|text| *text = None);
    (span.attributes, span.resource, span.otlp, span.links) = (None, None, None, None);
}

fn blank_call(call: &mut Call) {
    remove_ids!(call);
}

fn blank_task(task: &mut Task) {
    remove_ids!(task);
    task.attributes = None;
}

fn blank_score(score: &mut Score) {
    (score.comment, score.attributes, score.session_id) = (None, None, None);
}

impl Eraser {
    /// If it fails, call it again.
    pub async fn forget(&mut self, Forgetting { subject, keeps_spend, is_dry_run }: &Forgetting) -> Result<Affected> {
        let lake = self.lake.clone();
        let note = format!("{NOTED_IDS}/{:032x}", xxhash_rust::xxh3::xxh3_128(json!(subject).to_string().as_bytes()));
        let mut ids = subject.ids(&lake, lake.notes.read(&note).await?.unwrap_or_default()).await?;
        // Another request that was interrupted may have renamed some of these traces, or be about to.
        ids.aliases.extend(noted_aliases(&lake).await?.into_iter().filter(|(id, _)| ids.traces.contains(id)));
        // Some programs, such as Gemini CLI, make a trace's id from its session's.
        let named = subject.identities().filter(|(dimension, _)| *dimension != "trace_id").map(|(_, value)| value);
        let names =
            Mentions::of(Vec::from_iter(named.chain(&ids.touched_sessions).chain(&ids.touched_users)).into_iter());
        for trace_id in ids.traces.iter().filter(|trace_id| *keeps_spend && names.are_in(trace_id.as_bytes())) {
            ids.aliases.entry(trace_id.clone()).or_insert_with(|| alias_for(trace_id));
        }
        ids.traces.extend(ids.aliases.values().cloned());
        // Drift names a slice by its dimension and its value together.
        let slices: Vec<Text> =
            subject.identities().map(|(dimension, value)| format!("{dimension}={value}").into()).collect();
        let values: Vec<&Text> = subject.identities().map(|(_, value)| value).collect();
        let mentions = Mentions::of(ids.traces.iter().chain(values).chain(&slices));

        let is_span = |span: &Span| ids.traces.contains(&span.trace_id);
        let is_call = |call: &Call| ids.traces.contains(&call.trace_id);
        let is_task = |task: &Task| ids.traces.contains(&task.trace_id);
        let is_judged = |score: &Score| match &score.trace_id {
            Some(trace_id) => ids.traces.contains(trace_id),
            None => {
                score.response_id.as_ref().is_some_and(|id| ids.responses.contains(id))
                    || score.session_id.as_ref().is_some_and(|id| ids.sessions.contains(id))
            }
        };
        let is_in_reject = |reject: &Reject| reject.raw.as_ref().is_some_and(|raw| mentions.are_in(raw));
        let is_in_alert = |alert: &Alert| {
            mentions.are_values_in(Some(&alert.labels)) || mentions.are_values_in(alert.details.as_ref())
        };
        let redact_alert = |alert: &mut Alert| {
            alert.summary = mentions.removed_from(&alert.summary).into();
            alert.details.iter_mut().chain([&mut alert.labels]).for_each(|json| mentions.remove_from_json(json));
        };
        let is_in_result = |run: &ScheduledResult| mentions.are_values_in(run.result.as_ref());
        let redact_result =
            |run: &mut ScheduledResult| run.result.iter_mut().for_each(|json| mentions.remove_from_json(json));
        let is_in_verdict = |verdict: &VerdictRecord| {
            mentions.are_values_in(Some(&verdict.result)) || mentions.are_values_in(Some(&verdict.settings))
        };
        let redact_verdict = |verdict: &mut VerdictRecord| {
            [&mut verdict.result, &mut verdict.settings].into_iter().for_each(|json| mentions.remove_from_json(json));
            [&mut verdict.baseline, &mut verdict.candidate]
                .into_iter()
                .for_each(|arm| *arm = mentions.removed_from(arm).into());
        };
        // What a judge has spent stays, since its daily cap goes by that.
        let is_judgement =
            |judgement: &Judgement| judgement.trace_id.as_ref().is_some_and(|id| ids.traces.contains(id));
        let redact_judgement = |judgement: &mut Judgement| judgement.trace_id = None;
        let is_in_audit =
            |entry: &AuditEntry| entry.detail.as_ref().is_some_and(|detail| mentions.are_in(detail.as_bytes()));
        let redact_audit = |entry: &mut AuditEntry| {
            entry.detail = entry.detail.as_ref().map(|detail| mentions.removed_from(detail).into())
        };
        let erasures = [
            rows_of(&lake.spans, &["trace_id"], &is_span, keeps_spend.then_some(&blank_span)),
            rows_of(
                &lake.scores,
                &["trace_id", "response_id", "session_id"],
                &is_judged,
                keeps_spend.then_some(&blank_score),
            ),
            rows_of(&lake.rejects, &["raw"], &is_in_reject, None),
            rows_of(&lake.calls, &["trace_id"], &is_call, keeps_spend.then_some(&blank_call)),
            rows_of(&lake.tasks, &["trace_id"], &is_task, keeps_spend.then_some(&blank_task)),
            rows_of(&lake.alerts, &["labels", "details"], &is_in_alert, Some(&redact_alert)),
            rows_of(&lake.results, &["result"], &is_in_result, Some(&redact_result)),
            rows_of(&lake.verdicts, &["result", "settings"], &is_in_verdict, Some(&redact_verdict)),
            rows_of(&lake.judgements, &["trace_id"], &is_judgement, Some(&redact_judgement)),
            rows_of(&lake.audit, &["detail"], &is_in_audit, Some(&redact_audit)),
        ];
        if *is_dry_run {
            return count(&erasures).await;
        }
        lake.notes.write(&note, &ids).await?;
        if !ids.aliases.is_empty() {
            self.rename().await?;
        }
        let affected = self.erase_for_good(&erasures).await?;
        // Every prompt that stays is still noted, or it would count twice when its other account came.
        let edit = |prompts: &mut Vec<Prompt>| {
            prompts.retain(|prompt| *keeps_spend || !ids.traces.contains(prompt.trace_id.as_str()));
            for prompt in prompts.iter_mut().filter(|prompt| ids.traces.contains(prompt.trace_id.as_str())) {
                if let Some(alias) = ids.aliases.get(prompt.trace_id.as_str()) {
                    prompt.trace_id = alias.to_string();
                }
                if names.are_in(prompt.own_id.as_bytes()) {
                    prompt.own_id.clone_from(&prompt.trace_id);
                }
            }
        };
        conversations::edit(&lake, &ids.touched_sessions, edit).await?;
        lake.notes.delete(&note).await?;
        Ok(affected)
    }
}
