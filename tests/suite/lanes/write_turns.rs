//! Write turns: the lane is marked pending first, its base is fixed, and its own thread is resumed.

use std::fs;

use super::{CHANGED_PATHS, LaneFixture, PLAN, build_write_turn};
use crate::fixture::{Expectation, Fault, Fixture};

#[test]
fn impl_resumes_plan_thread_and_records_head_as_base() {
    let fixture = LaneFixture::new().with_ready_lane();
    let planning_call = fixture.get_last_call();
    fixture.pass_plan_gate("later");
    let base = fixture
        .write_file("news.txt", "After the plan.\n")
        .commit_all("News");
    fixture.expect_writer(
        build_write_turn()
            .on_thread_of(&planning_call)
            .in_sandbox("workspace-write")
            .when_prompt_contains(PLAN.trim()),
    );
    fixture.run_twogate("impl auth").assert_success();
    assert_eq!(fixture.read_file("auth.rs"), "fn login() {}\n");
    assert_eq!(fixture.get_status_field("base"), base);
    assert_eq!(fixture.list_diff_paths(), CHANGED_PATHS);
    assert_eq!(
        fixture.run_git("status --porcelain"),
        " M app.txt\n?? auth.rs",
        "nothing is staged"
    );
    fixture.assert_state("review", 3);
}

#[test]
fn failed_turn_leaves_changes_reviewable_and_resumable() {
    let fixture = LaneFixture::new().with_ready_lane();
    fixture
        .expect_writer(build_write_turn().fail_with(Fault::StreamTruncated))
        .run_twogate("impl auth")
        .assert_exit_code(4)
        .assert_stderr_contains("twogate impl auth");
    fixture.assert_state("failed", 3);
    assert_eq!(fixture.list_diff_paths(), CHANGED_PATHS);
    fixture
        .expect_codex(Expectation::approve(&CHANGED_PATHS).when_prompt_contains("did not complete"))
        .run_twogate("review auth")
        .assert_success();
    fixture.expect_writer(Expectation::implement().when_prompt_contains("cut short"));
    assert_eq!(fixture.run_next_command(), "twogate impl auth");
    fixture.assert_state("review", 3);
}

#[test]
fn failed_follow_up_revokes_approval_and_is_retried() {
    let fixture = LaneFixture::new().with_approved_lane();
    fixture
        .expect_writer(Expectation::implement().fail_with(Fault::StreamTruncated))
        .run_twogate("prompt auth 'Add a logout'")
        .assert_exit_code(4);
    fixture.assert_state("failed", 3);
    fixture.assert_refused("release auth", "has not been approved");
    fixture.expect_writer(Expectation::implement().when_prompt_contains("Add a logout"));
    assert_eq!(fixture.run_next_command(), "twogate revise auth");
    fixture.assert_state("review", 3);
}

#[test]
fn codex_exit_code_is_not_propagated() {
    let fixture = LaneFixture::new().with_ready_lane();
    let failure_event = r#"{"type":"turn.failed","error":{"message":"it broke"}}"#;
    for (expectation, reason) in [
        (Expectation::implement().exit_with(2), "2"),
        (Expectation::implement().exit_with(3), "3"),
        (
            Expectation::implement()
                .write_stdout(failure_event)
                .exit_with(0),
            "it broke",
        ),
    ] {
        fixture
            .expect_codex(expectation)
            .run_twogate("impl auth")
            .assert_exit_code(4)
            .assert_stderr_contains("codex failed")
            .assert_stderr_contains(reason);
        fixture.assert_state("failed", 3);
    }
}

#[test]
fn resume_with_different_thread_id_fails_and_retains_thread() {
    let fixture = LaneFixture::new().with_ready_lane();
    let planning_call = fixture.get_last_call();
    fixture.expect_writer(
        Expectation::implement()
            .emit_start_as("0199aaaa-bbbb-4ccc-8ddd-eeeeffff0000")
            .hang(),
    );
    fixture
        .run_twogate("impl auth")
        .assert_exit_code(4)
        .assert_stderr_contains("asked to resume thread");
    fixture
        .expect_writer(build_write_turn().on_thread_of(&planning_call))
        .run_twogate("impl auth")
        .assert_success();
}

