//! The required tests of JSON-Schema-Test-Suite, under each draft that twogate accepts.

use std::collections::HashSet;

use jsonschema::Draft;
use serde_json::{Value, json};
use twogate::model::Provider;

use super::encode::Encoder;
use super::{
    Counters, PROVIDERS, adapt_schema, assert_claude_accepts, get_directory, list_json_files,
    read_json,
};

const DRAFTS: [(u32, &str); 5] = [
    (4, "http://json-schema.org/draft-04/schema#"),
    (6, "http://json-schema.org/draft-06/schema#"),
    (7, "http://json-schema.org/draft-07/schema#"),
    (2019, "https://json-schema.org/draft/2019-09/schema"),
    (2020, "https://json-schema.org/draft/2020-12/schema"),
];

/// One schema under one draft.
struct Case {
    name: String,
    schema: Value,
    valid_instances: Vec<Value>,
    invalid_instances: Vec<Value>,
    is_self_contained: bool,
}

impl Case {
    fn has_reference(&self) -> bool {
        let text = self.schema.to_string();
        ["\"$ref\"", "\"$dynamicRef\"", "\"$recursiveRef\""]
            .iter()
            .any(|keyword| text.contains(keyword))
    }
}

/// Evaluates a case's `compatibility`, such as `=3,7,<=2020`, for `release`.
fn is_compatible(compatibility: &str, release: u32) -> bool {
    let mut is_match = true;
    for constraint in compatibility.split_terminator(',') {
        let version: u32 = constraint.trim_start_matches(['<', '=']).parse().unwrap();
        is_match = match constraint.as_bytes()[0] {
            b'<' => release <= version,
            b'=' => release == version,
            _ => release >= version,
        };
        if release <= version {
            break;
        }
    }
    is_match
}

fn load_cases() -> Vec<Case> {
    let mut cases = Vec::new();
    for path in list_json_files(&get_directory("TWOGATE_SCHEMA_SUITE").join("validation/tests")) {
        let file = read_json(&path).unwrap();
        for case in file["tests"].as_array().unwrap() {
            // twogate treats `format` as an annotation.
            if case["tags"]
                .as_array()
                .is_some_and(|tags| tags.contains(&json!("format-assertion")))
            {
                continue;
            }
            let list_instances = |is_valid: bool| {
                let tests = case["tests"].as_array().unwrap().iter();
                tests
                    .filter(|test| test["valid"] == is_valid)
                    .map(|test| test["data"].clone())
                    .collect()
            };
            for (release, uri) in DRAFTS {
                if !is_compatible(case["compatibility"].as_str().unwrap_or_default(), release) {
                    continue;
                }
                let mut schema = case["schema"].clone();
                if let Some(keywords) = schema.as_object_mut() {
                    keywords.entry("$schema").or_insert(uri.into());
                }
                cases.push(Case {
                    name: format!(
                        "{} {release} {}",
                        path.file_name().unwrap().display(),
                        case["description"]
                    ),
                    schema,
                    valid_instances: list_instances(true),
                    invalid_instances: list_instances(false),
                    is_self_contained: case.get("externalSchemas").is_none(),
                });
            }
        }
    }
    assert!(!cases.is_empty());
    cases
}

/// Returns an equivalent schema that states the defaults for `type`, extra members and tuple
/// lengths.
///
/// Where a schema omits them, twogate deliberately asks for less than the specification allows.
fn make_defaults_explicit(schema: &Value) -> Value {
    let draft = Draft::Draft202012.detect(schema);
    let has_unevaluated = schema.to_string().contains("\"unevaluatedProperties\"");
    let mut explicit = schema.clone();
    let mut pending = vec![(schema, String::new())];
    while let Some((subschema, pointer)) = pending.pop() {
        let children = draft.subresource_locations(subschema).into_iter();
        pending.extend(children.map(|(child, location)| (child, format!("{pointer}{location}"))));
        let Some(keywords) = explicit.pointer_mut(&pointer).unwrap().as_object_mut() else {
            continue;
        };
        keywords.entry("type").or_insert(json!([
            "null", "boolean", "number", "string", "array", "object"
        ]));
        keywords.entry("minItems").or_insert(json!(0));
        keywords.entry("maxItems").or_insert(json!(u32::MAX));
        // It would change which members `unevaluatedProperties` applies to.
        if !has_unevaluated {
            keywords
                .entry("additionalProperties")
                .or_insert(json!(true));
        }
    }
    explicit
}

#[test]
fn references_resolve_and_no_invalid_instance_passes() {
    let mut counters = Counters::default();
    let mut failures = Vec::new();
    for case in load_cases() {
        let group = match (case.is_self_contained, case.has_reference()) {
            (false, _) => "external",
            (true, true) => "references",
            (true, false) => "other",
        };
        for provider in PROVIDERS {
            let mut report =
                |problem: String| failures.push(format!("{provider}: {}: {problem}", case.name));
            counters.increment(provider, &format!("{group}: schemas"));
            let adapted = match adapt_schema(&case.schema, provider) {
                Ok(adapted) => adapted,
                Err(error) => {
                    counters.increment(provider, &format!("{group}: schemas refused"));
                    let is_unsatisfiable = case.valid_instances.is_empty()
                        && error.to_string().contains("accepts no value");
                    if case.is_self_contained && !is_unsatisfiable {
                        report(error.to_string());
                    }
                    continue;
                }
            };
            let encoder = Encoder::new(&adapted, provider);
            for instance in &case.invalid_instances {
                counters.increment(provider, &format!("{group}: invalid instances"));
                if encoder.can_pass(instance) {
                    report(format!("the invalid {instance} passes"));
                }
            }
            for instance in &case.valid_instances {
                counters.increment(provider, &format!("{group}: valid instances"));
                if encoder.round_trips(instance) {
                    counters.increment(provider, &format!("{group}: valid instances returned"));
                } else if adapt_schema(&make_defaults_explicit(&case.schema), provider)
                    .is_ok_and(|explicit| Encoder::new(&explicit, provider).round_trips(instance))
                {
                    counters.increment(
                        provider,
                        &format!("{group}: valid instances that need explicit defaults"),
                    );
                } else if case.is_self_contained {
                    report(format!("the valid {instance} cannot be returned"));
                }
            }
        }
    }
    counters.print_counts();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn claude_code_accepts_each_schema_with_a_reference() {
    let mut wires = HashSet::new();
    let mut cases = load_cases();
    cases.retain(|case| {
        case.has_reference()
            && adapt_schema(&case.schema, Provider::Claude)
                .is_ok_and(|adapted| wires.insert(adapted.wire().to_string()))
    });
    assert_claude_accepts(
        &cases
            .into_iter()
            .map(|case| (case.name, case.schema))
            .collect::<Vec<_>>(),
    );
}
