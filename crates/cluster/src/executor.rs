use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use arrow_flight::flight_service_server::FlightServiceServer;
use ballista_core::extension::SessionConfigExt;
use ballista_core::registry::BallistaFunctionRegistry;
use ballista_core::utils::{create_grpc_server, default_config_producer};
use ballista_executor::ArrowFlightServerProvider;
use ballista_executor::execution_engine::DefaultExecutionEngine;
use ballista_executor::executor_process::{ExecutorProcessConfig, start_executor_process};
use ballista_executor::flight_service::BallistaFlightService;
use ballista_executor::health::ExecutorHealth;
use datafusion::datasource::object_store::ObjectStoreUrl;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::prelude::SessionConfig;
use tonic::service::Routes;
use tracelake_query::Engine;
use tracelake_store::Lake;

use crate::codec::Codec;
use crate::scheduler::{SCHEDULING, state_without_lake};
use crate::unmetered::UnmeteredEngine;
use crate::{LARGEST_MESSAGE, Node, Token};

/// Runs the stages that a scheduler hands it.
pub struct Executor {
    /// It also takes the next port.
    pub node: Node,
    pub scheduler_host: String,
    pub scheduler_port: u16,
    /// `None` for all.
    pub cores: Option<usize>,
    /// Where a folder is made for the rows that pass between stages, and for spills.
    pub scratch: PathBuf,
}

impl Executor {
    /// Until SIGTERM or SIGINT.
    pub async fn run(self, lake: &Lake) -> Result<()> {
        let listen = self.node.listen;
        let control_port = listen.port().checked_add(1).filter(|port| *port > 1);
        let control_port =
            control_port.context("an executor takes its port and the next; choose one from 1 to 65534")?;
        for port in [listen.port(), control_port] {
            std::net::TcpListener::bind((listen.ip(), port))
                .with_context(|| format!("cannot listen on port {port}; choose another address with --listen"))?;
        }
        // Ballista empties its folder, so it gets one that holds nothing else.
        let scratch =
            tempfile::Builder::new().prefix("tracelake-executor-").tempdir_in(&self.scratch).with_context(|| {
                format!("cannot write in {}; choose another folder with --scratch", self.scratch.display())
            })?;
        let store = lake.store();
        let spills = scratch.path().to_owned();
        let runtime = move |_: &SessionConfig| {
            let runtime = RuntimeEnvBuilder::new().with_temp_file_path(&spills).build_arc()?;
            runtime.register_object_store(ObjectStoreUrl::parse(Engine::STORE_URL)?.as_ref(), store.clone());
            Ok(runtime)
        };
        let functions = BallistaFunctionRegistry::from(&state_without_lake(SessionConfig::new())?);
        let health = ExecutorHealth::new();
        let scheduler = format!("{}:{}", self.scheduler_host, self.scheduler_port);
        let token = self.node.token;
        let to_others = token.on_connections();
        let session_config =
            move || default_config_producer().with_ballista_override_create_grpc_client_endpoint(to_others.clone());
        let config = ExecutorProcessConfig {
            bind_host: if listen.is_ipv6() { format!("[{}]", listen.ip()) } else { listen.ip().to_string() },
            external_host: Some(self.node.host),
            port: listen.port(),
            grpc_port: control_port,
            scheduler_host: self.scheduler_host,
            scheduler_port: self.scheduler_port,
            // Any number but zero makes it wait for a scheduler that starts later.
            scheduler_connect_timeout_seconds: 60,
            vcores: self.cores.unwrap_or(0),
            work_dir: Some(scratch.path().to_string_lossy().into_owned()),
            task_scheduling_policy: SCHEDULING,
            job_data_clean_up_interval_seconds: 600,
            job_data_ttl_seconds: 24 * 3600,
            grpc_max_decoding_message_size: LARGEST_MESSAGE,
            grpc_max_encoding_message_size: LARGEST_MESSAGE,
            override_execution_engine: Some(Arc::new(UnmeteredEngine(DefaultExecutionEngine::new()))),
            override_function_registry: Some(Arc::new(functions)),
            override_runtime_producer: Some(Arc::new(runtime)),
            override_physical_codec: Some(Arc::new(Codec::default())),
            override_config_producer: Some(Arc::new(session_config)),
            override_create_grpc_client_endpoint: Some(token.on_connections()),
            override_arrow_flight_service: Some(guarded_rows(token)),
            health: health.clone(),
            ..ExecutorProcessConfig::default()
        };
        tracing::info!("waiting for the scheduler at {scheduler}");
        tokio::spawn(log_changes(health, scheduler));
        Ok(start_executor_process(Arc::new(config)).await?)
    }
}

/// Serves the rows that pass between stages.
fn guarded_rows(token: Token) -> Arc<ArrowFlightServerProvider> {
    Arc::new(move |folder, address, mut shutdown, settings| {
        let largest = LARGEST_MESSAGE as usize;
        let rows = FlightServiceServer::new(BallistaFlightService::new(folder));
        let rows = Routes::new(rows.max_decoding_message_size(largest).max_encoding_message_size(largest));
        let server = create_grpc_server(&settings).add_routes(token.guard(rows.into_axum_router()).into());
        tokio::spawn(async move { Ok(server.serve_with_shutdown(address, shutdown.recv()).await?) })
    })
}

async fn log_changes(health: ExecutorHealth, scheduler: String) {
    let mut was_ready = false;
    loop {
        tokio::time::sleep(Duration::from_millis(100)).await;
        match (std::mem::replace(&mut was_ready, health.is_ready()), was_ready) {
            (false, true) => tracing::info!("joined the scheduler at {scheduler}"),
            (true, false) => tracing::warn!("lost the scheduler at {scheduler}; trying again"),
            _ => {}
        }
    }
}
