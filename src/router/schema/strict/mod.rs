//! Converts a normalized schema to the strict subset, and records how to restore an answer.
//!
//! The unit of work is a conjunction: a list of schemas that one value must all match. `allOf`, a
//! `$ref` with siblings and the keywords beside a union all reduce to one.

mod conditions;
mod containers;
pub(super) mod limits;
mod types;

use std::collections::{HashMap, HashSet};
use std::ptr;

use jsonschema::{Draft, Validator};
use serde_json::{Map, Value, json};

use self::conditions::Conditions;
use super::normalized::{NormalizedSchema, get_definition_name};
use super::restore::{RestorePlan, Transform};
use super::{
    MAX_NESTING, append_description, append_keyword_note, build_limit_error, compile, get_elements,
    iter_members, remote, subset, wrap_root,
};
use crate::Result;

/// Roughly the bytes that a conversion may read and write. Distributing many unions exhausts it.
const CONVERSION_BUDGET: usize = 4_000_000;
/// A conjunction that consumed more of the budget becomes a definition when it occurs again.
const MAX_REPEATED_COST: usize = 200;
/// A conjunction inside more than this many others becomes a definition, which bounds the
/// recursion.
const MAX_INLINE_DEPTH: usize = 32;

/// How to convert a union that has other constraints beside it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum UnionStrategy {
    /// Merge the constraints into each alternative. The result can grow exponentially.
    Distribute,
    /// Send the union as a description, where distributing it would repeat properties or another
    /// union.
    Describe,
}

/// A strict schema, and the transform that restores a value that matches it.
struct ConvertedSchema(Value, Transform);

/// The strict definitions by name, and their transforms by index.
type ConvertedDefinitions = (Map<String, Value>, Vec<Transform>);

/// Schemas that one value must all match, with `$ref` and `allOf` followed.
#[derive(Clone, Default)]
struct Conjunction<'a> {
    rules: Vec<&'a Value>,
    /// The keyword and the value of each union in `rules` for which no alternative is selected yet.
    unions: Vec<(&'static str, &'a Value)>,
    /// The alternatives that may match as well, without being merged into `rules`.
    optional_alternatives: Vec<&'a Value>,
}

/// Identifies a conversion: the addresses of its schemas, and [`StrictConverter::is_open`].
#[derive(Clone, PartialEq, Eq, Hash)]
struct ConversionKey(Vec<*const Value>, bool);

#[derive(Clone)]
struct Definition<'a> {
    name: String,
    schemas: Vec<&'a Value>,
    is_open: bool,
}

struct StrictConverter<'a> {
    source: &'a NormalizedSchema,
    strategy: UnionStrategy,
    /// Whether objects and tuples take undeclared members, because a condition of an ancestor may
    /// require some.
    is_open: bool,
    definitions: Vec<Definition<'a>>,
    definition_indexes: HashMap<ConversionKey, usize>,
    /// The definitions that accept no value.
    unsatisfiable: HashSet<ConversionKey>,
    /// The conversions that are in progress or were costly. Another occurrence of one refers to a
    /// definition.
    shared: HashSet<ConversionKey>,
    depth: usize,
    /// The values of the keywords that were sent as descriptions.
    described: Vec<&'a Value>,
    branches: Map<String, Value>,
    pattern_validators: HashMap<&'a str, Option<Validator>>,
    consumed_budget: usize,
}

pub(super) struct StrictSchema {
    pub wire: Value,
    /// Whether the root is the only property of a wrapper object.
    pub is_wrapped: bool,
    pub plan: RestorePlan,
}

