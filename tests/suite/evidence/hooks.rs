//! Hooks under a relative `core.hooksPath` run in a lane's linked worktree, and configured hooks
//! are recognized.

use super::implement_lane;
use crate::fixture::LaneFixture;
use crate::setup::format_diagnostic;

const WORKTREE: &str = "../repo.lanes/x";

fn create_fixture(hooks_path: &str) -> LaneFixture {
    let fixture = LaneFixture::named("x");
    fixture.run_git(["config", "core.hooksPath", hooks_path]);
    fixture
}

/// Asserts that the guard stops a push of the lane's unreviewed work, and that no hook is part of
/// that work.
#[track_caller]
fn assert_push_is_stopped(fixture: &LaneFixture) {
    assert_eq!(
        fixture.run_git(["-C", WORKTREE, "status", "--porcelain"]),
        "?? a.txt"
    );
    fixture
        .run_shell(&format!(
            "cd {WORKTREE} && git add -A && git commit -qnm Work && git push ../../origin.git HEAD"
        ))
        .assert_exit_code(1)
        .assert_stderr_contains("twogate show x diff");
}

#[test]
fn guard_runs_in_lane_worktree_regardless_of_creation_order() {
    for (hooks_path, ignore_file) in [
        (".husky/_", ".husky/_/.gitignore"),
        (".githooks", "../unused"),
    ] {
        for is_hook_first in [true, false] {
            let fixture = create_fixture(hooks_path);
            fixture.write_file(ignore_file, "*").add_remote();
            if is_hook_first {
                fixture.run_twogate("init --hooks").assert_success();
            }
            implement_lane(&fixture, "--worktree", "echo new > a.txt");
            if !is_hook_first {
                fixture.run_twogate("init --hooks").assert_success();
            }
            assert_push_is_stopped(&fixture);
            fixture
                .run_twogate("init --uninstall --hooks")
                .assert_success();
            assert!(!fixture.path_exists(format!("{WORKTREE}/{hooks_path}/pre-push")));
        }
    }
}

#[test]
fn init_installs_guard_in_script_that_husky_wrapper_runs() {
    let fixture = create_fixture(".husky/_");
    fixture.write_file(".husky/_/.gitignore", "*");
    fixture.write_file(
        ".husky/_/h",
        "script=${0%/_/*}/${0##*/}\n[ -f \"$script\" ] || exit 0\nsh -e \"$script\" \"$@\"\n",
    );
    fixture.write_script(".husky/_/pre-push", ". \"$(dirname \"$0\")/h\"");
    fixture.add_remote();
    fixture
        .run_twogate("init --hooks")
        .assert_success()
        .assert_stdout_contains("created .husky/pre-push");
    implement_lane(&fixture, "--worktree", "echo new > a.txt");
    assert_push_is_stopped(&fixture);
}

#[test]
fn release_runs_ignored_pre_commit_hook_in_lane_worktree() {
    let fixture = create_fixture(".husky/_");
    implement_lane(&fixture, "--worktree", "echo new > a.txt");
    fixture.write_file(".husky/_/.gitignore", "*").write_script(
        ".husky/_/pre-commit",
        "echo \"lint failed in $PWD\"; exit 1",
    );
    fixture
        .run_shell("twogate show x diff && twogate approve x review")
        .assert_success();
    fixture
        .run_twogate("release x --commit")
        .assert_refused("lint failed in")
        .assert_stderr_contains("repo.lanes/x");
    fixture.write_script(".husky/_/pre-commit", "true");
    fixture.run_twogate("release x --commit").assert_success();
    assert_eq!(
        fixture.run_git("show --format= --name-only twogate/x"),
        "a.txt"
    );
    fixture
        .run_shell("git merge -q twogate/x && twogate prune")
        .assert_success();
    assert!(!fixture.path_exists(WORKTREE));
}

#[test]
fn untracked_hook_that_git_does_not_ignore_is_not_copied() {
    let fixture = create_fixture(".githooks");
    fixture.write_script(".githooks/pre-commit", "exit 1");
    implement_lane(&fixture, "--worktree", "echo new > a.txt");
    assert!(!fixture.path_exists(format!("{WORKTREE}/.githooks")));
}

#[test]
fn doctor_names_worktree_without_guard() {
    let fixture = create_fixture(".githooks");
    fixture
        .run_shell("twogate init --hooks && git worktree add -q ../other")
        .assert_success();
    let get_finding = || {
        format_diagnostic(
            &fixture.run_twogate("doctor --json").parse_json(),
            "pre-push hook",
        )
    };
    assert_eq!(
        get_finding(),
        format!(
            "warning: installed, but not in {}/other",
            fixture.root().display()
        )
    );
    fixture.run_twogate("init --hooks").assert_success();
    assert_eq!(get_finding(), "ok: installed");
}

/// An older git ignores these settings, so the expected finding depends on whether a real push runs
/// the hook.
#[test]
fn doctor_recognizes_configured_guard_exactly_when_git_runs_it() {
    let fixture = LaneFixture::named("x");
    fixture.add_remote();
    implement_lane(&fixture, "", "echo new > a.txt");
    fixture.commit_all("Unreviewed");
    fixture.run_git(["config", "hook.guard.command", "twogate guard pre-push"]);
    for (key, value) in [
        ("hook.guard.event", "pre-commit"),
        ("hook.guard.event", "pre-push"),
        ("hook.guard.enabled", "no"),
        ("hook.guard.enabled", "true"),
        ("hook.pre-push.enabled", "false"),
        ("hook.pre-push.enabled", "true"),
        ("hook.guard.event", ""),
    ] {
        fixture.run_git(["config", "--add", key, value]);
        let is_stopped = fixture
            .run_shell("git push --dry-run")
            .stderr
            .contains("twogate show x diff");
        let hook = format_diagnostic(
            &fixture.run_twogate("doctor --json").parse_json(),
            "pre-push hook",
        );
        assert_eq!(
            hook == "ok: installed",
            is_stopped,
            "after {key}={value}: {hook}"
        );
    }
}
