//! How each file has been loaded, so that loading it in another way can take the first way's rows back.

use serde::{Deserialize, Serialize};
use tracelake_decode::Mapping;
use tracelake_store::Lake;

use super::Input;
use crate::error::Result;

const FOLDER: &str = "loads";

/// One way in which a file's rows are in the lake.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Reading {
    /// `None` where the lake did not note it.
    pub(super) name: Option<String>,
    pub(super) mapping: Mapping,
    pub(super) series: u32,
}

/// The first release noted only the last mapping.
#[derive(Deserialize)]
#[serde(untagged)]
enum Note {
    Readings(Vec<Reading>),
    Mapping(Mapping),
}

/// A stream has none.
pub(super) async fn readings_of(lake: &Lake, input: &Input) -> Result<Vec<Reading>> {
    let Some(fingerprint) = input.fingerprint() else { return Ok(Vec::new()) };
    Ok(match lake.notes.read(&format!("{FOLDER}/{fingerprint}")).await? {
        Some(Note::Readings(readings)) => readings,
        Some(Note::Mapping(mapping)) => vec![Reading { name: None, mapping, series: 0 }],
        None => Vec::new(),
    })
}

pub(super) async fn save(lake: &Lake, input: &Input, readings: &[Reading]) -> Result<()> {
    if let Some(fingerprint) = input.fingerprint() {
        lake.notes.write(&format!("{FOLDER}/{fingerprint}"), &readings).await?;
    }
    Ok(())
}

impl Reading {
    /// Two trials may give files with the same bytes. They are told apart by their names and by what `--set` gave them.
    pub(super) fn is_replaced_by(&self, name: &str, mapping: &Mapping) -> bool {
        let differs = |(field, value): (&String, &String)| mapping.set.get(field).is_some_and(|now| now != value);
        let is_another_trial = self.name.as_deref() != Some(name) && self.mapping.set.iter().any(differs);
        self.mapping != *mapping && !is_another_trial
    }
}
