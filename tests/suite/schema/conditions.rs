//! Keywords that a provider cannot enforce, and members that a schema allows without declaring
//! them.

use serde_json::json;

use super::{Claude, Codex, adapt, assert_instances, assert_instances_on_both};

#[test]
fn explicitly_open_object_returns_extra_members() {
    for (keyword, value) in [
        ("additionalProperties", json!(true)),
        ("additionalProperties", json!({})),
        ("additionalProperties", json!({"description": "Anything."})),
        ("unevaluatedProperties", json!(true)),
        ("unevaluatedProperties", json!({"type": "array"})),
        ("propertyNames", json!({"maxLength": 5})),
        ("minProperties", json!(2)),
    ] {
        let schema =
            json!({"type": "object", "properties": {"id": {"type": "integer"}}, keyword: value});
        let valid = json!([{"id": 1, "extra": [{"a": null}]}]);
        assert_instances_on_both(&schema, &valid, &json!([{"id": "1", "extra": []}]));
    }
    let patterns =
        json!({"patternProperties": {"^x": {"type": "integer"}}, "additionalProperties": true});
    assert_instances_on_both(
        &patterns,
        &json!([{"x": 1, "y": "a"}]),
        &json!([{"x": "a"}]),
    );
}

#[test]
fn unevaluated_properties_admits_members_of_several_alternatives() {
    let alternatives = ["a", "b"]
        .map(|name| json!({"properties": {name: {"type": "integer"}}, "required": [name]}));
    let schema = json!({"type": "object", "anyOf": alternatives, "unevaluatedProperties": false});
    assert_instances_on_both(
        &schema,
        &json!([{"a": 1}, {"a": 1, "b": 2}]),
        &json!([{"a": 1, "c": 2}]),
    );
}

#[test]
fn object_that_is_open_only_by_default_is_sent_closed() {
    let schema = json!({"properties": {"a": {"type": "null"}}, "if": {"required": ["a"]}, "then": {"maxProperties": 1}});
    assert_eq!(
        adapt(&schema, Codex).unwrap().wire()["required"],
        json!(["a"])
    );
}

#[test]
fn tuple_returns_lengths_that_it_explicitly_allows() {
    let prefix = json!([{"type": "string"}, {"type": "integer"}]);
    let longer = json!({"prefixItems": prefix, "items": true});
    assert_instances_on_both(
        &longer,
        &json!([["a", 1], ["a", 1, null]]),
        &json!([[1, 1, null]]),
    );
    let bounded = json!({"prefixItems": prefix, "maxItems": 3});
    assert_instances_on_both(
        &bounded,
        &json!([["a", 1, null]]),
        &json!([["a", 1, null, null]]),
    );
    let shorter = json!({"prefixItems": prefix, "minItems": 1});
    assert_instances_on_both(&shorter, &json!([["a"], ["a", 1]]), &json!([[], [1]]));
    let containing = json!({"prefixItems": prefix, "contains": {"type": "null"}});
    assert_instances_on_both(&containing, &json!([["a", 1, null]]), &json!([["a", 1]]));
    let answer_with_gap = json!({"value": {"1": 1}});
    assert!(
        adapt(&shorter, Codex)
            .unwrap()
            .restore(answer_with_gap)
            .is_err()
    );
}

#[test]
fn nullable_reference_with_sibling_constraint_returns_null() {
    let schema = json!({
        "properties": {"a": {"$ref": "#/$defs/name", "minLength": 1}}, "$defs": {"name": {"type": ["string", "null"]}},
    });
    assert_instances_on_both(
        &schema,
        &json!([{"a": null}, {}, {"a": "x"}]),
        &json!([{"a": ""}]),
    );
}

#[test]
fn min_contains_zero_accepts_array_without_match() {
    let schema =
        json!({"type": "array", "contains": {"const": 1}, "minContains": 0, "maxContains": 1});
    assert_instances_on_both(&schema, &json!([[], [2], [1]]), &json!([[1, 1]]));
}

