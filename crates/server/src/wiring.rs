//! Starts the parts of each role, hands each what it needs, and stops them in the right order.

use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::FutureExt;
use futures::future::join_all;
use tokio::net::TcpListener;
use tokio::runtime::Handle;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tracelake_analyses::drift::Monitor;
use tracelake_derive::{Keeper, Refresher};
use tracelake_ingest::{Pushes, TopicReader};
use tracelake_model::Time;
use tracelake_notify::{AlertCourier, Receiver, ResultCourier};
use tracelake_query::Engine;
use tracelake_query::workers::Workers;
use tracelake_render::Links;
use tracelake_store::{DutyFlag, Lake};

use crate::access::{Door, Provider};
use crate::alerts::{self, Checks};
use crate::analyst::Analyst;
use crate::audit::Audit;
use crate::budgets::LatestLedger;
use crate::health::Health;
use crate::http::{self, Backing, Connections, Gate};
use crate::judging::{Troubles, keep_judging};
use crate::keeper::{self, RefreshHealth};
use crate::role::Role;
use crate::schedule::{Runner, Schedule};
use crate::service::Service;
use crate::threads::Threads;
use crate::watchdog::Watchdog;
use crate::{leadership, postgres};

/// Longer than any part needs to finish its work, and shorter than an orchestrator's usual 30 seconds.
const SHUTDOWN_PATIENCE: Duration = Duration::from_secs(20);

pub struct Listeners {
    pub http: TcpListener,
    /// gRPC is also answered on the HTTP port.
    pub grpc: Option<TcpListener>,
    pub postgres: Option<TcpListener>,
}

impl Listeners {
    /// The same sockets, for one run of the service. Between two runs, connections wait instead of being refused.
    pub fn shared(&self) -> std::io::Result<Self> {
        let share = |listener: &TcpListener| TcpListener::from_std(listener.as_fd().try_clone_to_owned()?.into());
        Ok(Self {
            http: share(&self.http)?,
            grpc: self.grpc.as_ref().map(share).transpose()?,
            postgres: self.postgres.as_ref().map(share).transpose()?,
        })
    }
}

