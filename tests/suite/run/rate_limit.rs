//! A rate limit is a provider failure: it does not change the reviewer or consume a round.

use serde_json::json;

use super::{build_review, build_write_turn, implement_lane, pass_plan_gate};
use crate::fixture::{Expectation, Fault, LaneFixture, Signal};

const RUN_WITH_QUOTA_WAIT: &str = "run auth --wait-for-quota";

fn build_rate_limited_turn(message: &str) -> Expectation {
    Expectation::implement().fail_with(Fault::Api(429, message.to_owned()))
}

#[test]
fn rate_limit_reports_provider_message_without_retry_or_round() {
    let fixture = LaneFixture::named("auth");
    pass_plan_gate(&fixture).expect_writer(Expectation::implement().fail_with(Fault::UsageLimit));
    fixture
        .run_twogate("run auth")
        .assert_exit_code(4)
        .assert_stderr_contains("hit your")
        .assert_stderr_contains("2030-03-07T04:24:00Z");
    fixture
        .expect_writer(build_write_turn("one\n"))
        .expect_reviewer(build_review(&[], &[]).fail_with(Fault::UsageLimit));
    let failure = fixture
        .run_twogate("run auth --json")
        .assert_exit_code(4)
        .parse_json()["error"]["failures"][0]
        .take();
    assert_eq!(
        json!([
            failure["provider"],
            failure["kind"],
            fixture.get_status()["rounds"]
        ]),
        json!([fixture.get_reviewer(), "quota", 0])
    );
    assert_eq!(
        fixture.list_called_programs(),
        [
            [fixture.get_writer(); 3].as_slice(),
            &[fixture.get_reviewer()]
        ]
        .concat()
    );
}

#[test]
fn waiting_run_resumes_same_thread_for_text_and_structured_limits() {
    let fixture = LaneFixture::named("auth");
    let planning_call = pass_plan_gate(&fixture).get_last_call();
    let structured_error = json!({"type": "turn.failed", "error": {"message": "Not now.", "type": "usage_limit_reached", "resets_in_seconds": 0.01}});
    fixture.expect_codex(
        build_rate_limited_turn("Rate limit reached. Please try again in 10ms.")
            .on_thread_of(&planning_call),
    );
    fixture.expect_codex(
        Expectation::implement()
            .on_thread_of(&planning_call)
            .write_stdout(&structured_error.to_string())
            .exit_with(1),
    );
    fixture
        .expect_codex(build_write_turn("one\n").on_thread_of(&planning_call))
        .expect_claude(build_review(&[], &[]));
    fixture
        .run_twogate(RUN_WITH_QUOTA_WAIT)
        .assert_success()
        .assert_stderr_contains("Rate limit reached")
        .assert_stderr_contains("Not now.")
        .assert_stderr_contains("waiting for the usage limit");
    assert_eq!(fixture.get_status()["rounds"], 0);
}

#[test]
fn missing_reset_time_or_unrecognized_error_fails_run() {
    let fixture = LaneFixture::named("auth");
    pass_plan_gate(&fixture)
        .expect_writer(build_rate_limited_turn("Quota exceeded."))
        .run_twogate(RUN_WITH_QUOTA_WAIT)
        .assert_exit_code(4)
        .assert_stderr_contains("Quota exceeded.");
    fixture.expect_writer(
        Expectation::implement()
            .fail_with(Fault::Api(400, "Rest now, and try again in 1s.".into())),
    );
    fixture
        .run_twogate(RUN_WITH_QUOTA_WAIT)
        .assert_exit_code(4)
        .assert_stderr_contains("Rest now");
    fixture
        .expect_writer(build_rate_limited_turn(
            "Try again at Mar 7th, 2020 4:24 AM.",
        ))
        .run_twogate(RUN_WITH_QUOTA_WAIT)
        .assert_exit_code(4)
        .assert_stderr_contains("2020");
}

#[test]
fn model_output_is_not_parsed_as_rate_limit() {
    let fixture = LaneFixture::named("auth");
    let limit_message = "You've hit your usage limit. Try again in 5 hours.";
    pass_plan_gate(&fixture)
        .expect_writer(
            build_write_turn(limit_message)
                .respond_with(limit_message)
                .write_stderr(limit_message),
        )
        .expect_reviewer(build_review(&[], &[]));
    assert!(
        !fixture
            .run_twogate(RUN_WITH_QUOTA_WAIT)
            .assert_success()
            .stderr
            .contains("waiting")
    );
}

#[test]
fn wait_exceeding_time_limit_is_not_started() {
    let fixture = LaneFixture::named("auth");
    pass_plan_gate(&fixture).expect_writer(Expectation::implement().fail_with(Fault::UsageLimit));
    fixture
        .run_twogate(&format!("{RUN_WITH_QUOTA_WAIT} --max-time 8h"))
        .assert_exit_code(4)
        .assert_stderr_contains("would pass `--max-time`");
}

#[test]
fn waiting_run_is_active_and_cancellable() {
    let fixture = LaneFixture::named("auth");
    pass_plan_gate(&fixture).expect_writer(
        Expectation::implement()
            .fail_with(Fault::UsageLimit)
            .times(2),
    );
    let mut child = fixture.spawn_twogate(RUN_WITH_QUOTA_WAIT);
    child.wait_for_output("waiting for the usage limit");
    fixture.run_twogate("wait auth --for 0").assert_exit_code(3);
    child.send_signal(Signal::INT);
    child.wait().assert_exit_code(130);

    let child = fixture.spawn_twogate(RUN_WITH_QUOTA_WAIT);
    child.wait_for_output("waiting for the usage limit");
    fixture.run_twogate("cancel auth").assert_success();
    child.wait().assert_exit_code(143);
}

#[test]
fn completed_review_is_reused_when_other_provider_is_rate_limited() {
    let fixture = LaneFixture::named("auth");
    implement_lane(&fixture).expect_codex(
        build_review(&[], &[]).fail_with(Fault::Api(429, "Try again in 10ms.".into())),
    );
    fixture
        .expect_claude(build_review(&[], &[]))
        .expect_codex(build_review(&[], &[]));
    fixture
        .run_twogate(&format!("{RUN_WITH_QUOTA_WAIT} --provider both"))
        .assert_success();
    let lane = fixture.get_status();
    assert_eq!(lane["diff_approved_by"].as_array().unwrap().len(), 2);
    assert_eq!(
        json!([lane["usage"][2]["calls"], lane["usage"][3]["calls"]]),
        json!([2, 1])
    );
}

#[test]
fn persistent_rate_limit_exhausts_retries() {
    let fixture = LaneFixture::named("auth");
    pass_plan_gate(&fixture)
        .expect_writer(build_rate_limited_turn("Try again in 1ms.").times(6))
        .run_twogate(RUN_WITH_QUOTA_WAIT)
        .assert_exit_code(4)
        .assert_stderr_contains("Try again");
}

repeat_with_claude_writer![
    rate_limit_reports_provider_message_without_retry_or_round,
    missing_reset_time_or_unrecognized_error_fails_run,
    model_output_is_not_parsed_as_rate_limit,
    wait_exceeding_time_limit_is_not_started,
    waiting_run_is_active_and_cancellable,
    persistent_rate_limit_exhausts_retries,
];
