use twogate::model::command::{
    TurnReport, TurnResponse, WriteInput, decide_interrupted_turn, decide_turn_end, decide_write,
};
use twogate::model::{
    Base, CloseReason, ContentHash, Event, FailureKind, Lane, LaneLocation, Phase, PlanHash,
    RefusalReason, TurnOutcome, WriteStart,
};

use super::super::builders::{
    build_call_record, build_checkpoint_id, build_failure, build_thread_id, parse_paths,
    replay_events,
};
use super::super::git::{INITIAL_FILES, build_commit_id, build_tree_id};
use super::super::scenarios::{ABANDON, APPROVE_PLAN, IMPLEMENT, PLAN, REJECT_DIFF, run_scenario};

fn build_write_input(phase: Phase) -> WriteInput {
    WriteInput {
        phase,
        request: None,
        location: LaneLocation {
            worktree: Some("linked".into()),
            branch: Some("other".into()),
        },
        head: Base {
            commit: Some(build_commit_id(7)),
            tree: build_tree_id([7, 7, 7]),
        },
        excluded_paths: parse_paths("notes"),
        tree: build_tree_id([7, 8, 7]),
        manual_edits: parse_paths("b"),
        untracked_state: ContentHash::compute("state"),
        checkpoint: build_checkpoint_id(1),
        has_fixes: true,
    }
}

fn decide_write_after(scripts: &[&str], input: WriteInput) -> Result<WriteStart, RefusalReason> {
    let simulation = run_scenario(scripts);
    match decide_write(&simulation.lane, &simulation.observe_lane(), input) {
        Ok(Event::WriteStarted(start)) => Ok(start),
        Ok(event) => panic!("expected WriteStarted, got {event:?}"),
        Err(refusal) => Err(refusal.reason),
    }
}

#[test]
fn only_first_write_sets_base_branch_and_excluded_paths() {
    let input = build_write_input(Phase::Impl);
    let mut expected = WriteStart {
        phase: Phase::Impl,
        plan: PlanHash::compute("Plan 1"),
        request: None,
        location: input.location.clone(),
        base: input.head.clone(),
        excluded_paths: input.excluded_paths.clone(),
        tree: input.tree.clone(),
        manual_edits: input.manual_edits.clone(),
        untracked_state: input.untracked_state.clone(),
        checkpoint: Some(input.checkpoint.clone()),
        has_fixes: true,
    };
    assert_eq!(
        decide_write_after(&[APPROVE_PLAN], input.clone()).unwrap(),
        expected
    );

    expected.base = Base {
        commit: Some(build_commit_id(0)),
        tree: build_tree_id(INITIAL_FILES),
    };
    expected.location.branch = Some("main".to_owned());
    expected.excluded_paths.clear();
    assert_eq!(
        decide_write_after(&[APPROVE_PLAN, IMPLEMENT], input).unwrap(),
        expected
    );
}

#[test]
fn only_prompt_writes_on_closed_lane() {
    let decide = |phase| {
        decide_write_after(
            &[APPROVE_PLAN, IMPLEMENT, ABANDON],
            build_write_input(phase),
        )
    };
    assert_eq!(
        decide(Phase::Impl),
        Err(RefusalReason::Closed(CloseReason::Abandoned))
    );
    assert_eq!(
        decide(Phase::Revise),
        Err(RefusalReason::Closed(CloseReason::Abandoned))
    );
    assert_eq!(
        decide(Phase::Prompt).unwrap().base,
        build_write_input(Phase::Prompt).head
    );
}

#[test]
fn revise_requires_request_finding_or_incomplete_turn() {
    let find_refusal = |script, request: Option<&str>| {
        let input = WriteInput {
            request: request.map(str::to_owned),
            ..build_write_input(Phase::Revise)
        };
        decide_write_after(&[APPROVE_PLAN, IMPLEMENT, script], input).err()
    };
    assert_eq!(find_refusal("", None), Some(RefusalReason::NothingToRevise));
    assert_eq!(find_refusal("", Some("More")), None);
    assert_eq!(find_refusal(REJECT_DIFF, None), None);
    assert_eq!(find_refusal("twogate impl x !killed", None), None);
}

