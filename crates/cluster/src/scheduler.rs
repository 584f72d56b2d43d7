use std::sync::Arc;

use anyhow::{Context, Result};
use ballista_core::config::TaskSchedulingPolicy;
use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::config::SchedulerConfig;
use ballista_scheduler::scheduler_process::{create_scheduler, start_grpc_service_with_listener};
use datafusion::datasource::object_store::ObjectStoreUrl;
use datafusion::execution::SessionState;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::object_store::memory::InMemory;
use datafusion::prelude::SessionConfig;
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};
use tokio::net::TcpListener;
use tracelake_query::Engine;

use crate::codec::Codec;
use crate::{LARGEST_MESSAGE, Node};

/// An executor that is silent for this many seconds has its work given to others.
const EXECUTOR_TIMEOUT: u64 = 20;

/// Executors ask for work and count their own free cores. A scheduler that pushes work never gets back the core of a
/// task that outlives its query, so in the end nothing runs.
pub(crate) const SCHEDULING: TaskSchedulingPolicy = TaskSchedulingPolicy::PullStaged;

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
        grpc_server_max_decoding_message_size: LARGEST_MESSAGE,
        grpc_server_max_encoding_message_size: LARGEST_MESSAGE,
        grpc_client_max_message_size: LARGEST_MESSAGE,
        override_session_builder: Some(Arc::new(state_without_lake)),
        override_physical_codec: Some(Arc::new(Codec::default())),
        ..SchedulerConfig::default()
    };
    let cluster = BallistaCluster::new_from_config(&config).await?;
    let scheduler = create_scheduler::<LogicalPlanNode, PhysicalPlanNode>(cluster, Arc::new(config)).await?;
    tracing::info!("scheduling on {address}");
    Ok(start_grpc_service_with_listener(listener, scheduler).await?)
}

/// Enough to decode a plan, which asks for the store although it reads nothing.
pub(crate) fn state_without_lake(config: SessionConfig) -> datafusion::error::Result<SessionState> {
    let runtime = RuntimeEnv::default();
    runtime.register_object_store(ObjectStoreUrl::parse(Engine::STORE_URL)?.as_ref(), Arc::new(InMemory::new()));
    Engine::bare_state(config, Arc::new(runtime))
}
