//! A partition whose next records name a schema that the registry cannot give waits, while the others are read.

use backon::Retryable;
use tokio_util::task::AbortOnDropHandle;

use super::batch::{RETRY_DELAYS, Slice};
use crate::IngestError;
use crate::registry::{Registry, Schemas};

pub(super) struct Held {
    pub(super) reason: String,
    asking: AbortOnDropHandle<()>,
}

impl Held {
    /// Goes on asking the registry, which remembers what it gives.
    pub(super) fn new(slice: &Slice, registry: Option<Registry>, error: &IngestError) -> Self {
        let (topic, partition) = &slice.id;
        tracing::error!(topic, partition, %error, "cannot read a partition's records; they wait in Kafka meanwhile");
        let ids = slice.schema_ids();
        let asking = tokio::spawn(async move {
            let ask = async || Schemas::default().add(&ids, registry.as_ref()).await;
            let _ = ask.retry(RETRY_DELAYS.without_max_times()).await;
        });
        let reason = format!("partition {partition} of `{topic}` waits: {error}");
        Self { reason, asking: AbortOnDropHandle::new(asking) }
    }

    pub(super) fn is_over(&self) -> bool {
        self.asking.is_finished()
    }
}
