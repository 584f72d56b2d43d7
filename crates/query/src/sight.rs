//! What of a lake the one who asks may read.
//!
//! A query that reads a withheld column fails. If the column were NULL instead, a count over it would be wrong.

use std::sync::Arc;

use arrow::array::{AsArray, StringArray};
use arrow::datatypes::{DataType, Schema};
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::{Expr, LogicalPlanBuilder, lit};
use serde::{Deserialize, Serialize};
use tracelake_mask::Labels;
use tracelake_model::{Span, TableKind};

use crate::error::QueryError;
use crate::functions::scalar;

/// The default is all of it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Sight {
    /// With it, text is withheld, and of attributes all but these.
    pub only_labels: Option<Labels>,
    pub withholds_audit: bool,
}

impl Sight {
    /// Fails if some of these columns are withheld.
    pub(crate) fn check(&self, table: TableKind, columns: &Schema) -> Result<()> {
        let refuse = |why: String| Err(DataFusionError::External(Box::new(QueryError::Usage(why))));
        if table == TableKind::Audit && self.withholds_audit {
            return refuse("the table `audit` needs the right `admin`".into());
        }
        let is_text = |name: &&str| match table {
            TableKind::Spans => Span::TEXT_COLUMNS.contains(name) || ["links", "otlp"].contains(name),
            TableKind::Scores => *name == "comment",
            TableKind::Rejects => ["raw", "read_with"].contains(name),
            // A rule or a scheduled job may have selected anything.
            TableKind::Alerts => ["labels", "summary", "details"].contains(name),
            TableKind::Results => ["result", "error"].contains(name),
            TableKind::Verdicts => *name == "result",
            TableKind::Tasks | TableKind::Calls | TableKind::Judgements | TableKind::Audit => false,
        };
        let texts: Vec<&str> = columns.fields().iter().map(|field| field.name().as_str()).filter(is_text).collect();
        if self.only_labels.is_some() && !texts.is_empty() {
            return refuse(format!("reading {} of `{table}` needs the right `text`", texts.join(", ")));
        }
        Ok(())
    }

    /// The same rows, with the text taken out of the columns that are of use without it.
    pub(crate) fn narrow(&self, table: TableKind, rows: LogicalPlanBuilder) -> Result<LogicalPlanBuilder> {
        let Some(labels) = self.only_labels.clone() else { return Ok(rows) };
        let labels_among = scalar("labels_among", vec![DataType::Utf8], DataType::Utf8, move |columns| {
            Ok(Arc::new(columns[0].as_string::<i32>().iter().map(|json| labels.among(json?)).collect::<StringArray>()))
        });
        let mut columns = Vec::new();
        for column in rows.schema().columns() {
            let name = column.name.clone();
            columns.push(match (table, name.as_str()) {
                (_, "attributes" | "resource") => labels_among.call(vec![Expr::Column(column)]).alias(name),
                (TableKind::Rejects, "reason") => lit("the reason needs the right `text`").alias(name),
                _ => Expr::Column(column),
            });
        }
        rows.project(columns)
    }
}
