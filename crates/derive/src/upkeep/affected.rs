use std::collections::BTreeMap;

use tracelake_store::Table;

/// How many rows were removed or changed, under the name of their table, for telling a person.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Affected(pub BTreeMap<&'static str, u64>);

impl Affected {
    pub(super) fn add(&mut self, table: &Table, rows: u64) {
        if rows > 0 {
            *self.0.entry(table.kind().name()).or_default() += rows;
        }
    }
}
