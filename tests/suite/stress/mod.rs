//! Crashes, signals and races, tested through the real binary.

mod crashes;
mod races;
mod real;
mod signals;

use crate::fixture::{Expectation, LaneFixture};

/// The commands that take the lane `x` from brief to release.
const STEPS: [&str; 6] = [
    "plan x -m Brief",
    "approve x plan",
    "impl x",
    "show x diff",
    "approve x review",
    "release x",
];

/// Makes every provider call succeed, after any expectation that is already queued.
fn expect_successful_calls(fixture: &LaneFixture) {
    for expectation in [
        Expectation::plan("Add a."),
        Expectation::replan("Add a."),
        Expectation::implement().write_file("a", "done\n"),
    ] {
        fixture.expect_codex(expectation.always());
    }
    fixture.expect_claude(Expectation::approve(&["a", "b"]).always());
}

/// Runs the first `step_count` of [`STEPS`] in a new fixture, and clears its expectations.
fn create_lane_after_steps(step_count: usize) -> LaneFixture {
    let fixture = LaneFixture::named("x");
    expect_successful_calls(&fixture);
    for step in &STEPS[..step_count] {
        fixture.run_twogate(*step).assert_success();
    }
    fixture.clear_expectations();
    fixture
}

/// Runs the printed commands until the lane has landed, asserts that the worktree is clean, and
/// returns the commands.
#[track_caller]
fn run_until_landed(fixture: &LaneFixture) -> Vec<String> {
    let commands = fixture.run_next_commands();
    assert_eq!(fixture.run_git("status --porcelain"), "");
    commands
}
