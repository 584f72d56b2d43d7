//! Groups in one pass where there are nearly as many groups as rows.
//!
//! DataFusion adds up each partition and then adds up the results. For sessions, which have a task or two, the first
//! pass saves nothing and costs as much as the second.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{ExecutionPlan, Partitioning};

/// The name that our queries give to such a key.
const KEY: &str = "unit";

#[derive(Debug)]
pub(crate) struct OnePassByUnit;

impl PhysicalOptimizerRule for OnePassByUnit {
    fn optimize(&self, plan: Arc<dyn ExecutionPlan>, _: &ConfigOptions) -> Result<Arc<dyn ExecutionPlan>> {
        let rewrite = |plan: Arc<dyn ExecutionPlan>| {
            let Some((first, partitions)) = first_pass(&plan) else { return Ok(Transformed::no(plan)) };
            let by_key = Partitioning::Hash(first.group_expr().input_exprs(), partitions);
            let only = AggregateExec::try_new(
                AggregateMode::SinglePartitioned,
                first.group_expr().clone(),
                first.aggr_expr().to_vec(),
                first.filter_expr().to_vec(),
                Arc::new(RepartitionExec::try_new(first.input().clone(), by_key)?),
                first.input_schema(),
            )?;
            Ok(Transformed::yes(Arc::new(only) as Arc<dyn ExecutionPlan>))
        };
        Ok(plan.transform_down(rewrite)?.data)
    }

    fn name(&self) -> &str {
        "OnePassByUnit"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// If `plan` is the second pass of an unordered grouping by [`KEY`]: the first, and the partitions between them.
fn first_pass(plan: &Arc<dyn ExecutionPlan>) -> Option<(&AggregateExec, usize)> {
    let second = plan.downcast_ref::<AggregateExec>()?;
    let between = second.input().downcast_ref::<RepartitionExec>()?;
    let first = between.input().downcast_ref::<AggregateExec>()?;
    let is_by_key = first.group_expr().is_single() && matches!(first.group_expr().expr(), [(_, name)] if name == KEY);
    let are_passes = (first.mode(), second.mode()) == (&AggregateMode::Partial, &AggregateMode::FinalPartitioned);
    (is_by_key && are_passes && plan.properties().output_ordering().is_none())
        .then(|| (first, between.partitioning().partition_count()))
}
