//! Pushes, tags and merges are evaluated by the commits that they name.

use super::{
    assert_allowed, assert_denied, create_approved_lane, create_implemented_lane,
    get_denial_reason, pass_plan_gate,
};
use crate::fixture::{Expectation, LaneFixture};

/// Commits the unreviewed change on `side`, then checks out `main` and adds an unrelated commit.
fn create_lane_on_side_branch() -> LaneFixture {
    let fixture = create_implemented_lane();
    fixture.run_shell("git switch -qc side && git add -A && git commit -qm wip; twogate status; git switch -q main").assert_success();
    fixture.write_file("fix.txt", "fix\n").commit_all("Fix");
    fixture
}

#[test]
fn push_is_evaluated_by_its_refspecs() {
    let fixture = create_lane_on_side_branch();
    let lane_commit = fixture.run_git("rev-parse side");
    assert_denied(
        &fixture,
        "a.txt, b.txt",
        &[
            "git push origin side",
            "git push origin main +side:main",
            "git push -fu origin refs/heads/side:refs/heads/other",
            &format!("git push origin {lane_commit}:refs/heads/x"),
            "git push origin 'refs/heads/*:refs/heads/*'",
            "git push --all",
            "git push --mirror ../elsewhere.git",
            "git push origin :",
            "git push --dry-run --no-dry-run origin side",
            "git push -o -n origin side",
            "git switch side && git push origin HEAD",
        ],
    );
    assert_allowed(
        &fixture,
        &[
            "git push",
            "git push origin main",
            "git push origin main:side",
            "git push origin side~1:refs/heads/x",
            "git push --tags",
        ],
    );
}

#[test]
fn push_without_refspec_follows_git_config() {
    for setting in [
        "push.default matching",
        "remote.origin.push side",
        "remote.origin.mirror true",
    ] {
        let fixture = create_lane_on_side_branch();
        fixture.run_git(&format!("config {setting}"));
        assert_denied(&fixture, "a.txt", &["git push", "git push origin"]);
    }
}

#[test]
fn tag_target_is_evaluated_on_creation_and_on_push() {
    let fixture = create_lane_on_side_branch();
    assert_denied(
        &fixture,
        "a.txt",
        &["git tag v1 side", "git tag -am 'Release one' v1 side"],
    );
    assert_allowed(
        &fixture,
        &["git tag v1", "git tag -a v1 -m side && git push origin v1"],
    );
    fixture.run_git("tag -am one v1 side");
    assert_denied(
        &fixture,
        "a.txt",
        &[
            "git push --tags",
            "git push origin v1",
            "git push origin tag v1",
            "git tag v1; git push origin v1",
        ],
    );
}

#[test]
fn merge_is_evaluated_by_incoming_commits() {
    let fixture = create_lane_on_side_branch();
    assert_denied(
        &fixture,
        "a.txt",
        &[
            "git merge side",
            "git merge --squash side",
            "git merge --no-ff -m x -",
            "git pull . side",
        ],
    );
    fixture.run_git("switch -q side");
    assert_allowed(
        &fixture,
        &[
            "git merge main",
            "git merge origin/main",
            "git pull --rebase",
        ],
    );
}

#[test]
fn merge_and_push_of_reviewed_change_are_allowed() {
    let fixture = create_approved_lane();
    fixture
        .run_shell("git switch -qc side && git add -A && git commit -qm work")
        .assert_success();
    assert_allowed(
        &fixture,
        &[
            "git checkout main && git merge side && git push",
            "git switch main && git merge --no-ff side && git push",
        ],
    );
}

#[test]
fn push_or_tag_of_partial_change_is_denied() {
    let fixture = create_approved_lane();
    assert_allowed(&fixture, &["git add a.txt && git commit -m half"]);
    fixture
        .run_shell("git add a.txt && git commit -qm half")
        .assert_success();
    snap!(get_denial_reason(&fixture, "git push"));
    assert_denied(&fixture, "b.txt", &["git tag v1"]);
    fixture.commit_all("The rest");
    assert_allowed(&fixture, &["git push", "git tag v1"]);
    assert_denied(&fixture, "b.txt", &["git push origin HEAD~:main"]);
}

