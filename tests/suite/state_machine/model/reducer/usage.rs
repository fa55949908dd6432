use twogate::model::{Event, Limits, Phase, Provider, StopReason, Usage};

use super::super::builders::{build_call_record, build_thread_id, replay_events};
use super::super::scenarios::{
    APPROVE_DIFF, APPROVE_PLAN, FAIL_CHECK, IMPLEMENT, REJECT_DIFF, run_scenario,
};

fn build_call_event(thread_number: Option<usize>, input_tokens: Option<u64>) -> Event {
    Event::CallRecorded {
        phase: Phase::Impl,
        thread: thread_number.map(build_thread_id),
        call: build_call_record(input_tokens),
    }
}

fn build_limits(rounds: Option<u32>, seconds: Option<u64>, tokens: Option<u64>) -> Limits {
    Limits {
        rounds,
        seconds,
        tokens,
    }
}

#[test]
fn thread_totals_are_split_by_call_and_unknown_usage_stays_unknown() {
    let lane = replay_events(&[
        build_call_event(Some(1), Some(100)),
        build_call_event(Some(1), Some(250)),
        build_call_event(Some(1), Some(400)),
        build_call_event(Some(2), Some(10)),
        build_call_event(None, Some(10)),
        build_call_event(None, None),
        Event::RateLimitWaited { duration_ms: 5 },
    ]);
    let totals = lane.usage;
    assert_eq!(
        totals.calls[1].1.usage,
        Some(Usage {
            input: 150,
            cached: 75,
            output: 15
        })
    );
    assert_eq!(totals.calls[5].1.usage, None);
    assert_eq!(totals.count_tokens(), 440 + 11 + 11);
    assert_eq!(totals.duration_ms, 6 * 700 + 5);
}

#[test]
fn zero_usage_does_not_reset_thread_total() {
    let events = [100, 0, 200].map(|total| build_call_event(Some(1), Some(total)));
    assert_eq!(replay_events(&events).usage.count_tokens(), 220);
}

#[test]
fn unknown_usage_stops_run_until_counted_or_token_limit_changes() {
    let is_stopped = |events: &[Event]| {
        let reason = replay_events(events)
            .usage
            .find_exceeded_limit(build_limits(None, None, Some(1000)));
        reason == Some(StopReason::UnknownUsage(1000))
    };
    let set_limit = |tokens| Event::LimitsSet(build_limits(None, None, Some(tokens)));
    let unmeasured_call = || build_call_event(Some(1), None);
    assert!(is_stopped(&[
        unmeasured_call(),
        build_call_event(Some(2), Some(100)),
        build_call_event(Some(1), Some(0)),
    ]));
    assert!(!is_stopped(&[
        unmeasured_call(),
        build_call_event(Some(1), Some(100))
    ]));
    assert!(is_stopped(&[
        unmeasured_call(),
        set_limit(1000),
        set_limit(1000)
    ]));
    assert!(!is_stopped(&[
        set_limit(500),
        unmeasured_call(),
        set_limit(1000)
    ]));
}

#[test]
fn rejections_of_same_subject_between_turns_count_as_one_round() {
    let count_rounds = |scripts: &[&str]| {
        run_scenario(&[&[APPROVE_PLAN, IMPLEMENT], scripts].concat())
            .lane
            .usage
            .round_count
    };
    assert_eq!(count_rounds(&[APPROVE_DIFF]), 0);
    assert_eq!(
        count_rounds(&["twogate gate x !fail => review | show x diff | failed"]),
        0
    );
    assert_eq!(count_rounds(&[REJECT_DIFF, REJECT_DIFF]), 1);
    assert_eq!(
        count_rounds(&[REJECT_DIFF, "twogate revise x", REJECT_DIFF]),
        2
    );
    assert_eq!(count_rounds(&[FAIL_CHECK]), 1);
}

#[test]
fn each_limit_applies_once_reached() {
    let measured_call = build_call_event(None, Some(100));
    let unmeasured_call = build_call_event(None, None);
    let events = [measured_call, unmeasured_call.clone(), unmeasured_call];
    let mut totals = replay_events(&events).usage;
    for (limits, expected) in [
        (build_limits(Some(1), Some(3), None), None),
        (
            build_limits(Some(1), Some(3), Some(111)),
            Some(StopReason::UnknownUsage(111)),
        ),
        (build_limits(None, Some(2), None), Some(StopReason::Time(2))),
        (
            build_limits(None, None, Some(110)),
            Some(StopReason::Tokens(110)),
        ),
    ] {
        assert_eq!(totals.find_exceeded_limit(limits), expected, "{limits:?}");
    }
    totals.round_count = 5;
    assert_eq!(
        totals.find_exceeded_limit(Limits::default()),
        Some(StopReason::Rounds(5))
    );

    let measured_totals = replay_events(&events[..1]).usage;
    assert_eq!(
        measured_totals.find_exceeded_limit(build_limits(None, None, Some(111))),
        None
    );
}

#[test]
fn new_limits_replace_only_given_values() {
    let lane = replay_events(&[
        Event::LimitsSet(build_limits(Some(1), Some(2), None)),
        Event::LimitsSet(build_limits(Some(3), None, None)),
    ]);
    assert_eq!(lane.limits, build_limits(Some(3), Some(2), None));
}

#[test]
fn claude_usage_is_not_subtracted_and_does_not_cover_unmeasured_call() {
    let events = [Some(100), None, Some(250)].map(|input_tokens| {
        let mut event = build_call_event(Some(1), input_tokens);
        if let Event::CallRecorded { call, .. } = &mut event {
            call.provider = Provider::Claude;
        }
        event
    });
    let totals = replay_events(&events).usage;
    assert_eq!(totals.count_tokens(), 110 + 275);
    assert_eq!(
        totals.find_exceeded_limit(build_limits(None, None, Some(1000))),
        Some(StopReason::UnknownUsage(1000))
    );
}
