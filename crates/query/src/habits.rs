//! What people write out of habit from Postgres, and that DataFusion would answer wrongly or not at all.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, DataType, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgumentList, FunctionArguments,
    Ident, Value, VisitMut, visit_expressions_mut,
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
                ("mode", FunctionArguments::List(list)) => {
                    let ordered = call.within_group.drain(..).map(|order| order.expr);
                    list.args.extend(ordered.map(as_argument));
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
            Expr::BinaryOp { left, op: BinaryOperator::AtArrow, right } if is_json(right) => {
                *expression = call_of("jsonb_contains", vec![as_json_text(left), as_json_text(right)]);
            }
            _ => {}
        }
        ControlFlow::Continue(())
    })
}

fn as_argument(expression: Expr) -> FunctionArg {
    FunctionArg::Unnamed(FunctionArgExpr::Expr(expression))
}

/// Otherwise `@>` is DataFusion's own, on lists.
fn is_json(part: &Expr) -> bool {
    match part {
        Expr::Value(given) => matches!(given.value, Value::SingleQuotedString(_)),
        Expr::Nested(inner) => is_json(inner),
        Expr::Cast { data_type, .. } => matches!(data_type, DataType::JSON | DataType::JSONB),
        _ => false,
    }
}

/// JSON is text here, so a cast to it is dropped, and a lookup is made to give text.
fn as_json_text(side: &Expr) -> Expr {
    match side {
        Expr::Nested(inner) | Expr::Cast { expr: inner, data_type: DataType::JSON | DataType::JSONB, .. } => {
            as_json_text(inner)
        }
        Expr::BinaryOp { left, op: BinaryOperator::Arrow, right } => {
            let lookup = Expr::BinaryOp { left: left.clone(), op: BinaryOperator::Arrow, right: right.clone() };
            call_of("json_union_to_text", vec![lookup])
        }
        other => other.clone(),
    }
}

fn call_of(name: &str, arguments: Vec<Expr>) -> Expr {
    let args = arguments.into_iter().map(as_argument).collect();
    Expr::Function(Function {
        name: vec![Ident::new(name)].into(),
        args: FunctionArguments::List(FunctionArgumentList { duplicate_treatment: None, args, clauses: Vec::new() }),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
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
