//! The schema adapter.
//!
//! `emitted/` holds what pydantic 2.14, zod 4.7, zod 3.25 with zod-to-json-schema 3.25, and
//! schemars 1.2 emit for models that were written for these tests.

mod code_fences;
mod conditions;
mod encode;
mod limits;
mod property;
mod references;
pub mod sample;
#[expect(clippy::duplicate_mod, reason = "the model server's copy is private")]
#[path = "../../../stubs/strict_schema.rs"]
mod strict_schema;

use serde_json::{Map, Value, json};
use twogate::Error;
use twogate::model::Provider::{self, Claude, Codex};
use twogate::router::schema::{Adapted, Schema};

pub fn load_emitted_schemas() -> Vec<(String, Value)> {
    let files = std::fs::read_dir(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/suite/schema/emitted"
    ))
    .unwrap();
    let load_schema = |path: std::path::PathBuf| {
        let name = path.file_stem().unwrap().to_string_lossy().into_owned();
        (
            name,
            serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap(),
        )
    };
    files
        .map(|file| load_schema(file.unwrap().path()))
        .collect()
}

fn adapt(schema: &Value, provider: Provider) -> twogate::Result<Adapted> {
    Schema::new(schema)?.adapt(provider)
}

fn get_refusal_cause(schema: &Value, provider: Provider) -> String {
    match adapt(schema, provider) {
        Err(Error::Input { cause, .. }) => cause,
        other => panic!(
            "{schema} was not refused: {:?}",
            other.map(|adapted| adapted.wire().clone())
        ),
    }
}

/// Asserts that `answer` is valid for the Codex wire schema, and restores it.
fn restore_codex_answer(schema: &Value, answer: Value) -> Result<Value, String> {
    let adapted = adapt(schema, Codex).unwrap();
    assert!(
        jsonschema::is_valid(adapted.wire(), &answer),
        "{answer} does not fit {}",
        adapted.wire()
    );
    adapted.restore(answer)
}

/// Asserts that `provider` can express each of `valid`, which is restored unchanged, and that none
/// of `invalid` passes.
#[track_caller]
fn assert_instances(schema: &Value, provider: Provider, valid: &Value, invalid: &Value) {
    let adapted = adapt(schema, provider).unwrap_or_else(|error| panic!("{schema}: {error}"));
    let wire = adapted.wire();
    if provider == Codex {
        assert_eq!(strict_schema::find_violation(wire), None, "{wire}");
    }
    let encoder = encode::Encoder::new(&adapted, provider);
    for instance in valid.as_array().unwrap() {
        assert!(
            encoder.round_trips(instance),
            "{provider} cannot return {instance} for {schema} as {wire}"
        );
    }
    for instance in invalid.as_array().unwrap() {
        assert!(
            !encoder.can_pass(instance),
            "{instance} passes {schema} on {provider}"
        );
    }
}

#[track_caller]
fn assert_instances_on_both(schema: &Value, valid: &Value, invalid: &Value) {
    for provider in [Codex, Claude] {
        assert_instances(schema, provider, valid, invalid);
    }
}

#[test]
fn adapt_leaves_strict_schema_unchanged() {
    let strict = json!({
        "required": ["next", "note"], "type": "object", "additionalProperties": false,
        "properties": {"note": {"type": ["string", "null"]}, "next": {"anyOf": [{"$ref": "#"}, {"$ref": "#/$defs/end"}]}},
        "$defs": {"end": {"type": "string", "enum": ["end"], "description": "No more."}},
    });
    for provider in [Codex, Claude] {
        assert_eq!(
            adapt(&strict, provider).unwrap().wire().to_string(),
            strict.to_string()
        );
    }
}

#[test]
fn adapt_emits_each_providers_dialect() {
    let schema = json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema", "x-owner": "us", "required": ["span"],
        "properties": {
            "span": {"type": "array", "prefixItems": [{"$ref": "#/definitions/line", "description": "First."}], "items": false},
            "name": {"type": "string", "pattern": "^(?!-)", "format": "uri"},
        },
        "definitions": {"line": {"type": "integer", "minimum": 1}},
    });
    let wire = |provider| adapt(&schema, provider).unwrap().wire().clone();
    snap!(format!(
        "codex: {:#}\nclaude: {:#}",
        wire(Codex),
        wire(Claude)
    ));
}

