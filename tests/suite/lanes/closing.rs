//! Closing and reopening a lane. A closed lane does not affect later work.

use serde_json::json;

use super::{CHANGED_PATHS, LaneFixture, PLAN, build_app_text};
use crate::fixture::Expectation;

/// Asserts that no lane is open, and that an unrelated lane can be implemented and released.
#[track_caller]
fn assert_later_work_is_unaffected(fixture: &LaneFixture) {
    fixture.write_file("app.txt", build_app_text("mine", "end"));
    assert_eq!(
        fixture
            .run_twogate("status --json")
            .assert_success()
            .parse_json()["lanes"],
        json!([])
    );
    fixture.pass_plan_gate("next");
    let output = fixture
        .expect_codex(Expectation::implement().write_file("next.rs", "\n"))
        .run_twogate("impl next")
        .assert_success();
    assert!(!output.stderr.contains("auth"), "{output}");
    fixture.approve_diff("next");
    fixture
        .run_twogate("release next --commit")
        .assert_success();
}

#[test]
fn lane_lands_after_release_and_commit() {
    let fixture = LaneFixture::new().with_approved_lane();
    fixture.run_twogate("release auth").assert_success();
    fixture.assert_state("released", 0);
    fixture.run_git("commit -qam Half");
    fixture.assert_state("released", 0);
    fixture.commit_all("The rest");
    assert_later_work_is_unaffected(&fixture);
    fixture
        .run_twogate("status --all")
        .assert_success()
        .assert_stdout_contains("auth")
        .assert_stdout_contains("landed");
}

#[test]
fn lane_lands_when_remote_contains_approved_change() {
    let fixture = LaneFixture::on_feature_branch().with_approved_lane();
    fixture.commit_all("Add a login");
    fixture.assert_state("approved", 0);
    fixture.run_git("push -qu origin feature");
    assert_later_work_is_unaffected(&fixture);
}

#[test]
fn landing_is_detected_after_later_commits_and_branch_switch() {
    let fixture = LaneFixture::on_feature_branch().with_approved_lane();
    fixture.run_twogate("release auth").assert_success();
    fixture.commit_all("Add a login");
    fixture
        .write_file("auth.rs", "fn later() {}\n")
        .commit_all("Later");
    fixture.run_git("switch -q main");
    fixture.assert_state("landed", 0);
}

#[test]
fn lane_lands_after_upstream_squash_and_branch_deletion() {
    let fixture = LaneFixture::on_feature_branch().with_approved_lane();
    fixture.commit_all("Add a login");
    fixture.run_git("push -q origin feature");
    fixture.push_upstream("news.txt", "News.\n");
    fixture
        .run_shell(
            "cd ../upstream && git merge -q --squash origin/feature && git commit -qm Squashed",
        )
        .assert_success();
    fixture
        .run_shell("cd ../upstream && git push -q origin main :feature")
        .assert_success();
    fixture
        .run_shell("git switch -q main && git pull -q --prune && git branch -qD feature")
        .assert_success();
    fixture.assert_state("landed", 0);
}

#[test]
fn pushing_unapproved_change_does_not_land_lane() {
    let fixture = LaneFixture::on_feature_branch().with_implemented_lane();
    fixture.commit_all("Add a login");
    fixture.run_git("push -qu origin feature");
    fixture.assert_state("review", 3);
    assert_eq!(fixture.list_diff_paths(), CHANGED_PATHS);
}

#[test]
fn release_at_closes_lane_at_earlier_commit() {
    let fixture = LaneFixture::new().with_approved_lane();
    let commit = fixture.commit_all("Add a login");
    fixture
        .write_file("auth.rs", "fn later() {}\n")
        .commit_all("Later");
    fixture.assert_refused("release auth", "changed after it was approved");
    assert!(
        fixture
            .get_status_field("detail")
            .contains(&format!("`twogate release auth --at {commit:.12}`"))
    );
    fixture.assert_refused(
        "release auth --at HEAD",
        "lacks part of the approved change",
    );
    fixture.assert_refused(
        "release auth --at HEAD~2",
        "lacks part of the approved change",
    );
    fixture.assert_refused("release auth --at nowhere", "is not a commit");
    fixture
        .run_twogate("release auth --at HEAD~")
        .assert_success();
    assert!(fixture.get_status_field("detail").contains(&commit[..12]));
    assert_later_work_is_unaffected(&fixture);
}

#[test]
fn release_at_refuses_unapproved_content() {
    let fixture = LaneFixture::new().with_implemented_lane();
    fixture.run_twogate("show auth diff").assert_success();
    fixture.assert_refused("release auth --at HEAD", "has not been approved");
    fixture.run_twogate("approve auth review").assert_success();
    fixture
        .write_file("extra.rs", "\n")
        .commit_all("Add a login, and more");
    fixture.assert_refused("release auth --at HEAD", "unreviewed versions of extra.rs");
}

