//! Flat records: JSON objects and CSV rows keyed by the columns of `spans`.

mod cell;
mod delimited;
mod habits;
mod json;
mod record;
mod row;
mod shape;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, RwLock};

use foldhash::HashMap;
use tracelake_mask::Labels;

pub use delimited::Header;
pub use habits::Habits;
pub(crate) use json::{JsonRow, RowError};
pub(crate) use shape::Shapes;

use self::cell::Conventions;
use self::row::Row;
use self::shape::Shape;
use crate::field::Field;
use crate::{Decoded, Mapping, Receipt, Refusal, SettingsError};

pub(crate) struct FlatReader {
    mapping: Mapping,
    mapped: Vec<MappedField>,
    constants: Vec<(Field, String)>,
    translations: Vec<(Field, BTreeMap<String, String>)>,
    /// `None` if text is kept.
    only_labels: Option<Labels>,
    /// How often each row without ids has been seen. Identical rows are interchangeable, so threads may take any turn.
    occurrences: Mutex<HashMap<u128, u32>>,
    has_read_a_row: AtomicBool,
    pub(crate) habits: RwLock<Habits>,
    pub(crate) series: u32,
}

struct MappedField {
    field: Field,
    /// As the user wrote it; empty to leave the field unread.
    source: String,
    was_found: AtomicBool,
}

impl MappedField {
    fn parts(&self) -> impl Iterator<Item = &str> {
        self.source.split(['+', ',']).map(str::trim).filter(|part| !part.is_empty())
    }
}

impl FlatReader {
    pub(crate) fn new(mapping: &Mapping, only_labels: Option<Labels>) -> Result<Self, SettingsError> {
        let mapped = mapping.map.iter().map(|(name, source)| {
            Ok(MappedField {
                field: Field::from_setting(name)?,
                source: source.clone(),
                was_found: source.is_empty().into(),
            })
        });
        let constants = mapping.set.iter().map(|(name, value)| Ok((Field::from_setting(name)?, value.clone())));
        let translations =
            mapping.translate.iter().map(|(name, values)| Ok((Field::from_setting(name)?, values.clone())));
        let reader = Self {
            translations: translations.collect::<Result<_, _>>()?,
            mapping: mapping.clone(),
            mapped: mapped.collect::<Result<_, _>>()?,
            constants: constants.collect::<Result<_, _>>()?,
            only_labels,
            occurrences: Mutex::default(),
            has_read_a_row: false.into(),
            habits: RwLock::default(),
            series: 0,
        };
        Row::new(&reader, Vec::new(), &Shape::of(&[]), Conventions::stated(mapping)).check_constants()?;
        Ok(reader)
    }

    /// Whether the user has said which columns hold what.
    pub(crate) fn is_mapped(&self) -> bool {
        !self.mapped.is_empty()
    }

    pub(crate) fn read_json(&self, row: JsonRow<'_>, receipt: Receipt<'_>, out: &mut Decoded) -> Result<(), Refusal> {
        self.read(row.0, Conventions::stated(&self.mapping), receipt, out)
    }

    fn skips(&self, column: &str, value: &str) -> bool {
        self.mapping.skip.get(column).is_some_and(|skipped| skipped.iter().any(|each| each == value.trim()))
    }

    fn read(
        &self,
        entries: Vec<cell::Entry<'_>>,
        conventions: Conventions,
        receipt: Receipt<'_>,
        out: &mut Decoded,
    ) -> Result<(), Refusal> {
        let mut shapes = std::mem::take(&mut out.shapes);
        let shape = shapes.of(&entries);
        let is_skipped = |column: &String| {
            row::find(&entries, Some(shape), column).is_some_and(|cell| self.skips(column, cell.text()))
        };
        let result = if self.mapping.skip.keys().any(is_skipped) {
            out.skipped_rows += 1;
            Ok(())
        } else {
            if !self.has_read_a_row.load(Ordering::Relaxed) {
                self.has_read_a_row.store(true, Ordering::Relaxed);
            }
            record::read(self, &mut Row::new(self, entries, shape, conventions), receipt, out)
        };
        out.shapes = shapes;
        result
    }

    pub(crate) fn check_mapping_was_used(&self) -> Result<(), SettingsError> {
        match self.mapped.iter().find(|mapped| !mapped.was_found.load(Ordering::Relaxed)) {
            Some(MappedField { field, source, .. }) if self.has_read_a_row.load(Ordering::Relaxed) => {
                Err(SettingsError(format!(
                    "no record has `{source}`, which is mapped to {}; check its spelling",
                    field.name()
                )))
            }
            _ => Ok(()),
        }
    }

    fn next_occurrence(&self, content: u128) -> u32 {
        let mut occurrences = self.occurrences.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        let count = occurrences.entry(content).or_default();
        *count += 1;
        *count
    }
}
