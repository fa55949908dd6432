//! Damaged or unwritable state affects only what depends on it.

use super::{assert_push_denied, create_guarded_repository, implement_in_worktree};
use crate::fixture::{CommandOutput, LaneFixture};

#[test]
fn corrupt_journal_leaves_status_and_push_of_other_lanes_working() {
    let fixture = create_guarded_repository();
    implement_in_worktree(&fixture, "auth", "echo x >auth.rs");
    implement_in_worktree(&fixture, "other", "echo y >other.rs");
    fixture.write_file(fixture.get_journal_path("auth"), "damaged\n");
    let status = fixture
        .run_twogate("status --json")
        .assert_exit_code(5)
        .assert_stderr_contains("twogate recover auth")
        .parse_json();
    assert_eq!(status["lanes"][0]["name"], "other");
    assert_eq!(status["broken"][0]["name"], "auth");
    fixture.approve_diff("other");
    fixture
        .run_shell("twogate release other --commit && git push -q origin twogate/other")
        .assert_success();
    fixture
        .run_shell("cd ../repo.lanes/auth && git add -A && git commit -qm WIP")
        .assert_success();
    assert_push_denied(&fixture, "twogate/auth", "twogate recover auth");
    fixture.run_git("cherry-pick twogate/auth");
    assert_push_denied(&fixture, "main", "twogate recover auth");
}

#[test]
fn corrupt_lane_that_never_wrote_denies_no_push() {
    let fixture = create_guarded_repository().with_ready_lane();
    fixture.write_file(fixture.get_journal_path("auth"), "damaged\n");
    fixture
        .write_file("README.md", "Hotfix\n")
        .commit_all("Fix");
    fixture.run_git("push -q");
}

#[test]
fn unobservable_lane_denies_only_its_branch_and_paths() {
    let fixture = create_guarded_repository();
    implement_in_worktree(&fixture, "auth", "echo x >auth.rs");
    let plan_path = fixture.get_plan_path();
    fixture.remove_path(&plan_path);
    fixture.write_file(plan_path.join("entry"), "");
    fixture
        .write_file("README.md", "Hotfix\n")
        .commit_all("Fix");
    fixture.run_git("push -q");
    fixture.write_file("auth.rs", "x\n").commit_all("Copy");
    assert_push_denied(&fixture, "main", "`auth`");
    fixture
        .run_shell("cd ../repo.lanes/auth && echo y >app.txt && git commit -qam Edit")
        .assert_success();
    assert_push_denied(&fixture, "twogate/auth", "`auth`");
}

#[test]
fn stale_index_lock_is_named_with_command_that_removes_it() {
    let fixture = LaneFixture::new().with_approved_lane();
    fixture.write_file(".git/index.lock", "");
    let failure = fixture
        .run_twogate("release auth --commit")
        .assert_stderr_contains("delete it with `rm ");
    fixture.run_hint_commands(&failure);
    fixture.run_next_commands();
}

/// Runs `script` in bubblewrap with the additional `mounts`. Returns `None` where bubblewrap cannot
/// start.
fn run_with_mounts(fixture: &LaneFixture, mounts: &str, script: &str) -> Option<CommandOutput> {
    let bwrap = which::which("bwrap").ok()?;
    let run = |script: &str| {
        let command = format!(
            "{} --dev-bind / / {mounts} --chdir \"$PWD\" sh -c '{script}'",
            bwrap.display()
        );
        fixture.run_shell(&command)
    };
    (run("echo started").stdout == "started\n").then(|| run(script))
}

#[test]
fn reading_commands_work_on_read_only_file_system() {
    let fixture = LaneFixture::new().with_implemented_lane();
    fixture.write_file("auth.rs", "fn uncached() {}\n");
    let run = |script| run_with_mounts(&fixture, r#"--ro-bind "$PWD" "$PWD""#, script);
    let Some(status) = run("twogate status") else {
        return;
    };
    status
        .assert_exit_code(3)
        .assert_stdout_contains("the diff awaits a verdict");
    for command in [
        "twogate show auth diff",
        "twogate log auth && twogate report auth",
    ] {
        run(command)
            .unwrap()
            .assert_success()
            .assert_stdout_contains("fn uncached");
    }
    run("twogate abandon auth")
        .unwrap()
        .assert_exit_code(5)
        .assert_stderr_contains("where that file system is writable");
    assert_eq!(fixture.list_temp_files().len(), 0);
}

#[test]
fn masked_path_hint_names_excluded_commands_setting() {
    let fixture = LaneFixture::new().with_implemented_lane();
    let mounts = r#"--ro-bind /dev/null "$PWD/.bashrc""#;
    for command in ["twogate validate", "twogate show auth diff"] {
        if let Some(output) = run_with_mounts(&fixture, mounts, command) {
            output.assert_refused("sandbox.excludedCommands");
        }
    }
}
