//! Groups in one pass where there are nearly as many groups as rows.
//!
//! DataFusion adds up each partition and then adds up the results. For sessions, which have a task or two, the first
//! pass saves nothing and costs as much as the second.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::utils::take_function_args;
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility};
use datafusion::physical_expr::ScalarFunctionExpr;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{ExecutionPlan, Partitioning};

/// `nearly_unique(key)` is the key itself. A query groups by it to ask for one pass.
pub(crate) fn nearly_unique() -> ScalarUDF {
    NearlyUnique(Signature::exact(vec![DataType::Int64], Volatility::Immutable)).into()
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct NearlyUnique(Signature);

impl ScalarUDFImpl for NearlyUnique {
    fn name(&self) -> &str {
        "nearly_unique"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Int64)
    }

    fn invoke_with_args(&self, arguments: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let [key] = take_function_args(self.name(), arguments.args)?;
        Ok(key)
    }
}

#[derive(Debug)]
pub(crate) struct OnePassByNearlyUniqueKey;

impl PhysicalOptimizerRule for OnePassByNearlyUniqueKey {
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
        "OnePassByNearlyUniqueKey"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// If `plan` is the second pass of an unordered grouping by [`nearly_unique`]: the first, and the partitions between them.
fn first_pass(plan: &Arc<dyn ExecutionPlan>) -> Option<(&AggregateExec, usize)> {
    let second = plan.downcast_ref::<AggregateExec>()?;
    let between = second.input().downcast_ref::<RepartitionExec>()?;
    let first = between.input().downcast_ref::<AggregateExec>()?;
    let [(key, _)] = first.group_expr().expr() else { return None };
    let is_by_key =
        first.group_expr().is_single() && ScalarFunctionExpr::try_downcast_func::<NearlyUnique>(key.as_ref()).is_some();
    let are_passes = (first.mode(), second.mode()) == (&AggregateMode::Partial, &AggregateMode::FinalPartitioned);
    (is_by_key && are_passes && plan.properties().output_ordering().is_none())
        .then(|| (first, between.partitioning().partition_count()))
}
