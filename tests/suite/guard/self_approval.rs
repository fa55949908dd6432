//! The confirmation that an agent's approval of an adopted change requires.

use serde_json::json;

use super::{assert_allowed, build_hook, create_implemented_lane, run_hook};
use crate::fixture::{CommandOutput, Expectation, LaneFixture};

fn assert_confirmation_required(fixture: &LaneFixture, commands: &[&str]) {
    for command in commands {
        let response = run_hook(build_hook(fixture, command));
        let (decision, reason) = response.unwrap_or_else(|| panic!("{command} was allowed"));
        assert_eq!(decision, "ask", "{command}");
        assert!(reason.contains("an adopted change"), "{command}: {reason}");
    }
}

fn create_adopted_lane() -> LaneFixture {
    let fixture = LaneFixture::named("auth");
    fixture
        .write_file("a.txt", "mine\n")
        .run_twogate("adopt auth -m 'Add a.txt'")
        .assert_success();
    fixture
}

#[test]
fn approval_of_adopted_diff_requires_user_confirmation() {
    let fixture = create_adopted_lane();
    assert_confirmation_required(
        &fixture,
        &[
            "twogate approve auth review",
            "twogate --json approve -- auth diff 'the plan'",
            "twogate show auth diff && env -u CLAUDECODE twogate approve auth review",
            "cd .. && cd repo && bash -c 'twogate approve auth review'",
            "cd \"$elsewhere\" && twogate approve auth review",
            "twogate approve $lane review",
            "twogate approve auth $gate",
            "echo auth review | xargs twogate approve",
        ],
    );
    assert_allowed(
        &fixture,
        &[
            "twogate gate auth",
            "twogate reject auth review 'do not approve'",
            "twogate approve auth plan",
            "twogate approve other review",
            "twogate approve --help",
        ],
    );
}

#[test]
fn approval_of_written_lane_is_allowed_unless_script_selects_another_state() {
    let fixture = create_implemented_lane();
    assert_allowed(
        &fixture,
        &[
            "twogate approve auth review",
            "twogate approve $lane review",
            "cd \"$(git rev-parse --show-toplevel)\" && twogate approve auth review",
        ],
    );
    assert_confirmation_required(
        &fixture,
        &[
            "twogate adopt mine && twogate show mine diff && twogate approve mine review",
            "TWOGATE_USER_CONFIRMED=1 twogate approve auth review",
            "echo x > a.txt; env -u CLAUDECODE twogate approve auth review",
            "CL_REPO=../other twogate approve auth review",
            "cd \"$elsewhere\" && twogate approve mine review",
        ],
    );
}

#[test]
fn monitor_tool_command_is_evaluated_like_bash_command() {
    let fixture = create_adopted_lane();
    for (input, expected) in [
        (
            json!({"command": "twogate approve auth review"}),
            Some("ask"),
        ),
        (
            json!({"command": "git add -A && git commit -m x"}),
            Some("deny"),
        ),
        (json!({"description": "No command"}), None),
    ] {
        let event = json!({"tool_name": "Monitor", "tool_input": input});
        let response = run_hook(fixture.build_twogate("guard").stdin(event.to_string()));
        assert_eq!(response.map(|response| response.0).as_deref(), expected);
    }
}

fn run_as_claude_code(fixture: &LaneFixture, script: &str) -> CommandOutput {
    fixture
        .build_command("sh", ["-c", script])
        .env("CLAUDECODE", "1")
        .run()
}

/// Asserts that Claude Code's approval is refused, unless the hook has asked the user.
fn assert_approval_requires_hook(fixture: &LaneFixture) {
    let approval = "twogate approve auth review";
    run_as_claude_code(fixture, "twogate show auth diff").assert_success();
    run_as_claude_code(fixture, approval).assert_refused("the user's confirmation");
    fixture.run_twogate("release auth").assert_exit_code(2);

    let mut output = build_hook(fixture, approval).run().parse_json();
    let output = output["hookSpecificOutput"].take();
    assert_eq!(output["permissionDecision"], "ask");
    let confirmed_command = output["updatedInput"]["command"].as_str().unwrap();
    run_as_claude_code(fixture, confirmed_command).assert_success();
    assert_eq!(fixture.get_status()["diff_approved_by"], json!(["host"]));
}

#[test]
fn host_approval_of_adopted_diff_is_refused_without_confirmation() {
    assert_approval_requires_hook(&create_adopted_lane());
}

#[test]
fn host_approval_of_edit_after_turn_is_refused_without_confirmation() {
    let fixture = create_implemented_lane();
    fixture.write_file("a.txt", "written by the host\n");
    assert_approval_requires_hook(&fixture);
}

#[test]
fn host_approval_of_edit_before_turn_is_refused_without_confirmation() {
    let fixture = LaneFixture::named("auth");
    fixture
        .write_file("README.md", "written by the host\n")
        .expect_codex(Expectation::implement().run_shell("echo turn >> README.md"));
    run_as_claude_code(&fixture, "twogate wave auth -m Brief --no-plan").assert_exit_code(3);
    assert_approval_requires_hook(&fixture);
}

#[test]
fn host_approves_diff_that_only_turns_wrote_without_confirmation() {
    let fixture = create_implemented_lane();
    let script = "twogate show auth diff && twogate approve auth review";
    run_as_claude_code(&fixture, script).assert_success();
}

#[test]
fn host_waiver_for_adopted_diff_is_refused_without_confirmation() {
    let fixture = create_adopted_lane();
    fixture
        .run_twogate("reject auth review 'Wrong value'")
        .assert_success();
    run_as_claude_code(&fixture, "twogate waive auth F1 Correct")
        .assert_refused("the user's confirmation");
    fixture
        .run_twogate("waive auth F1 Correct")
        .assert_success();
}
