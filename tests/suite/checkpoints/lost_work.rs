//! The warning about a turn that destroys uncommitted content, and what a checkpoint stores.

use std::fs::File;

use super::{
    assert_no_warning, create_lane, find_command, get_review_prompt, list_diff_paths,
    measure_checkpoints, read_files, run_turn,
};

#[test]
fn undo_restores_untracked_files_that_turn_cleaned_and_overwrote() {
    let fixture = create_lane("");
    fixture
        .write_file("notes.md", "my notes\n")
        .write_file("draft.py", "my draft\n");
    run_turn(&fixture, "git clean -fd; echo x > draft.py")
        .assert_stderr_contains("uncommitted content in draft.py, notes.md")
        .assert_stderr_contains("`twogate undo x`");
    assert!(get_review_prompt(&fixture).contains("draft.py\nnotes.md"));
    fixture
        .run_twogate("log x")
        .assert_success()
        .assert_stdout_contains("overwrote uncommitted content in draft.py, notes.md");
    fixture
        .run_twogate("show x diff")
        .assert_success()
        .assert_stdout_contains("overwrote: draft.py, notes.md")
        .assert_stdout_contains("twogate undo x --from");

    fixture
        .run_twogate("undo x")
        .assert_success()
        .assert_stdout_contains("Restored draft.py, notes.md");
    assert_eq!(fixture.read_file("notes.md"), "my notes\n");
    assert_eq!(fixture.read_file("draft.py"), "my draft\n");
    assert_no_warning(&run_turn(&fixture, "echo x > a.txt"));
    assert_eq!(
        list_diff_paths(&fixture),
        ["a.txt"],
        "draft.py is outside the change again"
    );
    assert!(!get_review_prompt(&fixture).contains("uncommitted content"));
}

#[test]
fn undo_restores_reverted_edit_after_lane_landed_and_was_pruned() {
    let fixture = create_lane("");
    fixture.write_file("b.txt", "b\nmy edit\n");
    let output = run_turn(&fixture, "git show HEAD:b.txt > b.txt; echo x > a.txt")
        .assert_stderr_contains("uncommitted content in b.txt");
    fixture.approve_diff("x");
    fixture
        .run_shell("twogate release x --commit && twogate prune && git gc -q --prune=now")
        .assert_success();
    fixture
        .run_twogate("undo x")
        .assert_refused("is closed")
        .assert_stderr_contains("twogate undo x PATH");
    fixture
        .run_shell(find_command(&output.stderr, "twogate undo x --from"))
        .assert_success();
    assert_eq!(fixture.read_file("b.txt"), "b\nmy edit\n");
    assert_eq!(fixture.run_git("status --porcelain"), " M b.txt");
}

#[test]
fn printed_command_restores_file_after_later_turns() {
    let fixture = create_lane("");
    fixture.write_file("my notes/$x.md", "my notes\n");
    run_turn(&fixture, "git clean -fd; echo 1 > a.txt");
    run_turn(&fixture, "echo 2 > a.txt");
    let refusal = fixture
        .run_twogate(["undo", "x", "my notes/$x.md"])
        .assert_refused("an earlier turn deleted it");
    fixture
        .run_shell(&format!(
            "mkdir sub && cd sub && {}",
            find_command(&refusal.stderr, "twogate undo")
        ))
        .assert_success();
    assert_eq!(fixture.read_file("my notes/$x.md"), "my notes\n");
    assert_eq!(list_diff_paths(&fixture), ["a.txt"]);
    assert_eq!(fixture.read_file("a.txt"), "2\n");
}

#[test]
fn turn_that_keeps_user_lines_causes_no_warning() {
    let fixture = create_lane("");
    fixture.write_file("notes.md", "my notes\n");
    assert_no_warning(&run_turn(
        &fixture,
        "echo more >> notes.md; echo first >> a.txt; echo new > new.txt",
    ));
    fixture.write_file("a.txt", "a\nfirst\nmine\n");
    assert_no_warning(&run_turn(
        &fixture,
        "printf 'second\\nmine\\n' > a.txt; rm new.txt",
    ));
    run_turn(&fixture, "echo third > a.txt").assert_stderr_contains("uncommitted content in a.txt");
}

#[test]
fn turn_that_restores_line_removed_by_user_causes_warning() {
    let fixture = create_lane("");
    fixture.write_file("b.txt", "");
    run_turn(&fixture, "git show HEAD:b.txt > b.txt")
        .assert_stderr_contains("uncommitted content in b.txt");
}