/// Returns `None` if `source` accepts no value.
pub(super) fn convert_to_strict(
    source: &NormalizedSchema,
    strategy: UnionStrategy,
) -> Result<Option<StrictSchema>> {
    let mut converter = StrictConverter::new(source, strategy);
    loop {
        let Some(ConvertedSchema(root, root_transform)) = converter.convert(vec![&source.root])?
        else {
            return Ok(None);
        };
        let Some((defs, transforms)) = converter.convert_definitions()? else {
            // The references to an unsatisfiable definition have to be removed, so start again.
            converter = StrictConverter {
                unsatisfiable: converter.unsatisfiable,
                consumed_budget: converter.consumed_budget,
                ..StrictConverter::new(source, strategy)
            };
            continue;
        };
        let branches = compile(
            &json!({"properties": converter.branches, "$defs": defs}),
            Draft::Draft202012,
        )
        .map_err(|error| {
            build_limit_error(format!("cannot be converted for codex: {}", error.masked()))
        })?;
        let (mut wire, is_wrapped) = wrap_root(root, defs);
        conditions::append_legend(&mut wire, source, converter.described);
        let plan = RestorePlan {
            root: root_transform,
            defs: transforms,
            branches,
        };
        return Ok(Some(StrictSchema {
            wire,
            is_wrapped,
            plan,
        }));
    }
}

/// Collects the value of `keyword` from each rule that has it.
fn collect_keyword_values<'a>(rules: &[&'a Value], keyword: &str) -> Vec<&'a Value> {
    rules.iter().filter_map(|rule| rule.get(keyword)).collect()
}

/// Returns `wire` in a form that can have a description. No keyword is allowed beside `$ref`.
fn wrap_reference(wire: Value) -> Value {
    if wire.get("$ref").is_some() {
        json!({"anyOf": [wire]})
    } else {
        wire
    }
}

/// Copies the titles, descriptions and defaults of `rules` to `wire`.
fn copy_annotations(mut wire: Value, rules: &[&Value]) -> Value {
    if subset::ANNOTATIONS
        .iter()
        .any(|key| !collect_keyword_values(rules, key).is_empty())
    {
        wire = wrap_reference(wire);
    }
    if let Some(&title) = collect_keyword_values(rules, "title").first() {
        wire["title"] = title.clone();
    }
    for description in collect_keyword_values(rules, "description")
        .into_iter()
        .filter_map(Value::as_str)
    {
        append_description(&mut wire, description);
    }
    if let Some(default) = collect_keyword_values(rules, "default").first() {
        append_keyword_note(&mut wire, "default", default);
    }
    wire
}

/// Whether `rule` constrains a value only through its subschemas.
fn is_pure_applicator(rule: &Value) -> bool {
    let keywords = ["anyOf", "oneOf", "allOf", "$ref"]
        .iter()
        .chain(subset::ANNOTATIONS);
    iter_members(rule).all(|(key, _)| keywords.clone().any(|keyword| keyword == key))
        && remote::get_remote_reference(rule).is_none()
}

impl<'a> StrictConverter<'a> {
    fn new(source: &'a NormalizedSchema, strategy: UnionStrategy) -> Self {
        Self {
            source,
            strategy,
            is_open: false,
            definitions: Vec::new(),
            definition_indexes: HashMap::new(),
            unsatisfiable: HashSet::new(),
            shared: HashSet::new(),
            depth: 0,
            described: Vec::new(),
            branches: Map::new(),
            pattern_validators: HashMap::new(),
            consumed_budget: 0,
        }
    }

    fn consume_budget(&mut self, cost: usize) -> Result<()> {
        self.consumed_budget += cost;
        if self.consumed_budget > CONVERSION_BUDGET || self.depth > MAX_INLINE_DEPTH + MAX_NESTING {
            return Err(build_limit_error(
                "grows too large for codex once its `allOf` and `$ref` are merged",
            ));
        }
        Ok(())
    }

