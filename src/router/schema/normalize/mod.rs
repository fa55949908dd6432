//! Rewrites any draft as one dialect, without changing which instances are valid.
//!
//! The dialect is draft 7 plus `minContains`, `maxContains` and `unevaluated*`, with keywords
//! allowed beside `$ref`. Every `$ref` points into one `$defs`, or is the absolute URL of a remote
//! document.

mod references;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ptr;

use jsonschema::Draft;
use referencing::{Registry, Resolver, uri};
use serde_json::{Map, Value, json};

use super::normalized::{NormalizedSchema, get_definition_name};
use super::{
    append_keyword_note, build_keyword_error, build_limit_error, escape_pointer_token, expansion,
    get_elements, iter_members, remote, subset, truncate_message,
};
use crate::{Error, Result};

/// A referenced subschema counts once more.
const MAX_SUBSCHEMAS: usize = 50_000;

/// The validator's base URI for a schema that has no absolute `$id`.
const DEFAULT_BASE_URI: &str = "json-schema:///";
const COPIED_KEYWORDS: &[&str] = &[
    "type",
    "const",
    "required",
    "format",
    "pattern",
    "uniqueItems",
    "minProperties",
    "maxProperties",
];

/// The base URI, dynamic scope and draft that apply to a subschema.
#[derive(Clone)]
struct Scope<'a> {
    resolver: Resolver<'a>,
    draft: Draft,
}

/// The target of a reference.
#[derive(Clone)]
struct Definition<'a> {
    name: String,
    schema: &'a Value,
    scope: Scope<'a>,
}

/// The URI of the outermost resource that declares each dynamic anchor. `$recursiveAnchor` has the
/// empty name.
type DynamicBindings = BTreeMap<String, String>;

struct Normalizer<'a> {
    original: &'a Value,
    definitions: Vec<Definition<'a>>,
    /// Indexes into `definitions`. One target has a definition for each meaning of its dynamic
    /// references.
    indexes: HashMap<(*const Value, DynamicBindings), usize>,
    subschema_count: usize,
    output: NormalizedSchema,
}

impl NormalizedSchema {
    /// Normalizes `original` as `draft`. It may be invalid: the validator reports that afterwards.
    pub fn new(original: &Value, draft: Draft) -> Result<Self> {
        let resource = draft.create_resource_ref(original);
        let id = resource.id().filter(|id| !uri::is_relative(id));
        let base_uri = uri::from_str(id.unwrap_or(DEFAULT_BASE_URI)).map_err(build_uri_error)?;
        let registry = Registry::new()
            .retriever(remote::PlaceholderRetriever)
            .draft(draft)
            .add(base_uri.as_str(), resource)
            .and_then(referencing::RegistryBuilder::prepare)
            .map_err(build_uri_error)?;
        let resolver = registry
            .resolver(base_uri)
            .in_subresource(resource)
            .map_err(build_uri_error)?;
        let mut normalizer = Normalizer {
            original,
            definitions: Vec::new(),
            indexes: HashMap::new(),
            subschema_count: 0,
            output: Self {
                root: Value::Null,
                defs: Map::new(),
                has_legacy_tuple: false,
                remote_references: HashSet::new(),
            },
        };
        normalizer.output.root =
            normalizer.normalize_schema(original, &Scope { resolver, draft })?;
        while let Some(definition) = normalizer
            .definitions
            .get(normalizer.output.defs.len())
            .cloned()
        {
            let normalized = normalizer.normalize_schema(definition.schema, &definition.scope)?;
            normalizer.output.defs.insert(definition.name, normalized);
        }
        normalizer.check_expansion()?;
        let mut output = normalizer.output;
        output.simplify_root();
        if output.root == false {
            return Err(build_keyword_error(
                "false",
                "#",
                "accepts no value",
                "describe the expected answer",
            ));
        }
        Ok(output)
    }

    /// Inlines a root that is only a `$ref`, and infers `type` from `properties`.
    fn simplify_root(&mut self) {
        while let Some(target) = self.get_alias_target(&self.root) {
            self.root = target.clone();
        }
        if self.root.get("type").is_none() && self.root.get("properties").is_some() {
            self.root["type"] = "object".into();
        }
        let mut reachable = HashSet::new();
        let mut pending = vec![&self.root];
        while let Some(schema) = pending.pop() {
            if get_definition_name(schema).is_some_and(|name| reachable.insert(name.to_owned())) {
                pending.extend(self.get_target(schema));
            }
            pending.extend(subset::iter_subschemas(schema).map(|(_, child)| child));
        }
        self.defs.retain(|name, _| reachable.contains(name));
    }
}

