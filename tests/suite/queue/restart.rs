//! A queue that is killed, or started twice, lands each brief once.

use std::time::Duration;

use twogate::model::{Event, TurnOutcome};

use super::{
    ADD_CHANGE_LINE, WRITE_OWN_FILE, assert_audit_passes, build_approval,
    build_resolution_approval, count_landed_commits, create_fixture, expect_successful_calls,
    format_command, write_brief, write_briefs,
};
use crate::fixture::{Expectation, LaneFixture, Signal};

const NAMES: [&str; 4] = ["a", "b", "c", "d"];

/// Creates four briefs. `b` depends on `a`, and `c` and `d` conflict.
fn create_backlog() -> LaneFixture {
    let fixture = create_fixture();
    write_briefs(&fixture, &["a", "c", "d"]);
    write_brief(&fixture, "b", &["a"]);
    let script = format!(
        "{WRITE_OWN_FILE}\ncase $name in\nb) cat a.txt >> b.txt;;\nc | d) {ADD_CHANGE_LINE};;\nesac"
    );
    fixture
        .expect_writer(Expectation::implement().run_shell(&script).always())
        .expect_writer(Expectation::replan("# A plan").always())
        .expect_reviewer(build_resolution_approval().always());
    expect_successful_calls(&fixture);
    fixture
}

/// Asserts the content of the branch, and that no lane has completed a call twice. Returns the
/// number of completed calls.
#[track_caller]
fn assert_backlog_landed_once(fixture: &LaneFixture) -> usize {
    assert_eq!(count_landed_commits(fixture), NAMES.len());
    assert_eq!(
        fixture.run_git("diff --name-only main twogate-queue"),
        "CHANGES\na.txt\nb.txt\nc.txt\nd.txt"
    );
    assert_eq!(fixture.run_git("show twogate-queue:CHANGES"), "c\nd");
    assert_eq!(fixture.run_git("show twogate-queue:b.txt"), "b\na");
    assert_eq!(fixture.run_git("status --porcelain"), "");
    assert_audit_passes(fixture);
    let mut call_count = 0;
    for name in NAMES {
        let events = fixture.read_events(name);
        let count =
            |predicate: fn(&Event) -> bool| events.iter().filter(|event| predicate(event)).count();
        let has_conflict = count(|event| matches!(event, Event::ConflictsMerged(_))) > 0;
        let expected_count = 2 + usize::from(has_conflict);
        let turn_count = count(|event| {
            matches!(
                event,
                Event::PlanGenerated { .. }
                    | Event::TurnEnded {
                        outcome: TurnOutcome::Completed
                    }
            )
        });
        let verdict_count = count(|event| matches!(event, Event::VerdictRecorded(_)));
        assert_eq!(
            [turn_count, verdict_count],
            [expected_count; 2],
            "{name}: {events:?}"
        );
        call_count += turn_count + verdict_count;
    }
    call_count
}

#[test]
fn queue_killed_at_random_points_lands_each_brief_once() {
    const JOB_COUNT: usize = 3;
    let command = format_command("a b c d", &format!("--jobs {JOB_COUNT}"));
    for seed in 0..2 {
        let mut random = fastrand::Rng::with_seed(seed);
        let fixture = create_backlog();
        let mut kill_count = 0;
        let mut max_delay_ms = 300;
        loop {
            let mut child = fixture.spawn_twogate(&command);
            // The range grows, so that the queue finishes on a slow machine too.
            std::thread::sleep(Duration::from_millis(random.u64(..max_delay_ms)));
            max_delay_ms += max_delay_ms / 6;
            child.send_signal(Signal::KILL);
            let output = child.wait();
            if output.exit_code != -9 {
                output.assert_success();
                break;
            }
            kill_count += 1;
            if random.bool() {
                fixture.kill_stubs();
            }
        }
        fixture.ignore_empty_prompt_errors();
        assert!(kill_count > 0);
        let completed_count = assert_backlog_landed_once(&fixture);
        assert!(fixture.list_calls().len() <= completed_count + kill_count * JOB_COUNT);
    }
}

#[test]
fn concurrent_queues_with_same_briefs_make_each_call_once() {
    let fixture = create_backlog();
    let children =
        ["a b c d", "d c b a"].map(|names| fixture.spawn_twogate(&format_command(names, "")));
    for child in children {
        child
            .wait()
            .assert_success()
            .assert_stdout_contains("4 of 4 briefs landed");
    }
    assert_eq!(
        fixture.list_calls().len(),
        assert_backlog_landed_once(&fixture)
    );
}

#[test]
fn concurrent_queues_with_different_briefs_share_branch() {
    let fixture = create_backlog();
    let children = ["a b c", "d"].map(|names| fixture.spawn_twogate(&format_command(names, "")));
    for child in children {
        child.wait().assert_success();
    }
    assert_eq!(
        fixture.list_calls().len(),
        assert_backlog_landed_once(&fixture)
    );
}

#[test]
fn review_that_responded_before_kill_is_not_repeated() {
    let fixture = create_fixture();
    write_briefs(&fixture, &["a"]);
    fixture
        .expect_writer(Expectation::implement().run_shell(WRITE_OWN_FILE))
        .expect_reviewer(build_approval().emit_response().pause_at("held"));
    let command = format_command("a", "--no-plan");
    let mut child = fixture.spawn_until_paused(&command);
    crate::fixture::wait_until("the response in a transcript", || {
        let logs = fixture.run_shell("grep -rl 'It holds' .git/twogate/lanes/a/logs");
        (logs.exit_code == 0).then_some(())
    });
    child.send_signal(Signal::KILL);
    child.wait();
    fixture.kill_stubs();
    fixture.run_twogate(&command).assert_success();
    assert_eq!(fixture.list_calls().len(), 2);
}
