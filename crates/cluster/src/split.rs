//! Decides which steps of a plan the cluster runs.
//!
//! DataFusion's wire format refuses some steps and silently drops parts of others, such as a window's `FILTER`. So a
//! part of a plan is sent only if it decodes to what was encoded. The steps above it run in this process.

use std::sync::Arc;

use datafusion::common::tree_node::TreeNode;
use datafusion::datasource::physical_plan::FileScanConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::ensure_requirements::EnsureRequirements;
use datafusion::physical_optimizer::output_requirements::OutputRequirements;
use datafusion::physical_optimizer::sanity_checker::SanityCheckPlan;
use datafusion::physical_plan::analyze::AnalyzeExec;
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, replace_children_if_necessary};
use datafusion::prelude::SessionConfig;
use datafusion_proto::physical_plan::AsExecutionPlan;
use datafusion_proto::protobuf::PhysicalPlanNode;

use crate::Cluster;
use crate::codec::Codec;
use crate::describe::describe;
use crate::remote::Remote;
use crate::repair::repaired;
use crate::scheduler::state_without_lake;

pub(crate) type Plan = Arc<dyn ExecutionPlan>;

pub(crate) fn split(plan: Plan, cluster: &Cluster, config: &SessionConfig) -> Result<Plan> {
    let splitter = Splitter { cluster, config, far_side: state_without_lake(config.clone())?.task_ctx() };
    if !reads_files(&plan) {
        return Ok(plan);
    }
    if let Some(remote) = splitter.sent(&plan)? {
        return Ok(remote);
    }
    // What comes back is one partition, so the steps that stay need their sorts and shuffles worked out again.
    let options = config.options();
    let plan = splitter.kept(OutputRequirements::new_add_mode().optimize(plan, options)?)?;
    let plan = EnsureRequirements::new().optimize(plan, options)?;
    SanityCheckPlan::new().optimize(OutputRequirements::new_remove_mode().optimize(plan, options)?, options)
}

struct Splitter<'a> {
    cluster: &'a Cluster,
    config: &'a SessionConfig,
    /// What the scheduler and the executors decode with.
    far_side: Arc<TaskContext>,
}

impl Splitter<'_> {
    /// A step that stands for the whole of `plan`, if the cluster can run that.
    fn sent(&self, plan: &Plan) -> Result<Option<Plan>> {
        let sound =
            repaired(plan.clone()).and_then(|plan| SanityCheckPlan::new().optimize(plan, self.config.options()));
        let sound = sound.inspect_err(|error| tracing::debug!("cannot be repaired: {error}")).ok();
        sound
            .filter(|plan| self.survives_travel(plan))
            .map(|plan| Remote::step(plan, self.cluster, self.config))
            .transpose()
    }

    /// `plan` with its first step in this process, and as much as can be of the rest on the cluster.
    fn kept(&self, plan: Plan) -> Result<Plan> {
        let mut inputs = Vec::new();
        let mut is_to_blame = true;
        for input in plan.children() {
            inputs.push(match reads_files(input).then(|| self.sent(input)).transpose()? {
                None => input.clone(),
                Some(Some(remote)) => remote,
                Some(None) => {
                    is_to_blame = false;
                    self.kept(input.clone())?
                }
            });
        }
        if is_to_blame && !plan.is::<AnalyzeExec>() && plan.name() != "OutputRequirementExec" {
            tracing::warn!(
                "the cluster cannot run this query's {}, so that step and those after it run here",
                plan.name()
            );
        }
        replace_children_if_necessary(plan, inputs)
    }

    fn survives_travel(&self, plan: &Plan) -> bool {
        let codec = Codec::default();
        let travel = || {
            let mut bytes = Vec::new();
            PhysicalPlanNode::try_from_physical_plan(plan.clone(), &codec)?.try_encode(&mut bytes)?;
            // Decoding refuses a plan that is too deep.
            PhysicalPlanNode::try_decode(&bytes)?.try_into_physical_plan(&self.far_side, &codec)
        };
        let arrived = travel();
        let sent = describe(plan);
        let arrived = arrived.map(|arrived| describe(&arrived));
        let survives = arrived.as_ref().is_ok_and(|arrived| *arrived == sent);
        if !survives {
            tracing::debug!("sent:\n{sent}\narrived:\n{}", arrived.unwrap_or_else(|error| error.to_string()));
        }
        survives && !any_step(plan, needs_one_process)
    }
}

fn needs_one_process(step: &Plan) -> bool {
    let hash_join = step.downcast_ref::<HashJoinExec>();
    // The scheduler may swap a join's sides, and so lose an order that later steps count on.
    let is_ordered_join = (hash_join.is_some() || step.is::<NestedLoopJoinExec>()) && step.output_ordering().is_some();
    is_ordered_join || step.is::<AnalyzeExec>() || hash_join.is_some_and(|join| join.null_aware)
}

fn reads_files(plan: &Plan) -> bool {
    any_step(plan, |step| {
        step.downcast_ref::<DataSourceExec>().is_some_and(|scan| scan.data_source().is::<FileScanConfig>())
    })
}

fn any_step(plan: &Plan, holds: impl Fn(&Plan) -> bool) -> bool {
    plan.exists(|step| Ok(holds(step))).unwrap_or(true)
}
