//! Prints results. Text from traces is never allowed to act on a terminal or a spreadsheet.

use std::borrow::Cow;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::Path;

use anyhow::Result;
use clap::ValueEnum;
use comfy_table::{CellAlignment, ContentArrangement, Table};
use serde::Serialize;
use serde_json::Value;
use tracelake_model::figures::Records;
use tracelake_render::table::{csv_line, to_markdown};
pub(crate) use tracelake_render::words::{counted, rounded};

use crate::Misuse;

const MOST_ROWS_ON_A_TERMINAL: usize = 1000;
/// A rule under the header, and nothing else.
const TABLE_STYLE: &str = "     ─             ";

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub(crate) enum Format {
    #[default]
    Table,
    Csv,
    Json,
    #[value(alias = "ndjson")]
    Jsonl,
    #[value(alias = "md")]
    Markdown,
    /// For report
    #[value(alias = "htm")]
    Html,
    /// For sql and job, with --output
    Parquet,
}

impl Format {
    /// What was chosen, or else what the file's extension says.
    pub(crate) fn of_output(chosen: Option<Self>, file: Option<&Path>) -> Result<Self> {
        let Some(file) = file.filter(|_| chosen.is_none()) else { return Ok(chosen.unwrap_or_default()) };
        let named = file.extension().and_then(|extension| Self::from_str(extension.to_str()?, true).ok());
        named.ok_or_else(|| {
            Misuse(format!("the name {} does not say what to write; add --format", file.display())).into()
        })
    }
}

/// Takes rows as they come; only a table waits for the last.
pub(crate) struct Printer {
    format: Format,
    held: Records,
    out: BufWriter<Box<dyn Write + Send>>,
    is_terminal: bool,
    count: usize,
}

impl Printer {
    /// Without a file, it writes to standard output.
    pub(crate) fn new(format: Format, columns: Vec<String>, file: Option<std::fs::File>) -> Result<Self> {
        let is_terminal = file.is_none() && io::stdout().is_terminal();
        let out =
            BufWriter::new(file.map_or_else(|| Box::new(io::stdout()) as Box<dyn Write + Send>, |file| Box::new(file)));
        match format {
            Format::Html => return Err(Misuse("only `report` writes html".into()).into()),
            Format::Parquet => {
                return Err(Misuse("only `sql` and `job` write parquet, to a file that --output names".into()).into());
            }
            _ => {}
        }
        Ok(Self { format, held: Records { columns, rows: Vec::new() }, out, is_terminal, count: 0 })
    }

    /// Not before there is a row or an end, since a header alone would pass for the answer of a query that failed.
    fn begin_csv(&mut self) -> io::Result<()> {
        if self.format != Format::Csv || self.count > 0 {
            return Ok(());
        }
        self.out.write_all(&csv_line(&self.held.columns.iter().map(|name| name.as_str().into()).collect::<Vec<_>>()))
    }

    pub(crate) fn row(&mut self, row: Vec<Value>) -> io::Result<()> {
        self.begin_csv()?;
        self.count += 1;
        let object = |row| Value::Object(self.held.columns.iter().cloned().zip::<Vec<Value>>(row).collect());
        match self.format {
            Format::Csv => self.out.write_all(&csv_line(&row)),
            Format::Json => write!(self.out, "{}\n{}", if self.count == 1 { "[" } else { "," }, object(row)),
            Format::Jsonl => writeln!(self.out, "{}", object(row)),
            _ => {
                self.held.rows.extend((self.count <= MOST_ROWS_ON_A_TERMINAL || !self.is_terminal).then_some(row));
                Ok(())
            }
        }
    }

    /// Gives the number of rows.
    pub(crate) fn finish(mut self) -> io::Result<usize> {
        self.begin_csv()?;
        match self.format {
            Format::Json => writeln!(self.out, "{}", if self.count == 0 { "[]" } else { "\n]" })?,
            Format::Table if self.count > 0 => writeln!(self.out, "{}", table(&self.held, self.is_terminal))?,
            Format::Markdown if self.count > 0 => writeln!(self.out, "{}", to_markdown(&self.held))?,
            _ => {}
        }
        self.out.flush()?;
        if (1..self.count).contains(&self.held.rows.len()) {
            note(&format!("Showing {} of {} rows; --format csv prints them all.", self.held.rows.len(), self.count));
        }
        Ok(self.count)
    }
}

fn table(records: &Records, is_terminal: bool) -> String {
    let mut table = Table::new();
    table.load_preset(TABLE_STYLE).set_header(records.columns.iter().map(|name| inert(name)));
    // A terminal of unknown size reports a width of zero.
    if is_terminal && table.width().is_some_and(|width| width > 0) {
        table.set_content_arrangement(ContentArrangement::Dynamic);
    }
    table.add_rows(records.rows.iter().map(|row| row.iter().map(for_people)));
    for (index, column) in table.column_iter_mut().enumerate() {
        if records.rows.iter().any(|row| row[index].is_number()) {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt()
}

pub(crate) fn print(format: Format, records: Records) -> Result<usize> {
    let mut printer = Printer::new(format, records.columns, None)?;
    records.rows.into_iter().try_for_each(|row| printer.row(row))?;
    Ok(printer.finish()?)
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
