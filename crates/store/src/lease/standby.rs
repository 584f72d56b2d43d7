use tracelake_model::Time;

use super::{Duty, HELPER, Lease, RENEWAL_INTERVAL, TERM, Term};
use crate::clock::Cadence;
use crate::error::Result;
use crate::lake::Lake;
use crate::shard::Shards;

/// A process that waits for a lease, and may help its holder meanwhile.
pub struct Standby {
    lake: Lake,
    duty: Duty,
    /// That of the note in which it offers to help.
    name: String,
    would_help: bool,
    has_offered: bool,
    shards: Shards,
    /// When it looks again at a busy lake, and when the term that it last saw runs out.
    next_look: Option<(Cadence, Time)>,
}

impl Standby {
    pub fn new(lake: &Lake, duty: Duty) -> Self {
        let name = format!("{HELPER}{}", uuid::Uuid::new_v4().simple());
        Self {
            lake: lake.exactly(),
            duty,
            name,
            would_help: false,
            has_offered: false,
            shards: Shards::NONE,
            next_look: None,
        }
    }

    /// A new one makes no offer until this says so.
    pub async fn offer_help(&mut self, would_help: bool) -> Result<()> {
        self.would_help = would_help;
        if self.has_offered && !would_help { self.withdraw().await } else { Ok(()) }
    }

    /// Takes the lease if it is free. It may be called often: in a quiet lake it asks nothing until the term can be over.
    pub async fn try_acquire(&mut self) -> Result<Option<Lease>> {
        let now = self.lake.now();
        let is_due = |(cadence, end): (Cadence, Time)| now >= end || (cadence.is_due(now) && !self.lake.is_quiet());
        if !self.next_look.is_none_or(is_due) {
            return Ok(None);
        }
        self.shards = Shards::NONE;
        let Some(term) = self.duty.present_term(&self.lake).await? else {
            self.withdraw().await?;
            return Lease::try_acquire(&self.lake, self.duty).await;
        };
        if self.would_help && !self.lake.is_quiet() {
            self.has_offered = true;
            self.lake
                .notes
                .write(&self.duty.note(&self.name), &Term { expires_at: now.plus(TERM), ..Term::default() })
                .await?;
        }
        if let Some(position) = term.helpers.iter().position(|name| self.would_help && *name == self.name) {
            self.shards = Shards::share(position + 1, term.helpers.len() + 1);
        }
        self.next_look = Some((Cadence::after(now, RENEWAL_INTERVAL), term.expires_at));
        Ok(None)
    }

    /// Those that the holder had given it, when it last looked.
    pub fn shards(&self) -> Shards {
        self.shards
    }

    /// The next [`Self::try_acquire`] asks the store.
    pub fn look_again(&mut self) {
        self.next_look = None;
    }

    /// Gives its shards back, at the holder's next renewal.
    pub async fn withdraw(&mut self) -> Result<()> {
        self.shards = Shards::NONE;
        self.next_look = None;
        if self.has_offered {
            self.lake.notes.delete(&self.duty.note(&self.name)).await?;
            self.has_offered = false;
        }
        Ok(())
    }
}
