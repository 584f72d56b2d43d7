//! Keeps the budgets' ledger close behind `tasks`. Every server that answers queries does, so any of them can advise.

use std::sync::Arc;
use std::time::Duration;

use tracelake_analytics::Ledger;

use crate::shared::Shared;

const INTERVAL: Duration = Duration::from_millis(250);
const RETRY_DELAY: Duration = Duration::from_secs(2);
/// For a request that comes before the ledger has first been read.
const PATIENCE: Duration = Duration::from_secs(5);

pub(crate) async fn run(shared: Arc<Shared>) {
    let mut ledger = Arc::new(Ledger::new(shared.service.budgets.clone()));
    let interval = if shared.service.budgets.is_empty() { 20 * INTERVAL } else { INTERVAL };
    loop {
        match ledger.refreshed(&shared.engine).await {
            Ok(refreshed) => {
                ledger = Arc::new(refreshed);
                shared.ledger.send_replace(Some(ledger.clone()));
                tokio::time::sleep(interval).await;
            }
            Err(error) => {
                tracing::error!(%error, "cannot add up the budgets; trying again");
                tokio::time::sleep(RETRY_DELAY).await;
            }
        }
    }
}

/// `None` if the lake has not been read yet.
pub(crate) async fn ledger(shared: &Shared) -> Option<Arc<Ledger>> {
    let mut ledger = shared.ledger.subscribe();
    tokio::time::timeout(PATIENCE, ledger.wait_for(Option::is_some)).await.ok()?.ok()?.clone()
}
