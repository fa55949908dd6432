//! An answer that is valid for an adapted schema is restored to a valid instance of the original.

use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use serde_json::{Value, json};

use super::{Claude, Codex, adapt, load_emitted_schemas, sample};

/// Returns whether an answer was generated for `seed` and restored successfully.
fn round_trips(original: &Value, adapted: &twogate::router::schema::Adapted, seed: u64) -> bool {
    let Some(answer) = sample::generate_answer(adapted.wire(), seed) else {
        return false;
    };
    match adapted.restore(answer.clone()) {
        Ok(value) => {
            let validator = jsonschema::options()
                .should_validate_formats(false)
                .build(original)
                .unwrap();
            assert!(
                validator.is_valid(&value),
                "{value} does not fit {original}"
            );
            true
        }
        // A strict schema cannot forbid duplicates. The description states the rule, and `restore`
        // validates it.
        Err(reason) if reason.ends_with("twice") || reason.contains("non-unique") => false,
        // A strict schema also cannot state which patterns a key must not match.
        Err(_)
            if adapted.wire().to_string().contains("matches none")
                && answer.to_string().contains("xy") =>
        {
            false
        }
        Err(reason) => panic!(
            "{reason}\noriginal: {original}\nwire: {}\nanswer: {answer}",
            adapted.wire()
        ),
    }
}

#[test]
fn generated_schemas_round_trip_on_both_providers() {
    for (name, schema) in load_emitted_schemas() {
        for provider in [Codex, Claude] {
            let adapted =
                adapt(&schema, provider).unwrap_or_else(|error| panic!("{name}: {error}"));
            let round_trip_count = (0..8)
                .filter(|&seed| round_trips(&schema, &adapted, seed))
                .count();
            assert!(round_trip_count > 0, "no answer for {name} on {provider}");
        }
    }
}

fn arbitrary_schemas() -> impl Strategy<Value = Value> {
    let leaves = select(vec![
        json!(true),
        json!({}),
        json!(false),
        json!({"type": "string", "maxLength": 2, "x-note": 1}),
        json!({"type": ["string", "null"], "default": null}),
        json!({"type": ["number", "null"], "minimum": 0}),
        json!({"type": "integer", "exclusiveMaximum": 2, "format": "int32"}),
        json!({"pattern": "^a"}),
        json!({"enum": ["a", 1, null, [1], {"entries": []}]}),
        json!({"const": "a"}),
        json!({"type": "object"}),
        json!({"type": "array", "minItems": 1}),
        json!({"$ref": "#/$defs/node"}),
        json!({"$ref": "#/$defs/node", "required": ["a"], "description": "With a."}),
    ]);
    let names = || subsequence(vec!["a", "b", "entries", "value"], 0..3);
    let nested = leaves.prop_recursive(4, 24, 3, move |inner| {
        let subschemas = prop::collection::vec(inner.clone(), 1..4);
        prop_oneof![
            3 => (names(), subschemas.clone(), names(), prop::option::of(inner.clone())).prop_map(|(names, schemas, required, additional_schema)| {
                let properties: Value = names.into_iter().zip(schemas).collect();
                let mut object = json!({"type": "object", "properties": properties, "required": required});
                if let Some(additional_schema) = additional_schema {
                    object["additionalProperties"] = additional_schema;
                }
                object
            }),
            1 => inner.clone().prop_map(|value| json!({"patternProperties": {"^x": value}})),
            1 => (inner.clone(), 0..3).prop_map(|(items, max_count)| json!({"type": "array", "items": items, "maxItems": max_count})),
            1 => (subschemas.clone(), inner, 0..3).prop_map(|(prefix_items, rest, min_count)| json!({"type": "array", "prefixItems": prefix_items, "items": rest, "minItems": min_count})),
            1 => subschemas.clone().prop_map(|alternatives| {
                let build_tagged_object = |(tag, body)| json!({"type": "object", "properties": {"tag": {"const": tag}, "a": body}, "required": ["tag"]});
                json!({"oneOf": alternatives.into_iter().enumerate().map(build_tagged_object).collect::<Value>()})
            }),
            3 => (select(vec!["anyOf", "allOf"]), subschemas).prop_map(|(keyword, parts)| json!({keyword: parts})),
        ]
    });
    (nested.clone(), nested).prop_map(|(root, child)| {
        json!({"allOf": [root], "$defs": {"node": {"type": "object", "properties": {"a": child}}}})
    })
}

/// Generates JSON that uses schema keywords without regard to their meaning.
fn arbitrary_keywords() -> impl Strategy<Value = Value> {
    let keywords = "$ref $id $anchor $defs a type enum const required properties patternProperties additionalProperties \
        propertyNames items prefixItems additionalItems minItems maxItems allOf anyOf oneOf not if then dependencies \
        default description pattern minimum exclusiveMinimum minProperties";
    let leaves = json!([
        null,
        true,
        false,
        0,
        2,
        -1.5,
        "a",
        "#",
        "#a",
        "#/a",
        "#/a/0",
        "#/default",
        "object",
        "array",
        "(",
        {}
    ]);
    select(leaves.as_array().unwrap().clone()).prop_recursive(4, 20, 3, move |inner| {
        let members = prop::collection::vec((select(keywords.split(' ').collect::<Vec<_>>()), inner.clone()), 1..4);
        prop_oneof![1 => prop::collection::vec(inner, 0..3).prop_map(Value::from), 4 => members.prop_map(Value::from_iter)]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn wire_valid_answer_restores_to_valid_instance(schema in arbitrary_schemas(), seed: u64) {
        for provider in [Codex, Claude] {
            match adapt(&schema, provider) {
                Ok(adapted) => {
                    round_trips(&schema, &adapted, seed);
                    if provider == Codex {
                        let readapted = adapt(adapted.wire(), Codex).unwrap();
                        prop_assert_eq!(readapted.wire(), adapted.wire(), "the result is not strict");
                    }
                }
                Err(error) => prop_assert!(["accepts no value", "large", "limit"].iter().any(|reason| error.to_string().contains(reason)), "{error}"),
            }
        }
    }

    #[test]
    fn restore_never_returns_invalid_instance(keywords in arbitrary_keywords(), answer in arbitrary_keywords()) {
        // No meta-schema validates the value of an unknown keyword.
        for schema in [keywords.clone(), json!({"$ref": "#/a", "a": keywords})] {
            for adapted in [Codex, Claude].into_iter().filter_map(|provider| adapt(&schema, provider).ok()) {
                for answer in [answer.clone(), json!({"value": answer})] {
                    if let (Ok(value), Ok(validator)) = (adapted.restore(answer), jsonschema::validator_for(&schema)) {
                        prop_assert!(validator.is_valid(&value));
                    }
                }
            }
        }
    }
}
