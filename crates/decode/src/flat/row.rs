//! A flat record's values, found by field through the user's mapping.

use std::iter::repeat;
use std::sync::atomic::Ordering;

use smallvec::{SmallVec, smallvec};
use tracelake_mask::Labels;
use tracelake_model::{SUCCESS_VALUES, Sample, SpanKind, Status, Text, Time};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128_with_seed};

use super::cell::{Cell, Conventions, Entry};
use super::shape::{Shape, Slot};
use super::{FlatReader, JsonRow, MappedField};
use crate::field::{Field, snake_case};
use crate::parse::{is_missing, parse_bool, parse_kind, parse_sample, parse_status};
use crate::refusal::excerpt;
use crate::text::{JsonObject, MAX_TEXT_BYTES, cut, keep_in};
use crate::{Cause, Refusal, Scale, SettingsError};

/// Each `take` removes a value from those that end up in `attributes`.
pub(super) struct Row<'a> {
    entries: Vec<Entry<'a>>,
    shape: &'a Shape,
    is_taken: SmallVec<[bool; 32]>,
    slots: [Slot; Field::COUNT],
    /// Values that the mapping made: constants, nested members, and columns to be joined.
    made: Vec<Vec<Cell<'a>>>,
    conventions: Conventions,
    /// A hash of the values as they were understood, whatever their order or spelling. Kept only if an id is missing.
    content: Option<u128>,
    pub(super) has_cut_text: bool,
}

impl<'a> Row<'a> {
    pub(super) fn new(
        reader: &'a FlatReader,
        entries: Vec<Entry<'a>>,
        shape: &'a Shape,
        conventions: Conventions,
    ) -> Self {
        let mut row = Self {
            is_taken: smallvec![false; entries.len()],
            entries,
            shape,
            slots: shape.slots,
            made: Vec::new(),
            conventions,
            content: None,
            has_cut_text: false,
        };
        // A `kind` or `status` column that is mapped to another field does not mean what ours do.
        for field in [Field::Kind, Field::Status] {
            if reader.mapped.iter().any(|mapped| mapped.parts().any(|part| Field::named(part) == Some(field))) {
                row.slots[field as usize] = Slot::Empty;
            }
        }
        for mapped in &reader.mapped {
            row.slots[mapped.field as usize] = row.resolve(mapped);
        }
        for (field, values) in &reader.translations {
            if let [cell] = row.cells(*field)
                && let Some(value) = values.get(cell.text().trim())
            {
                row.discard(*field);
                row.slots[*field as usize] = Slot::Made(row.made.len() as u32);
                row.made.push(vec![Cell::Text(value.into())]);
            }
        }
        for (field, value) in &reader.constants {
            row.slots[*field as usize] = Slot::Constant(row.made.len() as u32);
            row.made.push(vec![Cell::Text(value.into())]);
        }
        let is_absent = |id| row.cells(id).iter().all(|cell| is_missing(cell.text()));
        if is_absent(Field::TraceId) || is_absent(Field::SpanId) {
            row.content = Some(0);
        }
        row
    }

    fn resolve(&mut self, mapped: &MappedField) -> Slot {
        let slot = if let Some(index) = position_in(&self.entries, Some(self.shape), &mapped.source) {
            Slot::Entry(index as u32)
        } else {
            let cells: Vec<_> = mapped.parts().map(|path| find(&self.entries, Some(self.shape), path)).collect();
            if cells.iter().all(Option::is_some) {
                mapped.was_found.store(true, Ordering::Relaxed);
            }
            self.made.push(cells.into_iter().map(|cell| cell.unwrap_or(Cell::Missing)).collect());
            return Slot::Made(self.made.len() as u32 - 1);
        };
        mapped.was_found.store(true, Ordering::Relaxed);
        slot
    }

    fn cells(&self, field: Field) -> &[Cell<'a>] {
        match self.slots[field as usize] {
            Slot::Empty => &[],
            Slot::Entry(index) => std::slice::from_ref(&self.entries[index as usize].1),
            Slot::Made(index) | Slot::Constant(index) => &self.made[index as usize],
        }
    }

    /// True even if its value is blank.
    #[inline]
    pub(super) fn names(&self, field: Field) -> bool {
        !matches!(self.slots[field as usize], Slot::Empty)
    }

    pub(super) fn has(&self, field: Field) -> bool {
        self.cells(field).iter().any(|cell| cell.text().chars().any(|letter| !letter.is_whitespace()))
    }

