use twogate::model::command::{
    PlanTurn, decide_brief, decide_brief_replacement, decide_open, decide_plan, decide_replan,
    is_new_brief, select_revise_gate,
};
use twogate::model::{CloseReason, ContentHash, Event, Gate, Lane, Observation, RefusalReason};

use super::super::builders::{build_thread_id, replay_events};
use super::super::scenarios::{
    ABANDON, APPROVE_DIFF, APPROVE_PLAN, IMPLEMENT, LAND, PLAN, run_scenario,
};

const FAIL_PLAN: &str = "twogate plan x -m Brief !fail => failed | plan x | failed";

#[test]
fn only_missing_or_closed_lane_is_opened() {
    let expected = Some(Event::Opened {
        worktree: Some("linked".to_owned()),
    });
    assert_eq!(decide_open(None, Some("linked")), expected);
    assert_eq!(
        decide_open(Some(&run_scenario(&[PLAN, ABANDON]).lane), Some("linked")),
        expected
    );
    assert_eq!(decide_open(Some(&run_scenario(&[PLAN]).lane), None), None);
}

#[test]
fn brief_is_recorded_only_if_new_and_lane_has_no_plan() {
    let brief = ContentHash::compute("Other");
    let unplanned_lane = run_scenario(&[FAIL_PLAN]).lane;
    assert_eq!(
        decide_brief(&unplanned_lane, &ContentHash::compute("Brief")),
        None
    );
    assert_eq!(decide_brief(&run_scenario(&[PLAN]).lane, &brief), None);
    assert_eq!(
        decide_brief(&unplanned_lane, &brief),
        Some(Event::BriefSet { brief })
    );
}

#[test]
fn same_brief_is_new_only_for_missing_or_abandoned_lane() {
    let is_new = |scripts: &[&str], brief: &str| {
        is_new_brief(
            Some(&run_scenario(scripts).lane),
            &ContentHash::compute(brief),
        )
    };
    assert!(is_new_brief(None, &ContentHash::compute("Brief")));
    assert!(is_new(&[PLAN, ABANDON], "Brief"));
    assert!(is_new(&[PLAN], "Other"));
    assert!(!is_new(&[PLAN], "Brief"));
    assert!(!is_new(
        &[APPROVE_PLAN, IMPLEMENT, APPROVE_DIFF, LAND],
        "Brief"
    ));
}

#[test]
fn brief_is_replaced_only_under_unapproved_plan() {
    let brief = ContentHash::compute("Other");
    let decide_after = |script| {
        let simulation = run_scenario(&[script]);
        decide_brief_replacement(&simulation.lane, &simulation.observe_lane(), &brief)
    };
    assert_eq!(decide_after(FAIL_PLAN), None);
    assert_eq!(decide_after(APPROVE_PLAN), None);
    assert_eq!(
        decide_after(PLAN),
        Some(Event::BriefSet {
            brief: brief.clone()
        })
    );
}

#[test]
fn plan_resumes_thread_only_for_same_brief() {
    let lane = run_scenario(&[FAIL_PLAN]).lane;
    let decide = |brief| decide_plan(&lane, &Observation::default(), brief).unwrap();
    let brief = ContentHash::compute("Brief");
    let other_brief = ContentHash::compute("Other");
    let expected = PlanTurn {
        brief: brief.clone(),
        thread: Some(build_thread_id(0)),
        start: Event::PlanStarted {
            brief: Some(brief.clone()),
            notes: None,
        },
    };
    assert_eq!(decide(None), expected);
    assert_eq!(decide(Some(&brief)), expected);
    assert_eq!(decide(Some(&other_brief)).thread, None);
    assert_eq!(decide(Some(&other_brief)).brief, other_brief);
}

#[test]
fn plan_is_refused_without_brief_or_on_closed_lane() {
    let get_reason = |lane: &Lane| {
        decide_plan(lane, &Observation::default(), None)
            .unwrap_err()
            .reason
    };
    assert_eq!(get_reason(&replay_events(&[])), RefusalReason::NoBrief);
    assert_eq!(
        get_reason(&run_scenario(&[PLAN, ABANDON]).lane),
        RefusalReason::Closed(CloseReason::Abandoned)
    );
}

#[test]
fn writer_blocks_plan_only_while_lane_has_open_turn() {
    let mut lane = run_scenario(&[APPROVE_PLAN, IMPLEMENT]).lane;
    let observation = Observation {
        writer: Some("y".into()),
        ..Observation::default()
    };
    assert!(decide_plan(&lane, &observation, None).is_ok());
    lane.turn.as_mut().unwrap().outcome = None;
    let refusal = decide_plan(&lane, &observation, None).unwrap_err();
    assert_eq!(refusal.reason, RefusalReason::WriterRunning("y".into()));
}

#[test]
fn replan_requires_plan_and_notes_finding_or_unanswered_request() {
    let decide_after = |scripts: &[&str], notes| {
        let simulation = run_scenario(scripts);
        decide_replan(&simulation.lane, &simulation.observe_lane(), notes)
            .map_err(|refusal| refusal.reason)
    };
    let build_start = |notes| Ok(Event::PlanStarted { brief: None, notes });
    assert_eq!(
        decide_after(&[FAIL_PLAN], Some("Notes")),
        Err(RefusalReason::NoPlan)
    );
    assert_eq!(
        decide_after(&[PLAN], None),
        Err(RefusalReason::NothingToRevise)
    );
    assert_eq!(
        decide_after(&[PLAN], Some("Notes")),
        build_start(Some("Notes".to_owned()))
    );
    assert_eq!(
        decide_after(&[PLAN, "twogate reject x plan No"], None),
        build_start(None)
    );
    assert_eq!(
        decide_after(&[PLAN, "twogate revise x Notes !killed"], None),
        build_start(None)
    );
}

#[test]
fn revise_selects_diff_if_plan_is_approved_or_edited_after_first_write() {
    let cases: [(&[&str], _); 6] = [
        (&[PLAN], Gate::Plan),
        (&[APPROVE_PLAN], Gate::Review),
        (&[APPROVE_PLAN, "edit_plan 1"], Gate::Plan),
        (&[APPROVE_PLAN, IMPLEMENT, "edit_plan 1"], Gate::Review),
        (
            &[APPROVE_PLAN, IMPLEMENT, "edit_plan 1", ABANDON],
            Gate::Plan,
        ),
        (
            &[APPROVE_PLAN, IMPLEMENT, "twogate reject x plan No"],
            Gate::Plan,
        ),
    ];
    for (scripts, expected) in cases {
        let simulation = run_scenario(scripts);
        let gate = select_revise_gate(&simulation.lane, &simulation.observe_lane());
        assert_eq!(gate, expected, "{scripts:?}");
    }
}
