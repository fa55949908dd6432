use std::collections::BTreeSet;

use twogate::model::{
    Base, Change, CloseReason, ContentHash, DiffKey, Event, Gate, Lane, Reviewer,
};

use super::super::builders::build_finding_id;
use super::super::git::build_tree_id;
use super::super::scenarios::{
    APPROVE_DIFF, APPROVE_PLAN, FAIL_CHECK, IMPLEMENT, REJECT_DIFF, run_scenario,
};

const WAIVE_CHECK: &str = "twogate waive x F1 Fine";

fn run_to_diff(scripts: &[&str]) -> (Lane, DiffKey) {
    let simulation = run_scenario(scripts);
    let diff = simulation
        .lane
        .get_diff_key(&simulation.observe_lane())
        .unwrap();
    (simulation.lane, diff)
}

fn build_check_event(
    name: &str,
    definition: Option<&str>,
    diff: &DiffKey,
    failure: Option<&str>,
) -> Event {
    Event::CheckCompleted {
        name: name.to_owned(),
        definition: definition.map(ContentHash::compute),
        diff: diff.clone(),
        failure: failure.map(str::to_owned),
        duration_ms: 0,
    }
}

#[test]
fn pass_is_valid_until_same_check_fails() {
    let (mut lane, diff) = run_to_diff(&[APPROVE_PLAN, IMPLEMENT, APPROVE_DIFF]);
    assert!(lane.is_checked("unit", &diff));
    assert!(!lane.is_checked("lint", &diff));
    lane.apply(&build_check_event("lint", None, &diff, Some("exit 1")));
    assert!(lane.is_checked("unit", &diff));
    lane.apply(&build_check_event("unit", None, &diff, Some("exit 1")));
    assert!(!lane.is_checked("unit", &diff));
}

#[test]
fn waived_failure_is_result_only_for_its_check_base_and_tree() {
    let (lane, diff) = run_to_diff(&[APPROVE_PLAN, FAIL_CHECK]);
    assert!(!lane.is_checked("unit", &diff));

    let (lane, diff) = run_to_diff(&[APPROVE_PLAN, FAIL_CHECK, WAIVE_CHECK]);
    assert_eq!(lane.list_waived_failures(&diff), ["unit"]);
    assert!(lane.is_checked("unit", &diff));
    assert!(!lane.is_checked("lint", &diff));
    assert!(!lane.is_checked(
        "unit",
        &DiffKey {
            tree: diff.base.clone(),
            ..diff.clone()
        }
    ));
    assert!(!lane.is_checked(
        "unit",
        &DiffKey {
            base: diff.tree.clone(),
            ..diff
        }
    ));
}

#[test]
fn repeated_failure_updates_open_finding() {
    let (mut lane, diff) = run_to_diff(&[APPROVE_PLAN, FAIL_CHECK, WAIVE_CHECK, REJECT_DIFF]);
    for output in ["first", "second"] {
        lane.apply(&build_check_event("lint", None, &diff, Some(output)));
    }
    let findings = lane.list_open_findings(Gate::Review);
    let descriptions: Vec<_> = findings
        .iter()
        .map(|finding| &finding.issue.description)
        .collect();
    assert_eq!(descriptions, ["No", "second"]);
}

#[test]
fn waiver_covers_one_definition_until_lane_closes() {
    let (initial_lane, mut diff) = run_to_diff(&[APPROVE_PLAN, FAIL_CHECK, WAIVE_CHECK]);
    diff.tree = build_tree_id([3, 3, 3]);
    let fail_check =
        |definition| build_check_event("unit", Some(definition), &diff, Some("exit 1"));
    for (events, is_waived) in [
        (vec![fail_check("")], true),
        (vec![fail_check("changed")], false),
        (
            vec![Event::Closed(CloseReason::Abandoned), fail_check("")],
            false,
        ),
    ] {
        let mut lane = initial_lane.clone();
        for event in &events {
            lane.apply(event);
        }
        assert_eq!(lane.is_waiver_active(&lane.findings[0]), is_waived);
        assert_eq!(lane.list_open_findings(Gate::Review).is_empty(), is_waived);
        assert_eq!(lane.usage.round_count, if is_waived { 1 } else { 2 });
    }
}

#[test]
fn format_1_waiver_covers_any_definition_until_rebase() {
    let (mut lane, diff) = run_to_diff(&[APPROVE_PLAN, FAIL_CHECK, WAIVE_CHECK]);
    let finding = build_finding_id(2);
    lane.apply(&build_check_event("lint", None, &diff, Some("exit 1")));
    lane.apply(&Event::Waived {
        finding,
        reason: "Fine".to_owned(),
        reviewer: Reviewer::User,
    });
    lane.apply(&build_check_event(
        "lint",
        Some("any"),
        &diff,
        Some("exit 1"),
    ));
    assert_eq!(lane.list_waived_failures(&diff), ["lint", "unit"]);

    lane.apply(&Event::Rebased {
        base: Base {
            commit: None,
            tree: diff.base,
        },
        tree: diff.tree,
        change: Change::default(),
        overlapping_paths: BTreeSet::new(),
    });
    assert!(lane.is_waiver_active(&lane.findings[0]));
    assert!(!lane.is_waiver_active(&lane.findings[1]));
}
