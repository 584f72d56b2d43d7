//! Makes an [`Engine`] send its queries to a scheduler.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use ballista_core::extension::SessionConfigExt;
use ballista_core::optimizer::with_ballista_optimizer_rules;
use datafusion::catalog::Session;
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use tracelake_query::Engine;

use crate::scheduler::EXECUTORS;
use crate::split::split;
use crate::{LARGEST_MESSAGE, Token, subqueries};

/// A scheduler that has answered.
#[derive(Debug, Clone)]
pub struct Cluster {
    /// As `HOST:PORT`.
    pub(crate) scheduler: String,
    partitions: usize,
    token: Token,
}

impl Cluster {
    /// `partitions` is how many tasks each stage of a query is cut into.
    pub async fn connect(scheduler: &str, partitions: usize, token: Token) -> Result<Self> {
        let cluster = Self { scheduler: scheduler.into(), partitions, token };
        let answer = cluster.readiness().await.map_err(|_| {
            anyhow!("no scheduler answers at {scheduler}; check --scheduler, or start `tracelake cluster scheduler`")
        })?;
        ensure!(
            answer.status() != reqwest::StatusCode::UNAUTHORIZED,
            "the scheduler at {scheduler} has a token; set {} to the same",
            Token::VARIABLE
        );
        ensure!(
            answer.headers().contains_key(EXECUTORS),
            "what answers at {scheduler} is not a scheduler; give the address of `tracelake cluster scheduler`"
        );
        ensure!(
            answer.status().is_success(),
            "the scheduler at {scheduler} has no executor; start `tracelake cluster executor --scheduler {scheduler}`"
        );
        Ok(cluster)
    }

    async fn readiness(&self) -> reqwest::Result<reqwest::Response> {
        let client = reqwest::Client::builder().no_proxy().timeout(Duration::from_secs(10)).build()?;
        client
            .get(format!("{}/readyz", self.url()))
            .header(reqwest::header::USER_AGENT, self.token.user_agent())
            .send()
            .await
    }

    async fn executors(&self) -> Option<usize> {
        self.readiness().await.ok()?.headers().get(EXECUTORS)?.to_str().ok()?.parse().ok()
    }

    /// Returns once the scheduler has fewer executors than it had, and still has some.
    pub(crate) async fn executor_lost(&self) {
        let mut most = 0;
        loop {
            match self.executors().await {
                Some(count) if (1..most).contains(&count) => return,
                count => most = most.max(count.unwrap_or(0)),
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    pub fn drive(self, engine: Engine) -> Engine {
        engine.distributed(move |state| self.adapt(state))
    }

    pub(crate) fn url(&self) -> String {
        format!("http://{}", self.scheduler)
    }

    fn adapt(&self, state: SessionState) -> SessionState {
        let config = state.config().clone().upgrade_for_ballista().with_target_partitions(self.partitions);
        // A join whose one side every task holds whole needs its tasks to share what matched, which they cannot.
        let mut config = config
            .with_ballista_broadcast_join_threshold_bytes(0)
            .with_ballista_broadcast_join_threshold_rows(0)
            .with_ballista_override_create_grpc_client_endpoint(self.token.on_connections())
            .with_ballista_grpc_client_max_message_size(LARGEST_MESSAGE as usize);
        let optimizer = &mut config.options_mut().optimizer;
        // Only a hint to the Parquet reader, which the wire format drops.
        optimizer.enable_sort_pushdown = false;
        optimizer.enable_physical_uncorrelated_scalar_subquery = true;
        optimizer.prefer_hash_join = true;
        optimizer.hash_join_single_partition_threshold = 0;
        optimizer.hash_join_single_partition_threshold_rows = 0;
        let rules = with_ballista_optimizer_rules(state.optimizers());
        let state = SessionStateBuilder::new_from_existing(state).with_config(config).with_optimizer_rules(rules);
        state.with_query_planner(Arc::new(self.clone())).build()
    }
}

#[async_trait::async_trait]
impl QueryPlanner for Cluster {
    async fn create_physical_plan(
        &self,
        query: &LogicalPlan,
        session: &dyn Session,
    ) -> datafusion::error::Result<Arc<dyn ExecutionPlan>> {
        let query = subqueries::answered(query, self, session).await?;
        split(DefaultPhysicalPlanner::default().create_physical_plan(&query, session).await?, self, session.config())
    }
}
