//! `/metrics`, for Prometheus.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::{Duration, Instant};

use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;
use serde_json::{Map, Value};
use tokio::time::timeout;
use tracelake_model::Time;

use super::apart;
use super::error::{ApiError, ApiResult};
use crate::Role;
use crate::shared::Shared;

const AGENT_WINDOW: Duration = Duration::from_secs(3600);
/// Twice this is within the ten seconds that Prometheus waits.
const LAKE_PATIENCE: Duration = Duration::from_secs(4);
const REUSED_FOR: Duration = Duration::from_secs(15);
const LONGEST_LABEL: usize = 100;
const AGENT_FIGURES: [(&str, &str); 6] = [
    ("tasks", "Closed tasks"),
    ("success_rate", "The success rate"),
    ("cost_usd", "The cost"),
    ("cost_per_success_usd", "The cost per success"),
    ("reasoning_ratio", "The reasoning ratio"),
    ("p95_seconds", "The 95th percentile of duration"),
];

/// The rows of the agents' figures, and when they were computed.
pub(crate) type AgentFigures = tokio::sync::Mutex<Option<(Instant, Vec<Map<String, Value>>)>>;

/// The pipeline's health, and the agents' headline figures
#[utoipa::path(get, path = "/metrics", tag = "health", responses((status = 200, description = "OpenMetrics text", body = String)))]
pub(super) async fn metrics(State(shared): State<Arc<Shared>>) -> ApiResult<Response> {
    let (service, mut registry) = (&shared.service, Registry::with_prefix("tracelake"));
    // What needs the lake is left out while it cannot be read, which is when the rest matters most.
    let is_store_up = shared.store_health.lock().problem().is_none();
    let from_lake = async { futures::join!(service.lake.read_alerts(Time(i64::MAX)), shared.lag()) };
    let (alerts, lag) = timeout(LAKE_PATIENCE, from_lake).await.ok().unzip();
    let firing = alerts.and_then(Result::ok).map(|ledger| ledger.alerts.len() as f64);
    let gauges = [
        ("ready", "1 while records are being stored and tasks refreshed", Some(f64::from(shared.problem().is_none()))),
        ("store_up", "1 while the lake's storage takes writes", Some(f64::from(is_store_up))),
        ("leader", "1 if this process refreshes the lake", Some(f64::from(shared.refreshes()))),
        (
            "schedules_leader",
            "1 if this process runs the alerts and schedules",
            Some(f64::from(shared.runs_schedules())),
        ),
        (
            "lag_seconds",
            "How far tasks are behind what has been sent",
            lag.and_then(Result::ok).map(|lag| lag.as_secs_f64()),
        ),
        (
            "kafka_lag_records",
            "Records in this consumer's partitions that are not yet stored",
            shared.consumer().and_then(|topics| Some(topics.health().lag? as f64)),
        ),
        ("alerts_firing", "Alerts that are firing", firing),
    ];
    for (name, help, value) in gauges {
        value.into_iter().for_each(|value| registry.register(name, help, ConstGauge::new(value)));
    }
    service.pushes.meters.register(&mut registry);
    let upkeep_failures = shared.upkeep_failures.clone();
    registry.register("upkeep_failures", "Failed attempts to write checkpoints or delete old files", upkeep_failures);
    if is_store_up && shared.has(Role::Query) {
        let _ = timeout(LAKE_PATIENCE, register_agents(&shared, &mut registry)).await;
    }
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &registry).map_err(ApiError::fault)?;
    Ok(([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text).into_response())
}

async fn register_agents(shared: &Arc<Shared>, registry: &mut Registry) {
    let mut known = shared.agent_figures.lock().await;
    if known.as_ref().is_none_or(|(time, _)| time.elapsed() > REUSED_FOR) {
        let since = shared.service.lake.now().minus(AGENT_WINDOW);
        let figures = apart(shared, async move |shared| shared.engine.agent_figures(since, LONGEST_LABEL).await).await;
        *known = figures.ok().filter(|rows| !rows.is_empty()).map(|rows| (Instant::now(), rows));
    }
    for (column, help) in AGENT_FIGURES {
        let family = Family::<[(&str, String); 2], Gauge<f64, AtomicU64>>::default();
        for row in known.iter().flat_map(|(_, rows)| rows) {
            let label = |name| (name, row[name].as_str().unwrap_or_default().to_owned());
            if let Some(value) = row[column].as_f64() {
                family.get_or_create(&["agent", "release"].map(label)).set(value);
            }
        }
        registry.register(format!("agent_{column}"), format!("{help} over the last hour"), family);
    }
}
