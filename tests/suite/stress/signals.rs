//! Every way of stopping a turn terminates its process tree, and the next command resumes the lane.

use super::{create_lane_after_steps, expect_successful_calls, run_until_landed};
use crate::fixture::{Expectation, LaneFixture, Signal, kill_process_by_id, wait_until};

/// Returns a turn that edits a file and forks two children that ignore SIGTERM, one in its own
/// session.
fn build_forking_turn() -> Expectation {
    Expectation::implement()
        .write_file("a", "half\n")
        .fork_child()
        .fork_setsid()
        .hang()
}

fn create_ready_fixture(expectation: Expectation) -> LaneFixture {
    let fixture = create_lane_after_steps(2);
    fixture.expect_codex(expectation);
    fixture
}

#[track_caller]
fn assert_terminated_and_resumable(fixture: &LaneFixture, expected_state: &str) {
    assert_eq!(
        fixture.list_running_stubs(),
        [0; 0],
        "a process outlived its turn"
    );
    assert!(
        fixture.replay_lane("x").get_open_turn().is_none(),
        "the end of the turn was not recorded"
    );
    assert_eq!(
        (
            fixture.get_status_field("state").as_str(),
            fixture.list_temp_files().len()
        ),
        (expected_state, 0)
    );
    fixture
        .run_twogate("release x")
        .assert_refused("has not been approved");
    fixture.expect_codex(
        Expectation::implement()
            .on_thread_of(&fixture.list_calls()[0])
            .write_file("a", "done\n"),
    );
    assert_eq!(run_until_landed(fixture)[0], "twogate impl x");
}

#[test]
fn ctrl_c_terminates_process_tree() {
    let fixture = create_ready_fixture(build_forking_turn());
    let mut child = fixture.spawn_twogate("impl x");
    fixture.wait_for_pause("hang");
    assert_eq!(fixture.list_running_stubs().len(), 3);
    child.send_ctrl_c();
    child.wait().assert_exit_code(130);
    assert_terminated_and_resumable(&fixture, "interrupted");
}

#[test]
fn sigterm_terminates_process_tree_even_if_provider_ignores_it() {
    let fixture = create_ready_fixture(build_forking_turn().ignore_sigterm());
    let mut child = fixture.spawn_twogate("impl x");
    fixture.wait_for_pause("hang");
    child.send_signal(Signal::TERM);
    child.wait().assert_exit_code(143);
    assert_terminated_and_resumable(&fixture, "interrupted");
}

#[test]
fn timeout_terminates_process_tree() {
    // On a loaded machine the timeout can expire before the turn reaches its pause, so retry with a
    // longer one.
    for timeout_seconds in [1, 4, 16, 64] {
        let fixture = create_ready_fixture(build_forking_turn());
        fixture
            .run_twogate(&format!("impl x --timeout {timeout_seconds}"))
            .assert_exit_code(4);
        if fixture.has_reached_pause("hang") {
            return assert_terminated_and_resumable(&fixture, "failed");
        }
        fixture.clear_expectations();
    }
    panic!("the turn never started");
}

#[test]
fn cancel_terminates_process_tree_of_detached_turn() {
    let fixture = create_ready_fixture(build_forking_turn());
    fixture.run_twogate("impl x --detach").assert_success();
    fixture.wait_for_pause("hang");
    fixture.run_twogate("cancel x").assert_success();
    fixture.run_twogate("wait x").assert_exit_code(143);
    assert_terminated_and_resumable(&fixture, "interrupted");
}

#[test]
fn completed_turn_leaves_no_child_processes() {
    let fixture = create_ready_fixture(
        Expectation::implement()
            .write_file("a", "done\n")
            .fork_child()
            .fork_setsid(),
    );
    fixture.run_twogate("impl x").assert_success();
    assert_eq!(fixture.list_running_stubs(), [0; 0]);
}

#[test]
fn new_writer_waits_for_orphaned_provider() {
    let fixture = create_ready_fixture(
        Expectation::implement()
            .pause_at("orphan")
            .write_file("b", "late\n"),
    );
    let mut child = fixture.spawn_twogate("impl x");
    fixture.wait_for_pause("orphan");
    child.send_signal(Signal::KILL);
    child.wait();
    assert_eq!(fixture.get_status_field("state"), "interrupted");
    fixture
        .run_twogate("recover")
        .assert_refused("a writer is running");
    fixture
        .build_twogate("impl x")
        .env("CL_LOCK_TIMEOUT", "0")
        .run()
        .assert_refused("timed out");

    expect_successful_calls(&fixture);
    let next_writer = fixture.spawn_twogate("impl x");
    next_writer.wait_for_output("waiting");
    assert_eq!(fixture.list_calls().len(), 2);
    fixture.resume_stub("orphan");
    next_writer.wait().assert_success();
    fixture
        .run_twogate("show x diff")
        .assert_success()
        .assert_stdout_contains("+late");
}

#[test]
fn show_terminates_children_of_killed_turn() {
    let fixture = create_ready_fixture(build_forking_turn());
    let mut child = fixture.spawn_twogate("impl x");
    let provider_pid = fixture.wait_for_pause("hang");
    child.send_signal(Signal::KILL);
    child.wait();
    kill_process_by_id(provider_pid);
    wait_until("the provider to exit", || {
        (fixture.list_running_stubs().len() == 2).then_some(())
    });
    // The provider releases the writer lock as it exits, possibly after it is last listed as running.
    let output = wait_until("the writer lock to be released", || {
        let output = fixture.run_twogate("show x diff");
        (!output.stderr.contains("a writer is running")).then_some(output)
    });
    output.assert_success().assert_stdout_contains("+half");
    assert_eq!(
        fixture.list_running_stubs(),
        [0; 0],
        "`show` left a child of the killed turn running"
    );
    expect_successful_calls(&fixture);
    run_until_landed(&fixture);
}
