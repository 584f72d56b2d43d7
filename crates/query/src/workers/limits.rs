use std::time::Duration;

use serde::{Deserialize, Serialize};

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
}
