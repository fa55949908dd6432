//! The fuzz target for the stream decoders.

use serde_json::Value;
use twogate::model::Provider;
use twogate::router::decode_stream;

/// Asserts that each action is one short line without control codes, and that a response requires a
/// successful terminal event.
pub fn fuzz_decoder(provider: Provider, input: &[u8]) {
    let stdout = String::from_utf8_lossy(input);
    let now = "2030-03-01T07:00:00-05:00[-05:00]"
        .parse()
        .expect("the time is valid");
    let stream = decode_stream(provider, &stdout, now);
    for action in &stream.actions {
        assert!(!action.contains(char::is_control), "{action:?}");
        assert!(action.chars().count() <= 200, "{action:?}");
    }
    let Some(response) = stream.response else {
        return;
    };
    let events: Vec<Value> = stdout
        .lines()
        .filter_map(|line| serde_json::from_str(line).ok())
        .collect();
    let has_event = |event_type: &str| events.iter().any(|event| event["type"] == event_type);
    let is_error_result = |event: &Value| event["type"] == "result" && event["is_error"] != false;
    let has_succeeded = match provider {
        Provider::Codex => has_event("turn.completed") && !has_event("turn.failed"),
        Provider::Claude => has_event("result") && !events.iter().any(is_error_result),
    };
    assert!(
        stream.has_terminal_event && has_succeeded && !response.trim().is_empty(),
        "{response:?} was accepted as a response"
    );
}
