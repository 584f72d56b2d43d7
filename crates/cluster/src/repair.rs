//! Rewrites the steps that would go wrong on a cluster, where each partition is a task of its own.

use std::sync::Arc;

use datafusion::common::JoinType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::Result;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::joins::NestedLoopJoinExec;
use datafusion::physical_plan::limit::{GlobalLimitExec, LocalLimitExec};
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::{ExecutionPlanProperties, replace_children_if_necessary};

use crate::split::Plan;

pub(crate) fn repaired(plan: Plan) -> Result<Plan> {
    let repair = |step: Plan| {
        let repaired = probed_once(&step)?.or_else(|| sorted_again(&step)).or_else(|| limited_apart(&step));
        Ok(repaired.map_or(Transformed::no(step), Transformed::yes))
    };
    Ok(plan.transform_up(repair)?.data)
}

/// Which left rows had no match is known only to a task that has seen every right row.
fn probed_once(step: &Plan) -> Result<Option<Plan>> {
    use JoinType::{Full, Left, LeftAnti, LeftMark, LeftSemi};
    let join = step.downcast_ref::<NestedLoopJoinExec>();
    let Some(join) = join.filter(|join| matches!(join.join_type(), Left | Full | LeftSemi | LeftAnti | LeftMark))
    else {
        return Ok(None);
    };
    // The scheduler would take a bare merge out again. A limit insists on one partition, even if it lets all rows pass.
    let whole = GlobalLimitExec::new(Arc::new(CoalescePartitionsExec::new(join.right().clone())), 0, None);
    replace_children_if_necessary(step.clone(), vec![join.left().clone(), Arc::new(whole)]).map(Some)
}

/// A shuffle between processes keeps no order.
fn sorted_again(step: &Plan) -> Option<Plan> {
    let order = step.output_ordering().filter(|_| step.is::<RepartitionExec>())?;
    Some(Arc::new(SortExec::new(order.clone(), step.clone()).with_preserve_partitioning(true)))
}

/// Ballista cuts rows in memory down to one task's partitions, and loses their limit on the way.
fn limited_apart(step: &Plan) -> Option<Plan> {
    let is_in_memory = step.downcast_ref::<DataSourceExec>()?.data_source().is::<MemorySourceConfig>();
    let limit = step.fetch().filter(|_| is_in_memory)?;
    Some(Arc::new(LocalLimitExec::new(step.clone(), limit)))
}
