//! Submodules with ignored changes, and submodules in a lane's worktree.

use super::{implement_in_worktree, run_validate};
use crate::fixture::lane::{CHANGED_PATHS, LaneFixture, PLAN, build_write_turn};

/// Creates a repository with the submodule `lib`, which has the submodule `inner`. Their remotes no
/// longer exist.
fn create_repository_with_submodules() -> LaneFixture {
    let fixture = LaneFixture::new();
    let submodule = "git -c protocol.file.allow=always submodule -q";
    fixture
        .run_shell(&format!(
            "git clone -q . ../inner && git clone -q . ../lib && \
             (cd ../lib && {submodule} add \"$PWD/../inner\" inner && git commit -qm Inner) && \
             {submodule} add ../lib lib && {submodule} update --init --recursive && \
             git commit -qm Lib && rm -rf ../lib ../inner"
        ))
        .assert_success();
    fixture
}

#[test]
fn submodule_ignore_setting_allows_build_products() {
    for setting in [
        "git config -f .gitmodules submodule.lib.ignore dirty && git commit -qam Ignore",
        "git config submodule.lib.ignore untracked",
    ] {
        let fixture = create_repository_with_submodules();
        fixture.run_shell(setting).assert_success();
        fixture.write_file("lib/lib.o", "object\n");
        let fixture = fixture.with_implemented_lane();
        run_validate(&fixture, "twogate validate --base HEAD", &CHANGED_PATHS).assert_success();
        fixture.run_next_commands();
    }
}

#[test]
fn turn_cannot_hide_submodule_edit_with_ignore_setting() {
    let fixture = create_repository_with_submodules().with_ready_lane();
    let script = "git config -f .gitmodules submodule.lib.ignore dirty && echo x >lib/app.txt";
    fixture.implement_lane("auth", build_write_turn().run_shell(script));
    fixture.assert_refused("show auth diff", "a submodule with uncommitted changes");
}

#[test]
fn turn_edit_in_ignored_submodule_is_reported() {
    let fixture = create_repository_with_submodules().with_ready_lane();
    fixture.run_git("config submodule.lib.ignore dirty");
    fixture
        .implement_lane("auth", build_write_turn().write_file("lib/app.txt", "x\n"))
        .assert_stderr_contains("lib/app.txt");
    fixture
        .run_twogate("show auth diff")
        .assert_stdout_contains("lib/app.txt");
}

#[test]
fn worktree_gets_submodules_from_local_copies_and_can_be_pruned() {
    let fixture = create_repository_with_submodules();
    implement_in_worktree(&fixture, "auth", "cp lib/inner/README.md copy.md");
    assert_eq!(fixture.list_diff_paths(), ["copy.md"]);
    assert_eq!(
        fixture.run_git("-C ../repo.lanes/auth/lib remote get-url origin"),
        fixture.run_git("-C lib remote get-url origin")
    );
    fixture.remove_path("../repo.lanes/auth");
    fixture.run_twogate("recover auth").assert_success();
    assert!(fixture.path_exists("../repo.lanes/auth/lib/inner/README.md"));
    fixture.run_next_commands();
    let output = fixture
        .run_shell("git merge -q twogate/auth && twogate prune")
        .assert_success();
    assert!(!fixture.path_exists("../repo.lanes/auth"), "{output}");
}

#[test]
fn prune_retains_worktree_with_submodule_commit() {
    let fixture = create_repository_with_submodules();
    implement_in_worktree(&fixture, "auth", "echo x >auth.rs");
    fixture.run_git("-C ../repo.lanes/auth/lib/inner commit -q --allow-empty -m Unique");
    fixture.run_git("-C ../repo.lanes/auth/lib/inner branch unique");
    fixture.run_git("-C ../repo.lanes/auth/lib/inner checkout -q HEAD~");
    fixture.run_next_commands();
    fixture
        .run_shell("git merge -q twogate/auth && twogate prune")
        .assert_stdout_contains("lib/inner");
    assert!(fixture.path_exists("../repo.lanes/auth"));
}

#[test]
fn worktree_submodules_survive_rename_of_repository() {
    let fixture = create_repository_with_submodules();
    implement_in_worktree(&fixture, "auth", "echo x >auth.rs");
    fixture
        .run_shell("cd .. && mv repo new && cd new && twogate show auth diff")
        .assert_success();
}

#[test]
fn submodule_without_local_copy_causes_warning() {
    let fixture = create_repository_with_submodules();
    fixture.run_git("submodule -q deinit lib");
    fixture
        .expect_codex(crate::fixture::Expectation::plan(PLAN))
        .run_twogate("plan auth -m Brief --worktree")
        .assert_success()
        .assert_stderr_contains("submodule update --init");
}
