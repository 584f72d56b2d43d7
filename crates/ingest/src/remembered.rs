//! A topic, or the route for records, has no end to be read up to. What its rows show of how it counts is kept in the lake.

use parking_lot::Mutex;
use tracelake_decode::{Decoder, Habits};
use tracelake_store::{Lake, Result};

pub(crate) struct Remembered {
    source: String,
    shown: Mutex<Habits>,
    /// What the lake was last seen to hold; `None` before the first look.
    stored: Mutex<Option<Habits>>,
}

impl Remembered {
    pub(crate) fn new(source: String) -> Self {
        Self { source, shown: Mutex::default(), stored: Mutex::default() }
    }

    pub(crate) fn teach(&self, decoder: &Decoder) {
        decoder.adopt(&self.shown.lock());
    }

    /// Gives true if what the decoder has read since it was taught must be read again.
    pub(crate) fn learn_from(&self, decoder: &Decoder) -> bool {
        let habits = decoder.habits();
        self.shown.lock().add(&habits);
        habits.has_misread()
    }

    /// Asks the store only the first time, and when there is something new to keep.
    pub(crate) async fn share_with(&self, lake: &Lake) -> Result<()> {
        let known = self.shown.lock().clone();
        if self.stored.lock().as_ref() == Some(&known) {
            return Ok(());
        }
        let note = format!("habits/{}", self.source);
        let stored: Habits = lake.notes.read(&note).await?.unwrap_or_default();
        let mut all = stored.clone();
        all.add(&known);
        if all != stored {
            tracing::warn!(
                source = self.source,
                "its records count cached or reasoning tokens outside their input or output, and are read so from now on; to overrule that, set `cache` and `reasoning` in its mapping"
            );
            lake.notes.write(&note, &all).await?;
        }
        self.shown.lock().add(&all);
        *self.stored.lock() = Some(all);
        Ok(())
    }
}
