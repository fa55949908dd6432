//! Limits and stall detection stop a run without approving anything.

use serde_json::json;

use super::{
    RUN, build_review, build_write_turn, expect_approved_plan, implement_lane, list_open_findings,
    pass_plan_gate,
};
use crate::fixture::{Expectation, Fault, LaneFixture};

#[test]
fn run_stops_at_five_rounds_and_restart_retains_count() {
    let fixture = LaneFixture::named("auth");
    expect_approved_plan(&fixture)
        .expect_codex(
            Expectation::implement()
                .run_shell("echo more >> a.txt")
                .times(5),
        )
        .expect_claude(build_review(&["Another thing."], &[]).times(5));
    fixture
        .run_twogate(RUN)
        .assert_exit_code(3)
        .assert_stdout_contains("limit on rounds (5)")
        .assert_stdout_contains("F5")
        .assert_stdout_contains("--max-rounds");
    assert_eq!(
        fixture
            .run_twogate("run auth --json")
            .assert_exit_code(3)
            .parse_json()["stop"],
        json!({"rounds": 5})
    );
    fixture
        .run_twogate("release auth")
        .assert_refused("has not been approved");
    assert_eq!(
        (
            fixture.list_calls().len(),
            list_open_findings(&fixture).len()
        ),
        (12, 5)
    );

    fixture
        .expect_codex(build_write_turn("right\n"))
        .expect_claude(build_review(&[], &["F1", "F2", "F3", "F4", "F5"]));
    fixture
        .run_twogate("run auth --max-rounds 6")
        .assert_success();
}

#[test]
fn limit_persists_across_restart_without_flag() {
    let fixture = LaneFixture::named("auth");
    fixture
        .expect_codex(Expectation::plan("Write a.txt."))
        .expect_claude(Expectation::revise(&[], &["Too vague."]));
    snap!(super::strip_padding(
        &fixture
            .run_twogate(&format!("{RUN} --max-rounds 1"))
            .assert_exit_code(3)
    ));
    assert_eq!(
        fixture
            .run_twogate("run auth --max-tokens 9999 --json")
            .assert_exit_code(3)
            .parse_json()["stop"],
        json!({"rounds": 1})
    );
    assert_eq!(fixture.list_calls().len(), 2);
}

#[test]
fn token_limit_is_checked_before_each_call_and_flag_overrides_file() {
    let fixture = LaneFixture::named("auth");
    fixture
        .write_file("twogate.toml", "max_tokens = 220")
        .commit_all("Limit");
    expect_approved_plan(&fixture)
        .run_twogate(RUN)
        .assert_exit_code(3)
        .assert_stdout_contains("limit on tokens (220)")
        .assert_stdout_contains("--max-tokens");
    assert_eq!(fixture.list_calls().len(), 2);
    fixture
        .expect_codex(build_write_turn("one\n"))
        .run_twogate("run auth --max-tokens 221")
        .assert_exit_code(3)
        .assert_stdout_contains("limit on tokens (221)");
    assert_eq!(fixture.get_status()["state"], "review");
}

#[test]
fn failed_turn_counts_tokens_and_rate_limited_call_does_not() {
    let fixture = LaneFixture::named("auth");
    pass_plan_gate(&fixture).expect_codex(Expectation::implement().fail_with(Fault::UsageLimit));
    fixture
        .run_twogate("run auth --max-tokens 200")
        .assert_exit_code(4);
    fixture.expect_codex(
        Expectation::implement()
            .use_tokens(300, 30)
            .fail_with(Fault::Api(400, "invalid".into())),
    );
    fixture.run_twogate("run auth").assert_exit_code(4);
    assert_eq!(
        fixture
            .run_twogate("run auth --json")
            .assert_exit_code(3)
            .parse_json()["stop"],
        json!({"tokens": 200})
    );
    assert_eq!(fixture.list_calls().len(), 3);
}

