//! The size limits of the strict mode behind Codex, and the rewrites that keep a schema within
//! them.

use serde_json::{Map, Value, json};

use crate::Result;
use crate::router::schema::{
    append_keyword_note, build_limit_error, get_elements, iter_members, subset,
};

/// Levels of objects in the root, or in one definition.
const MAX_LEVELS: usize = 10;
const MAX_PROPERTIES: usize = 5000;
const MAX_ENUM_VALUES: usize = 1000;
/// For all property names, definition names, and `enum` and `const` values.
const MAX_CHARACTERS: usize = 120_000;
/// An `enum` may exceed one of these two, but not both.
const LARGE_ENUM_VALUES: usize = 250;
const LARGE_ENUM_CHARACTERS: usize = 15_000;

#[derive(Default)]
struct Totals {
    property_count: usize,
    /// Without the values of `enum`.
    character_count: usize,
    /// The value count and the character count of each `enum`, in preorder.
    enums: Vec<(usize, usize)>,
}

/// Rewrites the strict schema `wire` to be within the limits, or refuses it. Its answers keep their
/// form.
pub(in crate::router::schema) fn enforce_limits(wire: &mut Value) -> Result<()> {
    hoist_deep_objects(wire);
    let mut totals = Totals::default();
    add_totals(wire, &mut totals);
    if totals.property_count > MAX_PROPERTIES {
        let count = totals.property_count;
        return Err(build_limit_error(format!(
            "has {count} properties for codex, whose limit is {MAX_PROPERTIES}"
        )));
    }
    if totals.character_count > MAX_CHARACTERS {
        let count = totals.character_count;
        return Err(build_limit_error(format!(
            "has {count} characters of names and constants for codex, whose limit is \
             {MAX_CHARACTERS}"
        )));
    }
    describe_enums(wire, &mut select_enforced_enums(&totals).into_iter());
    Ok(())
}

fn count_characters(value: &Value) -> usize {
    value
        .as_str()
        .map_or_else(|| value.to_string().len(), |text| text.chars().count())
}

fn add_totals(schema: &Value, totals: &mut Totals) {
    totals.property_count += iter_members(&schema["properties"]).count();
    let names = ["properties", "$defs", "definitions"]
        .iter()
        .flat_map(|keyword| iter_members(&schema[keyword]));
    totals.character_count += names.map(|(name, _)| name.chars().count()).sum::<usize>();
    totals.character_count += schema.get("const").map_or(0, count_characters);
    if let Some(values) = schema["enum"].as_array() {
        totals
            .enums
            .push((values.len(), values.iter().map(count_characters).sum()));
    }
    for (_, child) in subset::iter_subschemas(schema) {
        add_totals(child, totals);
    }
}

/// Returns, for each of `totals.enums`, whether it stays an `enum`. The shortest are selected
/// first.
fn select_enforced_enums(totals: &Totals) -> Vec<bool> {
    let mut indexes: Vec<_> = (0..totals.enums.len()).collect();
    indexes.sort_by_key(|&index| totals.enums[index]);
    let mut is_enforced = vec![false; indexes.len()];
    let mut remaining_values = MAX_ENUM_VALUES;
    let mut remaining_characters = MAX_CHARACTERS - totals.character_count;
    for index in indexes {
        let (value_count, character_count) = totals.enums[index];
        let is_too_large =
            value_count > LARGE_ENUM_VALUES && character_count > LARGE_ENUM_CHARACTERS;
        if !is_too_large
            && value_count <= remaining_values
            && character_count <= remaining_characters
        {
            is_enforced[index] = true;
            remaining_values -= value_count;
            remaining_characters -= character_count;
        }
    }
    is_enforced
}

/// Turns into a description each `enum`, in preorder, for which `is_enforced` yields `false`.
fn describe_enums(schema: &mut Value, is_enforced: &mut impl Iterator<Item = bool>) {
    if !get_elements(&schema["enum"]).is_empty()
        && is_enforced.next() == Some(false)
        && let Some(values) = subset::remove_keyword(schema, "enum")
    {
        append_keyword_note(schema, "enum", &values);
    }
    for child in subset::iter_subschemas_mut(schema) {
        describe_enums(child, is_enforced);
    }
}

/// Moves each object below [`MAX_LEVELS`] to a new definition, where the count of levels restarts.
fn hoist_deep_objects(wire: &mut Value) {
    let mut hoister = Hoister {
        existing_names: iter_members(&wire["$defs"])
            .map(|(name, _)| name.clone())
            .collect(),
        definitions: Map::new(),
    };
    hoister.visit_schema(wire, 0);
    for (name, definition) in hoister.definitions {
        wire["$defs"][name] = definition;
    }
}

struct Hoister {
    existing_names: Vec<String>,
    definitions: Map<String, Value>,
}

impl Hoister {
    fn visit_schema(&mut self, schema: &mut Value, parent_level: usize) {
        let level = parent_level + usize::from(schema.get("properties").is_some());
        if level > MAX_LEVELS {
            self.visit_schema(schema, 0);
            let mut name = format!("nested-{}", self.definitions.len());
            while self.existing_names.contains(&name) {
                name.push('_');
            }
            let reference = json!({"$ref": format!("#/$defs/{name}")});
            self.definitions
                .insert(name, std::mem::replace(schema, reference));
            return;
        }
        for (keyword, value) in schema.as_object_mut().into_iter().flatten() {
            let child_level = if matches!(keyword.as_str(), "$defs" | "definitions") {
                0
            } else {
                level
            };
            for child in subset::list_keyword_subschemas_mut(keyword, value) {
                self.visit_schema(child, child_level);
            }
        }
    }
}
