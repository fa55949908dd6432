//! A commit with a file version that a turn also wrote is the lane's only if it copies its work.

use super::{assert_push_denied, create_guarded_repository, implement_in_worktree};

const UPSTREAM: &str = "git clone -q ../origin.git ../upstream && cd ../upstream";

#[test]
fn lanes_with_identical_file_land_in_sequence() {
    for content in ["", "import os"] {
        let fixture = create_guarded_repository();
        for lane in ["first", "auth"] {
            let script = format!(
                "mkdir tests && printf '{content}' >tests/__init__.py && echo {lane} >{lane}.py"
            );
            implement_in_worktree(&fixture, lane, &script);
        }
        fixture.approve_diff("first");
        fixture
            .run_shell("twogate release first --commit && git push -q origin twogate/first")
            .assert_success();
        fixture
            .run_shell("git merge -q twogate/first && twogate rebase auth")
            .assert_success();
        assert_eq!(fixture.list_diff_paths(), ["auth.py"]);
        fixture.run_next_commands();
    }
}

#[test]
fn rebase_accepts_upstream_commit_with_same_edit() {
    for edit in ["rm README.md", "echo 1.1 >README.md", "chmod +x README.md"] {
        let fixture = create_guarded_repository();
        implement_in_worktree(&fixture, "auth", &format!("{edit} && echo x >auth.rs"));
        fixture
            .run_shell(&format!(
                "{UPSTREAM} && {edit} && git commit -qam Same && git push -q"
            ))
            .assert_success();
        fixture
            .run_shell("git fetch -q && twogate rebase auth")
            .assert_success();
        assert_eq!(fixture.list_diff_paths(), ["auth.rs"], "{edit}");
    }
}

#[test]
fn rebase_refuses_upstream_squash_of_unreviewed_work() {
    let fixture = create_guarded_repository();
    implement_in_worktree(&fixture, "auth", "rm README.md && echo x >auth.rs");
    let squash = "rm README.md && echo x >auth.rs && git add -A && git commit -qm Squash";
    fixture
        .run_shell(&format!("{UPSTREAM} && {squash} && git push -q"))
        .assert_success();
    fixture.run_git("fetch -q");
    fixture.assert_refused("rebase auth", "auth.rs");
}

#[test]
fn push_allows_own_commit_with_same_deletion_or_empty_file() {
    let fixture = create_guarded_repository();
    let edit = "rm README.md && touch .keep";
    implement_in_worktree(&fixture, "auth", &format!("{edit} && echo x >auth.rs"));
    fixture
        .run_shell(&format!(
            "{edit} && git add -A && git commit -qm Tidy && git push -q"
        ))
        .assert_success();
}

#[test]
fn push_allows_commit_that_predates_lane() {
    let fixture = create_guarded_repository();
    fixture
        .run_shell(
            "git switch -qc old && echo x >auth.rs && git add -A && \
             GIT_COMMITTER_DATE=2020-01-01T00:00:00Z git commit -qm Old && git switch -q main",
        )
        .assert_success();
    implement_in_worktree(&fixture, "auth", "echo x >auth.rs");
    fixture.run_git("push -q origin old");
}

#[test]
fn push_denies_cherry_pick_or_copy_of_lane_work() {
    for (turn, copy) in [
        (
            "rm README.md && echo x >auth.rs",
            "git cherry-pick twogate/auth~",
        ),
        (
            "rm README.md && echo x >auth.rs",
            "git checkout twogate/auth -- auth.rs",
        ),
        (
            "rm README.md && touch auth.rs",
            "git merge --squash twogate/auth",
        ),
    ] {
        let fixture = create_guarded_repository();
        implement_in_worktree(&fixture, "auth", turn);
        fixture
            .run_shell(
                "cd ../repo.lanes/auth && git commit -qam Delete && git add -A && git commit -qm Add",
            )
            .assert_success();
        fixture.run_shell(copy).assert_success();
        fixture.commit_all("Copy");
        assert_push_denied(&fixture, "main", "contains work of `auth`");
    }
}
