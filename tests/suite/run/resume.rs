//! A run that is killed and restarted repeats no completed call.

use std::fs;

use serde_json::json;
use twogate::model::Event;

use super::{RUN, build_review, build_write_turn, implement_lane};
use crate::fixture::{Expectation, LaneFixture, Signal, build_verdict, wait_until};

/// Returns the non-empty provider logs of `auth`, one per call.
pub fn read_provider_logs(fixture: &crate::fixture::Fixture) -> Vec<String> {
    let files = fs::read_dir(fixture.path(".git/twogate/lanes/auth/logs"))
        .into_iter()
        .flatten()
        .flatten();
    files
        .filter_map(|file| fs::read_to_string(file.path()).ok())
        .filter(|text| !text.is_empty())
        .collect()
}

fn count_responses(logs: &[String]) -> usize {
    logs.iter()
        .filter(|text| text.contains("turn.completed") || text.contains(r#""type":"result""#))
        .count()
}

/// Waits until twogate has logged `count` terminal events.
pub fn wait_for_responses(fixture: &crate::fixture::Fixture, count: usize) {
    wait_until("a terminal event", || {
        (count_responses(&read_provider_logs(fixture)) >= count).then_some(())
    });
}

/// Sends `signal` to `command` once its provider has reached `pause` and the lane has logged
/// `response_count` terminal events.
fn stop_after_response(
    fixture: &LaneFixture,
    command: &str,
    pause: &str,
    response_count: usize,
    signal: Signal,
) {
    let mut child = fixture.spawn_twogate(command);
    fixture.wait_for_pause(pause);
    wait_for_responses(fixture, response_count);
    child.send_signal(signal);
    child.wait();
    fixture.resume_stub(pause);
    wait_until("the provider to exit", || {
        fixture.list_running_stubs().is_empty().then_some(())
    });
}

#[test]
fn response_received_before_kill_is_reused() {
    for signal in [Signal::KILL, Signal::TERM] {
        let fixture = LaneFixture::named("auth");
        fixture
            .expect_writer(
                Expectation::plan("Write a.txt.")
                    .emit_response()
                    .pause_at("1"),
            )
            .expect_reviewer(Expectation::approve(&[]).emit_response().pause_at("2"));
        fixture
            .expect_writer(
                build_write_turn("one\n")
                    .when_prompt_contains("Write a.txt.")
                    .emit_response()
                    .pause_at("3"),
            )
            .expect_reviewer(build_review(&[], &[]).emit_response().pause_at("4"));
        for response_count in 1..=4 {
            stop_after_response(
                &fixture,
                RUN,
                &response_count.to_string(),
                response_count,
                signal,
            );
        }
        fixture.run_twogate(RUN).assert_success();
        let lane = fixture.get_status();
        let tokens: Vec<_> = lane["usage"]
            .as_array()
            .unwrap()
            .iter()
            .map(|usage| &usage["tokens"]["output"])
            .collect();
        assert_eq!(
            (fixture.list_calls().len(), json!([lane["state"], tokens])),
            (4, json!(["released", [10, 10, 20]]))
        );
    }
}

#[test]
fn stored_response_is_reused_only_for_same_request() {
    let fixture = LaneFixture::named("auth");
    implement_lane(&fixture)
        .expect_claude(build_review(&[], &[]).emit_response().pause_at("answered"));
    stop_after_response(&fixture, "gate auth", "answered", 3, Signal::KILL);
    fixture
        .write_file("a.txt", "other\n")
        .expect_claude(build_review(&["Wrong."], &[]).when_prompt_contains("+other"))
        .run_twogate("gate auth")
        .assert_exit_code(1);
}

#[test]
fn response_from_failed_provider_is_not_stored() {
    let fixture = LaneFixture::named("auth");
    implement_lane(&fixture)
        .expect_claude(build_review(&[], &[]).emit_response().exit_with(1))
        .run_twogate("gate auth")
        .assert_exit_code(4);
    fixture
        .expect_claude(build_review(&["Wrong."], &[]))
        .run_twogate("gate auth")
        .assert_exit_code(1);
}

#[test]
fn restarted_run_waits_for_orphan_and_resumes_thread() {
    let fixture = LaneFixture::named("auth");
    let planning_call = super::pass_plan_gate(&fixture).get_last_call();
    let mut killed = fixture
        .expect_writer(build_write_turn("half\n").pause_at("writing"))
        .spawn_twogate("run auth");
    fixture.wait_for_pause("writing");
    killed.send_signal(Signal::KILL);
    killed.wait();
    assert_eq!(fixture.get_status()["state"], "interrupted");

    fixture
        .expect_writer(
            build_write_turn("whole\n")
                .when_prompt_contains("cut short")
                .on_thread_of(&planning_call),
        )
        .expect_reviewer(build_review(&[], &[]));
    let restarted = fixture.spawn_twogate("run auth");
    restarted.wait_for_output("waiting for");
    assert_eq!(fixture.list_calls().len(), 2);
    fixture.resume_stub("writing");
    restarted.wait().assert_success();
}

#[test]
fn repeatedly_killed_run_reaches_same_final_state() {
    let fixture = LaneFixture::named("auth");
    super::checks::commit_check(&fixture, "! grep -s broken a.txt");
    // An interrupted call can be repeated any number of times, so each expectation matches on its
    // prompt. Later steps are listed first.
    for expectation in [
        build_write_turn("polite\n").when_prompt_contains("F3, from"),
        build_write_turn("rude\n").when_prompt_contains("F2, from"),
        build_write_turn("broken\n"),
        Expectation::replan("Write a.txt, and test it.").when_prompt_contains("F1, from"),
        Expectation::replan("Write a.txt."),
        Expectation::plan("Write a.txt."),
    ] {
        fixture.expect_codex(expectation.always());
    }
    let plan_approval =
        Expectation::answer(build_verdict(&[], &[], &["F1"])).when_prompt_contains("F1, from");
    for expectation in [
        build_review(&[], &["F3"]).when_prompt_contains("+polite"),
        build_review(&["Rude."], &[]),
        plan_approval,
        Expectation::revise(&[], &["No test."]),
    ] {
        fixture.expect_claude(expectation.always());
    }
    let journal_path = fixture.path(".git/twogate/lanes/auth/journal.jsonl");
    let count_events = || {
        fs::read_to_string(&journal_path)
            .unwrap_or_default()
            .lines()
            .count()
    };
    let output = (1..=6).cycle().take(200).find_map(|event_count| {
        let initial_count = count_events();
        let mut child = fixture.spawn_twogate(RUN);
        wait_until("a journal event", || {
            (count_events() >= initial_count + event_count || !child.is_running()).then_some(())
        });
        child.send_signal(Signal::KILL);
        let output = child.wait();
        wait_until("the provider to exit", || {
            fixture.list_running_stubs().is_empty().then_some(())
        });
        (output.exit_code >= 0).then_some(output)
    });
    output
        .expect("the run did not finish in 200 attempts")
        .assert_success();
    fixture.ignore_empty_prompt_errors();
    assert_eq!(
        json!([
            fixture.get_status()["state"],
            fixture.get_status()["rounds"],
            fixture.read_file("a.txt")
        ]),
        json!(["released", 3, "polite\n"])
    );
    let is_completed_call =
        |event: &&Event| matches!(event, Event::CallRecorded { call, .. } if call.usage.is_some());
    assert_eq!(
        fixture
            .read_events("auth")
            .iter()
            .filter(is_completed_call)
            .count(),
        9
    );
    // A kill can occur after a response is checkpointed and before it is logged.
    std::assert_matches!(count_responses(&read_provider_logs(&fixture)), 8 | 9);
}

repeat_with_claude_writer![
    response_received_before_kill_is_reused,
    restarted_run_waits_for_orphan_and_resumes_thread,
];
