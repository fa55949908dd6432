//! Generates values that are valid for a schema, in place of a model.

use fastrand::Rng;
use serde_json::{Map, Value, json};

/// Every pattern in the suite matches at least one of these strings.
const STRINGS: [&str; 9] = [
    "",
    "a",
    "b",
    "xy",
    "17",
    "entries",
    "a@example.com",
    "2026-01-02T03:04:05Z",
    "00000000-0000-0000-0000-000000000000",
];

/// Returns a value that `wire` accepts, or `None` if 50 attempts find none.
pub fn generate_answer(wire: &Value, seed: u64) -> Option<Value> {
    let validator = jsonschema::draft201909::options()
        .should_validate_formats(false)
        .build(wire)
        .unwrap();
    let mut sampler = Sampler {
        root: wire,
        random: Rng::with_seed(seed),
        budget: 0,
    };
    (0..50).find_map(|_| {
        sampler.budget = 120;
        sampler
            .sample_value(wire)
            .filter(|value| validator.is_valid(value))
    })
}

struct Sampler<'a> {
    root: &'a Value,
    random: Rng,
    budget: usize,
}

impl Sampler<'_> {
    fn choose_element(&mut self, list: &Value) -> Option<Value> {
        self.random.choice(list.as_array()?).cloned()
    }

    fn sample_value(&mut self, schema: &Value) -> Option<Value> {
        self.budget = self.budget.checked_sub(1)?;
        let mut parts: Vec<_> = schema["allOf"].as_array().cloned().unwrap_or_default();
        parts.extend(
            schema["$ref"]
                .as_str()
                .map(|reference| self.root.pointer(&reference[1..]).unwrap().clone()),
        );
        parts.extend(self.choose_element(&schema["anyOf"]));
        parts.extend(self.choose_element(&schema["oneOf"]));
        let mut merged = self.sample_keywords(schema)?;
        for part in parts {
            match (&mut merged, self.sample_value(&part)?) {
                (Value::Object(merged), Value::Object(part)) => merged.extend(part),
                (merged, part) => *merged = part,
            }
        }
        Some(merged)
    }

    fn sample_keywords(&mut self, schema: &Value) -> Option<Value> {
        if let Some(value) = schema
            .get("const")
            .cloned()
            .or_else(|| self.choose_element(&schema["enum"]))
        {
            return Some(value);
        }
        let kind = self
            .choose_element(&schema["type"])
            .unwrap_or_else(|| schema["type"].clone());
        let choices = match kind.as_str() {
            Some("string") => json!(STRINGS),
            Some("integer") => json!([-5, 0, 1, 2, 10]),
            Some("number") => json!([-5, 0, 0.5, 1, 10]),
            Some("boolean") => json!([true, false]),
            Some("array") => return self.sample_array(schema),
            Some("object") => return self.sample_object(schema),
            _ if schema.get("properties").is_some() => return self.sample_object(schema),
            _ => json!([null]),
        };
        let mut valid_choices = choices.as_array()?.clone();
        if schema
            .as_object()
            .is_some_and(|keywords| keywords.len() > 1)
            && kind.is_string()
        {
            let validator = jsonschema::draft201909::options()
                .should_validate_formats(false)
                .build(schema)
                .ok();
            valid_choices.retain(|value| {
                validator
                    .as_ref()
                    .is_none_or(|validator| validator.is_valid(value))
            });
        }
        self.random.choice(valid_choices)
    }

    fn sample_array(&mut self, schema: &Value) -> Option<Value> {
        let min_count = schema["minItems"].as_u64().unwrap_or_default();
        let length =
            (min_count + self.random.u64(..3)).min(schema["maxItems"].as_u64().unwrap_or(u64::MAX));
        let get_item_schema = |index| match schema["items"].as_array() {
            Some(prefix_items) => prefix_items
                .get(index)
                .unwrap_or(&schema["additionalItems"]),
            None => &schema["items"],
        };
        (0..usize::try_from(length).unwrap())
            .map(|index| self.sample_value(get_item_schema(index)))
            .collect()
    }

    fn sample_object(&mut self, schema: &Value) -> Option<Value> {
        let required = schema["required"].as_array().cloned().unwrap_or_default();
        let mut object = Map::new();
        for (name, property) in schema["properties"].as_object().into_iter().flatten() {
            if required.contains(&json!(name)) || self.random.bool() {
                object.insert(name.clone(), self.sample_value(property)?);
            }
        }
        for name in required.iter().filter_map(Value::as_str) {
            if !object.contains_key(name) {
                object.insert(
                    name.to_owned(),
                    self.sample_value(&schema["additionalProperties"])?,
                );
            }
        }
        Some(object.into())
    }
}
