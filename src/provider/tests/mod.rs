//! Tests of the stream decoders.

mod classification;

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use jiff::ZonedDateTime;
use serde_json::{Value, json};

use super::api::{describe_action, get_spec};
use super::registry::get_backend;
use super::stream::{DecodeFailure, Stream};
use crate::model::FailureKind::{Failed, ModelChanged, NoAnswer, Policy, Sandbox};
use crate::model::Provider::{self, Claude, Codex};
use crate::model::{FailureKind, Usage};
use crate::sys::process::{ProcessOutput, Termination};

/// Returns 12:00 UTC on 1 March 2030, at the offset -05:00.
fn get_test_time() -> ZonedDateTime {
    "2030-03-01T07:00:00-05:00[-05:00]".parse().unwrap()
}

/// A string in `events` is decoded as a raw line.
fn decode_events(provider: Provider, events: &[Value]) -> Stream {
    let mut stream = Stream::new(get_backend(provider).create_decoder());
    for event in events {
        let line = event
            .as_str()
            .map_or_else(|| event.to_string(), str::to_owned);
        stream.decode_line(&line);
    }
    stream
}

fn decode_response(
    provider: Provider,
    events: &[Value],
    exit_code: i32,
) -> Result<String, DecodeFailure> {
    let status = ExitStatus::from_raw(exit_code << 8);
    let output = ProcessOutput::from_termination(Termination::Exited(status));
    decode_events(provider, events).finish(&output, get_test_time)
}

fn decode_failure_kind(provider: Provider, events: &[Value]) -> FailureKind {
    decode_response(provider, events, 0).unwrap_err().kind
}

fn build_message(text: &str, phase: Option<&str>) -> Value {
    let item = json!({"type": "agent_message", "text": text, "phase": phase});
    json!({"type": "item.completed", "item": item})
}

fn build_execution(event_type: &str, exit_code: i32, output: &str) -> Value {
    let item = json!({
        "type": "command_execution",
        "command": "/bin/bash -lc 'git diff'",
        "exit_code": exit_code,
        "aggregated_output": output,
    });
    json!({"type": event_type, "item": item})
}

fn build_turn_completed() -> Value {
    json!({"type": "turn.completed"})
}

fn build_turn_failed(message: &str) -> Value {
    json!({"type": "turn.failed", "error": {"message": message}})
}

/// Returns Claude's successful `result` event, with the members of `overrides`.
fn build_result(overrides: Value) -> Value {
    let mut event = json!({
        "type": "result",
        "subtype": "success",
        "is_error": false,
        "structured_output": {"a": 1},
    });
    let Value::Object(overrides) = overrides else {
        panic!("`overrides` must be an object")
    };
    event.as_object_mut().unwrap().extend(overrides);
    event
}

#[test]
fn decode_ignores_unknown_lines_and_retries() {
    let retry = json!({"type": "error", "message": "Reconnecting... 1/5 (usage limit)"});
    let events = [
        "plain".into(),
        json!({"type": "new.kind"}),
        build_message("cut", None),
        retry,
        build_message("all", None),
        "{".into(),
        build_turn_completed(),
    ];
    assert_eq!(decode_response(Codex, &events, 0).unwrap(), "all");
}

#[test]
fn decode_accepts_only_final_message_as_response() {
    let retry = json!({"type": "error", "message": "Reconnecting... 1/5"});
    let truncated_line = r#"{"type":"item.completed","item":{"type":"agent_message","text":"no"#;
    for events in [
        vec![build_turn_completed()],
        vec![build_message(" \u{1b}[0m\n", None), build_turn_completed()],
        vec![
            build_message("{}", Some("commentary")),
            build_turn_completed(),
        ],
        vec![
            build_message("{}", None),
            build_execution("item.started", 0, ""),
            build_turn_completed(),
        ],
        vec![
            build_message("{}", Some("final_answer")),
            retry,
            build_turn_completed(),
        ],
        vec![
            build_message("{}", None),
            truncated_line.into(),
            build_turn_completed(),
        ],
        vec![build_message("{}", Some("final_answer"))],
    ] {
        assert_eq!(decode_failure_kind(Codex, &events), NoAnswer, "{events:?}");
    }
    let events = [
        build_message("yes", Some("final_answer")),
        build_message("bye", Some("commentary")),
        build_turn_completed(),
    ];
    assert_eq!(decode_response(Codex, &events, 0).unwrap(), "yes");
}

#[test]
fn finish_requires_success_event_and_zero_exit_code() {
    assert_eq!(
        decode_failure_kind(
            Codex,
            &[
                build_message("{}", None),
                build_turn_failed("boom"),
                build_turn_completed()
            ]
        ),
        Failed
    );
    assert_eq!(
        decode_response(
            Codex,
            &[build_message("{}", None), build_turn_completed()],
            1
        )
        .unwrap_err()
        .kind,
        Failed
    );
    assert_eq!(
        decode_response(Claude, &[build_result(json!({}))], 1)
            .unwrap_err()
            .kind,
        Failed
    );
    assert_eq!(
        decode_failure_kind(Claude, &[build_result(json!({"is_error": true}))]),
        Failed
    );
    assert_eq!(
        decode_failure_kind(Claude, &[build_result(json!({"is_error": null}))]),
        Failed
    );
    assert_eq!(
        decode_failure_kind(Claude, &[build_result(json!({"structured_output": null}))]),
        NoAnswer
    );
    assert_eq!(
        decode_response(Claude, &[build_result(json!({}))], 0).unwrap(),
        r#"{"a":1}"#
    );
}

