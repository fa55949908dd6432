//! Converts a normalized schema to the draft 7 that Claude Code compiles.
//!
//! A keyword that Claude Code cannot enforce becomes a description, which makes its subschema
//! accept more. Under `not`, `if` or `oneOf` that would make the parent accept less, so those
//! keywords are relaxed as well.

use std::collections::HashSet;

use serde_json::{Map, Value, json};

use super::normalized::{NormalizedSchema, get_definition_name};
use super::{
    append_description, append_keyword_note, escape_pointer_token, get_elements, iter_members,
    remote, subset,
};

pub(super) struct Draft7Converter<'a> {
    source: &'a NormalizedSchema,
    /// The definitions whose conversion accepts other instances than they do.
    inexact_definitions: HashSet<&'a str>,
}

impl<'a> Draft7Converter<'a> {
    pub fn new(source: &'a NormalizedSchema) -> Self {
        let mut converter = Self {
            source,
            inexact_definitions: HashSet::new(),
        };
        loop {
            let previous_count = converter.inexact_definitions.len();
            for (name, definition) in source.defs.iter().rev() {
                if !converter.is_exact(definition) {
                    converter.inexact_definitions.insert(name);
                }
            }
            if converter.inexact_definitions.len() == previous_count {
                return converter;
            }
        }
    }

    /// Whether the conversion of `schema` accepts the same instances as `schema`.
    pub fn is_exact(&self, schema: &Value) -> bool {
        list_unsupported_keywords(schema).is_empty()
            && subset::list_optional_discriminators(schema).is_empty()
            && get_definition_name(schema)
                .is_none_or(|name| !self.inexact_definitions.contains(name))
            && subset::iter_subschemas(schema).all(|(_, child)| self.is_exact(child))
    }

    /// Returns the root and its definitions.
    pub fn convert(&self) -> (Value, Map<String, Value>) {
        let mut root = self.source.root.clone();
        let mut defs = self.source.defs.clone();
        for schema in defs.values_mut().chain([&mut root]) {
            self.convert_schema(schema);
        }
        (root, defs)
    }

    fn convert_schema(&self, schema: &mut Value) {
        let mut described = list_unsupported_keywords(schema);
        if !self.is_exact(&schema["not"]) {
            described.push("not");
        }
        if !self.is_exact(&schema["if"]) {
            described.extend(["if", "then", "else"]);
        }
        for keyword in described {
            if let Some(value) = subset::remove_keyword(schema, keyword) {
                append_keyword_note(schema, keyword, &value);
            }
        }
        if !get_elements(&schema["oneOf"])
            .iter()
            .all(|alternative| self.is_exact(alternative))
        {
            let alternatives = subset::remove_keyword(schema, "oneOf");
            if schema.get("anyOf").is_some() {
                subset::add_conjunct(schema, json!({"anyOf": alternatives}));
            } else {
                schema["anyOf"] = alternatives.into();
            }
            append_description(schema, "Exactly one alternative may match.");
        }
        let discriminators = subset::list_optional_discriminators(schema);
        if !discriminators.is_empty() {
            let names = discriminators.into_iter().map(Value::from);
            schema["required"] = get_elements(&schema["required"])
                .iter()
                .cloned()
                .chain(names)
                .collect();
        }
        for child in subset::iter_subschemas_mut(schema) {
            self.convert_schema(child);
        }
    }
}

/// Moves the annotations of `schema`, which is at `pointer`, and those of its subschemas into
/// `annotations`.
pub(super) fn extract_annotations(
    schema: &mut Value,
    pointer: &str,
    annotations: &mut Map<String, Value>,
) {
    for &keyword in subset::ANNOTATIONS {
        if let Some(value) = subset::remove_keyword(schema, keyword) {
            annotations.entry(pointer).or_insert(Value::Null)[keyword] = value;
        }
    }
    for (keyword, value) in schema.as_object_mut().into_iter().flatten() {
        let suffixes: Vec<_> = match &*value {
            Value::Object(named) if subset::NAMED_APPLICATORS.contains(&keyword.as_str()) => named
                .keys()
                .map(|name| format!("/{}", escape_pointer_token(name)))
                .collect(),
            Value::Array(items) => (0..items.len()).map(|index| format!("/{index}")).collect(),
            _ => vec![String::new()],
        };
        for (child, suffix) in subset::list_keyword_subschemas_mut(keyword, value)
            .into_iter()
            .zip(suffixes)
        {
            extract_annotations(child, &format!("{pointer}/{keyword}{suffix}"), annotations);
        }
    }
}

/// Lists the keywords of `schema` that Claude Code refuses, or applies differently from the
/// specification.
fn list_unsupported_keywords(schema: &Value) -> Vec<&'static str> {
    let mut keywords = vec!["unevaluatedProperties", "unevaluatedItems"];
    // Draft 7's `contains` requires one match.
    if schema["minContains"].as_f64() == Some(0.0) {
        keywords.push("contains");
    }
    keywords.extend(["minContains", "maxContains"]);
    if schema["pattern"]
        .as_str()
        .is_some_and(|pattern| !subset::is_portable_pattern(pattern))
    {
        keywords.push("pattern");
    }
    // Claude Code divides in binary floating point, where 19.99 is no multiple of 0.01.
    if schema["multipleOf"]
        .as_f64()
        .is_some_and(|divisor| divisor.fract() != 0.0)
    {
        keywords.push("multipleOf");
    }
    if remote::get_remote_reference(schema).is_some() {
        keywords.push("$ref");
    }
    // Claude Code refuses a pattern that matches a declared name, or that JavaScript's Unicode mode
    // cannot parse.
    let has_properties = schema.get("properties").is_some();
    let mut patterns = iter_members(&schema["patternProperties"]);
    if patterns.any(|(pattern, _)| has_properties || !subset::is_portable_pattern(pattern)) {
        keywords.extend(["patternProperties", "additionalProperties"]);
    }
    keywords.retain(|keyword| schema.get(keyword).is_some());
    keywords
}
