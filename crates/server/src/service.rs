use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::net::TcpListener;
use tokio::runtime::Handle;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tracelake_analytics::{AnalyticsError, Budget, CanaryRequest, DriftSettings, Engine};
use tracelake_assemble::Rules;
use tracelake_ingest::{Pushes, TopicReader};
use tracelake_lake::{Lake, RefreshSettings};

use crate::keeper::{self, Keeper};
use crate::shared::Shared;
use crate::threads::Threads;
use crate::{
    AlertSettings, LoggedJob, Role, Schedule, SqlLimits, Tokens, WorkerLaunch, alerts, budgets, http, leadership,
    logged_jobs, postgres, schedule, watchdog,
};

/// Longer than any part needs to finish its work, and shorter than an orchestrator's usual 30 seconds.
const SHUTDOWN_PATIENCE: Duration = Duration::from_secs(20);
/// Longer than a push waits for its commit.
const REQUEST_PATIENCE: Duration = Duration::from_secs(6);

pub struct Service {
    pub roles: Vec<Role>,
    pub lake: Lake,
    pub rules: Rules,
    pub refresh: RefreshSettings,
    /// Read only by the role that ingests. To the others they say that spans may be waiting.
    pub topics: Option<TopicReader>,
    pub pushes: Pushes,
    pub jobs: Vec<LoggedJob>,
    pub jobs_folder: Option<PathBuf>,
    pub schedules: Vec<Schedule>,
    pub budgets: Vec<Budget>,
    pub drift: DriftSettings,
    pub alerts: AlertSettings,
    pub canaries: BTreeMap<String, CanaryRequest>,
    pub sql: SqlLimits,
    pub sql_worker: WorkerLaunch,
    pub tokens: Tokens,
    /// Names that browsers may reach it by, beyond `localhost` and IP addresses.
    pub hosts: Vec<String>,
}

pub struct Listeners {
    pub http: TcpListener,
    /// gRPC is also answered on the HTTP port.
    pub grpc: Option<TcpListener>,
    pub postgres: Option<TcpListener>,
}

impl Service {
    /// Fails on a rule, a schedule or a logged job that cannot be planned, and so would never give anything.
    pub async fn check(&self) -> Result<()> {
        let engine = Engine::new(&self.lake, self.rules.clone())?;
        for rule in &self.alerts.rule {
            if let Err(mistake @ AnalyticsError::Usage(_)) =
                engine.breaches(rule, self.lake.now(), Duration::ZERO).await
            {
                return Err(mistake.into());
            }
        }
        for schedule in &self.schedules {
            schedule::check(&engine, schedule).await?;
        }
        for LoggedJob { job, request, .. } in &self.jobs {
            if let Err(AnalyticsError::Usage(mistake)) = engine.job(job, request).await {
                return Err(AnalyticsError::Usage(format!("in the [[serve.job]] `{}`: {mistake}", job.name)).into());
            }
        }
        Ok(())
    }

    /// Runs until it is stopped, or a part fails in a way that retrying cannot mend.
    pub async fn run(self, listeners: Listeners, stop: CancellationToken) -> Result<()> {
        let (queries, background) = (Threads::for_requests()?, Threads::for_background()?);
        let engine = Engine::new(&self.lake, self.rules.clone())?;
        self.check().await?;
        if let Some(topics) = &self.topics {
            topics.announce().await?;
        }
        let shared = Arc::new(Shared::new(
            self,
            engine,
            queries.handle.clone(),
            listeners.http.local_addr()?.ip().is_loopback(),
        ));

        tracing::info!("roles: {}", shared.service.roles.iter().map(|role| role.name()).collect::<Vec<_>>().join(", "));
        let mut parts = JoinSet::new();
        start_pipeline(&shared, &stop, &mut parts);
        start_analyses(&shared, &background, &stop, &mut parts);
        start_listening(&shared, listeners, &stop, &mut parts)?;
        let first = parts.join_next().await;
        stop.cancel();
        let rest = tokio::time::timeout(SHUTDOWN_PATIENCE, parts.join_all()).await;
        let rest = rest.inspect_err(|_| {
            tracing::warn!("not every part stopped in time; what was not stored was not acknowledged")
        });
        tracing::info!("stopped");
        first.transpose()?.into_iter().chain(rest.unwrap_or_default()).collect()
    }
}

