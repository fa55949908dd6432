//! Tokens, time and cost, by phase and provider.

use serde_json::{Value, json};

use super::{build_review, build_write_turn, pass_plan_gate};
use crate::fixture::{Expectation, LaneFixture, Signal, wait_until};

/// Returns the phase, provider, call count and input tokens of each usage row.
fn get_usage_rows(fixture: &LaneFixture) -> Value {
    let summarize_row = |usage: &Value| {
        json!([
            usage["phase"],
            usage["provider"],
            usage["calls"],
            usage["tokens"]["input"]
        ])
    };
    fixture.get_status()["usage"]
        .as_array()
        .unwrap()
        .iter()
        .map(summarize_row)
        .collect()
}

#[test]
fn cumulative_thread_usage_is_not_double_counted() {
    let fixture = LaneFixture::named("auth");
    pass_plan_gate(&fixture)
        .expect_writer(build_write_turn("one\n").with_usage(150, 0, 5))
        .expect_reviewer(build_review(&["Wrong."], &[]).with_usage(1000, 0, 1));
    fixture
        .expect_writer(build_write_turn("two\n").with_usage(150, 0, 5))
        .expect_reviewer(build_review(&[], &["F1"]).with_usage(2000, 0, 1))
        .run_twogate("run auth")
        .assert_success();
    let expected = json!([
        ["plan", fixture.get_writer(), 1, 100],
        ["impl", fixture.get_writer(), 1, 150],
        ["revise", fixture.get_writer(), 1, 150],
        ["gate", fixture.get_reviewer(), 2, 3000]
    ]);
    assert_eq!(get_usage_rows(&fixture), expected);
    let usage = fixture.get_status()["usage"].take();
    for row in usage.as_array().unwrap() {
        // Only Claude reports a cost, and the stub's is the same for each call.
        let expected_cost = match row["provider"].as_str() {
            Some("claude") => json!(0.25 * row["calls"].as_f64().unwrap()),
            _ => Value::Null,
        };
        assert_eq!(row["cost"], expected_cost, "{usage}");
    }
    for command in ["status auth", "log auth"] {
        let output = fixture
            .run_twogate(command)
            .assert_success()
            .assert_stdout_contains("150")
            .assert_stdout_contains("$");
        assert!(
            !output.stdout.contains(" 250 ") && !output.stdout.contains(" 400 "),
            "{output}"
        );
    }
}

#[test]
fn unreported_usage_is_unknown() {
    let fixture = LaneFixture::named("auth");
    pass_plan_gate(&fixture)
        .expect_writer(build_write_turn("one\n").without_usage())
        .run_twogate("impl auth")
        .assert_success();
    assert_eq!(
        get_usage_rows(&fixture)[1],
        json!(["impl", fixture.get_writer(), 1, null])
    );
    fixture
        .run_twogate("status auth")
        .assert_stdout_contains("unknown");
    fixture
        .run_twogate("log auth")
        .assert_stdout_contains("unknown");
}

#[test]
fn interrupted_call_is_counted_once() {
    let fixture = LaneFixture::named("auth");
    pass_plan_gate(&fixture)
        .expect_writer(build_write_turn("one\n").hang())
        .expect_writer(Expectation::implement());
    fixture
        .expect_reviewer(build_review(&[], &[]).hang())
        .expect_reviewer(build_review(&[], &[]));
    for log_count in [2, 4] {
        let mut child = fixture.spawn_twogate("run auth");
        fixture.wait_for_pause("hang");
        wait_until("the provider's first event", || {
            (super::resume::read_provider_logs(&fixture).len() == log_count).then_some(())
        });
        child.send_signal(Signal::TERM);
        child.wait().assert_exit_code(143);
    }
    fixture.run_twogate("run auth").assert_success();
    assert_eq!(
        get_usage_rows(&fixture),
        json!([
            ["plan", fixture.get_writer(), 1, 100],
            ["impl", fixture.get_writer(), 2, null],
            ["gate", fixture.get_reviewer(), 2, null]
        ])
    );
}

repeat_with_claude_writer![
    cumulative_thread_usage_is_not_double_counted,
    unreported_usage_is_unknown,
    interrupted_call_is_counted_once,
];
