//! Keeps the budgets' ledger close behind `tasks`. Every server that answers queries does, so any of them can advise.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tracelake_analyses::budget::{Budget, Ledger};
use tracelake_assemble::Rules;
use tracelake_render::sentence;
use tracelake_store::Lake;

const INTERVAL: Duration = Duration::from_millis(250);
const RETRY_DELAY: Duration = Duration::from_secs(2);
/// For a request that comes before the ledger has first been read.
const PATIENCE: Duration = Duration::from_secs(5);

/// Clones share their state.
#[derive(Clone, Default)]
pub(crate) struct LatestLedger(watch::Sender<Option<Arc<Ledger>>>);

impl LatestLedger {
    pub(crate) async fn keep_up(self, lake: Lake, rules: Rules, budgets: Vec<Budget>) {
        let interval = if budgets.is_empty() { 20 * INTERVAL } else { INTERVAL };
        let mut ledger = Arc::new(Ledger::new(budgets, sentence));
        loop {
            match ledger.refreshed(&lake, &rules).await {
                Ok(refreshed) => {
                    ledger = Arc::new(refreshed);
                    self.0.send_replace(Some(ledger.clone()));
                    tokio::time::sleep(interval).await;
                }
                Err(error) => {
                    tracing::error!(%error, "cannot add up the budgets; trying again");
                    tokio::time::sleep(RETRY_DELAY).await;
                }
            }
        }
    }

    /// Gives `None` if the lake has not been read yet.
    pub(crate) async fn get(&self) -> Option<Arc<Ledger>> {
        let mut ledger = self.0.subscribe();
        tokio::time::timeout(PATIENCE, ledger.wait_for(Option::is_some)).await.ok()?.ok()?.clone()
    }
}
