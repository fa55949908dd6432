//! Arrays, tuples, objects and maps in the strict subset.

use std::collections::HashSet;
use std::sync::LazyLock;

use jsonschema::Draft;
use serde_json::{Map, Value, json};

use super::conditions::{Conditions, has_open_keyword, has_structure};
use super::types::find_tightest_bound;
use super::{ConvertedSchema, StrictConverter, collect_keyword_values, wrap_reference};
use crate::Result;
use crate::router::schema::restore::{ABSENT, Field, OmissionEncoding, REST, Transform};
use crate::router::schema::{
    append_description, append_keyword_note, build_closed_object, compile, get_elements,
    iter_members, subset,
};

static STRING: LazyLock<Value> = LazyLock::new(|| json!({"type": "string"}));

fn find_count(rules: &[&Value], keyword: &str) -> Option<usize> {
    let bound = find_tightest_bound(rules, keyword)?;
    // From draft 6, `2.0` is an integer too.
    bound.to_string().trim_end_matches(".0").parse().ok()
}

/// Collects the schemas that the item at `index` must match.
fn collect_item_schemas<'a>(rules: &[&'a Value], index: usize) -> Vec<&'a Value> {
    let get_schema = |rule: &&'a Value| match rule.get("items")? {
        Value::Array(positions) => positions.get(index).or_else(|| rule.get("additionalItems")),
        item_schema => Some(item_schema),
    };
    rules.iter().filter_map(get_schema).collect()
}

