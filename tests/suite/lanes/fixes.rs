//! `[[fix]]` commands.

use crate::fixture::lane::{CHANGED_PATHS, build_write_turn};
use crate::fixture::{Expectation, LaneFixture, Signal, wait_until};

const FORMATTER: &str = "tr a-z A-Z < auth.rs > formatted && mv formatted auth.rs";
const FORMATTED_TEXT: &str = "FN LOGIN() {}\n";

/// Returns a lane with an approved plan, whose base has a fix for each of `commands`.
fn create_lane(commands: &[&str]) -> LaneFixture {
    let fixture = LaneFixture::new();
    let tables = commands.iter().enumerate().map(|(index, run)| {
        format!("[[fix]]\nname = 'fix{index}'\nrun = '{run}'\ntimeout = '5s'\n")
    });
    let check = "[[check]]\nname = 'format'\nrun = 'grep -q LOGIN auth.rs'\n";
    let settings = tables.collect::<String>() + check;
    fixture
        .write_file("twogate.toml", settings)
        .commit_all("Configure");
    fixture.with_ready_lane()
}

#[test]
fn fix_edits_count_as_the_turns_and_formatter_hook_retains_approval() {
    let fixture = create_lane(&[FORMATTER, "echo generated > index.txt"]);
    fixture.write_script(
        ".git/hooks/pre-commit",
        &format!("{FORMATTER} && git add auth.rs"),
    );
    fixture
        .implement_lane("auth", build_write_turn())
        .assert_stderr_contains("the turn changed app.txt, auth.rs, index.txt");
    assert_eq!(
        fixture.list_diff_paths(),
        ["app.txt", "auth.rs", "index.txt"]
    );
    fixture.approve_diff("auth");
    fixture
        .run_twogate("release auth --commit")
        .assert_success();
    assert_eq!(fixture.run_git("show HEAD:auth.rs"), FORMATTED_TEXT.trim());
}

#[test]
fn undo_reverts_turn_and_its_fixes() {
    let fixture = create_lane(&[FORMATTER, "echo generated >> README.md"]);
    fixture.implement_lane("auth", build_write_turn());
    fixture.run_twogate("undo auth").assert_success();
    assert_eq!(fixture.run_git("status --porcelain"), "");
}

#[test]
fn failing_or_missing_fix_warns_and_blocks_nothing() {
    let fixture = create_lane(&[
        "echo syntax error; exit 7",
        "missing-formatter .",
        FORMATTER,
    ]);
    fixture
        .implement_lane("auth", build_write_turn())
        .assert_stderr_contains("the fix fix0 failed, which blocks nothing: exit 7")
        .assert_stderr_contains("syntax error")
        .assert_stderr_contains("the fix \"fix1\" could not run");
    fixture.expect_reviewer(Expectation::approve(&CHANGED_PATHS));
    fixture.run_twogate("run auth").assert_success();
    fixture
        .run_twogate("log auth")
        .assert_stdout_contains("A fix command failed");
}

#[test]
fn fixes_come_from_base_and_skip_turn_that_leaves_no_diff() {
    let fixture = create_lane(&["touch from-base"]);
    fixture.implement_lane("auth", Expectation::implement());
    assert!(!fixture.path_exists("from-base"));
    let settings = "[[fix]]\nname = 'own'\nrun = 'touch from-lane'\n";
    fixture.implement_lane(
        "auth",
        build_write_turn().write_file("twogate.toml", settings),
    );
    assert!(fixture.path_exists("from-base") && !fixture.path_exists("from-lane"));
}

#[test]
fn killed_fix_runs_again_without_another_turn_or_manual_edit() {
    let pause =
        "echo partial >> README.md; test -e .git/resumed || { touch .git/paused; sleep 60; }";
    let fixture = create_lane(&[pause, FORMATTER]);
    fixture.set_env("CL_CHECK_SANDBOX", "danger-full-access");
    fixture.expect_writer(build_write_turn());
    let mut child = fixture.spawn_twogate("impl auth");
    wait_until("the fix to start", || {
        fixture.path_exists(".git/paused").then_some(())
    });
    child.send_signal(Signal::KILL);
    child.wait();
    fixture.run_twogate("cancel auth").assert_success();
    fixture
        .write_file(".git/resumed", "")
        .write_file("mine.txt", "mine\n");
    let paths = ["README.md", "app.txt", "auth.rs", "mine.txt"];
    fixture.expect_reviewer(Expectation::approve(&paths));
    fixture.run_twogate("run auth").assert_success();
    assert_eq!(fixture.read_file("auth.rs"), FORMATTED_TEXT);
    assert_eq!(
        fixture.list_diff_paths(),
        ["README.md", "app.txt", "auth.rs", "mine.txt*"]
    );
}

#[test]
fn invalid_fix_is_refused_with_its_line() {
    let fixture = LaneFixture::new();
    fixture
        .write_file("twogate.toml", "[[fix]]\nname = 'format'\nrun = ' '\n")
        .commit_all("Configure");
    fixture.assert_refused(
        "plan auth -m Login",
        "the fix \"format\" has nothing to run",
    );
}

repeat_with_claude_writer!(fix_edits_count_as_the_turns_and_formatter_hook_retains_approval);
