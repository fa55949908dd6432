//! Follow-ups on a pushed branch, while main advances.

use super::{assert_push_denied, create_guarded_repository};
use crate::fixture::Expectation;
use crate::fixture::lane::LaneFixture;

/// Lands `auth` on the pushed branch `feature`, pushes an unrelated commit to main, and reopens the
/// lane with an unreviewed edit of `auth.rs`.
fn create_follow_up() -> LaneFixture {
    let fixture = create_guarded_repository();
    fixture.run_git("switch -qc feature");
    let fixture = fixture.with_approved_lane();
    fixture
        .run_shell(
            "twogate release auth --commit && git push -qu origin feature && \
             git clone -q ../origin.git ../upstream && cd ../upstream && echo x >other.txt && \
             git add -A && git commit -qm Other && git push -q",
        )
        .assert_success();
    fixture
        .expect_codex(Expectation::implement().run_shell("echo feedback >>auth.rs"))
        .run_twogate("prompt auth Feedback")
        .assert_success();
    fixture
}

#[test]
fn rebase_keeps_follow_up_approval_after_git_updates_branch() {
    for update in [
        "git commit -qam Feedback && git pull -q --rebase origin main",
        "git pull -q --rebase --autostash origin main",
        "git pull -q --no-rebase --no-edit origin main",
    ] {
        let fixture = create_follow_up();
        fixture.approve_diff("auth");
        fixture.run_shell(update).assert_success();
        let result = fixture.run_twogate("rebase auth --json").assert_success();
        let result = result.parse_json();
        assert_eq!(result["overlap"], serde_json::json!([]), "{update}");
        assert_eq!(result["status"]["state"], "approved", "{update}");
        fixture
            .run_shell(
                "twogate release auth --commit && git push -qf origin feature && \
                 twogate audit origin/main..feature",
            )
            .assert_success();
    }
}

#[test]
fn rebase_keeps_unreviewed_follow_up_in_diff_after_git_rewrites_base() {
    for (commit_command, expected_paths) in [
        ("git commit -qam Feedback", &["auth.rs"][..]),
        ("git commit -qa --amend --no-edit", &["app.txt", "auth.rs"]),
    ] {
        let fixture = create_follow_up();
        fixture
            .run_shell(&format!(
                "{commit_command} && git pull -q --rebase origin main && twogate rebase auth"
            ))
            .assert_success();
        let paths = fixture.list_diff_paths();
        let paths: Vec<_> = paths
            .iter()
            .map(|path| path.trim_end_matches('*'))
            .collect();
        assert_eq!(paths, expected_paths, "{commit_command}");
        assert_push_denied(&fixture, "+feature", "auth.rs");
    }
}

#[test]
fn rebase_keeps_approval_after_squash_merge_of_base() {
    let fixture = create_follow_up();
    fixture.approve_diff("auth");
    fixture.run_git("fetch -q");
    fixture.assert_refused("rebase auth --onto origin/main", "does not contain");
    fixture
        .run_shell(
            "cd ../upstream && git merge -q --squash origin/feature && git commit -qm Squash && \
             echo later >app.txt && git commit -qam Later && git push -q",
        )
        .assert_success();
    fixture
        .run_shell("git fetch -q && twogate rebase auth --onto origin/main")
        .assert_success();
    fixture.assert_state("approved", 0);
    assert_eq!(fixture.list_diff_paths(), ["auth.rs"]);
    assert_eq!(fixture.read_file("app.txt"), "later\n");
}
