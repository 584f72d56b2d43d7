use std::sync::Arc;

use anyhow::{Context, Result};
use arrow_flight::flight_service_server::FlightServiceServer;
use axum::Router;
use axum::http::StatusCode;
use axum::routing::get;
use ballista_core::config::TaskSchedulingPolicy;
use ballista_core::extension::BallistaConfigGrpcEndpoint;
use ballista_core::flight_proxy_service::BallistaFlightProxyService;
use ballista_core::serde::protobuf::scheduler_grpc_server::SchedulerGrpcServer;
use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::config::SchedulerConfig;
use ballista_scheduler::scheduler_process::create_scheduler;
use ballista_scheduler::scheduler_server::SchedulerServer;
use datafusion::datasource::object_store::ObjectStoreUrl;
use datafusion::execution::SessionState;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::object_store::memory::InMemory;
use datafusion::prelude::SessionConfig;
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};
use tokio::net::TcpListener;
use tonic::service::Routes;
use tracelake_query::Engine;

use crate::codec::Codec;
use crate::{LARGEST_MESSAGE, Node, Token};

/// An executor that is silent for this many seconds has its work given to others.
const EXECUTOR_TIMEOUT: u64 = 20;

/// Executors ask for work and count their own free cores. A scheduler that pushes work never gets back the core of a
/// task that outlives its query, so in the end nothing runs.
pub(crate) const SCHEDULING: TaskSchedulingPolicy = TaskSchedulingPolicy::PullStaged;

/// The header in which `/readyz` gives the number of executors.
pub(crate) const EXECUTORS: &str = "tracelake-executors";

/// Hands the stages of each query to executors, for good. It holds nothing that outlives a query.
pub async fn run_scheduler(node: &Node) -> Result<()> {
    let listener = TcpListener::bind(node.listen)
        .await
        .with_context(|| format!("cannot listen on {}; choose another address with --listen", node.listen))?;
    let address = listener.local_addr()?;
    let config = SchedulerConfig {
        external_host: node.host.clone(),
        bind_host: address.ip().to_string(),
        bind_port: address.port(),
        // Clients then need to reach the scheduler alone.
        enable_embedded_flight_proxy: true,
        scheduling_policy: SCHEDULING,
        executor_timeout_seconds: EXECUTOR_TIMEOUT,
        no_executors_grace_period_seconds: EXECUTOR_TIMEOUT,
        expire_dead_executor_interval_seconds: 2,
        grpc_client_max_message_size: LARGEST_MESSAGE,
        override_session_builder: Some(Arc::new(state_without_lake)),
        override_physical_codec: Some(Arc::new(Codec::default())),
        override_create_grpc_client_endpoint: Some(node.token.on_connections()),
        ..SchedulerConfig::default()
    };
    let cluster = BallistaCluster::new_from_config(&config).await?;
    let scheduler = create_scheduler::<LogicalPlanNode, PhysicalPlanNode>(cluster, Arc::new(config)).await?;
    tracing::info!("scheduling on {address}");
    let routes = routes(scheduler, &node.token);
    Ok(axum::serve(listener, routes.into_make_service_with_connect_info::<std::net::SocketAddr>()).await?)
}

/// Ballista's own server has no place for a guard.
fn routes(scheduler: SchedulerServer<LogicalPlanNode, PhysicalPlanNode>, token: &Token) -> Router {
    let largest = LARGEST_MESSAGE as usize;
    let executors = scheduler.state.executor_manager.clone();
    let readiness = async move || {
        let count = executors.get_executors_state().await.map_or(0, |all| all.len());
        let status = if count > 0 { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
        (status, [(EXECUTORS, count.to_string())])
    };
    let to_executors = Arc::new(BallistaConfigGrpcEndpoint::new(token.on_connections()));
    let proxy = BallistaFlightProxyService::new(largest, largest, false, Some(to_executors));
    let services = Routes::new(
        SchedulerGrpcServer::new(scheduler).max_decoding_message_size(largest).max_encoding_message_size(largest),
    )
    .add_service(FlightServiceServer::new(proxy).max_decoding_message_size(largest).max_encoding_message_size(largest));
    token.guard(services.into_axum_router().route("/readyz", get(readiness))).route("/healthz", get(async || "ok"))
}

/// Enough to decode a plan, which asks for the store although it reads nothing.
pub(crate) fn state_without_lake(config: SessionConfig) -> datafusion::error::Result<SessionState> {
    let runtime = RuntimeEnv::default();
    runtime.register_object_store(ObjectStoreUrl::parse(Engine::STORE_URL)?.as_ref(), Arc::new(InMemory::new()));
    Engine::bare_state(config, Arc::new(runtime))
}
