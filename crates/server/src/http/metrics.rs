//! `/metrics`, for Prometheus.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;
use tokio::time::timeout;
use tracelake_analyses::panels::{AgentFigures, agent_figures};
use tracelake_model::Time;
use tracelake_notify::AlertLedger;
use tracelake_store::Cadence;

use super::error::{ApiError, ApiResult};
use crate::analyst::Analyst;
use crate::health::Health;
use crate::lag::Lag;

const AGENT_WINDOW: Duration = Duration::from_secs(3600);
/// Twice this is within the ten seconds that Prometheus waits.
const LAKE_PATIENCE: Duration = Duration::from_secs(4);
const REUSED_FOR: Duration = Duration::from_secs(15);
const LONGEST_LABEL: usize = 100;

type Figure = fn(&AgentFigures) -> Option<f64>;

const AGENT_GAUGES: [(&str, &str, Figure); 8] = [
    ("agent_tasks", "Closed tasks", |row| Some(row.tasks)),
    ("agent_success_rate", "The success rate", |row| row.success_rate),
    ("agent_success_rate_low", "The low end of the success rate's 95% interval", |row| row.success_low),
    ("agent_success_rate_high", "The high end of the success rate's 95% interval", |row| row.success_high),
    ("agent_cost_usd", "The cost", |row| row.cost_usd),
    ("agent_cost_per_success_usd", "The cost per success", |row| row.cost_per_success_usd),
    ("agent_reasoning_ratio", "The reasoning ratio", |row| row.reasoning_ratio),
    ("agent_p95_seconds", "The 95th percentile of duration", |row| row.p95_seconds),
];

#[derive(Clone)]
pub(super) struct Meters {
    health: Health,
    analyst: Analyst,
    started_at: Time,
    /// Only a server that answers queries has the agents' figures.
    has_agents: bool,
    agents: Arc<tokio::sync::Mutex<Option<KnownAgents>>>,
}

struct KnownAgents {
    rows: Vec<AgentFigures>,
    renewal: Cadence,
}

impl Meters {
    pub(super) fn new(health: Health, analyst: Analyst, started_at: Time, has_agents: bool) -> Self {
        Self { health, analyst, started_at, has_agents, agents: Arc::default() }
    }
}

/// The pipeline's health, and the agents' headline figures
#[utoipa::path(get, path = "/metrics", tag = "health", responses((status = 200, description = "OpenMetrics text", body = String)))]
pub(super) async fn metrics(State(meters): State<Meters>) -> ApiResult<Response> {
    let Meters { health, analyst, started_at, .. } = &meters;
    let mut registry = Registry::with_prefix("tracelake");
    // What needs the lake is left out while it cannot be read, which is when the rest matters most.
    let is_store_up = health.store.problem().is_none();
    let from_lake = async {
        let engine = analyst.engine.at_leisure();
        futures::join!(AlertLedger::firing(engine.lake()), Lag::at(engine.lake().now(), &engine, *started_at))
    };
    let (alerts, lag) = timeout(LAKE_PATIENCE, from_lake).await.ok().unzip();
    let firing = alerts.and_then(Result::ok).map(|ledger| ledger.alerts.len() as f64);
    let gauges = [
        ("ready", "1 while records are being stored and tasks refreshed", Some(f64::from(health.problem().is_none()))),
        ("store_up", "1 while the lake's storage takes writes", Some(f64::from(is_store_up))),
        ("leader", "1 if this process leads the refresh", Some(f64::from(health.refresh.has_duty.is_set()))),
        (
            "schedules_leader",
            "1 if this process runs the alerts and schedules",
            Some(f64::from(health.runs_schedules.is_set())),
        ),
        (
            "lag_seconds",
            "How far tasks are behind what has been sent",
            lag.and_then(Result::ok).map(|lag| lag.behind.as_secs_f64()),
        ),
        (
            "kafka_lag_records",
            "Records in this consumer's partitions that are not yet stored",
            health.kafka_lag().map(|records| records as f64),
        ),
        ("alerts_firing", "Alerts that are firing", firing),
    ];
    for (name, help, value) in gauges {
        if let Some(value) = value {
            registry.register(name, help, ConstGauge::new(value));
        }
    }
    health.pushes.meters.register(&mut registry);
    registry.register("shards", "How many of the lake's 8 shards this process derives", health.refresh.shards.clone());
    let upkeep_failures = health.refresh.upkeep_failures.clone();
    registry.register("upkeep_failures", "Failed attempts to write checkpoints or delete old files", upkeep_failures);
    if is_store_up && meters.has_agents {
        let _ = timeout(LAKE_PATIENCE, register_agents(&meters, &mut registry)).await;
    }
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &registry).map_err(ApiError::fault)?;
    Ok(([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text).into_response())
}

async fn register_agents(meters: &Meters, registry: &mut Registry) {
    let lake = meters.analyst.lake();
    let mut known = meters.agents.lock().await;
    if known.as_ref().is_none_or(|known| known.renewal.is_due(lake.now())) {
        let since = lake.now().minus(AGENT_WINDOW);
        *known = match meters
            .analyst
            .view(async move |engine| agent_figures(&engine.at_leisure(), since, LONGEST_LABEL).await)
            .await
        {
            Ok(rows) if rows.is_empty() => None,
            Ok(rows) => Some(KnownAgents { rows, renewal: Cadence::after(lake.now(), REUSED_FOR) }),
            Err(error) => {
                tracing::error!(%error, "cannot compute the agents' metrics");
                None
            }
        };
    }
    for (name, help, figure) in AGENT_GAUGES {
        let family = Family::<[(&str, String); 2], Gauge<f64, AtomicU64>>::default();
        for row in known.iter().flat_map(|known| &known.rows) {
            if let Some(value) = figure(row) {
                family.get_or_create(&[("agent", row.agent.clone()), ("release", row.release.clone())]).set(value);
            }
        }
        registry.register(name, format!("{help} over the last hour"), family);
    }
    let bases = Family::<[(&str, String); 3], Gauge>::default();
    for row in known.iter().flat_map(|known| &known.rows) {
        if let Some(basis) = row.basis.clone() {
            bases
                .get_or_create(&[("agent", row.agent.clone()), ("release", row.release.clone()), ("basis", basis)])
                .set(1);
        }
    }
    let help = "1 for what the success rate rests on; on status it is only the share that finished without error";
    registry.register("agent_success_basis", help, bases);
}
