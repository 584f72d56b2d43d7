//! Runs a query's scalar subqueries first, and puts their values in their place.
//!
//! Ballista would make each a join, which multiplies rows where a subquery that gives several must be an error.

use std::collections::HashMap;

use datafusion::catalog::Session;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{ScalarValue, exec_err};
use datafusion::error::Result;
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Expr, LogicalPlan, lit};
use datafusion::physical_plan::execute_stream;
use futures::TryStreamExt;

use crate::Cluster;

pub(crate) async fn answered(query: &LogicalPlan, cluster: &Cluster, session: &dyn Session) -> Result<LogicalPlan> {
    if matches!(query, LogicalPlan::Explain(_)) {
        return Ok(query.clone());
    }
    let mut values = HashMap::new();
    for subquery in subqueries_in(query)? {
        if !values.contains_key(&subquery) {
            values.insert(subquery.clone(), value_of(&subquery, cluster, session).await?);
        }
    }
    let fill = |expression: Expr| {
        let value = standing_alone(&expression).and_then(|subquery| values.get(subquery));
        Ok(value.map_or(Transformed::no(expression), |value| Transformed::yes(lit(value.clone()))))
    };
    let fill_step = |step: LogicalPlan| {
        let names = NamePreserver::new(&step);
        step.map_expressions(|expression| {
            let name = names.save(&expression);
            Ok(expression.transform_up(fill)?.update_data(|filled| name.restore(filled)))
        })
    };
    Ok(query.clone().transform_up(fill_step)?.data)
}

/// The plan of a scalar subquery that names no column of the query around it.
fn standing_alone(expression: &Expr) -> Option<&LogicalPlan> {
    match expression {
        Expr::ScalarSubquery(scalar) if scalar.outer_ref_columns.is_empty() => Some(&scalar.subquery),
        _ => None,
    }
}

fn subqueries_in(query: &LogicalPlan) -> Result<Vec<LogicalPlan>> {
    let mut found = Vec::new();
    let mut note = |expression: &Expr| {
        found.extend(standing_alone(expression).cloned());
        Ok(TreeNodeRecursion::Continue)
    };
    query.apply(|step| step.apply_expressions(|expression| expression.apply(&mut note)))?;
    Ok(found)
}

async fn value_of(subquery: &LogicalPlan, cluster: &Cluster, session: &dyn Session) -> Result<ScalarValue> {
    let mut batches = execute_stream(cluster.create_physical_plan(subquery, session).await?, session.task_ctx())?;
    let mut value = ScalarValue::try_from(batches.schema().field(0).data_type())?;
    let mut rows = 0;
    while let Some(batch) = batches.try_next().await? {
        rows += batch.num_rows();
        if rows > 1 {
            return exec_err!("Scalar subquery returned more than one row");
        }
        if batch.num_rows() == 1 {
            value = ScalarValue::try_from_array(batch.column(0), 0)?;
        }
    }
    Ok(value)
}
