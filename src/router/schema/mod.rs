//! Adapts a JSON Schema to what each provider accepts, and restores the answer.
//!
//! `normalize` rewrites any draft as one dialect. `draft7` converts that for Claude, `strict`
//! converts it for Codex, and `restore` reverses the strict encoding on an answer. Only the
//! original decides whether an answer is valid.
//!
//! ```
//! use serde_json::json;
//! use twogate::{model::Provider, router::schema::Schema};
//!
//! let schema = Schema::new(&json!({"additionalProperties": {"type": "integer"}}))?;
//! let counts = schema.adapt(Provider::Codex)?;
//! let answer = json!({"entries": [{"key": "a", "value": 1}]});
//! assert_eq!(counts.restore(answer), Ok(json!({"a": 1})));
//! # Ok::<(), twogate::Error>(())
//! ```

mod derive;
mod draft7;
mod expansion;
mod normalize;
mod normalized;
mod remote;
mod restore;
mod strict;
mod subset;

pub(crate) use derive::derive_response_schema;

use std::borrow::Cow;
use std::collections::HashSet;
use std::fmt::Display;
use std::sync::Arc;

use jsonschema::{Draft, PatternOptions, Validator};
use serde_json::{Map, Value, json};

use crate::model::Provider;
use crate::provider::{SchemaDialect, get_spec};
use crate::{Error, Result, text};
use draft7::Draft7Converter;
use normalized::NormalizedSchema;
use restore::RestorePlan;
use strict::UnionStrategy;

const MAX_BYTES: usize = 1 << 20;
/// Levels of JSON, of which a nested object's schema takes two.
const MAX_NESTING: usize = 64;
/// Claude Code takes its schema as one argument, which Linux limits to 128 KiB with its terminator.
const MAX_ARGUMENT_BYTES: usize = (128 << 10) - 1;
/// The limit on a converted schema with its annotations. It leaves room for the prompt in the
/// model's context.
const MAX_WIRE_BYTES: usize = 512 << 10;
/// The memory for a schema's compiled patterns, divided equally among the distinct ones.
const MAX_PATTERN_BYTES: usize = 16 << 20;
/// The only property of the object that wraps a root which is not an object.
const WRAPPER: &str = "value";

/// A validated user schema.
pub struct Schema {
    validator: Arc<Validator>,
    original: Value,
    normalized: NormalizedSchema,
}

/// A schema in the form that one provider accepts.
pub struct Adapted {
    validator: Arc<Validator>,
    wire: Value,
    is_wrapped: bool,
    plan: Option<RestorePlan>,
    /// The annotations that `wire` had no room for, by the JSON pointer of their subschema.
    annotations: Map<String, Value>,
}

impl Schema {
    /// Refuses `original` if it is invalid, exceeds a limit, or cannot validate any answer without
    /// a remote document.
    pub fn new(original: &Value) -> Result<Self> {
        if exceeds_depth(original, MAX_NESTING) {
            return Err(build_limit_error(format!(
                "nests more than {MAX_NESTING} levels of JSON"
            )));
        }
        if original.to_string().len() > MAX_BYTES {
            return Err(build_limit_error(format!(
                "is larger than {} KiB",
                MAX_BYTES >> 10
            )));
        }
        let mut draft = Draft::Draft202012.detect(original);
        if draft == Draft::Unknown {
            return Err(build_draft_error("#"));
        }
        let mut normalized = NormalizedSchema::new(original, draft)?;
        // Draft 2019-09 is the last in which an array under `items` is a tuple.
        if normalized.has_legacy_tuple && original.get("$schema").is_none() {
            draft = Draft::Draft201909;
            normalized = NormalizedSchema::new(original, draft)?;
        }
        let offline_schema = remote::strip_fragments(original, &normalized.remote_references);
        let validator = compile(&offline_schema, draft).map_err(|error| {
            let size_note = if error.to_string().ends_with("\"regex\"") {
                ", or it exceeds the size limit"
            } else {
                ""
            };
            let cause = format!(
                "the schema is not valid at #{}: {error}{size_note}",
                error.instance_path()
            );
            Error::input(
                truncate_message(&cause),
                "correct it there; see https://json-schema.org/understanding-json-schema",
            )
        })?;
        if let Some(reference) = remote::find_unavoidable_reference(&normalized) {
            let cause = format!(
                "the schema's `$ref` to {reference:?} is remote, and every answer depends on it"
            );
            return Err(Error::input(truncate_message(&cause), remote::HINT));
        }
        Ok(Self {
            validator: Arc::new(validator),
            original: original.clone(),
            normalized,
        })
    }

