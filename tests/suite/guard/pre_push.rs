//! The git `pre-push` hook, with real pushes.

use super::corpus::{WORKTREE, create_worktree_lane};
use super::create_implemented_lane;
use crate::fixture::LaneFixture;

#[test]
fn pre_push_denies_push_until_change_is_reviewed() {
    let fixture = create_implemented_lane();
    fixture.run_twogate("init --hooks").assert_success();
    let base_commit = fixture.run_git("rev-parse HEAD");
    let lane_commit = fixture.commit_all("Add auth");
    fixture
        .run_shell("git push")
        .assert_exit_code(1)
        .assert_stderr_contains("a.txt, b.txt")
        .assert_stderr_contains("twogate show auth diff");
    fixture.run_shell("cd .. && git --git-dir=repo/.git push repo/../origin.git 'HEAD@{0 seconds ago}:refs/heads/x'")
        .assert_exit_code(1)
        .assert_stderr_contains("a.txt");
    fixture
        .run_shell("git push origin HEAD~:refs/heads/old && git push origin :old")
        .assert_success();
    assert_eq!(
        fixture.run_git("-C ../origin.git rev-list --all"),
        base_commit
    );
    fixture.approve_diff("auth");
    fixture.run_shell("git push").assert_success();
    assert_eq!(
        fixture.run_git("-C ../origin.git rev-parse main"),
        lane_commit
    );
}

#[test]
fn pre_push_applies_to_every_worktree_unless_disabled() {
    let fixture = create_implemented_lane();
    fixture.run_twogate("init --hooks").assert_success();
    fixture.commit_all("wip");
    fixture.run_git("worktree add -q ../other origin/main");
    fixture
        .run_shell("cd ../other && git push origin main")
        .assert_exit_code(1)
        .assert_stderr_contains("`auth`");
    fixture
        .run_shell("CL_GIT_GUARD=0 git push")
        .assert_success();
}

#[test]
fn pre_push_denies_work_that_script_or_patch_copied_from_other_worktree() {
    for (preparation, copy_command) in [
        (
            format!("echo 'cp {WORKTREE}/a.txt .' >../copy.sh"),
            "sh ../copy.sh",
        ),
        (
            format!("git -C {WORKTREE} diff >../saved.patch"),
            "git apply ../saved.patch",
        ),
    ] {
        let fixture = create_worktree_lane();
        fixture.run_twogate("init --hooks").assert_success();
        fixture.run_shell(&preparation).assert_success();
        let base_commit = fixture.run_git("-C ../origin.git rev-parse main");
        fixture
            .run_shell(&format!(
                "{copy_command} && git commit -qam Copy && git push"
            ))
            .assert_exit_code(1)
            .assert_stderr_contains("work of `auth` with unreviewed versions of a.txt");
        assert_eq!(
            fixture.run_git("-C ../origin.git rev-parse main"),
            base_commit
        );
    }
}

#[test]
fn pre_push_without_twogate_denies_only_in_repository_with_lanes() {
    for (fixture, expected_exit_code) in [
        (create_implemented_lane(), 1),
        (LaneFixture::named("auth"), 0),
    ] {
        fixture.run_twogate("init --hooks").assert_success();
        fixture.uninstall_program("twogate");
        fixture
            .run_shell("git init -q --bare ../spare.git && git push ../spare.git main")
            .assert_exit_code(expected_exit_code);
    }
}

#[test]
fn pre_push_reads_ref_from_pre_commit_environment() {
    let fixture = create_implemented_lane();
    let base_commit = fixture.run_git("rev-parse HEAD");
    let lane_commit = fixture.commit_all("wip");
    let build_hook = || {
        fixture
            .build_twogate("guard pre-push")
            .env("PRE_COMMIT_LOCAL_BRANCH", "refs/heads/main")
    };
    build_hook()
        .env("PRE_COMMIT_TO_REF", lane_commit)
        .run()
        .assert_refused("a.txt");
    build_hook().run().assert_refused("a.txt");
    build_hook()
        .env("PRE_COMMIT_TO_REF", base_commit)
        .run()
        .assert_success();
}

#[test]
fn init_installs_and_removes_hook_in_core_hooks_path() {
    let fixture = LaneFixture::named("auth");
    fixture
        .run_shell("git config core.hooksPath .githooks && mkdir sub")
        .assert_success();
    fixture
        .build_twogate("init --hooks")
        .current_dir("sub")
        .run()
        .assert_success();
    fixture.run_twogate("init --hooks").assert_success();
    assert!(
        fixture
            .read_file(".githooks/pre-push")
            .contains("twogate guard pre-push")
            && !fixture.path_exists(".git/hooks/pre-push")
    );
    fixture
        .run_twogate("init --uninstall --hooks")
        .assert_success();
    assert!(!fixture.path_exists(".githooks/pre-push"));
}

#[test]
fn init_never_replaces_or_removes_foreign_hook() {
    let fixture = LaneFixture::named("auth");
    fixture.write_script(".git/hooks/pre-push", "make test");
    fixture
        .run_twogate("init --hooks")
        .assert_refused("another hook")
        .assert_stderr_contains("twogate guard pre-push \"$@\" || exit");
    fixture.write_script(
        ".git/hooks/pre-push",
        "twogate guard pre-push \"$@\" || exit\nmake test",
    );
    fixture.run_twogate("init --hooks").assert_success();
    fixture
        .run_twogate("init --uninstall --hooks")
        .assert_success();
    assert!(
        fixture
            .read_file(".git/hooks/pre-push")
            .ends_with("make test\n")
    );
}