#[test]
fn undo_restores_staged_content_that_git_has_collected() {
    let fixture = create_lane("");
    fixture
        .run_shell("echo staged > b.txt && git add b.txt && echo b > b.txt")
        .assert_success();
    run_turn(&fixture, "git reset -q --hard; git gc -q --prune=now")
        .assert_stderr_contains("uncommitted content in b.txt");
    fixture.run_twogate("undo x").assert_success();
    assert_eq!(fixture.run_git("show :b.txt"), "staged");
    assert_eq!(fixture.read_file("b.txt"), "b\n");
}

#[test]
fn undo_restores_bytes_that_filters_and_eol_conversion_would_change() {
    let fixture = create_lane("");
    fixture.run_git(["config", "filter.strip.clean", "grep -v output"]);
    fixture.write_file(".gitattributes", "*.txt text eol=lf\n*.nb filter=strip\n");
    fixture
        .write_file("run.nb", "code\noutput 42\n")
        .commit_all("Add a notebook");
    fixture
        .write_file("a.txt", "a\r\nmine\r\n")
        .write_file("draft.nb", "code\noutput 7\n")
        .write_file("notes.txt", "x\r\ny\n");
    fixture
        .run_shell(
            "chmod 640 a.txt && chmod 4711 notes.txt && ln -s nowhere link && mkdir -m 700 empty",
        )
        .assert_success();
    let expected = read_files(&fixture.repo());
    run_turn(
        &fixture,
        "git clean -fdx; rm .gitattributes; echo code > run.nb; echo a > a.txt",
    );
    fixture.run_twogate("undo x").assert_success();
    assert_eq!(read_files(&fixture.repo()), expected);
}

#[test]
fn undo_restores_deleted_nested_repository_with_its_commits() {
    let fixture = create_lane("");
    for path in ["inner", ".venv/src/lib"] {
        let script = "echo 1 > f && git add f && git commit -qm Unpushed && git branch build/x && echo 2 > f";
        fixture
            .run_shell(&format!("git init -q {path} && cd {path} && {script}"))
            .assert_success();
    }
    fixture.write_file(".venv/pyvenv.cfg", "");
    run_turn(&fixture, "rm -rf inner .venv/src")
        .assert_stderr_contains("uncommitted content in .venv/src, inner;");
    fixture.run_twogate("undo x").assert_success();
    for path in ["inner", ".venv/src/lib"] {
        assert_eq!(
            fixture.run_git(&format!("-C {path} log --format=%s build/x")),
            "Unpushed"
        );
        assert_eq!(
            fixture.run_git(&format!("-C {path} status --porcelain")),
            " M f"
        );
    }
}

#[test]
fn file_over_size_limit_is_reported_before_turn_and_skipped_by_undo() {
    let fixture = create_lane("");
    fixture.write_file("data/small", "small\n");
    File::create(fixture.path("data/huge"))
        .unwrap()
        .set_len(257 << 20)
        .unwrap();
    let output = run_turn(&fixture, "rm data/small; echo x > data/huge")
        .assert_stderr_contains("does not store");
    let (before_turn, _) = output.stderr.split_once("implementing").unwrap();
    assert!(
        before_turn.contains("256 MiB") && before_turn.contains("them: data/huge;"),
        "{output}"
    );
    let result = fixture
        .run_twogate("undo x --json")
        .assert_success()
        .parse_json();
    assert_eq!(result["unrestorable"][0], "data/huge");
    assert_eq!(fixture.read_file("data/small"), "small\n");
    assert_eq!(fixture.read_file("data/huge"), "x\n");
}

#[test]
fn checkpoints_store_identical_content_once_and_no_dependency() {
    let fixture = create_lane("");
    let content = "0123456789".repeat(300_000);
    fixture
        .write_file("data/one", &content)
        .write_file("data/two", &content);
    fixture
        .write_file("node_modules/big", content.repeat(2))
        .write_file("target/big", content.repeat(3));
    for script in [
        "echo 1 > a.txt",
        "mv data/two data/three",
        "touch data/one",
        "true",
    ] {
        run_turn(&fixture, script);
    }
    assert!((3_000_000..3_050_000).contains(&measure_checkpoints(&fixture)));
    run_turn(&fixture, "true");
    let size = measure_checkpoints(&fixture);
    run_turn(&fixture, "true");
    assert_eq!(
        measure_checkpoints(&fixture),
        size,
        "an unchanged worktree stores nothing"
    );
}
