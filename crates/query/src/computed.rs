//! The columns of `calls` that follow from its others, and so take no room in its files.

use std::collections::BTreeMap;

use arrow::datatypes::SchemaRef;
use datafusion::common::DFSchema;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::SessionState;
use datafusion::functions::expr_fn::coalesce;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder, ident};
use datafusion::sql::sqlparser::ast::{ExprWithAlias, SelectItem};
use datafusion::sql::sqlparser::parser::Parser;

use crate::dialect::LakeDialect;
use crate::files::files_in;

/// The expressions of `queries/computed/calls.sql`, by their columns.
pub(crate) struct ComputedColumns(BTreeMap<String, Expr>);

impl ComputedColumns {
    pub(crate) fn of_calls(state: &SessionState, stored: SchemaRef) -> Result<Self> {
        let stored = DFSchema::try_from(stored)?;
        let mut columns = BTreeMap::new();
        for (_, sql) in files_in("computed") {
            for item in Parser::new(&LakeDialect).try_with_sql(sql)?.parse_select()?.projection {
                let SelectItem::ExprWithAlias { expr, alias } = item else {
                    return Err(DataFusionError::Plan(format!("the computed column {item} has no name")));
                };
                let unnamed = ExprWithAlias { expr, alias: None };
                columns.insert(alias.value, state.create_logical_expr_from_sql_expr(unnamed, &stored)?);
            }
        }
        Ok(Self(columns))
    }

    /// A row that has a stored value keeps it.
    pub(crate) fn fill(&self, rows: LogicalPlanBuilder) -> Result<LogicalPlanBuilder> {
        let column = |name: &String| match self.0.get(name) {
            Some(computed) => coalesce(vec![ident(name), computed.clone()]).alias(name),
            None => ident(name),
        };
        let columns: Vec<Expr> = rows.schema().fields().iter().map(|field| column(field.name())).collect();
        rows.project(columns)
    }
}
