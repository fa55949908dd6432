//! Ordinary git and shell work around lanes, which must neither be blocked nor hide a change.

mod attribution;
mod broken_lanes;
mod locations;
mod output_files;
mod pull_requests;
mod submodules;

use crate::fixture::lane::{LaneFixture, PLAN};
use crate::fixture::{CommandOutput, Expectation};
use crate::validate::build_review;

/// Opens `lane` in its own worktree, with one turn that runs `script`.
#[track_caller]
fn implement_in_worktree(fixture: &LaneFixture, lane: &str, script: &str) {
    fixture.pass_plan_gate_in(".", lane, "-m Brief --worktree", PLAN);
    fixture.implement_lane(lane, Expectation::implement().run_shell(script));
}

/// Creates a repository with a remote and the `pre-push` guard.
fn create_guarded_repository() -> LaneFixture {
    let fixture = LaneFixture::new();
    fixture.add_remote();
    fixture.run_twogate("init --hooks").assert_success();
    fixture
}

/// Runs `script`, which calls `validate` once. Both reviewers cover exactly `paths`.
#[track_caller]
fn run_validate(fixture: &LaneFixture, script: &str, paths: &[&str]) -> CommandOutput {
    fixture
        .expect_codex(Expectation::answer(build_review(paths, &[])))
        .expect_claude(Expectation::answer(build_review(paths, &[])));
    fixture.run_shell(script)
}

#[track_caller]
fn assert_push_denied(fixture: &LaneFixture, branch: &str, reason: &str) {
    fixture
        .run_shell(&format!("git push -q origin {branch}"))
        .assert_exit_code(1)
        .assert_stderr_contains(reason);
}
