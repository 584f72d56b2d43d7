//! Prints results. Text from traces is never allowed to act on a terminal or a spreadsheet.

use std::borrow::Cow;
use std::io::{self, BufWriter, IsTerminal, Stdout, Write};

use comfy_table::{CellAlignment, ContentArrangement, Table};
use serde::Serialize;
use serde_json::Value;
use tracelake_analytics::Records;

const MOST_ROWS_ON_A_TERMINAL: usize = 1000;
/// A rule under the header, and nothing else.
const TABLE_STYLE: &str = "     ─             ";

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    #[default]
    Table,
    Csv,
    Json,
    Jsonl,
}

/// Takes rows as they come; only a table waits for the last.
pub(crate) struct Printer {
    format: Format,
    columns: Vec<String>,
    out: BufWriter<Stdout>,
    table: Table,
    count: usize,
}

impl Printer {
    pub(crate) fn new(format: Format, columns: Vec<String>) -> io::Result<Self> {
        let mut printer = Self { format, columns, out: BufWriter::new(io::stdout()), table: Table::new(), count: 0 };
        printer.table.load_preset(TABLE_STYLE);
        // A terminal of unknown size reports a width of zero.
        if printer.table.width().is_some_and(|width| width > 0) {
            printer.table.set_content_arrangement(ContentArrangement::Dynamic);
        }
        printer.table.set_header(printer.columns.iter().map(|name| inert(name)));
        if format == Format::Csv {
            printer.csv_line(&printer.columns.iter().map(|name| name.as_str().into()).collect::<Vec<_>>())?;
        }
        Ok(printer)
    }

    pub(crate) fn row(&mut self, row: Vec<Value>) -> io::Result<()> {
        self.count += 1;
        let object = |row| Value::Object(self.columns.iter().cloned().zip::<Vec<Value>>(row).collect());
        match self.format {
            Format::Csv => self.csv_line(&row),
            Format::Json => write!(self.out, "{}\n{}", if self.count == 1 { "[" } else { "," }, object(row)),
            Format::Jsonl => writeln!(self.out, "{}", object(row)),
            Format::Table if self.count > MOST_ROWS_ON_A_TERMINAL && io::stdout().is_terminal() => Ok(()),
            Format::Table => {
                self.table.add_row(row.iter().map(for_people));
                for (column, _) in self.table.column_iter_mut().zip(&row).filter(|(_, value)| value.is_number()) {
                    column.set_cell_alignment(CellAlignment::Right);
                }
                Ok(())
            }
        }
    }

    /// Gives the number of rows.
    pub(crate) fn finish(mut self) -> io::Result<usize> {
        match self.format {
            Format::Json => writeln!(self.out, "{}", if self.count == 0 { "[]" } else { "\n]" })?,
            Format::Table if self.count > 0 => writeln!(self.out, "{}", self.table.trim_fmt())?,
            _ => {}
        }
        self.out.flush()?;
        if self.format == Format::Table && self.count > self.table.row_count() {
            note(&format!("Showing {} of {} rows; --format csv prints them all.", self.table.row_count(), self.count));
        }
        Ok(self.count)
    }

    fn csv_line(&mut self, row: &[Value]) -> io::Result<()> {
        let cell = |value: &Value| match value {
            Value::Null => String::new(),
            Value::String(text) if text.starts_with(['=', '+', '-', '@', '\t', '\r']) => format!("'{text}"),
            Value::String(text) => text.clone(),
            other => other.to_string(),
        };
        let mut writer = csv::WriterBuilder::new().buffer_capacity(256).from_writer(Vec::new());
        writer.write_record(row.iter().map(cell))?;
        self.out.write_all(&writer.into_inner().map_err(csv::IntoInnerError::into_error)?)
    }
}

pub(crate) fn print(format: Format, records: Records) -> io::Result<usize> {
    let mut printer = Printer::new(format, records.columns)?;
    records.rows.into_iter().try_for_each(|row| printer.row(row))?;
    printer.finish()
}

/// The columns are the first item's fields.
pub(crate) fn records<T: Serialize>(items: impl IntoIterator<Item = T>) -> Records {
    let mut records = Records::default();
    for item in items {
        let Ok(Value::Object(fields)) = serde_json::to_value(item) else { continue };
        let (columns, row) = fields.into_iter().unzip();
        records.columns = columns;
        records.rows.push(row);
    }
    records
}

/// A line of a result, which unlike `println!` does not panic when the reader has gone.
pub(crate) fn line(text: &str) -> io::Result<()> {
    writeln!(io::stdout(), "{}", text.split('\n').map(inert).collect::<Vec<_>>().join("\n"))
}

/// A remark that is no part of the result.
pub(crate) fn note(text: &str) {
    let _ = writeln!(io::stderr(), "{}", text.split('\n').map(inert).collect::<Vec<_>>().join("\n"));
}

pub(crate) fn inert(text: &str) -> Cow<'_, str> {
    let escape =
        |letter: char| if letter.is_control() { letter.escape_default().to_string() } else { letter.to_string() };
    if text.contains(char::is_control) { text.chars().map(escape).collect() } else { text.into() }
}

pub(crate) fn for_people(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => inert(text).into_owned(),
        Value::Number(number) if number.is_f64() => rounded(number.as_f64().unwrap_or_default()),
        other => other.to_string(),
    }
}

/// Four decimals, or as many as four significant digits need.
pub(crate) fn rounded(number: f64) -> String {
    let decimals = if number == 0.0 { 4.0 } else { (3.0 - number.abs().log10().floor()).clamp(4.0, 12.0) };
    format!("{number:.*}", decimals as usize)
}

/// `3 spans`, `1 span`.
pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", indicatif::HumanCount(count), if count == 1 { "" } else { "s" })
}