/// Runs until it is stopped, or a part fails in a way that retrying cannot mend.
pub async fn run(service: Service, listeners: Listeners, stop: CancellationToken) -> Result<()> {
    let request_threads = Threads::for_requests()?;
    let background_threads = Threads::for_background()?;
    service.check().await?;
    if let Some(topics) = &service.topics {
        topics.announce().await?;
    }
    let watched_dimensions = service.watched_dimensions();
    let Service { ref roles, ref lake, ref rules, .. } = service;
    let has = |role| roles.contains(&role);
    let started_at = lake.now();
    let engine = Engine::new(lake, rules.clone())?;
    let analyst = Analyst::new(engine.clone(), request_threads.handle.clone());
    let workers = Arc::new(Workers::new(service.sql_worker, service.sql));
    let budgets = LatestLedger::default();
    let health = Health {
        store: Watchdog::default(),
        consumer: service.topics.filter(|_| has(Role::Ingest)),
        pushes: Arc::new(service.pushes),
        refresh: RefreshHealth::default(),
        runs_schedules: DutyFlag::default(),
    };

    tracing::info!("roles: {}", roles.iter().map(|role| role.name()).collect::<Vec<_>>().join(", "));
    let background = &background_threads.handle;
    let address = listeners.http.local_addr()?;
    let own_url = format!("{}://{address}", if service.certificate.is_some() { "https" } else { "http" });
    let public_url = service.url.or((has(Role::Query) && !address.ip().is_unspecified()).then(|| own_url.clone()));
    let mut parts = Parts { running: JoinSet::new(), stop, links: Links { server: public_url.clone() } };
    parts.until_stopped(&Handle::current(), health.store.clone().run(lake.clone()));
    let sources_stopped = parts.start_sources(health.consumer.clone(), health.pushes.clone());
    if has(Role::Refresh) {
        let refresher = Refresher::new(lake, rules.clone(), service.refresh);
        let keeper = Keeper::new(refresher, service.upkeep.retention.clone(), health.refresh.has_duty.clone());
        parts.start_keeper(keeper, health.refresh.clone(), sources_stopped);
        parts.until_stopped(background, keeper::tidy(lake.clone(), service.upkeep.grace, health.refresh.clone()));
    }
    if has(Role::Schedules) {
        let has_duty = &health.runs_schedules;
        parts.start_schedules(background, service.schedules, &engine, has_duty, started_at);
        parts.start_alert_couriers(background, &service.alerts.receiver, &lake.at_leisure(), has_duty);
        let troubles = Troubles::of(&service.judges);
        let judging =
            keep_judging(engine.clone(), service.judges, troubles.clone(), has_duty.clone(), parts.stop.clone());
        parts.running.spawn_on(judging.map(Ok), background);
        let checks = Checks {
            judges: troubles,
            engine: engine.at_leisure(),
            analyst: analyst.clone(),
            settings: service.alerts,
            canaries: service.canaries.clone(),
            drift: service.drift,
            monitor: Monitor::resident().into(),
            budgets: budgets.clone(),
            started_at,
        };
        parts.until_stopped(&analyst.threads, alerts::watch(checks, background.clone(), has_duty.clone()));
        parts.until_stopped(background, warn_of_unknown(engine.at_leisure(), watched_dimensions));
        for job in service.jobs {
            parts.until_stopped(background, job.repeat(engine.at_leisure()));
        }
    }
    if has(Role::Query) || has(Role::Schedules) {
        parts.until_stopped(
            &analyst.threads,
            budgets.clone().keep_up(lake.at_leisure(), rules.clone(), service.budgets),
        );
    }

    let public_url = public_url.unwrap_or(own_url.clone());
    let provider = service.access.provider.clone().map(|settings| Provider::new(settings, &public_url)).transpose()?;
    let door = Arc::new(Door::new(service.access, lake).await?);
    let has_answered = CancellationToken::new();
    let (audit, storing) = Audit::new(lake, service.masker, has_answered.clone());
    parts.running.spawn(storing.map(Ok));
    let acceptor =
        |protocols| service.certificate.as_ref().map(|certificate| certificate.acceptor(protocols)).transpose();
    if let Some(certificate) = service.certificate.clone() {
        parts.until_stopped(background, certificate.keep_current());
    }
    if let Some(listener) = listeners.postgres {
        tracing::info!("SQL on postgresql://{}/lake", listener.local_addr()?);
        let tls = acceptor(&["postgresql"])?;
        let serving = postgres::serve(listener, workers.clone(), door.clone(), audit.via("postgres"), tls);
        parts.until_stopped(&analyst.threads, serving);
    }
    if let Some(listener) = &listeners.grpc {
        tracing::info!("OTLP over gRPC on {}", listener.local_addr()?);
    }
    tracing::info!("listening on {own_url}");
    if has(Role::Query) {
        tokio::task::spawn_blocking(http::compress_assets);
    }
    let gate = Gate {
        door,
        provider,
        audit,
        analyst,
        is_https: public_url.starts_with("https://"),
        roles: roles.clone(),
        hosts: service.hosts,
        is_loopback: address.ip().is_loopback(),
    };
    let backing = Backing {
        workers,
        budgets,
        health,
        canaries: service.canaries,
        jobs_folder: service.jobs_folder,
        links: parts.links.clone(),
        started_at,
    };
    let connections = Connections {
        routes: http::routes(gate, backing),
        tls: acceptor(&["h2", "http/1.1"])?,
        idle_timeout: service.idle_timeout,
        stop: parts.stop.clone(),
    };
    let serving =
        listeners.grpc.into_iter().chain([listeners.http]).map(|listener| connections.clone().serve(listener));
    // The audit stops last, so that it has the last requests.
    let answering = has_answered.drop_guard();
    parts.running.spawn(join_all(serving).map(|_| drop(answering)).map(Ok));
    parts.wait().await
}

