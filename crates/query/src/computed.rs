//! The columns of `calls` that follow from its others, and so take no room in its files.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::DFSchema;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::SessionState;
use datafusion::functions::expr_fn::coalesce;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder, ident};
use datafusion::sql::sqlparser::ast::{ExprWithAlias, SelectItem};
use datafusion::sql::sqlparser::parser::Parser;
use tokio::sync::OnceCell;

use crate::dialect::LakeDialect;
use crate::files::files_in;

/// The expressions of `queries/computed/calls.sql`. They are planned for the first query that reads `calls`.
pub(crate) struct ComputedColumns {
    state: Arc<SessionState>,
    stored: SchemaRef,
    by_name: OnceCell<BTreeMap<String, Expr>>,
}

impl ComputedColumns {
    pub(crate) fn of_calls(state: Arc<SessionState>, stored: SchemaRef) -> Self {
        Self { state, stored, by_name: OnceCell::new() }
    }

    fn plan(&self) -> Result<BTreeMap<String, Expr>> {
        let stored = DFSchema::try_from(self.stored.clone())?;
        let mut columns = BTreeMap::new();
        for (_, sql) in files_in("computed") {
            for item in Parser::new(&LakeDialect).try_with_sql(sql)?.parse_select()?.projection {
                let SelectItem::ExprWithAlias { expr, alias } = item else {
                    return Err(DataFusionError::Plan(format!("the computed column {item} has no name")));
                };
                let unnamed = ExprWithAlias { expr, alias: None };
                columns.insert(alias.value, self.state.create_logical_expr_from_sql_expr(unnamed, &stored)?);
            }
        }
        Ok(columns)
    }

    /// A row that has a stored value keeps it.
    pub(crate) async fn fill(&self, rows: LogicalPlanBuilder) -> Result<LogicalPlanBuilder> {
        let by_name = self.by_name.get_or_try_init(|| async { self.plan() }).await?;
        let column = |name: &String| match by_name.get(name) {
            Some(computed) => coalesce(vec![ident(name), computed.clone()]).alias(name),
            None => ident(name),
        };
        let columns: Vec<Expr> = rows.schema().fields().iter().map(|field| column(field.name())).collect();
        rows.project(columns)
    }
}
