//! `--no-plan`: the brief is the plan.

use super::{CHANGED_PATHS, LaneFixture, build_write_turn};
use crate::fixture::{Expectation, Fault};

const RUN: &str = "run auth -m 'Fix the typo' --no-plan";

#[test]
fn run_costs_one_writing_turn_and_one_review() {
    let fixture = LaneFixture::on_feature_branch();
    fixture
        .expect_codex(build_write_turn().when_prompt_contains("Fix the typo"))
        .expect_claude(Expectation::approve(&CHANGED_PATHS).when_prompt_contains("Fix the typo"));
    fixture.run_twogate(RUN).assert_success();
    fixture
        .run_twogate("release auth --commit")
        .assert_success();
    fixture.run_twogate(RUN).assert_success();
    assert_eq!(fixture.list_called_programs(), ["codex", "claude"]);
    assert_eq!(fixture.get_status()["plan_approved_by"][0], "person");
    assert_eq!(fixture.run_git("log -1 --format=%B"), "Fix the typo");
    fixture
        .run_twogate("audit origin/main..HEAD")
        .assert_success()
        .assert_stdout_contains("written by codex, approved by claude");
}

#[test]
fn failed_first_turn_continues_on_its_thread_without_flag() {
    let fixture = LaneFixture::new();
    fixture.set_env("CL_MAX_RETRIES", "0");
    fixture.expect_codex(Expectation::implement().fail_with(Fault::StreamTruncated));
    fixture.run_twogate(RUN).assert_exit_code(4);
    fixture.expect_codex(build_write_turn().on_thread_of(&fixture.get_last_call()));
    fixture
        .run_twogate("wave auth")
        .assert_exit_code(3)
        .assert_stdout_contains("+fn login");
}

#[test]
fn edited_brief_needs_approval_and_no_ready_line() {
    let fixture = LaneFixture::new();
    fixture.expect_codex(build_write_turn());
    fixture
        .run_twogate("wave auth -m 'Fix the typo' --no-plan")
        .assert_exit_code(3);
    fixture.write_file(fixture.get_plan_path(), "Fix both typos\n");
    fixture
        .run_twogate("wave auth -m 'Fix the typo' --no-plan")
        .assert_exit_code(3);
    assert_eq!(
        fixture.get_status_field("detail"),
        "the plan changed after it was approved"
    );
    assert_eq!(
        fixture.read_file(fixture.get_plan_path()),
        "Fix both typos\n"
    );
}

#[test]
fn no_plan_does_not_skip_gate_1_of_generated_plan() {
    let fixture = LaneFixture::new().with_planned_lane();
    fixture
        .run_twogate("wave auth --no-plan")
        .assert_exit_code(3)
        .assert_stderr_contains("`--no-plan` has no effect");
    assert_eq!(fixture.get_status_field("state"), "plan-review");
}

#[test]
fn lost_thread_is_replaced_and_new_thread_gets_brief() {
    let fixture = LaneFixture::new();
    fixture.expect_codex(build_write_turn());
    fixture
        .run_twogate("wave auth -m 'Fix the typo' --no-plan")
        .assert_exit_code(3);
    let lost_thread = fixture.get_last_call().thread;
    fixture
        .run_twogate("reject auth review No")
        .assert_success();
    fixture.expect_codex(Expectation::implement().fail_with(Fault::ThreadLost));
    fixture.run_twogate("revise auth").assert_exit_code(4);
    fixture.expect_codex(Expectation::implement().when_prompt_contains("Fix the typo"));
    fixture.run_twogate("revise auth").assert_success();
    assert_ne!(fixture.get_last_call().thread, lost_thread);
}
