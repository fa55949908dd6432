//! The JSON Lines events of `codex exec --json`.

use serde_json::{Value, json};

use crate::codex_config::{read_system_file, resolve_profile};
use crate::codex_rollout::{append_record, record_usage};
use crate::runtime::protocol::{Call, Fault, Step, TokenUsage};
use crate::runtime::stdio::{write_stderr, write_stdout};

const DEFAULT_MODEL: &str = "gpt-6.3-astra";
const NOT_LOGGED_IN: &str = "unexpected status 401 Unauthorized: Missing bearer authentication";
const USAGE_LIMIT: &str =
    "You’ve hit your usage limit. Upgrade to Pro or try again at Mar 7th, 2030 4:24 AM.";
const CONTEXT_OVERFLOW: &str = "Codex ran out of room in the model's context window. \
    Start a new thread or clear earlier history before retrying.";
const STREAM_TRUNCATED: &str =
    "stream disconnected before completion: stream closed before response.completed";

pub fn emit_start_events(call: &Call, reported_thread: &str) {
    write_stdout(&json!({"type": "thread.started", "thread_id": reported_thread}));
    let (profile, warning) = resolve_profile(&call.config);
    if let Some(warning) = warning {
        emit_warning(&warning);
    }
    let managed_config = read_system_file("managed_config.toml");
    let context = json!({
        "model": get_model(call),
        "effort": managed_config["model_reasoning_effort"].as_str().or(call.effort.as_deref()),
        "active_permission_profile": {"id": profile},
        "approval_policy": "never",
        "approvals_reviewer": "user",
    });
    append_record(get_thread(call), "turn_context", &context);
    write_stdout(&json!({"type": "turn.started"}));
}

pub fn emit_step_events(call: &Call, step: &Step) {
    let emit_file_change = |path, kind| {
        let change = json!({"path": call.cwd.join(path), "kind": kind});
        emit_tool_call(json!({"type": "file_change", "changes": [change]}));
    };
    match step {
        Step::Write(path, _) => emit_file_change(path, "update"),
        Step::Delete(path) => emit_file_change(path, "delete"),
        Step::Shell(script) => emit_tool_call(
            json!({"type": "command_execution", "command": script, "aggregated_output": ""}),
        ),
        Step::Compact => append_record(get_thread(call), "compacted", &json!({})),
        Step::RecordUsage(usage) => {
            record_usage(get_thread(call), *usage);
        }
        Step::Reroute(model) => emit_warning(&format!(
            "model rerouted: {} -> {model} (HighRiskCyberActivity)",
            get_model(call)
        )),
        _ => {}
    }
}

pub fn emit_final_events(
    call: &Call,
    response: Result<&str, &Fault>,
    usage: Option<TokenUsage>,
) -> u8 {
    let thread = get_thread(call);
    match response {
        Ok(text) => emit_message(text),
        Err(Fault::NoAnswer) => {}
        Err(Fault::Commentary(text)) => {
            let item = json!({"type": "agent_message", "text": text, "phase": "commentary"});
            emit_item("item.completed", item);
        }
        Err(Fault::Api(status, text)) => {
            return emit_failure(&format!("unexpected status {status}: {text}"));
        }
        Err(Fault::NotLoggedIn) => return emit_failure(NOT_LOGGED_IN),
        Err(Fault::UsageLimit) => return emit_failure(USAGE_LIMIT),
        Err(Fault::ContextOverflow) => return emit_failure(CONTEXT_OVERFLOW),
        Err(Fault::StreamTruncated) => {
            emit_message("partial");
            return emit_failure(STREAM_TRUNCATED);
        }
        Err(Fault::ThreadLost) => {
            write_stderr(&format!("Error: {}", format_missing_rollout(thread)));
            return 1;
        }
        Err(fault) => unreachable!("Codex does not fail with {fault:?}"),
    }
    let mut event = json!({"type": "turn.completed"});
    if let Some(usage) = usage {
        event["usage"] = record_usage(thread, usage);
    }
    write_stdout(&event);
    0
}

/// Prints the events of a failed turn, and returns the exit code.
pub fn emit_failure(message: &str) -> u8 {
    write_stdout(&json!({"type": "error", "message": message}));
    write_stdout(&json!({"type": "turn.failed", "error": {"message": message}}));
    1
}

pub fn get_thread(call: &Call) -> &str {
    call.thread.as_ref().expect("a turn has a thread")
}

pub fn format_missing_rollout(thread: &str) -> String {
    format!("thread/resume failed: no rollout found for thread id {thread}")
}

fn get_model(call: &Call) -> &str {
    call.model.as_deref().unwrap_or(DEFAULT_MODEL)
}

fn emit_tool_call(mut item: Value) {
    item["status"] = "in_progress".into();
    emit_item("item.started", item.clone());
    item["status"] = "completed".into();
    if item["type"] == "command_execution" {
        item["exit_code"] = 0.into();
    }
    emit_item("item.completed", item);
}

fn emit_message(text: &str) {
    emit_item(
        "item.completed",
        json!({"type": "agent_message", "text": text}),
    );
}

/// Codex reports a warning as an item of type `error`.
fn emit_warning(message: &str) {
    emit_item(
        "item.completed",
        json!({"type": "error", "message": message}),
    );
}

fn emit_item(event_type: &str, mut item: Value) {
    item["id"] = "item_0".into();
    write_stdout(&json!({"type": event_type, "item": item}));
}
