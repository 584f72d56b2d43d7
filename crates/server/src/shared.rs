use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, watch};
use tracelake_analytics::{AnalyticsError, CanaryReport, CanarySettings, Engine, Ledger};
use tracelake_ingest::TopicReader;
use tracelake_lake::LakeError;
use tracelake_model::Time;

use crate::http::{AgentFigures, MOST_BYTES_ARRIVING};
use crate::sql::Workers;
use crate::watchdog::StoreHealth;
use crate::{Role, Service};

/// So that many open dashboards leave room for verdicts and alerts.
const MOST_VIEWS_AT_ONCE: usize = 4;

/// What the service's parts share.
pub(crate) struct Shared {
    pub(crate) service: Service,
    pub(crate) engine: Engine,
    /// Queries that answer a request run here, so that a heavy one cannot delay a commit.
    pub(crate) queries: Handle,
    pub(crate) views: Semaphore,
    pub(crate) workers: Workers,
    /// Bytes of pushed bodies.
    pub(crate) arriving: Semaphore,
    /// Why `tasks` is not being refreshed, if it is not.
    pub(crate) refresh_problem: parking_lot::Mutex<Option<String>>,
    pub(crate) store_health: parking_lot::Mutex<StoreHealth>,
    pub(crate) upkeep_failures: Counter,
    pub(crate) holds_refresh: AtomicBool,
    pub(crate) holds_schedules: AtomicBool,
    pub(crate) started_at: Time,
    pub(crate) is_loopback: bool,
    pub(crate) ledger: watch::Sender<Option<Arc<Ledger>>>,
    pub(crate) agent_figures: AgentFigures,
}

impl Shared {
    pub(crate) fn new(service: Service, engine: Engine, queries: Handle, is_loopback: bool) -> Self {
        Self {
            views: Semaphore::new(MOST_VIEWS_AT_ONCE),
            workers: Workers::new(service.sql_worker.clone(), service.sql),
            arriving: Semaphore::new(MOST_BYTES_ARRIVING),
            refresh_problem: None.into(),
            store_health: StoreHealth::default().into(),
            upkeep_failures: Counter::default(),
            holds_refresh: false.into(),
            holds_schedules: false.into(),
            started_at: service.lake.now(),
            ledger: watch::Sender::new(None),
            agent_figures: None.into(),
            service,
            engine,
            queries,
            is_loopback,
        }
    }

    pub(crate) fn has(&self, role: Role) -> bool {
        self.service.roles.contains(&role)
    }

    /// Whether this is the one process that refreshes and tidies the lake.
    pub(crate) fn refreshes(&self) -> bool {
        self.holds_refresh.load(Ordering::Relaxed)
    }

    /// Whether this is the one process that checks alerts, runs schedules and sends both.
    pub(crate) fn runs_schedules(&self) -> bool {
        self.holds_schedules.load(Ordering::Relaxed)
    }

    /// The topics, if this process reads them.
    pub(crate) fn consumer(&self) -> Option<&TopicReader> {
        self.service.topics.as_ref().filter(|_| self.has(Role::Ingest))
    }

    /// Why records are not being stored or tasks refreshed, if they are not.
    pub(crate) fn problem(&self) -> Option<String> {
        let of_consumer = self.consumer().and_then(|topics| topics.health().problem);
        let of_store = self.store_health.lock().problem();
        of_store
            .or(of_consumer)
            .or_else(|| self.service.pushes.problem())
            .or_else(|| self.refresh_problem.lock().clone())
    }

    /// The time up to which `tasks` has everything; `None` until the consumer has first reported.
    pub(crate) async fn complete_until(&self) -> Result<Option<Time>, LakeError> {
        Ok(Some(self.service.lake.freshness(&self.service.rules).await?.complete_until())
            .filter(|time| *time > Time(0)))
    }

    /// A consumer that has yet to report has been behind for as long as this server has run.
    pub(crate) fn lag_at(&self, complete_until: Option<Time>, now: Time) -> Duration {
        Duration::from_micros((now.0 - complete_until.unwrap_or(self.started_at).0).max(0).unsigned_abs())
    }

    pub(crate) async fn lag(&self) -> Result<Duration, LakeError> {
        let now = self.service.lake.now();
        Ok(self.lag_at(self.complete_until().await?, now))
    }

    /// A verdict is given even if it cannot be recorded, since a rollback must not wait for that.
    pub(crate) async fn verdict(
        &self,
        settings: &CanarySettings,
        explain: bool,
        asked_by: &str,
    ) -> Result<CanaryReport, AnalyticsError> {
        let report = self.engine.canary(settings, explain).await?;
        if let Err(error) = self.engine.record(settings, &report, asked_by).await {
            tracing::error!(%error, "cannot record a verdict");
        }
        Ok(report)
    }
}
