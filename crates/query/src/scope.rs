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
    /// Conditions on the task's own columns.
    pub on_task: Vec<Expr>,
    /// Conditions on the columns of `spans`, each of which some span of the task must meet.
    pub on_a_span: Vec<Expr>,
}

impl TaskFilter {
    pub(crate) fn is_empty(&self) -> bool {
        self.on_task.is_empty() && self.on_a_span.is_empty()
    }

    /// A query that lists the tasks which pass.
    pub fn listing(&self) -> Result<String> {
        let mut conditions = Vec::new();
        for condition in &self.on_task {
            conditions.push(as_sql(condition)?);
        }
        for condition in &self.on_a_span {
            conditions.push(format!("trace_id IN (SELECT trace_id FROM spans WHERE {})", as_sql(condition)?));
        }
        Ok(format!("SELECT * FROM tasks WHERE {}", conditions.join(" AND ")))
    }

    /// The query with the filter written into it, for a person to read, or to run where there is no filter. The filter
    /// becomes a common table expression named `tasks`, which hides the table from the whole of the query.
    pub fn written_into(&self, query: &str) -> Result<String> {
        if self.is_empty() {
            return Ok(query.into());
        }
        let tasks = format!("WITH tasks AS (\n    {}\n)", self.listing()?);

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
