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
    /// The file's whole path, where that is known.
    pub(super) place: Option<String>,
    pub(super) mapping: Mapping,
    /// `None` for a load of the first release, which put every file in the first series.
    pub(super) series: Option<u32>,
}

/// The first release noted only the last mapping.
#[derive(Deserialize)]
#[serde(untagged)]
enum Note {
    Readings(Vec<Reading>),
    Mapping(Mapping),
}

/// The note of how large the file at a place was when it was last loaded.
fn size_note(place: &str) -> String {
    format!("{FOLDER}/size-at-{:016x}", xxhash_rust::xxh3::xxh3_64(place.as_bytes()))
}

/// Those of the same bytes, or else of what the file held before it grew.
pub(super) async fn readings_of(lake: &Lake, input: &Input) -> Result<Vec<Reading>> {
    let Some(size) = input.size().filter(|size| *size > 0) else { return Ok(Vec::new()) };
    let readings = readings_up_to(lake, input, size).await?;
    if readings.is_empty()
        && let Some(place) = input.place()
        && let Some(earlier) = lake.notes.read::<u64>(&size_note(&place)).await?.filter(|earlier| *earlier < size)
    {
        return readings_up_to(lake, input, earlier).await;
    }
    Ok(readings)
}

async fn readings_up_to(lake: &Lake, input: &Input, size: u64) -> Result<Vec<Reading>> {
    let Some(fingerprint) = input.fingerprint(size) else { return Ok(Vec::new()) };
    Ok(match lake.notes.read(&format!("{FOLDER}/{fingerprint}")).await? {
        Some(Note::Readings(readings)) => readings,
        Some(Note::Mapping(mapping)) => vec![Reading { place: None, mapping, series: None }],
        None => Vec::new(),
    })
}

pub(super) async fn save(lake: &Lake, input: &Input, readings: &[Reading]) -> Result<()> {
    let Some(size) = input.size().filter(|size| *size > 0) else { return Ok(()) };
    if let Some(fingerprint) = input.fingerprint(size) {
        lake.notes.write(&format!("{FOLDER}/{fingerprint}"), &readings).await?;
    }
    if let Some(place) = input.place() {
        lake.notes.write(&size_note(&place), &size).await?;
    }
    Ok(())
}

impl Reading {
    /// Two trials may give files with the same bytes. They are told apart by their places and by what `--set` gave them.
    pub(super) fn is_replaced_by(&self, input: &Input, mapping: &Mapping) -> bool {
        let differs = |(field, value): (&String, &String)| mapping.set.get(field).is_some_and(|now| now != value);
        let is_another_trial =
            (self.place.is_none() || self.place != input.place()) && self.mapping.set.iter().any(differs);
        self.mapping != *mapping && !is_another_trial
    }
}
