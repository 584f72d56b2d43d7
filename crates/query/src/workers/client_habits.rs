//! What particular Postgres clients ask of the catalogue, and DataFusion cannot plan, in words that it can.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{Expr, FunctionArguments, Statement, visit_expressions_mut};
use datafusion::sql::sqlparser::dialect::PostgreSqlDialect;
use datafusion::sql::sqlparser::parser::Parser;

use super::pg_catalog::CATALOGUE;

fn replace(statements: &mut Vec<Statement>, substitute: impl Fn(&Expr) -> Option<String>) -> bool {
    let mut has_replaced = false;
    let _ = visit_expressions_mut(statements, |expression| {
        let parsed = |sql: String| Parser::new(&PostgreSqlDialect {}).try_with_sql(&sql).ok()?.parse_expr().ok();
        if let Some(other) = substitute(expression).and_then(parsed) {
            (*expression, has_replaced) = (other, true);
        }
        ControlFlow::<()>::Continue(())
    });
    has_replaced
}

/// For what the compatibility parser would spoil. Gives whether anything changed.
pub(super) fn mend_first(statements: &mut Vec<Statement>) -> bool {
    replace(statements, |expression| match expression {
        // Grafana takes the search path apart, which here has one schema.
        Expr::InSubquery { expr, subquery, negated: false }
            if subquery.to_string().contains("current_setting('search_path')") =>
        {
            Some(format!("{expr} = 'public'"))
        }
        // JDBC.
        Expr::Function(call) if call.name.to_string().eq_ignore_ascii_case("current_catalog") => {
            Some(format!("'{CATALOGUE}'"))
        }
        _ => None,
    })
}

/// For what the compatibility parser would spoil once it is mended.
pub(super) fn mend_last(statements: &mut Vec<Statement>) {
    replace(statements, |expression| {
        let Expr::Function(call) = expression else { return None };
        let FunctionArguments::List(list) = &call.args else { return None };
        match call.name.to_string().to_lowercase().trim_start_matches("pg_catalog.") {
            // SQLAlchemy, through psycopg.
            "to_regtype" => {
                Some(format!("(SELECT max(oid) FROM pg_catalog.pg_type WHERE typname = {})", list.args.first()?))
            }
            // asyncpg's pools. Nothing can be locked here.
            "pg_advisory_unlock_all" => Some("''".into()),
            _ => None,
        }
    });
}
