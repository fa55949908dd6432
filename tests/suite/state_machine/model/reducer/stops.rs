use twogate::model::command::decide_stop;
use twogate::model::{Event, Gate, Limits, RunStop, StopKind, StopReason};

use super::super::builders::replay_events;
use super::super::scenarios::{ABANDON, APPROVE_PLAN, run_scenario};

const ROUND_LIMIT: RunStop = RunStop::Reason(StopReason::Rounds(2));

#[test]
fn stop_lasts_until_event_that_makes_progress() {
    let plan_start = Event::PlanStarted {
        brief: None,
        notes: None,
    };
    for (event, expected) in [
        (Event::ReviewStarted { gate: Gate::Plan }, Some(ROUND_LIMIT)),
        (Event::RetryWaited { duration_ms: 1 }, Some(ROUND_LIMIT)),
        (plan_start, None),
        (Event::GateStarted { gate: Gate::Plan }, None),
        (Event::LimitsSet(Limits::default()), None),
        (Event::Opened { worktree: None }, None),
    ] {
        let lane = replay_events(&[Event::RunStopped(ROUND_LIMIT), event.clone()]);
        assert_eq!(lane.stop, expected, "{event:?}");
    }
}

#[test]
fn stop_is_recorded_once_and_not_for_abandoned_lane() {
    let event = Event::RunStopped(ROUND_LIMIT);
    let decision = decide_stop(&replay_events(&[]), ROUND_LIMIT);
    assert_eq!(decision.as_ref(), Some(&event));
    let stopped_lane = replay_events(&[event]);
    assert_eq!(decide_stop(&stopped_lane, ROUND_LIMIT), None);
    assert!(decide_stop(&stopped_lane, RunStop::Reason(StopReason::Time(1))).is_some());
    let abandoned_lane = run_scenario(&[APPROVE_PLAN, ABANDON]).lane;
    assert_eq!(decide_stop(&abandoned_lane, ROUND_LIMIT), None);
}

#[test]
fn public_cause_omits_error_text() {
    let error = RunStop::Error {
        kind: StopKind::ProviderFailure,
        cause: "private".to_owned(),
        hint: None,
    };
    assert_eq!(error.get_kind(), StopKind::ProviderFailure);
    assert_eq!(error.format_cause(), "private");
    assert_eq!(error.format_public_cause(), "a provider failed");

    let expected = "it reached the limit on rounds (2)";
    assert_eq!(ROUND_LIMIT.get_kind(), StopKind::Limit);
    assert_eq!(ROUND_LIMIT.format_cause(), expected);
    assert_eq!(ROUND_LIMIT.format_public_cause(), expected);
    let questions = RunStop::Reason(StopReason::OpenQuestions);
    assert_eq!(questions.get_kind(), StopKind::NeedsUser);
}

#[test]
fn retry_wait_counts_towards_time_limit() {
    let lane = replay_events(&[Event::RetryWaited { duration_ms: 2000 }]);
    let limits = Limits {
        seconds: Some(2),
        ..Limits::default()
    };
    let reason = lane.usage.find_exceeded_limit(limits);
    assert_eq!(reason, Some(StopReason::Time(2)));
}
