//! Shows how the first records of each input would be read.

use anyhow::Result;
use serde_json::Value;
use tracelake_decode::Mapping;
use tracelake_ingest::{Input, preview};
use tracelake_model::Time;
use tracelake_model::figures::Records;
use tracelake_store::system_clock;

use super::summary::note_reject;
use crate::commands::Context;
use crate::output::{self, Format, counted, note};

const PREVIEW_ROWS: usize = 10;

pub(super) fn run(context: &Context, inputs: &[Input], mapping: &Mapping) -> Result<()> {
    let mut spans = Vec::new();
    let mut scores = Vec::new();
    for input in inputs {
        let (decoded, rejects) = preview(input, &context.config.ingest, mapping, system_clock()())?;
        note(&format!(
            "{} starts with {}, {} and {}.",
            input.name(),
            counted(decoded.spans.len() as u64, "span"),
            counted(decoded.scores.len() as u64, "score"),
            counted(rejects.len() as u64, "reject")
        ));
        rejects.iter().take(PREVIEW_ROWS).for_each(note_reject);
        spans.extend(decoded.spans.into_iter().take(PREVIEW_ROWS - spans.len()));
        scores.extend(decoded.scores.into_iter().take(PREVIEW_ROWS - scores.len()));
    }
    let tables = [output::records(spans), output::records(scores)].map(filled_columns);
    // The other formats have room for one table.
    for table in tables.into_iter().filter(|table| !table.rows.is_empty()).take(if context.format == Format::Table {
        2
    } else {
        1
    }) {
        output::print(context.format, table)?;
    }
    note("Nothing was stored.");
    Ok(())
}

/// Leaves out the columns that say nothing, and writes times as times.
fn filled_columns(records: Records) -> Records {
    let is_shown = |(index, name): &(usize, &String)| {
        !["received_at", "resource", "otlp", "content"].contains(&name.as_str())
            && records.rows.iter().any(|row| !row[*index].is_null())
    };
    let shown: Vec<_> = records.columns.iter().enumerate().filter(is_shown).collect();
    let cell = |name: &str, value: &Value| match value {
        Value::Number(micros) if name.ends_with("time") => {
            micros.as_i64().map(|micros| Time(micros).to_string()).into()
        }
        Value::String(text) if text.len() > 200 => format!("{}…", &text[..text.floor_char_boundary(200)]).into(),
        other => other.clone(),
    };
    let rows =
        records.rows.iter().map(|row| shown.iter().map(|(index, name)| cell(name, &row[*index])).collect()).collect();
    Records { columns: shown.into_iter().map(|(_, name)| name.clone()).collect(), rows }
}
