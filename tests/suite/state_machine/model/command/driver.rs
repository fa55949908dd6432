use twogate::model::command::{DriverAction, decide_limits, decide_run_action, decide_wave_action};
use twogate::model::{Event, Gate, Limits, NextStep, StopReason};

use super::super::builders::replay_events;
use super::super::scenarios::{
    ABANDON, APPROVE_DIFF, APPROVE_PLAN, FAIL_CHECK, IMPLEMENT, LAND, PLAN, REJECT_DIFF,
    run_scenario,
};

#[test]
fn wave_executes_turns_and_leaves_verdicts_to_user() {
    let user_action = || DriverAction::Stop(StopReason::UserActionRequired);
    let cases: [(&[&str], _); 9] = [
        (&[], DriverAction::Execute(NextStep::Plan)),
        (&[PLAN], DriverAction::Show(Gate::Plan)),
        (&[APPROVE_PLAN], DriverAction::Execute(NextStep::Implement)),
        (&[APPROVE_PLAN, IMPLEMENT], DriverAction::Show(Gate::Review)),
        (&[APPROVE_PLAN, "twogate impl x"], user_action()),
        (&[APPROVE_PLAN, IMPLEMENT, "hotfix"], user_action()),
        (
            &[APPROVE_PLAN, IMPLEMENT, APPROVE_DIFF],
            DriverAction::Finish,
        ),
        (
            &[APPROVE_PLAN, IMPLEMENT, APPROVE_DIFF, "twogate release x"],
            DriverAction::Finish,
        ),
        (
            &[APPROVE_PLAN, IMPLEMENT, APPROVE_DIFF, LAND],
            DriverAction::Finish,
        ),
    ];
    for (scripts, expected) in cases {
        let simulation = run_scenario(scripts);
        let action = decide_wave_action(&simulation.lane, &simulation.observe_lane());
        assert_eq!(action, expected, "{scripts:?}");
    }
}

fn decide_after(scripts: &[&str], is_ready: bool, max_rounds: u32) -> DriverAction {
    let simulation = run_scenario(scripts);
    let limits = Limits {
        rounds: Some(max_rounds),
        ..Limits::default()
    };
    decide_run_action(
        &simulation.lane,
        &simulation.observe_lane(),
        is_ready,
        limits,
    )
}

#[test]
fn open_questions_stop_run_only_at_gate_1() {
    assert_eq!(
        decide_after(&[PLAN], false, 5),
        DriverAction::Stop(StopReason::OpenQuestions)
    );
    for action in [
        decide_after(&[PLAN], true, 5),
        decide_after(&[APPROVE_PLAN, IMPLEMENT], false, 5),
    ] {
        assert!(
            matches!(action, DriverAction::Execute(NextStep::Review { .. })),
            "{action:?}"
        );
    }
}

#[test]
fn run_stops_if_revision_leaves_rejected_diff_unchanged() {
    let action = decide_after(
        &[APPROVE_PLAN, IMPLEMENT, REJECT_DIFF, "twogate revise x"],
        true,
        5,
    );
    assert_eq!(
        action,
        DriverAction::Stop(StopReason::NoProgress(Gate::Review))
    );
}

#[test]
fn limits_stop_only_steps_that_call_provider() {
    let scenarios: [&[&str]; 4] = [&[], &[PLAN], &[APPROVE_PLAN], &[APPROVE_PLAN, FAIL_CHECK]];
    for scripts in scenarios {
        assert_eq!(
            decide_after(scripts, true, 0),
            DriverAction::Stop(StopReason::Rounds(0))
        );
    }
    assert_eq!(
        decide_after(&[APPROVE_PLAN, IMPLEMENT, APPROVE_DIFF], true, 0),
        DriverAction::Finish
    );
    assert_eq!(
        decide_after(&[APPROVE_PLAN, IMPLEMENT, "pull c 10"], true, 0),
        DriverAction::Execute(NextStep::Rebase)
    );
}

#[test]
fn limits_are_recorded_only_if_they_change_open_lane() {
    let limits = Limits {
        rounds: Some(2),
        ..Limits::default()
    };
    let mut lane = replay_events(&[]);
    assert_eq!(decide_limits(&lane, limits), Some(Event::LimitsSet(limits)));
    lane.apply(&Event::LimitsSet(Limits {
        tokens: Some(9),
        ..limits
    }));
    assert_eq!(decide_limits(&lane, limits), None);
    assert_eq!(
        decide_limits(&run_scenario(&[PLAN, ABANDON]).lane, limits),
        None
    );
}
