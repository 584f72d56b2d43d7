//! OpenLIT.

use super::Dialect;
use crate::Counted;

pub(super) const DIALECT: Dialect = Dialect {
    name: "openlit",
    scopes: &["openlit"],
    adjust: |draft| {
        // Clients that speak OpenAI's protocol count inclusively, whoever serves them.
        let speaks_openai = ["openai", "litellm", "langchain"].into_iter().any(|client| draft.scope_has(client));
        if draft.scope_has("anthropic") || (draft.provider_has("anthropic") && !speaks_openai) {
            draft.counting.cache = Some(Counted::Outside);
        }
    },
    ..Dialect::PLAIN
};
