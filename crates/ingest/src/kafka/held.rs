//! A partition whose next records name a schema that the registry cannot give waits, while the others are read.

use backon::Retryable;
use tokio_util::task::AbortOnDropHandle;

use super::batch::{RETRY_DELAYS, Slice};
use crate::IngestError;
use crate::registry::{Registry, Schemas};

/// Enough of a record's start to hold its schema's id.
const FRAME_BYTES: usize = 17;

pub(super) struct Held {
    pub(super) reason: String,
    asking: AbortOnDropHandle<()>,
}

impl Held {
    /// Goes on asking the registry, which remembers what it gives.
    pub(super) fn new(slice: &Slice, registry: Option<Registry>, error: &IngestError) -> Self {
        let (topic, partition) = &slice.id;
        tracing::error!(topic, partition, %error, "cannot read a partition's records; they wait in Kafka meanwhile");
        let frames: Vec<_> =
            slice.contents().iter().map(|bytes| bytes[..bytes.len().min(FRAME_BYTES)].to_vec()).collect();
        let asking = tokio::spawn(async move {
            let ask =
                async || Schemas::default().add(frames.iter().map(Vec::as_slice).collect(), registry.as_ref()).await;
            let _ = ask.retry(RETRY_DELAYS.without_max_times()).await;
        });
        let reason = format!("partition {partition} of `{topic}` waits: {error}");
        Self { reason, asking: AbortOnDropHandle::new(asking) }
    }

    pub(super) fn is_over(&self) -> bool {
        self.asking.is_finished()
    }
}
