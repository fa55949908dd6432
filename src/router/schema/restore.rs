//! Restores an answer to a strict schema to the form that the original describes.

use jsonschema::Validator;
use serde_json::{Map, Value, json};

/// The key of the marker object that omits a property for which `null` is a value.
pub(super) const ABSENT: &str = "twogate_absent";
/// The property that contains what follows a tuple's fixed positions.
pub(super) const REST: &str = "rest";

pub(super) enum Transform {
    Keep,
    /// A string that contains a constant array or object as JSON.
    Parse,
    Each(Box<Transform>),
    /// An object whose keys are positions, and the transform of each item of [`REST`].
    Tuple(Vec<Transform>, Box<Transform>),
    /// The declared properties, and the one that lists all others as `{key, value}`.
    Object(Vec<Field>, Option<(String, Box<Transform>)>),
    /// Alternatives, each with its key in [`RestorePlan::branches`].
    Union(Vec<(String, Transform)>),
    /// An index into [`RestorePlan::defs`].
    Def(usize),
}

/// A declared property of an object.
pub(super) struct Field {
    pub name: String,
    pub omission: OmissionEncoding,
    pub transform: Transform,
}

impl Field {
    pub fn new(name: &str, omission: OmissionEncoding, transform: Transform) -> Self {
        Self {
            name: name.to_owned(),
            omission,
            transform,
        }
    }

    /// Whether restoring leaves the property unchanged.
    pub fn is_identity(&self) -> bool {
        matches!(self.omission, OmissionEncoding::Never)
            && matches!(self.transform, Transform::Keep)
    }
}

/// How an answer encodes the omission of a property.
pub(super) enum OmissionEncoding {
    Never,
    Null,
    Marker,
}

pub(super) struct RestorePlan {
    pub root: Transform,
    pub defs: Vec<Transform>,
    /// Accepts `{KEY: value}` when the value fits the alternative with that key.
    pub branches: Validator,
}

impl RestorePlan {
    /// A value that is not in the strict form is unchanged: a server may ignore the schema and
    /// still answer validly.
    pub fn restore(&self, answer: Value) -> Result<Value, String> {
        self.apply_transform(&self.root, answer)
    }

    fn apply_transform(&self, transform: &Transform, value: Value) -> Result<Value, String> {
        match (transform, value) {
            (Transform::Def(index), value) => self.apply_transform(&self.defs[*index], value),
            (Transform::Parse, Value::String(text)) => {
                Ok(serde_json::from_str(&text).unwrap_or(Value::String(text)))
            }
            (Transform::Each(item_transform), Value::Array(items)) => items
                .into_iter()
                .map(|item| self.apply_transform(item_transform, item))
                .collect(),
            (Transform::Tuple(positions, rest), Value::Object(object)) => {
                self.restore_tuple(positions, rest, object)
            }
            (Transform::Object(fields, entries), Value::Object(mut object)) => {
                for Field {
                    name,
                    omission,
                    transform,
                } in fields
                {
                    let Some(value) = object.get_mut(name) else {
                        continue;
                    };
                    let is_omitted = match omission {
                        OmissionEncoding::Never => false,
                        OmissionEncoding::Null => value.is_null(),
                        OmissionEncoding::Marker => *value == json!({ABSENT: true}),
                    };
                    if is_omitted {
                        object.shift_remove(name);
                    } else {
                        *value = self.apply_transform(transform, value.take())?;
                    }
                }
                if let Some((name, transform)) = entries {
                    self.merge_entries(&mut object, name, transform, |key| {
                        fields.iter().any(|field| field.name == key)
                    })?;
                }
                Ok(object.into())
            }
            (Transform::Union(branches), mut value) => {
                for (key, transform) in branches {
                    let mut probe = Value::Object(Map::from_iter([(key.clone(), value)]));
                    let is_match = self.branches.is_valid(&probe);
                    value = probe[key].take();
                    if is_match {
                        return self.apply_transform(transform, value);
                    }
                }
                Ok(value)
            }
            (_, value) => Ok(value),
        }
    }

    fn restore_tuple(
        &self,
        positions: &[Transform],
        rest: &Transform,
        mut object: Map<String, Value>,
    ) -> Result<Value, String> {
        let mut items = Vec::new();
        for (index, transform) in positions.iter().enumerate() {
            let Some(item) = object.shift_remove(&index.to_string()) else {
                // A shorter tuple has no later position. The validator checks its length.
                if index > 0 && object.is_empty() {
                    break;
                }
                return Err(format!("a tuple lacks position {index}"));
            };
            items.push(self.apply_transform(transform, item)?);
        }
        if let Some(rest_items) = object
            .get_mut(REST)
            .and_then(Value::as_array_mut)
            .map(std::mem::take)
        {
            for item in rest_items {
                items.push(self.apply_transform(rest, item)?);
            }
        }
        Ok(items.into())
    }

    /// Moves the entries listed under `name` into the object itself.
    fn merge_entries(
        &self,
        object: &mut Map<String, Value>,
        name: &str,
        transform: &Transform,
        is_declared: impl Fn(&str) -> bool,
    ) -> Result<(), String> {
        let is_entry = |entry: &Value| entry["key"].is_string() && entry.get("value").is_some();
        let list = object
            .get_mut(name)
            .and_then(Value::as_array_mut)
            .filter(|list| list.iter().all(is_entry));
        let Some(list) = list.map(std::mem::take) else {
            return Ok(());
        };
        object.shift_remove(name);
        for entry in list {
            let mut entry = self.apply_transform(transform, entry)?;
            let key = entry["key"].as_str().unwrap_or_default().to_owned();
            if is_declared(&key) || object.contains_key(&key) {
                return Err(format!("an object has the key {key:?} twice"));
            }
            object.insert(key, entry["value"].take());
        }
        Ok(())
    }
}
