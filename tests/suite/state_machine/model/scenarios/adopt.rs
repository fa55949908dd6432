use super::{ABANDON, ADOPT, APPROVE_DIFF, APPROVE_PLAN, LAND, PLAN, REJECT_DIFF, run_scenario};

const TWO_COMMITS: &str = "edit a 2 \n commit \n edit a 4 \n commit";

#[test]
fn adopted_commits_are_released_without_squash() {
    run_scenario(&[
        TWO_COMMITS,
        "twogate adopt x --base origin/main -m Intent => review | show x diff",
        "twogate release x => review | show x diff | has not been approved",
        "twogate gate x => approved | release x",
        "twogate release x => landed",
    ]);
}

#[test]
fn run_fixes_finding_on_adopted_change() {
    run_scenario(&[
        TWO_COMMITS,
        ADOPT,
        "twogate gate x !reject => rejected | revise x | revise",
        "twogate run x --max-rounds 5 a=5 => released | release x --commit",
        "twogate release x --commit => landed",
    ]);
}

#[test]
fn later_commit_of_user_needs_no_squash_and_commit_of_turn_does() {
    let replace = "commit \n edit a 6";
    run_scenario(&[
        TWO_COMMITS,
        ADOPT,
        "edit a 5",
        replace,
        "twogate gate x => approved",
    ]);
    run_scenario(&[
        TWO_COMMITS,
        ADOPT,
        "twogate revise x More a=5",
        replace,
        "twogate gate x => blocked",
    ]);
}

#[test]
fn adopted_commit_needs_no_squash_after_turn_repeats_its_version() {
    run_scenario(&[
        TWO_COMMITS,
        ADOPT,
        "twogate revise x More a=2",
        "twogate revise x Again a=5",
        "twogate gate x => approved",
    ]);
}

#[test]
fn pushed_adopted_change_is_neither_landed_nor_newer_base() {
    run_scenario(&[TWO_COMMITS, ADOPT, "push => review | show x diff"]);
}

#[test]
fn adopt_reopens_landed_lane_and_restarts_abandoned_lane() {
    let landed = run_scenario(&[
        TWO_COMMITS,
        ADOPT,
        REJECT_DIFF,
        APPROVE_DIFF,
        LAND,
        "edit b 2",
        "twogate adopt x --base origin/main -m Fix => review | show x diff",
    ]);
    assert_eq!(landed.lane.findings.len(), 1);
    let abandoned = run_scenario(&[
        TWO_COMMITS,
        ADOPT,
        REJECT_DIFF,
        ABANDON,
        "twogate adopt x --base origin/main -m Fix => review | show x diff",
    ]);
    assert_eq!(abandoned.lane.findings, []);
}

#[test]
fn adopt_continues_after_crash() {
    run_scenario(&[
        TWO_COMMITS,
        "twogate adopt x --base origin/main -m Intent !crash_after_events=1 => unplanned",
        "twogate adopt x --base origin/main -m Intent => review",
    ]);
}

#[test]
fn second_adopt_keeps_verdicts_unless_intent_changes() {
    run_scenario(&[
        TWO_COMMITS,
        ADOPT,
        REJECT_DIFF,
        "twogate adopt x --base origin/main -m Intent => rejected",
        APPROVE_DIFF,
        "twogate adopt x --base origin/main -m Intent => approved",
        "twogate adopt x --base origin/main -m Other => stale | show x diff",
    ]);
}

#[test]
fn adopt_refuses_planned_lane_other_base_and_rejected_intent() {
    run_scenario(&[
        PLAN,
        "edit a 2",
        "twogate adopt x --base origin/main -m Intent => plan-review | approve x plan \
         | `x` is open, and has a plan of its own; adopt the change under another name",
    ]);
    run_scenario(&[
        TWO_COMMITS,
        ADOPT,
        "pull c 10",
        "twogate adopt x --base origin/main -m Intent => stale | rebase x \
         | has another base; omit `--base`, or move the lane: `twogate rebase x --onto REF`",
    ]);
    run_scenario(&[
        TWO_COMMITS,
        ADOPT,
        "twogate reject x plan No",
        "twogate adopt x --base origin/main -m Intent => rejected | revise x | not been approved",
    ]);
}

#[test]
fn no_plan_writes_at_once_and_stops_at_gate_2() {
    let simulation = run_scenario(&[
        "twogate wave x -m Quick --no-plan a=2 => review | approve x review",
        "twogate approve x review => approved",
    ]);
    assert_eq!(simulation.lane.usage.calls.len(), 1);
}

#[test]
fn no_plan_does_not_approve_generated_plan() {
    run_scenario(&[PLAN, "twogate wave x -m Quick --no-plan => plan-review"]);
}

#[test]
fn other_writer_needs_new_plan_once_lane_has_thread() {
    run_scenario(&[
        APPROVE_PLAN,
        "twogate wave x --writer claude => ready | impl x | claude cannot continue it; omit \
         `--writer`, or keep the work and plan on a new thread: `twogate plan x --writer claude`",
        "twogate plan x --writer claude !unavailable => ready | impl x | did not start",
        "twogate wave x --writer claude a=2 => review",
    ]);
}
