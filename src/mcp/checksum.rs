//! The checksum with which a workflow detects a relayed value that a model changed or invented.
//!
//! Workflows have neither `crypto` nor `TextEncoder`, so this is 64-bit FNV-1a over UTF-16 code
//! units. `plugin/workflows/code-verify.js` implements the same function. It detects copying
//! errors, and is not a signature.

use serde_json::Value;

const FNV_OFFSET_BASIS: u64 = 0xcbf2_9ce4_8422_2325;
const FNV_PRIME: u64 = 0x100_0000_01b3;

pub(super) fn compute_checksum(value: &Value) -> String {
    let hash = encode_canonical(value)
        .encode_utf16()
        .fold(FNV_OFFSET_BASIS, |hash, code_unit| {
            (hash ^ u64::from(code_unit)).wrapping_mul(FNV_PRIME)
        });
    format!("{hash:016x}")
}

/// Encodes `value` independently of key order and number formatting.
fn encode_canonical(value: &Value) -> String {
    let encode_string = |text: &str| format!("s{}:{text}", text.encode_utf16().count());
    match value {
        Value::String(text) => encode_string(text),
        Value::Number(number) => {
            // Adding zero converts -0 to 0, as JavaScript's `JSON.stringify` does.
            let float = number.as_f64().unwrap_or_default() + 0.0;
            format!("n{};", float.to_bits())
        }
        Value::Array(items) => {
            let content: String = items.iter().map(encode_canonical).collect();
            format!("[{content}]")
        }
        Value::Object(object) => {
            let mut members: Vec<_> = object.iter().collect();
            members.sort_by(|(left, _), (right, _)| left.encode_utf16().cmp(right.encode_utf16()));
            let content: String = members
                .iter()
                .map(|(key, value)| encode_string(key) + &encode_canonical(value))
                .collect();
            format!("{{{content}}}")
        }
        Value::Null | Value::Bool(_) => value.to_string(),
    }
}

#[test]
fn compute_checksum_matches_workflow_implementation() {
    let value = serde_json::from_str(
        r#"{"\uffff": [1.0, -0.0, 1e21, 0.1], "😀": null, "a": "é\n", "": true}"#,
    );
    assert_eq!(compute_checksum(&value.unwrap()), "a953c79a2ec95acd");
}