    /// Whether the record itself, and not just a `--set`, has the field.
    pub(super) fn brings(&self, field: Field) -> bool {
        !matches!(self.slots[field as usize], Slot::Constant(_)) && self.has(field)
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = &str> {
        self.entries.iter().map(|(key, _)| &**key)
    }

    pub(super) fn is_score(&self) -> bool {
        self.cells(Field::Kind).first().is_some_and(|kind| kind.text().trim().eq_ignore_ascii_case("score"))
    }

    pub(super) fn discard(&mut self, field: Field) {
        if let Slot::Entry(index) = self.slots[field as usize] {
            self.is_taken[index as usize] = true;
        }
    }

    fn note(&mut self, name: &str, value: &[u8]) {
        if let Some(content) = &mut self.content {
            *content = content.wrapping_add(xxh3_128_with_seed(value, xxh3_64(name.as_bytes())));
        }
    }

    #[inline(always)]
    pub(super) fn take_text(&mut self, field: Field) -> Option<Text> {
        let mut text = None;
        self.take_text_into(field, &mut text);
        text
    }

    #[inline(always)]
    pub(super) fn take_text_into(&mut self, field: Field, column: &mut Option<Text>) {
        if let Slot::Entry(index) = self.slots[field as usize]
            && let (Cell::Text(text), None) = (&self.entries[index as usize].1, self.content)
            && is_plain(text)
            && text.len() <= MAX_TEXT_BYTES
        {
            self.is_taken[index as usize] = true;
            return keep_in(column, text);
        }
        *column = self.take_any_text(field);
    }

    fn take_any_text(&mut self, field: Field) -> Option<Text> {
        self.discard(field);
        let text: Text = match self.cells(field) {
            _ if !self.has(field) => return None,
            [cell] if matches!(field, Field::Input | Field::Output | Field::Comment) => cell.text().into(),
            [Cell::Text(text)] if text.len() < 8 && ["NULL", "null", "\\N"].contains(&text.trim()) => return None,
            // Programs write their own word for "nothing" here, which would name a parent or fail a task.
            [cell]
                if matches!(field, Field::TraceId | Field::SpanId | Field::ParentSpanId) && is_missing(cell.text()) =>
            {
                return None;
            }
            [cell]
                if field == Field::ErrorType
                    && (is_missing(cell.text()) || cell.text().eq_ignore_ascii_case("false")) =>
            {
                return None;
            }
            [cell] => cell.text().trim().into(),
            cells => {
                let escaped = cells.iter().map(|cell| cell.text().trim().replace('\\', "\\\\").replace('|', "\\|"));
                escaped.collect::<Vec<_>>().join("|").into()
            }
        };
        self.note(field.name(), text.as_bytes());
        self.has_cut_text |= text.len() > MAX_TEXT_BYTES;
        Some(if text.len() > MAX_TEXT_BYTES { cut(&text).into() } else { text })
    }

    /// Reads the field's columns, joining several with `join`.
    fn take<T: std::fmt::Debug>(
        &mut self,
        field: Field,
        read: impl Fn(&Cell<'_>, Conventions) -> Result<T, Refusal>,
        join: impl Fn(T, T) -> T,
    ) -> Result<Option<T>, Refusal> {
        if !self.names(field) {
            return Ok(None);
        }
        self.discard(field);
        let mut result = None;
        for cell in self.cells(field) {
            let value = match read(cell, self.conventions) {
                Ok(value) => value,
                Err(_) if is_missing(cell.text()) => continue,
                Err(refusal) => return Err(about(field, cell.text(), &refusal)),
            };
            result = Some(match result {
                Some(so_far) => join(so_far, value),
                None => value,
            });
        }
        if let Some(value) = result.as_ref().filter(|_| self.content.is_some()) {
            self.note(field.name(), format!("{value:?}").as_bytes());
        }
        Ok(result)
    }

    fn take_word<T: std::fmt::Debug>(
        &mut self,
        field: Field,
        parse: fn(&str) -> Option<T>,
        complaint: &str,
    ) -> Result<Option<T>, Refusal> {
        self.take(
            field,
            |cell, _| parse(cell.text()).ok_or_else(|| Cause::BadValue.because(complaint)),
            |first, _| first,
        )
    }

    pub(super) fn take_count(&mut self, field: Field) -> Result<Option<i64>, Refusal> {
        self.take(field, |cell, conventions| cell.count(conventions), |a, b| a + b)
    }

    pub(super) fn take_amount(&mut self, field: Field) -> Result<Option<f64>, Refusal> {
        let read = |cell: &Cell<'_>, conventions| match cell.number(conventions)? {
            amount if (0.0..1e12).contains(&amount) => Ok(amount),
            _ => Err(Cause::BadValue.because("is not a number from 0 to a trillion")),
        };
        self.take(field, read, |a, b| a + b)
    }

    /// Leaves the value in `attributes`, so that an id which derives from the row stays what it was.
    pub(super) fn peek_amount(&self, field: Field) -> Option<f64> {
        self.cells(field).first()?.number(self.conventions).ok().filter(|amount| (0.0..1e12).contains(amount))
    }

    pub(super) fn take_sample(&mut self) -> Result<Option<Sample>, Refusal> {
        self.take_word(
            Field::Sample,
            parse_sample,
            "is not random or chosen; to leave the column unread, pass --map sample=",
        )
    }

    pub(super) fn take_score_value(&mut self) -> Result<Option<f64>, Refusal> {
        let read = |cell: &Cell<'_>, conventions| {
            cell.number(conventions).or_else(|refusal| parse_bool(cell.text()).map(f64::from).ok_or(refusal))
        };
        self.take(Field::Value, read, |a, b| a + b)
    }

