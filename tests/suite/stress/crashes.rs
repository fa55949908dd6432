//! After a crash or a write failure, nothing is newly approved, no verdict is lost, and the lane
//! can resume.

use twogate::model::Event;

use super::{STEPS, create_lane_after_steps, expect_successful_calls, run_until_landed};
use crate::fixture::{Expectation, LaneFixture, Signal, wait_until};

fn count_verdicts(fixture: &LaneFixture) -> usize {
    fixture
        .read_events("x")
        .iter()
        .filter(|event| matches!(event, Event::VerdictRecorded(_)))
        .count()
}

#[test]
fn truncated_journal_parses_only_complete_lines() {
    let fixture = create_lane_after_steps(STEPS.len());
    let journal = fixture
        .read_file(fixture.get_journal_path("x"))
        .into_bytes();
    let events = fixture.read_events("x");
    for length in 0..=journal.len() {
        let entries = twogate::lane::parse_journal(&journal[..length]).unwrap();
        let complete_line_count = journal[..length].split(|byte| *byte == b'\n').count() - 1;
        assert!(
            entries
                .iter()
                .map(|entry| &entry.event)
                .eq(&events[..complete_line_count]),
            "cut at byte {length}"
        );
    }
}

/// Only the journal is truncated. The worktree stays as the completed command left it, which is the
/// harder case.
#[test]
fn lane_resumes_after_torn_write_of_any_event() {
    for (completed_steps, step) in STEPS.into_iter().enumerate() {
        let initial_event_count = create_lane_after_steps(completed_steps)
            .read_events("x")
            .len();
        for torn_index in initial_event_count
            ..create_lane_after_steps(completed_steps + 1)
                .read_events("x")
                .len()
        {
            let fixture = create_lane_after_steps(completed_steps + 1);
            let journal = fixture.read_file(fixture.get_journal_path("x"));
            let retained_lines: String =
                journal.split_inclusive('\n').take(torn_index + 1).collect();
            // Only the line feed is removed: the JSON is complete, but the event must be ignored.
            fixture.write_file(fixture.get_journal_path("x"), retained_lines.trim_end());
            if fixture.replay_lane("x").work.is_none() && fixture.path_exists("a") {
                // A turn starts only after its journal line is complete.
                fixture.remove_path("a");
            }
            assert_eq!(
                fixture.run_twogate("release x").exit_code == 0,
                step == "release x",
                "`{step}`, line {torn_index}"
            );
            expect_successful_calls(&fixture);
            if fixture.replay_lane("x").get_brief().is_none() {
                fixture.run_twogate(step).assert_success();
            }
            run_until_landed(&fixture);
            assert_eq!(
                count_verdicts(&fixture),
                2,
                "`{step}`, line {torn_index}: expected one verdict per gate"
            );
        }
    }
}

/// Returns `expectation` with a pause at each point of a turn, and whether the provider has
/// responded before that pause.
fn list_pause_variants(expectation: &Expectation, is_write_turn: bool) -> Vec<(Expectation, bool)> {
    let add_write = |expectation: Expectation, path| {
        if is_write_turn {
            expectation.write_file(path, "half\n")
        } else {
            expectation
        }
    };
    let expectation = || expectation.clone();
    let mut expectations = vec![
        (
            add_write(expectation().pause_at("here").emit_start(), "a"),
            false,
        ),
        (add_write(expectation().pause_at("here"), "a"), false),
        (
            add_write(expectation(), "a")
                .emit_response()
                .pause_at("here"),
            true,
        ),
    ];
    expectations.extend(is_write_turn.then(|| {
        (
            add_write(add_write(expectation(), "a").pause_at("here"), "b"),
            false,
        )
    }));
    expectations
}

