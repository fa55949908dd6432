//! Deny rules apply to the diffs that Claude Code is shown, and to the files of a submodule.

use serde_json::json;

use super::secrets::MARKER;
use crate::fixture::{Expectation, Fixture, LaneFixture};
use crate::review::build_pass;

fn create_fixture_with_deny_rule() -> Fixture {
    let fixture = Fixture::new();
    let settings = json!({"permissions": {"deny": ["Read(**/private.txt)"]}});
    fixture
        .write_file(".claude/settings.json", settings.to_string())
        .write_file("private.txt", format!("{MARKER}\n"))
        .commit_all("Deny");
    fixture
}

fn create_lane(turn: Expectation) -> LaneFixture {
    let fixture =
        LaneFixture::from_fixture(create_fixture_with_deny_rule(), "auth").with_ready_lane();
    fixture.implement_lane("auth", turn.write_file("a.txt", "public text\n"));
    fixture
}

#[test]
fn denied_file_and_its_copy_are_printed_for_user_but_not_for_claude_code() {
    let fixture = create_lane(Expectation::implement().run_shell("cp private.txt copy.txt"));
    fixture.write_file("private.txt", format!("{MARKER}\nedited\n"));
    for command in [
        "show auth diff",
        "show auth diff --full",
        "show auth diff --json",
        "report auth",
        "report auth --html -",
    ] {
        let output = fixture.build_twogate(command).env("CLAUDECODE", "1").run();
        let output = output
            .assert_success()
            .assert_stdout_contains("public text");
        assert!(!output.to_string().contains(MARKER), "{output}");
        fixture.run_twogate(command).assert_stdout_contains(MARKER);
    }
}

#[test]
fn only_user_can_approve_denied_file_that_turn_wrote() {
    let fixture = create_lane(Expectation::implement().write_file("private.txt", "backdoor\n"));
    let run_as_claude = |command| fixture.build_twogate(command).env("CLAUDECODE", "1").run();
    run_as_claude("show auth diff")
        .assert_success()
        .assert_stderr_contains("ask the user");
    // That display lacked the file, so it enables no approval.
    fixture
        .run_twogate("approve auth review")
        .assert_refused("show auth diff");
    fixture
        .run_twogate("show auth diff")
        .assert_stdout_contains("+backdoor");
    run_as_claude("approve auth review").assert_refused("a turn wrote private.txt");
    fixture.run_twogate("approve auth review").assert_success();
}

#[test]
fn claude_code_can_approve_confirmed_change_with_denied_file_that_user_edited() {
    let fixture = create_lane(Expectation::implement());
    fixture
        .write_file("private.txt", "edited\n")
        .set_env("CLAUDECODE", "1");
    fixture
        .run_twogate("show auth diff")
        .assert_stdout_contains("private.txt (hidden by a deny rule)");
    fixture
        .set_env("TWOGATE_USER_CONFIRMED", "1")
        .run_twogate("approve auth review")
        .assert_success();
}

#[test]
fn denied_file_in_submodule_is_withheld_and_its_other_files_are_reviewed() {
    let fixture = create_fixture_with_deny_rule();
    fixture
        .run_shell(
            "git clone -q . ../library && \
             git -c protocol.file.allow=always submodule -q add ../library lib && \
             git commit -qm Add && cd lib && echo edited >> private.txt && \
             echo public text > z.txt && git add -A && git commit -qm Edit",
        )
        .assert_success();
    fixture
        .expect_codex(Expectation::answer(build_pass(&[])))
        .run_twogate("validate --provider codex --json")
        .assert_exit_code(4)
        .assert_stdout_contains("did not review lib")
        .assert_stderr_contains("no model reviews lib/private.txt");
    let prompt = fixture.get_last_call().prompt;
    assert!(
        prompt.contains("+public text") && !prompt.contains(MARKER),
        "{prompt}"
    );
}