#[test]
fn restore_distinguishes_absent_from_null() {
    let schema = json!({"properties": {"plain": {"type": "string"}, "nullable": {"type": ["string", "null"]}}});
    assert_eq!(
        restore_codex_answer(&schema, json!({"plain": null, "nullable": null})),
        Ok(json!({"nullable": null}))
    );
    assert_eq!(
        restore_codex_answer(
            &schema,
            json!({"plain": "", "nullable": {"twogate_absent": true}})
        ),
        Ok(json!({"plain": ""}))
    );
}

#[test]
fn restore_decodes_roots_maps_tuples_and_constants() {
    let entries = |key: &str, value: Value| json!({"entries": [{"key": key, "value": value}]});
    for (schema, answer, expected) in [
        (
            json!({"type": "array", "items": {"type": "integer"}}),
            json!({"value": [1]}),
            json!([1]),
        ),
        (
            json!(true),
            json!({"value": [entries("a", json!("1")), 1]}),
            json!([{"a": "1"}, 1]),
        ),
        (
            json!({"type": "object"}),
            entries("entries", json!([])),
            json!({"entries": []}),
        ),
        (
            json!({"items": [{"enum": [1, "a"]}], "additionalItems": {"type": "null"}}),
            json!({"0": "a", "rest": [null]}),
            json!(["a", null]),
        ),
        (
            json!({"const": {"a": [1]}}),
            json!({"value": "{\"a\":[1]}"}),
            json!({"a": [1]}),
        ),
        (
            json!({"$id": "Node", "properties": {"next": {"$ref": "Node"}}}),
            json!({"next": {"next": null}}),
            json!({"next": {}}),
        ),
        (
            json!({"$ref": "#/$defs/a%20b~1c", "$defs": {"a b/c": {"type": "boolean"}}}),
            json!({"value": true}),
            json!(true),
        ),
        (
            json!({"$schema": "http://json-schema.org/draft-04/schema#", "minimum": 1, "exclusiveMinimum": true}),
            json!({"value": 2}),
            json!(2),
        ),
    ] {
        assert_eq!(
            restore_codex_answer(&schema, answer),
            Ok(expected),
            "{schema}"
        );
    }
}

#[test]
fn restore_uses_matching_union_alternative() {
    let build_alternative = |tag: &str, note: Value| json!({"properties": {"tag": {"pattern": tag}, "note": note}, "required": ["tag"]});
    let schema = json!({"oneOf": [build_alternative("^a", json!({"type": "string"})), build_alternative("^b", json!({"type": "null"}))]});
    let restore_with_tag =
        |tag| restore_codex_answer(&schema, json!({"value": {"tag": tag, "note": null}}));
    assert_eq!(restore_with_tag("a"), Ok(json!({"tag": "a"})));
    assert_eq!(restore_with_tag("b"), Ok(json!({"tag": "b", "note": null})));
}

#[test]
fn restore_validates_keywords_that_codex_cannot_enforce() {
    let duplicate_keys = json!({"entries": [{"key": "a", "value": 1}, {"key": "a", "value": 2}]});
    for (schema, answer, reason) in [
        (
            json!({"items": {"type": "integer"}, "uniqueItems": true}),
            json!({"value": [1, 1]}),
            "non-unique",
        ),
        (
            json!({"pattern": "^(?!-)"}),
            json!({"value": "-x"}),
            "does not match",
        ),
        (
            json!({"oneOf": [{"type": "number"}, {"type": "integer"}]}),
            json!({"value": 1}),
            "more than one",
        ),
        (
            json!({"type": "object"}),
            duplicate_keys,
            "the key \"a\" twice",
        ),
    ] {
        let error = restore_codex_answer(&schema, answer).unwrap_err();
        assert!(error.contains(reason), "{error}");
    }
}