    /// Converts the schema for `provider`. Refuses it if the result exceeds a limit, or accepts no
    /// value.
    pub fn adapt(&self, provider: Provider) -> Result<Adapted> {
        match get_spec(provider).schema_dialect {
            SchemaDialect::Draft7 => self.adapt_to_draft7(provider),
            SchemaDialect::Strict => self.adapt_to_strict(provider),
        }
    }

    /// Converts the schema to draft 7. `provider` is only named in errors.
    fn adapt_to_draft7(&self, provider: Provider) -> Result<Adapted> {
        let converter = Draft7Converter::new(&self.normalized);
        let (mut wire, is_wrapped) =
            if subset::is_strict(&self.original) && converter.is_exact(&self.normalized.root) {
                (self.original.clone(), false)
            } else {
                let (root, defs) = converter.convert();
                wrap_root(root, defs)
            };
        check_wire_size(&wire, provider, MAX_WIRE_BYTES)?;
        let mut annotations = Map::new();
        if wire.to_string().len() > MAX_ARGUMENT_BYTES {
            draft7::extract_annotations(&mut wire, "#", &mut annotations);
            check_wire_size(&wire, provider, MAX_ARGUMENT_BYTES)?;
        }
        Ok(Adapted {
            validator: Arc::clone(&self.validator),
            wire,
            is_wrapped,
            plan: None,
            annotations,
        })
    }

    /// Converts the schema to the strict subset. `provider` is only named in errors.
    fn adapt_to_strict(&self, provider: Provider) -> Result<Adapted> {
        let adapted = match self.adapt_with_strategy(provider, UnionStrategy::Distribute) {
            Ok(adapted) => adapted,
            Err(error) => self
                .adapt_with_strategy(provider, UnionStrategy::Describe)
                .or(Err(error))?,
        };
        adapted.ok_or_else(|| {
            Error::input(
                "the schema accepts no value",
                "remove the keywords that conflict",
            )
        })
    }

    /// Returns `None` if the schema accepts no value, and an error if it exceeds a limit under
    /// `strategy`.
    fn adapt_with_strategy(
        &self,
        provider: Provider,
        strategy: UnionStrategy,
    ) -> Result<Option<Adapted>> {
        let mut adapted = Adapted {
            validator: Arc::clone(&self.validator),
            wire: Value::Null,
            is_wrapped: false,
            plan: None,
            annotations: Map::new(),
        };
        if subset::is_strict(&self.original) {
            adapted.wire = self.original.clone();
        } else {
            let Some(converted) = strict::convert_to_strict(&self.normalized, strategy)? else {
                return Ok(None);
            };
            adapted.wire = converted.wire;
            adapted.is_wrapped = converted.is_wrapped;
            adapted.plan = Some(converted.plan);
        }
        strict::limits::enforce_limits(&mut adapted.wire)?;
        check_wire_size(&adapted.wire, provider, MAX_WIRE_BYTES)?;
        Ok(Some(adapted))
    }
}

impl Adapted {
    /// The schema that the provider is sent.
    pub fn wire(&self) -> &Value {
        &self.wire
    }

    /// Appends to `prompt` the titles, descriptions and defaults that [`Self::wire`] had no room
    /// for, if any.
    pub fn extend_prompt<'a>(&self, prompt: &'a str) -> Cow<'a, str> {
        if self.annotations.is_empty() {
            return prompt.into();
        }
        let annotations = Value::from(self.annotations.clone());
        format!(
            "{prompt}\n\nThe annotations of the answer's JSON Schema, by JSON \
             pointer:\n{annotations}\n"
        )
        .into()
    }

    /// Returns `answer` in the form of the original schema, or the reason why it is invalid.
    pub fn restore(&self, mut answer: Value) -> Result<Value, String> {
        if self.is_wrapped {
            let inner = answer.get_mut(WRAPPER).map(Value::take);
            answer = inner.ok_or_else(|| format!("at #: \"{WRAPPER}\" is a required property"))?;
        }
        if let Some(plan) = &self.plan {
            answer = plan
                .restore(answer)
                .map_err(|reason| truncate_message(&reason))?;
        }
        let reason = match remote::detect_placeholder(|| self.validator.validate(&answer)) {
            Ok(Ok(())) => return Ok(answer),
            Ok(Err(error)) => format!("at #{}: {}", error.instance_path(), error.masked()),
            Err(uri) => format!(
                "it cannot be validated without the `$ref` to {uri:?}; {}",
                remote::HINT
            ),
        };
        Err(truncate_message(&reason))
    }
}

