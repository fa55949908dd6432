//! `twogate undo`.

use std::fs;

use twogate::lane::{Lanes, UndoOptions};
use twogate::model::RepoPath;

use super::{create_lane, list_diff_paths, read_files, run_turn};
use crate::fixture::{Expectation, Signal, wait_until};

#[test]
fn undo_reverts_last_turn_revokes_approval_and_notifies_next_turn() {
    let fixture = create_lane("");
    run_turn(&fixture, "echo 1 > a.txt");
    let expected = read_files(&fixture.repo());
    run_turn(
        &fixture,
        "echo 2 > a.txt; rm b.txt; mkdir new; echo x > new/file",
    );
    fixture.approve_diff("x");
    let approved = read_files(&fixture.repo());
    let result = fixture
        .run_twogate("undo x --json")
        .assert_success()
        .parse_json();
    assert_eq!(result["restored"], serde_json::json!(["a.txt", "b.txt"]));
    assert_eq!(result["removed"], serde_json::json!(["new/file"]));
    assert_eq!(read_files(&fixture.repo()), expected);
    fixture
        .run_twogate("undo x")
        .assert_success()
        .assert_stdout_contains("Nothing to restore");

    fixture
        .run_shell(result["redo"].as_str().unwrap())
        .assert_success();
    assert_eq!(read_files(&fixture.repo()), approved);
    fixture
        .run_twogate("release x")
        .assert_refused("has not been approved");
    fixture.run_twogate("undo x").assert_success();
    run_turn(&fixture, "true");
    let prompt = fixture.get_last_call().prompt;
    assert!(
        prompt.contains("ran `undo`") && prompt.contains("a.txt\nb.txt\nnew"),
        "{prompt}"
    );
    assert!(!prompt.contains("by hand"), "{prompt}");
    run_turn(&fixture, "true");
    assert!(!fixture.get_last_call().prompt.contains("ran `undo`"));
}

#[test]
fn undo_of_path_outside_tree_keeps_approval_and_other_paths() {
    let fixture = create_lane("");
    fixture
        .write_file("docs/notes.md", "my notes\n")
        .write_file("docs/other.md", "other\n");
    run_turn(&fixture, "rm docs/*; echo x > a.txt");
    fixture.approve_diff("x");
    fixture
        .build_twogate("undo x ../docs/./notes.md")
        .current_dir("docs")
        .run()
        .assert_success();
    assert_eq!(fixture.read_file("docs/notes.md"), "my notes\n");
    assert!(!fixture.path_exists("docs/other.md"));
    assert_eq!(fixture.get_status_field("state"), "approved");
}

#[test]
fn library_undo_restores_path_of_lane_in_another_worktree() {
    let fixture = create_lane("--worktree");
    run_turn(&fixture, "echo x > a.txt; echo x > b.txt");
    let options = UndoOptions {
        paths: vec!["b.txt".into()],
        ..UndoOptions::default()
    };
    let result = Lanes::open(&fixture.create_context())
        .unwrap()
        .undo(&"x".parse().unwrap(), &options)
        .unwrap();
    assert_eq!(result.restored, [RepoPath::new("b.txt")].into());
    assert_eq!(list_diff_paths(&fixture), ["a.txt"]);
}

#[test]
fn undo_refuses_bad_input_and_changes_nothing() {
    let fixture = create_lane("");
    fixture
        .run_twogate("undo x")
        .assert_refused("nothing to undo");
    run_turn(&fixture, "echo x > a.txt");
    fixture
        .run_twogate("undo x a.txt typo.txt")
        .assert_refused("typo.txt is in neither checkpoint");
    fixture
        .run_twogate("undo x ../home")
        .assert_refused("not inside the worktree");
    fixture
        .run_twogate("undo x --from 0123456789ab")
        .assert_refused("has no checkpoint 0123456789ab");
    fixture
        .run_twogate("undo x --from ../journal")
        .assert_exit_code(2)
        .assert_stderr_contains("not a checkpoint id");
    fixture.run_shell("git stash -q").assert_success();
    fixture.run_twogate("undo x").assert_refused("parked");
    fixture.run_shell("git stash pop -q").assert_success();
    assert_eq!(fixture.read_file("a.txt"), "x\n");
}

#[test]
fn undo_does_not_follow_links_created_by_turn() {
    let fixture = create_lane("");
    fixture
        .write_file("src/tracked", "tracked\n")
        .commit_all("Add source");
    fixture
        .write_file("notes/todo", "todo\n")
        .write_file("draft", "draft\n")
        .write_file("data/db", "db\n")
        .write_file("hard", "hard\n");
    for name in ["todo", "tracked", "file", "db", "linked"] {
        fixture.write_file(format!("../elsewhere/{name}"), "untouched\n");
    }
    let expected = read_files(&fixture.repo());
    let expected_elsewhere = read_files(&fixture.path("../elsewhere"));
    let script = "rm -r notes src data draft b.txt hard; ln ../elsewhere/linked hard
                  for name in notes src data; do ln -s ../elsewhere $name; done
                  for name in draft b.txt; do ln -s ../elsewhere/file $name; done";
    run_turn(&fixture, script);
    fixture
        .run_twogate("undo x notes/todo src/tracked")
        .assert_success();
    assert_eq!(fixture.read_file("notes/todo"), "todo\n");
    fixture.run_twogate("undo x").assert_success();
    assert_eq!(read_files(&fixture.repo()), expected);
    assert_eq!(
        read_files(&fixture.path("../elsewhere")),
        expected_elsewhere
    );
}