#[test]
fn push_of_committed_and_reverted_secret_is_denied_until_squashed() {
    let fixture = create_approved_lane();
    fixture.run_shell("git add -A && git commit -qm work && echo token >key && git add key && git commit -qm oops && git revert --no-edit HEAD").assert_success();
    let reason = super::run_hook(super::build_hook(&fixture, "git push"))
        .unwrap()
        .1;
    snap!(fixture.redact(&reason));
    let squash_command = reason
        .split('`')
        .find(|part| part.starts_with("git reset"))
        .unwrap();
    fixture.run_shell(squash_command).assert_success();
    assert_allowed(&fixture, &["git push"]);
}

#[test]
fn lane_in_linked_worktree_is_guarded_from_other_worktrees() {
    let fixture = LaneFixture::named("auth");
    fixture.add_remote();
    fixture.run_git("worktree add -q ../side");
    pass_plan_gate(&fixture, "auth", "../side");
    fixture.expect_codex(Expectation::implement().write_file("a.txt", "lane a\n"));
    fixture
        .run_shell("cd ../side && twogate impl auth && git add -A && git commit -qm wip")
        .assert_success();
    assert_denied(
        &fixture,
        "a.txt",
        &[
            "git merge side",
            "git push origin side",
            "git -C ../side push origin HEAD",
        ],
    );
    assert_allowed(
        &fixture,
        &[
            "echo x >>README.md && git commit -am x",
            "make test && git push origin main",
        ],
    );
    fixture.approve_diff("auth");
    assert_allowed(&fixture, &["git merge side && git push"]);
}

#[test]
fn push_of_cherry_picked_lane_change_is_denied() {
    let fixture = create_lane_on_side_branch();
    fixture
        .run_shell("git switch -qc copy && git cherry-pick side && git switch -q main")
        .assert_success();
    assert_denied(&fixture, "a.txt", &["git push origin copy"]);
    fixture.run_git("merge copy");
    assert_denied(&fixture, "`auth`", &["git push"]);
}

#[test]
fn deletions_non_commit_refs_and_published_commits_are_allowed() {
    let fixture = create_lane_on_side_branch();
    fixture
        .run_shell("git update-ref refs/twogate/receipts/x $(git hash-object -w README.md)")
        .assert_success();
    assert_allowed(
        &fixture,
        &[
            "git push origin 'refs/twogate/receipts/*'",
            "git push origin :side",
            "git push origin --delete side",
        ],
    );
    fixture.run_git("push -q origin side");
    assert_allowed(&fixture, &["git tag v1 side", "git merge side"]);
}

#[test]
fn abort_of_conflicting_merge_is_allowed() {
    let fixture = super::create_ready_lane();
    fixture.run_shell(
        "git switch -qc other && echo theirs >a.txt && git add -A && git commit -qm x && git switch -q main",
    )
    .assert_success();
    fixture.expect_codex(Expectation::implement().write_file("a.txt", "lane a\n"));
    fixture
        .run_shell("twogate impl auth && git add -A && git commit -qm wip")
        .assert_success();
    assert_allowed(&fixture, &["git merge other"]);
    fixture.run_shell("git merge other").assert_exit_code(1);
    assert_allowed(&fixture, &["git merge --abort"]);
    assert_denied(&fixture, "a.txt", &["git add -A && git merge --continue"]);
}

#[test]
fn push_after_pull_is_denied_only_for_unreviewed_file_version() {
    let fixture = LaneFixture::named("auth");
    fixture
        .write_file("list.txt", "1\n2\n3\n4\n5\n")
        .commit_all("List");
    fixture.add_remote();
    pass_plan_gate(&fixture, "auth", ".");
    fixture.expect_codex(Expectation::implement().write_file("list.txt", "one\n2\n3\n4\n5\n"));
    fixture.run_twogate("impl auth").assert_success();
    fixture.approve_diff("auth");
    fixture.commit_all("Spell it");
    fixture.push_upstream("other.txt", "unrelated\n");
    fixture.run_git("pull -q --no-rebase --no-edit");
    assert_allowed(&fixture, &["git push"]);
    fixture.push_upstream("list.txt", "1\n2\n3\n4\nfive\n");
    fixture.run_git("pull -q --rebase");
    assert_denied(&fixture, "twogate rebase auth", &["git push"]);
    fixture.run_twogate("rebase auth").assert_success();
    fixture.approve_diff("auth");
    assert_allowed(&fixture, &["git push"]);
}
