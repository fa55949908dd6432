//! The session file that Codex keeps for each thread.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::codex_config::get_codex_home;
use crate::runtime::protocol::TokenUsage;

pub fn get_rollout_path(thread: &str) -> PathBuf {
    get_codex_home().join(format!(
        "sessions/2030/01/01/rollout-2030-01-01T00-00-00-{thread}.jsonl"
    ))
}

pub fn append_record(thread: &str, kind: &str, payload: &Value) {
    let path = get_rollout_path(thread);
    let line = format!("{}\n", json!({"type": kind, "payload": payload}));
    // An orphaned stub continues after twogate has removed a temporary `CODEX_HOME`.
    let file = fs::create_dir_all(path.parent().expect("a file has a parent directory"))
        .and_then(|()| OpenOptions::new().create(true).append(true).open(path));
    let _ = file.and_then(|mut file| file.write_all(line.as_bytes()));
}

/// Records the `usage` of one API response, and returns the thread's cumulative usage.
pub fn record_usage(thread: &str, usage: TokenUsage) -> Value {
    let rollout = fs::read_to_string(get_rollout_path(thread)).unwrap_or_default();
    let line = rollout
        .lines()
        .rfind(|line| line.contains("thread_token_usage"));
    let record: Value = line
        .and_then(|line| serde_json::from_str(line).ok())
        .unwrap_or_default();
    let get_previous = |key: &str| {
        record["payload"]["thread_token_usage"][key]
            .as_u64()
            .unwrap_or(0)
    };
    let total = json!({
        "input_tokens": get_previous("input_tokens") + usage.input,
        "cached_input_tokens": get_previous("cached_input_tokens") + usage.cached_input,
        "cache_write_input_tokens": 0,
        "output_tokens": get_previous("output_tokens") + usage.output,
        "reasoning_output_tokens": 0,
    });
    append_record(
        thread,
        "token_usage_record",
        &json!({"thread_token_usage": total}),
    );
    total
}
