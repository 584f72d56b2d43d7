//! Logfire's instrumentation of the providers' clients.

use super::Dialect;

pub(super) const DIALECT: Dialect = Dialect {
    name: "logfire",
    scopes: &["logfire."],
    text: &["request_data", "response_data"],
    adjust: |draft| draft.add_usage_object(draft.json("gen_ai.usage.raw").as_ref()),
    ..Dialect::PLAIN
};
