//! When a later round resumes a reviewer's thread, and what it sends.

use serde_json::json;

use super::{
    PATHS, build_pass, build_resolution, build_shard_marker, build_text, create_lane, edit_line,
    for_shard, run_and_list_calls, write_sharded_change,
};
use crate::fixture::{Call, Expectation, Fault, Fixture, LaneFixture, Signal};

const GATE: &str = "gate auth --provider codex";

/// Returns a lane with the open finding F1 and a one-line fix, and the call that raised it.
fn create_fixed_lane() -> (LaneFixture, Call) {
    let fixture = create_lane();
    fixture.expect_codex(Expectation::revise(&PATHS, &["Wrong."]));
    let call = run_and_list_calls(&fixture, GATE, 1).remove(0);
    edit_line(&fixture, PATHS[0], "the fix");
    (fixture, call)
}

#[track_caller]
fn assert_whole_review_follows(fixture: &Fixture, first_call: &Call) {
    fixture.expect_codex(for_shard(build_resolution(&PATHS, &["F1"]), PATHS[2]));
    let call = run_and_list_calls(fixture, GATE, 0).pop().unwrap();
    assert_ne!(call.thread, first_call.thread);
    assert!(call.prompt.contains("Wrong."));
}

#[test]
fn one_line_fix_resumes_thread_with_small_prompt_and_own_usage() {
    let (fixture, first_call) = create_fixed_lane();
    let resolution = build_resolution(&PATHS[..1], &["F1"]).with_usage(7, 3, 2);
    fixture.expect_codex(resolution.on_thread_of(&first_call));
    let prompt = run_and_list_calls(&fixture, GATE, 0).remove(0).prompt;
    assert!(prompt.len() <= 3000, "{prompt}");
    assert!(prompt.contains("-a/one.txt line 50\n+the fix\n"));
    assert!(!prompt.contains(&build_shard_marker(PATHS[0])));
    let journal = fixture.read_file(".git/twogate/lanes/auth/journal.jsonl");
    assert!(journal.contains(r#"{"input":7,"cached":3,"output":2}"#));
}

#[test]
fn lost_thread_starts_whole_review_in_same_command() {
    let (fixture, first_call) = create_fixed_lane();
    let lost = Expectation::approve(&[]).fail_with(Fault::ThreadLost);
    fixture.expect_codex(lost.on_thread_of(&first_call));
    assert_whole_review_follows(&fixture, &first_call);
}

#[test]
fn compacted_thread_starts_whole_review_in_same_command() {
    let (fixture, first_call) = create_fixed_lane();
    let compacted = build_resolution(&PATHS, &["F1"]).compact_context();
    fixture.expect_codex(compacted.on_thread_of(&first_call));
    assert_whole_review_follows(&fixture, &first_call);
}

#[test]
fn thread_with_discarded_approval_is_not_resumed() {
    let (fixture, first_call) = create_fixed_lane();
    fixture
        .expect_codex(build_resolution(&PATHS[1..], &["F1"]).on_thread_of(&first_call))
        .run_twogate(GATE)
        .assert_exit_code(4)
        .assert_stderr_contains("did not review a/one.txt");
    assert_whole_review_follows(&fixture, &first_call);
}

#[test]
fn thread_of_stale_review_is_not_resumed() {
    let (fixture, first_call) = create_fixed_lane();
    fixture.expect_codex(build_resolution(&PATHS, &["F1"]).pause_at("review"));
    let child = fixture.spawn_twogate(GATE);
    fixture.wait_for_pause("review");
    edit_line(&fixture, PATHS[1], "a concurrent edit");
    fixture.resume_stub("review");
    child.wait().assert_exit_code(4);
    assert_whole_review_follows(&fixture, &first_call);
}

#[test]
fn thread_of_killed_call_is_not_resumed() {
    let (fixture, first_call) = create_fixed_lane();
    fixture.expect_codex(Expectation::approve(&[]).pause_at("review"));
    let mut child = fixture.spawn_twogate(GATE);
    fixture.wait_for_pause("review");
    child.send_signal(Signal::KILL);
    fixture.kill_stubs();
    child.wait();
    assert_whole_review_follows(&fixture, &first_call);
}

#[test]
fn thread_is_resumed_after_rate_limit() {
    let (fixture, first_call) = create_fixed_lane();
    fixture.expect_codex(Expectation::approve(&[]).fail_with(Fault::UsageLimit));
    run_and_list_calls(&fixture, GATE, 4);
    let resolution = build_resolution(&PATHS, &["F1"]).when_prompt_contains("+the fix");
    fixture.expect_codex(resolution.on_thread_of(&first_call));
    run_and_list_calls(&fixture, GATE, 0);
}

#[test]
fn changed_model_starts_whole_review() {
    let (fixture, first_call) = create_fixed_lane();
    fixture.set_env("CL_REVIEW_MODEL", "another-model");
    assert_whole_review_follows(&fixture, &first_call);
}

#[test]
fn mostly_new_diff_starts_whole_review() {
    let (fixture, first_call) = create_fixed_lane();
    fixture.write_file(PATHS[0], build_text("rewritten", 400));
    assert_whole_review_follows(&fixture, &first_call);
}

#[test]
fn follow_up_of_landed_change_starts_new_thread() {
    let fixture = create_lane();
    fixture.expect_codex(Expectation::approve(&PATHS));
    run_and_list_calls(&fixture, GATE, 0);
    fixture
        .run_twogate("release auth --commit")
        .assert_success();
    fixture
        .expect_codex(Expectation::implement().write_file("more.txt", "more\n"))
        .run_twogate("prompt auth More")
        .assert_success();
    fixture.expect_codex(Expectation::approve(&["more.txt"]).on_new_thread());
    run_and_list_calls(&fixture, GATE, 0);
}

#[test]
fn long_thread_is_replaced() {
    let fixture = create_lane();
    fixture.expect_claude(Expectation::approve(&PATHS).times(11));
    let mut whole_rounds = Vec::new();
    for round in 1..=11 {
        edit_line(&fixture, PATHS[0], &format!("round {round}"));
        let prompt = run_and_list_calls(&fixture, "gate auth", 0)
            .remove(0)
            .prompt;
        if prompt.contains(&build_shard_marker(PATHS[2])) {
            whole_rounds.push(round);
        }
    }
    assert_eq!(whole_rounds, [1, 11]);
}

#[test]
fn resumed_thread_is_told_of_added_removed_and_binary_files() {
    let (fixture, first_call) = create_fixed_lane();
    fixture.remove_path(PATHS[1]);
    fixture
        .write_file("added.txt", "added line\n")
        .write_file("image.bin", [0, 159, 146, 150, 0, 0, 1, 2]);
    fixture.run_git("add added.txt image.bin");
    let resolution = build_resolution(&[PATHS[0], "added.txt"], &["F1"]);
    fixture
        .expect_codex(resolution.on_thread_of(&first_call))
        .run_twogate(GATE)
        .assert_exit_code(4)
        .assert_stderr_contains("did not review image.bin");
    snap!(fixture.redact(&fixture.get_last_call().prompt));
}

#[test]
fn validate_asks_changed_shard_and_retains_findings_of_others() {
    let fixture = Fixture::new();
    write_sharded_change(&fixture);
    let mut response = build_pass(&PATHS);
    response["findings"] = json!([
        {"file": PATHS[2], "line": 1, "severity": "PLAUSIBLE P3 style", "summary": "A remark."}
    ]);
    fixture
        .expect_claude(for_shard(Expectation::answer(response), PATHS[2]))
        .expect_claude(Expectation::answer(build_pass(&PATHS)).times(3));
    run_and_list_calls(&fixture, "validate --skip codex", 0);
    edit_line(&fixture, PATHS[0], "the fix");
    fixture
        .run_twogate("validate --skip codex")
        .assert_success()
        .assert_stdout_contains("A remark.");
    let prompt = fixture.get_last_call().prompt;
    assert!(
        prompt.contains("+the fix") && prompt.len() <= 3000,
        "{prompt}"
    );
}

#[test]
fn prune_deletes_threads_of_closed_lane_only() {
    let (fixture, first_call) = create_fixed_lane();
    let count_pruned =
        || fixture.run_twogate("prune --json").parse_json()["reviews"]["thread_count"].take();
    assert_eq!(count_pruned(), 0);
    fixture.expect_codex(build_resolution(&PATHS, &["F1"]).on_thread_of(&first_call));
    run_and_list_calls(&fixture, GATE, 0);
    fixture
        .run_twogate("release auth --commit")
        .assert_success();
    assert_eq!(count_pruned(), 1);
    assert_eq!(count_pruned(), 0);
}
