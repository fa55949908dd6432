use twogate::model::{
    Conflict, Event, Gate, Lane, MARKER_CHECK_NAME, MergedConflicts, RefusalReason, RepoPath,
    Reviewer,
};

use super::super::builders::{build_finding_id, parse_paths};
use super::super::git::{INITIAL_FILES, build_commit_id, build_tree_id, diff_files};
use super::super::scenarios::{APPROVE_DIFF, APPROVE_PLAN, IMPLEMENT, run_scenario};

const MERGE_CONFLICT: &str = "twogate rebase x --resolve => rejected | revise x";

fn add_conflict(lane: &mut Lane, conflict: Conflict) {
    lane.apply(&Event::ConflictsMerged(MergedConflicts {
        paths: [(RepoPath::new("a"), conflict)].into(),
        marker_labels: [build_commit_id(9)].into(),
    }));
}

#[test]
fn conflict_needs_completed_turn_and_then_review() {
    run_scenario(&[
        APPROVE_PLAN,
        IMPLEMENT,
        APPROVE_DIFF,
        MERGE_CONFLICT,
        "
        twogate revise x !fail => failed | revise x | stream truncated
        twogate revise x a=5 => review | show x diff
        twogate revise x => review | show x diff | no open finding
    ",
    ]);
}

#[test]
fn approval_clears_conflicts_and_retains_marker_labels() {
    let scripts = [APPROVE_PLAN, IMPLEMENT, MERGE_CONFLICT, "edit a 5"];
    let before = run_scenario(&scripts).lane.work.unwrap().conflicts;
    assert!(before.needs_turn);
    assert_eq!(before.paths.len(), 1);
    let simulation = run_scenario(&[&scripts[..], &[APPROVE_DIFF]].concat());
    let after = simulation.lane.work.unwrap().conflicts;
    assert!(!after.needs_turn && after.paths.is_empty());
    assert_eq!(after.marker_labels.len(), 1);
}

#[test]
fn later_conflict_does_not_replace_marker_count() {
    let mut lane = run_scenario(&[APPROVE_PLAN, IMPLEMENT]).lane;
    let [first, second] = [1, 4].map(|lane_marker_count| Conflict::Content { lane_marker_count });
    for conflict in [Conflict::MissingInBase, first, second] {
        add_conflict(&mut lane, conflict);
    }
    assert_eq!(
        lane.work.unwrap().conflicts.paths[&RepoPath::new("a")],
        first
    );
}

#[test]
fn rebase_with_conflict_transfers_no_approval_even_to_identical_change() {
    let mut simulation = run_scenario(&[APPROVE_PLAN, IMPLEMENT, APPROVE_DIFF]);
    add_conflict(&mut simulation.lane, Conflict::MissingInBoth);
    simulation.lane.apply(&Event::Rebased {
        base: simulation.git.get_base(0),
        tree: build_tree_id(simulation.git.files),
        change: diff_files(INITIAL_FILES, simulation.git.files),
        overlapping_paths: parse_paths(""),
    });
    let work = simulation.lane.work.unwrap();
    assert!(work.approval.is_none() && work.pending_approval.is_none());
}

#[test]
fn marker_finding_cannot_be_waived() {
    let simulation = run_scenario(&[APPROVE_PLAN, IMPLEMENT]);
    let diff = simulation.lane.get_diff_key(&simulation.observe_lane());
    let mut lane = simulation.lane;
    lane.apply(&Event::CheckCompleted {
        name: MARKER_CHECK_NAME.to_owned(),
        definition: None,
        diff: diff.unwrap(),
        failure: Some("Markers remain.".to_owned()),
        duration_ms: 0,
    });
    let id = build_finding_id(1);
    let expected = RefusalReason::CheckFails(Reviewer::Check(MARKER_CHECK_NAME.to_owned()), id);
    assert_eq!(lane.check_can_waive(id).unwrap_err().reason, expected);
    assert_eq!(
        lane.ensure_checks_passed(Gate::Review).unwrap_err().reason,
        expected
    );
}
