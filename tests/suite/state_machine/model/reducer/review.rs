use twogate::model::{FindingStatus, Gate, PlanHash, RefusalReason, Reviewer};

use super::super::scenarios::{APPROVE_DIFF, APPROVE_PLAN, IMPLEMENT, REJECT_DIFF, run_scenario};

#[test]
fn every_verdict_increments_verdict_count() {
    let lane = run_scenario(&[APPROVE_PLAN, IMPLEMENT, APPROVE_DIFF, REJECT_DIFF]).lane;
    assert_eq!(lane.verdict_count, 3);
}

#[test]
fn journal_repair_revokes_approvals_displays_and_check_passes() {
    let simulation = run_scenario(&[APPROVE_PLAN, IMPLEMENT, APPROVE_DIFF, "damage_journal"]);
    let refusal = simulation
        .lane
        .get_shown_subject(&simulation.observe_lane(), Gate::Plan)
        .unwrap_err();
    assert_eq!(refusal.reason, RefusalReason::NotShown(Gate::Plan));
    let plan = simulation.lane.plan.unwrap();
    assert_eq!(plan.approval, None);
    assert_eq!(plan.last_approved, None);
    let work = simulation.lane.work.unwrap();
    assert_eq!(work.approval, None);
    assert!(work.is_last_approval_revoked);
    assert!(work.checks.passed.is_empty());
}

#[test]
fn rejection_revokes_last_plan_approval_only_for_same_plan() {
    let get_last_approved = |script| {
        let lane = run_scenario(&[APPROVE_PLAN, script, "twogate reject x plan No"]).lane;
        lane.plan.unwrap().last_approved
    };
    assert_eq!(get_last_approved(""), None);
    assert_eq!(
        get_last_approved("edit_plan 1"),
        Some(PlanHash::compute("Plan 1"))
    );
}

#[test]
fn rejection_revokes_last_diff_approval_only_for_same_tree() {
    let is_revoked = |scripts: &[&str]| {
        let scripts = [&[APPROVE_PLAN, IMPLEMENT, APPROVE_DIFF], scripts].concat();
        run_scenario(&scripts)
            .lane
            .work
            .unwrap()
            .is_last_approval_revoked
    };
    assert!(is_revoked(&[REJECT_DIFF]));
    assert!(is_revoked(&[REJECT_DIFF, REJECT_DIFF]));
    assert!(is_revoked(&[REJECT_DIFF, "edit b 2", REJECT_DIFF]));
    assert!(!is_revoked(&["edit b 2", REJECT_DIFF]));
    assert!(!is_revoked(&[REJECT_DIFF, APPROVE_DIFF]));
}

#[test]
fn waiver_and_verdict_close_only_listed_open_findings() {
    let scripts = [
        APPROVE_PLAN,
        IMPLEMENT,
        REJECT_DIFF,
        REJECT_DIFF,
        "twogate waive x F1 Fine",
        APPROVE_DIFF,
    ];
    let findings = run_scenario(&scripts).lane.findings;
    let waived = FindingStatus::Waived {
        reviewer: Reviewer::User,
        reason: "Fine".to_owned(),
    };
    assert_eq!(findings[0].status, waived);
    assert_eq!(
        findings[1].status,
        FindingStatus::Resolved(vec![Reviewer::User])
    );
}