/// A key may yet come, so it stops no server.
async fn warn_of_unknown(engine: Engine, dimensions: Vec<String>) {
    if let Err(error) = engine.check_dimensions(&dimensions).await {
        tracing::warn!(%error, "a budget or drift goes by an attribute that has not been seen");
    }
    std::future::pending().await
}

/// The running parts of the service. It stops when any of them ends.
struct Parts {
    running: JoinSet<Result<()>>,
    stop: CancellationToken,
    links: Links,
}

impl Parts {
    /// For a loop that may be dropped at any point.
    fn until_stopped(&mut self, threads: &Handle, part: impl Future<Output = ()> + Send + 'static) {
        self.running.spawn_on(self.stop.clone().run_until_cancelled_owned(part).map(|_| Ok(())), threads);
    }

    /// Gives a token that is cancelled once both sources have stored their last batches.
    fn start_sources(&mut self, consumer: Option<TopicReader>, pushes: Arc<Pushes>) -> CancellationToken {
        let stop = self.stop.clone();
        let stopped = CancellationToken::new();
        let running = stopped.clone().drop_guard();
        self.running.spawn(async move {
            let _running = running;
            let consume = async {
                let Some(topics) = consumer else { return Ok(()) };
                topics.follow(stop.clone()).await.inspect_err(|_| stop.cancel())
            };
            let (consumed, ()) = futures::join!(consume, pushes.run(stop.clone()));
            Ok(consumed?)
        });
        stopped
    }

    /// The keeper computes on a thread of its own. It stops after the sources, so that it takes in their last batches.
    fn start_keeper(&mut self, keeper: Keeper, health: RefreshHealth, sources_stopped: CancellationToken) {
        let runtime = Handle::current();
        self.running.spawn_blocking(move || {
            runtime.block_on(keeper::run(keeper, health, sources_stopped));
            Ok(())
        });
    }

    /// The lease is given up only when the last result has been sent.
    fn start_schedules(
        &mut self,
        threads: &Handle,
        schedules: Vec<Schedule>,
        engine: &Engine,
        has_duty: &DutyFlag,
        started_at: Time,
    ) {
        let mut couriers = Vec::new();
        for mut schedule in schedules {
            for target in std::mem::take(&mut schedule.targets) {
                match ResultCourier::new(
                    &engine.lake().at_leisure(),
                    &schedule.name,
                    target,
                    self.links.clone(),
                    started_at,
                ) {
                    Ok(courier) => couriers.push(courier.run(has_duty.clone(), self.stop.clone())),
                    Err(error) => tracing::error!(%error, "cannot make an HTTP client, so no result is sent"),
                }
            }
            self.until_stopped(threads, Runner::new(engine.clone(), schedule, started_at).run(has_duty.clone()));
        }
        let has_sent = CancellationToken::new();
        let sending = has_sent.clone().drop_guard();
        let stop = self.stop.clone();
        let send = async move {
            let _sending = sending;
            // Without couriers it must still last until the stop.
            futures::join!(join_all(couriers), stop.cancelled());
            Ok(())
        };
        self.running.spawn_on(send, threads);
        self.running.spawn(leadership::run(engine.lake().clone(), has_duty.clone(), has_sent).map(Ok));
    }

    fn start_alert_couriers(&mut self, threads: &Handle, receivers: &[Receiver], lake: &Lake, has_duty: &DutyFlag) {
        for receiver in receivers {
            match AlertCourier::new(lake, receiver.clone(), self.links.clone()) {
                Ok(courier) => self.until_stopped(threads, courier.run(has_duty.clone())),
                Err(error) => tracing::error!(%error, "cannot make an HTTP client, so no alert is sent"),
            }
        }
    }

    async fn wait(mut self) -> Result<()> {
        let first = self.running.join_next().await;
        self.stop.cancel();
        let rest = tokio::time::timeout(SHUTDOWN_PATIENCE, self.running.join_all()).await;
        if rest.is_err() {
            tracing::warn!("not every part stopped in time; what was not stored was not acknowledged");
        }
        tracing::info!("stopped");
        first.transpose()?.into_iter().chain(rest.unwrap_or_default()).collect()
    }
}
