//! The step that stands in a local plan for a part that the cluster runs.

use std::io::{BufWriter, Seek};
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use ballista_core::execution_plans::execute_physical_plan;
use ballista_core::extension::SessionConfigExt;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use datafusion::prelude::SessionConfig;
use datafusion_proto::protobuf::PhysicalPlanNode;
use futures::stream::FuturesUnordered;
use futures::{StreamExt, TryStreamExt};
use tracelake_query::QueryError;

use crate::Cluster;
use crate::codec::Codec;
use crate::split::Plan;

#[derive(Debug, Clone)]
pub(crate) struct Remote {
    plan: Plan,
    schema: SchemaRef,
    cluster: Cluster,
    config: SessionConfig,
}

impl Remote {
    pub(crate) fn step(plan: Plan, cluster: &Cluster, config: &SessionConfig) -> Result<Plan> {
        let order = plan.output_ordering().filter(|_| plan.output_partitioning().partition_count() == 1).cloned();
        let schema = plan.schema();
        let remote = Self { plan, schema: schema.clone(), cluster: cluster.clone(), config: config.clone() };
        Ok(Arc::new(StreamingTableExec::try_new(schema, vec![Arc::new(remote)], None, order, false, None)?))
    }

    /// Ballista gives a lost executor's work to the others, but now and then a query is left waiting for good. So after
    /// each loss the query is sent again, and the first to end counts.
    async fn answered(self) -> Result<std::fs::File> {
        let mut attempts = FuturesUnordered::new();
        loop {
            attempts.push(self.clone().fetched());
            tokio::select! {
                Some(answer) = attempts.next() => return answer,
                () = self.cluster.executor_lost() => {}
            }
        }
    }

    /// Executors hand over their rows one after another, and one may die before its turn. So that nobody prints the
    /// first half of an answer, all of it goes to a temporary file first.
    async fn fetched(self) -> Result<std::fs::File> {
        let explain = |error| explained(&self.cluster.scheduler, &error);
        let session = uuid::Uuid::new_v4().to_string();
        let settings = self.config.ballista_config();
        let codec = Codec::default();
        let run = execute_physical_plan::<PhysicalPlanNode>(
            self.cluster.url(),
            &settings,
            self.plan,
            &codec,
            session,
            self.config,
        );
        let mut batches = run.await.map_err(explain)?;
        let mut file = tempfile::tempfile()?;
        let mut writer = StreamWriter::try_new(BufWriter::new(&file), &self.schema)?;
        while let Some(batch) = batches.try_next().await.map_err(explain)? {
            writer.write(&batch)?;
        }
        writer.into_inner()?.into_inner().map_err(std::io::IntoInnerError::into_error)?;
        file.rewind()?;
        Ok(file)
    }
}

impl PartitionStream for Remote {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let remote = self.clone();
        let batches = async move {
            let reader = StreamReader::try_new_buffered(remote.answered().await?, None)?;
            Ok::<_, DataFusionError>(futures::stream::iter(reader).map_err(DataFusionError::from))
        };
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), futures::stream::once(batches).try_flatten()))
    }
}

/// Errors arrive as text, in Rust's debug notation.
fn explained(scheduler: &str, error: &DataFusionError) -> DataFusionError {
    let text = error.message().replace('\\', "");
    if let Some((mistake, _)) = text.split_once("Usage(\"").and_then(|(_, rest)| rest.split_once("\")")) {
        return DataFusionError::External(Box::new(QueryError::Usage(mistake.into())));
    }
    DataFusionError::Execution(match text.split_once("runtime execution error: ") {
        Some((_, cause)) if cause.contains("NotFound") || cause.contains("not found") => format!(
            "an executor lacks a file; give every one this same --lake, or raise upkeep.grace for so long a query: {cause}"
        ),
        Some((_, cause)) => format!("the query failed on an executor: {cause}"),
        None => format!(
            "the cluster at {scheduler} gave no answer; if an executor or the scheduler was lost, run it again: {text}"
        ),
    })
}
