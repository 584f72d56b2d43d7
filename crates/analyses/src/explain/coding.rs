//! Turns one batch of `tasks.sql` into numbers: each task's observation, and a code for each of its values.

use arrow::array::{Array, AsArray, RecordBatch, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type};
use arrow::error::ArrowError;
use foldhash::HashMap;
use jiter::{Jiter, Peek};
use tracelake_query::ATTRIBUTE_PREFIX;
use tracelake_stats::explain::Observation;
use xxhash_rust::xxh3::xxh3_64;

/// A dimension with more values than this is an id or a measurement, and no way to slice.
pub(super) const MOST_VALUES: usize = 4000;
/// A longer value is text.
const LONGEST_VALUE: usize = 120;
pub(super) const MOST_KEYS: usize = 200;
pub(super) const TRAITS: &str = "traits";
/// Of two that slice alike, the earlier is named.
pub(super) const COLUMNS: [&str; 10] = [
    "release",
    "model",
    "task_type",
    "agent",
    "environment",
    "user_id",
    "service",
    "looped_tools",
    "category",
    "state",
];

/// One dimension of some tasks.
#[derive(Default)]
pub(super) struct Coded {
    /// A value's code is its position plus one, and zero is no value.
    pub(super) values: Vec<String>,
    /// Tasks past the last code have no value.
    pub(super) codes: Vec<u16>,
    positions: HashMap<String, u16>,
    pub(super) is_too_varied: bool,
}

impl Coded {
    /// Zero once there are `most` values.
    pub(super) fn code_of(&mut self, value: &str, most: usize) -> u16 {
        if let Some(code) = self.positions.get(value) {
            return *code;
        }
        if self.values.len() >= most {
            self.is_too_varied = true;
            return 0;
        }
        self.values.push(value.into());
        self.positions.insert(value.into(), self.values.len() as u16);
        self.values.len() as u16
    }

    fn set(&mut self, row: usize, value: &str, most: usize) {
        if self.is_too_varied {
            return;
        }
        let last = self.codes.last().copied().filter(|code| *code > 0 && self.values[usize::from(*code) - 1] == value);
        let code = last.unwrap_or_else(|| self.code_of(value, most));
        self.codes.resize(row, 0);
        self.codes.push(code);
    }
}

pub(super) struct CodedBatch {
    pub(super) observations: Vec<Observation>,
    pub(super) trace_ids: StringArray,
    pub(super) dimensions: Vec<(String, Coded)>,
}

pub(super) fn code(batch: &RecordBatch) -> Result<CodedBatch, ArrowError> {
    let column = |name: &str, data_type: &DataType| cast(batch.column(batch.schema_ref().index_of(name)?), data_type);
    let texts = |name: &str| Ok::<_, ArrowError>(column(name, &DataType::Utf8)?.as_string::<i32>().clone());
    let numbers =
        |name: &str| Ok::<_, ArrowError>(column(name, &DataType::Float64)?.as_primitive::<Float64Type>().clone());
    let (trace_ids, units) = (texts("trace_id")?, texts("unit")?);
    let [sides, weights, xs, ys] = [numbers("is_after")?, numbers("weight")?, numbers("x")?, numbers("y")?];
    let observe = |row: usize| Observation {
        is_after: sides.value(row) > 0.0,
        unit: xxh3_64(units.value(row).as_bytes()),
        key: xxh3_64(trace_ids.value(row).as_bytes()),
        weight: weights.value(row),
        x: xs.value(row),
        y: ys.value(row),
    };
    let observations = (0..batch.num_rows()).map(observe).collect();

    let mut dimensions = Vec::new();
    for name in COLUMNS.into_iter().chain([TRAITS]) {
        let values = texts(name)?;
        let mut coded = Coded::default();
        for row in (0..values.len()).filter(|row| values.is_valid(*row)) {
            coded.set(row, values.value(row), if name == TRAITS { u16::MAX.into() } else { MOST_VALUES });
        }
        dimensions.push((name.to_owned(), coded));
    }
    let mut attributes = Attributes::default();
    for (row, json) in texts("attributes")?.iter().enumerate() {
        // What has been read of an object that is no sound JSON still counts.
        let _ = attributes.read(row, json.unwrap_or("{}"));
    }
    let keys = attributes.keys.into_iter();
    dimensions.extend(keys.map(|(key, coded)| (format!("{ATTRIBUTE_PREFIX}{key}"), coded)));
    Ok(CodedBatch { observations, trace_ids, dimensions })
}

#[derive(Default)]
struct Attributes {
    keys: Vec<(String, Coded)>,
    positions: HashMap<String, usize>,
}

impl Attributes {
    /// Values are read as `->>` reads them, but for lists and objects, which are left out.
    fn read(&mut self, row: usize, json: &str) -> jiter::JiterResult<()> {
        let mut reader = Jiter::new(json.as_bytes());
        let mut next = reader.next_object()?.map(|key| self.position_of(key, 0));
        while let Some(position) = next {
            let kind = reader.peek()?;
            let value = if kind == Peek::String {
                Some(reader.known_str()?)
            } else {
                let start = reader.current_index();
                reader.known_skip(kind)?;
                let is_plain = ![Peek::Null, Peek::Array, Peek::Object].contains(&kind);
                json.get(start..reader.current_index()).filter(|_| is_plain)
            };
            if let Some(((_, coded), value)) = self.keys.get_mut(position).zip(value)
                && (1..=LONGEST_VALUE).contains(&value.len())
            {
                coded.set(row, value, MOST_VALUES);
            }
            next = reader.next_key()?.map(|key| self.position_of(key, position + 1));
        }
        Ok(())
    }

    /// Most objects have their keys in the same order, so `likely` is tried first. Too late a key has no position.
    fn position_of(&mut self, key: &str, likely: usize) -> usize {
        if self.keys.get(likely).is_some_and(|(known, _)| known == key) {
            return likely;
        }
        if let Some(position) = self.positions.get(key) {
            return *position;
        }
        if self.keys.len() == MOST_KEYS {
            return MOST_KEYS;
        }
        self.positions.insert(key.into(), self.keys.len());
        self.keys.push((key.into(), Coded::default()));
        self.keys.len() - 1
    }
}
