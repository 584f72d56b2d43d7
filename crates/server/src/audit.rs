//! Notes who did what in the table `audit`, without making them wait.

use std::time::Duration;

use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tracelake_mask::Masker;
use tracelake_model::{AuditAction, AuditEntry};
use tracelake_store::Lake;

use crate::access::Holder;

const MOST_WAITING: usize = 16_384;
const LONGEST_DETAIL: usize = 8 << 10;
const STORING_INTERVAL: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(crate) struct Audit {
    lake: Lake,
    masker: Masker,
    via: &'static str,
    queue: mpsc::Sender<AuditEntry>,
}

impl Audit {
    /// The future stores the entries until it is stopped, and then those that still wait.
    pub(crate) fn new(
        lake: &Lake,
        masker: Masker,
        stop: CancellationToken,
    ) -> (Self, impl Future<Output = ()> + use<>) {
        let (queue, waiting) = mpsc::channel(MOST_WAITING);
        (Self { lake: lake.clone(), masker, via: "http", queue }, store(lake.clone(), waiting, stop))
    }

    pub(crate) fn via(&self, via: &'static str) -> Self {
        Self { via, ..self.clone() }
    }

    pub(crate) fn note(&self, holder: &Holder, action: AuditAction, detail: &str) {
        let masked = self.masker.text(detail);
        let detail = masked.as_deref().unwrap_or(detail);
        let detail = (!detail.is_empty()).then(|| detail[..detail.floor_char_boundary(LONGEST_DETAIL)].into());
        let entry =
            AuditEntry { time: self.lake.now(), actor: holder.name.clone(), action, via: self.via.into(), detail };
        if let Err(refused) = self.queue.try_send(entry) {
            log_unstored(&refused.into_inner());
        }
    }
}

fn log_unstored(AuditEntry { time, actor, action, .. }: &AuditEntry) {
    tracing::error!(%time, actor = actor.as_deref(), ?action, "this is missing from the table `audit`");
}

async fn store(lake: Lake, mut waiting: mpsc::Receiver<AuditEntry>, stop: CancellationToken) {
    let mut entries = Vec::new();
    let mut is_last = false;
    while !is_last {
        if entries.is_empty() {
            stop.run_until_cancelled(waiting.recv_many(&mut entries, MOST_WAITING)).await;
        }
        is_last = stop.is_cancelled();
        while (is_last || entries.len() < MOST_WAITING)
            && let Ok(entry) = waiting.try_recv()
        {
            entries.push(entry);
        }
        if !entries.is_empty() {
            match lake.audit.append(&entries).await {
                Ok(()) => entries.clear(),
                Err(error) => tracing::error!(%error, "cannot store the audit; trying again"),
            }
        }
        stop.run_until_cancelled(tokio::time::sleep(STORING_INTERVAL)).await;
    }
    entries.iter().for_each(log_unstored);
}
