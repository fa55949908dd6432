//! The gates and the next step, under observations that a scenario cannot produce.

use twogate::model::{
    ContentHash, Event, Gate, LaneState, NextStep, Observation, Rebase, RefusalReason, Reviewer,
    WorktreeState, get_next_step,
};

use super::git::build_tree_id;
use super::scenarios::{ABANDON, APPROVE_DIFF, APPROVE_PLAN, IMPLEMENT, PLAN, run_scenario};

#[test]
fn running_writer_blocks_only_gate_2() {
    let simulation = run_scenario(&[APPROVE_PLAN, IMPLEMENT, APPROVE_DIFF]);
    let lane = &simulation.lane;
    let observation = Observation {
        writer: Some("y".into()),
        ..simulation.observe_lane()
    };
    let expected = RefusalReason::WriterRunning("y".into());
    let check_approval = |gate| lane.check_can_approve(&observation, gate, &Reviewer::User);
    assert_eq!(
        lane.check_can_release(&observation).unwrap_err().reason,
        expected
    );
    assert_eq!(check_approval(Gate::Review).unwrap_err().reason, expected);
    assert!(check_approval(Gate::Plan).is_ok());
}

#[test]
fn next_step_is_wait_while_writer_or_command_runs() {
    let simulation = run_scenario(&[APPROVE_PLAN, IMPLEMENT, APPROVE_DIFF]);
    for observation in [
        Observation {
            writer: Some("y".into()),
            ..simulation.observe_lane()
        },
        Observation {
            is_busy: true,
            ..simulation.observe_lane()
        },
    ] {
        assert_eq!(
            get_next_step(&simulation.lane, &observation),
            NextStep::Wait
        );
        assert_eq!(
            LaneState::compute(&simulation.lane, &observation),
            LaneState::Running
        );
    }
}

#[test]
fn unrecorded_turn_changes_or_unscanned_worktree_block_gate_2() {
    let mut simulation = run_scenario(&[APPROVE_PLAN, IMPLEMENT]);
    let observation = simulation.observe_lane();
    let unscanned = Observation {
        worktree: WorktreeState::NotScanned,
        ..observation.clone()
    };
    assert_eq!(
        simulation.lane.get_diff_key(&unscanned).unwrap_err().reason,
        RefusalReason::Busy
    );
    simulation.lane.work.as_mut().unwrap().pending_scan = Some(ContentHash::compute(""));
    assert_eq!(
        simulation
            .lane
            .get_diff_key(&observation)
            .unwrap_err()
            .reason,
        RefusalReason::Busy
    );
}

#[test]
fn concurrent_subject_ignores_running_writer() {
    let cases: [(&[&str], _); 2] = [
        (&[PLAN], Gate::Plan),
        (&[APPROVE_PLAN, IMPLEMENT], Gate::Review),
    ];
    for (scripts, gate) in cases {
        let mut simulation = run_scenario(scripts);
        let expected = simulation
            .lane
            .get_subject(&simulation.observe_lane(), gate)
            .unwrap();
        if let Some(work) = &mut simulation.lane.work {
            work.pending_scan = Some(ContentHash::compute(""));
        }
        let observation = Observation {
            writer: Some("x".into()),
            ..simulation.observe_lane()
        };
        assert_eq!(
            simulation.lane.get_concurrent_subject(&observation),
            Ok(expected)
        );
    }
}

#[test]
fn open_turn_is_running_only_while_its_command_runs() {
    let mut simulation = run_scenario(&[APPROVE_PLAN, IMPLEMENT]);
    simulation.lane.turn.as_mut().unwrap().outcome = None;
    let mut observation = Observation {
        writer: Some("x".into()),
        ..simulation.observe_lane()
    };
    assert_eq!(
        LaneState::compute(&simulation.lane, &observation),
        LaneState::Interrupted
    );
    observation.is_busy = true;
    assert_eq!(
        LaneState::compute(&simulation.lane, &observation),
        LaneState::Running
    );
}

#[test]
fn lane_is_pending_from_first_write_until_approved_or_closed() {
    let is_pending = |scripts: &[&str]| {
        let simulation = run_scenario(scripts);
        simulation.lane.is_pending(&simulation.observe_lane())
    };
    assert!(!is_pending(&[APPROVE_PLAN]));
    assert!(is_pending(&[
        APPROVE_PLAN,
        "twogate impl x !killed => interrupted"
    ]));
    assert!(!is_pending(&[APPROVE_PLAN, IMPLEMENT, APPROVE_DIFF]));
    assert!(is_pending(&[
        APPROVE_PLAN,
        IMPLEMENT,
        APPROVE_DIFF,
        "edit b 2"
    ]));
    assert!(is_pending(&[APPROVE_PLAN, IMPLEMENT, "hotfix => parked"]));
    assert!(!is_pending(&[
        APPROVE_PLAN,
        IMPLEMENT,
        APPROVE_DIFF,
        "hotfix => parked"
    ]));
    assert!(!is_pending(&[APPROVE_PLAN, IMPLEMENT, ABANDON]));
}

#[test]
fn started_rebase_is_next_step_before_worktree_changes() {
    let mut simulation = run_scenario(&[APPROVE_PLAN, IMPLEMENT]);
    let tree = build_tree_id(simulation.git.files);
    let rebase = Rebase {
        onto: simulation.git.get_base(0),
        old_tree: tree.clone(),
        new_tree: tree,
    };
    simulation.lane.apply(&Event::RebaseStarted(rebase));
    assert_eq!(
        get_next_step(&simulation.lane, &simulation.observe_lane()),
        NextStep::Rebase
    );
}