impl<'a> StrictConverter<'a> {
    pub(super) fn convert_array(
        &mut self,
        rules: &[&'a Value],
        conditions: &Conditions<'a>,
    ) -> Result<Option<ConvertedSchema>> {
        let declared_min_count = find_count(rules, "minItems");
        let min_count = declared_min_count.unwrap_or_default();
        let max_count = find_count(rules, "maxItems");
        let prefix_length = rules
            .iter()
            .map(|rule| get_elements(&rule["items"]).len())
            .max()
            .unwrap_or_default();
        let described_items = ["contains", "unevaluatedItems"];
        let described_schemas = described_items
            .iter()
            .flat_map(|key| collect_keyword_values(rules, key));
        let are_items_open =
            conditions.involves_items() || has_structure(self.source, described_schemas.collect());
        let mut positions = Vec::new();
        for index in 0..prefix_length.min(max_count.unwrap_or(prefix_length)) {
            let schemas = collect_item_schemas(rules, index);
            let Some(converted) = self.convert_child(schemas, are_items_open)? else {
                break;
            };
            positions.push(converted);
        }
        let rest_schemas = collect_item_schemas(rules, prefix_length);
        let allows_rest =
            positions.len() == prefix_length && max_count.is_none_or(|count| count > prefix_length);
        // A tuple that says nothing about further items gets none.
        let is_rest_expected = prefix_length == 0
            || max_count.unwrap_or(min_count) > prefix_length
            || !rest_schemas.is_empty()
            || self.is_open
            || are_items_open
            || rules
                .iter()
                .any(|rule| has_open_keyword(rule, &described_items));
        let mut rest = None;
        if allows_rest && is_rest_expected {
            rest = self.convert_child(rest_schemas, are_items_open)?;
        }
        if max_count.is_some_and(|count| count < min_count)
            || (rest.is_none() && min_count > positions.len())
        {
            return Ok(None);
        }
        let rest = rest.map(|ConvertedSchema(items, transform)| {
            let max_count = max_count.map(|count| count - prefix_length);
            ConvertedSchema(
                build_array(items, min_count.saturating_sub(prefix_length), max_count),
                transform,
            )
        });
        let ConvertedSchema(mut wire, transform) = if positions.is_empty() {
            match rest {
                Some(ConvertedSchema(wire, Transform::Keep)) => {
                    ConvertedSchema(wire, Transform::Keep)
                }
                Some(ConvertedSchema(wire, transform)) => {
                    ConvertedSchema(wire, Transform::Each(Box::new(transform)))
                }
                None => ConvertedSchema(build_empty_array(), Transform::Keep),
            }
        } else {
            self.build_tuple(positions, rest, declared_min_count)?
        };
        if collect_keyword_values(rules, "uniqueItems").contains(&&Value::Bool(true)) {
            append_description(&mut wire, "No item may be repeated.");
        }
        Ok(Some(ConvertedSchema(wire, transform)))
    }

    /// Builds an object with a property for each of `positions`. A smaller `min_count` adds the
    /// shorter tuples.
    fn build_tuple(
        &mut self,
        positions: Vec<ConvertedSchema>,
        rest: Option<ConvertedSchema>,
        min_count: Option<usize>,
    ) -> Result<ConvertedSchema> {
        let mut variants = Vec::new();
        let mut properties = Map::new();
        let mut transforms = Vec::new();
        for (index, ConvertedSchema(wire, transform)) in positions.into_iter().enumerate() {
            if min_count.is_some_and(|count| count <= index) {
                let shorter = if index == 0 {
                    build_empty_array()
                } else {
                    build_closed_object(properties.clone())
                };
                self.consume_budget(shorter.to_string().len())?;
                variants.push(shorter);
            }
            properties.insert(index.to_string(), wire);
            transforms.push(transform);
        }
        let mut rest_transform = Transform::Keep;
        if let Some(ConvertedSchema(wire, transform)) = rest {
            properties.insert(REST.to_owned(), wire);
            rest_transform = transform;
        }
        let mut wire = variants
            .into_iter()
            .fold(build_closed_object(properties), add_alternative);
        append_description(&mut wire, "A tuple, by position.");
        Ok(ConvertedSchema(
            wire,
            Transform::Tuple(transforms, Box::new(rest_transform)),
        ))
    }

    pub(super) fn convert_object(
        &mut self,
        rules: &[&'a Value],
        conditions: &Conditions<'a>,
    ) -> Result<Option<ConvertedSchema>> {
        let required_names = rules
            .iter()
            .flat_map(|rule| get_elements(&rule["required"]))
            .filter_map(Value::as_str);
        let discriminators = rules
            .iter()
            .flat_map(|rule| subset::list_optional_discriminators(rule));
        let required: HashSet<_> = required_names.clone().chain(discriminators).collect();
        let declared = rules
            .iter()
            .flat_map(|rule| iter_members(&rule["properties"]))
            .map(|(name, _)| name.as_str());
        let mut properties = Map::new();
        let mut fields = Vec::new();
        let mut names = HashSet::new();
        for name in declared.chain(required_names) {
            self.consume_budget(2 * name.len() + rules.len() + conditions.len())?;
            if !names.insert(name) {
                continue;
            }
            let schemas = self.collect_property_schemas(rules, name)?;
            let is_open = conditions.involves_descendants(Some(name));
            let Some(ConvertedSchema(wire, transform)) =
                self.convert_child(schemas.clone(), is_open)?
            else {
                if required.contains(name) {
                    return Ok(None);
                }
                fields.push(Field::new(name, OmissionEncoding::Never, Transform::Keep));
                continue;
            };
            let (wire, omission) = if required.contains(name) {
                (wire, OmissionEncoding::Never)
            } else {
                self.make_optional(wire, &schemas)?
            };
            properties.insert(name.to_owned(), wire);
            fields.push(Field::new(name, omission, transform));
        }
        let mut counts: Vec<_> = ["minProperties", "maxProperties"]
            .into_iter()
            .filter_map(|key| Some((key, find_tightest_bound(rules, key)?)))
            .collect();
        let is_open = self.is_open || is_object_open(rules, conditions, &names);
        let mut entries = None;
        if let Some(ConvertedSchema(entry, transform)) =
            self.convert_entry(rules, conditions, is_open)?
        {
            let mut wire = build_array(entry, 0, None);
            append_description(
                &mut wire,
                "The members of this object that have no property of their own. Give each key \
                 once.",
            );
            if names.is_empty() {
                for (key, count) in counts.drain(..) {
                    wire[key.replace("Properties", "Items")] = count.clone();
                }
            }
            let mut name = "entries".to_owned();
            while names.contains(name.as_str()) {
                name.push('_');
            }
            properties.insert(name.clone(), wire);
            entries = Some((name, Box::new(transform)));
        }
        let mut wire = build_closed_object(properties);
        for (key, count) in counts {
            append_keyword_note(&mut wire, key, count);
        }
        let is_identity = entries.is_none() && fields.iter().all(Field::is_identity);
        let transform = if is_identity {
            Transform::Keep
        } else {
            Transform::Object(fields, entries)
        };
        Ok(Some(ConvertedSchema(wire, transform)))
    }

    /// Collects the schemas that the property `name` must match.
    fn collect_property_schemas(
        &mut self,
        rules: &[&'a Value],
        name: &str,
    ) -> Result<Vec<&'a Value>> {
        let mut schemas = Vec::new();
        for rule in rules {
            let previous_count = schemas.len();
            schemas.extend(rule["properties"].get(name));
            for (pattern, schema) in iter_members(&rule["patternProperties"]) {
                let is_compiled = self.pattern_validators.contains_key(pattern.as_str());
                self.consume_budget(if is_compiled { 10 } else { 8000 })?;
                let validator = self
                    .pattern_validators
                    .entry(pattern)
                    .or_insert_with(|| compile(&json!({"pattern": pattern}), Draft::Draft7).ok());
                if validator
                    .as_ref()
                    .is_some_and(|validator| validator.is_valid(&name.into()))
                {
                    schemas.push(schema);
                }
            }
            if schemas.len() == previous_count {
                schemas.extend(rule.get("additionalProperties"));
            }
        }
        Ok(schemas)
    }

    /// Strict mode requires every property, so one value has to encode its omission.
    fn make_optional(
        &mut self,
        wire: Value,
        schemas: &[&'a Value],
    ) -> Result<(Value, OmissionEncoding)> {
        if !self.accepts_null(schemas)? {
            return Ok((
                add_alternative(wire, json!({"type": "null"})),
                OmissionEncoding::Null,
            ));
        }
        if collect_keyword_values(schemas, "default")
            .first()
            .is_some_and(|default| default.is_null())
        {
            return Ok((wire, OmissionEncoding::Never));
        }
        let flag = json!({"type": "boolean", "enum": [true]});
        let mut marker = build_closed_object(Map::from_iter([(ABSENT.to_owned(), flag)]));
        append_description(
            &mut marker,
            "Leaves this property out, which is not the same as null.",
        );
        Ok((add_alternative(wire, marker), OmissionEncoding::Marker))
    }

    /// Builds the `{key, value}` schema of undeclared members. Unless `is_open`, a key must match a
    /// pattern.
    fn convert_entry(
        &mut self,
        rules: &[&'a Value],
        conditions: &Conditions<'a>,
        is_open: bool,
    ) -> Result<Option<ConvertedSchema>> {
        let mut forms = Vec::new();
        for rule in rules {
            for (pattern, _) in iter_members(&rule["patternProperties"]) {
                self.consume_budget(pattern.len() + rules.len())?;
                let mut key = STRING.clone();
                if subset::is_portable_pattern(pattern) {
                    key["pattern"] = pattern.as_str().into();
                } else {
                    append_keyword_note(&mut key, "pattern", &pattern.as_str().into());
                }
                let get_schema = |rule: &&'a Value| {
                    rule["patternProperties"]
                        .get(pattern)
                        .or(rule.get("additionalProperties"))
                };
                forms.push((key, rules.iter().filter_map(get_schema).collect()));
            }
        }
        let additional = collect_keyword_values(rules, "additionalProperties");
        if is_open && additional.iter().all(|schema| **schema != false) {
            let key_schemas = [
                vec![&*STRING],
                collect_keyword_values(rules, "propertyNames"),
            ]
            .concat();
            if let Some(ConvertedSchema(mut key, _)) = self.convert(key_schemas)? {
                if !forms.is_empty() {
                    key = wrap_reference(key);
                    append_description(
                        &mut key,
                        "A key that matches none of the other alternatives' patterns.",
                    );
                }
                forms.push((key, additional));
            }
        }
        let are_values_open = conditions.involves_descendants(None);
        let mut variants = Vec::new();
        for (key, schemas) in forms {
            if let Some(ConvertedSchema(value, transform)) =
                self.convert_child(schemas, are_values_open)?
            {
                let properties =
                    Map::from_iter([("key".to_owned(), key), ("value".to_owned(), value)]);
                let fields = vec![Field::new("value", OmissionEncoding::Never, transform)];
                variants.push(ConvertedSchema(
                    build_closed_object(properties),
                    Transform::Object(fields, None),
                ));
            }
        }
        self.build_union(variants)
    }
}

/// Whether an object takes members besides `declared_names` and those that match a pattern.
///
/// An object that declares some members and says nothing about others is open only by default, and
/// takes none.
fn is_object_open(
    rules: &[&Value],
    conditions: &Conditions,
    declared_names: &HashSet<&str>,
) -> bool {
    let has_patterns = rules
        .iter()
        .any(|rule| iter_members(&rule["patternProperties"]).next().is_some());
    let keywords = [
        "additionalProperties",
        "unevaluatedProperties",
        "propertyNames",
    ];
    let mut dependency_names = rules
        .iter()
        .flat_map(|rule| iter_members(&rule["dependencies"]));
    (declared_names.is_empty() && !has_patterns)
        || rules.iter().any(|rule| has_open_keyword(rule, &keywords))
        || find_count(rules, "minProperties").is_some_and(|count| count > declared_names.len())
        || dependency_names.any(|(name, _)| !declared_names.contains(name.as_str()))
        || conditions.involves_other_members(declared_names)
}

fn build_array(items: Value, min_count: usize, max_count: Option<usize>) -> Value {
    let mut wire = json!({"type": "array"});
    wire["items"] = items;
    if min_count > 0 {
        wire["minItems"] = min_count.into();
    }
    if let Some(max_count) = max_count {
        wire["maxItems"] = max_count.into();
    }
    wire
}

fn build_empty_array() -> Value {
    build_array(STRING.clone(), 0, Some(0))
}

fn add_alternative(wire: Value, alternative: Value) -> Value {
    let mut union = if wire.get("anyOf").is_some() {
        wire
    } else {
        json!({"anyOf": [wire]})
    };
    union["anyOf"]
        .as_array_mut()
        .expect("a union lists its alternatives")
        .push(alternative);
    union
}
