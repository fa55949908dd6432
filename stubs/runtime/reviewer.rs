//! Checks that a resumed review repeats the configuration of its thread's first call.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::protocol::{self, Call};
use super::rejection::{Rejection, ensure};

/// Records the configuration of a new thread, or compares that of a resumed one with the record.
pub fn check_reviewer_thread(state_dir: &Path, call: &Call) -> Result<(), Rejection> {
    let thread = call.thread.as_deref().expect("a turn has a thread");
    let path = state_dir.join(format!("reviewers/{thread}.json"));
    let actual = json!({
        "model": call.model,
        "effort": call.effort,
        "sandbox": call.sandbox,
        "schema": call.schema,
        "role": call.instructions,
    });
    if !is_resumed(call) {
        protocol::write_json(&path, &actual);
        return Ok(());
    }
    let expected: Value = fs::read(path)
        .ok()
        .and_then(|bytes| serde_json::from_slice(&bytes).ok())
        .ok_or_else(|| Rejection::new("a review must not use a lane's thread"))?;
    for (key, value) in expected.as_object().into_iter().flatten() {
        ensure(
            actual[key] == *value,
            &format!("a resumed review must repeat its {key}"),
        )?;
    }
    ensure(
        !call.prompt.contains("\n\n# The request\n\n"),
        "a resumed review must not repeat the role in its prompt",
    )
}

pub(super) fn is_resumed(call: &Call) -> bool {
    call.has_arg("resume") || call.has_arg("--resume")
}