#[test]
fn finish_fails_if_sandbox_error_and_no_command_succeeded() {
    let denied = build_execution(
        "item.completed",
        1,
        "bwrap: No permissions to create new namespace\n",
    );
    assert_eq!(
        decode_failure_kind(
            Codex,
            &[
                denied.clone(),
                build_message("fine", None),
                build_turn_completed()
            ]
        ),
        Sandbox
    );
    assert!(
        decode_response(
            Codex,
            &[
                build_execution("item.completed", 0, ""),
                denied,
                build_message("fine", None),
                build_turn_completed()
            ],
            0
        )
        .is_ok()
    );
    assert!(
        decode_response(
            Codex,
            &[
                build_execution("item.completed", 1, "no match"),
                build_message("fine", None),
                build_turn_completed()
            ],
            0
        )
        .is_ok()
    );
}

#[test]
fn decode_detects_model_change_with_or_without_event() {
    let init = json!({"type": "system", "subtype": "init", "model": "big[1m]"});
    for subtype in ["model_fallback", "model_refusal_fallback"] {
        assert_eq!(
            decode_failure_kind(
                Claude,
                &[
                    json!({"type": "system", "subtype": subtype}),
                    build_result(json!({}))
                ]
            ),
            ModelChanged
        );
    }
    assert_eq!(
        decode_failure_kind(
            Claude,
            &[
                init.clone(),
                build_result(json!({"modelUsage": {"older": {}}}))
            ]
        ),
        ModelChanged
    );
    assert!(
        decode_response(
            Claude,
            &[
                init,
                build_result(json!({"modelUsage": {"helper": {}, "big": {}}}))
            ],
            0
        )
        .is_ok()
    );
}

#[test]
fn decode_finds_thread_id_in_renamed_or_nested_start_event() {
    for start in [
        json!({"type": "thread.started", "thread_id": "T"}),
        json!({"type": "session.created", "session": {"id": "T"}}),
        json!({"id": "0", "msg": {"type": "session_configured", "session_id": "T"}}),
    ] {
        let unrelated_event = json!({
            "type": "item.completed",
            "item": {"type": "collab_tool_call", "thread_id": "U"},
        });
        let later_start = json!({"type": "thread.started", "thread_id": "V"});
        assert_eq!(
            decode_events(
                Codex,
                &["noise".into(), unrelated_event, start, later_start]
            )
            .state
            .thread
            .as_deref(),
            Some("T")
        );
    }
}

#[test]
fn decode_includes_cached_tokens_and_treats_missing_usage_as_unknown() {
    let usage = json!({
        "input_tokens": 5,
        "cache_read_input_tokens": 70,
        "cache_creation_input_tokens": 25,
        "output_tokens": 9,
    });
    assert_eq!(
        decode_events(Claude, &[build_result(json!({"usage": usage}))])
            .state
            .usage,
        Some(Usage {
            input: 100,
            cached: 70,
            output: 9
        })
    );
    assert_eq!(
        decode_events(Codex, &[build_turn_completed()]).state.usage,
        None
    );
    let zero_usage = json!({"input_tokens": 0, "output_tokens": 0});
    assert_eq!(
        decode_events(
            Codex,
            &[json!({"type": "turn.completed", "usage": zero_usage})]
        )
        .state
        .usage,
        None
    );
    assert_eq!(
        decode_events(Claude, &[build_result(json!({"usage": zero_usage}))])
            .state
            .usage,
        None
    );
}

#[test]
fn decode_fails_if_permission_profile_is_replaced() {
    let message =
        "Configured value for `permission_profile` is disallowed by requirements; falling back";
    let warning = json!({"type": "item.completed", "item": {"type": "error", "message": message}});
    assert_eq!(
        decode_failure_kind(
            Codex,
            &[warning, build_message("{}", None), build_turn_completed()]
        ),
        Policy
    );
}

#[test]
fn describe_action_returns_one_line_without_control_codes() {
    assert_eq!(
        describe_action(Codex, &build_execution("item.started", 0, "").to_string()).unwrap(),
        "$ git diff"
    );
    assert_eq!(
        describe_action(Codex, &build_message("\u{1b}[2Jone\ntwo", None).to_string()).unwrap(),
        "one two"
    );
    let block = json!({"name": "Read", "input": {"file_path": "a.rs"}});
    let read_event = json!({"type": "assistant", "message": {"content": [block]}});
    assert_eq!(
        describe_action(Claude, &read_event.to_string()).unwrap(),
        "reading a.rs"
    );
}

#[test]
fn get_backend_returns_spec_of_requested_provider() {
    for provider in [Codex, Claude] {
        assert_eq!(get_spec(provider).provider, provider);
        assert_eq!(get_spec(provider).program, provider.name());
    }
}
