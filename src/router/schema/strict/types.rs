//! Splits a conjunction by JSON type, and converts scalars and constants.

use std::sync::LazyLock;

use jsonschema::Draft;
use serde_json::{Value, json};

use super::conditions::Conditions;
use super::{ConvertedSchema, StrictConverter, collect_keyword_values};
use crate::Result;
use crate::router::schema::restore::Transform;
use crate::router::schema::{append_keyword_note, compile, get_elements, remote, subset};

const TYPES: [&str; 7] = [
    "string", "number", "integer", "boolean", "null", "array", "object",
];

static ANY: LazyLock<Value> =
    LazyLock::new(|| json!({"type": ["string", "number", "boolean", "null", "array", "object"]}));

/// Returns the most restrictive value that `rules` have for a `min...` or `max...` keyword.
pub(super) fn find_tightest_bound<'a>(rules: &[&'a Value], keyword: &str) -> Option<&'a Value> {
    let sign = if keyword.to_lowercase().contains("max") {
        -1.0
    } else {
        1.0
    };
    let rank = |value: &Value| sign * value.as_f64().unwrap_or_default();
    collect_keyword_values(rules, keyword)
        .into_iter()
        .max_by(|left, right| rank(left).total_cmp(&rank(right)))
}

fn get_type_name(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.as_f64().is_some_and(|number| number.fract() == 0.0) => {
            "integer"
        }
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

fn allows_type(rule: &Value, type_name: &str) -> bool {
    let matches = |name: &Value| name == type_name || (type_name == "integer" && name == "number");
    rule.get("type")
        .is_none_or(|names| matches(names) || get_elements(names).iter().any(matches))
}

/// Whether `rule` has a keyword that applies only to values of `type_name`.
fn implies_type(rule: &Value, type_name: &str) -> bool {
    let keywords: &[&str] = match type_name {
        "string" => &["pattern", "format"],
        "array" => &["items", "uniqueItems"],
        "object" => &[
            "properties",
            "required",
            "additionalProperties",
            "patternProperties",
            "propertyNames",
            "minProperties",
            "maxProperties",
        ],
        _ => &[],
    };
    keywords
        .iter()
        .chain(subset::list_bound_keywords(type_name))
        .any(|keyword| rule.get(keyword).is_some())
}

/// Lists the values of `rule`'s `const` and `enum`, as one slice each.
fn list_enumerations(rule: &Value) -> impl Iterator<Item = &[Value]> {
    rule.get("const")
        .map(std::slice::from_ref)
        .into_iter()
        .chain(rule.get("enum").map(get_elements))
}

impl<'a> StrictConverter<'a> {
    /// Builds one alternative for each type that `rules` allow.
    pub(super) fn convert_types(
        &mut self,
        rules: &[&'a Value],
        conditions: &Conditions<'a>,
    ) -> Result<Option<ConvertedSchema>> {
        let mut type_names = TYPES.to_vec();
        type_names.retain(|type_name| rules.iter().all(|rule| allows_type(rule, type_name)));
        let mut enumerations = rules.iter().flat_map(|rule| list_enumerations(rule));
        let mut values = enumerations
            .next()
            .map(|values| values.iter().collect::<Vec<_>>());
        if let Some(values) = &mut values {
            self.consume_budget(values.iter().map(|value| value.to_string().len()).sum())?;
            for enumeration in enumerations {
                self.consume_budget(enumeration.len() * values.len() / 8)?;
                values.retain(|value| enumeration.contains(value));
            }
        } else {
            if collect_keyword_values(rules, "type").is_empty() {
                type_names
                    .retain(|type_name| rules.iter().any(|rule| implies_type(rule, type_name)));
                if type_names.is_empty() {
                    return Ok(self.reference_any_value());
                }
            }
            if type_names.contains(&"number") {
                type_names.retain(|type_name| *type_name != "integer");
            }
        }
        let mut variants = Vec::new();
        for type_name in type_names {
            let mut typed_values = values.clone();
            if let Some(values) = &mut typed_values {
                values.retain(|value| get_type_name(value) == type_name);
            }
            variants.extend(match (type_name, typed_values) {
                (_, Some(values)) if values.is_empty() => None,
                ("array" | "object", Some(values)) => {
                    self.convert_constants(rules, type_name, values)?
                }
                ("array", None) => self.convert_array(rules, conditions)?,
                ("object", None) => self.convert_object(rules, conditions)?,
                (_, values) => Some(self.convert_scalar(rules, type_name, values)?),
            });
        }
        self.build_union(variants)
    }

    /// Returns a `$ref` to the union of all types, which is open regardless of `is_open`.
    fn reference_any_value(&mut self) -> Option<ConvertedSchema> {
        let was_open = std::mem::take(&mut self.is_open);
        let reference = self.reference_definition("any-json".to_owned(), vec![&ANY]);
        self.is_open = was_open;
        reference
    }

    /// Converts constant arrays or objects to an `enum` of their JSON texts.
    fn convert_constants(
        &mut self,
        rules: &[&Value],
        type_name: &str,
        mut values: Vec<&Value>,
    ) -> Result<Option<ConvertedSchema>> {
        if rules.iter().any(|rule| implies_type(rule, type_name)) {
            let conjunction = json!({"allOf": rules, "$defs": self.source.defs});
            self.consume_budget(conjunction.to_string().len())?;
            if let Ok(validator) = compile(&conjunction, Draft::Draft201909) {
                values.retain(|value| {
                    remote::detect_placeholder(|| validator.is_valid(value)) != Ok(false)
                });
            }
        }
        let texts: Vec<_> = values.iter().map(ToString::to_string).collect();
        Ok((!texts.is_empty())
            .then(|| ConvertedSchema(json!({"type": "string", "enum": texts}), Transform::Parse)))
    }

    fn convert_scalar(
        &mut self,
        rules: &[&Value],
        type_name: &str,
        values: Option<Vec<&Value>>,
    ) -> Result<ConvertedSchema> {
        let mut wire = json!({"type": type_name});
        if let Some(values) = values
            && type_name != "null"
        {
            wire["enum"] = values.into_iter().cloned().collect();
        }
        let string_keywords: &[&str] = if type_name == "string" {
            &["pattern", "format"]
        } else {
            &[]
        };
        for &keyword in subset::list_bound_keywords(type_name)
            .iter()
            .chain(string_keywords)
        {
            if keyword != "multipleOf" && !string_keywords.contains(&keyword) {
                if let Some(bound) = find_tightest_bound(rules, keyword) {
                    wire[keyword] = bound.clone();
                }
                continue;
            }
            for value in collect_keyword_values(rules, keyword) {
                let is_supported = match keyword {
                    "format" => subset::FORMATS.iter().any(|format| value == format),
                    "pattern" => value.as_str().is_some_and(subset::is_portable_pattern),
                    _ => true,
                };
                match wire.get(keyword) {
                    None if is_supported => wire[keyword] = value.clone(),
                    Some(first) if first == value => {}
                    _ => append_keyword_note(&mut wire, keyword, value),
                }
            }
        }
        self.consume_budget(wire.to_string().len())?;
        Ok(ConvertedSchema(wire, Transform::Keep))
    }

    /// Whether the strict form of the conjunction of `schemas` may accept `null`.
    pub(super) fn accepts_null(&mut self, schemas: &[&'a Value]) -> Result<bool> {
        let mut combined = Nullability::Unconstrained;
        for schema in schemas {
            combined = combined.intersect(self.compute_nullability(schema)?);
        }
        Ok(combined >= Nullability::Unconstrained)
    }

    fn compute_nullability(&mut self, schema: &'a Value) -> Result<Nullability> {
        self.consume_budget(1 + get_elements(&schema["enum"]).len())?;
        if schema == false
            || !allows_type(schema, "null")
            || list_enumerations(schema).any(|values| !values.contains(&Value::Null))
        {
            return Ok(Nullability::Rejected);
        }
        let mut combined =
            if schema.get("type").is_some() || list_enumerations(schema).next().is_some() {
                Nullability::Explicit
            } else if TYPES
                .iter()
                .any(|type_name| implies_type(schema, type_name))
            {
                Nullability::OtherTypeImplied
            } else {
                Nullability::Unconstrained
            };
        for conjunct in get_elements(&schema["allOf"])
            .iter()
            .chain(self.source.get_target(schema))
        {
            combined = combined.intersect(self.compute_nullability(conjunct)?);
        }
        for union in ["anyOf", "oneOf"].iter().filter_map(|key| schema.get(key)) {
            let mut best = Nullability::Rejected;
            for alternative in get_elements(union) {
                best = best.max(self.compute_nullability(alternative)?);
            }
            combined = combined.intersect(best);
        }
        Ok(combined)
    }
}

/// What a schema says about `null`, from the least permissive to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Nullability {
    Rejected,
    /// `null` is valid, but is not offered unless a conjunct has `type`, `enum` or `const`.
    OtherTypeImplied,
    Unconstrained,
    Explicit,
}

impl Nullability {
    fn intersect(self, other: Self) -> Self {
        let minimum = self.min(other);
        if minimum != Self::Rejected && self.max(other) == Self::Explicit {
            Self::Explicit
        } else {
            minimum
        }
    }
}
