//! Rows as CSV and Markdown. Text from traces stays text in both.

use comfy_table::{CellAlignment, Table, presets};
use serde_json::Value;
use tracelake_model::figures::Records;

use crate::words::rounded;

/// Text that a spreadsheet would run as a formula gets a leading `'`.
pub fn csv_line(row: &[Value]) -> Vec<u8> {
    let cell = |value: &Value| match value {
        Value::Null => String::new(),
        Value::String(text)
            if text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@']) =>
        {
            format!("'{text}")
        }
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    let mut writer = csv::WriterBuilder::new().buffer_capacity(256).from_writer(Vec::new());
    // Writing to memory cannot fail.
    let _ = writer.write_record(row.iter().map(cell));
    writer.into_inner().unwrap_or_default()
}

pub(crate) fn markdown_text(text: &str) -> String {
    let letters: Vec<char> = text.chars().collect();
    let is_in_word = |index: usize| {
        index > 0
            && [index - 1, index + 1]
                .iter()
                .all(|beside| letters.get(*beside).is_some_and(|letter| letter.is_alphanumeric()))
    };
    let mut escaped = String::new();
    for (index, letter) in letters.iter().enumerate() {
        if "\\`*[]<>|&~".contains(*letter) || (*letter == '_' && !is_in_word(index)) {
            escaped.push('\\');
        }
        escaped.push(if letter.is_control() { ' ' } else { *letter });
    }
    escaped
}

/// Each column is its heading, and whether it holds numbers. The columns are padded, so it also reads as plain text.
pub(crate) fn markdown_table<'a>(
    columns: impl Iterator<Item = (&'a str, bool)> + Clone,
    rows: impl Iterator<Item = Vec<String>>,
) -> String {
    let mut table = Table::new();
    table
        .load_preset(presets::ASCII_MARKDOWN)
        .force_no_tty()
        .set_header(columns.clone().map(|(name, _)| markdown_text(name)));
    table.add_rows(rows.map(|row| row.iter().map(|cell| markdown_text(cell)).collect::<Vec<_>>()));
    for (column, _) in table.column_iter_mut().zip(columns).filter(|(_, (_, is_number))| *is_number) {
        column.set_cell_alignment(CellAlignment::Right);
    }
    table.to_string()
}

pub fn to_csv(records: &Records) -> Vec<u8> {
    let header: Vec<Value> = records.columns.iter().map(|name| name.as_str().into()).collect();
    [&header].into_iter().chain(&records.rows).flat_map(|row| csv_line(row)).collect()
}

pub fn to_markdown(records: &Records) -> String {
    let is_number = |index: usize| records.rows.iter().any(|row| row[index].is_number());
    let cell = |value: &Value| match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Number(number) if number.is_f64() => rounded(number.as_f64().unwrap_or_default()),
        other => other.to_string(),
    };
    let columns = records.columns.iter().enumerate().map(|(index, name)| (name.as_str(), is_number(index)));
    markdown_table(columns, records.rows.iter().map(|row| row.iter().map(cell).collect()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn text_from_a_trace_is_neither_a_formula_nor_markup() {
        let records =
            Records { columns: vec!["a".into(), "n".into()], rows: vec![vec![json!("=1+1 | <b>"), json!(-2)]] };
        assert_eq!(String::from_utf8(to_csv(&records)).unwrap(), "a,n\n'=1+1 | <b>,-2\n");
        assert!(to_markdown(&records).contains(r"=1+1 \| \<b\>"));
    }
}
