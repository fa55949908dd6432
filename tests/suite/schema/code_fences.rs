//! Answers in a Markdown code fence, which a server that ignores the schema may return.

use serde_json::json;

use crate::fixture::{Expectation, Fixture, Signal, build_verdict, wait_until};
use crate::run::wait_for_responses;

const VERIFY: &str = "verify Well? --schema ../schema.json --provider codex";

fn create_fixture() -> Fixture {
    let fixture = Fixture::new();
    fixture.write_file("../schema.json", json!({"type": "string"}).to_string());
    fixture
}

#[test]
fn verify_accepts_answer_that_is_one_fenced_value() {
    let fixture = create_fixture();
    let answer = json!({"value": "```sh\nls\n```"});
    for text in [
        format!("```json\n{answer}\n```"),
        format!("\n```\r\n{answer:#}\r\n```\n"),
        format!("~~~~ JSON\n{answer}\n~~~~"),
        format!("```json {answer}```"),
    ] {
        let output = fixture
            .expect_codex(Expectation::answer(json!({})).respond_with(&text))
            .run_twogate(VERIFY)
            .assert_success();
        assert_eq!(output.parse_json(), answer["value"], "{text}");
    }
}

#[test]
fn verify_rejects_fence_that_is_not_entire_valid_answer() {
    let fixture = create_fixture();
    let fenced = "```json\n{\"value\": \"a\"}\n```";
    for (text, reason) in [
        (format!("For example:\n{fenced}"), "not JSON"),
        (format!("{fenced}\nBut that is wrong."), "not JSON"),
        (format!("{fenced}\n{fenced}"), "not JSON"),
        ("```json\n{\"value\": \"a\"}".to_owned(), "not JSON"),
        ("```".to_owned(), "not JSON"),
        (
            "```json\n{\"value\": 1}\n```".to_owned(),
            "does not fit the schema",
        ),
    ] {
        fixture
            .expect_codex(Expectation::answer(json!({})).respond_with(&text))
            .run_twogate(VERIFY)
            .assert_exit_code(4)
            .assert_stderr_contains(reason);
    }
}

#[test]
fn gate_replays_stored_fenced_answer_without_second_call() {
    const GATE: &str = "gate auth --provider codex";
    let fixture = Fixture::new();
    fixture
        .expect_codex(Expectation::plan("Write a.txt."))
        .run_twogate("plan auth -m Write")
        .assert_success();
    fixture.run_twogate("approve auth plan").assert_success();
    fixture
        .expect_codex(Expectation::implement().write_file("a.txt", "one\n"))
        .run_twogate("impl auth")
        .assert_success();
    let answer = build_verdict(&["a.txt"], &[], &[]);
    fixture.expect_codex(
        Expectation::answer(json!({}))
            .respond_with(&format!("```json\n{answer}\n```"))
            .emit_response()
            .pause_at("answered"),
    );
    let mut child = fixture.spawn_twogate(GATE);
    fixture.wait_for_pause("answered");
    wait_for_responses(&fixture, 3);
    child.send_signal(Signal::KILL);
    child.wait();
    fixture.resume_stub("answered");
    wait_until("the provider to exit", || {
        fixture.list_running_stubs().is_empty().then_some(())
    });
    fixture.run_twogate(GATE).assert_success();
    assert_eq!(fixture.list_calls().len(), 3);
}
