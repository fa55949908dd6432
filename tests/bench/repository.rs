//! Creates the repositories and lanes that are measured.

use std::path::Path;
use std::time::Duration;

use crate::fixture::{Expectation, Fixture, LaneFixture};

/// A shell command that publishes all changes.
pub const PUBLISH_COMMAND: &str = "git add -A && git commit -m x && git push";

/// Creates a repository with 100 files and a remote.
pub fn create_small_repository() -> LaneFixture {
    let fixture = LaneFixture::named("one");
    for index in 0..100 {
        fixture.write_file(
            format!("src/{}/{index}.txt", index % 10),
            format!("line {index}\n").repeat(100),
        );
    }
    fixture.commit_all("Add files");
    fixture.add_remote();
    wait_for_clock_tick(&fixture);
    fixture
}

/// Checks out the `HEAD` of the repository at `source` in a new fixture.
pub fn create_large_repository(source: &Path) -> LaneFixture {
    let fixture = LaneFixture::from_fixture(Fixture::unborn(), "one");
    let commit = borrow_objects(&fixture, source);
    fixture.run_git(&format!("-c checkout.workers=0 reset -q --hard {commit}"));
    fixture.run_git("update-ref refs/remotes/origin/main HEAD");
    fixture
}

/// Makes the objects of the repository at `source` readable in `fixture`, and returns its `HEAD`.
pub fn borrow_objects(fixture: &Fixture, source: &Path) -> String {
    let source = source.canonicalize().expect("the large repository exists");
    let query_source = |query: &str| {
        let args = format!("rev-parse --path-format=absolute {query}");
        fixture
            .build_command("git", &args)
            .current_dir(&source)
            .run()
            .assert_success()
            .stdout
    };
    fixture.write_file(
        ".git/objects/info/alternates",
        query_source("--git-path objects"),
    );
    query_source("HEAD").trim().to_owned()
}

pub fn create_ready_lane(fixture: &LaneFixture, lane: &str) {
    fixture.pass_plan_gate_in(".", lane, "-m 'Add them'", "Add the files.");
}

/// Takes the lane `one` through both gates, with `turn` as its write turn.
pub fn create_approved_lane(fixture: &LaneFixture, turn: Expectation) {
    create_ready_lane(fixture, "one");
    fixture.implement_lane("one", turn);
    fixture.approve_diff("one");
}

pub fn build_new_file_turn() -> Expectation {
    Expectation::implement().write_file("new.txt", "new\n")
}

/// Git rereads files that were modified in the same second as its index, which would slow down the
/// baseline.
pub fn wait_for_clock_tick(fixture: &Fixture) {
    std::thread::sleep(Duration::from_millis(1100));
    fixture.run_git("status");
}
