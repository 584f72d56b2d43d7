//! Macros let every query share one definition of a figure. Each is a `CREATE MACRO` in `queries/macros`, and a call of
//! it in a parsed statement is replaced by its expression.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::LazyLock;

use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{
    self, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, MacroDefinition, VisitMut,
    visit_expressions_mut,
};
use datafusion::sql::sqlparser::parser::Parser;

use crate::dialect::LakeDialect;
use crate::error::{QueryError, Result};
use crate::files::files_in;
use crate::habits;

type Macros = BTreeMap<String, Macro>;

struct Macro {
    parameters: Vec<String>,
    body: Expr,
}

static MACROS: LazyLock<std::result::Result<Macros, String>> = LazyLock::new(|| {
    let mut macros = Macros::new();
    for (file, sql) in files_in("macros") {
        define(&mut macros, sql).map_err(|error| format!("in queries/macros/{file}.sql: {error}"))?;
    }
    Ok(macros)
});

/// A macro may use those that were defined before it.
fn define(macros: &mut Macros, sql: &str) -> Result<()> {
    for statement in Parser::parse_sql(&LakeDialect, sql).map_err(|error| QueryError::Usage(error.to_string()))? {
        let ast::Statement::CreateMacro { name, args, definition: MacroDefinition::Expr(mut body), .. } = statement
        else {
            return Err(QueryError::Usage(
                "write each statement as CREATE MACRO name(parameters) AS expression".into(),
            ));
        };
        expand_with(macros, &mut body)?;
        let parameters = args.into_iter().flatten().map(|argument| argument.name.value).collect();
        macros.insert(name.to_string(), Macro { parameters, body });
    }
    Ok(())
}

pub(crate) fn expand(statement: &mut Statement) -> Result<()> {
    let macros = MACROS.as_ref().map_err(|fault| QueryError::Usage(fault.clone()))?;
    match statement {
        Statement::Statement(statement) => match habits::mend(statement) {
            ControlFlow::Break(advice) => Err(QueryError::Usage(advice)),
            ControlFlow::Continue(()) => expand_with(macros, statement),
        },
        Statement::Explain(explained) => expand(&mut explained.statement),
        _ => Ok(()),
    }
}

fn expand_with(macros: &Macros, node: &mut impl VisitMut) -> Result<()> {
    let visited = visit_expressions_mut(node, |expression| {
        if let Expr::Function(call) = expression
            && let name = call.name.to_string().to_lowercase()
            && let Some(called) = macros.get(&name)
        {
            let Some(arguments) = plain_arguments(call).filter(|given| given.len() == called.parameters.len()) else {
                let usage = format!("{name}({})", called.parameters.join(", "));
                return ControlFlow::Break(format!("write it as {usage}, without DISTINCT, FILTER or OVER"));
            };
            *expression = called.applied_to(&arguments);
        }
        ControlFlow::Continue(())
    });
    match visited {
        ControlFlow::Break(mistake) => Err(QueryError::Usage(mistake)),
        ControlFlow::Continue(()) => Ok(()),
    }
}

/// Gives `None` if the call has a clause, which the expansion would drop.
fn plain_arguments(call: &Function) -> Option<Vec<&Expr>> {
    let FunctionArguments::List(list) = &call.args else { return None };
    let has_clause = call.filter.is_some()
        || call.over.is_some()
        || call.null_treatment.is_some()
        || !call.within_group.is_empty()
        || list.duplicate_treatment.is_some()
        || !list.clauses.is_empty();
    if has_clause {
        return None;
    }
    let mut arguments = Vec::new();
    for argument in &list.args {
        let FunctionArg::Unnamed(FunctionArgExpr::Expr(expression)) = argument else { return None };
        arguments.push(expression);
    }
    Some(arguments)
}

impl Macro {
    fn applied_to(&self, arguments: &[&Expr]) -> Expr {
        let mut body = self.body.clone();
        // The visit is from the leaves up, so an argument that names a parameter is not replaced again.
        let _ = visit_expressions_mut(&mut body, |expression| {
            if let Expr::Identifier(name) = expression
                && let Some(position) = self.parameters.iter().position(|parameter| *parameter == name.value)
            {
                *expression = Expr::Nested(Box::new(arguments[position].clone()));
            }
            ControlFlow::<()>::Continue(())
        });
        Expr::Nested(Box::new(body))
    }
}
