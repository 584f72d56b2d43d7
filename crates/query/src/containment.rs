//! `jsonb_contains(document, part)`, which is Postgres's `@>` on JSON.

use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray};
use arrow::datatypes::DataType;
use datafusion::error::Result;
use datafusion::logical_expr::ScalarUDF;
use serde_json::Value;

use crate::functions::{misuse, scalar};

/// A document that is not JSON contains nothing.
pub(crate) fn jsonb_contains() -> ScalarUDF {
    scalar("jsonb_contains", vec![DataType::Utf8; 2], DataType::Boolean, |columns| {
        // The part is nearly always the same in every row.
        let mut last = (String::from("null"), Value::Null);
        let test = |(document, part): (Option<&str>, Option<&str>)| {
            let Some((document, part)) = document.zip(part) else { return Ok(None) };
            if part != last.0 {
                let advice = r#"the right side of @> is not JSON; write such as '{"key": "value"}'"#;
                last = (part.into(), serde_json::from_str(part).map_err(|_| misuse(advice.into()))?);
            }
            let part = &last.1;
            Ok(Some(serde_json::from_str(document).is_ok_and(|document| match (&document, part) {
                // Only at the top may a list contain a plain value.
                (Value::Array(items), plain) if !plain.is_array() && !plain.is_object() => {
                    items.iter().any(|item| contains(item, plain))
                }
                _ => contains(&document, part),
            })))
        };
        let pairs = columns[0].as_string::<i32>().iter().zip(columns[1].as_string::<i32>());
        Ok(Arc::new(pairs.map(test).collect::<Result<BooleanArray>>()?))
    })
}

fn contains(whole: &Value, part: &Value) -> bool {
    match (whole, part) {
        (Value::Object(whole), Value::Object(part)) => {
            part.iter().all(|(key, part)| whole.get(key).is_some_and(|whole| contains(whole, part)))
        }
        (Value::Array(whole), Value::Array(part)) => {
            part.iter().all(|part| whole.iter().any(|whole| contains(whole, part)))
        }
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => a.as_f64() == b.as_f64(),
        _ => whole == part,
    }
}
