//! Keyword tables, schema traversal, and the test for the strict subset that Codex accepts.

use std::collections::HashSet;

use serde_json::Value;

use super::{get_elements, iter_members};

/// Keywords whose value is an object of subschemas.
pub(super) const NAMED_APPLICATORS: &[&str] = &[
    "properties",
    "patternProperties",
    "dependencies",
    "$defs",
    "definitions",
];
/// Keywords whose value is a subschema, or an array of them.
pub(super) const APPLICATORS: &[&str] = &[
    "items",
    "additionalItems",
    "additionalProperties",
    "unevaluatedItems",
    "unevaluatedProperties",
    "propertyNames",
    "contains",
    "not",
    "if",
    "then",
    "else",
    "allOf",
    "anyOf",
    "oneOf",
];
/// Keywords whose subschemas apply to the same value as their parent.
const IN_PLACE_APPLICATORS: &[&str] = &[
    "allOf",
    "anyOf",
    "oneOf",
    "not",
    "if",
    "then",
    "else",
    "dependencies",
];
pub(super) const ANNOTATIONS: &[&str] = &["title", "description", "default"];
pub(super) const FORMATS: &[&str] = &[
    "date-time",
    "time",
    "date",
    "duration",
    "email",
    "hostname",
    "ipv4",
    "ipv6",
    "uuid",
];

/// Lists the keywords that bound a value of `type_name`.
pub(super) fn list_bound_keywords(type_name: &str) -> &'static [&'static str] {
    match type_name {
        "string" => &["minLength", "maxLength"],
        "number" | "integer" => &[
            "minimum",
            "maximum",
            "exclusiveMinimum",
            "exclusiveMaximum",
            "multipleOf",
        ],
        "array" => &["minItems", "maxItems"],
        _ => &[],
    }
}

pub(super) fn is_bound(keyword: &str) -> bool {
    ["string", "number", "array"]
        .iter()
        .any(|type_name| list_bound_keywords(type_name).contains(&keyword))
}

/// Iterates over an `enum`'s `values` without duplicates, which Claude Code refuses.
pub(super) fn deduplicate_values(values: &Value) -> impl Iterator<Item = &Value> {
    let mut visited = HashSet::new();
    get_elements(values)
        .iter()
        .filter(move |value| visited.insert(*value))
}

/// Whether a schema has only annotations.
pub(super) fn accepts_all(schema: &Value) -> bool {
    schema == true
        || (schema.is_object()
            && iter_members(schema).all(|(key, _)| ANNOTATIONS.contains(&key.as_str())))
}

/// Iterates over the direct subschemas of a normalized or strict schema in document order, each
/// with its keyword.
pub(super) fn iter_subschemas(schema: &Value) -> impl Iterator<Item = (&'static str, &Value)> {
    let applicators = iter_members(schema).filter_map(|(key, value)| {
        let keyword = NAMED_APPLICATORS
            .iter()
            .chain(APPLICATORS)
            .find(|keyword| *keyword == key)?;
        Some((*keyword, value))
    });
    applicators.flat_map(|(keyword, value)| {
        let children: Vec<_> = match value {
            Value::Object(named) if NAMED_APPLICATORS.contains(&keyword) => {
                named.values().collect()
            }
            Value::Array(items) => items.iter().collect(),
            only => vec![only],
        };
        children.into_iter().map(move |child| (keyword, child))
    })
}

/// Iterates over the direct subschemas that apply to the same value as `schema`.
pub(super) fn iter_in_place_subschemas(
    schema: &Value,
) -> impl Iterator<Item = (&'static str, &Value)> {
    iter_subschemas(schema).filter(|(keyword, _)| IN_PLACE_APPLICATORS.contains(keyword))
}

/// Iterates over the same values as [`iter_subschemas`], in the same order.
pub(super) fn iter_subschemas_mut(schema: &mut Value) -> impl Iterator<Item = &mut Value> {
    schema
        .as_object_mut()
        .into_iter()
        .flatten()
        .flat_map(|(key, value)| list_keyword_subschemas_mut(key, value))
}

/// Lists the subschemas in the `value` of `keyword`.
pub(super) fn list_keyword_subschemas_mut<'a>(
    keyword: &str,
    value: &'a mut Value,
) -> Vec<&'a mut Value> {
    if NAMED_APPLICATORS.contains(&keyword) {
        return value
            .as_object_mut()
            .into_iter()
            .flat_map(serde_json::Map::values_mut)
            .collect();
    }
    if !APPLICATORS.contains(&keyword) {
        return Vec::new();
    }
    match value {
        Value::Array(items) => items.iter_mut().collect(),
        only => vec![only],
    }
}

