//! MLflow Tracing.

use tracelake_model::SpanKind::{Agent, Embedding, Llm, Tool};

use super::Dialect;
use crate::field::Field;

pub(super) const DIALECT: Dialect = Dialect {
    name: "mlflow",
    scopes: &["mlflow"],
    kinds: &[(
        "mlflow.spanType",
        &[("CHAT_MODEL", Llm), ("LLM", Llm), ("EMBEDDING", Embedding), ("TOOL", Tool), ("AGENT", Agent)],
    )],
    fields: &[
        (Field::Model, &["mlflow.llm.model"]),
        (Field::Provider, &["mlflow.llm.provider"]),
        (Field::Input, &["mlflow.spanInputs"]),
        (Field::Output, &["mlflow.spanOutputs"]),
    ],
    text: &["mlflow.chat.messages", "mlflow.chat.tools"],
    adjust: |draft| {
        draft.add_usage_object(draft.json("mlflow.chat.tokenUsage").as_ref());
        draft.name_after(draft.span.name.clone());
    },
};
