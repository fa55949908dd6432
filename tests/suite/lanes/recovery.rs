//! Unreadable state blocks a lane, and `recover` repairs it without approving anything.

use super::{CHANGED_PATHS, LaneFixture, PLAN, build_write_turn};
use crate::fixture::{Expectation, Signal, wait_until};

/// Corrupts the last journal line that contains `text`.
fn corrupt_journal_line(fixture: &LaneFixture, text: &str) {
    let path = fixture.get_journal_path("auth");
    let mut journal = fixture.read_file(&path);
    let offset = journal.rfind(text).unwrap();
    journal.replace_range(offset..=offset, "\0");
    fixture.write_file(path, journal);
}

#[test]
fn recover_leaves_healthy_lane_unchanged() {
    let fixture = LaneFixture::new().with_approved_lane();
    let events_before = fixture.read_events("auth");
    fixture.run_twogate("recover").assert_success();
    fixture.run_twogate("recover auth").assert_success();
    assert_eq!(fixture.read_events("auth"), events_before);
}

#[test]
fn recover_reports_live_lock_owner_then_records_interrupted_turn() {
    let fixture = LaneFixture::new().with_ready_lane();
    fixture.expect_writer(build_write_turn().pause_at("held"));
    let mut writer = fixture.spawn_until_paused("impl auth");
    fixture
        .assert_refused("recover", "`twogate impl auth`")
        .assert_stderr_contains(&writer.pid().to_string());
    writer.send_signal(Signal::KILL);
    writer.wait();
    fixture.assert_refused("recover", &fixture.wait_for_pause("held").to_string());
    fixture.resume_stub("held");
    wait_until("recover to succeed", || {
        (fixture.run_twogate("recover").exit_code == 0).then_some(())
    });
    fixture
        .run_twogate("log auth")
        .assert_success()
        .assert_stdout_contains("interrupted");
    assert_eq!(fixture.list_diff_paths(), CHANGED_PATHS);
}

#[test]
fn recover_restores_approved_plan_with_manual_edits() {
    let fixture = LaneFixture::new().with_planned_lane();
    fixture.edit_plan();
    fixture.approve_plan();
    let approved_plan = fixture.read_file(fixture.get_plan_path());
    fixture.write_file(fixture.get_plan_path(), "");
    fixture.run_hint_commands(&fixture.assert_refused("impl auth", "missing or empty"));
    assert_eq!(fixture.read_file(fixture.get_plan_path()), approved_plan);
    fixture.assert_state("ready", 0);
}

#[test]
fn corrupt_rejection_does_not_restore_earlier_approval() {
    let fixture = LaneFixture::new().with_approved_lane();
    fixture
        .run_twogate("reject auth review 'No rate limit'")
        .assert_success();
    corrupt_journal_line(&fixture, "No rate limit");
    fixture
        .run_twogate("status")
        .assert_exit_code(5)
        .assert_stderr_contains("cannot be read");
    fixture.run_hint_commands(&fixture.run_twogate("release auth").assert_exit_code(5));
    fixture.assert_refused("release auth", "has not been approved");
    fixture.run_next_commands();
    assert_eq!(fixture.list_committed_paths(), CHANGED_PATHS);
}

#[test]
fn any_corrupt_journal_line_is_recoverable_without_hiding_changes() {
    let fixture = LaneFixture::new().with_approved_lane();
    let journal = fixture.read_file(fixture.get_journal_path("auth"));
    fixture
        .run_shell("cp -a .git/twogate ../saved")
        .assert_success();
    for corrupt_line in journal.lines() {
        fixture
            .run_shell("rm -rf .git/twogate && cp -a ../saved .git/twogate")
            .assert_success();
        fixture.write_file(
            fixture.get_journal_path("auth"),
            journal.replace(corrupt_line, "garbage"),
        );
        let output = fixture.run_twogate("recover auth");
        if output.exit_code == 0 {
            let status = fixture
                .run_twogate("status auth --json")
                .assert_exit_code(3)
                .parse_json()["lanes"][0]
                .take();
            assert!(
                status["diff_approved_by"].is_null() && status["next"].is_string(),
                "{corrupt_line}: {status:#}"
            );
        } else {
            fixture.run_hint_commands(&output.assert_exit_code(5));
            fixture.run_twogate("status").assert_success();
        }
        assert_eq!(
            fixture.run_git("status --porcelain"),
            " M app.txt\n?? auth.rs"
        );
    }
}

#[test]
fn missing_or_empty_journal_blocks_until_abandon() {
    for corrupt_command in ["rm", ": >"] {
        let fixture = LaneFixture::new().with_implemented_lane();
        fixture
            .run_shell(&format!(
                "{corrupt_command} .git/twogate/lanes/auth/journal.jsonl"
            ))
            .assert_success();
        fixture
            .run_twogate("status")
            .assert_exit_code(5)
            .assert_stderr_contains("twogate recover auth");
        fixture.run_hint_commands(&fixture.run_twogate("recover auth").assert_exit_code(5));
        fixture.run_twogate("status").assert_success();
        fixture
            .expect_writer(Expectation::plan(PLAN))
            .run_twogate("plan auth -m Again")
            .assert_success();
    }
}

#[test]
fn corrupt_lane_does_not_block_planning_in_other_lanes() {
    let fixture = LaneFixture::new().with_ready_lane();
    corrupt_journal_line(&fixture, "planned");
    fixture.pass_plan_gate("other");
    fixture.run_twogate("status other").assert_success();
}

#[test]
fn journal_with_newer_format_is_not_modified() {
    let fixture = LaneFixture::new().with_ready_lane();
    let journal = fixture.read_file(fixture.get_journal_path("auth"))
        + "{\"v\":3,\"seq\":99,\"event\":\"new\"}\n";
    fixture.write_file(fixture.get_journal_path("auth"), &journal);
    for command in ["status", "impl auth", "recover auth"] {
        fixture
            .run_twogate(command)
            .assert_exit_code(5)
            .assert_stderr_contains("format version 3")
            .assert_stderr_contains("upgrade twogate");
    }
    assert_eq!(fixture.read_file(fixture.get_journal_path("auth")), journal);
}

repeat_with_claude_writer![
    recover_reports_live_lock_owner_then_records_interrupted_turn,
    corrupt_rejection_does_not_restore_earlier_approval,
    missing_or_empty_journal_blocks_until_abandon,
];
