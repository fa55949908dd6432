//! `rebase` preserves the commits, files and checkout settings that are not part of the lane.

use super::rebases::{advance_main, assert_lands_on_main, build_append_turn, list_hint_commands};
use super::{
    WORKTREE, build_add_file_turn, create_fixture_with_check, pass_both_gates, read_worktree_state,
};
use crate::fixture::LaneFixture;

#[test]
fn rebase_retains_pulled_commits_and_excludes_them_from_diff() {
    let fixture = create_fixture_with_check();
    fixture.add_remote();
    fixture
        .run_shell(
            "git switch -qc side && git commit -q --allow-empty -m Side && git switch -q main",
        )
        .assert_success();
    pass_both_gates(&fixture, "a", build_append_turn());
    fixture.push_upstream("other", "1\n");
    fixture.run_git("pull -q --ff-only");
    let state_before = read_worktree_state(&fixture, ".");
    fixture
        .run_twogate("rebase a --onto side")
        .assert_refused("does not contain");
    assert_eq!(read_worktree_state(&fixture, "."), state_before);
    fixture.push_upstream("other", "2\n");
    fixture.run_git("fetch -q");
    fixture
        .run_twogate("rebase a --onto origin/main")
        .assert_success();
    fixture.run_twogate("release a --commit").assert_success();
    assert_eq!(fixture.run_git("diff --name-only origin/main"), "list");
}

#[test]
fn rebase_retains_older_commits_on_branch() {
    let fixture = create_fixture_with_check();
    fixture.run_git("branch feature");
    advance_main(&fixture, "sed 1d list > new; mv new list");
    fixture.run_git("switch -q feature");
    let older_commit = fixture
        .write_file("feature.txt", "1\n")
        .commit_all("Feature");
    pass_both_gates(&fixture, "a", build_append_turn());
    for command in list_hint_commands(
        &fixture
            .run_twogate("rebase a")
            .assert_refused("does not contain"),
    ) {
        fixture.run_shell(&command).assert_success();
    }
    fixture.approve_diff("a");
    fixture.run_twogate("release a --commit").assert_success();
    assert_eq!(fixture.run_git("rev-parse HEAD~^1"), older_commit);
    assert_eq!(
        fixture.run_git("diff --name-only main"),
        "feature.txt\nlist"
    );
}

#[test]
fn rebase_never_overwrites_untracked_or_ignored_files() {
    let fixture = LaneFixture::named("a");
    fixture
        .write_file(".gitignore", "*.local\n")
        .write_file("was/dir", "\n")
        .commit_all("Ignore");
    pass_both_gates(&fixture, "a --worktree", build_add_file_turn("a"));
    fixture
        .run_shell("rm -r was; mkdir b.local; touch was a.local b.local/x; git add -f .")
        .assert_success();
    fixture.commit_all("Main moves");
    for ignored_path in ["a.local", "b.local", "was/c.local"] {
        let path = format!("{WORKTREE}/{ignored_path}");
        fixture.write_file(&path, "mine\n");
        fixture
            .run_twogate("rebase a")
            .assert_refused("would overwrite")
            .assert_stderr_contains(ignored_path);
        assert_eq!(fixture.read_file(&path), "mine\n");
        fixture.remove_path(&path);
    }
    fixture.run_twogate("rebase a").assert_success();
    assert_lands_on_main(&fixture, "a.txt");
}

#[test]
fn rebase_backs_up_commits_and_staged_content() {
    let fixture = LaneFixture::named("a");
    pass_both_gates(&fixture, "a --worktree", build_add_file_turn("a"));
    let stage = "echo staged > a.txt && git add a.txt && echo a > a.txt";
    fixture
        .run_shell(&format!(
            "cd {WORKTREE} && git add -A && git commit -qm Mine && {stage}"
        ))
        .assert_success();
    advance_main(&fixture, "touch main.txt");
    let backup_ref = "refs/twogate/before-rebase/a";
    fixture
        .run_twogate("rebase a")
        .assert_success()
        .assert_stderr_contains(backup_ref);
    assert_eq!(
        fixture.run_git(&format!("show {backup_ref}:a.txt")),
        "staged"
    );
    assert_eq!(
        fixture.run_git(&format!("log -1 --format=%s {backup_ref}~")),
        "Mine"
    );
    assert_lands_on_main(&fixture, "a.txt");
}

#[test]
fn rebase_preserves_sparse_checkout_and_updates_submodule() {
    let fixture = LaneFixture::named("a");
    let library = LaneFixture::named("a");
    fixture.run_git("config --global protocol.file.allow always");
    fixture.run_git([
        "submodule",
        "add",
        "-q",
        library.repo().to_str().unwrap(),
        "in/library",
    ]);
    fixture.write_file("out/file", "1\n").commit_all("Library");
    pass_both_gates(
        &fixture,
        "a --worktree --setup 'git sparse-checkout set in && git submodule update -q --init'",
        build_add_file_turn("a"),
    );
    library
        .write_file("README.md", "newer\n")
        .commit_all("Newer");
    advance_main(
        &fixture,
        "git -C in/library pull -q && echo 2 > out/file && touch out/new",
    );
    fixture.run_twogate("rebase a").assert_success();
    assert!(!fixture.path_exists(format!("{WORKTREE}/out")));
    assert_eq!(
        fixture.read_file(format!("{WORKTREE}/in/library/README.md")),
        "newer\n"
    );
    assert_lands_on_main(&fixture, "a.txt");
}
