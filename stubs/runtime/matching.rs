//! Selects the expectation for a call.

use std::fs;
use std::path::Path;

use super::protocol::{self, Call, CallKind, Expectation};
use super::reviewer::is_resumed;

/// Consumes one use of the first expectation that matches `call`.
///
/// If none matches, the error describes the mismatch of each candidate.
pub fn take_expectation(state_dir: &Path, call: &Call) -> Result<Expectation, Vec<String>> {
    let queue_name = if call.kind.is_probe() {
        "probes"
    } else {
        "expectations"
    };
    let _lock = protocol::lock_expectations(state_dir);
    let candidates = protocol::read_json_files::<Expectation>(&state_dir.join(queue_name))
        .filter(|(_, expectation)| expectation.program == call.program);
    let mut mismatches = Vec::new();
    for (path, mut expectation) in candidates {
        if let Some(mismatch) = describe_mismatch(&expectation, call) {
            mismatches.push(format!(
                "\n  the {:?} expectation {mismatch}",
                expectation.kind
            ));
            continue;
        }
        expectation.remaining_calls = expectation.remaining_calls.map(|count| count - 1);
        match expectation.remaining_calls {
            Some(0) => fs::remove_file(path).expect("the state directory is writable"),
            Some(_) => protocol::write_json(&path, &expectation),
            None => {}
        }
        return Ok(expectation);
    }
    Err(mismatches)
}

fn describe_mismatch(expectation: &Expectation, call: &Call) -> Option<String> {
    // With a non-default sandbox, the arguments do not distinguish planning from writing.
    let is_resume = |kind: &CallKind| matches!(kind, CallKind::Replan | CallKind::Implement);
    let is_writable_plan = expectation.kind == CallKind::Plan && call.kind == CallKind::Implement;
    let is_kind_ambiguous = expectation.sandbox.is_some()
        && (is_writable_plan || (is_resume(&expectation.kind) && is_resume(&call.kind)));
    if expectation.kind != call.kind && !is_kind_ambiguous {
        return Some("is for another kind of turn".to_owned());
    }

    let default_sandbox = if expectation.kind == CallKind::Implement {
        "workspace-write"
    } else {
        "read-only"
    };
    let expected_sandbox = expectation.sandbox.as_deref().unwrap_or(default_sandbox);
    if !call.kind.is_probe()
        && call
            .sandbox
            .as_ref()
            .is_some_and(|actual| actual != expected_sandbox)
    {
        return Some(format!("requires the sandbox {expected_sandbox}"));
    }

    if let Some(expected_thread) = &expectation.thread
        && expectation.thread != call.thread
    {
        return Some(format!("requires the thread {expected_thread}"));
    }

    match expectation.is_resumed {
        Some(true) if !is_resumed(call) => return Some("requires a resumed thread".to_owned()),
        Some(false) if is_resumed(call) => return Some("requires a new thread".to_owned()),
        _ => {}
    }

    let missing_text = expectation
        .prompt_contains
        .iter()
        .find(|text| !call.prompt.contains(*text))?;
    Some(format!("requires {missing_text:?} in the prompt"))
}
