//! What people write out of habit from Postgres, and that DataFusion would answer wrongly or not at all.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, Value, VisitMut, visit_expressions_mut,
};

/// Postgres's fields of a time, with those of `strftime`. One that starts as another does comes before it.
const FIELDS: [(&str, &str); 25] = [
    ("YYYY", "%Y"),
    ("IYYY", "%G"),
    ("YY", "%y"),
    ("FMMonth", "%B"),
    ("Month", "%B"),
    ("Mon", "%b"),
    ("FMMM", "%-m"),
    ("MM", "%m"),
    ("DDD", "%j"),
    ("FMDD", "%-d"),
    ("DD", "%d"),
    ("FMDay", "%A"),
    ("Day", "%A"),
    ("Dy", "%a"),
    ("IW", "%V"),
    ("ID", "%u"),
    ("HH24", "%H"),
    ("HH12", "%I"),
    ("HH", "%I"),
    ("MI", "%M"),
    ("SS", "%S"),
    ("MS", "%3f"),
    ("US", "%6f"),
    ("AM", "%p"),
    ("PM", "%p"),
];

/// Gives the advice for what cannot be mended.
pub(crate) fn mend(node: &mut impl VisitMut) -> ControlFlow<String> {
    visit_expressions_mut(node, |expression| {
        match expression {
            Expr::Function(call) => match (call.name.to_string().to_lowercase().as_str(), &mut call.args) {
                ("mode", _) => {
                    return ControlFlow::Break(
                        "there is no mode(); write SELECT x FROM t GROUP BY x ORDER BY count(*) DESC LIMIT 1".into(),
                    );
                }
                ("to_char", FunctionArguments::List(list)) => {
                    if let [_, FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::Value(given)))] = &mut list.args[..]
                        && let Value::SingleQuotedString(pattern) = &mut given.value
                        && !pattern.contains('%')
                    {
                        *pattern = as_strftime(pattern)?;
                    }
                }
                _ => {}
            },
            Expr::BinaryOp { op: BinaryOperator::AtArrow, right, .. } if right.to_string().contains("{\"") => {
                return ControlFlow::Break("@> takes lists and not JSON; write attributes ->> 'key' = 'value'".into());
            }
            _ => {}
        }
        ControlFlow::Continue(())
    })
}

/// DataFusion's `to_char` would give the pattern itself back.
fn as_strftime(pattern: &str) -> ControlFlow<String, String> {
    let mut translated = String::new();
    let mut rest = pattern;
    while let Some(next) = rest.chars().next() {
        let field = FIELDS.iter().find(|(name, _)| {
            rest.starts_with(name) || (*name == name.to_uppercase() && rest.starts_with(&name.to_lowercase()))
        });
        let (length, part) = match (field, next) {
            (Some((name, code)), _) => (name.len(), *code),
            (None, '"') => {
                let quoted = rest[1..].split('"').next().unwrap_or_default();
                (rest.len().min(quoted.len() + 2), quoted)
            }
            (None, letter) if !letter.is_ascii_alphanumeric() => (letter.len_utf8(), &rest[..letter.len_utf8()]),
            (None, _) => {
                return ControlFlow::Break(format!(
                    "to_char does not know `{rest}`; for a time write such as 'YYYY-MM-DD HH24:MI' or '%Y-%m-%d', and for a number round(x, 2)"
                ));
            }
        };
        translated += part;
        rest = &rest[length..];
    }
    ControlFlow::Continue(translated)
}
