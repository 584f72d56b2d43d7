//! Plans one read-only statement, with values bound to its `$name` placeholders. No value ever becomes SQL text.

use std::collections::{BTreeMap, HashMap};
use std::ops::ControlFlow;

use arrow::datatypes::DataType;
use datafusion::common::{ParamValues, ScalarValue};
use datafusion::error::DataFusionError;
use datafusion::execution::context::SQLOptions;
use datafusion::prelude::{DataFrame, SessionContext};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{self, Value, visit_expressions_mut};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use tracelake_model::Time;

use crate::catalogue::timestamp;
use crate::error::{Result, unknown};
use crate::{AnalyticsError, Period};

#[derive(Debug, Clone, Default)]
pub(crate) struct Arguments {
    pub(crate) typed: BTreeMap<String, ScalarValue>,
    /// Text that takes the type which its place in the query calls for.
    pub(crate) untyped: BTreeMap<String, String>,
}

impl Arguments {
    /// `$since` and `$until`.
    pub(crate) fn of(period: Period) -> Self {
        Self::default().with_time("since", period.since).with_time("until", period.until)
    }

    pub(crate) fn with(mut self, name: &str, value: impl Into<ScalarValue>) -> Self {
        self.typed.insert(name.into(), value.into());
        self
    }

    pub(crate) fn with_time(self, name: &str, time: Option<Time>) -> Self {
        self.with(name, timestamp(time))
    }
}

pub(crate) async fn plan(context: &SessionContext, query: &str, arguments: &Arguments) -> Result<DataFrame> {
    let state = context.state();
    let mut statement = state.sql_to_statement(query, &state.config_options().sql_parser.dialect)?;
    if let Statement::Statement(statement) = &mut statement {
        declare_types(statement, arguments);
    }
    let plan = state.statement_to_plan(statement).await?;
    let read_only = SQLOptions::new().with_allow_ddl(false).with_allow_dml(false).with_allow_statements(false);
    read_only
        .verify_plan(&plan)
        .map_err(|_| DataFusionError::Plan("SQL here only reads; load data with `tracelake ingest`".into()))?;

    let mut values: HashMap<String, ScalarValue> = HashMap::new();
    for (placeholder, inferred) in plan.get_parameter_types()? {
        let name = placeholder.trim_start_matches('$');
        let value = match (arguments.typed.get(name), arguments.untyped.get(name)) {
            (Some(value), _) => value.clone(),
            (None, Some(text)) => convert(name, text, inferred)?,
            (None, None) => {
                return Err(AnalyticsError::Usage(format!(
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

/// Wraps each placeholder whose type is known in a cast, without which functions of it could not be planned.
fn declare_types(statement: &mut ast::Statement, arguments: &Arguments) {
    let _ = visit_expressions_mut(statement, |expression| {
        if let ast::Expr::Value(ast::ValueWithSpan { value: Value::Placeholder(placeholder), .. }) = expression
            && let Some((name, value)) = arguments.typed.get_key_value(placeholder.trim_start_matches('$'))
        {
            let sql_type = match value.data_type() {
                DataType::Int64 => "BIGINT",
                DataType::Float64 => "DOUBLE",
                DataType::Boolean => "BOOLEAN",
                DataType::Timestamp(..) => "TIMESTAMP(6) WITH TIME ZONE",
                _ => "VARCHAR",
            };
            let cast = Parser::new(&GenericDialect)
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
    ScalarValue::try_from_string(text.into(), &data_type).map_err(|_| {
        AnalyticsError::Usage(format!("the parameter {name} must be a {data_type}, which {text:?} is not"))
    })
}
