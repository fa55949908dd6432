//! Keywords that the strict subset cannot express. They are sent as descriptions, and validated
//! afterwards.
//!
//! A strict object is closed, so it must also have room for the members that such a keyword can
//! require.

use std::collections::HashSet;
use std::ptr;

use serde_json::Value;

use crate::router::schema::normalized::{NormalizedSchema, get_definition_name};
use crate::router::schema::subset::{self, accepts_all};
use crate::router::schema::{append_description, iter_children, iter_members, remote};

const IN_PLACE_CONDITIONS: &[&str] = &["not", "if", "then", "else", "dependencies"];
const OTHER_CONDITIONS: &[&str] = &[
    "contains",
    "minContains",
    "maxContains",
    "unevaluatedProperties",
    "unevaluatedItems",
];
const OBJECT_KEYWORDS: &[&str] = &[
    "additionalProperties",
    "patternProperties",
    "unevaluatedProperties",
    "minProperties",
    "propertyNames",
];
const ARRAY_KEYWORDS: &[&str] = &["items", "contains", "unevaluatedItems", "minItems"];

/// Lists the keywords of `rule` that are sent as descriptions, with their values.
pub(super) fn list_described_keywords(rule: &Value) -> impl Iterator<Item = (&str, &Value)> {
    iter_members(rule)
        .map(|(keyword, value)| (keyword.as_str(), value))
        .filter(|&(keyword, value)| match keyword {
            "$ref" => remote::get_remote_reference(rule).is_some(),
            "unevaluatedProperties" | "unevaluatedItems" => !accepts_all(value),
            _ => IN_PLACE_CONDITIONS.contains(&keyword) || OTHER_CONDITIONS.contains(&keyword),
        })
}

/// The subschemas that may apply to one value, without being part of its strict schema.
pub(super) struct Conditions<'a> {
    source: &'a NormalizedSchema,
    subschemas: Vec<&'a Value>,
}

impl<'a> Conditions<'a> {
    /// Collects the conditions of `rules`, and the `alternatives` of unions that are not merged
    /// into them.
    pub fn new(
        source: &'a NormalizedSchema,
        rules: &[&'a Value],
        alternatives: Vec<&'a Value>,
    ) -> Self {
        let mut pending = alternatives;
        for rule in rules {
            let subschemas = subset::iter_subschemas(rule);
            pending.extend(
                subschemas
                    .filter(|(key, _)| IN_PLACE_CONDITIONS.contains(key))
                    .map(|(_, child)| child),
            );
        }
        Self {
            source,
            subschemas: expand_in_place(source, pending),
        }
    }

    pub fn len(&self) -> usize {
        self.subschemas.len()
    }

    /// Whether a condition can involve a member whose name is not in `declared_names`.
    pub fn involves_other_members(&self, declared_names: &HashSet<&str>) -> bool {
        self.subschemas.iter().any(|schema| {
            has_open_keyword(schema, OBJECT_KEYWORDS)
                || list_member_names(schema).any(|name| !declared_names.contains(name))
        })
    }

    /// Whether a condition constrains the members or items of the property `name`, or of any
    /// property for `None`.
    pub fn involves_descendants(&self, name: Option<&str>) -> bool {
        let mut schemas = Vec::new();
        for schema in &self.subschemas {
            let properties = iter_members(&schema["properties"]);
            schemas.extend(
                properties
                    .filter(|(key, _)| name.is_none_or(|name| name == *key))
                    .map(|(_, child)| child),
            );
            schemas.extend(iter_members(&schema["patternProperties"]).map(|(_, child)| child));
            schemas.extend(schema.get("additionalProperties"));
        }
        has_structure(self.source, schemas)
    }

    /// Whether a condition constrains the items of an array.
    pub fn involves_items(&self) -> bool {
        self.subschemas
            .iter()
            .any(|schema| has_open_keyword(schema, ARRAY_KEYWORDS))
    }
}

/// Whether one of `schemas` constrains the members of an object or the items of an array.
pub(super) fn has_structure<'a>(source: &'a NormalizedSchema, schemas: Vec<&'a Value>) -> bool {
    expand_in_place(source, schemas).into_iter().any(|schema| {
        has_open_keyword(schema, OBJECT_KEYWORDS)
            || has_open_keyword(schema, ARRAY_KEYWORDS)
            || list_member_names(schema).next().is_some()
    })
}

/// Whether `schema` has one of `keywords` with a value other than `false`, or a remote reference,
/// which may.
pub(super) fn has_open_keyword(schema: &Value, keywords: &[&str]) -> bool {
    keywords
        .iter()
        .any(|keyword| schema.get(keyword).is_some_and(|value| value != false))
        || remote::get_remote_reference(schema).is_some()
}

/// Lists the property names that `schema` mentions. An array is the value of a `dependencies`
/// entry.
fn list_member_names(schema: &Value) -> impl Iterator<Item = &str> {
    let keys = iter_members(&schema["properties"]).chain(iter_members(&schema["dependencies"]));
    let required = schema
        .as_array()
        .or(schema["required"].as_array())
        .into_iter()
        .flatten();
    keys.map(|(name, _)| name.as_str())
        .chain(required.filter_map(Value::as_str))
}

/// Returns the schemas in `pending`, and all that they apply to the same value.
fn expand_in_place<'a>(
    source: &'a NormalizedSchema,
    mut pending: Vec<&'a Value>,
) -> Vec<&'a Value> {
    let mut visited = HashSet::new();
    let mut schemas = Vec::new();
    while let Some(schema) = pending.pop() {
        if visited.insert(ptr::from_ref(schema)) {
            schemas.push(schema);
            pending.extend(source.get_target(schema));
            pending.extend(subset::iter_in_place_subschemas(schema).map(|(_, child)| child));
        }
    }
    schemas
}

/// Explains the `described` values in `root`'s description, and quotes the definitions that only
/// they refer to.
pub(super) fn append_legend<'a>(
    root: &mut Value,
    source: &'a NormalizedSchema,
    mut described: Vec<&'a Value>,
) {
    if described.is_empty() {
        return;
    }
    append_description(
        root,
        "The JSON Schema keywords in descriptions are validated too. For them, an optional \
         property that you leave out is absent, and `entries` are members of their object.",
    );
    let mut quoted_names = HashSet::new();
    while let Some(value) = described.pop() {
        described.extend(iter_children(value));
        if let Some(name) = get_definition_name(value)
            && let Some(definition) = source.get_target(value)
            && root["$defs"].get(name).is_none()
            && quoted_names.insert(name)
        {
            append_description(root, &format!("#/$defs/{name}: {definition}"));
            described.push(definition);
        }
    }
}