/// Kills twogate at each pause. The provider is then either killed or left to finish as an orphan.
fn kill_at_every_pause(
    completed_steps: usize,
    command: &str,
    program: &str,
    expectation: &Expectation,
) {
    let is_write_turn = expectation.kind == crate::fixture::CallKind::Implement;
    let cases = list_pause_variants(expectation, is_write_turn)
        .into_iter()
        .flat_map(|case| [(case.clone(), false), (case, true)]);
    for ((expectation, has_responded), leave_orphan) in cases {
        let fixture = create_lane_after_steps(completed_steps);
        let verdict_count = count_verdicts(&fixture);
        fixture.expect_call(program, expectation);
        let mut child = fixture.spawn_twogate(command);
        fixture.wait_for_pause("here");
        child.send_signal(Signal::KILL);
        child.wait();
        if leave_orphan {
            fixture.run_twogate("release x").assert_exit_code(2);
            fixture.resume_stub("here");
            wait_until("the orphan to exit", || {
                fixture.list_running_stubs().is_empty().then_some(())
            });
        } else {
            fixture.kill_stubs();
        }
        fixture.run_twogate("release x").assert_exit_code(2);
        assert_eq!(count_verdicts(&fixture), verdict_count);
        if is_write_turn {
            fixture.run_twogate("status x").assert_exit_code(3);
            // A turn whose response was received is not repeated.
            let state = fixture.get_status_field("state");
            assert!(
                state == "interrupted" || (has_responded && state == "review"),
                "{state}"
            );
        }
        let written_paths: Vec<_> = ["a", "b"]
            .into_iter()
            .filter(|path| fixture.path_exists(path))
            .collect();
        expect_successful_calls(&fixture);
        let commands = run_until_landed(&fixture);
        assert!(
            commands.contains(&"twogate approve x review".to_owned()),
            "{commands:?}"
        );
        assert!(
            completed_steps < 2 || !commands.contains(&"twogate approve x plan".to_owned()),
            "{commands:?}"
        );
        assert!(
            written_paths.iter().all(|path| fixture.path_exists(path)),
            "an edit was lost"
        );
    }
}

#[test]
fn kill_during_planning_approves_nothing() {
    kill_at_every_pause(0, "plan x -m Brief", "codex", &Expectation::plan("Add a."));
}

#[test]
fn kill_during_gate_1_approves_nothing() {
    kill_at_every_pause(1, "gate x", "claude", &Expectation::approve(&[]));
}

#[test]
fn kill_during_implementation_leaves_lane_pending() {
    kill_at_every_pause(2, "impl x", "codex", &Expectation::implement());
}

#[test]
fn kill_during_follow_up_leaves_approval_revoked() {
    kill_at_every_pause(5, "prompt x More", "codex", &Expectation::implement());
}

#[test]
fn kill_during_gate_2_leaves_approval_revoked() {
    kill_at_every_pause(5, "gate x", "claude", &Expectation::approve(&["a"]));
}

#[test]
fn killed_planning_turn_resumes_same_thread() {
    let fixture = LaneFixture::named("x");
    fixture.expect_codex(Expectation::plan("Add a.").hang());
    let mut child = fixture.spawn_twogate(STEPS[0]);
    wait_until("the thread to be stored", || {
        fixture.replay_lane("x").pending_plan?.thread
    });
    child.send_signal(Signal::KILL);
    child.wait();
    fixture.kill_stubs();
    fixture.expect_codex(Expectation::replan("Add a.").on_thread_of(&fixture.get_last_call()));
    fixture
        .run_shell(&fixture.get_status_field("next"))
        .assert_success();
}

/// A file size limit makes writes fail even for root. Ignoring SIGXFSZ turns the signal into an
/// error.
#[test]
fn state_write_failure_is_reported_and_command_can_be_retried() {
    for (completed_steps, step) in STEPS.into_iter().enumerate() {
        let fixture = create_lane_after_steps(completed_steps);
        expect_successful_calls(&fixture);
        let events_before = fixture.read_events("x");
        let journal_size =
            std::fs::metadata(fixture.get_journal_path("x")).map_or(0, |file| file.len());
        // The limits range from no space, through a partial write, to enough space.
        let mut failure_count = 0;
        for block_limit in [0]
            .into_iter()
            .chain([1, 2, 3, 5, 9, 100].map(|extra_blocks| journal_size / 512 + extra_blocks))
        {
            let output = fixture.run_shell(&format!(
                "trap '' XFSZ; ulimit -S -f {block_limit}; exec twogate {step}"
            ));
            if output.exit_code == 0 {
                break;
            }
            failure_count += 1;
            assert!(
                [4, 5].contains(&output.exit_code) && output.stderr.contains("hint:"),
                "`{step}` in {block_limit} blocks: {output}"
            );
            assert!(
                fixture.read_events("x").starts_with(&events_before),
                "`{step}` lost an event"
            );
            assert_eq!(
                count_verdicts(&fixture),
                usize::from(completed_steps > 1) + usize::from(completed_steps > 4)
            );
            assert!(
                fixture.replay_lane("x").work.is_some() || !fixture.path_exists("a"),
                "a turn wrote before it was journalled"
            );
        }
        assert!(failure_count > 0, "`{step}` succeeded without writing");
        run_until_landed(&fixture);
    }
}