#[expect(clippy::needless_pass_by_value, reason = "it is passed to `map_err`")]
fn build_uri_error(error: referencing::Error) -> Error {
    Error::input(
        truncate_message(&format!(
            "the schema has an invalid `$id`, `$ref` or `$schema`: {error}"
        )),
        "write each as a URI reference, such as `#/$defs/NAME`, with other characters \
         percent-encoded",
    )
}

/// Returns the JSON pointer from `value` to `target`, which is compared by address.
fn find_pointer(value: &Value, target: &Value) -> Option<String> {
    if ptr::eq(value, target) {
        return Some(String::new());
    }
    let named = iter_members(value).map(|(key, child)| (escape_pointer_token(key), child));
    let indexed = get_elements(value)
        .iter()
        .enumerate()
        .map(|(index, child)| (index.to_string(), child));
    named
        .chain(indexed)
        .find_map(|(token, child)| Some(format!("/{token}{}", find_pointer(child, target)?)))
}

impl<'a> Normalizer<'a> {
    fn format_location(&self, schema: &Value) -> String {
        find_pointer(self.original, schema)
            .map_or("a meta-schema".into(), |pointer| format!("#{pointer}"))
    }

    fn check_expansion(&self) -> Result<()> {
        let mut checker = expansion::ExpansionChecker::new(&self.output);
        let definitions = self
            .definitions
            .iter()
            .map(|definition| (definition.schema, &self.output.defs[&definition.name]));
        for (original, normalized) in definitions.chain([(self.original, &self.output.root)]) {
            checker.check_schema(normalized).map_err(|error| {
                let hint = "make each `$ref` lead to a schema that describes a value";
                build_keyword_error(
                    error.keyword,
                    &self.format_location(original),
                    error.reason,
                    hint,
                )
            })?;
        }
        Ok(())
    }

    /// Normalizes a subschema of the schema that `parent` applies to.
    fn normalize_child(&mut self, child: &'a Value, parent: &Scope<'a>) -> Result<Value> {
        let draft = parent.draft.detect(child);
        let resolver = parent
            .resolver
            .descend_into(draft.create_resource_ref(child));
        self.normalize_schema(
            child,
            &Scope {
                resolver: resolver.map_err(build_uri_error)?,
                draft,
            },
        )
    }

    /// Normalizes one subschema, or each of an array of them.
    fn normalize_children(&mut self, value: &'a Value, parent: &Scope<'a>) -> Result<Value> {
        let Value::Array(children) = value else {
            return self.normalize_child(value, parent);
        };
        children
            .iter()
            .map(|child| self.normalize_child(child, parent))
            .collect()
    }

    fn normalize_schema(&mut self, schema: &'a Value, scope: &Scope<'a>) -> Result<Value> {
        self.subschema_count += 1;
        if self.subschema_count > MAX_SUBSCHEMAS {
            return Err(build_limit_error(format!(
                "has more than {MAX_SUBSCHEMAS} subschemas"
            )));
        }
        if scope.draft == Draft::Unknown {
            return Err(super::build_draft_error(&self.format_location(schema)));
        }
        if schema == false {
            return Ok(false.into());
        }
        let mut output = json!({});
        let mut references = Vec::new();
        for (key, value) in iter_members(schema) {
            let key = key.as_str();
            if subset::ANNOTATIONS.contains(&key) {
                output[key] = value.clone();
                continue;
            }
            if !is_effective(schema, key, scope.draft) {
                continue;
            }
            match key {
                "$ref" | "$dynamicRef" | "$recursiveRef" => {
                    references.push(self.resolve_reference(schema, key, scope)?);
                }
                _ => self.normalize_keyword(schema, key, scope, &mut output)?,
            }
        }
        for reference in references {
            if output.get("$ref").is_none() {
                output["$ref"] = reference.into();
            } else {
                subset::add_conjunct(&mut output, json!({"$ref": reference}));
            }
        }
        if scope.draft <= Draft::Draft7 && schema.get("$ref").is_some() {
            self.add_overridden_members(schema, scope, &mut output);
        }
        if let Some(examples) = schema.get("examples") {
            append_keyword_note(&mut output, "examples", examples);
        }
        Ok(simplify_schema(output))
    }

