//! Encodes an instance of the original schema as an answer. It reads only the wire schema, as a
//! model does.

use std::cell::RefCell;
use std::collections::HashMap;

use jsonschema::Validator;
use serde_json::{Map, Value, json};
use twogate::model::Provider;
use twogate::router::schema::Adapted;

pub struct Encoder<'a> {
    adapted: &'a Adapted,
    provider: Provider,
    wire_validator: Validator,
    scalar_validators: RefCell<HashMap<*const Value, Validator>>,
}

/// Compiles `wire` as draft 2019-09, which is draft 7 with the keywords beside `$ref` applied, as
/// in Claude Code.
fn compile_wire(wire: &Value) -> Validator {
    jsonschema::draft201909::options()
        .should_validate_formats(false)
        .build(wire)
        .unwrap()
}

/// Compares as JSON Schema does, where `1.0` equals `1`.
fn is_equal(left: &Value, right: &Value) -> bool {
    left == right || jsonschema::is_valid(&json!({"const": left}), right)
}

impl<'a> Encoder<'a> {
    pub fn new(adapted: &'a Adapted, provider: Provider) -> Self {
        Self {
            adapted,
            provider,
            wire_validator: compile_wire(adapted.wire()),
            scalar_validators: RefCell::default(),
        }
    }

    /// Whether some answer is valid for the wire schema, and is restored to `instance`.
    pub fn round_trips(&self, instance: &Value) -> bool {
        let mut answers = self.list_answers(instance).into_iter();
        answers.any(|answer| {
            self.wire_validator.is_valid(&answer) && self.restores_to(answer, instance)
        })
    }

    /// Whether some answer is restored to `instance`, even one from a provider that ignores the
    /// wire schema.
    pub fn can_pass(&self, instance: &Value) -> bool {
        self.list_answers(instance)
            .into_iter()
            .any(|answer| self.restores_to(answer, instance))
    }

    fn restores_to(&self, answer: Value, instance: &Value) -> bool {
        self.adapted
            .restore(answer)
            .is_ok_and(|restored| is_equal(&restored, instance))
    }

    fn list_answers(&self, instance: &Value) -> Vec<Value> {
        let plain = [instance.clone(), json!({"value": instance})];
        let mut answers = plain.to_vec();
        if self.provider == Provider::Codex {
            answers.extend(
                plain
                    .iter()
                    .filter_map(|value| self.encode_value(self.adapted.wire(), value)),
            );
        }
        answers
    }

    fn encode_value(&self, schema: &Value, instance: &Value) -> Option<Value> {
        if let Some(reference) = schema["$ref"].as_str() {
            return self.encode_value(
                self.adapted.wire().pointer(&reference[1..]).unwrap(),
                instance,
            );
        }
        if let Some(alternatives) = schema["anyOf"].as_array() {
            return alternatives
                .iter()
                .find_map(|alternative| self.encode_value(alternative, instance));
        }
        let has_type = |name: &str| {
            schema["type"] == name
                || schema["type"]
                    .as_array()
                    .is_some_and(|names| names.contains(&name.into()))
        };
        match instance {
            Value::Object(object) if has_type("object") => {
                self.encode_object(schema, object.clone())
            }
            Value::Array(items) if has_type("array") => self.encode_array(schema, items),
            Value::Array(items) if schema["properties"].get("0").is_some() => {
                self.encode_tuple(schema, items)
            }
            Value::Array(_) | Value::Object(_) => {
                let is_match = |text: &&Value| {
                    let constant = serde_json::from_str(text.as_str().unwrap_or_default());
                    constant.is_ok_and(|constant| is_equal(&constant, instance))
                };
                schema["enum"].as_array()?.iter().find(is_match).cloned()
            }
            _ if schema["type"] == "object" || schema["type"] == "array" => None,
            _ => {
                let mut validators = self.scalar_validators.borrow_mut();
                let validator = validators
                    .entry(schema)
                    .or_insert_with(|| compile_wire(schema));
                validator.is_valid(instance).then(|| instance.clone())
            }
        }
    }

    fn encode_array(&self, schema: &Value, items: &[Value]) -> Option<Value> {
        let min_count = schema["minItems"].as_u64().unwrap_or(0);
        let max_count = schema["maxItems"].as_u64().unwrap_or(u64::MAX);
        if !(min_count..=max_count).contains(&(items.len() as u64)) {
            return None;
        }
        items
            .iter()
            .map(|item| self.encode_value(&schema["items"], item))
            .collect()
    }

    fn encode_tuple(&self, schema: &Value, mut items: &[Value]) -> Option<Value> {
        let mut answer = Map::new();
        for (name, property) in schema["properties"].as_object()? {
            let value = if name == "rest" {
                self.encode_array(property, std::mem::take(&mut items))
            } else {
                self.encode_value(property, items.split_off_first()?)
            };
            answer.insert(name.clone(), value?);
        }
        items.is_empty().then(|| answer.into())
    }

    fn encode_object(&self, schema: &Value, mut remaining: Map<String, Value>) -> Option<Value> {
        let marker = json!({"twogate_absent": true});
        let mut answer = Map::new();
        for (name, property) in schema["properties"].as_object()? {
            let description = property["description"].as_str().unwrap_or_default();
            let value =
                if description.starts_with("The members of this object that have no property") {
                    let members = std::mem::take(&mut remaining).into_iter();
                    let entries: Vec<_> = members
                        .map(|(key, value)| json!({"key": key, "value": value}))
                        .collect();
                    self.encode_array(property, &entries)?
                } else if let Some(member) = remaining.shift_remove(name) {
                    self.encode_value(property, &member)?
                } else {
                    let omission = property["anyOf"].as_array()?.last()?;
                    if omission["properties"].get("twogate_absent").is_some() {
                        marker.clone()
                    } else {
                        self.encode_value(omission, &Value::Null)?
                    }
                };
            answer.insert(name.clone(), value);
        }
        remaining.is_empty().then(|| answer.into())
    }
}