#[test]
fn relaxed_subschema_does_not_make_its_parent_stricter_on_claude() {
    let defs = json!({"flagged": {"pattern": "^(?=a)"}});
    let flagged = json!({"$ref": "#/$defs/flagged"});
    let tagged = json!({"properties": {"kind": {"const": "a", "default": "a"}}});
    for (mut schema, valid, invalid) in [
        (json!({"not": flagged}), json!(["b"]), json!(["a"])),
        (
            json!({"if": flagged, "then": {"minLength": 2}}),
            json!(["b", "ab"]),
            json!(["a"]),
        ),
        (
            json!({"oneOf": [flagged, {"maxLength": 1}]}),
            json!(["b", "ab"]),
            json!(["a"]),
        ),
        (
            json!({"oneOf": [flagged, {"maxLength": 1}], "anyOf": [true]}),
            json!(["b"]),
            json!(["a"]),
        ),
        (
            json!({"not": {"contains": {"const": 1}, "minContains": 2}}),
            json!([[1]]),
            json!([[1, 1]]),
        ),
        (
            json!({"not": {"unevaluatedProperties": false}}),
            json!([{"a": 1}]),
            json!([{}]),
        ),
        (
            json!({"if": tagged, "else": false}),
            json!([{}]),
            json!([{"kind": "b"}]),
        ),
    ] {
        schema["$defs"] = defs.clone();
        assert_instances(&schema, Claude, &valid, &invalid);
    }
}

#[test]
fn keyword_that_draft_ignores_is_not_enforced() {
    let draft_7 = "http://json-schema.org/draft-07/schema#";
    let sibling = json!({
        "$schema": draft_7, "definitions": {"text": {"type": "string"}},
        "properties": {"a": {"$ref": "#/definitions/text", "maxLength": 1}},
    });
    assert_instances_on_both(&sibling, &json!([{"a": "long"}]), &json!([{"a": 1}]));
    let newer_keyword = json!({"$schema": draft_7, "type": "array", "prefixItems": [false], "items": {"type": "null"}});
    assert_instances_on_both(&newer_keyword, &json!([[null]]), &json!([[1]]));
}

#[test]
fn members_declared_beside_overriding_reference_can_be_returned() {
    let schema = json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "definitions": {"base": {"properties": {"a": {"type": "integer"}}}},
        "items": {"$ref": "#/definitions/base", "properties": {"b": {"type": "integer"}}, "required": ["b"]},
    });
    assert_instances_on_both(
        &schema,
        &json!([[{"a": 1, "b": 2}, {"a": 1}]]),
        &json!([[{"a": "1"}]]),
    );
}

#[test]
fn conditions_are_described_to_codex_and_validated_afterwards() {
    let properties = json!({"a": {"type": "integer"}, "b": {"type": "integer"}});
    for (keyword, value) in [
        (
            "not",
            json!({"required": ["a"], "not": {"required": ["b"]}}),
        ),
        ("dependencies", json!({"a": ["b"]})),
        ("dependentRequired", json!({"a": ["b"]})),
        ("dependentSchemas", json!({"a": {"required": ["b"]}})),
        (
            "allOf",
            json!([{"if": {"required": ["a"]}, "then": {"required": ["b"]}}]),
        ),
    ] {
        let schema = json!({"type": "object", "properties": properties, keyword: value});
        assert_instances_on_both(&schema, &json!([{}, {"a": 1, "b": 2}]), &json!([{"a": 1}]));
        let adapted = adapt(&schema, Codex).unwrap();
        assert!(
            adapted.wire()["description"]
                .as_str()
                .unwrap()
                .contains(r#"["b"]"#),
            "{keyword}"
        );
    }
}

#[test]
fn members_that_only_condition_mentions_can_be_returned() {
    let requires_depth =
        json!({"properties": {"options": {"properties": {"limits": {"required": ["depth"]}}}}});
    let schema = json!({
        "properties": {"mode": {"type": "string"}, "options": {"$ref": "#/$defs/options"}},
        "if": {"properties": {"mode": {"const": "deep"}}},
        "then": {"required": ["reason"], "$ref": "#/$defs/deep"},
        "$defs": {
            "options": {"properties": {"limits": {"properties": {"width": {"type": "integer"}}}}},
            "deep": requires_depth,
        },
    });
    let valid = json!([{"mode": "deep", "reason": "x", "options": {"limits": {"depth": 1}}}, {"mode": "flat"}]);
    let invalid =
        json!([{"mode": "deep"}, {"mode": "deep", "reason": "x", "options": {"limits": {}}}]);
    assert_instances_on_both(&schema, &valid, &invalid);
    let adapted = adapt(&schema, Codex).unwrap();
    let description = adapted.wire()["description"].as_str().unwrap();
    assert!(
        description.contains(&format!("#/$defs/deep: {requires_depth}")),
        "{description}"
    );
}
