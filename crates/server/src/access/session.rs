//! A browser's session lives in its cookie. The lake notes only those that were ended early.

use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio::sync::Mutex;
use tracelake_model::Time;
use tracelake_store::Lake;

const FOLDER: &str = "ended-sessions";
/// Another replica learns of an ending within this time.
const READING_INTERVAL: Duration = Duration::from_secs(5);

#[derive(Serialize, Deserialize)]
pub(super) struct Session {
    pub(super) id: String,
    pub(super) name: String,
    pub(super) origin: Origin,
    pub(super) began: Time,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Origin {
    /// A keyed hash of the token. Every port of a host sees its cookies, so it is not the token itself.
    Token(String),
    Groups(Vec<String>),
}

impl Session {
    pub(super) fn new(name: &str, origin: Origin, now: Time) -> Self {
        Self { id: uuid::Uuid::new_v4().to_string(), name: name.into(), origin, began: now }
    }
}

/// Each is an empty note, whose name has its time and a hash of a session's id or of a holder's name.
pub(super) struct Endings {
    lake: Lake,
    last_read: Mutex<Option<(Time, Vec<Ending>)>>,
}

struct Ending {
    note: String,
    time: Time,
    hash: String,
}

fn hash_of(id_or_name: &str) -> String {
    hex::encode(Sha256::digest(id_or_name))
}

impl Endings {
    pub(super) fn new(lake: &Lake) -> Self {
        Self { lake: lake.clone(), last_read: Mutex::default() }
    }

    async fn read(&self) -> Result<Vec<Ending>> {
        let parse = |(note, _): (String, u64)| {
            let (time, hash) = note.strip_prefix(FOLDER)?.strip_prefix('/')?.split_once('-')?;
            Some(Ending { time: Time(time.parse().ok()?), hash: hash.into(), note })
        };
        Ok(self.lake.notes.sizes_in(FOLDER).await?.into_iter().filter_map(parse).collect())
    }

    /// While the store is out, it goes by what it last read, so that the dashboard can still say what is wrong.
    pub(super) async fn include(&self, session: &Session) -> bool {
        let mut last_read = self.last_read.lock().await;
        let now = self.lake.now();
        if last_read.as_ref().is_none_or(|(time, _)| !(*time..time.plus(READING_INTERVAL)).contains(&now)) {
            let endings = self.read().await.ok().or(last_read.take().map(|(_, endings)| endings));
            *last_read = endings.map(|endings| (self.lake.now(), endings));
        }
        let hashes = [hash_of(&session.id), hash_of(&session.name)];
        let ends_it =
            |ending: &Ending| ending.hash == hashes[0] || (ending.hash == hashes[1] && ending.time >= session.began);
        last_read.as_ref().is_none_or(|(_, endings)| endings.iter().any(ends_it))
    }

    /// Endings that are older than any session are deleted meanwhile.
    pub(super) async fn add(&self, id_or_name: &str, lifetime: Duration) -> Result<()> {
        let now = self.lake.now();
        self.lake.notes.write(&format!("{FOLDER}/{}-{}", now.0, hash_of(id_or_name)), &()).await?;
        *self.last_read.lock().await = None;
        for ending in self.read().await?.iter().filter(|ending| ending.time.plus(lifetime) < now) {
            self.lake.notes.delete(&ending.note).await?;
        }
        Ok(())
    }
}
