//! Uncommitted edits when a lane starts, and staged content when it is committed.

use super::{assert_no_warning, create_lane, create_repository, run_turn};
use crate::fixture::{Expectation, LaneFixture};

fn expect_successful_run(fixture: &LaneFixture) {
    fixture
        .expect_codex(Expectation::plan("Edit."))
        .expect_codex(Expectation::implement().write_file("a.txt", "x\n"));
    fixture.expect_claude(Expectation::approve(&["a.txt", "b.txt"]).times(2));
}

#[test]
fn run_refuses_uncommitted_edits_before_any_model_call() {
    for edit in [
        "echo mine > b.txt",
        "rm b.txt",
        "echo mine > b.txt && git add b.txt && echo b > b.txt",
    ] {
        let fixture = create_repository();
        fixture.run_shell(edit).assert_success();
        fixture
            .run_twogate("run x -m Brief")
            .assert_refused("b.txt")
            .assert_stderr_contains("`--worktree`")
            .assert_stderr_contains("`--allow-dirty`");
        assert!(fixture.list_calls().is_empty() && !fixture.path_exists(".git/twogate/lanes/x"));
    }
}

#[test]
fn run_refuses_first_write_of_planned_lane_in_dirty_worktree() {
    let fixture = create_lane("");
    fixture.write_file("b.txt", "mine\n");
    fixture
        .run_twogate("run x")
        .assert_refused("uncommitted edits");
    assert_eq!(fixture.list_calls().len(), 1);
}

#[test]
fn run_refuses_edit_made_during_planning() {
    let fixture = create_repository();
    fixture
        .expect_codex(Expectation::plan("Edit.").pause_at("planning"))
        .expect_claude(Expectation::approve(&[]));
    let run = fixture.spawn_twogate("run x -m Brief");
    fixture.wait_for_pause("planning");
    fixture
        .write_file("b.txt", "mine\n")
        .resume_stub("planning");
    run.wait().assert_refused("uncommitted edits");
}

#[test]
fn run_starts_with_either_flag_and_with_untracked_files() {
    for (edited_path, flag, committed) in [
        ("b.txt", "--allow-dirty", "a.txt\nb.txt"),
        ("b.txt", "--worktree", "a.txt"),
        ("notes.md", "", "a.txt"),
    ] {
        let fixture = create_repository();
        fixture
            .write_file("brief.md", "Brief\n")
            .write_file(edited_path, "mine\n");
        expect_successful_run(&fixture);
        fixture
            .run_shell(&format!(
                "twogate run x brief.md {flag} && twogate release x --commit"
            ))
            .assert_success();
        let branch = if flag == "--worktree" {
            "twogate/x"
        } else {
            "main"
        };
        assert_eq!(
            fixture.run_git(["show", "--format=", "--name-only", branch]),
            committed
        );
    }
}

#[test]
fn impl_warns_of_uncommitted_edits_at_first_write_only() {
    let fixture = create_lane("");
    fixture
        .write_file("b.txt", "mine\n")
        .write_file("notes.md", "notes\n");
    run_turn(&fixture, "echo x > a.txt")
        .assert_stderr_contains("warning: uncommitted edits")
        .assert_stderr_contains("with it: b.txt;");
    assert_no_warning(&run_turn(&fixture, "echo y > a.txt"));
}

#[test]
fn commit_keeps_staged_content_that_is_not_in_worktree() {
    let fixture = create_lane("");
    run_turn(&fixture, "echo x > a.txt");
    fixture
        .run_shell("echo staged | tee a.txt b.txt > new && git add -A && echo x > a.txt && echo b > b.txt && rm new")
        .assert_success();
    fixture.approve_diff("x");
    fixture
        .run_twogate("release x --commit")
        .assert_success()
        .assert_stderr_contains("stays staged: a.txt, b.txt, new");
    assert_eq!(fixture.run_git("show --format= --name-only HEAD"), "a.txt");
    assert_eq!(
        fixture.run_git("show HEAD:a.txt :a.txt :b.txt :new"),
        "x\nstaged\nstaged\nstaged"
    );
    assert_eq!(
        fixture.run_git("status --porcelain"),
        "MM a.txt\nMM b.txt\nAD new"
    );
}

#[test]
fn commit_unstages_earlier_versions_of_lane_change() {
    let fixture = create_lane("");
    run_turn(&fixture, "echo 1 > a.txt; echo 1 > new");
    fixture
        .run_shell("echo manual >> b.txt && git add -A")
        .assert_success();
    run_turn(&fixture, "echo 2 > a.txt; rm new; echo 2 >> b.txt");
    fixture.approve_diff("x");
    assert_no_warning(&fixture.run_twogate("release x --commit").assert_success());
    assert_eq!(fixture.run_git("status --porcelain"), "");
}
