//! `$ref`, `$dynamicRef` and `$recursiveRef`.

use serde_json::json;

use super::{Claude, Codex, adapt, assert_instances_on_both, get_refusal_cause};

#[test]
fn relative_reference_resolves_against_base_uri() {
    let defs = json!({
        "item": {"$id": "https://example.com/a/item.json", "type": "integer"},
        "namesake": {"$id": "https://example.com/b/item.json", "type": "string"},
    });
    for reference in [
        "item.json",
        "./item.json#",
        "../a/item.json",
        "/a/item.json",
        "//example.com/a/item.json",
    ] {
        let schema = json!({"$id": "https://example.com/a/list.json", "items": {"$ref": reference}, "$defs": defs});
        assert_instances_on_both(&schema, &json!([[1]]), &json!([["a"]]));
    }
}

#[test]
fn anchor_and_pointer_resolve_within_their_own_resource() {
    let inner = json!({
        "$id": "inner.json", "$defs": {"x": {"$anchor": "x", "type": "string"}},
        "prefixItems": [{"$ref": "#x"}, {"$ref": "#/$defs/x"}],
    });
    let schema = json!({
        "$defs": {"x": {"$anchor": "x", "type": "integer"}},
        "properties": {"outer": {"$ref": "#x"}, "inner": inner, "across": {"$ref": "inner.json#x"}},
        "examples": [{"$anchor": "x", "type": "null"}],
    });
    let valid = json!([{"outer": 1, "inner": ["a", "b"], "across": "c"}]);
    assert_instances_on_both(
        &schema,
        &valid,
        &json!([{"outer": "a"}, {"inner": [1, "b"]}, {"across": 1}]),
    );
}

#[test]
fn draft_4_id_and_meta_schema_references_resolve() {
    let schema = json!({
        "$schema": "http://json-schema.org/draft-04/schema#",
        "definitions": {"flag": {"id": "#flag", "type": "boolean"}},
        "properties": {
            "flag": {"$ref": "#flag"},
            "count": {"$ref": "http://json-schema.org/draft-04/schema#/definitions/positiveInteger"},
        },
    });
    assert_instances_on_both(
        &schema,
        &json!([{"flag": true, "count": 1}]),
        &json!([{"flag": 1}, {"count": -1}]),
    );
}

#[test]
fn dynamic_reference_resolves_for_each_dynamic_scope() {
    let build_list = |name: &str| json!({"$id": name, "$ref": "list", "$defs": {"item": {"$dynamicAnchor": "item", "type": name}}});
    let schema = json!({
        "$id": "https://example.com/root",
        "properties": {"words": build_list("string"), "counts": build_list("integer")},
        "$defs": {"list": {
            "$id": "list", "items": {"$dynamicRef": "#item"}, "$defs": {"item": {"$dynamicAnchor": "item"}},
        }},
    });
    let invalid = json!([{"words": [1]}, {"counts": ["a"]}]);
    assert_instances_on_both(&schema, &json!([{"words": ["a"], "counts": [1]}]), &invalid);
}

#[test]
fn optional_reference_to_unsatisfiable_definition_is_omitted() {
    let schema = json!({
        "properties": {"a": {"$ref": "#/$defs/a"}, "b": {"type": "null"}},
        "$defs": {"a": {"required": ["x"], "properties": {"x": {"$ref": "#/$defs/x"}}}, "x": {"type": "string", "enum": [1]}},
    });
    assert_instances_on_both(&schema, &json!([{"b": null}]), &json!([{"a": {"x": 1}}]));
}

#[test]
fn answer_that_depends_on_remote_document_never_passes() {
    let remote = json!({"$ref": "other.json#/$defs/x"});
    for property in [
        remote.clone(),
        json!({"not": remote}),
        json!({"if": remote, "then": false}),
        json!({"oneOf": [{"type": "integer"}, remote]}),
        json!({"$dynamicRef": "other.json#x"}),
    ] {
        let schema = json!({"$id": "https://example.com/root", "properties": {"a": property, "b": {"type": "null"}}});
        assert_instances_on_both(&schema, &json!([{"b": null}]), &json!([{"a": 1}]));
        for provider in [Codex, Claude] {
            let adapted = adapt(&schema, provider).unwrap();
            assert!(
                adapted.wire()["properties"]["a"]
                    .to_string()
                    .contains("https://example.com/other.json#")
            );
            let reason = adapted.restore(json!({"a": 1})).unwrap_err();
            assert!(
                reason.contains(r#"without the `$ref` to "https://example.com/other.json""#),
                "{reason}"
            );
        }
    }
}

#[test]
fn remote_reference_that_every_answer_depends_on_is_refused() {
    let remote = json!({"$ref": "https://example.com/other.json"});
    for schema in [
        remote.clone(),
        json!({"allOf": [{"type": "object"}, remote]}),
        json!({"oneOf": [{"type": "object"}, remote]}),
        json!({"items": {"$ref": "#/$defs/a"}, "minItems": 1, "$defs": {"a": {"properties": {"b": remote}, "required": ["b"]}}}),
    ] {
        assert!(
            get_refusal_cause(&schema, Claude).contains("every answer depends on it"),
            "{schema}"
        );
    }
}
