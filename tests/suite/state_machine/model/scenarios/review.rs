//! Gate 2.

use super::{APPROVE_DIFF, APPROVE_PLAN, IMPLEMENT, run_scenario};

#[test]
fn diff_approval_is_bound_to_plan_tree_and_ignore_rules() {
    run_scenario(&[
        APPROVE_PLAN,
        IMPLEMENT,
        APPROVE_DIFF,
        "
        edit b 2 => stale | show x diff
        twogate release x => stale | show x diff | the diff of `x` changed after it was approved
        edit b 1 => approved | release x
        toggle_excludes
        twogate release x => stale | show x diff | filter settings changed
        toggle_excludes
        commit => approved | release x
        edit_plan 1
        twogate show x plan
        twogate approve x plan
        twogate release x => ready | impl x | approved against another plan
    ",
    ]);
}

#[test]
fn approval_is_refused_until_open_findings_are_shown() {
    run_scenario(&[
        APPROVE_PLAN,
        IMPLEMENT,
        "
        twogate show x diff
        twogate gate x !reject => rejected | revise x | revise
        twogate approve x review => rejected | revise x | you have not been shown it
        twogate waive x F2 Fine => rejected | revise x | no open finding F2
        twogate show x diff
        twogate approve x review => approved | release x
        twogate waive x F1 Fine => approved | release x | no open finding F1
    ",
    ]);
}

#[test]
fn rejection_ends_with_waiver_or_different_tree() {
    run_scenario(&[
        APPROVE_PLAN,
        IMPLEMENT,
        "
        twogate gate x !reject => rejected | revise x | revise
        edit b 2 => review | show x diff
        twogate show x diff => review | approve x review
        edit b 1 => rejected | revise x
        twogate waive x F1 Fine => review | show x diff
    ",
    ]);
}

#[test]
fn gate_revokes_existing_approval_before_calling_reviewer() {
    run_scenario(&[
        APPROVE_PLAN,
        IMPLEMENT,
        APPROVE_DIFF,
        "twogate gate x !fail => review | approve x review | failed",
    ]);
}

#[test]
fn failing_check_blocks_until_it_passes_or_is_waived() {
    let failing_check = "
        twogate impl x a=3
        twogate gate x => rejected | revise x | check unit fails
        twogate show x diff
        twogate approve x review => rejected | revise x | check unit fails on `x` (finding F1)
    ";
    run_scenario(&[
        APPROVE_PLAN,
        failing_check,
        "twogate revise x a=2 \n twogate gate x => approved | release x",
    ]);
    run_scenario(&[
        APPROVE_PLAN,
        failing_check,
        "twogate waive x F1 Fine \n twogate approve x review => approved | release x",
    ]);
}

#[test]
fn failed_check_is_resolved_on_tree_that_passed_earlier() {
    run_scenario(&[
        APPROVE_PLAN,
        IMPLEMENT,
        APPROVE_DIFF,
        "
        twogate prompt x More a=3
        twogate gate x => rejected | revise x | check unit fails
        twogate revise x a=2
        twogate gate x => approved | release x
    ",
    ]);
}

#[test]
fn advisory_review_counts_as_display_and_records_no_verdict() {
    run_scenario(&[
        APPROVE_PLAN,
        IMPLEMENT,
        "twogate review x => review | approve x review",
    ]);
    run_scenario(&[
        APPROVE_PLAN,
        IMPLEMENT,
        APPROVE_DIFF,
        "twogate review x !reject => approved | release x",
    ]);
}
