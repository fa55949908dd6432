//! Gate 1.

use super::{APPROVE_DIFF, APPROVE_PLAN, IMPLEMENT, run_scenario};

#[test]
fn lane_progresses_from_brief_to_landed_and_refuses_skipped_steps() {
    run_scenario(&["
        twogate plan x -m Brief !unavailable => unplanned | plan x | did not start
        twogate impl x => unplanned | plan x | has no plan
        twogate plan x -m Brief => plan-review | approve x plan
        twogate impl x => plan-review | approve x plan | the plan of `x` has not been approved
        twogate approve x plan => ready | impl x
        twogate prompt x More => ready | impl x | has not been implemented
        twogate release x => ready | impl x | has not been implemented
        twogate impl x a=2 => review | show x diff
        twogate approve x review => review | show x diff | has not been shown
        twogate show x diff => review | approve x review
        twogate release x => review | approve x review | the diff of `x` has not been approved
        twogate approve x review => approved | release x
        twogate release x => released | release x --commit
        commit => landed | nothing
        twogate impl x => landed | nothing | it landed at
        twogate waive x F1 Fine => landed | nothing | it landed at
    "]);
}

#[test]
fn plan_approval_is_bound_to_plan_hash() {
    run_scenario(&["
        twogate plan x -m Brief
        edit_plan 1 => plan-review | show x plan
        twogate approve x plan => plan-review | show x plan | changed after it was shown
        twogate show x plan
        twogate approve x plan => ready | impl x
        edit_plan 2 => stale | show x plan
        twogate impl x => stale | show x plan | changed after it was approved
        edit_plan 0 => unplanned | recover x
        twogate impl x => unplanned | recover x | missing or empty
        edit_plan 1 => ready | impl x
    "]);
}

#[test]
fn new_plan_revokes_both_approvals_and_work_stays_pending() {
    let simulation = run_scenario(&[
        APPROVE_PLAN,
        IMPLEMENT,
        APPROVE_DIFF,
        "
        twogate plan x -m Brief !fail => approved | release x | failed
        twogate plan x => plan-review | approve x plan
        twogate approve x plan => ready | impl x
    ",
    ]);
    assert!(simulation.lane.is_pending(&simulation.observe_lane()));
}

#[test]
fn finding_on_rejected_plan_stays_open_until_resolved() {
    run_scenario(&["
        twogate plan x -m Brief
        twogate reject x plan No => rejected | revise x
        twogate revise x Notes !fail => failed | revise x | failed
        twogate revise x => plan-review | approve x plan
        twogate gate x !approve_without_resolving => rejected | revise x | revise
        twogate gate x => ready | impl x
    "]);
}

#[test]
fn unanswered_plan_notes_are_sent_again() {
    run_scenario(&["
        twogate plan x -m Brief
        twogate revise x Notes !killed => interrupted | revise x
    "]);
}

#[test]
fn edited_plan_needs_implementation_unless_diff_is_shown() {
    run_scenario(&[
        APPROVE_PLAN,
        IMPLEMENT,
        "
        twogate show x diff
        edit_plan 1
        twogate show x plan
        twogate approve x plan => ready | impl x
        twogate show x diff => review | approve x review
    ",
    ]);
}

#[test]
fn revise_after_first_write_refuses_edited_plan() {
    run_scenario(&[
        APPROVE_PLAN,
        IMPLEMENT,
        "
        edit_plan 1
        twogate revise x More => stale | show x plan | the plan of `x` changed after it was approved
    ",
    ]);
}

#[test]
fn plan_response_is_recorded_after_crash() {
    run_scenario(&["twogate plan x -m Brief !crash_after_events=4 => plan-review | show x plan"]);
}

#[test]
fn revise_sends_unanswered_plan_notes_even_if_plan_was_edited() {
    run_scenario(&["
        twogate plan x -m Brief
        twogate revise x Notes !killed
        twogate approve x plan
        twogate impl x a=2
        edit_plan 1 => rejected | revise x
        twogate revise x => plan-review | approve x plan
    "]);
}
