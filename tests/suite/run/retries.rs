//! `run` repeats a call that failed transiently, with bounded backoff. No other command does.

use serde_json::json;
use twogate::model::Event;

use super::{build_review, build_write_turn, implement_lane, pass_plan_gate};
use crate::fixture::{Expectation, Fault, LaneFixture};

fn create_fixture(retry_delay: &str) -> LaneFixture {
    let fixture = LaneFixture::named("auth");
    fixture.set_env("CL_RETRY_DELAY", retry_delay);
    fixture
}

fn build_overload() -> Fault {
    Fault::Api(503, "Overloaded.".into())
}

fn list_waits_ms(fixture: &LaneFixture) -> Vec<u64> {
    let events = fixture.read_events("auth").into_iter();
    events
        .filter_map(|event| match event {
            Event::RetryWaited { duration_ms } => Some(duration_ms),
            _ => None,
        })
        .collect()
}

#[test]
fn run_retries_each_step_on_same_provider_thread_and_model() {
    let fixture = create_fixture("20ms");
    fixture.set_env("CL_MAX_RETRIES", "2");
    let planning_call = pass_plan_gate(&fixture).get_last_call();
    for fault in [build_overload(), Fault::StreamTruncated] {
        let turn = Expectation::implement().on_thread_of(&planning_call);
        fixture.expect_writer(turn.fail_with(fault));
    }
    let throttling = Fault::Api(429, "Too Many Requests".into());
    fixture
        .expect_writer(build_write_turn("one\n").on_thread_of(&planning_call))
        .expect_reviewer(build_review(&[], &[]).fail_with(throttling))
        .expect_reviewer(build_review(&[], &[]))
        .run_twogate("run auth")
        .assert_success()
        .assert_stderr_contains("retry 2 of 2");
    let calls = fixture.list_calls();
    assert_eq!(calls[1].model, calls[3].model);
    assert_eq!(calls[4].model, calls[5].model);
    assert_eq!(fixture.get_status()["rounds"], 0);
    let waits_ms = list_waits_ms(&fixture);
    assert!(
        matches!(waits_ms[..], [20..=25, 40..=50, 20..=25]),
        "{waits_ms:?}"
    );
}

#[test]
fn persistent_failure_exhausts_retries_and_is_shown_by_status() {
    let fixture = create_fixture("1ms");
    let turn = Expectation::implement().fail_with(build_overload());
    pass_plan_gate(&fixture)
        .expect_writer(turn.times(9))
        .run_twogate("run auth")
        .assert_exit_code(4)
        .assert_stderr_contains("retry 8 was the last");
    let stop = fixture.get_status()["stop"].take();
    assert_eq!(
        json!([stop["kind"], stop["next"]]),
        json!(["provider_failure", "twogate run auth"])
    );
}

#[test]
fn permanent_failure_and_zero_max_retries_are_not_retried() {
    let fixture = create_fixture("1ms");
    pass_plan_gate(&fixture);
    for (fault, max_retries) in [
        (Fault::NotLoggedIn, "8"),
        (Fault::Api(400, "Bad request.".into()), "8"),
        (Fault::Api(429, "Your credit balance is low.".into()), "8"),
        (build_overload(), "0"),
    ] {
        fixture
            .set_env("CL_MAX_RETRIES", max_retries)
            .expect_writer(Expectation::implement().fail_with(fault))
            .run_twogate("run auth")
            .assert_exit_code(4);
    }
    assert_eq!(list_waits_ms(&fixture), [0; 0]);
}

#[test]
fn manual_commands_do_not_retry() {
    let fixture = create_fixture("1ms");
    implement_lane(&fixture)
        .expect_reviewer(build_review(&[], &[]).fail_with(build_overload()))
        .run_twogate("gate auth")
        .assert_exit_code(4);
    fixture
        .run_twogate("reject auth review 'Say two.'")
        .assert_success();
    for command in ["revise auth", "wave auth"] {
        fixture
            .expect_writer(Expectation::implement().fail_with(build_overload()))
            .run_twogate(command)
            .assert_exit_code(4);
    }
    assert_eq!(fixture.list_calls().len(), 5);
    assert_eq!(fixture.get_status()["stop"], json!(null));
}

#[test]
fn backoff_respects_time_limit_and_is_cancellable() {
    let fixture = create_fixture("1h");
    let turn = Expectation::implement().fail_with(build_overload());
    pass_plan_gate(&fixture)
        .expect_writer(turn.times(2))
        .run_twogate("run auth --max-time 30m")
        .assert_exit_code(4)
        .assert_stderr_contains("would pass `--max-time`");

    let child = fixture.spawn_twogate("run auth --max-time 8h");
    child.wait_for_output("retry 1 of 8");
    assert_eq!(fixture.get_status()["stop"], json!(null));
    fixture.run_twogate("cancel auth").assert_success();
    child.wait().assert_exit_code(143);
    assert_eq!(list_waits_ms(&fixture).len(), 1);
    assert_eq!(fixture.get_status()["stop"]["kind"], "interrupted");
}

#[test]
fn invalid_retry_setting_is_refused() {
    let fixture = create_fixture("0");
    fixture
        .run_twogate(super::RUN)
        .assert_refused("CL_RETRY_DELAY");
    fixture
        .set_env("CL_RETRY_DELAY", "1")
        .set_env("CL_MAX_RETRIES", "-1")
        .run_twogate(super::RUN)
        .assert_refused("CL_MAX_RETRIES");
}

repeat_with_claude_writer![run_retries_each_step_on_same_provider_thread_and_model];