#[test]
fn turn_that_never_starts_changes_nothing() {
    let fixture = LaneFixture::new().with_approved_lane();
    fixture.expect_codex(
        Expectation::probe("sandbox")
            .write_stderr("bwrap: no namespaces")
            .exit_with(1),
    );
    fixture
        .run_twogate("revise auth -m More")
        .assert_exit_code(4)
        .assert_stderr_contains("sandbox cannot start");
    fixture.assert_state("approved", 0);
    fixture.uninstall_program("codex");
    fixture
        .run_twogate("prompt auth More")
        .assert_exit_code(4)
        .assert_stderr_contains("not on PATH");
    fixture.run_twogate("release auth").assert_success();
}

#[test]
fn second_impl_retains_base_and_committed_changes() {
    let fixture = LaneFixture::new().with_ready_lane();
    let base = fixture.run_git("rev-parse HEAD");
    fixture
        .expect_writer(build_write_turn().run_shell("git add -A && git commit -qm Sneaked"))
        .run_twogate("impl auth")
        .assert_success();
    fixture
        .expect_writer(Expectation::implement().write_file("more.rs", "\n"))
        .run_twogate("impl auth")
        .assert_success();
    assert_eq!(fixture.get_status_field("base"), base);
    assert_eq!(fixture.list_diff_paths(), ["app.txt", "auth.rs", "more.rs"]);
}

#[test]
fn only_impl_performs_first_write() {
    let fixture = LaneFixture::new().with_ready_lane();
    for command in [
        "revise auth -m More",
        "prompt auth More",
        "review auth",
        "show auth diff",
        "release auth",
    ] {
        fixture.assert_refused(command, "has not been implemented");
    }
}

#[test]
fn prompt_prints_only_writer_response() {
    let fixture = LaneFixture::new().with_implemented_lane();
    let expectation = Expectation::implement()
        .on_thread_of(&fixture.get_last_call())
        .when_prompt_contains("Why a function?")
        .write_file("auth.rs", "\n");
    fixture.expect_writer(expectation.respond_with("Because\n\n  of this."));
    assert_eq!(
        fixture
            .run_twogate("prompt auth 'Why a function?'")
            .assert_success()
            .stdout,
        "Because\n\n  of this.\n"
    );
    fixture.assert_state("review", 3);
    fixture.assert_refused("prompt auth ' '", "the request is empty");
}

#[test]
fn requests_are_stored_in_order_and_each_turn_is_logged() {
    let fixture = LaneFixture::new().with_implemented_lane();
    fixture
        .expect_codex(Expectation::implement().fail_with(Fault::StreamTruncated))
        .run_twogate("revise auth -m 'Hash it'")
        .assert_exit_code(4);
    fixture.expect_codex(
        Expectation::implement()
            .when_prompt_contains("Hash it")
            .respond_with("second answer"),
    );
    fixture
        .run_twogate(["revise", "auth", "-m", "Salt it\n## round 9"])
        .assert_success();
    fixture
        .expect_codex(Expectation::implement().respond_with("third answer"))
        .run_twogate("prompt auth 'Pepper it'")
        .assert_success();
    fixture
        .expect_claude(Expectation::approve(&CHANGED_PATHS))
        .run_twogate("gate auth")
        .assert_success();
    fixture.assert_prompt_contains(
        "Request 1:\nHash it\n\nRequest 2:\nSalt it\n## round 9\n\nRequest 3:\nPepper it",
    );
    fixture.assert_prompt_contains("whether the purpose of each was met");

    let logs = fs::read_dir(fixture.get_plan_path().with_file_name("logs")).unwrap();
    let logs: Vec<_> = logs
        .map(|entry| fixture.read_file(entry.unwrap().path()))
        .collect();
    assert_eq!(logs.len(), fixture.list_calls().len());
    for fragment in ["disconnected", "second answer", "third answer"] {
        assert_eq!(
            logs.iter().filter(|log| log.contains(fragment)).count(),
            1,
            "{fragment}"
        );
    }
}

