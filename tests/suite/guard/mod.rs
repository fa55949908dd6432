//! The publication guard, as a Claude Code hook and as a git `pre-push` hook.

mod adopted;
mod commits;
mod compound_commands;
mod corpus;
mod differential;
mod hook;
mod other_worktrees;
mod pre_push;
mod pushes;
mod self_approval;

use serde_json::json;

use crate::fixture::{CommandBuilder, Expectation, LaneFixture};

/// Creates a repository with a remote, in which the lane `auth` has an approved plan.
fn create_ready_lane() -> LaneFixture {
    let fixture = LaneFixture::named("auth");
    fixture.add_remote();
    pass_plan_gate(&fixture, "auth", ".");
    fixture
}

fn pass_plan_gate(fixture: &LaneFixture, lane: &str, directory: &str) {
    fixture.pass_plan_gate_in(directory, lane, "-m 'Add them'", "Add two files.");
}

/// Creates the lane `auth` with unreviewed changes to `a.txt` and `b.txt`.
fn create_implemented_lane() -> LaneFixture {
    let fixture = create_ready_lane();
    fixture.expect_codex(
        Expectation::implement()
            .write_file("a.txt", "lane a\n")
            .write_file("b.txt", "lane b\n"),
    );
    fixture.run_twogate("impl auth").assert_success();
    fixture
}

/// Creates the lane `auth` with both gates approved and nothing staged.
fn create_approved_lane() -> LaneFixture {
    let fixture = create_implemented_lane();
    fixture.approve_diff("auth");
    fixture
}

/// Builds the hook invocation with which Claude Code submits `command`.
fn build_hook(fixture: &LaneFixture, command: &str) -> CommandBuilder {
    let event = json!({"hook_event_name": "PreToolUse", "cwd": fixture.repo(), "tool_name": "Bash", "tool_input": {"command": command}});
    fixture
        .build_twogate("guard")
        .current_dir(fixture.root())
        .stdin(event.to_string())
}

/// Runs `hook`. Returns its decision and reason, or `None` if it allows the command.
#[track_caller]
fn run_hook(hook: CommandBuilder) -> Option<(String, String)> {
    let output = hook.run().assert_success();
    assert_eq!(output.stderr, "");
    if output.stdout.is_empty() {
        return None;
    }
    let hook_output = output.parse_json()["hookSpecificOutput"].take();
    assert_eq!(hook_output["hookEventName"], "PreToolUse");
    let get_field = |name: &str| hook_output[name].as_str().unwrap().to_owned();
    Some((
        get_field("permissionDecision"),
        get_field("permissionDecisionReason"),
    ))
}

#[track_caller]
fn assert_allowed(fixture: &LaneFixture, commands: &[&str]) {
    for command in commands {
        assert_eq!(run_hook(build_hook(fixture, command)), None, "{command}");
    }
}

/// Asserts that each of `commands` is denied with `reason`, and that the hint suggests neither
/// `abandon` nor `waive`.
#[track_caller]
fn assert_denied(fixture: &LaneFixture, reason: &str, commands: &[&str]) {
    for command in commands {
        let (decision, actual_reason) =
            run_hook(build_hook(fixture, command)).unwrap_or_else(|| panic!("allowed: {command}"));
        assert!(
            decision == "deny" && actual_reason.contains(reason),
            "{command}\n{decision}: {actual_reason}"
        );
        assert!(
            !actual_reason.contains("abandon") && !actual_reason.contains("waive"),
            "{actual_reason}"
        );
    }
}

/// Returns the redacted denial reason for `command`, for a snapshot.
#[track_caller]
fn get_denial_reason(fixture: &LaneFixture, command: &str) -> String {
    fixture.redact(
        &run_hook(build_hook(fixture, command))
            .expect("the hook should deny the command")
            .1,
    )
}
