//! Runs SQL that comes over the network, in processes of its own.
//!
//! Within one process, nothing can stop a function that fills memory, loops or overflows the stack. A worker can be
//! killed, runs at a low priority, and takes nothing with it.

mod format;
mod pg_catalog;
mod pool;
mod postgres;
mod protocol;
mod worker;

use std::time::Duration;

use serde::{Deserialize, Serialize};

pub(crate) use self::format::RowFormat;
pub use self::pool::WorkerLaunch;
pub(crate) use self::pool::Workers;
pub(crate) use self::protocol::{Failure, FailureKind, Request, Rows, Statement};
pub use self::worker::run_sql_worker;

/// The `[serve.sql]` section of the configuration.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SqlLimits {
    #[serde(with = "humantime_serde")]
    pub timeout: Duration,
    /// For each query, with the process that runs it.
    pub memory_mib: usize,
    pub max_rows: usize,
    /// Further queries wait, within their time.
    pub concurrent: usize,
}

impl Default for SqlLimits {
    fn default() -> Self {
        Self { timeout: Duration::from_secs(30), memory_mib: 2048, max_rows: 100_000, concurrent: 4 }
    }
}

impl SqlLimits {
    pub fn validate(&self) -> anyhow::Result<()> {
        let is_sound = !self.timeout.is_zero()
            && (256..1 << 24).contains(&self.memory_mib)
            && self.max_rows > 0
            && (1..=256).contains(&self.concurrent);
        anyhow::ensure!(
            is_sound,
            "[serve.sql] needs a timeout, at least 256 for memory_mib, some max_rows, and 1 to 256 for concurrent"
        );
        Ok(())
    }

    fn out_of_memory(&self) -> Failure {
        let advice = "narrow it by time, or raise serve.sql.memory_mib";
        Failure::new(
            FailureKind::Limit,
            format!("the query needs more than the memory limit of {} MiB; {advice}", self.memory_mib),
        )
    }
}
