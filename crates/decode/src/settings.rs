use std::collections::BTreeMap;

use chrono_tz::Tz;
use serde::{Deserialize, Serialize};
use tracelake_mask::{Labels, Masker};

use crate::Scale;

/// What applies to every record, wherever it comes from.
#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// Whether prompts, replies, and tools' arguments and results are stored.
    pub keep_text: bool,
    /// Further attributes that hold no text, and so are stored even if that is not.
    pub keep_attributes: Labels,
    pub mask: Masker,
    /// For a column, the OTLP attributes that fill it ahead of every built-in name.
    pub attributes: BTreeMap<String, Vec<String>>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            keep_text: true,
            keep_attributes: Labels::default(),
            mask: Masker::default(),
            attributes: BTreeMap::new(),
        }
    }
}

impl Settings {
    /// The attributes that are stored, if not all are.
    pub(crate) fn only_labels(&self) -> Option<Labels> {
        (!self.keep_text).then(|| self.keep_attributes.clone())
    }
}

/// How to read the flat records of one file or topic.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Mapping {
    /// For a field, the column that holds it: a name, a dotted path, or several joined by `+`.
    pub map: BTreeMap<String, String>,
    /// For a field, the value that every record gets.
    pub set: BTreeMap<String, String>,
    /// For a field, what to read in place of some of its values.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub translate: BTreeMap<String, BTreeMap<String, String>>,
    /// For a column, the values of the rows that are left out.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub skip: BTreeMap<String, Vec<String>>,
    /// Whether reasoning tokens are counted inside the output tokens. Unset, the source's own numbers decide.
    pub reasoning: Option<Counted>,
    /// Whether cache reads and writes are counted inside the input tokens. Unset, the source's own numbers decide.
    pub cache: Option<Counted>,
    /// The zone of times that name none; UTC if unset.
    pub timezone: Option<Tz>,
    pub date_order: Option<DateOrder>,
    pub decimal: Option<DecimalMark>,
    /// The scale of its `success` scores; 0 to 1 if unset.
    pub scale: Option<Scale>,
}

impl Mapping {
    /// This mapping, with whatever `overrides` says taking its place.
    pub fn overridden_by(mut self, overrides: &Self) -> Self {
        self.set.retain(|field, _| !overrides.map.contains_key(field));
        self.map.extend(overrides.map.clone());
        self.set.extend(overrides.set.clone());
        for (field, values) in &overrides.translate {
            self.translate.entry(field.clone()).or_default().extend(values.clone());
        }
        self.skip.extend(overrides.skip.clone());
        Self {
            reasoning: overrides.reasoning.or(self.reasoning),
            cache: overrides.cache.or(self.cache),
            timezone: overrides.timezone.or(self.timezone),
            date_order: overrides.date_order.or(self.date_order),
            decimal: overrides.decimal.or(self.decimal),
            scale: overrides.scale.or(self.scale),
            ..self
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Counted {
    Inside,
    Outside,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DateOrder {
    Dmy,
    Mdy,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DecimalMark {
    Point,
    Comma,
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct SettingsError(pub(crate) String);