type Parts = JoinSet<Result<()>>;

fn start_pipeline(shared: &Arc<Shared>, stop: &CancellationToken, parts: &mut Parts) {
    // The keeper stops after the sources, so that its last round takes in their last batches.
    let stop_keeper = CancellationToken::new();
    let (own, stop, guard) = (shared.clone(), stop.clone(), stop_keeper.clone().drop_guard());
    parts.spawn(async move {
        let (_guard, service) = (guard, &own.service);
        let consume = async {
            let Some(topics) = own.consumer() else { return Ok(()) };
            topics.follow(stop.clone()).await.inspect_err(|_| stop.cancel())
        };
        Ok(futures::join!(consume, service.pushes.run(stop.clone())).0?)
    });
    if shared.has(Role::Refresh) {
        let (keeper, runtime) = (Keeper::new(shared.clone()), Handle::current());
        parts.spawn_blocking(move || {
            runtime.block_on(keeper.run(stop_keeper));
            Ok(())
        });
    }
}

fn start_analyses(shared: &Arc<Shared>, background: &Threads, stop: &CancellationToken, parts: &mut Parts) {
    let until_stopped =
        |analysis: BoxFuture<'static, ()>| stop.clone().run_until_cancelled_owned(analysis).map(drop).boxed();
    let (main, background) = (&Handle::current(), &background.handle);
    let mut analyses = vec![(until_stopped(watchdog::run(shared.clone()).boxed()), main)];
    if shared.has(Role::Refresh) {
        analyses.push((until_stopped(keeper::tidy(shared.clone()).boxed()), background));
    }
    if shared.has(Role::Schedules) {
        // The lease is given up only when the last message has been sent.
        let has_sent = CancellationToken::new();
        let sending = has_sent.clone().drop_guard();
        let schedules =
            futures::future::join(schedule::run(shared.clone(), stop.clone()), stop.clone().cancelled_owned());
        analyses.extend([
            (leadership::run(shared.clone(), has_sent).boxed(), main),
            (schedules.map(|_| drop(sending)).boxed(), background),
            (until_stopped(alerts::run(shared.clone()).boxed()), background),
            (until_stopped(logged_jobs::run(shared.clone()).boxed()), background),
        ]);
    }
    if shared.has(Role::Query) || shared.has(Role::Schedules) {
        analyses.push((until_stopped(budgets::run(shared.clone()).boxed()), &shared.queries));
    }
    for (analysis, threads) in analyses {
        // One that has nothing to do must not end the service.
        parts.spawn_on(futures::future::join(analysis, stop.clone().cancelled_owned()).map(|_| Ok(())), threads);
    }
}

fn start_listening(
    shared: &Arc<Shared>,
    listeners: Listeners,
    stop: &CancellationToken,
    parts: &mut Parts,
) -> Result<()> {
    if let Some(listener) = listeners.postgres {
        tracing::info!("SQL on postgresql://{}/lake", listener.local_addr()?);
        parts.spawn_on(
            stop.clone().run_until_cancelled_owned(postgres::serve(shared.clone(), listener)).map(|_| Ok(())),
            &shared.queries,
        );
    }
    if let Some(listener) = &listeners.grpc {
        tracing::info!("OTLP over gRPC on {}", listener.local_addr()?);
    }
    tracing::info!("listening on http://{}", listeners.http.local_addr()?);
    if shared.has(Role::Query) {
        tokio::task::spawn_blocking(http::compress_assets);
    }
    let routes = http::routes(shared.clone());
    for listener in listeners.grpc.into_iter().chain([listeners.http]) {
        let listener = axum::serve::ListenerExt::tap_io(listener, |stream| drop(stream.set_nodelay(true)));
        let server = axum::serve(listener, routes.clone()).with_graceful_shutdown(stop.clone().cancelled_owned());
        let given_up = stop.clone().cancelled_owned().then(|()| tokio::time::sleep(REQUEST_PATIENCE));
        parts.spawn(async {
            tokio::select! { served = server.into_future() => served.context("the HTTP server failed"), () = given_up => Ok(()) }
        });
    }
    Ok(())
}
