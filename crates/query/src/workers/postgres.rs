//! In a worker: statements in Postgres's dialect, with its numbered parameters.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::ScalarValue;
use datafusion::prelude::DataFrame;
use datafusion::sql::sqlparser::ast::{self, Set, visit_expressions_mut};
use datafusion::sql::sqlparser::dialect::PostgreSqlDialect;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion_postgres::datafusion_pg_catalog::sql::PostgresCompatibilityParser;

use super::client_habits;
use super::pg_catalog::{self, letters, setting};
use super::protocol::{Rows, Statement};
use crate::Batches;
use crate::engine::Engine;
use crate::error::QueryError;
use crate::records::without_unions;
use crate::scope::Scope;

/// The compatibility parser gets clients' questions about the catalogue through by rewriting them, which changes
/// answers: it turns some subqueries into NULL. So it never sees a query that reads the lake.
fn parse(engine: &Engine, sql: &str) -> Result<Vec<ast::Statement>> {
    let mut plain = Parser::parse_sql(&PostgreSqlDialect {}, sql);
    let mended = plain.as_mut().ok().and_then(|statements| {
        let has_changed = client_habits::mend_first(statements);
        has_changed.then(|| statements.iter().map(ToString::to_string).collect::<Vec<_>>().join(";"))
    });
    let is_ours = |name: &ast::ObjectName| {
        let name = name.to_string().to_lowercase().replace('"', "");
        let table = name.trim_start_matches("lake.").trim_start_matches("public.");
        if engine.has_table(table) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    let reads_the_lake = plain.as_ref().is_ok_and(|statements| ast::visit_relations(statements, is_ours).is_break());
    let mut statements = if reads_the_lake || !pg_catalog::is_mentioned(sql) {
        plain?
    } else {
        PostgresCompatibilityParser::new().parse(mended.as_deref().unwrap_or(sql))?
    };
    client_habits::mend_last(&mut statements);
    Ok(statements)
}

pub(super) fn split(engine: &Engine, sql: &str) -> Result<Vec<Statement>> {
    parse(engine, sql)?.iter().map(classify).collect()
}

fn classify(statement: &ast::Statement) -> Result<Statement> {
    let harmless = |tag: &str| Ok(Statement::Harmless(tag.into()));
    match statement {
        ast::Statement::StartTransaction { .. } => Ok(Statement::Begin),
        ast::Statement::Commit { .. } => Ok(Statement::End("COMMIT".into())),
        ast::Statement::Rollback { savepoint: None, .. } => Ok(Statement::End("ROLLBACK".into())),
        ast::Statement::Rollback { .. } => harmless("ROLLBACK"),
        ast::Statement::Savepoint { .. } => harmless("SAVEPOINT"),
        ast::Statement::ReleaseSavepoint { .. } => harmless("RELEASE"),
        ast::Statement::Deallocate { .. } => harmless("DEALLOCATE"),
        ast::Statement::Close { cursor: ast::CloseCursor::All } => harmless("CLOSE CURSOR ALL"),
        ast::Statement::UNLISTEN { .. } => harmless("UNLISTEN"),
        ast::Statement::Reset(_) => Ok(Statement::SetTimeout(0)),
        ast::Statement::Discard { .. } => harmless("DISCARD"),
        ast::Statement::Set(Set::SetTransaction { .. }) => harmless("SET"),
        ast::Statement::Set(Set::SetTimeZone { value, .. }) => set("timezone", &value.to_string()),
        ast::Statement::Set(Set::SingleAssignment { variable, values, .. }) => {
            set(&variable.to_string(), &values.iter().map(ToString::to_string).collect::<String>())
        }
        _ => Ok(Statement::Query),
    }
}

fn set(name: &str, value: &str) -> Result<Statement> {
    if letters(name) == "statementtimeout" {
        let text = if letters(value) == "default" { "0" } else { value.trim_matches('\'') };
        let millis =
            text.parse().or_else(|_| humantime::parse_duration(text).map(|duration| duration.as_millis() as u64));
        return Ok(Statement::SetTimeout(millis.context("write statement_timeout in milliseconds, or like '5s'")?));
    }
    let usual = match letters(value).as_str() {
        "gmt" | "etcutc" => "utc".into(),
        "isomdy" | "isodmy" | "isoymd" => "iso".into(),
        "userpublic" => "public".into(),
        other => other.to_owned(),
    };
    match setting(name) {
        Some((_, fixed)) if fixed.is_empty() || usual == letters(fixed) || usual == "default" => {
            Ok(Statement::Harmless("SET".into()))
        }
        Some((name, fixed)) => bail!("{name} is always {fixed} here"),
        None => bail!("SQL here only reads, and cannot set {name}"),
    }
}

pub(super) struct Prepared {
    frame: DataFrame,
    parameters: Vec<DataType>,
}

/// A parameter has the type that the client gave it, else the one that its place calls for, else it is text.
pub(super) async fn prepare(engine: &Engine, sql: &str, index: usize, types: &[Option<String>]) -> Result<Prepared> {
    let mut statement = parse(engine, sql)?.into_iter().nth(index).context("there is no such statement")?;
    if let ast::Statement::ShowVariable { variable } = &statement
        && let Some((name, value)) = setting(&variable.iter().map(|word| word.value.as_str()).collect::<String>())
    {
        statement = Parser::new(&PostgreSqlDialect {})
            .try_with_sql(&format!("SELECT '{value}' AS {name}"))?
            .parse_statement()?;
    }
    drop_json_casts(&mut statement);
    let session = engine.session(Scope::default())?;
    pg_catalog::install(session.context(), sql).await?;

    let lists = list_parameters(&statement);
    let given = |number: usize| types.get(number.checked_sub(1)?)?.clone();
    let typed = |number: usize| given(number).or(lists.contains(&number).then(|| "VARCHAR[]".into()));
    declare(&mut statement, typed);
    let mut frame = session.plan_parsed(statement.clone()).await?;
    let is_untyped = |inferred: &HashMap<usize, Option<DataType>>, number| {
        typed(number).is_none() && inferred.get(&number).is_none_or(Option::is_none)
    };
    let inferred = inferred_types(&frame)?;
    if inferred.keys().any(|number| is_untyped(&inferred, *number)) {
        declare(&mut statement, |number| is_untyped(&inferred, number).then(|| "VARCHAR".into()));
        frame = session.plan_parsed(statement).await?;
    }
    let count = inferred.keys().copied().fold(types.len(), usize::max).min(usize::from(u16::MAX));
    let type_of = |number| match given(number) {
        None if lists.contains(&number) => DataType::new_list(DataType::Utf8, true),
        _ => inferred.get(&number).cloned().flatten().unwrap_or(DataType::Utf8),
    };
    Ok(Prepared { frame, parameters: (1..=count).map(type_of).collect() })
}

/// JSON is text here, and the JSON operators take it as it is.
fn drop_json_casts(statement: &mut ast::Statement) {
    let _ = visit_expressions_mut(statement, |expression| {
        if let ast::Expr::Cast { expr, data_type: ast::DataType::JSON | ast::DataType::JSONB, .. } = expression {
            *expression = ast::Expr::Nested(expr.clone());
        }
        ControlFlow::<()>::Continue(())
    });
}

fn number_of(expression: &ast::Expr) -> Option<usize> {
    let ast::Expr::Value(ast::ValueWithSpan { value: ast::Value::Placeholder(name), .. }) = expression else {
        return None;
    };
    name.trim_start_matches('$').parse().ok()
}

/// The parameters of `= ANY($1)`. The planner cannot tell that they are lists.
fn list_parameters(statement: &ast::Statement) -> Vec<usize> {
    let mut numbers = Vec::new();
    let _ = ast::visit_expressions(statement, |expression| {
        if let ast::Expr::AnyOp { right, .. } | ast::Expr::AllOp { right, .. } = expression {
            numbers.extend(number_of(right));
        }
        ControlFlow::<()>::Continue(())
    });
    numbers
}

fn inferred_types(frame: &DataFrame) -> Result<HashMap<usize, Option<DataType>>> {
    let numbered = |(name, data_type): (String, _)| {
        Ok((name[1..].parse().with_context(|| format!("write the parameter {name} as $1, $2 and so on"))?, data_type))
    };
    frame.logical_plan().get_parameter_types()?.into_iter().map(numbered).collect()
}

/// Wraps parameters in casts.
fn declare(statement: &mut ast::Statement, type_of: impl Fn(usize) -> Option<String>) {
    let _ = visit_expressions_mut(statement, |expression| {
        if let Some(sql_type) = number_of(expression).and_then(&type_of)
            && let Ok(cast) = Parser::new(&PostgreSqlDialect {})
                .try_with_sql(&format!("CAST({expression} AS {sql_type})"))
                .and_then(|mut parser| parser.parse_expr())
        {
            *expression = cast;
        }
        ControlFlow::<()>::Continue(())
    });
}

impl Prepared {
    pub(super) fn describe(&self) -> Result<[Rows; 2]> {
        let columns = without_unions(&RecordBatch::new_empty(self.frame.schema().inner().clone()))?.schema();
        let parameters: Vec<_> =
            self.parameters.iter().map(|data_type| Field::new("", data_type.clone(), true)).collect();
        Ok([columns, Arc::new(Schema::new(parameters))].map(|schema| Rows { schema, batches: Vec::new() }))
    }

    pub(super) async fn execute(self, values: Option<&RecordBatch>) -> Result<Batches> {
        let given = values.map_or(&[][..], RecordBatch::columns);
        anyhow::ensure!(
            given.len() >= self.parameters.len(),
            "the query has {} parameters, and {} values came",
            self.parameters.len(),
            given.len()
        );
        let value = |(column, wanted): (&arrow::array::ArrayRef, &DataType)| {
            let value = ScalarValue::try_from_array(column, 0)?;
            if value.data_type().is_string() { value.cast_to(wanted) } else { Ok(value) }
        };
        let run = async {
            let values = given.iter().zip(&self.parameters).map(value).collect::<Result<Vec<_>, _>>()?;
            self.frame.with_param_values(values)?.execute_stream().await
        };
        Ok(run.await.map_err(QueryError::from)?)
    }
}
