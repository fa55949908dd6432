//! Writing turns, and follow-ups on a closed lane.

use super::{APPROVE_DIFF, APPROVE_PLAN, IMPLEMENT, LAND, run_scenario};

#[test]
fn writing_turn_without_edits_revokes_approval_and_display() {
    run_scenario(&[
        APPROVE_PLAN,
        IMPLEMENT,
        APPROVE_DIFF,
        "
        twogate prompt x More => review | show x diff
        twogate approve x review => review | show x diff | has not been shown
    ",
    ]);
}

#[test]
fn failed_or_killed_turn_is_retried_by_same_command() {
    run_scenario(&["
        twogate plan x -m Brief !fail => failed | plan x | failed
        twogate plan x !killed => interrupted | plan x
        twogate plan x
        twogate approve x plan
        twogate impl x a=2 !fail => failed | impl x | failed
        twogate impl x => review | show x diff
        twogate impl x !killed => interrupted | impl x
        twogate impl x
        twogate revise x => review | show x diff | no open finding to send
        twogate revise x More !killed => interrupted | revise x
        twogate revise x => review | show x diff
    "]);
}

#[test]
fn turn_without_diff_has_nothing_to_review() {
    run_scenario(&[
        APPROVE_PLAN,
        "
        twogate impl x => empty | impl x
        twogate gate x => empty | impl x | nothing to review
        twogate run x --max-rounds 5 => empty | impl x | needs the user
    ",
    ]);
}

#[test]
fn prompt_reopens_landed_lane_with_head_as_base() {
    let simulation = run_scenario(&[
        APPROVE_PLAN,
        IMPLEMENT,
        APPROVE_DIFF,
        "
        commit
        push => landed | nothing
        twogate prompt x More b=2 !killed => interrupted | revise x
    ",
    ]);
    let work = simulation.lane.work.unwrap();
    assert_eq!(
        (work.base, work.is_follow_up),
        (simulation.git.get_base(simulation.git.head), true)
    );
}

#[test]
fn unstarted_turn_keeps_approval() {
    run_scenario(&[
        APPROVE_PLAN,
        IMPLEMENT,
        APPROVE_DIFF,
        "twogate prompt x More !unavailable => approved | release x | did not start",
    ]);
}

#[test]
fn prompt_without_edits_keeps_lane_closed_unless_it_fails() {
    run_scenario(&[
        APPROVE_PLAN,
        IMPLEMENT,
        APPROVE_DIFF,
        LAND,
        "twogate prompt x Why => landed | nothing",
    ]);
    run_scenario(&[
        APPROVE_PLAN,
        IMPLEMENT,
        APPROVE_DIFF,
        LAND,
        "twogate prompt x Why !fail => failed | revise x | failed",
    ]);
    run_scenario(&[
        APPROVE_PLAN,
        IMPLEMENT,
        APPROVE_DIFF,
        LAND,
        "twogate prompt x More b=2 => review | show x diff",
    ]);
}

#[test]
fn reopened_work_is_follow_up_unless_abandoned_edits_remain() {
    let is_follow_up = |closing_actions| {
        run_scenario(&[
            APPROVE_PLAN,
            IMPLEMENT,
            closing_actions,
            "twogate prompt x More b=2",
        ])
        .lane
        .work
        .unwrap()
        .is_follow_up
    };
    assert!(!is_follow_up("twogate abandon x"));
    assert!(is_follow_up("twogate abandon x \n commit"));
    assert!(is_follow_up(&format!(
        "{APPROVE_DIFF} \n commit \n push \n edit c 2"
    )));
}
