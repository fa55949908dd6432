//! References to remote documents, which are never fetched.
//!
//! Each document is replaced by a placeholder. A validation that evaluates no placeholder has the
//! result that it would have with the real documents. One that evaluates a placeholder has no
//! result, and the answer fails.

use std::cell::Cell;
use std::collections::{HashMap, HashSet};
use std::ptr;

use jsonschema::{Keyword, Retrieve, Uri, ValidationError};
use serde_json::{Value, json};

use super::get_elements;
use super::normalized::{NormalizedSchema, get_definition_name};

/// The only keyword of a placeholder. Its value is the document's URI.
pub(super) const PLACEHOLDER_KEYWORD: &str = "twogate:unfetched";
pub(super) const HINT: &str =
    "nothing is fetched: copy its target into `$defs`, and use `#/$defs/NAME`";

thread_local! {
    /// The URI of the last placeholder that this thread evaluated.
    static EVALUATED_URI: Cell<Option<String>> = const { Cell::new(None) };
}

pub(super) struct PlaceholderRetriever;

impl Retrieve for PlaceholderRetriever {
    fn retrieve(
        &self,
        uri: &Uri<String>,
    ) -> Result<Value, Box<dyn std::error::Error + Send + Sync>> {
        Ok(json!({PLACEHOLDER_KEYWORD: uri.as_str()}))
    }
}

/// Records its evaluation, because `not`, `if` and `oneOf` can turn its failure into a pass.
pub(super) struct PlaceholderKeyword {
    pub uri: String,
}

impl<'i> Keyword<'i> for PlaceholderKeyword {
    fn validate(&self, instance: &'i Value) -> Result<(), ValidationError<'i>> {
        self.is_valid(instance);
        Err(ValidationError::custom("the document is not fetched"))
    }

    fn is_valid(&self, _: &'i Value) -> bool {
        EVALUATED_URI.set(Some(self.uri.clone()));
        false
    }
}

/// Returns the result of `validate`, or the URI of a placeholder that it evaluated.
pub(super) fn detect_placeholder<T>(validate: impl FnOnce() -> T) -> Result<T, String> {
    EVALUATED_URI.set(None);
    let result = validate();
    EVALUATED_URI.take().map_or(Ok(result), Err)
}

pub(super) fn get_placeholder_uri(document: &Value) -> Option<&str> {
    document[PLACEHOLDER_KEYWORD].as_str()
}

pub(super) fn is_remote_uri(uri: &str) -> bool {
    uri.starts_with("https://") || uri.starts_with("http://")
}

/// Returns the `$ref` of a normalized schema, if it is remote.
pub(super) fn get_remote_reference(schema: &Value) -> Option<&str> {
    schema["$ref"]
        .as_str()
        .filter(|reference| is_remote_uri(reference))
}

/// Copies `value`, and removes the fragment from each string at one of `addresses`. A placeholder
/// has no fragments.
pub(super) fn strip_fragments(value: &Value, addresses: &HashSet<usize>) -> Value {
    match value {
        Value::String(reference) if addresses.contains(&ptr::from_ref(value).addr()) => {
            reference.split('#').next().into()
        }
        Value::Array(items) => items
            .iter()
            .map(|item| strip_fragments(item, addresses))
            .collect(),
        Value::Object(object) => object
            .iter()
            .map(|(key, child)| (key, strip_fragments(child, addresses)))
            .collect(),
        other => other.clone(),
    }
}

/// Returns a remote reference that the validation of every answer evaluates, so that no answer can
/// pass.
pub(super) fn find_unavoidable_reference(source: &NormalizedSchema) -> Option<&str> {
    if source.remote_references.is_empty() {
        return None;
    }
    // A least fixed point over the definitions, which may be recursive.
    let mut references = HashMap::new();
    loop {
        let previous_count = references.len();
        for (name, definition) in source.defs.iter().rev() {
            if let Some(reference) = find_in_schema(definition, &references) {
                references.insert(name.as_str(), reference);
            }
        }
        if references.len() == previous_count {
            return find_in_schema(&source.root, &references);
        }
    }
}

fn find_in_schema<'a>(
    schema: &'a Value,
    by_definition: &HashMap<&str, &'a str>,
) -> Option<&'a str> {
    let direct = get_remote_reference(schema);
    let indirect = get_definition_name(schema).and_then(|name| by_definition.get(name).copied());
    let required = get_elements(&schema["required"])
        .iter()
        .filter_map(|name| schema["properties"].get(name.as_str()?));
    let mut children: Vec<_> = required.chain(get_elements(&schema["allOf"])).collect();
    if schema["minItems"].as_u64().is_some_and(|count| count > 0) {
        children.extend(
            schema
                .get("items")
                .map(|items| items.get(0).unwrap_or(items)),
        );
    }
    let find_in_child = |child| find_in_schema(child, by_definition);
    let find_in_union = |keyword: &str| {
        let alternatives = get_elements(&schema[keyword]);
        // `anyOf` stops at the first match, and `oneOf` evaluates every alternative.
        let count = if keyword == "anyOf" {
            1
        } else {
            alternatives.len()
        };
        let unconditional = alternatives
            .iter()
            .take(count)
            .find_map(get_remote_reference);
        unconditional.or_else(|| {
            alternatives
                .iter()
                .map(find_in_child)
                .collect::<Option<Vec<_>>>()?
                .pop()
        })
    };
    direct
        .or(indirect)
        .or_else(|| children.into_iter().find_map(find_in_child))
        .or_else(|| find_in_union("anyOf"))
        .or_else(|| find_in_union("oneOf"))
}
