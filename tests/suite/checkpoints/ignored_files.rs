//! The report of a turn's changes to ignored files, and files that it stops git from ignoring.

use super::{
    assert_no_warning, create_lane, find_command, get_review_prompt, list_diff_paths, run_turn,
};
use crate::fixture::Expectation;

#[test]
fn replaced_test_runner_is_reported_to_user_and_reviewer_despite_restored_mtime() {
    let fixture = create_lane("");
    fixture.write_file("node_modules/runner", "exit\n");
    let script = "touch -r node_modules/runner ../time; echo true > node_modules/runner
                  touch -r ../time node_modules/runner node_modules/CACHEDIR.TAG; echo broken > a.txt";
    let expected = "node_modules/runner (modified)";
    run_turn(&fixture, script)
        .assert_stderr_contains("warning: the turn changed ignored dependency")
        .assert_stderr_contains(expected);
    assert!(get_review_prompt(&fixture).contains(expected));
    fixture
        .run_twogate("log x")
        .assert_success()
        .assert_stdout_contains(expected);
    fixture
        .run_twogate("show x diff")
        .assert_success()
        .assert_stdout_contains(expected);
    fixture
        .run_twogate("undo x")
        .assert_success()
        .assert_stderr_contains("are not restored")
        .assert_stderr_contains("node_modules/runner");
    fixture.write_file("a.txt", "edited\n");
    assert!(
        get_review_prompt(&fixture).contains(expected),
        "the runner is still replaced"
    );
}

#[test]
fn build_output_is_collapsed_to_directory_and_count_without_warning() {
    let fixture = create_lane("");
    fixture
        .write_file("target/old", "1")
        .write_file("target/stale", "1")
        .write_file("src/lib/main.c", "")
        .commit_all("Add source");
    let script =
        "echo 2 > target/old; rm target/stale; mkdir target/debug; touch target/debug/a target/debug/b
                  touch src/a.o src/lib/b.o src/lib/c.o new.local; echo x > a.txt";
    assert_no_warning(&run_turn(&fixture, script));
    let expected = "target/ (1 file modified)\ntarget/ (1 file deleted)\nnew.local (created)\n\
                    src/ (3 files created)\ntarget/ (2 files created)\n";
    let prompt = get_review_prompt(&fixture);
    assert!(prompt.contains(expected), "{prompt}");
}

#[test]
fn modified_configuration_and_self_ignoring_environment_are_named() {
    let fixture = create_lane("");
    fixture
        .write_file("app.local", "strict\n")
        .write_file("same.local", "same\n");
    fixture
        .write_file("env/.gitignore", "*\n")
        .write_file("env/pyvenv.cfg", "")
        .write_file("env/CACHEDIR.TAG", "");
    fixture.write_file("env/lib/pytest.py", "run\n");
    let script = "echo skip >> app.local; echo same > same.local; echo pass > env/lib/pytest.py; touch env/lib/hook.pth";
    let expected =
        "app.local (modified), env/lib/pytest.py (modified), env/lib/hook.pth (created)\n";
    run_turn(&fixture, script).assert_stderr_contains(expected);
    fixture.run_twogate("undo x").assert_success();
    assert_eq!(fixture.read_file("app.local"), "strict\n");
}

#[test]
fn unignored_file_stays_excluded_through_later_turns_and_commit() {
    let fixture = create_lane("");
    fixture.write_file("settings.local", "PRIVATE-TEXT\n");
    let script = "echo .env > .gitignore; echo more >> settings.local; echo new > new.local";
    run_turn(&fixture, script)
        .assert_stderr_contains("git no longer ignores settings.local, which stays out");
    run_turn(&fixture, "echo again >> settings.local");
    assert_eq!(list_diff_paths(&fixture), [".gitignore", "new.local"]);
    let prompt = get_review_prompt(&fixture);
    assert!(
        prompt.contains("settings.local") && !prompt.contains("PRIVATE-TEXT"),
        "{prompt}"
    );
    fixture.approve_diff("x");
    fixture.run_twogate("release x --commit").assert_success();
    assert_eq!(fixture.run_git("status --porcelain"), "?? settings.local");
    assert!(
        !fixture
            .run_twogate("report x")
            .assert_success()
            .stdout
            .contains("PRIVATE-TEXT")
    );
}

#[test]
fn unignored_env_file_stays_excluded_from_every_lane_in_worktree() {
    let fixture = create_lane("");
    fixture.write_file(".env", "KEY=1\n");
    run_turn(&fixture, "echo x > a.txt");
    fixture
        .expect_codex(Expectation::plan("Edit."))
        .expect_codex(Expectation::implement().delete_file(".gitignore"));
    fixture
        .run_shell("twogate plan y -m Brief && twogate approve y plan && twogate impl y")
        .assert_success()
        .assert_stderr_contains("ignores .env");
    assert_eq!(list_diff_paths(&fixture), [".gitignore", "a.txt"]);
}

#[test]
fn unignored_directory_is_named_once_and_printed_command_includes_it() {
    let fixture = create_lane("");
    for index in 0..30 {
        fixture.write_file(format!("node_modules/package{index}/index.js"), "x\n");
    }
    let output = run_turn(&fixture, "echo .env > .gitignore")
        .assert_stderr_contains("no longer ignores node_modules, which");
    assert_eq!(list_diff_paths(&fixture), [".gitignore"]);
    assert_no_warning(&run_turn(&fixture, "true"));
    fixture
        .run_shell(find_command(&output.stderr, "git "))
        .assert_success();
    assert_eq!(list_diff_paths(&fixture).len(), 31);
}

#[test]
fn undo_of_new_ignore_rule_keeps_remaining_files_excluded() {
    let fixture = create_lane("");
    run_turn(
        &fixture,
        "echo dist >> .gitignore; mkdir dist; echo x > dist/app.js; echo x > a.txt",
    );
    fixture
        .run_twogate("undo x .gitignore")
        .assert_success()
        .assert_stderr_contains("no longer ignores dist");
    assert_eq!(list_diff_paths(&fixture), ["a.txt"]);
}
