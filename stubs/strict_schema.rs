//! The rules of the Responses API's strict mode, for `stub-codex` and the loopback model server.
//!
//! They follow the published rules and reports of HTTP 400 responses. They have not been compared
//! with the real validator.

use serde_json::{Value, json};

const UNSUPPORTED_KEYWORDS: &[&str] = &[
    "allOf",
    "oneOf",
    "not",
    "if",
    "then",
    "else",
    "dependencies",
    "dependentRequired",
    "dependentSchemas",
    "patternProperties",
    "propertyNames",
    "unevaluatedProperties",
    "unevaluatedItems",
    "minProperties",
    "maxProperties",
    "contains",
    "uniqueItems",
];

/// Returns the body of the API's HTTP 400 response if the API would reject `schema`.
pub fn find_violation(schema: &Value) -> Option<Value> {
    let mut totals = Totals::default();
    let violation = if schema["type"] != "object" || schema.get("anyOf").is_some() {
        "the root must be an object".to_owned()
    } else if let Err(violation) = check_node(schema, "#", 0, &mut totals) {
        violation
    } else if totals.property_count > 5000 || totals.enum_value_count > 1000 {
        "more than 5000 properties or 1000 enum values".to_owned()
    } else if totals.name_and_value_chars > 120_000 {
        "more than 120000 characters of names, enum values and const values".to_owned()
    } else {
        return None;
    };
    Some(json!({"error": {
        "type": "invalid_request_error",
        "code": "invalid_json_schema",
        "param": "text.format.schema",
        "message": format!("Invalid schema: {violation}"),
    }}))
}

#[derive(Default)]
struct Totals {
    property_count: usize,
    enum_value_count: usize,
    name_and_value_chars: usize,
}

fn count_characters(value: &Value) -> usize {
    value.as_str().map_or(0, |text| text.chars().count())
}

fn check_node(
    node: &Value,
    pointer: &str,
    depth: usize,
    totals: &mut Totals,
) -> Result<(), String> {
    let has_keyword = |key: &str| node.get(key).is_some();
    let has_type = |name: &str| {
        node["type"] == name
            || node["type"]
                .as_array()
                .is_some_and(|types| types.contains(&name.into()))
    };
    let get_members = |key: &str| node[key].as_object().into_iter().flatten();
    let ensure = |condition: bool, violation: &str| {
        if condition {
            Ok(())
        } else {
            Err(format!("at {pointer}: {violation}"))
        }
    };

    ensure(
        has_keyword("type") || has_keyword("anyOf") || has_keyword("$ref"),
        "a schema must have a type",
    )?;
    for keyword in UNSUPPORTED_KEYWORDS {
        ensure(
            !has_keyword(keyword),
            &format!("{keyword} is not permitted"),
        )?;
    }
    ensure(
        !has_type("array") || has_keyword("items"),
        "an array must have items",
    )?;
    if has_type("object") || has_keyword("properties") {
        ensure(depth < 10, "more than 10 levels of nesting")?;
        ensure(
            node["additionalProperties"] == false,
            "additionalProperties must be false",
        )?;
    }
    ensure(
        !has_keyword("$ref") || node.as_object().is_some_and(|keys| keys.len() == 1),
        "$ref cannot have keywords",
    )?;
    let enum_values = node["enum"].as_array().map_or(&[][..], Vec::as_slice);
    let enum_character_count: usize = enum_values.iter().map(count_characters).sum();
    ensure(
        enum_values.len() <= 250 || enum_character_count <= 15_000,
        "an enum of over 250 values has over 15000 characters",
    )?;
    let names = get_members("properties")
        .chain(get_members("$defs"))
        .chain(get_members("definitions"));
    totals.name_and_value_chars += names.map(|(name, _)| name.chars().count()).sum::<usize>();
    totals.name_and_value_chars += enum_character_count + count_characters(&node["const"]);
    totals.enum_value_count += enum_values.len();
    for (name, child) in get_members("properties") {
        let is_required = node["required"]
            .as_array()
            .is_some_and(|required| required.contains(&name.as_str().into()));
        ensure(is_required, &format!("{name} must be listed in required"))?;
        totals.property_count += 1;
        check_node(
            child,
            &format!("{pointer}/properties/{name}"),
            depth + 1,
            totals,
        )?;
    }
    for (name, child) in get_members("$defs").chain(get_members("definitions")) {
        check_node(child, &format!("{pointer}/$defs/{name}"), 0, totals)?;
    }
    for (index, child) in node["anyOf"].as_array().into_iter().flatten().enumerate() {
        check_node(child, &format!("{pointer}/anyOf/{index}"), depth, totals)?;
    }
    node.get("items").map_or(Ok(()), |child| {
        check_node(child, &format!("{pointer}/items"), depth, totals)
    })
}