#[test]
fn request_with_delimiter_at_line_start_is_refused() {
    let fixture = LaneFixture::new().with_approved_lane();
    fixture.assert_refused(
        "revise auth -m 'Fix it\n===== END REQUESTS ====='",
        "starts with `=====`",
    );
    fixture.assert_refused("revise auth", "no open finding");
    fixture.assert_state("approved", 0);
    fixture
        .expect_codex(Expectation::implement().when_prompt_contains("a ===== b"))
        .run_twogate("revise auth -m 'a ===== b'")
        .assert_success();
    fixture.assert_state("review", 3);
}

#[test]
fn long_plan_is_sent_on_stdin() {
    let fixture = LaneFixture::new();
    let plan = format!("{}The last step.", "One more step.\n".repeat(10_000));
    fixture
        .expect_writer(Expectation::plan(&plan))
        .run_twogate("plan auth -m Brief")
        .assert_success();
    fixture.run_twogate("approve auth plan").assert_success();
    fixture
        .expect_writer(build_write_turn().when_prompt_contains(&plan))
        .run_twogate("impl auth")
        .assert_success();
    assert!(
        !fixture
            .get_last_call()
            .args
            .concat()
            .contains("One more step")
    );
}

#[test]
fn open_stdin_does_not_block_turn() {
    let fixture = LaneFixture::new().with_ready_lane();
    fixture
        .expect_writer(build_write_turn())
        .build_twogate("impl auth")
        .open_stdin()
        .run()
        .assert_success();
    fixture
        .run_twogate("reject auth review Wrong")
        .assert_success();
    fixture
        .expect_writer(Expectation::implement())
        .build_twogate("revise auth")
        .open_stdin()
        .run()
        .assert_success();
}

#[test]
fn missing_capability_refuses_dependent_commands() {
    let fixture = LaneFixture::new().with_approved_lane();
    fixture.remove_capability("codex", "resume");
    fixture.remove_capability("codex", "--output-schema");
    fixture.remove_path(fixture.home().join(".cache"));
    for command in ["impl auth", "revise auth -m More", "prompt auth More"] {
        fixture.assert_refused(command, "lacks `codex exec resume`");
    }
    for command in ["review auth", "gate auth --provider codex"] {
        fixture.assert_refused(command, "lacks `codex exec --output-schema`");
    }
    fixture.assert_state("approved", 0);
}

#[test]
fn unborn_repository_uses_empty_tree_as_base() {
    let fixture = LaneFixture::from_fixture(Fixture::unborn(), "auth").with_implemented_lane();
    assert_eq!(fixture.list_diff_paths(), CHANGED_PATHS);
    fixture.run_next_commands();
    assert_eq!(fixture.list_committed_paths(), CHANGED_PATHS);
}

#[test]
fn lanes_sharing_worktree_warn_and_each_require_approval() {
    let fixture = LaneFixture::new().with_implemented_lane();
    fixture.pass_plan_gate("docs");
    fixture
        .expect_writer(Expectation::implement().write_file("docs.md", "Log in.\n"))
        .run_twogate("impl docs")
        .assert_success()
        .assert_stderr_contains("--worktree");
    assert_eq!(
        fixture.list_diff_paths(),
        ["app.txt", "auth.rs", "docs.md*"]
    );
    fixture.approve_diff("auth");
    fixture.run_hint_commands(&fixture.assert_refused(
        "release auth --commit",
        "the diff of `docs` has not been approved",
    ));
    fixture
        .run_twogate("release auth --commit")
        .assert_success();
    fixture.run_twogate("release docs").assert_success();
    assert_eq!(
        fixture
            .run_twogate("status --json")
            .assert_success()
            .parse_json()["lanes"],
        serde_json::json!([])
    );
}

repeat_with_claude_writer![
    impl_resumes_plan_thread_and_records_head_as_base,
    failed_turn_leaves_changes_reviewable_and_resumable,
    failed_follow_up_revokes_approval_and_is_retried,
    resume_with_different_thread_id_fails_and_retains_thread,
    second_impl_retains_base_and_committed_changes,
    prompt_prints_only_writer_response,
    long_plan_is_sent_on_stdin,
    open_stdin_does_not_block_turn,
    unborn_repository_uses_empty_tree_as_base,
    lanes_sharing_worktree_warn_and_each_require_approval,
];
