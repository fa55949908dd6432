//! What an approval requires: every changed byte displayed or disclosed, policy loaded or named,
//! and hooks run.

pub mod checks;
mod diffs;
mod hooks;
mod instructions;
mod omissions;
mod policy;
mod renames;
mod verdicts;

use crate::fixture::{Expectation, LaneFixture};

/// Plans the lane `x` with `plan_options`, approves the plan, and runs `command` as its write turn.
#[track_caller]
fn implement_lane(fixture: &LaneFixture, plan_options: &str, command: &str) {
    fixture.pass_plan_gate_in(".", "x", &format!("{plan_options} -m Edit"), "Edit it.");
    fixture.implement_lane("x", Expectation::implement().run_shell(command));
}