#[test]
fn release_of_landed_lane_refuses_later_edits() {
    let fixture = LaneFixture::new().with_landed_lane();
    fixture.run_twogate("release auth").assert_success();
    fixture.write_file("auth.rs", "fn backdoor() {}\n");
    fixture.assert_refused("release auth", "is closed");
    fixture.assert_refused("release auth --commit", "is closed");
}

#[test]
fn abandon_keeps_edits_and_unblocks_repository() {
    let fixture = LaneFixture::new().with_implemented_lane();
    for _ in 0..2 {
        fixture.run_twogate("abandon auth").assert_success();
    }
    assert_eq!(
        fixture.run_git("status --porcelain"),
        " M app.txt\n?? auth.rs"
    );
    fixture.assert_state("abandoned", 0);
    assert_later_work_is_unaffected(&fixture);
}

#[test]
fn closed_lane_refuses_commands_and_retains_plan_and_log() {
    let fixture = LaneFixture::new().with_approved_lane();
    fixture.run_twogate("abandon auth").assert_success();
    for command in [
        "impl auth",
        "revise auth -m More",
        "show auth diff",
        "approve auth plan",
        "reject auth review No",
        "gate auth",
        "rebase auth",
        "release auth",
        "release auth --at HEAD",
        "wave auth",
    ] {
        fixture.assert_refused(command, "`auth` is closed: it was abandoned");
    }
    fixture
        .run_twogate("show auth plan")
        .assert_success()
        .assert_stdout_contains(PLAN);
    fixture
        .run_twogate("log auth")
        .assert_success()
        .assert_stdout_contains("Abandoned");
}

#[test]
fn reused_lane_name_inherits_no_approval() {
    let fixture = LaneFixture::new().with_landed_lane().with_planned_lane();
    assert_eq!(fixture.get_status()["base"], json!(null));
    fixture.assert_refused("impl auth", "the plan of `auth` has not been approved");
    fixture.run_twogate("approve auth plan").assert_success();
    fixture.assert_refused("release auth", "has not been implemented");
}

#[test]
fn prompt_reopens_landed_lane_on_same_thread_at_head() {
    let fixture = LaneFixture::new().with_landed_lane();
    let previous_call = fixture.get_last_call();
    let head = fixture.write_file("news.txt", "News.\n").commit_all("News");
    fixture
        .assert_refused("revise auth -m Rename", "it landed")
        .assert_stderr_contains("twogate prompt auth");
    fixture.expect_codex(
        Expectation::implement()
            .on_thread_of(&previous_call)
            .when_prompt_contains("Rename it")
            .write_file("auth.rs", "fn sign_in() {}\n"),
    );
    fixture
        .run_twogate("prompt auth 'Rename it'")
        .assert_success();
    fixture.assert_state("review", 3);
    assert_eq!(fixture.get_status_field("base"), head);
    fixture.assert_refused("release auth", "has not been approved");
    fixture
        .expect_claude(Expectation::approve(&["auth.rs"]).when_prompt_contains("Rename it"))
        .run_twogate("gate auth")
        .assert_success();
    fixture.run_next_commands();
    assert_eq!(fixture.list_committed_paths(), ["auth.rs"]);
}

#[test]
fn prompt_without_changes_leaves_lane_landed() {
    let fixture = LaneFixture::new().with_landed_lane();
    let status_before = fixture.get_status();
    fixture
        .expect_codex(Expectation::implement().respond_with("Because."))
        .run_twogate("prompt auth Why?")
        .assert_success()
        .assert_stdout_contains("Because.");
    fixture.assert_state("landed", 0);
    assert_eq!(fixture.get_status()["detail"], status_before["detail"]);
    fixture.run_twogate("release auth").assert_success();
    assert_later_work_is_unaffected(&fixture);
}

#[test]
fn review_of_reopened_abandoned_lane_includes_earlier_changes() {
    let fixture = LaneFixture::new().with_implemented_lane();
    fixture.run_twogate("abandon auth").assert_success();
    fixture
        .expect_codex(Expectation::implement().write_file("more.rs", "\n"))
        .run_twogate("prompt auth More")
        .assert_success();
    fixture
        .expect_claude(Expectation::approve(&["app.txt", "auth.rs", "more.rs"]))
        .run_twogate("gate auth")
        .assert_success();
    fixture.assert_prompt_contains("+fn login");
    fixture.assert_prompt_excludes("no longer under review");
}
