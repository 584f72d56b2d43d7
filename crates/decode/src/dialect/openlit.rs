//! OpenLIT.

use super::Dialect;
use crate::Counted;

pub(super) const DIALECT: Dialect = Dialect {
    name: "openlit",
    scopes: &["openlit"],
    adjust: |draft| {
        if draft.scope_has("anthropic") {
            draft.counting.cache = Some(Counted::Outside);
        }
    },
    ..Dialect::PLAIN
};
