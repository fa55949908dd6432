//! Which branch `validate` takes as the base.

use super::build_review;
use crate::fixture::{Expectation, Fixture};

/// Commits a new file for each of `paths`.
fn commit_files(fixture: &Fixture, paths: &[&str]) {
    for path in paths {
        fixture.write_file(path, "new\n").commit_all(path);
    }
}

/// Asserts that exactly `paths` are reviewed against `base`, and returns the reason for that base.
#[track_caller]
fn assert_base(fixture: &Fixture, base: &str, paths: &[&str]) -> String {
    fixture.expect_codex(Expectation::answer(build_review(paths, &[])));
    let output = fixture.run_twogate("validate --json --provider codex --no-cache");
    let report = output.assert_success().parse_json();
    assert_eq!(report["base"], base);
    assert_eq!(report["files"], paths.len());
    report["base_reason"].as_str().unwrap().to_owned()
}

fn create_fixture_with_remote() -> Fixture {
    let fixture = Fixture::new();
    fixture.add_remote();
    fixture
}

#[test]
fn fork_with_stale_origin_uses_upstream_main() {
    let fixture = create_fixture_with_remote();
    fixture.run_git("init -q --bare ../upstream.git");
    fixture.run_git("remote add upstream ../upstream.git");
    commit_files(&fixture, &["landed.txt"]);
    fixture.run_git("push -q upstream main");
    fixture.run_git("switch -qc topic --track upstream/main");
    commit_files(&fixture, &["a.txt"]);
    let reason = assert_base(&fixture, "upstream/main", &["a.txt"]);
    assert_eq!(reason, "the nearest of upstream/main, origin/main");
    fixture.run_git("push -qu origin topic");
    assert_base(&fixture, "upstream/main", &["a.txt"]);
}

#[test]
fn branch_tracking_develop_omits_commits_that_landed_there() {
    let fixture = create_fixture_with_remote();
    fixture.run_git("switch -qc develop");
    commit_files(&fixture, &["landed.txt"]);
    fixture.run_git("push -qu origin develop");
    assert_base(&fixture, "origin/main", &["landed.txt"]);
    fixture.run_git("switch -qc topic --track origin/develop");
    commit_files(&fixture, &["a.txt"]);
    assert_base(&fixture, "origin/develop", &["a.txt"]);
}

#[test]
fn branch_tracking_own_pushed_copy_reviews_all_its_commits() {
    for remote_name in ["topic", "jo/topic", "ticket-12"] {
        let fixture = create_fixture_with_remote();
        fixture.run_git("switch -qc topic");
        commit_files(&fixture, &["a.txt"]);
        fixture.run_git(["push", "-qu", "origin", &format!("topic:{remote_name}")]);
        assert_base(&fixture, "origin/main", &["a.txt"]);
        commit_files(&fixture, &["b.txt"]);
        let reason = assert_base(&fixture, "origin/main", &["a.txt", "b.txt"]);
        assert_eq!(reason, "the default branch");
    }
}

#[test]
fn upstream_with_any_name_is_base_once_branch_has_own_commit() {
    let fixture = create_fixture_with_remote();
    fixture.run_git("switch -qc scratch");
    commit_files(&fixture, &["landed.txt"]);
    fixture.run_git("update-ref refs/remotes/origin/release-2 HEAD");
    fixture.run_git("switch -qc fix --track origin/release-2");
    assert_base(&fixture, "origin/main", &["landed.txt"]);
    commit_files(&fixture, &["a.txt"]);
    assert_base(&fixture, "origin/release-2", &["a.txt"]);
}

#[test]
fn contributor_remote_and_local_main_hide_no_commit() {
    let fixture = create_fixture_with_remote();
    commit_files(&fixture, &["a.txt"]);
    fixture.run_git("remote add alice ../alice.git");
    fixture.run_git("update-ref refs/remotes/alice/main HEAD");
    fixture.run_git("switch -qc pr-7 --track alice/main");
    assert_base(&fixture, "origin/main", &["a.txt"]);
}

#[test]
fn only_remote_is_used_under_any_name() {
    let fixture = create_fixture_with_remote();
    fixture.run_git("remote rename origin github");
    commit_files(&fixture, &["a.txt"]);
    assert_base(&fixture, "github/main", &["a.txt"]);
}

#[test]
fn branch_updated_by_merge_uses_latest_merge_base() {
    let fixture = Fixture::new();
    fixture.run_git("switch -qc topic");
    commit_files(&fixture, &["a.txt"]);
    fixture.run_git("switch -q main");
    commit_files(&fixture, &["landed.txt"]);
    fixture.run_git("switch -q topic");
    fixture.run_git("merge -q -m Update-from-main main");
    assert_base(&fixture, "main", &["a.txt"]);
    assert!(!fixture.get_last_call().prompt.contains("Update-from-main"));
}
