//! The lanes of a queue share one budget, and each provider's rate limit.

use serde_json::json;

use super::{
    ADD_CHANGE_LINE, WRITE_OWN_FILE, build_approval, build_turn, count_landed_commits,
    create_fixture, expect_successful_calls, format_command, list_outcomes, write_briefs,
};
use crate::fixture::{Expectation, Fault, wait_until};

#[test]
fn token_limit_bounds_all_lanes_across_restarts() {
    let fixture = create_fixture();
    write_briefs(&fixture, &["a", "b", "c"]);
    expect_successful_calls(&fixture);
    // Each call uses 110 tokens.
    let command = format_command("a b c", "--no-plan --jobs 1 --max-tokens 300");
    for _ in 0..2 {
        fixture
            .run_twogate(&command)
            .assert_exit_code(3)
            .assert_stdout_contains("the queue reached its limit on tokens (300)")
            .assert_stdout_contains("1 of 3 briefs landed")
            .assert_stdout_contains("run the queue again with `--max-tokens 660`");
        assert_eq!(fixture.list_calls().len(), 3);
    }
    assert!(!fixture.path_exists("../repo.lanes/c"));
    fixture
        .run_twogate(&command.replace("300", "660"))
        .assert_success();
    assert_eq!(fixture.list_calls().len(), 6);
}

#[test]
fn summary_gives_token_limit_that_accepts_unknown_usage() {
    let fixture = create_fixture();
    write_briefs(&fixture, &["a"]);
    fixture.expect_writer(build_turn("a").run_shell(WRITE_OWN_FILE).without_usage());
    expect_successful_calls(&fixture);
    fixture
        .run_twogate(&format_command("a", "--no-plan --max-tokens 1000"))
        .assert_exit_code(3)
        .assert_stdout_contains("at least 0 tokens")
        .assert_stdout_contains("run the queue again with `--max-tokens 2000`");
    fixture
        .run_twogate(&format_command("a", "--no-plan --max-tokens 2000"))
        .assert_success();
}

#[test]
fn time_limit_bounds_all_lanes_across_restarts() {
    let fixture = create_fixture();
    write_briefs(&fixture, &["a", "b"]);
    fixture.expect_writer(
        build_turn("a")
            .run_shell(WRITE_OWN_FILE)
            .run_shell("sleep 6")
            .always(),
    );
    let command = format_command("a b", "--no-plan --jobs 1 --max-time 6 --json");
    for _ in 0..2 {
        let result = fixture
            .run_twogate(&command)
            .assert_exit_code(3)
            .parse_json();
        for brief in result["briefs"].as_array().unwrap() {
            assert_eq!(brief["stop"], json!({"queue_time": 6}));
        }
    }
}

#[test]
fn exhausted_budget_prevents_review_and_resolution_at_landing() {
    let original = "1\n2\n3\n4\n5\n6\n7\n8\n";
    let overlap = ["sed -i.bak s/1/a/ CHANGES", "sed -i.bak s/8/b/ CHANGES"]
        .map(|script| format!("{script} && rm CHANGES.bak"));
    for scripts in [overlap, [ADD_CHANGE_LINE; 2].map(str::to_owned)] {
        let fixture = create_fixture();
        fixture
            .write_file("CHANGES", original)
            .commit_all("Add lines");
        write_briefs(&fixture, &["a", "b"]);
        for (name, script) in ["a", "b"].into_iter().zip(&scripts) {
            fixture.expect_writer(build_turn(name).pause_at("held").run_shell(script));
        }
        fixture.expect_reviewer(build_approval().times(2));
        let child = fixture.spawn_twogate(&format_command("a b", "--no-plan --max-tokens 440"));
        wait_until("two turns", || {
            (fixture.list_paused_stubs("held").len() == 2).then_some(())
        });
        fixture.resume_stub("held");
        child
            .wait()
            .assert_exit_code(3)
            .assert_stdout_contains("limit on tokens (440)");
        assert_eq!(count_landed_commits(&fixture), 1);
    }
}

#[test]
fn round_limit_stops_one_lane_with_next_command() {
    let fixture = create_fixture();
    write_briefs(&fixture, &["a", "b"]);
    fixture.expect_reviewer(
        Expectation::revise(&["a.txt"], &["Wrong."]).when_prompt_contains("TASK-a"),
    );
    expect_successful_calls(&fixture);
    fixture
        .run_twogate(&format_command("a b", "--no-plan --max-rounds 1"))
        .assert_exit_code(3)
        .assert_stdout_contains("it reached the limit on rounds (1)")
        .assert_stdout_contains("twogate run a --max-rounds 3")
        .assert_stdout_contains("1 of 2 briefs landed");
}

#[test]
fn rate_limit_stops_other_lanes_before_they_call_that_provider() {
    let fixture = create_fixture();
    write_briefs(&fixture, &["a", "b", "c"]);
    fixture
        .expect_writer(Expectation::implement().run_shell(WRITE_OWN_FILE).times(3))
        .expect_reviewer(build_approval().fail_with(Fault::UsageLimit));
    let command = format_command("a b c", "--no-plan --jobs 1");
    fixture
        .run_twogate(&command)
        .assert_exit_code(3)
        .assert_stdout_contains("2030-03-07T04:24:00Z")
        .assert_stdout_contains("after the usage limit lifts, or with `--wait-for-quota`");
    fixture.expect_reviewer(build_approval().times(3));
    fixture.run_twogate(&command).assert_success();
}

#[test]
fn writer_rate_limit_prevents_new_worktrees() {
    let fixture = create_fixture();
    write_briefs(&fixture, &["a", "b"]);
    fixture.expect_writer(build_turn("a").fail_with(Fault::UsageLimit));
    let command = format_command("a b", "--no-plan --jobs 1 --json");
    let result = fixture
        .run_twogate(&command)
        .assert_exit_code(3)
        .parse_json();
    assert_eq!(list_outcomes(&result), ["failed"; 2]);
    assert_eq!(result["briefs"][1]["failures"][0]["kind"], "quota");
    assert!(!fixture.path_exists("../repo.lanes/b"));
}

#[test]
fn rate_limit_pauses_every_lane_of_provider() {
    let fixture = create_fixture();
    write_briefs(&fixture, &["a", "b"]);
    let build_plan = |name| Expectation::plan("# A plan").when_prompt_contains(name);
    fixture
        .expect_codex(
            build_plan("TASK-a")
                .pause_at("limited")
                .fail_with(Fault::UsageLimit),
        )
        .expect_codex(build_plan("TASK-b").pause_at("held"))
        .expect_claude(build_approval());
    let child = fixture.spawn_until_paused(&format_command("a b", "--wait-for-quota"));
    fixture.resume_stub("limited");
    child.wait_for_output("a: waiting for the usage limit");
    fixture.resume_stub("held");
    child.wait_for_output("b: waiting for the usage limit");
    assert_eq!(fixture.list_called_programs(), ["codex", "codex", "claude"]);
    fixture.run_twogate("cancel --all").assert_success();
    child.wait().assert_exit_code(143);
}

#[test]
fn paused_lanes_continue_after_reset() {
    let fixture = create_fixture();
    write_briefs(&fixture, &["a", "b"]);
    let rate_limit = Fault::Api(429, "Rate limit reached. Please try again in 10ms.".into());
    fixture.expect_writer(build_turn("a").fail_with(rate_limit));
    expect_successful_calls(&fixture);
    fixture
        .run_twogate(&format_command("a b", "--no-plan --wait-for-quota"))
        .assert_success()
        .assert_stderr_contains("a: waiting for the usage limit");
}
