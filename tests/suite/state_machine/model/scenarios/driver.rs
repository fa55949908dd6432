//! `wave` and `run`.

use super::{APPROVE_PLAN, run_scenario};

#[test]
fn run_stops_at_round_limit_or_without_progress() {
    run_scenario(&["
        twogate plan x -m Brief
        twogate run x --max-rounds 2 !reject => rejected | revise x | limit on rounds (2)
        twogate run x --max-rounds 2 => rejected | revise x | limit on rounds (2)
        twogate run x --max-rounds 3 a=2 => released | release x --commit
    "]);
    run_scenario(&[
        APPROVE_PLAN,
        "twogate run x --max-rounds 5 a=2 !reject => review | show x diff | left the rejected diff",
    ]);
}

#[test]
fn run_waits_for_rate_limit_only_with_wait_for_quota() {
    run_scenario(&[
        APPROVE_PLAN,
        "
        twogate run x --max-rounds 5 a=2 !rate_limited => failed | impl x | usage limit
        twogate run x --max-rounds 5 --wait-for-quota a=2 !rate_limited => released | release x --commit
    ",
    ]);
}

#[test]
fn wave_with_new_brief_revises_unapproved_plan() {
    run_scenario(&["
        twogate plan x -m Brief
        twogate wave x -m Other !unavailable => rejected | revise x | did not start
        twogate approve x plan => rejected | revise x | has not been shown
        twogate wave x => plan-review | approve x plan
    "]);
}
