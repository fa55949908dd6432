//! `twogate recover` for a lane whose worktree was deleted.

use super::{WORKTREE, create_lane, create_repository, read_files, run_turn};
use crate::fixture::{Expectation, LaneFixture};

/// Creates an approved lane in its own worktree, with a manual edit and files outside the change.
fn create_approved_lane() -> LaneFixture {
    let fixture = create_lane("--worktree");
    fixture
        .write_file(format!("{WORKTREE}/notes.md"), "my notes\n")
        .write_file(format!("{WORKTREE}/app.local"), "mine\n");
    run_turn(
        &fixture,
        "echo x > a.txt; rm b.txt; echo new > new; chmod +x new; ln -s new link",
    );
    fixture.write_file(format!("{WORKTREE}/manual.txt"), "manual\n");
    fixture.approve_diff("x");
    fixture
}

#[test]
fn printed_command_restores_approved_change_of_deleted_worktree() {
    for deletion in [
        "rm -rf ../repo.lanes",
        "git worktree remove --force ../repo.lanes/x && twogate prune && git gc -q --prune=now",
        "git worktree remove --force ../repo.lanes/x && git branch -D twogate/x",
        "git -C ../repo.lanes/x commit -qam WIP && rm -rf ../repo.lanes/x && mkdir ../repo.lanes/x",
    ] {
        let fixture = create_approved_lane();
        let expected = read_files(&fixture.path(WORKTREE));
        fixture.run_shell(deletion).assert_success();
        fixture
            .run_shell(&fixture.get_status_field("next"))
            .assert_success();
        assert_eq!(read_files(&fixture.path(WORKTREE)), expected, "{deletion}");
        assert_eq!(fixture.get_status_field("state"), "approved", "{deletion}");
        fixture.run_twogate("release x --commit").assert_success();
        assert_eq!(
            fixture.run_git(["-C", WORKTREE, "status", "--porcelain"]),
            "?? notes.md"
        );
    }
}

#[test]
fn recover_restores_user_created_worktree_at_original_path() {
    let fixture = create_repository();
    fixture
        .expect_codex(Expectation::plan("Edit."))
        .expect_codex(Expectation::implement().write_file("a.txt", "x\n"));
    let start = "twogate plan x -m Brief && twogate approve x plan && twogate impl x";
    fixture
        .run_shell(&format!(
            "git worktree add -q ../mine && cd ../mine && {start} && rm -rf ../mine"
        ))
        .assert_success();
    fixture.write_file("../mine/unrelated", "");
    fixture
        .run_twogate("recover x")
        .assert_refused("contains files");
    fixture.remove_path("../mine");
    fixture.run_twogate("recover x").assert_success();
    assert_eq!(fixture.read_file("../mine/a.txt"), "x\n");
}

#[test]
fn killed_recover_leaves_lane_restorable_and_rerun_completes_it() {
    let fixture = create_approved_lane();
    let expected = read_files(&fixture.path(WORKTREE));
    fixture.run_git(["worktree", "remove", "--force", WORKTREE]);
    let git = which::which("git").unwrap();
    for subcommand in ["update-index", "checkout-index"] {
        let kill = format!("case \"$*\" in *' {subcommand} '*) kill -9 $PPID; exit 1;; esac");
        fixture.write_script(
            "../wrapper/git",
            &format!("{kill}; exec {} \"$@\"", git.display()),
        );
        fixture
            .build_twogate("recover x")
            .env(
                "PATH",
                format!("{0}/wrapper:{0}/bin", fixture.root().display()),
            )
            .run()
            .assert_exit_code(-9);
        assert_eq!(fixture.get_status_field("next"), "twogate recover x");
    }
    fixture.run_twogate("recover x").assert_success();
    assert_eq!(read_files(&fixture.path(WORKTREE)), expected);
    assert_eq!(fixture.get_status_field("state"), "approved");
}
