//! What `twogate prune` keeps: checkpoints, and nested repositories with unpushed work.

use jiff::{SignedDuration, Timestamp};
use regex::Regex;

use super::{WORKTREE, create_lane, measure_checkpoints, run_turn};
use crate::fixture::{Expectation, LaneFixture};

/// Dates every event of the lane `x` back by `day_count` days.
fn backdate_journal(fixture: &LaneFixture, day_count: i64) {
    let timestamp = Timestamp::now() - SignedDuration::from_hours(24 * day_count);
    let journal = fixture.read_file(fixture.get_journal_path("x"));
    let journal = Regex::new(r#""at":"[^"]+""#)
        .unwrap()
        .replace_all(&journal, format!(r#""at":"{timestamp}""#));
    fixture.write_file(fixture.get_journal_path("x"), journal.as_ref());
}

#[test]
fn prune_keeps_checkpoints_while_lane_is_open_and_for_30_days_after() {
    let fixture = create_lane("");
    fixture.write_file("notes.md", "my notes\n");
    run_turn(&fixture, "rm notes.md");
    let size = measure_checkpoints(&fixture);
    backdate_journal(&fixture, 100);
    fixture
        .run_shell("twogate prune && twogate abandon x")
        .assert_success();
    backdate_journal(&fixture, 29);
    fixture.run_twogate("prune").assert_success();
    backdate_journal(&fixture, 31);
    fixture
        .run_twogate("prune --dry-run")
        .assert_success()
        .assert_stdout_contains("expired checkpoints");
    assert_eq!(measure_checkpoints(&fixture), size);
    fixture
        .run_twogate("prune")
        .assert_success()
        .assert_stdout_contains("expired checkpoints");
    fixture
        .run_twogate("undo x notes.md")
        .assert_exit_code(5)
        .assert_stderr_contains("pruned");
}

#[test]
fn prune_keeps_expired_content_shared_with_another_lane() {
    let fixture = create_lane("");
    fixture.write_file("notes.md", "my notes\n".repeat(1000));
    run_turn(&fixture, "echo x > a.txt");
    fixture
        .expect_codex(Expectation::plan("Edit."))
        .expect_codex(Expectation::implement().delete_file("notes.md"));
    fixture
        .run_shell("twogate abandon x && twogate plan y -m Brief && twogate approve y plan && twogate impl y")
        .assert_success();
    backdate_journal(&fixture, 31);
    fixture
        .run_shell("twogate prune && twogate undo y")
        .assert_success();
    assert_eq!(fixture.read_file("notes.md"), "my notes\n".repeat(1000));
}

#[test]
fn prune_keeps_worktree_with_unpushed_repository_in_dependency_directory() {
    let fixture = create_lane("--worktree");
    run_turn(&fixture, "echo x > a.txt");
    fixture.approve_diff("x");
    fixture
        .run_shell("twogate release x --commit && git merge -q twogate/x")
        .assert_success();
    fixture.write_file(format!("{WORKTREE}/.venv/pyvenv.cfg"), "");
    for path in [".venv/src/lib", "node_modules/deep/lib"] {
        let directory = format!("{WORKTREE}/{path}");
        fixture.run_git(["clone", "-q", ".", &directory]);
        for (create_work, discard_work) in [
            (
                "git commit -q --allow-empty -m Unpushed",
                "git reset -q --hard @{upstream}",
            ),
            ("echo edit > a.txt", "git stash -q"),
            ("true", "git stash drop -q"),
        ] {
            fixture
                .run_shell(&format!("cd {directory} && {create_work}"))
                .assert_success();
            fixture
                .run_twogate("prune")
                .assert_success()
                .assert_stdout_contains(&format!("the repository {path}, which has unpushed"));
            fixture
                .run_shell(&format!("cd {directory} && {discard_work}"))
                .assert_success();
        }
    }
    fixture.run_twogate("prune").assert_success();
    assert!(!fixture.path_exists(WORKTREE));
}
