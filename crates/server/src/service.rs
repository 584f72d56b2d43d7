use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tracelake_analytics::{
    AnalyticsError, Budget, CanaryReport, CanaryRequest, CanarySettings, DriftSettings, Engine, Ledger,
};
use tracelake_assemble::Rules;
use tracelake_ingest::TopicReader;
use tracelake_lake::{Lake, RefreshSettings};
use tracelake_model::Time;

use crate::keeper::Keeper;
use crate::{AlertSettings, LoggedJob, Schedule, alerts, budgets, http, logged_jobs, schedule};

/// Longer than any part needs to finish its work, and shorter than an orchestrator's usual 30 seconds.
const SHUTDOWN_PATIENCE: Duration = Duration::from_secs(20);

pub struct Service {
    pub lake: Lake,
    pub rules: Rules,
    pub refresh: RefreshSettings,
    pub topics: Option<TopicReader>,
    pub jobs: Vec<LoggedJob>,
    pub schedules: Vec<Schedule>,
    pub budgets: Vec<Budget>,
    pub drift: DriftSettings,
    pub alerts: AlertSettings,
    pub canaries: BTreeMap<String, CanaryRequest>,
    /// Needed for every route but the health checks.
    pub token: Option<String>,
}

/// What the service's parts share.
pub(crate) struct Shared {
    pub(crate) service: Service,
    pub(crate) engine: Engine,
    /// Queries run here, so that a heavy one cannot delay a commit.
    pub(crate) queries: tokio::runtime::Handle,
    /// Why `tasks` is not being refreshed, if it is not.
    pub(crate) refresh_problem: parking_lot::Mutex<Option<String>>,
    pub(crate) holds_lease: AtomicBool,
    pub(crate) started_at: Time,
    pub(crate) ledger: tokio::sync::watch::Sender<Option<Arc<Ledger>>>,
}

impl Shared {
    /// Whether this is the one process that checks and delivers alerts.
    pub(crate) fn is_leader(&self) -> bool {
        self.holds_lease.load(Ordering::Relaxed)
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

impl Service {
    /// Runs until it is stopped, or a part fails in a way that retrying cannot mend.
    pub async fn run(self, listener: TcpListener, stop: CancellationToken) -> Result<()> {
        let queries = tokio::runtime::Builder::new_multi_thread()
            .thread_name("query")
            .thread_stack_size(8 << 20)
            .enable_all()
            .build()?;
        let (handle, _queries) = (queries.handle().clone(), OwnedRuntime(Some(queries)));
        let engine = Engine::new(&self.lake, self.rules.clone())?;
        let started_at = self.lake.now();
        // A rule that cannot be planned would never fire, so it stops the start.
        for rule in &self.alerts.rule {
            if let Err(mistake @ AnalyticsError::Usage(_)) = engine.breaches(rule, started_at, Duration::ZERO).await {
                return Err(mistake.into());
            }
        }
        for schedule in &self.schedules {
            schedule::check(&engine, schedule).await?;
        }
        let shared = Shared {
            engine,
            service: self,
            queries: handle,
            refresh_problem: None.into(),
            holds_lease: false.into(),
            started_at,
            ledger: tokio::sync::watch::Sender::new(None),
        };
        run_parts(Arc::new(shared), listener, stop).await
    }
}

/// A runtime that may be dropped inside another.
struct OwnedRuntime(Option<tokio::runtime::Runtime>);

impl Drop for OwnedRuntime {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}

async fn run_parts(shared: Arc<Shared>, listener: TcpListener, stop: CancellationToken) -> Result<()> {
    let mut parts = JoinSet::new();
    // The keeper stops after the consumer, so that its last round takes in the consumer's last batch.
    let stop_keeper = CancellationToken::new();
    if let Some(topics) = &shared.service.topics {
        topics.announce().await?;
    }
    let (topics, stopped, guard) = (shared.service.topics.clone(), stop.clone(), stop_keeper.clone().drop_guard());
    parts.spawn(async move {
        let _guard = guard;
        match topics {
            Some(topics) => topics.follow(stopped).await?,
            None => stopped.cancelled().await,
        }
        Ok(())
    });
    let (keeper, runtime) = (Keeper::new(shared.clone()), tokio::runtime::Handle::current());
    parts.spawn_blocking(move || {
        runtime.block_on(keeper.run(stop_keeper));
        Ok(())
    });
    let mut analyse = |analysis: BoxFuture<'static, ()>| {
        let stopped = stop.clone().cancelled_owned();
        parts.spawn_on(futures::future::join(analysis, stopped).map(|_| Ok(())), &shared.queries);
    };
    let until_stopped =
        |analysis: BoxFuture<'static, ()>| stop.clone().run_until_cancelled_owned(analysis).map(drop).boxed();
    analyse(until_stopped(logged_jobs::run(shared.clone()).boxed()));
    analyse(until_stopped(alerts::run(shared.clone()).boxed()));
    analyse(until_stopped(budgets::run(shared.clone()).boxed()));
    analyse(schedule::run(shared.clone(), stop.clone()).boxed());
    tracing::info!("listening on http://{}", listener.local_addr()?);
    let server = axum::serve(listener, http::routes(shared)).with_graceful_shutdown(stop.clone().cancelled_owned());
    parts.spawn(async { server.await.context("the HTTP server failed") });

    let first = parts.join_next().await;
    stop.cancel();
    let rest = tokio::time::timeout(SHUTDOWN_PATIENCE, parts.join_all()).await;
    let rest =
        rest.inspect_err(|_| tracing::warn!("not every part stopped in time; what was not stored is still in Kafka"));
    tracing::info!("stopped");
    first.transpose()?.into_iter().chain(rest.unwrap_or_default()).collect()
}
