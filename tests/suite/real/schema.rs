//! Adapted schemas, through the real CLIs.

use serde_json::{Value, json};

use crate::fixture::{Api, RealCliFixture, Reply};
use crate::schema::{load_emitted_schemas, sample};

#[test]
#[ignore = "needs the real CLIs"]
fn real_clis_accept_adapted_schemas() {
    let fixture = RealCliFixture::new();
    for api in [Api::Codex, Api::Claude] {
        let answer = Reply::computed(|request| {
            // The shortest of several samples has no duplicate item or key.
            let answers = (0..6)
                .filter_map(|seed| sample::generate_answer(request.get_schema().unwrap(), seed));
            Reply::Answer(
                answers
                    .min_by_key(|answer| answer.to_string().len())
                    .unwrap(),
            )
        });
        fixture.server.expect_repeatedly(api, "", answer);
    }
    let edge_cases = [
        json!(true),
        json!({"enum": ["a", "a", 1, null, [1]]}),
        json!({"type": ["string", "integer"], "x-note": 1, "nullable": true, "format": "made-up"}),
        json!({"$schema": "http://json-schema.org/draft-04/schema#", "type": "integer", "minimum": 0, "exclusiveMinimum": true}),
        json!({"type": "object", "properties": {"a": {"type": "string", "pattern": "^[\\w.-]*\\-?$"}, "b": {"type": "string", "pattern": "(?i)^"}}}),
        json!({"type": "object", "properties": {"xy": {"type": "string"}}, "patternProperties": {"^x": {"maxLength": 2}}}),
        json!({"type": "array", "items": {"type": "null"}, "additionalItems": false, "then": {}}),
        json!({"type": "object", "properties": {"next": {"anyOf": [{"$ref": "#"}, {"type": "null"}]}}, "required": ["next"], "additionalProperties": false}),
        json!({"type": "array", "items": {"type": "null"}, "maxItems": 0, "contains": {"type": "string"}, "minContains": 0}),
        json!({"type": "string", "not": {"pattern": "(?i)^z"}}),
        json!({"type": "number", "enum": [19.99], "multipleOf": 0.01}),
        json!({"type": "object", "properties": {"a": {"type": "null"}}, "additionalProperties": true, "if": {"required": ["z"]}, "then": {"required": ["y"]}}),
        json!({"$id": "https://example.com/list.json", "type": "array", "items": {"$ref": "item.json"}, "$defs": {"item": {"$id": "https://example.com/item.json", "type": "null"}}}),
    ];
    let schemas: Vec<_> = load_emitted_schemas()
        .into_iter()
        .map(|(_, schema)| schema)
        .chain(edge_cases)
        .collect();
    let format_request = |schema| {
        format!(
            "{}\n",
            json!({"prompt": "Answer.", "schema": schema, "provider": "both"})
        )
    };
    let output = fixture
        .build_twogate("verify --batch - --jobs 2")
        .stdin(schemas.iter().map(format_request).collect::<String>())
        .run()
        .assert_success();
    assert_eq!(output.stdout.lines().count(), schemas.len());
    for (line, schema) in output.stdout.lines().zip(&schemas) {
        let line: Value = serde_json::from_str(line).unwrap();
        let validator = jsonschema::options()
            .should_validate_formats(false)
            .build(schema)
            .unwrap();
        assert!(
            ["codex", "claude"]
                .iter()
                .all(|provider| validator.is_valid(&line["result"][provider])),
            "{line}"
        );
    }
}
