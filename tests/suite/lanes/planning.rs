//! A plan and its thread ID are stored atomically.

use super::{CHANGED_PATHS, LaneFixture, PLAN, build_write_turn};
use crate::fixture::{Expectation, Fault, get_default_writer};

const OTHER_PLAN: &str = "# Tokens\n\nUse tokens instead.\n\nREADY: yes\n";

#[test]
fn plan_is_stored_and_printed_without_modifying_worktree() {
    let fixture = LaneFixture::new();
    fixture.expect_writer(
        Expectation::plan(PLAN)
            .when_prompt_contains("Add a login")
            .in_sandbox("read-only"),
    );
    fixture
        .run_twogate("plan auth -m 'Add a login'")
        .assert_success()
        .assert_stdout_contains(PLAN);
    assert_eq!(
        fixture.read_file(fixture.get_status_field("plan_path")),
        PLAN
    );
    assert_eq!(fixture.run_git("status --porcelain --ignored"), "");
    fixture.assert_state("plan-review", 0);
}

#[test]
fn thread_id_is_parsed_after_non_json_line_from_renamed_event() {
    // The stub reports its thread ID only in the usual event, so this event is sent first, with a
    // different ID.
    let id = "0199aaaa-bbbb-4ccc-8ddd-eeeeffff0000";
    let renamed_event = format!(r#"{{"type":"session.created","session":{{"id":"{id}"}}}}"#);
    let fixture = LaneFixture::new();
    fixture.expect_codex(
        Expectation::plan(PLAN)
            .write_stdout("warning: not JSON")
            .write_stdout(&renamed_event)
            .emit_start(),
    );
    fixture.run_twogate("plan auth -m Brief").assert_success();
    assert_eq!(
        fixture
            .replay_lane("auth")
            .plan
            .unwrap()
            .thread
            .unwrap()
            .as_str(),
        id
    );
}

/// Returns planning turns that must fail, each with a fragment of the expected error.
fn list_invalid_plan_turns(writer: &str) -> Vec<(Expectation, &'static str)> {
    let events_without_thread = if writer == "codex" {
        [
            r#"{"type":"item.completed","item":{"type":"agent_message","text":"Tokens.\nREADY: yes"}}"#,
            r#"{"type":"turn.completed"}"#,
        ]
    } else {
        [
            r#"{"type":"control_response","response":{"response":{"sources":[]}}}"#,
            r#"{"type":"result","subtype":"success","is_error":false,"result":"Tokens.\nREADY: yes"}"#,
        ]
    };
    let turn_without_thread = Expectation::plan(OTHER_PLAN)
        .write_stdout(events_without_thread[0])
        .write_stdout(events_without_thread[1])
        .exit_with(0)
        .emit_start();
    vec![
        (
            Expectation::plan(OTHER_PLAN).emit_start_as("--last"),
            "not a thread id",
        ),
        (turn_without_thread, "no thread id"),
        (
            Expectation::plan(OTHER_PLAN).fail_with(Fault::NoAnswer),
            "answer",
        ),
        (Expectation::plan(OTHER_PLAN).respond_with(" \n"), "answer"),
        (
            Expectation::plan(OTHER_PLAN).fail_with(Fault::StreamTruncated),
            if writer == "codex" {
                "disconnected"
            } else {
                "Connection closed"
            },
        ),
    ]
}

#[test]
fn failed_first_plan_stores_nothing_and_hint_retries() {
    for (expectation, reason) in list_invalid_plan_turns(get_default_writer()) {
        let fixture = LaneFixture::new();
        fixture
            .expect_writer(expectation)
            .run_twogate("plan auth -m 'Add a login'")
            .assert_exit_code(4)
            .assert_stderr_contains(reason)
            .assert_stderr_contains("twogate plan auth");
        assert_eq!(fixture.replay_lane("auth").plan, None);
        fixture.assert_refused("approve auth plan", "has no plan");
        fixture.expect_writer(
            Expectation::plan(PLAN)
                .when_prompt_contains("Add a login")
                .always(),
        );
        fixture.expect_writer(
            Expectation::replan(PLAN)
                .when_prompt_contains("Add a login")
                .always(),
        );
        assert_eq!(fixture.run_next_command(), "twogate plan auth");
        fixture.assert_state("plan-review", 0);
    }
}

#[test]
fn failed_new_plan_retains_previous_plan_and_thread() {
    let fixture = LaneFixture::new().with_ready_lane();
    let first_call = fixture.get_last_call();
    for (index, (expectation, reason)) in list_invalid_plan_turns(fixture.get_writer())
        .into_iter()
        .enumerate()
    {
        let output = fixture
            .expect_writer(expectation)
            .run_twogate(&format!("plan auth -m 'Use tokens, take {index}'"))
            .assert_exit_code(4)
            .assert_stderr_contains(reason);
        assert_eq!(output.stdout, "");
        assert_eq!(fixture.read_file(fixture.get_plan_path()), PLAN);
    }
    fixture
        .expect_writer(
            build_write_turn()
                .on_thread_of(&first_call)
                .when_prompt_contains(PLAN.trim()),
        )
        .run_twogate("impl auth")
        .assert_success();
}

#[test]
fn new_plan_revokes_both_approvals_and_retains_base_and_changes() {
    let fixture = LaneFixture::new().with_approved_lane();
    let base = fixture.get_status_field("base");
    fixture.commit_all("Work in progress");
    fixture
        .expect_writer(Expectation::plan(OTHER_PLAN).when_prompt_contains("auth.rs"))
        .run_twogate("plan auth -m 'Use tokens'")
        .assert_success();
    let second_call = fixture.get_last_call();
    fixture.assert_state("plan-review", 3);
    fixture.assert_refused("release auth", "the plan of `auth` has not been approved");

    fixture.run_twogate("approve auth plan").assert_success();
    fixture.assert_state("ready", 3);
    fixture.assert_refused("release auth", "the diff of `auth` has not been approved");
    assert_eq!(fixture.list_diff_paths(), CHANGED_PATHS);
    assert_eq!(fixture.get_status_field("base"), base);
    fixture
        .expect_writer(
            Expectation::implement()
                .on_thread_of(&second_call)
                .when_prompt_contains("Use tokens instead."),
        )
        .run_twogate("impl auth")
        .assert_success();
}

#[test]
fn new_plan_discards_earlier_change_requests() {
    let fixture = LaneFixture::new().with_implemented_lane();
    fixture
        .expect_codex(Expectation::implement())
        .run_twogate("revise auth -m 'Hash the password'")
        .assert_success();
    fixture
        .expect_codex(Expectation::plan(OTHER_PLAN))
        .run_twogate("plan auth -m 'Use tokens'")
        .assert_success();
    fixture.run_twogate("approve auth plan").assert_success();
    fixture
        .expect_claude(Expectation::approve(&CHANGED_PATHS))
        .run_twogate("gate auth")
        .assert_success();
    fixture.assert_prompt_excludes("Hash the password");
}

#[test]
fn revise_sends_notes_and_plan_edits_to_read_only_thread() {
    let fixture = LaneFixture::new().with_planned_lane();
    let first_call = fixture.get_last_call();
    fixture.assert_refused("revise auth", "no open finding");
    fixture.edit_plan();
    fixture.expect_writer(
        Expectation::replan(OTHER_PLAN)
            .on_thread_of(&first_call)
            .when_prompt_contains("Prefer tokens")
            .when_prompt_contains("drop the sessions table"),
    );
    fixture
        .run_twogate("revise auth -m 'Prefer tokens'")
        .assert_success()
        .assert_stdout_contains(OTHER_PLAN);
    assert_eq!(fixture.read_file(fixture.get_plan_path()), OTHER_PLAN);
    fixture.run_twogate("approve auth plan").assert_success();
}

#[test]
fn approving_plan_with_open_questions_warns() {
    let fixture = LaneFixture::new();
    fixture
        .expect_codex(Expectation::plan("Which hash?\n\nREADY: no"))
        .run_twogate("plan auth -m Brief")
        .assert_success();
    fixture
        .run_twogate("approve auth plan")
        .assert_success()
        .assert_stderr_contains("READY: yes");
}

#[test]
fn hint_replaces_lost_thread() {
    let fixture = LaneFixture::new().with_implemented_lane();
    let failure = fixture
        .expect_writer(Expectation::implement().fail_with(Fault::ThreadLost))
        .run_twogate("prompt auth 'Go on'")
        .assert_exit_code(4);
    fixture.expect_writer(Expectation::plan(PLAN).when_prompt_contains("Add a login"));
    fixture.run_hint_commands(&failure);
    fixture.expect_writer(Expectation::implement().on_thread_of(&fixture.get_last_call()));
    fixture.run_next_commands();
    assert_eq!(fixture.list_committed_paths(), CHANGED_PATHS);
}

#[test]
fn missing_writer_or_empty_brief_creates_no_lane() {
    let fixture = LaneFixture::new();
    fixture.assert_refused("plan auth -m ' '", "the brief is empty");
    fixture.assert_refused("plan auth", "there is no lane `auth`");
    fixture.uninstall_program(fixture.get_writer());
    fixture
        .run_twogate("plan auth -m Brief")
        .assert_exit_code(4)
        .assert_stderr_contains("not on PATH");
    assert!(!fixture.path_exists(".git/twogate"));
}

repeat_with_claude_writer![
    plan_is_stored_and_printed_without_modifying_worktree,
    failed_first_plan_stores_nothing_and_hint_retries,
    failed_new_plan_retains_previous_plan_and_thread,
    new_plan_revokes_both_approvals_and_retains_base_and_changes,
    revise_sends_notes_and_plan_edits_to_read_only_thread,
    hint_replaces_lost_thread,
    missing_writer_or_empty_brief_creates_no_lane,
];
