//! How a diff is distributed among shards, and how their responses combine.

use super::{
    PATHS, build_pass, build_resolution, build_text, create_sharded_lane, edit_line,
    expect_shard_approvals, for_shard, run_and_list_calls, write_sharded_change,
};
use crate::fixture::{Expectation, Fault, Fixture, Signal, build_verdict, wait_until};

#[test]
fn each_changed_line_reaches_one_reviewer_with_all_paths() {
    let fixture = Fixture::new();
    write_sharded_change(&fixture);
    fixture.write_file("large.txt", build_text("large.txt", 500));
    let paths = [&PATHS[..], &["large.txt"]].concat();
    fixture.expect_claude(Expectation::answer(build_pass(&paths)).always());
    let calls = run_and_list_calls(&fixture, "validate --skip codex", 0);
    assert!(calls.len() >= 6, "{} calls", calls.len());
    for path in paths {
        for line in fixture.read_file(path).lines() {
            let line = format!("\n+{line}\n");
            let count = calls.iter().filter(|it| it.prompt.contains(&line)).count();
            assert_eq!(count, 1, "{line}");
        }
        let entry = format!("{path} (added");
        assert!(calls.iter().all(|call| call.prompt.contains(&entry)));
    }
    let completeness_checks = calls.iter().filter(|it| it.prompt.contains("You alone"));
    assert_eq!(completeness_checks.count(), 1);
}

#[test]
fn shards_run_concurrently_up_to_review_jobs() {
    let fixture = create_sharded_lane();
    fixture.set_env("CL_REVIEW_JOBS", "2");
    for path in PATHS {
        fixture.expect_claude(for_shard(Expectation::approve(&[path]), path).pause_at(&path[..1]));
    }
    let child = fixture.spawn_twogate("gate auth");
    fixture.wait_for_pause("a");
    fixture.wait_for_pause("b");
    assert!(!fixture.has_reached_pause("c"));
    fixture.resume_stub("a");
    fixture.wait_for_pause("c");
    fixture.resume_stub("b");
    fixture.resume_stub("c");
    child.wait().assert_success();
}

#[test]
fn failed_shard_gives_no_verdict_and_is_the_only_one_repeated() {
    let fixture = create_sharded_lane();
    expect_shard_approvals(&fixture, &[PATHS[0], PATHS[2]]);
    fixture
        .expect_claude(for_shard(Expectation::approve(&[]), PATHS[1]).fail_with(Fault::NoAnswer))
        .run_twogate("gate auth")
        .assert_exit_code(4)
        .assert_stderr_contains("shard 2 of 3");
    fixture.assert_refused("release auth", "has not been approved");

    // Another shard's claim to have read a path does not cover it.
    fixture
        .expect_claude(for_shard(Expectation::approve(&[PATHS[0]]), PATHS[1]))
        .run_twogate("gate auth")
        .assert_exit_code(4)
        .assert_stderr_contains("did not review b/two.txt");
    expect_shard_approvals(&fixture, &[PATHS[1]]);
    assert_eq!(run_and_list_calls(&fixture, "gate auth", 0).len(), 1);
}

