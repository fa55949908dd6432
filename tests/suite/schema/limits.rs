//! Schemas that exceed a provider's limit as they are written.

use serde_json::{Value, json};

use super::{Claude, Codex, adapt, assert_instances, get_refusal_cause};
use crate::fixture::{Expectation, Fixture};

#[test]
fn annotations_that_exceed_claudes_argument_move_to_prompt() {
    let description = "x".repeat(140_000);
    let property = json!({"anyOf": [{"type": "string", "description": description}]});
    let schema =
        json!({"type": "object", "properties": {"a/b": property, "title": {"type": "null"}}});
    let fixture = Fixture::new();
    fixture
        .write_file("../schema.json", schema.to_string())
        .expect_claude(Expectation::answer(json!({"a/b": "y"})));
    fixture
        .run_twogate("verify Well? --schema ../schema.json --provider claude")
        .assert_success();
    let call = fixture.get_last_call();
    let annotations = json!({"#/properties/a~1b/anyOf/0": {"description": description}});
    assert!(call.prompt.contains("Well?") && call.prompt.contains(&annotations.to_string()));
    let expected = json!({"a/b": {"anyOf": [{"type": "string"}]}, "title": {"type": "null"}});
    assert_eq!(call.schema.unwrap()["properties"], expected);
    assert!(
        get_refusal_cause(&json!({"const": description}), Claude)
            .contains("larger than 131071 bytes")
    );
}

#[test]
fn deeply_nested_objects_move_to_definitions() {
    let nest_schema = |inner| json!({"type": "object", "properties": {"in": inner}, "required": ["in"], "additionalProperties": false});
    let nest_instance = |leaf| (0..25).fold(leaf, |inner, _| json!({"in": inner}));
    // The first is already strict, and the second is converted.
    for leaf in [json!({"type": "integer"}), json!({"minimum": 0})] {
        let schema = (0..25).fold(leaf, |inner, _| nest_schema(inner));
        assert_instances(
            &schema,
            Codex,
            &json!([nest_instance(json!(1))]),
            &json!([{"in": 1}]),
        );
    }
}

#[test]
fn oversized_enum_is_described_and_validated_afterwards() {
    for (count, width) in [(1001, 1), (251, 60), (200, 700)] {
        let values: Vec<_> = (0..count).map(|index| format!("{index:width$}")).collect();
        let schema = json!({"properties": {"large": {"enum": values}, "small": {"enum": ["a"]}}});
        assert_instances(
            &schema,
            Codex,
            &json!([{"large": values[7]}]),
            &json!([{"large": "x"}]),
        );
        let adapted = adapt(&schema, Codex).unwrap();
        let properties = &adapted.wire()["properties"];
        assert_eq!(properties["small"]["anyOf"][0]["enum"], json!(["a"]));
        assert_eq!(
            properties["large"]["anyOf"][0]["description"],
            format!("enum: {}", json!(values))
        );
    }
}

#[test]
fn unsatisfiable_union_is_refused_instead_of_described() {
    let schema =
        json!({"type": "object", "properties": {"a": true}, "anyOf": [{"type": "string"}]});
    assert_eq!(
        get_refusal_cause(&schema, Codex),
        "the schema accepts no value"
    );
}

#[test]
fn subschema_shared_by_alternatives_becomes_definition() {
    let properties: Value = (0..200)
        .map(|index| (format!("p{index}"), json!({"type": "integer"})))
        .collect();
    let alternatives: Vec<_> = (0..30)
        .map(|tag| json!({"properties": {"tag": {"const": tag}}}))
        .collect();
    let schema = json!({"properties": {"body": {"properties": properties}}, "anyOf": alternatives});
    assert_instances(
        &schema,
        Codex,
        &json!([{"tag": 29, "body": {"p7": 1}}]),
        &json!([{"tag": 30}]),
    );
    let adapted = adapt(&schema, Codex).unwrap();
    assert_eq!(
        adapted.wire()["properties"]["value"]["anyOf"]
            .as_array()
            .unwrap()
            .len(),
        30
    );
}
