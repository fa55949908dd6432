//! Bounds the number of subschemas that apply to one value, which also detects `$ref` cycles.

use std::collections::HashMap;

use serde_json::Value;

use super::normalized::{NormalizedSchema, get_definition_name};
use super::{MAX_NESTING, subset};

/// Subschemas that one value is validated against, once `$ref`, `allOf` and the like are followed.
const MAX_EXPANSION: usize = 2_000;

pub(super) struct ExpansionError {
    pub keyword: &'static str,
    pub reason: String,
}

pub(super) struct ExpansionChecker<'a> {
    source: &'a NormalizedSchema,
    /// The expansion of each definition, by name and depth.
    counts: HashMap<(&'a str, usize), usize>,
}

impl<'a> ExpansionChecker<'a> {
    pub fn new(source: &'a NormalizedSchema) -> Self {
        Self {
            source,
            counts: HashMap::new(),
        }
    }

    /// Checks `schema` and every subschema of it.
    pub fn check_schema(&mut self, schema: &'a Value) -> Result<(), ExpansionError> {
        self.count_expansion(schema, 0)?;
        subset::iter_subschemas(schema).try_for_each(|(_, child)| self.check_schema(child))
    }

    /// Counts the subschemas that a validator applies to one value. A cycle exceeds the limit on
    /// `depth`.
    fn count_expansion(
        &mut self,
        schema: &'a Value,
        depth: usize,
    ) -> Result<usize, ExpansionError> {
        if depth > MAX_NESTING {
            let reason = format!("leads back to itself, or through more than {MAX_NESTING} others");
            return Err(ExpansionError {
                keyword: "$ref",
                reason,
            });
        }
        let mut count = 1;
        if let Some(name) = get_definition_name(schema) {
            let cached = self.counts.get(&(name, depth)).copied();
            let target = &self.source.defs[name];
            let target_count =
                cached.map_or_else(|| self.count_expansion(target, depth + 1), Ok)?;
            self.counts.insert((name, depth), target_count);
            count += target_count;
        }
        for (keyword, child) in subset::iter_in_place_subschemas(schema) {
            count += self.count_expansion(child, depth + 1)?;
            if count > MAX_EXPANSION {
                let reason = format!("expands to more than {MAX_EXPANSION} subschemas");
                return Err(ExpansionError { keyword, reason });
            }
        }
        Ok(count)
    }
}