#[test]
fn killed_gate_repeats_no_finished_shard_and_counts_each_call_once() {
    let fixture = create_sharded_lane();
    fixture.set_env("CL_REVIEW_JOBS", "1");
    expect_shard_approvals(&fixture, &PATHS[..2]);
    fixture.expect_claude(for_shard(Expectation::approve(&[]), PATHS[2]).pause_at("last"));
    let mut child = fixture.spawn_twogate("gate auth");
    fixture.wait_for_pause("last");
    wait_until("the third call's checkpoint", || {
        let output = fixture.run_shell("ls .git/twogate/reviews/threads/*/calls");
        (output.stdout.lines().count() == 3).then_some(())
    });
    child.send_signal(Signal::KILL);
    fixture.kill_stubs();
    child.wait();

    expect_shard_approvals(&fixture, &PATHS[2..]);
    assert_eq!(run_and_list_calls(&fixture, "gate auth", 0).len(), 1);
    let journal = fixture.read_file(".git/twogate/lanes/auth/journal.jsonl");
    assert_eq!(journal.matches(r#""phase":"gate""#).count(), 4);
}

#[test]
fn overflowed_shard_is_split_by_next_review() {
    let fixture = Fixture::new();
    fixture.write_file("large.txt", build_text("large.txt", 2000));
    let pass = || Expectation::answer(build_pass(&["large.txt"]));
    fixture.expect_claude(pass().fail_with(Fault::ContextOverflow));
    run_and_list_calls(&fixture, "validate --skip codex", 4);
    fixture.expect_claude(pass().times(2));
    run_and_list_calls(&fixture, "validate --skip codex", 0);
}

#[test]
fn diff_over_max_review_bytes_is_refused_before_any_call() {
    let fixture = Fixture::new();
    write_sharded_change(&fixture);
    fixture
        .set_env("CL_MAX_REVIEW_BYTES", "5000")
        .run_twogate("validate")
        .assert_refused("max_review_bytes")
        .assert_stderr_contains(PATHS[2]);
    assert!(fixture.list_calls().is_empty());
}

#[test]
fn only_shard_with_finding_can_resolve_it() {
    let fixture = create_sharded_lane();
    expect_shard_approvals(&fixture, &PATHS[..2]);
    fixture.expect_claude(for_shard(
        Expectation::revise(&[PATHS[2]], &["Wrong."]),
        PATHS[2],
    ));
    run_and_list_calls(&fixture, "gate auth", 1);

    // The fix is in another shard than the finding, so both are asked, and the third is not.
    edit_line(&fixture, PATHS[0], "the fix");
    fixture
        .expect_claude(build_resolution(&[PATHS[0]], &["F1"]).when_prompt_contains("+the fix"))
        .expect_claude(build_resolution(&PATHS[2..], &[]).when_prompt_contains("Wrong."));
    assert_eq!(run_and_list_calls(&fixture, "gate auth", 1).len(), 2);
    assert_eq!(fixture.get_status()["findings"][0]["id"], "F1");

    fixture.expect_claude(build_resolution(&PATHS[2..], &["F1"]).when_prompt_contains("Wrong."));
    assert_eq!(run_and_list_calls(&fixture, "gate auth", 0).len(), 1);
}

#[test]
fn plan_deviation_returns_to_shard_that_raised_it() {
    let fixture = create_sharded_lane();
    let mut response = build_verdict(&[PATHS[1]], &[], &[]);
    response["plan_deviations"] = serde_json::json!(["It adds a cache."]);
    expect_shard_approvals(&fixture, &[PATHS[0], PATHS[2]]);
    fixture.expect_claude(for_shard(Expectation::answer(response), PATHS[1]));
    run_and_list_calls(&fixture, "gate auth", 1);

    edit_line(&fixture, PATHS[1], "no cache");
    let resolution = build_resolution(&[PATHS[1]], &["F1"]);
    fixture.expect_claude(resolution.when_prompt_contains("It adds a cache."));
    assert_eq!(run_and_list_calls(&fixture, "gate auth", 0).len(), 1);
}

#[test]
fn new_request_is_judged_by_every_shard() {
    let fixture = create_sharded_lane();
    expect_shard_approvals(&fixture, &PATHS);
    run_and_list_calls(&fixture, "gate auth", 0);
    fixture
        .expect_codex(Expectation::implement().run_shell("echo more >> a/one.txt"))
        .run_twogate("revise auth -m 'Rename it everywhere.'")
        .assert_success();
    let approval = Expectation::approve(&PATHS).when_prompt_contains("Rename it everywhere.");
    fixture.expect_claude(approval.times(3));
    run_and_list_calls(&fixture, "gate auth", 0);
}

#[test]
fn removed_shard_causes_new_completeness_review() {
    let fixture = create_sharded_lane();
    expect_shard_approvals(&fixture, &PATHS);
    run_and_list_calls(&fixture, "gate auth", 0);
    fixture.remove_path(PATHS[2]);
    let rejection = Expectation::revise(&[PATHS[0]], &["Step 3 is missing."]);
    fixture.expect_claude(for_shard(rejection, PATHS[0]).when_prompt_contains("You alone"));
    assert_eq!(run_and_list_calls(&fixture, "gate auth", 1).len(), 1);
}

#[test]
fn edit_in_file_that_spans_shards_asks_one_shard() {
    let fixture = create_sharded_lane();
    fixture.write_file(PATHS[1], build_text(PATHS[1], 600));
    fixture.expect_claude(Expectation::approve(&PATHS).always());
    assert!(run_and_list_calls(&fixture, "gate auth", 0).len() > 4);
    let text = fixture.read_file(PATHS[1]);
    fixture.write_file(PATHS[1], text.replace("line 300\n", "line 300\nthe fix\n"));
    let calls = run_and_list_calls(&fixture, "gate auth", 0);
    assert_eq!(calls.len(), 1);
    assert!(
        calls[0].prompt.contains("\n++the fix\n"),
        "{}",
        calls[0].prompt
    );
    assert!(calls[0].prompt.len() < 3000);
}

#[test]
fn private_key_across_shard_boundary_is_redacted() {
    let fixture = Fixture::new();
    let body = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj\n".repeat(25);
    let key = format!("-----BEGIN PRIVATE KEY-----\n{body}-----END PRIVATE KEY-----\n");
    fixture.write_file("notes.txt", build_text("notes.txt", 30) + &key);
    fixture.run_git("add notes.txt");
    fixture
        .set_env("CL_REVIEW_SHARD_BYTES", "1000")
        .expect_claude(Expectation::answer(build_pass(&["notes.txt"])).always());
    for call in run_and_list_calls(&fixture, "validate --skip codex", 0) {
        assert!(!call.prompt.contains("MIIEvQ"), "{}", call.prompt);
    }
}

#[test]
fn path_number_covers_path_only_in_reply_to_prompt_that_numbers_it() {
    let fixture = Fixture::new();
    write_sharded_change(&fixture);
    let run_with_claim = |claim, exit_code| {
        fixture.clear_expectations();
        fixture.expect_claude(Expectation::answer(build_pass(&[claim])).always());
        run_and_list_calls(&fixture, "validate --skip codex", exit_code)
    };
    run_with_claim("#2", 4);
    let calls = run_with_claim("#1", 0);
    assert_eq!(calls.len(), PATHS.len());
    assert!(
        calls
            .iter()
            .any(|call| call.prompt.contains("\n#1 b/two.txt\n"))
    );

    edit_line(&fixture, PATHS[1], "fixed");
    assert_eq!(run_with_claim("#1", 4).len(), 1);
    fixture.run_git("switch -qc single-shard");
    fixture.set_env("CL_REVIEW_SHARD_BYTES", "200000");
    fixture.remove_path("a");
    fixture.remove_path("c");
    assert_eq!(run_with_claim("#1", 4).len(), 1);
}
