use twogate::model::{CloseReason, ContentHash, Event, Gate, Lane};

use super::super::builders::{build_thread_id, parse_paths, replay_events};
use super::super::git::build_tree_id;
use super::super::scenarios::{APPROVE_PLAN, IMPLEMENT, PLAN, run_scenario};

fn build_plan_start(brief: &str) -> Event {
    Event::PlanStarted {
        brief: Some(ContentHash::compute(brief)),
        notes: None,
    }
}

#[test]
fn replay_skips_start_of_unstarted_turn() {
    let expected = replay_events(&[build_plan_start("one"), Event::WorktreeReady]);
    let events = [
        build_plan_start("one"),
        build_plan_start("two"),
        Event::WorktreeReady,
        Event::TurnNotStarted,
    ];
    assert_eq!(replay_events(&events), expected);
    assert!(expected.is_worktree_ready);
}

#[test]
fn retry_keeps_thread_only_for_same_brief() {
    let thread = Some(build_thread_id(1));
    let retry_with = |brief| {
        let assigned = Event::ThreadAssigned {
            thread: thread.clone(),
        };
        replay_events(&[build_plan_start("one"), assigned, build_plan_start(brief)])
    };
    assert_eq!(retry_with("one").pending_plan.unwrap().thread, thread);
    assert_eq!(
        retry_with("two").get_brief(),
        Some(&ContentHash::compute("two"))
    );
    assert_eq!(retry_with("two").pending_plan.unwrap().thread, None);
}

fn format_requests(lane: &Lane, gate: Gate) -> Vec<String> {
    let requests = lane.list_requests(gate);
    requests
        .map(|request| format!("{} {}", request.content, request.is_answered))
        .collect()
}

#[test]
fn retried_request_is_stored_once() {
    let script = "
        twogate prompt x One !killed
        twogate prompt x Two !killed
        twogate prompt x One
        twogate prompt x One !killed
    ";
    let lane = run_scenario(&[APPROVE_PLAN, IMPLEMENT, script]).lane;
    assert_eq!(
        format_requests(&lane, Gate::Review),
        ["One true", "Two true", "One false"]
    );
    assert_eq!(lane.list_requests(Gate::Plan).count(), 0);
}

#[test]
fn new_brief_on_planned_lane_adds_request() {
    let mut lane = run_scenario(&[PLAN]).lane;
    lane.apply(&Event::BriefSet {
        brief: ContentHash::compute("Other"),
    });
    assert_eq!(lane.get_brief(), Some(&ContentHash::compute("Other")));
    assert_eq!(
        format_requests(&lane, Gate::Plan),
        ["The brief has been replaced. The plan must meet the new one. false"]
    );
}

#[test]
fn writing_turn_clears_last_response() {
    let has_response = |script| {
        let work = run_scenario(&[APPROVE_PLAN, IMPLEMENT, script])
            .lane
            .work
            .unwrap();
        work.last_response.is_some()
    };
    assert!(has_response(""));
    assert!(!has_response("twogate prompt x More !killed"));
}

#[test]
fn writing_turn_records_trees_around_manual_edits() {
    let script = "edit b 5 \n twogate impl x";
    let work = run_scenario(&[APPROVE_PLAN, IMPLEMENT, script])
        .lane
        .work
        .unwrap();
    let expected = [(build_tree_id([2, 1, 1]), build_tree_id([2, 5, 1]))];
    assert_eq!(work.side_effects.manual_edit_trees, expected);
}

#[test]
fn follow_up_keeps_unignored_paths_that_are_still_excluded() {
    let simulation = run_scenario(&[APPROVE_PLAN, IMPLEMENT]);
    let mut start = simulation
        .list_events()
        .find_map(|event| match event {
            Event::WriteStarted(start) => Some(start.clone()),
            _ => None,
        })
        .unwrap();
    start.excluded_paths = parse_paths("kept new");
    let mut lane = simulation.lane;
    lane.apply(&Event::Unignored {
        paths: parse_paths("kept removed"),
    });
    lane.apply(&Event::Closed(CloseReason::Abandoned));
    lane.apply(&Event::WriteStarted(start));
    assert_eq!(
        lane.work.unwrap().side_effects.unignored_paths,
        parse_paths("kept")
    );
}