/// Returns a lane with an open turn of `phase`. It has a pending plan if `brief` is given.
fn start_turn(phase: Phase, brief: Option<&str>) -> Lane {
    let mut lane = replay_events(&[Event::PlanStarted {
        brief: brief.map(ContentHash::compute),
        notes: None,
    }]);
    lane.turn.as_mut().unwrap().phase = phase;
    lane
}

fn build_report<R>(response: R) -> TurnReport<R> {
    TurnReport {
        thread: Some(build_thread_id(1)),
        call: Some(build_call_record(None)),
        response,
    }
}

fn build_call_event(phase: Phase) -> Event {
    Event::CallRecorded {
        phase,
        thread: Some(build_thread_id(1)),
        call: build_call_record(None),
    }
}

#[test]
fn response_completes_turn_even_after_interruption() {
    let plan = PlanHash::compute("plan");
    let message = ContentHash::compute("message");
    let completed = Event::TurnEnded {
        outcome: TurnOutcome::Completed,
    };
    for (phase, response, final_events) in [
        (
            Phase::Plan,
            TurnResponse::Plan(plan.clone()),
            vec![Event::PlanGenerated { plan }],
        ),
        (
            Phase::Impl,
            TurnResponse::Message(message.clone()),
            vec![Event::ResponseStored { response: message }, completed],
        ),
    ] {
        let lane = start_turn(phase, None);
        let expected = [vec![build_call_event(phase)], final_events].concat();
        assert_eq!(
            decide_turn_end(&lane, build_report(Ok(response.clone()))),
            expected
        );
        assert_eq!(
            decide_interrupted_turn(&lane, build_report(Some(response))),
            expected
        );
    }
}

#[test]
fn failed_turn_discards_thread_only_if_pending_plan_lost_it() {
    for (phase, brief, kind, discards_thread) in [
        (Phase::Plan, Some("Brief"), FailureKind::ThreadLost, true),
        (Phase::Plan, Some("Brief"), FailureKind::WrongThread, true),
        (Phase::Plan, Some("Brief"), FailureKind::Timeout, false),
        (Phase::Plan, None, FailureKind::ThreadLost, false),
        (Phase::Impl, Some("Brief"), FailureKind::ThreadLost, false),
    ] {
        let failure = build_failure(kind, "detail");
        let mut expected = vec![build_call_event(phase)];
        expected.extend(discards_thread.then_some(Event::ThreadAssigned { thread: None }));
        expected.push(Event::TurnEnded {
            outcome: TurnOutcome::Failed("codex failed: detail".into()),
        });
        assert_eq!(
            decide_turn_end(&start_turn(phase, brief), build_report(Err(&failure))),
            expected
        );
    }
}

#[test]
fn turn_without_call_is_recorded_as_not_started() {
    let failure = build_failure(FailureKind::NotStarted, "detail");
    let report = TurnReport {
        call: None,
        ..build_report(Err(&failure))
    };
    assert_eq!(
        decide_turn_end(&start_turn(Phase::Impl, None), report),
        [Event::TurnNotStarted]
    );
}

#[test]
fn interrupted_turn_without_response_records_known_call() {
    let lane = start_turn(Phase::Impl, None);
    let expected = [
        build_call_event(Phase::Impl),
        Event::TurnEnded {
            outcome: TurnOutcome::Interrupted,
        },
    ];
    assert_eq!(decide_interrupted_turn(&lane, build_report(None)), expected);
    let report = TurnReport {
        call: None,
        ..build_report(None)
    };
    assert_eq!(decide_interrupted_turn(&lane, report), expected[1..]);
}

#[test]
fn ended_turn_is_not_ended_again() {
    let lane = run_scenario(&[PLAN]).lane;
    let response = TurnResponse::Plan(PlanHash::compute("plan"));
    assert_eq!(decide_turn_end(&lane, build_report(Ok(response))), []);
    assert_eq!(decide_interrupted_turn(&lane, build_report(None)), []);
}