#[test]
fn undo_reverts_turn_that_left_unhashable_tree() {
    let fixture = create_lane("");
    fixture
        .write_file("notes.md", "my notes\n")
        .write_file("data/db", "db\n");
    let expected = read_files(&fixture.repo());
    run_turn(
        &fixture,
        "rm notes.md; echo x > a.txt; git init -q inner; touch inner/f; chmod 0 data/db data",
    )
    .assert_stderr_contains("uncommitted content in");
    assert_eq!(fixture.get_status_field("state"), "blocked");
    fixture.run_twogate("undo x").assert_success();
    assert_eq!(read_files(&fixture.repo()), expected);
    assert_eq!(fixture.get_status_field("state"), "empty");
}

#[test]
fn undo_keeps_later_commits_of_other_files_and_nested_worktrees() {
    let fixture = create_lane("");
    fixture.run_git("worktree add -q --detach data/other");
    run_turn(&fixture, "echo x > a.txt");
    fixture.run_shell("echo upstream | tee b.txt data/other/a.txt > new && git add b.txt new && git commit -qm Upstream").assert_success();
    fixture.run_twogate("undo x").assert_success();
    assert_eq!(fixture.run_git("status --porcelain"), "");
    assert_eq!(fixture.read_file("data/other/a.txt"), "upstream\n");
}

#[test]
fn redo_command_restores_manual_edits_staged_content_and_conflicting_build_output() {
    let fixture = create_lane("");
    fixture.write_file("data", "a file\n");
    run_turn(
        &fixture,
        "echo x > a.txt; rm data; mkdir data; echo object > data/a.o",
    );
    fixture
        .run_shell(
            "echo staged > b.txt && git add b.txt && echo edited > b.txt && echo later > later.md",
        )
        .assert_success();
    let expected = read_files(&fixture.repo());
    let output = fixture.run_twogate("undo x").assert_success();
    assert_eq!(fixture.run_git("status --porcelain"), "");
    assert_eq!(fixture.read_file("data"), "a file\n");
    let redo = output
        .stdout
        .lines()
        .find_map(|line| line.strip_prefix("To restore the replaced content: "));
    fixture
        .run_twogate("log x")
        .assert_success()
        .assert_stdout_contains(redo.unwrap());
    fixture.run_shell(redo.unwrap()).assert_success();
    assert_eq!(read_files(&fixture.repo()), expected);
    assert_eq!(fixture.run_git("show :b.txt"), "staged");
}

#[test]
fn damaged_checkpoint_is_refused_before_any_file_changes() {
    let fixture = create_lane("");
    fixture.write_file("notes.md", "ORIGINAL-TEXT\n");
    run_turn(&fixture, "echo x | tee a.txt > notes.md");
    let pack = fixture
        .path(".git/twogate/checkpoints")
        .join(fixture.read_file(".git/twogate/checkpoints/latest"));
    let mut bytes = fs::read(&pack).unwrap();
    assert!(bytes.starts_with(b"ORIGINAL-TEXT"));
    bytes[0] = b'o';
    fs::write(&pack, bytes).unwrap();
    fixture
        .run_twogate("undo x")
        .assert_exit_code(5)
        .assert_stderr_contains("could not read notes.md from checkpoint")
        .assert_stderr_contains("twogate undo x PATH");
    assert_eq!(
        fixture.read_file("a.txt") + &fixture.read_file("notes.md"),
        "x\nx\n"
    );
    fixture.run_twogate("undo x a.txt").assert_success();
}

#[test]
fn undo_that_is_killed_between_two_files_is_completed_by_rerun() {
    let fixture = create_lane("");
    for index in 1000..3000 {
        fixture.write_file(format!("data/{index}"), format!("{index}\n"));
    }
    let expected = read_files(&fixture.repo());
    fixture
        .expect_codex(Expectation::implement().run_shell("rm -r data; echo x > a.txt"))
        .run_twogate("impl x")
        .assert_success();
    let after_turn = read_files(&fixture.repo());
    let mut undo = fixture.spawn_twogate("undo x");
    wait_until("the first restored file", || {
        fixture.path_exists("data/1000").then_some(())
    });
    undo.send_signal(Signal::KILL);
    let was_killed = undo.wait().exit_code != 0;
    let result = fixture
        .run_twogate("undo x --json")
        .assert_success()
        .parse_json();
    assert_eq!(read_files(&fixture.repo()), expected);
    if was_killed && let Some(redo) = result["redo"].as_str() {
        fixture.run_shell(redo).assert_success();
        assert_eq!(read_files(&fixture.repo()), after_turn);
    }
}

#[test]
fn redo_command_restores_repository_that_replaced_tracked_file() {
    let fixture = create_lane("");
    run_turn(&fixture, "rm a.txt; git init -q a.txt; echo x > a.txt/file");
    let expected = read_files(&fixture.repo());
    let result = fixture
        .run_twogate("undo x --json")
        .assert_success()
        .parse_json();
    assert_eq!(fixture.read_file("a.txt"), "a\n");
    fixture
        .run_shell(result["redo"].as_str().unwrap())
        .assert_success();
    assert_eq!(read_files(&fixture.repo()), expected);
}
