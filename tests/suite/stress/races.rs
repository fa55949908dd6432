//! Concurrent commands. The stubs fail the test if two write turns overlap in one worktree.

use super::expect_successful_calls;
use crate::fixture::{
    CallKind, ChildProcess, Expectation, LaneFixture, Signal, kill_process_by_id, wait_until,
};
use crate::state_machine::read_seed_range;

#[test]
fn eight_contenders_with_random_kills_never_write_concurrently() {
    for round in read_seed_range("TWOGATE_RACE_ROUNDS", 3) {
        let fixture = LaneFixture::named("x");
        let mut rng = fastrand::Rng::with_seed(round);
        // Each lane has two contenders, so that the lane locks are contended too.
        let lanes = ["w", "x", "y", "z"];
        fixture.expect_codex(Expectation::plan("Add a.").always());
        for lane in lanes {
            fixture
                .run_shell(&format!(
                    "twogate plan {lane} -m Brief && twogate approve {lane} plan"
                ))
                .assert_success();
        }
        // Each turn pauses until the test resumes or kills it, so that a concurrent writer would
        // have time to start.
        for turn in 0..8 {
            fixture.expect_codex(
                Expectation::implement()
                    .write_file("a", "1\n")
                    .pause_at(&turn.to_string())
                    .write_file("b", "2\n"),
            );
        }
        let mut contenders: Vec<ChildProcess> = (0..8)
            .map(|index| fixture.spawn_twogate(["impl", lanes[index % 4]]))
            .collect();
        for turn in (0..8).map(|turn| turn.to_string()) {
            let writer = wait_until("a writer, or the end of the round", || {
                let is_round_complete = !contenders.iter_mut().any(ChildProcess::is_running)
                    && fixture.list_running_stubs().is_empty();
                let writer = fixture.list_paused_stubs(&turn).pop();
                (is_round_complete || writer.is_some()).then_some(writer)
            });
            let Some(writer) = writer else { break };
            // The killed process may be waiting, starting, or the parent of the active writer.
            for _ in 0..rng.u8(..2) {
                contenders[rng.usize(..8)].send_signal(Signal::KILL);
            }
            if rng.u8(..3) == 0 {
                let parent = fixture.get_last_call().parent_pid;
                contenders
                    .iter_mut()
                    .filter(|contender| contender.pid() == parent)
                    .for_each(|contender| contender.send_signal(Signal::KILL));
            }
            std::thread::sleep(std::time::Duration::from_millis(rng.u64(..30)));
            let writers = fixture
                .list_calls()
                .into_iter()
                .filter(|call| call.kind == CallKind::Implement);
            let live_pids = fixture.list_running_stubs();
            assert_eq!(
                writers.filter(|call| live_pids.contains(&call.pid)).count(),
                1,
                "round {round}"
            );
            if rng.u8(..3) == 0 {
                kill_process_by_id(writer);
            } else {
                fixture.resume_stub(&turn);
            }
        }
        for contender in contenders {
            let output = contender.wait();
            assert!(
                [0, 2, 4, -9].contains(&output.exit_code),
                "round {round}: {output}"
            );
        }
        fixture.ignore_empty_prompt_errors();
        fixture.clear_expectations();
        expect_successful_calls(&fixture);
        for lane in lanes {
            fixture.run_twogate(["impl", lane]).assert_success();
        }
    }
}

#[test]
fn twenty_concurrent_runs_retain_all_records() {
    let fixture = LaneFixture::named("x");
    expect_successful_calls(&fixture);
    let lanes: Vec<_> = (0..20).map(|index| format!("lane{index:02}")).collect();
    let runs: Vec<_> = lanes
        .iter()
        .map(|lane| fixture.spawn_twogate(["run", lane, "-m", lane, "--worktree"]))
        .collect();
    for run in runs {
        run.wait().assert_success();
    }
    assert_eq!(
        fixture
            .run_twogate("status --json")
            .assert_success()
            .parse_json()["lanes"]
            .as_array()
            .unwrap()
            .len(),
        20
    );
    for name in &lanes {
        let lane = fixture.replay_lane(name);
        assert_eq!(
            (lane.verdict_count, lane.usage.calls.len()),
            (2, 4),
            "{name}"
        );
        assert_eq!(
            std::fs::read_dir(fixture.get_journal_path(name).with_file_name("logs"))
                .unwrap()
                .count(),
            4,
            "{name}"
        );
    }
    assert_eq!(fixture.list_calls().len(), 80);
}
