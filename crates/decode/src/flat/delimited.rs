//! CSV and TSV as spreadsheets and people save them.

use std::borrow::Cow;

use csv::ByteRecord;
use serde::{Deserialize, Serialize};

use super::FlatReader;
use super::cell::{Cell, Conventions};
use super::row::position;
use crate::field::{Field, suggestion};
use crate::parse::{date_order_shown_by, decimal_mark_shown_by};
use crate::{Cause, DateOrder, DecimalMark, Decoded, Receipt, Refusal, SettingsError};

const DELIMITERS: [u8; 4] = *b",;\t|";
const MOST_TITLE_ROWS: usize = 30;

/// What the start of a delimited file shows about the rest.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Header {
    delimiter: u8,
    columns: Vec<String>,
    /// How many rows, the header's among them, come before the data.
    #[serde(skip)]
    pub rows_before_data: usize,
    date_order: Option<DateOrder>,
    decimal: Option<DecimalMark>,
}

impl Header {
    pub fn reader<Input: std::io::Read>(&self, input: Input) -> csv::Reader<Input> {
        reader(self.delimiter, input)
    }

    pub(crate) fn write(&self, row: &ByteRecord) -> Vec<u8> {
        let mut writer = csv::WriterBuilder::new().delimiter(self.delimiter).from_writer(Vec::new());
        // Writing to memory cannot fail.
        let _ = writer.write_byte_record(row);
        writer.into_inner().unwrap_or_default()
    }
}

fn reader<Input: std::io::Read>(delimiter: u8, input: Input) -> csv::Reader<Input> {
    csv::ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(input)
}

fn cells(row: &ByteRecord) -> Vec<String> {
    row.iter().map(|cell| String::from_utf8_lossy(cell).trim().to_owned()).collect()
}

/// The one thing that all of `shown` agree on.
fn unanimous<T: PartialEq>(mut shown: impl Iterator<Item = T>) -> Option<T> {
    shown.next().filter(|first| shown.all(|other| other == *first))
}

impl FlatReader {
    /// The header is the early row that names the most fields, under the delimiter that makes it so.
    pub(crate) fn find_header(&self, start: &[u8]) -> Result<Header, SettingsError> {
        let candidates = DELIMITERS.into_iter().flat_map(|delimiter| {
            let rows = reader(delimiter, start).into_byte_records().map_while(Result::ok).take(MOST_TITLE_ROWS);
            rows.enumerate().map(move |(index, row)| (delimiter, index, cells(&row)))
        });
        let merit = |(_, index, columns): &(u8, usize, Vec<String>)| {
            let named = columns.iter().filter(|column| self.fields_in(column).next().is_some()).count();
            let filled = columns.iter().filter(|column| !column.is_empty()).count();
            std::cmp::Reverse((named, filled, std::cmp::Reverse(*index)))
        };
        let (delimiter, index, columns) = candidates.min_by_key(merit).unwrap_or((b',', 0, Vec::new()));
        if !columns.is_empty() {
            self.check_columns(&columns)?;
        }

        let sample = reader(delimiter, start).into_byte_records().map_while(Result::ok).skip(index + 1);
        let sample: Vec<_> = sample.map(|row| cells(&row)).filter(|row| row.len() == columns.len()).collect();
        let values_of = |is_wanted: fn(Field) -> bool| {
            let wanted: Vec<_> =
                (0..columns.len()).filter(|index| self.fields_in(&columns[*index]).any(is_wanted)).collect();
            sample.iter().flat_map(move |row| wanted.clone().into_iter().map(move |index| row[index].as_str()))
        };
        let date_order = unanimous(values_of(Field::is_time).filter_map(date_order_shown_by));
        let decimal = unanimous(values_of(Field::is_number).filter_map(decimal_mark_shown_by));
        Ok(Header { delimiter, columns, rows_before_data: index + 1, date_order, decimal })
    }

    /// The fields that read a column, by its own name or through the mapping.
    fn fields_in<'a>(&'a self, column: &'a str) -> impl Iterator<Item = Field> + 'a {
        let reads = move |path: &str| {
            let mut names = path.match_indices('.').map(|(dot, _)| &path[..dot]).chain([path]);
            names.any(|name| position(&[(column, ())], name).is_some())
        };
        let mapped = self.mapped.iter().filter(move |mapped| mapped.source == column || mapped.parts().any(reads));
        Field::named(column).into_iter().chain(mapped.map(|mapped| mapped.field))
    }

