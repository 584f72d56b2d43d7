//! Plans one read-only statement, with values bound to its `$name` placeholders. No value ever becomes SQL text.

use std::collections::{BTreeSet, HashMap};
use std::ops::ControlFlow;

use arrow::datatypes::DataType;
use datafusion::common::{ParamValues, ScalarValue};
use datafusion::error::DataFusionError;
use datafusion::execution::context::SQLOptions;
use datafusion::prelude::{DataFrame, SessionContext};
use datafusion::sql::parser::{DFParserBuilder, Statement};
use datafusion::sql::sqlparser::ast::{self, Value, visit_expressions, visit_expressions_mut};
use datafusion::sql::sqlparser::parser::Parser;

use crate::arguments::Arguments;
use crate::dialect::LakeDialect;
use crate::error::{QueryError, Result, unknown};

pub(crate) fn parse(query: &str) -> Result<Statement> {
    let mut statements = DFParserBuilder::new(query).with_dialect(&LakeDialect).build()?.parse_statements()?;
    let statement = statements.pop_front().filter(|_| statements.is_empty());
    statement.ok_or_else(|| QueryError::Usage("give a single SQL statement".into()))
}

/// The names of the placeholders that a query uses. One in a comment or in a string is none.
pub fn placeholders_in(query: &str) -> Result<BTreeSet<String>> {
    let mut names = BTreeSet::new();
    if let Statement::Statement(statement) = parse(query)? {
        let _ = visit_expressions(&statement, |expression| {
            if let Some(name) = placeholder_name(expression) {
                names.insert(name.to_owned());
            }
            ControlFlow::<()>::Continue(())
        });
    }
    Ok(names)
}

/// The names are in lower case.
pub(crate) fn functions_called_by(statement: &Statement) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    match statement {
        Statement::Statement(statement) => {
            let _ = visit_expressions(statement, |expression| {
                if let ast::Expr::Function(call) = expression {
                    names.insert(call.name.to_string().to_lowercase());
                }
                ControlFlow::<()>::Continue(())
            });
        }
        Statement::Explain(explained) => names = functions_called_by(&explained.statement),
        _ => {}
    }
    names
}

fn placeholder_name(expression: &ast::Expr) -> Option<&str> {
    match expression {
        ast::Expr::Value(ast::ValueWithSpan { value: Value::Placeholder(name), .. }) => {
            Some(name.trim_start_matches('$'))
        }
        _ => None,
    }
}

pub(crate) async fn plan(
    context: &SessionContext,
    mut statement: Statement,
    arguments: &Arguments,
) -> Result<DataFrame> {
    if let Statement::Statement(statement) = &mut statement {
        declare_types(statement, arguments);
    }
    let (state, plan) = read_only(context, statement).await?.into_parts();

    let mut values: HashMap<String, ScalarValue> = HashMap::new();
    for (placeholder, inferred) in plan.get_parameter_types()? {
        let name = placeholder.trim_start_matches('$');
        let value = match (arguments.typed.get(name), arguments.untyped.get(name)) {
            (Some(value), _) => value.clone(),
            (None, Some(text)) => convert(name, text, inferred)?,
            (None, None) => {
                return Err(QueryError::Usage(format!(
                    "the query needs a value for ${name}; give it with --param {name}=VALUE"
                )));
            }
        };
        values.insert(name.into(), value);
    }
    if let Some(unused) = arguments.untyped.keys().find(|name| !values.contains_key(*name)) {
        let mut known: Vec<&str> =
            values.keys().map(String::as_str).filter(|name| !["since", "until"].contains(name)).collect();
        known.sort_unstable();
        return Err(unknown("parameter", unused, &known));
    }
    let plan = if values.is_empty() { plan } else { plan.with_param_values(ParamValues::from(values))? };
    Ok(DataFrame::new(state, plan))
}

pub(crate) async fn read_only(context: &SessionContext, statement: Statement) -> Result<DataFrame> {
    let refusal = || DataFusionError::Plan("SQL here only reads; load data with `tracelake ingest`".into());
    let is_change = |parsed: &ast::Statement| {
        matches!(
            parsed,
            ast::Statement::Insert(_)
                | ast::Statement::Update { .. }
                | ast::Statement::Delete(_)
                | ast::Statement::Copy { .. }
        )
    };
    if matches!(&statement, Statement::Statement(parsed) if is_change(parsed))
        || matches!(statement, Statement::CopyTo(_) | Statement::CreateExternalTable(_))
    {
        return Err(refusal().into());
    }
    let state = context.state();
    let plan = state.statement_to_plan(statement).await?;
    let options = SQLOptions::new().with_allow_ddl(false).with_allow_dml(false).with_allow_statements(false);
    options.verify_plan(&plan).map_err(|_| refusal())?;
    Ok(DataFrame::new(state, plan))
}

/// Wraps each placeholder whose type is known in a cast, without which functions of it could not be planned.
fn declare_types(statement: &mut ast::Statement, arguments: &Arguments) {
    let _ = visit_expressions_mut(statement, |expression| {
        if let Some((name, value)) = placeholder_name(expression).and_then(|name| arguments.typed.get_key_value(name)) {
            let sql_type = match value.data_type() {
                DataType::Int64 => "BIGINT",
                DataType::Float64 => "DOUBLE",
                DataType::Boolean => "BOOLEAN",
                DataType::Timestamp(..) => "TIMESTAMP(6) WITH TIME ZONE",
                DataType::List(_) => "BIGINT[]",
                _ => "VARCHAR",
            };
            let cast = Parser::new(&LakeDialect)
                .try_with_sql(&format!("CAST(${name} AS {sql_type})"))
                .and_then(|mut parser| parser.parse_expr());
            *expression = cast.unwrap_or_else(|_| expression.clone());
        }
        ControlFlow::<()>::Continue(())
    });
}

fn convert(name: &str, text: &str, inferred: Option<DataType>) -> Result<ScalarValue> {
    let by_its_look = || {
        text.parse::<i64>()
            .map(Into::into)
            .or_else(|_| text.parse::<f64>().map(Into::into))
            .unwrap_or_else(|_| text.into())
    };
    let Some(data_type) = inferred else { return Ok(by_its_look()) };
    ScalarValue::try_from_string(text.into(), &data_type)
        .map_err(|_| QueryError::Usage(format!("the parameter {name} must be a {data_type}, which {text:?} is not")))
}
