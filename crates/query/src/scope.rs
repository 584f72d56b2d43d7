//! What a session's tables hold, beyond or short of what is stored.

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::DataFusionError;
use datafusion::logical_expr::{Expr, placeholder};
use datafusion::sql::sqlparser::ast::{self, BinaryOperator};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Location, Token, Tokenizer};
use datafusion::sql::unparser::expr_to_sql;

use crate::arguments::literal;
use crate::dialect::LakeDialect;
use crate::error::Result;
use crate::period::Period;

/// The default is every table as it is stored.
#[derive(Debug, Clone, Default)]
pub struct Scope {
    /// Narrows `tasks` and `calls` to the tasks that started within it, and `spans`, `scores` and `rejects` by their own times.
    pub period: Period,
    /// Narrows `tasks`, wherever and however a query names it.
    pub filter: TaskFilter,
    /// Further columns for `tasks` and `calls`, where they have what the expression needs.
    pub computed: Vec<Expr>,
}

impl From<Period> for Scope {
    fn from(period: Period) -> Self {
        Self { period, ..Self::default() }
    }
}

/// A task passes if it meets all of the conditions.
#[derive(Debug, Clone, Default)]
pub struct TaskFilter {
    pub on_task: Vec<Expr>,
}

impl TaskFilter {
    /// A query that lists the tasks which pass, and whose ids each of the queries `among` gives.
    pub fn listing(&self, among: &[String]) -> Result<String> {
        let mut conditions = self.on_task.iter().map(as_sql).collect::<Result<Vec<_>>>()?;
        conditions.extend(among.iter().map(|ids| format!("trace_id IN (\n{ids})")));
        Ok(format!("SELECT * FROM tasks WHERE {}", conditions.join(" AND ")))
    }

    /// The query with the filter written into it, for a person to read, or to run where there is no filter. The filter
    /// becomes a common table expression named `tasks`, which hides the table from the whole of the query.
    pub fn written_into(&self, query: &str, among: &[String]) -> Result<String> {
        if self.on_task.is_empty() && among.is_empty() {
            return Ok(query.into());
        }
        let tasks = format!("WITH tasks AS (\n    {}\n)", self.listing(among)?);

        let tokens = Tokenizer::new(&LakeDialect, query).tokenize_with_location();
        let tokens = tokens.map_err(|error| DataFusionError::External(error.into()))?;
        let Some(first) = tokens.iter().find(|found| !matches!(found.token, Token::Whitespace(_))) else {
            return Ok(query.into());
        };
        let (comments, statement) = query.split_at(offset_of(first.span.start, query));
        Ok(match &first.token {
            Token::Word(word) if word.keyword == Keyword::WITH => {
                format!("{comments}{tasks},\n\n{}", statement[word.value.len()..].trim_start())
            }
            _ => format!("{comments}{tasks}\n\n{statement}"),
        })
    }
}

/// A location counts lines and characters from one.
pub(crate) fn offset_of(location: Location, text: &str) -> usize {
    let line: usize = text.split_inclusive('\n').take(location.line as usize - 1).map(str::len).sum();
    let column: usize = text[line..].chars().take(location.column as usize - 1).map(char::len_utf8).sum();
    line + column
}

fn as_sql(condition: &Expr) -> Result<String> {
    // The parser's own printing leaves a quote undoubled after a backslash or beside another. A placeholder's name is
    // printed as it is, so each value travels as one.
    let with_literals = condition.clone().transform(|part| match &part {
        Expr::Literal(value, _) => Ok(Transformed::yes(placeholder(literal(value)))),
        _ => Ok(Transformed::no(part)),
    })?;
    Ok(match expr_to_sql(&with_literals.data)? {
        // Conditions are joined by AND, so only an OR needs its brackets.
        ast::Expr::Nested(inner) if !matches!(*inner, ast::Expr::BinaryOp { op: BinaryOperator::Or, .. }) => {
            inner.to_string()
        }
        whole => whole.to_string(),
    })
}
