use std::sync::Arc;

use tracelake_ingest::{Pushes, TopicReader};
use tracelake_store::DutyFlag;

use crate::keeper::RefreshHealth;
use crate::watchdog::Watchdog;

/// What the parts of this process report of themselves.
#[derive(Clone)]
pub(crate) struct Health {
    pub(crate) store: Watchdog,
    /// The topics, if this process reads them.
    pub(crate) consumer: Option<TopicReader>,
    pub(crate) pushes: Arc<Pushes>,
    pub(crate) refresh: RefreshHealth,
    /// Whether this is the one process that checks alerts, runs schedules and sends both.
    pub(crate) runs_schedules: DutyFlag,
}

impl Health {
    /// Why records are not being read or stored, or tasks refreshed, if they are not.
    pub(crate) fn problem(&self) -> Option<String> {
        self.own_problem().or_else(|| self.kafka_fault())
    }

    pub(crate) fn kafka_fault(&self) -> Option<String> {
        self.consumer.as_ref()?.health().kafka_fault
    }

    /// Leaves Kafka out, since pushes and queries do not need it.
    pub(crate) fn own_problem(&self) -> Option<String> {
        self.store
            .problem()
            .or_else(|| self.consumer.as_ref()?.health().problem)
            .or_else(|| self.pushes.problem())
            .or_else(|| self.refresh.problem())
    }

    /// The records in this consumer's partitions that are not yet stored.
    pub(crate) fn kafka_lag(&self) -> Option<i64> {
        self.consumer.as_ref()?.health().lag
    }
}
