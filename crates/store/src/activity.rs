//! Tells a quiet lake from a busy one, so that an idle server asks its store for next to nothing.
//!
//! Whatever a server must hear of soon comes with a commit to `spans`, if only an empty one. So while nothing changes,
//! background work watches that one log, and goes by what it last read of everything else.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use tracelake_model::Time;

use crate::clock::Clock;

const QUIET_AFTER: Duration = Duration::from_secs(10);
/// How old background work's view of `spans` may be in a quiet lake. A new task shows that much later at most.
pub(crate) const WATCH_INTERVAL: Duration = Duration::from_secs(3);
/// The same for the other tables, and for notes.
pub(crate) const REST_INTERVAL: Duration = Duration::from_secs(120);

/// Clones share their state.
#[derive(Clone)]
pub(crate) struct Activity {
    clock: Clock,
    last_change: Arc<AtomicI64>,
}

impl Activity {
    pub(crate) fn new(clock: Clock) -> Self {
        Self { last_change: Arc::new(clock().0.into()), clock }
    }

    pub(crate) fn now(&self) -> Time {
        (self.clock)()
    }

    pub(crate) fn note_change(&self) {
        self.last_change.store(self.now().0, Ordering::Relaxed);
    }

    fn quiet_since(&self) -> Time {
        Time(self.last_change.load(Ordering::Relaxed)).plus(QUIET_AFTER)
    }

    pub(crate) fn is_quiet(&self) -> bool {
        self.now() >= self.quiet_since()
    }

    /// Whether what was read at that time, and no earlier than the last change, will do for background work.
    pub(crate) fn still_holds(&self, read_at: Time, interval: Duration) -> bool {
        let now = self.now();
        let quiet_since = self.quiet_since();
        now >= quiet_since
            && read_at >= quiet_since.minus(QUIET_AFTER)
            && (read_at..read_at.plus(interval)).contains(&now)
    }
}
