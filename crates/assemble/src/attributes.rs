//! Joins a root's attributes with its resource's, so that a dimension is found in one place.

use std::collections::BTreeMap;

use serde_json::value::RawValue;
use tracelake_model::Text;

type Members<'a> = BTreeMap<String, &'a RawValue>;

/// Remembers the last resource, which most tasks share.
#[derive(Default)]
pub(crate) struct Joiner {
    resource: String,
    /// Its keys as JSON writes them, each with its colon.
    keys: Vec<String>,
}

impl Joiner {
    /// Both are JSON objects as `decode` writes them. Where they share a key, the root's value counts.
    pub(crate) fn join(&mut self, root: Option<&str>, resource: Option<&str>) -> Option<Text> {
        let Some((root, resource)) = root.zip(resource) else { return root.or(resource).map(Text::new) };
        if self.resource != resource {
            self.resource = resource.into();
            self.keys = members(resource).keys().map(|key| format!("{}:", serde_json::json!(key))).collect();
        }
        let may_clash = self.keys.iter().any(|key| root.contains(key.as_str()));
        match (root.strip_suffix('}'), resource.strip_prefix('{')) {
            (Some(opening), Some(closing)) if !may_clash => Some([opening, closing].join(",").into()),
            _ => {
                let mut all = members(resource);
                all.extend(members(root));
                serde_json::to_string(&all).ok().map(Text::from)
            }
        }
    }
}

fn members(json: &str) -> Members<'_> {
    serde_json::from_str(json).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_root_outranks_its_resource() {
        let mut joiner = Joiner::default();
        let mut join = |root, resource| joiner.join(root, resource).unwrap();
        assert_eq!(join(Some(r#"{"a":1}"#), Some(r#"{"b":2}"#)), r#"{"a":1,"b":2}"#);
        assert_eq!(join(Some(r#"{"b":[1]}"#), Some(r#"{"b":2,"c":3}"#)), r#"{"b":[1],"c":3}"#);
        assert_eq!(join(None, Some(r#"{"b":2}"#)), r#"{"b":2}"#);
    }
}
