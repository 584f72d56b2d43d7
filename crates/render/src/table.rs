//! Rows as CSV and Markdown. Text from traces stays text in both.

use comfy_table::{CellAlignment, Table, presets};
use itertools::Itertools;
use serde_json::Value;
use tracelake_model::figures::Records;

use crate::words::rounded;

/// In characters. Slack wraps the lines of a code block at about this width.
const WIDEST_LINE: usize = 72;
const WIDEST_CELL: usize = 32;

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

fn for_people(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Number(number) if number.is_f64() => rounded(number.as_f64().unwrap_or_default()),
        other => other.to_string(),
    }
}

fn holds_numbers(records: &Records, column: usize) -> bool {
    records.rows.iter().any(|row| row[column].is_number())
}

pub fn to_markdown(records: &Records) -> String {
    let columns =
        records.columns.iter().enumerate().map(|(index, name)| (name.as_str(), holds_numbers(records, index)));
    markdown_table(columns, records.rows.iter().map(|row| row.iter().map(for_people).collect()))
}

/// For a narrow window. A column that is the same in every row is given once, above the table, or not at all if it is
/// empty. A table that is still too wide is cut into several, each of which repeats the first column.
pub(crate) fn to_narrow_text(records: &Records) -> String {
    let cell = |value: &Value| {
        let text: String =
            for_people(value).chars().map(|letter| if letter.is_control() { ' ' } else { letter }).collect();
        text.char_indices().nth(WIDEST_CELL).map_or_else(|| text.clone(), |(end, _)| format!("{}…", &text[..end]))
    };
    let mut blocks = vec![String::new()];
    let mut columns = Vec::new();
    for (index, name) in records.columns.iter().enumerate() {
        let cells: Vec<String> = records.rows.iter().map(|row| cell(&row[index])).collect();
        match cells.iter().all_equal_value() {
            Ok(only) if only.is_empty() => {}
            Ok(only) => blocks[0] += &format!("{name}: {only}\n"),
            Err(_) => columns.push(padded([vec![name.clone()], cells].concat(), holds_numbers(records, index))),
        }
    }
    let width = |column: &Vec<String>| column[0].chars().count() + 2;
    let mut tables: Vec<Vec<&Vec<String>>> = Vec::new();
    for column in &columns {
        match tables.last_mut() {
            Some(table) if table.iter().copied().chain([column]).map(width).sum::<usize>() <= WIDEST_LINE + 2 => {
                table.push(column)
            }
            Some(_) => tables.push(vec![&columns[0], column]),
            None => tables.push(vec![column]),
        }
    }
    for table in tables {
        let line = |row: usize| table.iter().map(|column| &column[row]).join("  ").trim_end().to_owned();
        blocks.push((0..=records.rows.len()).map(line).join("\n"));
    }
    blocks.iter().map(|block| block.trim_end()).filter(|block| !block.is_empty()).join("\n\n")
}

fn padded(cells: Vec<String>, is_number: bool) -> Vec<String> {
    let width = cells.iter().map(|cell| cell.chars().count()).max().unwrap_or(0);
    cells.into_iter().map(|cell| if is_number { format!("{cell:>width$}") } else { format!("{cell:width$}") }).collect()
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

    #[test]
    fn a_wide_table_is_cut_into_narrow_ones_that_keep_their_first_column() {
        let columns = ["agent", "basis", "unknown", &"a".repeat(40), &"b".repeat(40)].map(String::from).into();
        let row = |agent, number| vec![json!(agent), json!("field"), Value::Null, json!(number), json!(number)];

        let text = to_narrow_text(&Records { columns, rows: vec![row("support", 7), row("coder", 12)] });

        let table = |name: &str| format!("agent    {}\nsupport  {:>40}\ncoder    {:>40}", name.repeat(40), 7, 12);
        assert_eq!(text, format!("basis: field\n\n{}\n\n{}", table("a"), table("b")));
    }
}