    /// A date and a time of day may be in two columns.
    pub(super) fn take_time(&mut self, field: Field) -> Result<Option<Time>, Refusal> {
        if let Slot::Made(index) = self.slots[field as usize] {
            let cells = &mut self.made[index as usize];
            *cells = vec![Cell::Text(cells.iter().map(Cell::text).collect::<Vec<_>>().join(" ").into())];
        }
        self.take(field, |cell, conventions| cell.time(conventions), |first, _| first)
    }

    pub(super) fn take_success(&mut self) -> Result<Option<bool>, Refusal> {
        self.take_word(
            Field::Success,
            parse_bool,
            "is neither true nor false; state its scale, as with --scale 1..5, or send a graded outcome as a score",
        )
    }

    /// The upper half of the scale is a success, as it is for a score.
    pub(super) fn take_graded_success(&mut self, scale: Scale) -> Result<Option<bool>, Refusal> {
        let read = |cell: &Cell<'_>, conventions| match cell.number(conventions).map(|value| scale.share_of(value)) {
            Ok(share) if SUCCESS_VALUES.contains(&share) => Ok(share >= 0.5),
            Ok(_) => Err(Cause::BadValue.because("is outside the scale; mend one of them")),
            Err(refusal) => parse_bool(cell.text()).ok_or(refusal),
        };
        self.take(Field::Success, read, |first, _| first)
    }

    pub(super) fn take_status(&mut self) -> Result<Option<Status>, Refusal> {
        self.take_word(
            Field::Status,
            parse_status,
            "is not ok, error or unset; to leave the column unread, pass --map status=",
        )
    }

    pub(super) fn take_kind(&mut self) -> Result<Option<SpanKind>, Refusal> {
        self.take_word(
            Field::Kind,
            parse_kind,
            "is not agent, llm, embedding, tool, other or score; to leave the column unread, pass --map kind=",
        )
    }

    /// Lets a value that was taken be kept in `attributes` too.
    pub(super) fn put_back(&mut self, field: Field) {
        if let Slot::Entry(index) = self.slots[field as usize] {
            self.is_taken[index as usize] = false;
        }
    }

    /// Everything not taken, with the members of an `attributes` object, as JSON.
    pub(super) fn take_rest(&mut self, only_labels: Option<&Labels>) -> Option<Text> {
        if self.slots[Field::Attributes as usize] == Slot::Empty && self.is_taken.iter().all(|is_taken| *is_taken) {
            return None;
        }
        let nested = self.cells(Field::Attributes).first().cloned().unwrap_or(Cell::Missing);
        let nested = (!nested.text().is_empty()).then(|| JsonRow::parse(nested.text().as_bytes()).ok()).flatten();
        if nested.is_some() {
            self.discard(Field::Attributes);
        }
        let entries = std::mem::take(&mut self.entries);
        let is_taken = std::mem::take(&mut self.is_taken);
        let shape = self.shape;
        let rest =
            entries.iter().zip(0..).filter(|(_, index)| !is_taken[*index]).map(|(entry, index)| (entry, Some(index)));
        let mut object = JsonObject::default();
        for ((key, cell), index) in nested.iter().flat_map(|nested| &nested.0).zip(repeat(None)).chain(rest) {
            let text = cell.text();
            if text.is_empty() {
                continue;
            }
            if self.content.is_some() {
                self.note(
                    &index.map_or_else(|| snake_case(key), |index| shape.names()[index].clone()),
                    text.trim().as_bytes(),
                );
            }
            if only_labels.is_none_or(|labels| is_label(labels, key, cell)) {
                self.has_cut_text |= text.len() > MAX_TEXT_BYTES;
                match cell {
                    Cell::Json(json) if json.len() <= MAX_TEXT_BYTES => object.insert_json(key, json),
                    _ => object.insert(key, &cut(text)),
                }
            }
        }
        object.finish()
    }

    pub(super) fn content(&self) -> u128 {
        self.content.unwrap_or_default()
    }

    /// A bad `--set` would refuse every row, so it is caught before any is read.
    pub(super) fn check_constants(mut self) -> Result<(), SettingsError> {
        let mut check = || {
            for field in Field::ALL.iter().copied() {
                match field {
                    Field::Kind if !self.is_score() => drop(self.take_kind()?),
                    Field::Status => drop(self.take_status()?),
                    Field::Success => drop(self.take_success()?),
                    Field::Sample => drop(self.take_sample()?),
                    Field::Value => drop(self.take_score_value()?),
                    _ if field.is_time() => drop(self.take_time(field)?),
                    _ if field.is_number() => drop(self.take_amount(field)?),
                    _ => {}
                }
            }
            Ok(())
        };
        check().map_err(|refusal: Refusal| SettingsError(format!("a value to set is wrong: {}", refusal.reason)))
    }
}

