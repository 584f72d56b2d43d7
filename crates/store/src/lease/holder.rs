use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::sync::{Mutex, oneshot};
use tokio::task::JoinHandle;
use tracelake_model::Time;

use super::{Duty, DutyFlag, QUIET_RENEWAL_INTERVAL, QUIET_TERM, RENEWAL_INTERVAL, TERM, Term, WAITING_INTERVAL};
use crate::error::Result;
use crate::lake::Lake;
use crate::shard::{SHARD_COUNT, Shards};

/// Renews itself until it is released or dropped.
pub struct Lease {
    holding: Arc<Holding>,
    stop: oneshot::Sender<()>,
    renewer: JoinHandle<()>,
}

struct Holding {
    lake: Lake,
    duty: Duty,
    number: i64,
    is_held: DutyFlag,
    takes_helpers: DutyFlag,
    helper_count: AtomicUsize,
    /// As it was last written.
    term: Mutex<Term>,
}

impl Lease {
    /// `None` while another process holds it.
    pub async fn try_acquire(lake: &Lake, duty: Duty) -> Result<Option<Self>> {
        if duty.is_taken(lake).await? { Ok(None) } else { Self::try_take(lake, duty, false).await }
    }

    /// Takes the lease from its holder, if there is one. `None` if another process did so at the same moment.
    async fn try_take(lake: &Lake, duty: Duty, is_seized: bool) -> Result<Option<Self>> {
        let earlier = duty.roll(lake).await?.numbers;
        let number = earlier.iter().max().map_or(1, |highest| highest + 1);
        let term = Term { expires_at: lake.now().plus(TERM), is_seized, ..Term::default() };
        if !lake.notes.create(&duty.note(number), &term).await?
            || duty.roll(lake).await?.numbers.into_iter().any(|other| other > number)
        {
            return Ok(None);
        }
        for number in earlier {
            lake.notes.delete(&duty.note(number)).await?;
        }
        let holding = Arc::new(Holding {
            lake: lake.exactly(),
            duty,
            number,
            is_held: DutyFlag::default(),
            takes_helpers: DutyFlag::default(),
            helper_count: 0.into(),
            term: term.into(),
        });
        holding.is_held.set(true);
        let (stop, stopped) = oneshot::channel();
        Ok(Some(Self { renewer: tokio::spawn(holding.clone().keep(stopped)), holding, stop }))
    }

    /// Waits until it has taken the lease from its holder. One who got it in the same way keeps it until done.
    pub async fn seize(lake: &Lake, duty: Duty) -> Result<Self> {
        loop {
            let present = duty.present_term(lake).await?;
            if !present.as_ref().is_some_and(|term| term.is_seized)
                && let Some(lease) = Self::try_take(lake, duty, true).await?
            {
                if present.is_some() {
                    lake.wake_all().await?;
                }
                return Ok(lease);
            }
            tokio::time::sleep(WAITING_INTERVAL).await;
        }
    }

    /// Takes it back if another process has seized it, since a busy holder would otherwise win every commit.
    pub async fn regain(&mut self, lake: &Lake) -> Result<()> {
        if !self.is_held() {
            *self = Self::seize(lake, self.holding.duty).await?;
        }
        Ok(())
    }

    pub fn is_held(&self) -> bool {
        self.holding.is_held.is_set()
    }

    /// Looks now at whether it is still held, and at who would help.
    pub async fn renew(&self) -> Result<()> {
        self.holding.renew(false).await
    }

    /// A new lease takes on no helpers until this says so. They are let go at once.
    pub async fn take_helpers(&self, takes_helpers: bool) -> Result<()> {
        self.holding.takes_helpers.set(takes_helpers);
        if !takes_helpers && self.shards() != Shards::ALL { self.renew().await } else { Ok(()) }
    }

    /// Those that it has given to no helper.
    pub fn shards(&self) -> Shards {
        Shards::share(0, 1 + self.holding.helper_count.load(Ordering::Relaxed))
    }

    /// Lets the next process take over at once.
    pub async fn release(self) {
        drop(self.stop);
        let _ = self.renewer.await;
    }
}

impl Holding {
    async fn keep(self: Arc<Self>, mut stopped: oneshot::Receiver<()>) {
        while self.is_held.is_set() {
            if tokio::time::timeout(RENEWAL_INTERVAL, &mut stopped).await.is_ok() {
                // If this fails, the term runs out by itself.
                let _ = self.renew(true).await;
                return self.is_held.set(false);
            }
            let renewed = if self.lake.is_quiet() { self.extend().await } else { self.renew(false).await };
            if let Err(error) = renewed {
                tracing::warn!(%error, duty = ?self.duty, "cannot renew a lease");
            }
        }
    }

    /// For a quiet lake, with one request. Only a command takes a lease that has not run out, and that wakes the lake.
    async fn extend(&self) -> Result<()> {
        let mut term = self.term.lock().await;
        let now = self.lake.now();
        // Helpers make no offers in a quiet lake, so their shards come back here, whether or not they are still there.
        if term.expires_at <= now.plus(RENEWAL_INTERVAL) || !term.helpers.is_empty() {
            drop(term);
            return self.renew(false).await;
        }
        if term.expires_at.since(now) <= QUIET_TERM - QUIET_RENEWAL_INTERVAL {
            let longer = Term { expires_at: now.plus(QUIET_TERM), helpers: Vec::new(), ..*term };
            self.lake.notes.write(&self.duty.note(self.number), &longer).await?;
            *term = longer;
        }
        Ok(())
    }

    async fn renew(&self, is_last: bool) -> Result<()> {
        let Self { lake, duty, number, .. } = self;
        let mut term = self.term.lock().await;
        let roll = duty.roll(lake).await?;
        if !self.is_held.is_set() || roll.numbers.iter().any(|other| other > number) {
            self.is_held.set(false);
            return Ok(());
        }
        let mut helpers = Vec::new();
        for name in roll.helpers.into_iter().filter(|_| self.takes_helpers.is_set() && !is_last) {
            match lake.notes.read::<Term>(&duty.note(&name)).await? {
                Some(offer) if offer.expires_at > lake.now() => helpers.push(name),
                _ => lake.notes.delete(&duty.note(&name)).await?,
            }
        }
        helpers.truncate(SHARD_COUNT - 1);
        let renewed = Term { expires_at: if is_last { Time(0) } else { lake.now().plus(TERM) }, helpers, ..*term };
        lake.notes.write(&duty.note(number), &renewed).await?;
        self.helper_count.store(renewed.helpers.len(), Ordering::Relaxed);
        *term = renewed;
        Ok(())
    }
}
