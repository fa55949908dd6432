//! Which commands wait for the writer lock, which refuse, and which preconditions are checked after
//! the wait.

use super::{CHANGED_PATHS, LaneFixture, PLAN, build_write_turn};
use crate::fixture::{ChildProcess, Expectation, Fault, Signal, wait_until};

/// Starts `impl` for the lane `other`, and waits until its provider reaches the pause `held`.
fn start_other_writer(fixture: &LaneFixture) -> ChildProcess {
    fixture.pass_plan_gate("other");
    fixture.expect_codex(
        Expectation::implement()
            .on_thread_of(&fixture.get_last_call())
            .pause_at("held"),
    );
    fixture.spawn_until_paused("impl other")
}

#[test]
fn own_writer_blocks_review_and_release() {
    let fixture = LaneFixture::new().with_ready_lane();
    fixture.expect_writer(build_write_turn().pause_at("held"));
    let writer = fixture.spawn_until_paused("impl auth");
    fixture.assert_state("running", 3);
    for command in [
        "show auth diff",
        "review auth",
        "gate auth",
        "approve auth review",
        "release auth",
    ] {
        fixture
            .assert_refused(command, "a writer is running")
            .assert_stderr_contains("twogate impl auth");
    }
    for command in ["plan auth -m Again", "abandon auth"] {
        fixture.assert_refused(command, "another command is working on `auth`");
    }
    fixture.resume_stub("held");
    writer.wait().assert_success();
    fixture.assert_refused("release auth", "has not been approved");
}

#[test]
fn other_lane_writer_blocks_gate_2_but_not_planning() {
    let fixture = LaneFixture::new().with_approved_lane();
    let writer = start_other_writer(&fixture);
    fixture.assert_refused("review auth", "a writer is running");
    let refusal = fixture.assert_refused("release auth", "twogate impl other");
    fixture
        .expect_codex(Expectation::plan(PLAN))
        .run_twogate("plan third -m Brief")
        .assert_success();
    fixture
        .expect_claude(Expectation::approve(&[]))
        .run_twogate("gate third")
        .assert_success();

    let waiter = fixture
        .build_command(
            "sh",
            ["-c", crate::fixture::lane::parse_hint_commands(&refusal)[0]],
        )
        .spawn();
    fixture.resume_stub("held");
    waiter.wait().assert_success();
    fixture.run_twogate("release auth").assert_success();
    writer.wait().assert_success();
}

#[test]
fn lock_timeout_changes_nothing() {
    let fixture = LaneFixture::new().with_approved_lane();
    let writer = start_other_writer(&fixture);
    fixture.set_env("CL_LOCK_TIMEOUT", "0");
    fixture.assert_refused(
        "revise auth -m More",
        "timed out after 0 s waiting for `twogate impl other`",
    );
    fixture.resume_stub("held");
    writer.wait().assert_success();
    fixture.assert_state("approved", 0);
}

#[test]
fn impl_refuses_plan_revoked_while_waiting_for_lock() {
    let edit_plan = |fixture: &LaneFixture| fixture.edit_plan();
    let reject_plan = |fixture: &LaneFixture| {
        fixture.run_twogate("reject auth plan No").assert_success();
    };
    let replace_plan = |fixture: &LaneFixture| {
        fixture
            .expect_codex(Expectation::plan("Tokens."))
            .run_twogate("plan auth -m Tokens")
            .assert_success();
    };
    for revoke_approval in [edit_plan, reject_plan, replace_plan] {
        let fixture = LaneFixture::new().with_ready_lane();
        let writer = start_other_writer(&fixture);
        let waiter = fixture.spawn_until_blocked("impl auth");
        revoke_approval(&fixture);
        let call_count = fixture.list_calls().len();
        fixture.resume_stub("held");
        waiter.wait().assert_refused("the plan of `auth`");
        writer.wait().assert_success();
        assert_eq!(fixture.list_calls().len(), call_count);
    }
}

#[test]
fn prompt_observes_lane_after_acquiring_lock() {
    let fixture = LaneFixture::new().with_ready_lane();
    fixture
        .expect_codex(build_write_turn().pause_at("held"))
        .expect_codex(
            Expectation::implement()
                .when_prompt_contains("Why?")
                .respond_with("Because."),
        );
    let writer = fixture.spawn_until_paused("impl auth");
    let waiter = fixture.spawn_until_blocked("prompt auth Why?");
    fixture.resume_stub("held");
    writer.wait().assert_success();
    waiter
        .wait()
        .assert_success()
        .assert_stdout_contains("Because.");
}

