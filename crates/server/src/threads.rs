//! Threads for analyses, apart from those that store and answer.

use tokio::runtime::{Builder, Handle, Runtime};
use tracelake_query::workers::give_way;

/// Upkeep may read many files at once. A thread for each would keep megabytes of the allocator's for good.
const MOST_BLOCKING_THREADS: usize = 8;

/// A runtime that may be dropped inside another.
pub(crate) struct Threads {
    pub(crate) handle: Handle,
    runtime: Option<Runtime>,
}

impl Threads {
    /// For what someone is waiting for.
    pub(crate) fn for_requests() -> std::io::Result<Self> {
        Self::start(Builder::new_multi_thread().thread_name("query"))
    }

    /// For what runs by the clock, and can give way.
    pub(crate) fn for_background() -> std::io::Result<Self> {
        Self::start(Builder::new_multi_thread().thread_name("background").on_thread_start(give_way))
    }

    /// For a user's rule. A query that never yields cannot be stopped, and must keep no other work from its threads.
    pub(crate) fn for_one_rule() -> std::io::Result<Self> {
        Self::start(Builder::new_multi_thread().worker_threads(1).thread_name("rule").on_thread_start(give_way))
    }

    fn start(builder: &mut Builder) -> std::io::Result<Self> {
        // Planning a query recurses deeply in an unoptimised build.
        let runtime =
            builder.thread_stack_size(8 << 20).max_blocking_threads(MOST_BLOCKING_THREADS).enable_all().build()?;
        Ok(Self { handle: runtime.handle().clone(), runtime: Some(runtime) })
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            // Another thread joins them, since glibc can crash when a thread is detached just as it ends.
            std::mem::forget(std::thread::spawn(move || drop(runtime)));
        }
    }
}