    fn check_columns(&self, columns: &[String]) -> Result<(), SettingsError> {
        let listed =
            columns.iter().take(40).map(|column| crate::refusal::excerpt(column)).collect::<Vec<_>>().join(", ");
        let named: Vec<_> = columns.iter().map(|column| (column, ())).collect();
        for mapped in self.mapped.iter().filter(|mapped| position(&named, &mapped.source).is_none()) {
            let is_there = |path: &str| {
                path.match_indices('.')
                    .map(|(dot, _)| &path[..dot])
                    .chain([path])
                    .any(|name| position(&named, name).is_some())
            };
            if let Some(absent) = mapped.parts().find(|part| !is_there(part)) {
                let hint = suggestion(absent, columns.iter().map(String::as_str));
                return Err(SettingsError(format!("there is no column `{absent}`{hint}; the columns are {listed}")));
            }
        }
        if !columns.iter().flat_map(|column| self.fields_in(column)).any(super::record::shows_agent_work) {
            return Err(SettingsError(format!(
                "no column gives an id, an outcome, tokens or a cost; the columns are {listed}. \
                 Name them with --map, as in --map success=resolved --map cost_usd=cost"
            )));
        }
        let repeats = |(index, column): &(usize, &String)| {
            self.fields_in(column).next().is_some() && position(&named[..*index], column).is_some()
        };
        match columns.iter().enumerate().find(repeats) {
            Some((_, column)) => Err(SettingsError(format!("two columns are named `{column}`; rename one"))),
            None => Ok(()),
        }
    }

    pub(crate) fn read_delimited(
        &self,
        header: &Header,
        row: &ByteRecord,
        is_terminated: bool,
        receipt: Receipt<'_>,
        out: &mut Decoded,
    ) -> Result<(), Refusal> {
        let not_utf8 = |_| Cause::Malformed.because("the row is not UTF-8; save the file as CSV UTF-8");
        let values = row.iter().map(std::str::from_utf8).collect::<Result<Vec<_>, _>>().map_err(not_utf8)?;
        let is_header = values.iter().map(|value| value.trim_start_matches('\u{feff}').trim()).eq(&header.columns);
        let Some(first) =
            values.iter().map(|value| value.trim()).find(|value| !value.is_empty()).filter(|_| !is_header)
        else {
            return Ok(());
        };
        if ["total", "totals", "grand total", "sum"]
            .iter()
            .any(|word| first.trim_end_matches(':').eq_ignore_ascii_case(word))
            && !header.columns.iter().zip(&values).any(|(column, value)| self.skips(column, value))
        {
            return Err(
                Cause::Unrecognised.because("the row holds totals, which would count everything twice; remove it")
            );
        }
        // Some writers leave out the empty cells at the end of a row, but these are signs of damage.
        let width = header.columns.len();
        let decides_outcome =
            |column: &String| self.fields_in(column).any(|field| matches!(field, Field::Success | Field::Status));
        let is_damaged = !is_terminated
            || values.len() == 1
            || values.iter().any(|value| value.contains('\n'))
            || header.columns.iter().skip(values.len()).any(decides_outcome);
        if !is_terminated && values.last().is_some_and(|value| value.contains('\n')) {
            return Err(Cause::Malformed
                .because("a quote in this row is never closed, so it runs to the end of the file; close it"));
        }
        if (values.len() < width && is_damaged) || values.iter().skip(width).any(|value| !value.trim().is_empty()) {
            return Err(Cause::Malformed.because(format!(
                "the row has {} cells and the header has {width}; look for a stray quote or delimiter, or a line cut short",
                values.len()
            )));
        }

        let stated = Conventions::stated(&self.mapping);
        let conventions = Conventions {
            date_order: stated.date_order.or(header.date_order),
            // Where commas do not part the cells they may mark decimals, so the file or the user must say.
            decimal: self.mapping.decimal.or(header.decimal).or(stated.decimal.filter(|_| header.delimiter != b';')),
            ..stated
        };
        let entries =
            header.columns.iter().zip(values).map(|(column, value)| (Cow::from(column), Cell::Text(value.into())));
        self.read(entries.collect(), conventions, receipt, out)
    }
}