#[test]
fn queued_turn_failure_is_recorded_after_earlier_success() {
    let fixture = LaneFixture::new().with_ready_lane();
    fixture
        .expect_codex(build_write_turn().pause_at("held"))
        .expect_codex(
            Expectation::implement()
                .write_file("auth.rs", "fn lo")
                .fail_with(Fault::StreamTruncated),
        );
    let writer = fixture.spawn_until_paused("impl auth");
    let waiter = fixture.spawn_until_blocked("revise auth -m More");
    fixture.resume_stub("held");
    writer.wait().assert_success();
    waiter.wait().assert_exit_code(4);
    fixture.assert_state("failed", 3);
}

#[test]
fn writer_waits_for_review_and_invalidates_its_display() {
    let fixture = LaneFixture::new().with_implemented_lane();
    fixture
        .expect_codex(Expectation::approve(&CHANGED_PATHS).pause_at("held"))
        .expect_codex(Expectation::implement().write_file("auth.rs", "fn late() {}\n"));
    let review = fixture.spawn_until_paused("review auth");
    let waiter = fixture.spawn_until_blocked("prompt auth More");
    assert_eq!(fixture.read_file("auth.rs"), "fn login() {}\n");
    fixture.resume_stub("held");
    review.wait().assert_success();
    waiter.wait().assert_success();
    fixture.assert_refused("approve auth review", "shown");
}

#[test]
fn concurrent_waves_implement_plan_once() {
    let fixture = LaneFixture::new().with_ready_lane();
    fixture.expect_writer(build_write_turn().pause_at("held"));
    let first = fixture.spawn_until_paused("wave auth");
    let second = fixture.spawn_until_blocked("wave auth");
    fixture.resume_stub("held");
    first
        .wait()
        .assert_exit_code(3)
        .assert_stdout_contains("+fn login() {}");
    second
        .wait()
        .assert_exit_code(3)
        .assert_stdout_contains("+fn login() {}");
}

#[test]
fn lock_of_killed_command_is_held_until_provider_exits() {
    let fixture = LaneFixture::new().with_ready_lane();
    fixture.set_env("CL_LOCK_TIMEOUT", "0");
    fixture.expect_writer(build_write_turn().pause_at("held"));
    let mut writer = fixture.spawn_until_paused("impl auth");
    writer.send_signal(Signal::KILL);
    writer.wait();
    fixture.assert_state("interrupted", 3);
    fixture.assert_refused("impl auth", "timed out");
    for command in [
        "recover",
        "recover auth",
        "plan auth -m Again",
        "abandon auth",
    ] {
        fixture.assert_refused(command, "a writer is running");
    }

    fixture.resume_stub("held");
    wait_until("the orphan to exit", || {
        fixture.list_running_stubs().is_empty().then_some(())
    });
    fixture
        .expect_writer(Expectation::implement().when_prompt_contains("cut short"))
        .build_twogate("impl auth")
        .env("CL_LOCK_TIMEOUT", "60")
        .run()
        .assert_success();
    assert_eq!(fixture.list_diff_paths(), CHANGED_PATHS);
}

#[test]
fn pid_in_lock_file_does_not_hold_lock() {
    let fixture = LaneFixture::new().with_ready_lane();
    let mut unrelated_process = fixture.build_command("cat", "").open_stdin().spawn();
    let lock_owner = serde_json::json!({"lane": "auth", "tag": "0".repeat(64), "command": "impl", "pid": unrelated_process.pid()});
    for lock in ["writer.main", "lane.auth"] {
        fixture.write_file(format!(".git/twogate/locks/{lock}"), lock_owner.to_string());
    }
    fixture.assert_state("ready", 0);
    fixture
        .expect_codex(build_write_turn())
        .build_twogate("impl auth")
        .env("CL_LOCK_TIMEOUT", "0")
        .run()
        .assert_success();
    assert!(unrelated_process.is_running());
}

repeat_with_claude_writer![
    own_writer_blocks_review_and_release,
    concurrent_waves_implement_plan_once,
    lock_of_killed_command_is_held_until_provider_exits,
];
