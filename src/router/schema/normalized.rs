//! A schema in the one dialect that `normalize` produces, and from which each conversion starts.

use std::collections::HashSet;

use serde_json::{Map, Value};

use super::{iter_members, subset};

pub(super) struct NormalizedSchema {
    pub root: Value,
    pub defs: Map<String, Value>,
    /// Whether some `items` is an array, which draft 2020-12 forbids.
    pub has_legacy_tuple: bool,
    /// The addresses of the original's `$ref` strings that name a remote document.
    pub remote_references: HashSet<usize>,
}

impl NormalizedSchema {
    /// Returns the definition that `schema`'s `$ref` points to.
    pub fn get_target(&self, schema: &Value) -> Option<&Value> {
        self.defs.get(get_definition_name(schema)?)
    }

    /// Returns the target of a `$ref` that has only annotations beside it.
    pub fn get_alias_target(&self, schema: &Value) -> Option<&Value> {
        let is_alias = iter_members(schema)
            .all(|(key, _)| key == "$ref" || subset::ANNOTATIONS.contains(&key.as_str()));
        if is_alias {
            self.get_target(schema)
        } else {
            None
        }
    }
}

pub(super) fn get_definition_name(schema: &Value) -> Option<&str> {
    schema["$ref"].as_str()?.strip_prefix("#/$defs/")
}
