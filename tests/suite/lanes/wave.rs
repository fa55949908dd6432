//! `wave` executes the next step, and stops at each gate with the material to review.

use super::{LaneFixture, PLAN, build_write_turn};
use crate::fixture::{Expectation, Fault};

#[test]
fn wave_stops_at_each_gate_and_records_display() {
    let fixture = LaneFixture::new();
    fixture
        .write_file("../brief.md", "Add a login\n")
        .expect_codex(Expectation::plan(PLAN));
    for _ in 0..2 {
        fixture
            .run_twogate("wave auth ../brief.md")
            .assert_exit_code(3)
            .assert_stdout_contains(PLAN);
    }
    fixture.run_twogate("approve auth plan").assert_success();
    fixture
        .expect_codex(build_write_turn())
        .run_twogate("wave auth ../brief.md")
        .assert_exit_code(3)
        .assert_stdout_contains("+fn login() {}");
    fixture
        .run_twogate("reject auth review 'No logout'")
        .assert_success();
    fixture.expect_codex(
        Expectation::implement()
            .when_prompt_contains("No logout")
            .write_file("auth.rs", "fn logout() {}\n"),
    );
    fixture
        .run_twogate("wave auth")
        .assert_exit_code(3)
        .assert_stdout_contains("+fn logout() {}")
        .assert_stdout_contains("No logout");
    fixture.run_twogate("approve auth review").assert_success();
    fixture.run_twogate("wave auth").assert_success();
    fixture.commit_all("Add a login");
    fixture
        .run_twogate("wave auth ../brief.md")
        .assert_success();
    fixture.assert_state("landed", 0);
}

#[test]
fn approve_refuses_plan_edited_after_wave_display() {
    let fixture = LaneFixture::new();
    fixture
        .expect_codex(Expectation::plan(PLAN))
        .run_twogate("wave auth -m Brief")
        .assert_exit_code(3);
    fixture.edit_plan();
    fixture.assert_refused("approve auth plan", "changed after it was shown");
    fixture
        .run_twogate("wave auth")
        .assert_exit_code(3)
        .assert_stdout_contains("drop the sessions table");
    fixture.run_twogate("approve auth plan").assert_success();
}

#[test]
fn wave_sends_rejection_note_and_new_brief_to_same_thread() {
    let fixture = LaneFixture::new().with_planned_lane();
    let planning_call = fixture.get_last_call();
    fixture
        .run_twogate("reject auth plan 'Too broad'")
        .assert_success();
    fixture.expect_codex(
        Expectation::replan("Narrower.")
            .on_thread_of(&planning_call)
            .when_prompt_contains("Too broad")
            .when_prompt_contains("Only for admins"),
    );
    for _ in 0..2 {
        fixture
            .run_twogate("wave auth -m 'Only for admins'")
            .assert_exit_code(3)
            .assert_stdout_contains("Narrower.");
    }
    fixture.run_twogate("approve auth plan").assert_success();
}

#[test]
fn wave_prints_no_plan_from_failed_turn() {
    let fixture = LaneFixture::new();
    let output = fixture
        .expect_codex(Expectation::plan(PLAN).fail_with(Fault::StreamTruncated))
        .run_twogate("wave auth -m Brief")
        .assert_exit_code(4);
    assert_eq!(output.stdout, "");
    fixture
        .expect_codex(Expectation::replan(PLAN).on_thread_of(&fixture.get_last_call()))
        .run_twogate("wave auth")
        .assert_exit_code(3)
        .assert_stdout_contains(PLAN);
}

#[test]
fn wave_implements_plan_changed_since_last_turn() {
    let fixture = LaneFixture::new().with_approved_lane();
    fixture.edit_plan();
    fixture
        .run_twogate("wave auth")
        .assert_exit_code(3)
        .assert_stdout_contains("drop the sessions table");
    fixture.run_twogate("approve auth plan").assert_success();
    fixture
        .expect_codex(Expectation::implement().when_prompt_contains("drop the sessions table"))
        .run_twogate("wave auth")
        .assert_exit_code(3)
        .assert_stdout_contains("auth.rs");
}

#[test]
fn wave_does_not_repeat_turn_without_changes() {
    let fixture = LaneFixture::new().with_ready_lane();
    fixture.expect_codex(Expectation::implement());
    for _ in 0..2 {
        fixture
            .run_twogate("wave auth")
            .assert_exit_code(3)
            .assert_stdout_contains("twogate impl auth");
    }
}
