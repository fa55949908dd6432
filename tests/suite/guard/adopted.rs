//! The guard on a lane that adopted the user's own commits.

use super::{assert_allowed, assert_denied};
use crate::fixture::{Expectation, LaneFixture};

const PUSH: &[&str] = &["git push origin feature"];

#[test]
fn push_of_own_commits_is_denied_until_net_change_is_approved() {
    let fixture = LaneFixture::with_own_commits().with_adopted_lane();
    assert_denied(&fixture, "twogate show auth diff", PUSH);
    fixture.approve_diff("auth");
    assert_allowed(&fixture, PUSH);
    assert_denied(
        &fixture,
        "auth.rs",
        &["git push origin HEAD~4:refs/heads/part"],
    );
    assert_denied(
        &fixture,
        "debug.txt",
        &["git push origin HEAD~1:refs/heads/part"],
    );
    fixture
        .write_file("later.txt", "later\n")
        .commit_all("Add more");
    assert_denied(&fixture, "later.txt", PUSH);
}

#[test]
fn push_is_denied_until_approved_fix_is_committed() {
    let fixture = LaneFixture::with_own_commits().with_adopted_lane();
    fixture.write_file("auth.rs", "fixed\n");
    fixture.approve_diff("auth");
    assert_denied(&fixture, "twogate release auth --commit", PUSH);
    assert_allowed(&fixture, &["git commit -am Fix && git push origin feature"]);
}

#[test]
fn push_of_replaced_version_from_turn_is_denied() {
    let fixture = LaneFixture::with_own_commits().with_adopted_lane();
    fixture.expect_codex(Expectation::implement().write_file("auth.rs", "unreviewed\n"));
    fixture.run_twogate("revise auth More").assert_success();
    fixture.commit_all("Keep the turn's version");
    fixture
        .write_file("auth.rs", "fixed\n")
        .commit_all("Replace it");
    fixture.approve_diff("auth");
    assert_denied(&fixture, "git reset --soft", PUSH);
}