    /// Adds the members declared beside an overriding `$ref` as an optional alternative, which
    /// constrains nothing.
    ///
    /// Without it, Codex's closed object could not return them.
    fn add_overridden_members(&mut self, schema: &'a Value, scope: &Scope<'a>, output: &mut Value) {
        let mut overridden = json!({});
        for key in [
            "properties",
            "patternProperties",
            "additionalProperties",
            "required",
            "allOf",
            "anyOf",
            "oneOf",
        ] {
            // The validator ignores the keyword, so an error in it is no reason for a refusal.
            if schema.get(key).is_some()
                && self
                    .normalize_keyword(schema, key, scope, &mut overridden)
                    .is_err()
            {
                return;
            }
        }
        if !subset::accepts_all(&overridden) {
            output["anyOf"] = json!([{}, overridden]);
        }
    }

    /// Writes the normalized form of `schema[key]` to `output`.
    fn normalize_keyword(
        &mut self,
        schema: &'a Value,
        key: &str,
        scope: &Scope<'a>,
        output: &mut Value,
    ) -> Result<()> {
        let value = &schema[key];
        let has_prefix =
            schema["prefixItems"].is_array() && scope.draft.is_known_keyword("prefixItems");
        match key {
            "enum" if value.is_array() => {
                output[key] = subset::deduplicate_values(value).cloned().collect();
            }
            "prefixItems" => output["items"] = self.normalize_children(value, scope)?,
            "items" if has_prefix && !value.is_array() => {
                output["additionalItems"] = self.normalize_child(value, scope)?;
            }
            "items" | "allOf" | "anyOf" | "oneOf" => {
                self.output.has_legacy_tuple |= key == "items" && value.is_array();
                output[key] = self.normalize_children(value, scope)?;
            }
            "properties" | "patternProperties" => {
                output[key] = json!({});
                for (name, child) in iter_members(value) {
                    output[key][name] = self.normalize_child(child, scope)?;
                }
            }
            "dependencies" | "dependentRequired" | "dependentSchemas" => {
                for (name, child) in iter_members(value) {
                    let rule = if child.is_array() {
                        child.clone()
                    } else {
                        self.normalize_child(child, scope)?
                    };
                    let slot = &mut output["dependencies"][name];
                    *slot = if slot.is_null() {
                        rule
                    } else {
                        merge_dependencies([slot.take(), rule])
                    };
                }
            }
            // In draft 4 these are flags on `minimum` and `maximum`.
            "exclusiveMinimum" | "exclusiveMaximum" if value.is_boolean() => {
                if value == true {
                    let bound = if key == "exclusiveMinimum" {
                        "minimum"
                    } else {
                        "maximum"
                    };
                    output[key] = schema[bound].clone();
                }
            }
            "minContains" | "maxContains" => output[key] = value.clone(),
            _ => {
                if subset::APPLICATORS.contains(&key) {
                    output[key] = self.normalize_child(value, scope)?;
                } else if COPIED_KEYWORDS.contains(&key) || subset::is_bound(key) {
                    output[key] = value.clone();
                }
            }
        }
        Ok(())
    }
}

/// Whether the validator applies `keyword` of `schema` under `draft`.
fn is_effective(schema: &Value, keyword: &str, draft: Draft) -> bool {
    let has_keyword = |name| schema.get(name).is_some();
    // Up to draft 7, `$ref` overrides its siblings.
    if draft <= Draft::Draft7 && has_keyword("$ref") {
        return keyword == "$ref";
    }
    draft.is_known_keyword(keyword)
        && match keyword {
            "if" | "then" | "else" => {
                has_keyword("if") && (has_keyword("then") || has_keyword("else"))
            }
            "additionalItems" => schema["items"].is_array(),
            "minContains" | "maxContains" => has_keyword("contains"),
            "$recursiveRef" => draft == Draft::Draft201909,
            _ => true,
        }
}

/// Combines two dependencies of one property, each a schema or an array of required names.
fn merge_dependencies(rules: [Value; 2]) -> Value {
    let schemas = rules.map(|rule| {
        if rule.is_array() {
            json!({"required": rule})
        } else {
            rule
        }
    });
    json!({"allOf": schemas})
}

fn simplify_schema(mut schema: Value) -> Value {
    if schema.get("not").is_some_and(subset::accepts_all) || schema["enum"] == json!([]) {
        return false.into();
    }
    // Older generators wrap a `$ref` in `allOf` to put a description beside it.
    if let [only] = get_elements(&schema["allOf"])
        && schema.get("$ref").is_none()
        && iter_members(only).map(|(key, _)| key).eq(["$ref"])
    {
        schema["$ref"] = only["$ref"].clone();
        subset::remove_keyword(&mut schema, "allOf");
    }
    schema
}
