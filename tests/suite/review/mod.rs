//! The review engine: shards, the response cache and resumed reviewer threads.

mod cache;
mod shards;
mod threads;

use serde_json::{Value, json};

use crate::fixture::{Call, Expectation, Fixture, LaneFixture, build_verdict};

/// With [`SHARD_BYTES`], each of these files is one shard.
pub const PATHS: [&str; 3] = ["a/one.txt", "b/two.txt", "c/three.txt"];
pub const SHARD_BYTES: &str = "3000";

/// Returns `line_count` distinct lines, such as `a/one.txt line 7`.
pub fn build_text(path: &str, line_count: usize) -> String {
    let lines = (1..=line_count).map(|number| format!("{path} line {number}"));
    lines.collect::<Vec<_>>().join("\n") + "\n"
}

pub fn write_sharded_change(fixture: &Fixture) {
    fixture.set_env("CL_REVIEW_SHARD_BYTES", SHARD_BYTES);
    for path in PATHS {
        fixture.write_file(path, build_text(path, 100));
    }
}

/// Text that only the prompt of a new thread for the shard of `path` has.
pub fn build_shard_marker(path: &str) -> String {
    format!("+{path} line 90\n")
}

/// Replaces line 50 of the file at `path`.
pub fn edit_line(fixture: &Fixture, path: &str, text: &str) {
    let mut lines: Vec<_> = fixture.read_file(path).lines().map(String::from).collect();
    text.clone_into(&mut lines[49]);
    fixture.write_file(path, lines.join("\n") + "\n");
}

pub fn build_pass(paths: &[&str]) -> Value {
    json!({"pass": true, "findings": [], "detail": "Read it.", "reviewed_paths": paths})
}

/// Creates a lane at gate 2, whose change is [`PATHS`] in one shard.
fn create_lane() -> LaneFixture {
    let fixture = LaneFixture::named("auth").with_ready_lane();
    let mut turn = Expectation::implement();
    for path in PATHS {
        turn = turn.write_file(path, &build_text(path, 100));
    }
    fixture.implement_lane("auth", turn);
    fixture
}

fn create_sharded_lane() -> LaneFixture {
    let fixture = create_lane();
    fixture.set_env("CL_REVIEW_SHARD_BYTES", SHARD_BYTES);
    fixture
}

fn build_resolution(paths: &[&str], ids: &[&str]) -> Expectation {
    Expectation::answer(build_verdict(paths, &[], ids))
}

/// Matches the prompt of a new thread for the shard of `path`.
fn for_shard(expectation: Expectation, path: &str) -> Expectation {
    expectation.when_prompt_contains(&build_shard_marker(path))
}

/// Expects a new thread for each of `paths`, which approves its shard.
fn expect_shard_approvals(fixture: &Fixture, paths: &[&str]) {
    for path in paths {
        fixture.expect_claude(for_shard(Expectation::approve(&[path]), path));
    }
}

/// Runs `command`, and returns the calls that it made.
#[track_caller]
fn run_and_list_calls(fixture: &Fixture, command: &str, exit_code: i32) -> Vec<Call> {
    let call_count = fixture.list_calls().len();
    fixture.run_twogate(command).assert_exit_code(exit_code);
    fixture.list_calls().split_off(call_count)
}