/// True of most values: they need no trimming, and cannot be a word for "nothing".
#[inline]
fn is_plain(text: &str) -> bool {
    let [first, .., last] = text.as_bytes() else { return false };
    let could_be_nothing = text.len() <= 8 && (!first.is_ascii_alphanumeric() || b"nNfF".contains(first));
    first.is_ascii_graphic() && last.is_ascii_graphic() && !could_be_nothing
}

fn about(field: Field, value: &str, refusal: &Refusal) -> Refusal {
    refusal.cause.because(format!("{} {} {}", field.name(), excerpt(value), refusal.reason))
}

fn is_label(labels: &Labels, key: &str, cell: &Cell<'_>) -> bool {
    match cell {
        Cell::Json(json) => serde_json::from_str(json).is_ok_and(|value| labels.allow_value(key, &value)),
        Cell::Text(text) => parse_bool(text).is_some() || labels.allow_value(key, &text.as_ref().into()),
        Cell::Missing => true,
    }
}

pub(super) fn position<Key: AsRef<str>, Value>(entries: &[(Key, Value)], name: &str) -> Option<usize> {
    position_in(entries, None, name)
}

/// `shape` is that of the entries, where it is known.
fn position_in<Key: AsRef<str>, Value>(entries: &[(Key, Value)], shape: Option<&Shape>, name: &str) -> Option<usize> {
    let exactly = entries.iter().position(|(key, _)| key.as_ref() == name);
    let loosely = || {
        let name = Some(snake_case(name)).filter(|name| !name.is_empty())?;
        match shape {
            Some(shape) => shape.names().iter().position(|known| *known == name),
            None => entries.iter().position(|(key, _)| snake_case(key.as_ref()) == name),
        }
    };
    exactly.or_else(|| if name.contains(['+', ',']) { None } else { loosely() })
}

/// Follows a dotted path through objects and arrays. Keys may hold dots themselves.
pub(super) fn find<'a>(entries: &[Entry<'a>], shape: Option<&Shape>, path: &str) -> Option<Cell<'a>> {
    if let Some(index) = position_in(entries, shape, path) {
        return Some(entries[index].1.clone());
    }
    path.match_indices('.').find_map(|(dot, _)| {
        let json = &entries[position_in(entries, shape, &path[..dot])?].1;
        let rest = &path[dot + 1..];
        match json {
            Cell::Json(json) => find(&JsonRow::parse_container(json)?.0, None, rest),
            // JSON inside a string or a CSV cell.
            Cell::Text(json) => {
                Some(Cell::Text(find(&JsonRow::parse_container(json)?.0, None, rest)?.text().to_owned().into()))
            }
            Cell::Missing => None,
        }
    })
}
