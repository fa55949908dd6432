//! Receipts, `audit`, `release --commit`, `rebase`, `report`, `prune` and managed worktrees.

mod commits;
mod conflicts;
mod crash_recovery;
mod landing;
mod prune;
mod pull_requests;
mod ranges;
mod rebase_preservation;
mod rebases;
mod receipts;
mod report;
mod worktrees;

use crate::fixture::{Expectation, LaneFixture};

/// The worktree of the lane `a`.
const WORKTREE: &str = "../repo.lanes/a";
const LIST_CONTENT: &str = "1\n2\n3\n4\n5\n6\n7\n8\n9\n";

/// Takes a lane through both gates. `plan_args` is the lane name, followed by any flags for
/// `twogate plan`.
#[track_caller]
fn pass_both_gates(fixture: &LaneFixture, plan_args: &str, turn: Expectation) {
    let (lane, options) = plan_args.split_once(' ').unwrap_or((plan_args, ""));
    let options = format!("{options} -m 'Do the BRIEF-TEXT'");
    fixture.pass_plan_gate_in(".", lane, &options, "Follow the PLAN-TEXT.");
    fixture.implement_lane(lane, turn);
    fixture.approve_diff(lane);
}

/// Returns a turn that writes `{name}.txt`.
fn build_add_file_turn(name: &str) -> Expectation {
    Expectation::implement().write_file(&format!("{name}.txt"), &format!("{name}\n"))
}

/// Creates `lane` in its own worktree, with `{lane}.txt` committed on its branch.
#[track_caller]
fn land_lane(fixture: &LaneFixture, lane: &str) {
    pass_both_gates(
        fixture,
        &format!("{lane} --worktree"),
        build_add_file_turn(lane),
    );
    fixture
        .run_twogate(["release", lane, "--commit"])
        .assert_success();
}

/// Creates a repository whose check appends a line to `../checks` on each run, and fails if the
/// file `broken` exists.
fn create_fixture_with_check() -> LaneFixture {
    let fixture = LaneFixture::named("a");
    let check_command = format!(
        "echo ran >> {}/checks; test ! -e broken",
        fixture.root().display()
    );
    fixture.write_file(
        "twogate.toml",
        format!("[[check]]\nname = 'unit'\nrun = '{check_command}'\n"),
    );
    fixture.write_file("list", LIST_CONTENT).commit_all("Check");
    fixture
}

/// Returns the HEAD, index, status and diff of the worktree at `directory`.
fn read_worktree_state(fixture: &LaneFixture, directory: &str) -> String {
    fixture
        .run_shell(&format!(
            "cd {directory} && git rev-parse HEAD && git ls-files --stage && git status -s && git diff"
        ))
        .assert_success()
        .stdout
}