#[test]
fn refusal_names_keyword_and_location() {
    let wrap_in_definition = |rule: Value| json!({"properties": {"a/b": {"$ref": "#/$defs/x"}}, "required": ["a/b"], "$defs": {"x": rule}});
    let causes = [
        json!({"$ref": "https://example.com/schema.json"}),
        json!({"$ref": "other.json#/$defs/x"}),
        json!({"$ref": "#/$defs/missing"}),
        json!({"anyOf": [{"$ref": "#/$defs/x"}]}),
        json!({"$dynamicRef": "#x"}),
        json!({"type": "text"}),
        json!({"pattern": "("}),
        json!({"type": "string", "enum": [1]}),
        json!({"$ref": "#/$defs/a b%"}),
        json!({"$id": "urn:x", "$schema": "https://example.com/mine"}),
        json!({"required": (0..5001).map(|index| index.to_string()).collect::<Vec<_>>()}),
        json!({"required": ["x".repeat(120_001)]}),
        (0..70).fold(json!({}), |inner, _| json!({"items": inner})),
        json!({"description": "x".repeat(600_000)}),
        json!({"description": "x".repeat(1 << 20)}),
    ]
    .map(|rule| get_refusal_cause(&wrap_in_definition(rule), Codex));
    snap!(causes.join("\n"));
    assert!(
        get_refusal_cause(&json!({"$schema": "https://example.com/mine"}), Claude)
            .contains("`$schema` at #")
    );
    assert!(get_refusal_cause(&json!("object"), Claude).contains("not valid at #"));
}

#[test]
fn adapt_sends_dependencies_to_claude_as_draft_7() {
    let schema = json!({"type": "object", "dependentRequired": {"a": ["b"]}});
    let wire = adapt(&schema, Claude).unwrap().wire().clone();
    assert_eq!(
        wire,
        json!({"type": "object", "dependencies": {"a": ["b"]}})
    );
}

#[test]
fn adapt_bounds_exponential_expansion() {
    let build_chain = |length: usize, wrap_reference: fn(Value) -> Value| {
        let build_reference = |index| json!({"$ref": format!("#/$defs/{index}")});
        let mut defs: Map<_, _> = (0..length)
            .map(|index| {
                (
                    index.to_string(),
                    wrap_reference(build_reference(index + 1)),
                )
            })
            .collect();
        defs.insert(length.to_string(), json!({"type": "string"}));
        json!({"$ref": "#/$defs/0", "$defs": defs})
    };
    assert!(
        get_refusal_cause(
            &build_chain(25, |next| json!({"allOf": [next, next]})),
            Claude
        )
        .contains("expands to more")
    );
    assert!(
        get_refusal_cause(&build_chain(100, |next| next), Claude).contains("more than 64 others")
    );
    assert!(
        get_refusal_cause(&build_chain(600, |next| json!({"items": next})), Claude)
            .contains("more than 500 targets")
    );
    adapt(&build_chain(490, |next| json!({"items": next})), Codex).unwrap();
    let patterns: Vec<_> = (0..1000)
        .map(|index| json!({"pattern": format!("(a{{100}}){{{}}}", 100 + index)}))
        .collect();
    assert!(
        get_refusal_cause(&json!({"anyOf": patterns}), Claude).contains("exceeds the size limit")
    );
    let nested = (0..30).fold(
        json!({"type": "object"}),
        |inner, _| json!({"allOf": [inner], "unevaluatedProperties": false}),
    );
    assert_eq!(
        restore_codex_answer(&nested, json!({"entries": []})),
        Ok(json!({}))
    );
    assert!(restore_codex_answer(&nested, json!({"entries": [{"key": "a", "value": 1}]})).is_err());
    let build_union = |index| json!({"anyOf": [{"required": [format!("a{index}")]}, {"required": [format!("b{index}")]}]});
    let product = json!({"allOf": (0..40).map(build_union).collect::<Vec<_>>()});
    let instance: Value = (0..40).map(|index| (format!("a{index}"), index)).collect();
    assert_instances(&product, Codex, &json!([instance]), &json!([{"a0": 0}]));
}
