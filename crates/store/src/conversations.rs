//! A note for each conversation of a coding agent, which says in what trace each of its prompts is stored.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use tracelake_model::{Account, Text, Time};
use xxhash_rust::xxh3::xxh3_128;

use crate::error::Result;
use crate::lake::Lake;
use crate::objects::{delete_all, list};

const FOLDER: &str = "conversations";

/// One account of one prompt.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Prompt {
    pub account: Account,
    /// The trace that this account calls it.
    pub own_id: String,
    /// The trace that it is stored in, which is that of the account which came first.
    pub trace_id: String,
    pub start: Time,
    pub end: Time,
}

fn name_of(session: &str) -> String {
    format!("{FOLDER}/{:032x}", xxh3_128(session.as_bytes()))
}

pub async fn read(lake: &Lake, session: &str) -> Result<Vec<Prompt>> {
    Ok(lake.exactly().notes.read(&name_of(session)).await?.unwrap_or_default())
}

pub async fn write(lake: &Lake, session: &str, prompts: &[Prompt]) -> Result<()> {
    let name = name_of(session);
    if prompts.is_empty() { lake.notes.delete(&name).await } else { lake.notes.write(&name, &prompts).await }
}

/// Changes the notes of those of the sessions that have one.
pub async fn edit(lake: &Lake, sessions: &BTreeSet<Text>, change: impl Fn(&mut Vec<Prompt>)) -> Result<()> {
    let noted: BTreeSet<String> = lake.notes.sizes_in(FOLDER).await?.into_iter().map(|(name, _)| name).collect();
    for session in sessions.iter().filter(|session| noted.contains(&name_of(session))) {
        let mut prompts = read(lake, session).await?;
        change(&mut prompts);
        write(lake, session, &prompts).await?;
    }
    Ok(())
}

/// Deletes the notes that were last written before the cutoff.
pub async fn expire(lake: &Lake, cutoff: Time) -> Result<()> {
    let notes = list(&lake.notes.store, FOLDER).await?;
    let old = notes.into_iter().filter(|note| Time(note.last_modified.timestamp_micros()) < cutoff);
    delete_all(&lake.notes.store, old.map(|note| note.location).collect()).await.map(drop)
}
