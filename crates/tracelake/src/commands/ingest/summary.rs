//! Says what a load stored, and what about it deserves a look.

use std::time::Duration;

use anyhow::Result;
use serde_json::json;
use tracelake_ingest::Summary;
use tracelake_model::Reject;

use crate::output::{self, Format, counted, note};

pub(super) fn report(format: Format, summary: &Summary, tasks: Option<u64>, elapsed: Duration) -> Result<()> {
    let Summary { spans, scores, rejects, ignored_logs, .. } = *summary;
    if format != Format::Table {
        output::print(
            format,
            output::records([json!({ "spans": spans, "scores": scores, "rejects": rejects, "tasks": tasks })]),
        )?;
    }
    let written = tasks.map_or_else(String::new, |tasks| format!("; {} added or revised", counted(tasks, "task")));
    note(&format!(
        "Stored {} and {} in {:.1} s{written}.",
        counted(spans, "span"),
        counted(scores, "score"),
        elapsed.as_secs_f64()
    ));
    let remarks = [
        (
            spans + scores + rejects + ignored_logs + summary.skipped_rows == 0,
            "There was nothing new to read; check that the input is the right one and has records.".into(),
        ),
        (
            spans > 0 && tasks == Some(0),
            "None of the spans shows agent work, so they make no task; `tracelake doctor` says what was recognised."
                .into(),
        ),
        (
            ignored_logs > 0,
            format!(
                "Left out {}: only gen_ai.evaluation.result logs and coding agents' calls are stored.",
                counted(ignored_logs, "log record")
            ),
        ),
        (summary.skipped_rows > 0, format!("Skipped {}, as the mapping says.", counted(summary.skipped_rows, "row"))),
        (
            summary.rows_like_spans > 0,
            format!(
                "warning: {} look like the spans of a format that is not known, and each was taken for a whole task. Load the file again with --map parent_span_id=COLUMN --map span_id=COLUMN, and the same for kind, model and the tokens.",
                counted(summary.rows_like_spans, "row")
            ),
        ),
        (
            summary.spans_without_time > 0,
            format!(
                "{} without a time will be left out of any --since or --until; load the file again with --map start_time=COLUMN.",
                counted(summary.spans_without_time, "span")
            ),
        ),
        (
            summary.tasks_without_outcome > 0,
            format!(
                "{} gave neither success nor status. Such a task has succeeded unless a score, a failed call or tasks.scored_agents says otherwise. If a column holds the outcome, load the file again with --map success=COLUMN.",
                counted(summary.tasks_without_outcome, "task")
            ),
        ),
    ];
    remarks.iter().filter(|(applies, _)| *applies).for_each(|(_, remark): &(bool, String)| note(remark));
    if rejects > 0 {
        note(&format!("Rejected {}, kept in the `rejects` table:", counted(rejects, "record")));
        summary.examples.iter().for_each(note_reject);
        note("Once the cause is mended, `tracelake ingest --rejects` loads them.");
    }
    Ok(())
}

pub(super) fn note_reject(reject: &Reject) {
    let place = match (&reject.file, &reject.topic) {
        (Some(file), _) => format!("{file}, line {}", reject.line.unwrap_or(0)),
        (None, topic) => {
            format!(
                "{}, partition {}, offset {}",
                topic.as_deref().unwrap_or(""),
                reject.partition.unwrap_or(0),
                reject.offset.unwrap_or(0)
            )
        }
    };
    note(&format!("  {place}: {}", reject.reason));
}