#[test]
fn unknown_usage_stops_run_until_token_limit_changes() {
    let fixture = LaneFixture::named("auth");
    fixture
        .write_file("twogate.toml", "max_tokens = 1000")
        .commit_all("Limit");
    pass_plan_gate(&fixture).expect_codex(build_write_turn("one\n").without_usage());
    fixture
        .run_twogate("run auth")
        .assert_exit_code(3)
        .assert_stdout_contains("did not report its usage")
        .assert_stdout_contains("run auth --max-tokens 2000");
    assert_eq!(
        fixture
            .run_twogate("run auth --json")
            .assert_exit_code(3)
            .parse_json()["stop"],
        json!({"unknown_usage": 1000})
    );
    fixture
        .expect_claude(build_review(&[], &[]))
        .run_twogate("run auth --max-tokens 2000")
        .assert_success();
}

#[test]
fn time_limit_is_checked_before_each_call_and_counts_failed_calls() {
    let fixture = LaneFixture::named("auth");
    pass_plan_gate(&fixture)
        .expect_codex(build_write_turn("one\n").hang().always())
        .run_twogate("run auth --timeout 1 --max-time 1")
        .assert_exit_code(4)
        .assert_stderr_contains("timed out");
    let call_count = fixture.list_calls().len();
    fixture
        .run_twogate("run auth")
        .assert_exit_code(3)
        .assert_stdout_contains("limit on time (1 s)")
        .assert_stdout_contains("--max-time");
    assert_eq!(fixture.list_calls().len(), call_count);
}

#[test]
fn limit_does_not_block_user_approved_change() {
    let fixture = LaneFixture::named("auth");
    implement_lane(&fixture)
        .expect_claude(build_review(&["Wrong."], &[]))
        .run_twogate("run auth --max-rounds 1")
        .assert_exit_code(3);
    fixture.run_twogate("show auth diff").assert_success();
    fixture.run_twogate("approve auth review").assert_success();
    fixture.run_twogate("run auth").assert_success();
}

#[test]
fn revise_turn_without_changes_stops_run() {
    let fixture = LaneFixture::named("auth");
    implement_lane(&fixture)
        .expect_claude(build_review(&["Wrong."], &[]))
        .expect_codex(Expectation::implement().respond_with("F1 is mistaken: see line 1."));
    fixture
        .run_twogate("run auth")
        .assert_exit_code(3)
        .assert_stdout_contains("as it was")
        .assert_stdout_contains("F1");
    fixture.run_twogate("run auth").assert_exit_code(3);
    assert_eq!(fixture.list_calls().len(), 4);

    fixture
        .expect_claude(build_review(&[], &["F1"]).when_prompt_contains("F1 is mistaken"))
        .run_twogate("gate auth")
        .assert_success();
    fixture.run_twogate("run auth").assert_success();
}

#[test]
fn unchanged_revised_plan_stops_run() {
    let fixture = LaneFixture::named("auth");
    fixture
        .expect_codex(Expectation::plan("Same."))
        .expect_claude(Expectation::revise(&[], &["Too vague."]))
        .expect_codex(Expectation::replan("Same."));
    fixture
        .run_twogate(RUN)
        .assert_exit_code(3)
        .assert_stdout_contains("rejected plan as it was");
}

#[test]
fn empty_implementation_stops_run() {
    let fixture = LaneFixture::named("auth");
    expect_approved_plan(&fixture)
        .expect_codex(Expectation::implement())
        .run_twogate(RUN)
        .assert_exit_code(3)
        .assert_stdout_contains("nothing to review");
    fixture.run_twogate(RUN).assert_exit_code(3);
    assert_eq!(fixture.list_calls().len(), 3);
}

#[test]
fn invalid_limit_is_refused() {
    let fixture = LaneFixture::named("auth");
    for flag in [
        "--max-rounds 0",
        "--max-rounds=-1",
        "--max-time soon",
        "--max-tokens 1.5",
    ] {
        fixture
            .run_twogate(&format!("{RUN} {flag}"))
            .assert_refused("--max-");
    }
    fixture
        .run_twogate("run auth")
        .assert_refused("there is no lane `auth`");
    assert_eq!(fixture.list_called_programs(), [""; 0]);
}