pub(super) fn remove_keyword(schema: &mut Value, keyword: &str) -> Option<Value> {
    schema.as_object_mut()?.shift_remove(keyword)
}

/// Appends `conjunct` to the `allOf` of `schema`.
pub(super) fn add_conjunct(schema: &mut Value, conjunct: Value) {
    schema["allOf"] = get_elements(&schema["allOf"])
        .iter()
        .cloned()
        .chain([conjunct])
        .collect();
}

/// Lists the optional properties whose `default` equals their `const`.
///
/// They are sent as required, because a discriminated union cannot be deserialized without its
/// discriminator.
pub(super) fn list_optional_discriminators(schema: &Value) -> Vec<&str> {
    iter_members(&schema["properties"])
        .filter(|(_, property)| {
            property
                .get("const")
                .is_some_and(|tag| property.get("default") == Some(tag))
        })
        .map(|(name, _)| name.as_str())
        .filter(|name| {
            !get_elements(&schema["required"])
                .iter()
                .any(|required| required == name)
        })
        .collect()
}

/// Whether `pattern` is accepted by both Codex's engine (no look-around, no back-references) and
/// JavaScript's Unicode mode (no flags, no needless escapes, no unmatched brackets).
pub(super) fn is_portable_pattern(pattern: &str) -> bool {
    let mut rest = pattern.chars();
    let mut in_class = false;
    while let Some(character) = rest.next() {
        let is_portable = match (character, in_class) {
            ('\\', _) => rest.next().is_some_and(|next| {
                r"dDwWsSnrt^$\.*+?()[]{}|/".contains(next) || (in_class && next == '-')
            }),
            ('[', false) | (']', true) => {
                in_class = !in_class;
                true
            }
            ('(', false) => !rest.as_str().starts_with('?') || rest.as_str().starts_with("?:"),
            ('{', false) => {
                let counts: String = rest.by_ref().take_while(|&next| next != '}').collect();
                counts.starts_with(|first: char| first.is_ascii_digit())
                    && counts
                        .chars()
                        .all(|next| next.is_ascii_digit() || next == ',')
            }
            ('[', true) | (']' | '}', false) => false,
            _ => true,
        };
        // A range cannot start at a class, as in `[\w-.]`.
        let after_class = in_class
            && ["\\w-", "\\d-", "\\s-"].iter().any(|range| {
                rest.as_str()
                    .strip_prefix(range)
                    .is_some_and(|after| !after.starts_with(']'))
            });
        if !is_portable || after_class {
            return false;
        }
    }
    true
}

/// Whether `root` is already in the strict subset.
pub(super) fn is_strict(root: &Value) -> bool {
    root["type"] == "object"
        && root.get("anyOf").is_none()
        && root.get("enum").is_none()
        && is_strict_subschema(root, true)
}

fn is_strict_subschema(schema: &Value, is_root: bool) -> bool {
    let has_type = |type_name: &str| {
        schema["type"] == type_name
            || get_elements(&schema["type"])
                .iter()
                .any(|name| name == type_name)
    };
    let is_supported = iter_members(schema).all(|(key, value)| match key.as_str() {
        "type" | "title" | "description" => true,
        "enum" if deduplicate_values(value).count().max(1) != get_elements(value).len() => false,
        "enum" | "const" => !has_type("object") && !has_type("array"),
        "properties" | "required" | "additionalProperties" => has_type("object"),
        "items" => has_type("array") && value.is_object(),
        "anyOf" => schema.get("type").is_none(),
        "$defs" | "definitions" => is_root,
        "$ref" => {
            let parts: Vec<_> = value.as_str().unwrap_or_default().split('/').collect();
            iter_members(schema).count() == 1
                && matches!(parts[..], ["#"] | ["#", "$defs" | "definitions", _])
        }
        "format" => has_type("string") && FORMATS.iter().any(|format| value == format),
        "pattern" => has_type("string") && value.as_str().is_some_and(is_portable_pattern),
        key => is_bound(key) && value.is_number(),
    });
    let is_closed = || {
        let Some(properties) = schema["properties"].as_object() else {
            return false;
        };
        let Some(required) = schema["required"].as_array() else {
            return false;
        };
        schema["additionalProperties"] == false
            && required.len() == properties.len()
            && required.iter().all(|name| {
                name.as_str()
                    .is_some_and(|name| properties.contains_key(name))
            })
    };
    is_supported
        && ["type", "anyOf", "$ref"]
            .iter()
            .any(|key| schema.get(key).is_some())
        && (!has_type("object") || is_closed())
        && (!has_type("array") || schema.get("items").is_some())
        && iter_subschemas(schema)
            .all(|(key, child)| key == "additionalProperties" || is_strict_subschema(child, false))
}