fn check_wire_size(wire: &Value, provider: Provider, max_bytes: usize) -> Result<()> {
    if wire.to_string().len() > max_bytes {
        return Err(build_limit_error(format!(
            "is larger than {max_bytes} bytes as {provider} takes it"
        )));
    }
    Ok(())
}

/// Compiles a validator that fetches nothing. `format` is an annotation, since no provider enforces
/// every format.
fn compile(
    schema: &Value,
    draft: Draft,
) -> Result<Validator, jsonschema::ValidationError<'static>> {
    let mut patterns = HashSet::new();
    collect_patterns(schema, &mut patterns);
    jsonschema::options()
        .with_retriever(remote::PlaceholderRetriever)
        .with_keyword(remote::PLACEHOLDER_KEYWORD, |_, uri, _| {
            Ok(Box::new(remote::PlaceholderKeyword {
                uri: uri.as_str().unwrap_or_default().to_owned(),
            }))
        })
        .with_draft(draft)
        .should_validate_formats(false)
        .with_pattern_options(
            PatternOptions::fancy_regex().size_limit(MAX_PATTERN_BYTES / patterns.len().max(1)),
        )
        .build(schema)
}

fn collect_patterns<'a>(value: &'a Value, patterns: &mut HashSet<&'a str>) {
    patterns.extend(value["pattern"].as_str());
    patterns.extend(iter_members(&value["patternProperties"]).map(|(pattern, _)| pattern.as_str()));
    for child in iter_children(value) {
        collect_patterns(child, patterns);
    }
}

/// Both APIs require a plain object at the root. Returns the schema, and whether `root` was wrapped
/// in one.
fn wrap_root(mut root: Value, defs: Map<String, Value>) -> (Value, bool) {
    let is_wrapped = root["type"] != "object"
        || ["anyOf", "oneOf", "allOf", "$ref", "enum", "not"]
            .iter()
            .any(|key| root.get(key).is_some());
    if is_wrapped {
        root = build_closed_object(Map::from_iter([(WRAPPER.to_owned(), root)]));
    }
    if !defs.is_empty() {
        root["$defs"] = defs.into();
    }
    (root, is_wrapped)
}

/// Builds an object schema that requires all of `properties` and allows no others.
fn build_closed_object(properties: Map<String, Value>) -> Value {
    let required: Vec<_> = properties.keys().cloned().collect();
    let mut object = json!({
        "type": "object",
        "properties": {},
        "required": required,
        "additionalProperties": false,
    });
    object["properties"] = properties.into();
    object
}

/// Appends `line` to the description, where the model reads the constraints that the provider
/// cannot enforce.
fn append_description(schema: &mut Value, line: &str) {
    schema["description"] = match schema["description"].as_str() {
        Some(before) => format!("{before}\n{line}").into(),
        None => line.into(),
    };
}

fn append_keyword_note(schema: &mut Value, keyword: &str, value: &Value) {
    append_description(schema, &format!("{keyword}: {value}"));
}

/// Iterates over the members of an object. Any other value has none.
fn iter_members(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

/// Returns the elements of an array. Any other value has none.
fn get_elements(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn iter_children(value: &Value) -> impl Iterator<Item = &Value> {
    iter_members(value)
        .map(|(_, child)| child)
        .chain(get_elements(value))
}

fn exceeds_depth(value: &Value, levels: usize) -> bool {
    iter_children(value).any(|child| levels == 0 || exceeds_depth(child, levels - 1))
}

fn escape_pointer_token(key: &str) -> String {
    key.replace('~', "~0").replace('/', "~1")
}

/// Returns one line of bounded length, since a schema or an answer may be quoted in it.
fn truncate_message(message: &str) -> String {
    let line = text::collapse_whitespace(message);
    match line.char_indices().nth(400) {
        Some((end, _)) => format!("{}...", &line[..end]),
        None => line,
    }
}

fn build_keyword_error(keyword: &str, location: &str, reason: impl Display, hint: &str) -> Error {
    Error::input(
        truncate_message(&format!("the schema's `{keyword}` at {location} {reason}")),
        hint,
    )
}

fn build_draft_error(location: &str) -> Error {
    build_keyword_error(
        "$schema",
        location,
        "names no known draft",
        "remove it, or name draft 4 to 2020-12",
    )
}

fn build_limit_error(reason: impl Display) -> Error {
    Error::input(
        truncate_message(&format!("the schema {reason}")),
        "ask for less at once, with `twogate verify --batch FILE`",
    )
}