    fn build_key(&self, schemas: &[&'a Value]) -> ConversionKey {
        ConversionKey(
            schemas.iter().copied().map(ptr::from_ref).collect(),
            self.is_open,
        )
    }

    /// Converts every definition that is referred to. Returns `None` if one is newly found to be
    /// unsatisfiable.
    fn convert_definitions(&mut self) -> Result<Option<ConvertedDefinitions>> {
        let mut defs = Map::new();
        let mut transforms = Vec::new();
        let mut index = 0;
        while let Some(Definition {
            name,
            schemas,
            is_open,
        }) = self.definitions.get(index).cloned()
        {
            index += 1;
            self.is_open = is_open;
            if let Some(ConvertedSchema(wire, transform)) = self.convert_inline(schemas.clone())? {
                defs.insert(name, wire);
                transforms.push(transform);
            } else {
                self.unsatisfiable.insert(self.build_key(&schemas));
            }
        }
        Ok((transforms.len() == index).then_some((defs, transforms)))
    }

    /// Converts the conjunction of `schemas`. Returns `None` if it accepts no value.
    fn convert(&mut self, mut schemas: Vec<&'a Value>) -> Result<Option<ConvertedSchema>> {
        let mut visited = HashSet::new();
        schemas.retain(|schema| visited.insert(ptr::from_ref(*schema)));
        self.consume_budget(1 + schemas.len())?;
        if let [only] = schemas[..]
            && let Some(target) = self.source.get_alias_target(only)
        {
            let suffix = if self.is_open { "-open" } else { "" };
            let name = format!("{}{suffix}", get_definition_name(only).unwrap_or_default());
            let reference = self.reference_definition(name, vec![target]);
            return Ok(reference.map(|ConvertedSchema(wire, transform)| {
                ConvertedSchema(copy_annotations(wire, &schemas), transform)
            }));
        }
        if self.depth > MAX_INLINE_DEPTH || self.shared.contains(&self.build_key(&schemas)) {
            return Ok(
                self.reference_definition(format!("shared-{}", self.definitions.len()), schemas)
            );
        }
        self.convert_inline(schemas)
    }

    /// Converts the schemas of a member or an item. `is_open` applies to it and to all its
    /// descendants.
    fn convert_child(
        &mut self,
        schemas: Vec<&'a Value>,
        is_open: bool,
    ) -> Result<Option<ConvertedSchema>> {
        let was_open = self.is_open;
        self.is_open |= is_open;
        let converted = self.convert(schemas);
        self.is_open = was_open;
        converted
    }

    /// Returns a `$ref` to the definition for `schemas`, which is called `name` if it is new.
    fn reference_definition(
        &mut self,
        name: String,
        schemas: Vec<&'a Value>,
    ) -> Option<ConvertedSchema> {
        let key = self.build_key(&schemas);
        if self.unsatisfiable.contains(&key) {
            return None;
        }
        let index = *self
            .definition_indexes
            .entry(key)
            .or_insert(self.definitions.len());
        if index == self.definitions.len() {
            self.definitions.push(Definition {
                name,
                schemas,
                is_open: self.is_open,
            });
        }
        let wire = json!({"$ref": format!("#/$defs/{}", self.definitions[index].name)});
        Some(ConvertedSchema(wire, Transform::Def(index)))
    }

    fn convert_inline(&mut self, schemas: Vec<&'a Value>) -> Result<Option<ConvertedSchema>> {
        let key = self.build_key(&schemas);
        let initial_budget = self.consumed_budget;
        self.shared.insert(key.clone());
        let converted = self.merge_schemas(Conjunction::default(), schemas)?;
        if converted.is_none() || self.consumed_budget - initial_budget <= MAX_REPEATED_COST {
            self.shared.remove(&key);
        }
        Ok(converted)
    }

    /// Adds `pending` to `conjunction`, and converts the result.
    fn merge_schemas(
        &mut self,
        mut conjunction: Conjunction<'a>,
        mut pending: Vec<&'a Value>,
    ) -> Result<Option<ConvertedSchema>> {
        let inherited_count = conjunction.rules.len();
        pending.reverse();
        while let Some(rule) = pending.pop() {
            self.consume_budget(10 + conjunction.rules.len())?;
            if rule == false {
                return Ok(None);
            }
            if !conjunction
                .rules
                .iter()
                .any(|existing| ptr::eq(*existing, rule))
            {
                conjunction.rules.push(rule);
                let unions = ["anyOf", "oneOf"]
                    .into_iter()
                    .filter_map(|key| Some((key, rule.get(key)?)));
                conjunction.unions.extend(unions);
                pending.extend(
                    get_elements(&rule["allOf"])
                        .iter()
                        .rev()
                        .chain(self.source.get_target(rule)),
                );
            }
        }
        let mut notes = self.take_described_unions(&mut conjunction);
        self.depth += 1;
        let converted = self.convert_conjunction(&mut conjunction)?;
        self.depth -= 1;
        let Some(ConvertedSchema(wire, transform)) = converted else {
            return Ok(None);
        };
        let added_rules = &conjunction.rules[inherited_count..];
        notes.extend(
            added_rules
                .iter()
                .flat_map(|rule| conditions::list_described_keywords(rule)),
        );
        let mut wire = copy_annotations(wire, added_rules);
        for (keyword, value) in notes {
            wire = wrap_reference(wire);
            append_keyword_note(&mut wire, keyword, value);
            self.described.push(value);
        }
        self.consume_budget(wire["description"].as_str().map_or(0, str::len))?;
        Ok(Some(ConvertedSchema(wire, transform)))
    }

    /// Removes from `conjunction` the unions that the strategy sends as descriptions, and returns
    /// them.
    fn take_described_unions(
        &self,
        conjunction: &mut Conjunction<'a>,
    ) -> Vec<(&'a str, &'a Value)> {
        if self.strategy == UnionStrategy::Distribute {
            return Vec::new();
        }
        let has_properties = !collect_keyword_values(&conjunction.rules, "properties").is_empty();
        let distributed_count = usize::from(!has_properties).min(conjunction.unions.len());
        let unions = conjunction.unions.split_off(distributed_count);
        conjunction
            .optional_alternatives
            .extend(unions.iter().flat_map(|(_, union)| get_elements(union)));
        unions
    }

    fn convert_conjunction(
        &mut self,
        conjunction: &mut Conjunction<'a>,
    ) -> Result<Option<ConvertedSchema>> {
        let Some((keyword, union)) = conjunction.unions.pop() else {
            let alternatives = std::mem::take(&mut conjunction.optional_alternatives);
            let conditions = Conditions::new(self.source, &conjunction.rules, alternatives);
            self.consume_budget(conditions.len())?;
            return self.convert_types(&conjunction.rules, &conditions);
        };
        let is_unconstrained = conjunction.unions.is_empty()
            && conjunction.optional_alternatives.is_empty()
            && conjunction
                .rules
                .iter()
                .all(|rule| is_pure_applicator(rule));
        // `unevaluatedProperties` admits the members of every matching alternative at once.
        if keyword == "anyOf"
            && !collect_keyword_values(&conjunction.rules, "unevaluatedProperties").is_empty()
        {
            conjunction
                .optional_alternatives
                .extend(get_elements(union));
        }
        let mut variants = Vec::new();
        for alternative in get_elements(union) {
            variants.extend(if is_unconstrained {
                self.convert(vec![alternative])?
            } else {
                self.merge_schemas(conjunction.clone(), vec![alternative])?
            });
        }
        self.build_union(variants)
    }

    fn build_union(
        &mut self,
        mut variants: Vec<ConvertedSchema>,
    ) -> Result<Option<ConvertedSchema>> {
        if variants.len() < 2 {
            return Ok(variants.pop());
        }
        let is_identity = variants
            .iter()
            .all(|variant| matches!(variant, ConvertedSchema(_, Transform::Keep)));
        let mut wires = Vec::new();
        let mut transforms = Vec::new();
        for ConvertedSchema(wire, transform) in variants {
            if !is_identity {
                self.consume_budget(wire.to_string().len())?;
                let key = self.branches.len().to_string();
                self.branches.insert(key.clone(), wire.clone());
                transforms.push((key, transform));
            }
            wires.push(wire);
        }
        let wire = Map::from_iter([("anyOf".to_owned(), wires.into())]);
        let transform = if is_identity {
            Transform::Keep
        } else {
            Transform::Union(transforms)
        };
        Ok(Some(ConvertedSchema(wire.into(), transform)))
    }
}
