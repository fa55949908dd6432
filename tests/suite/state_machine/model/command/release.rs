use twogate::model::command::{
    check_can_undo, decide_abandon, decide_approval_transfer, decide_rebased, decide_release,
};
use twogate::model::{
    Base, CloseReason, Event, Gate, Lane, Observation, Rebase, RefusalReason, UnhashableReason,
    WorktreeState,
};

use super::super::builders::{build_unhashable_paths, parse_paths};
use super::super::git::{Commit, INITIAL_FILES, build_commit_id, build_tree_id, diff_files};
use super::super::scenarios::{
    ABANDON, APPROVE_DIFF, APPROVE_PLAN, IMPLEMENT, PLAN, REJECT_DIFF, run_scenario,
};

#[test]
fn release_records_release_and_landing_at_most_once() {
    let simulation = run_scenario(&[APPROVE_PLAN, IMPLEMENT, APPROVE_DIFF]);
    let observation = simulation.observe_lane();
    let mut lane = simulation.lane;
    let diff = lane.get_diff_key(&observation).unwrap();
    let decide = |lane: &Lane, commit: Option<Commit>| {
        decide_release(lane, &observation, &diff, commit.map(build_commit_id)).unwrap()
    };
    let closed = || Event::Closed(CloseReason::Landed(build_commit_id(1)));
    assert_eq!(decide(&lane, None), [Event::Released]);
    assert_eq!(decide(&lane, Some(1)), [Event::Released, closed()]);
    lane.apply(&Event::Released);
    assert_eq!(decide(&lane, None), []);
    assert_eq!(decide(&lane, Some(1)), [closed()]);
    lane.apply(&closed());
    assert_eq!(decide(&lane, Some(1)), []);
}

#[test]
fn release_is_refused_if_approval_was_revoked_or_replaced() {
    let simulation = run_scenario(&[APPROVE_PLAN, IMPLEMENT, APPROVE_DIFF]);
    let observation = simulation.observe_lane();
    let diff = simulation.lane.get_diff_key(&observation).unwrap();
    let get_reason = |scripts: &[&str]| {
        decide_release(&run_scenario(scripts).lane, &observation, &diff, None)
            .unwrap_err()
            .reason
    };
    assert_eq!(
        get_reason(&[APPROVE_PLAN, IMPLEMENT, APPROVE_DIFF, REJECT_DIFF]),
        RefusalReason::Unapproved(Gate::Review)
    );
    assert_eq!(
        get_reason(&[APPROVE_PLAN, IMPLEMENT, "edit b 2", APPROVE_DIFF]),
        RefusalReason::Changed(Gate::Review)
    );
}

#[test]
fn abandon_closes_only_open_lane() {
    let expected = Some(Event::Closed(CloseReason::Abandoned));
    assert_eq!(decide_abandon(&run_scenario(&[PLAN]).lane), expected);
    assert_eq!(decide_abandon(&run_scenario(&[PLAN, ABANDON]).lane), None);
}

#[test]
fn rebase_overlap_includes_edit_that_both_sides_made() {
    let work = run_scenario(&[APPROVE_PLAN, IMPLEMENT]).lane.work.unwrap();
    let base_files = [2, 4, 1];
    let files = [2, 5, 6];
    let rebase = Rebase {
        onto: Base {
            commit: Some(build_commit_id(1)),
            tree: build_tree_id(base_files),
        },
        old_tree: work.tree.clone(),
        new_tree: build_tree_id(files),
    };
    let upstream_change = diff_files(INITIAL_FILES, base_files);
    let change = diff_files(base_files, files);
    assert_eq!(
        decide_rebased(&work, &rebase, &upstream_change, change.clone()),
        Event::Rebased {
            base: rebase.onto,
            tree: rebase.new_tree,
            change,
            overlapping_paths: parse_paths("a b"),
        }
    );
}

#[test]
fn approval_is_transferred_only_to_rebased_diff() {
    let decide_after = |script| {
        let simulation =
            run_scenario(&[APPROVE_PLAN, IMPLEMENT, APPROVE_DIFF, "pull c 10", script]);
        decide_approval_transfer(&simulation.lane, &simulation.observe_lane())
    };
    assert_eq!(decide_after(""), None);
    assert_eq!(
        decide_after("twogate rebase x !crash_after_events=1"),
        Some(Event::ApprovalTransferred)
    );
    assert_eq!(
        decide_after("twogate rebase x !crash_after_events=1 \n edit b 2"),
        None
    );
    assert_eq!(decide_after("twogate rebase x"), None);
}

#[test]
fn undo_is_refused_if_lane_is_parked_or_rebasing() {
    let check_after = |script| {
        let simulation = run_scenario(&[APPROVE_PLAN, IMPLEMENT, script]);
        check_can_undo(&simulation.lane, &simulation.observe_lane())
            .map_err(|refusal| refusal.reason)
    };
    assert_eq!(check_after(""), Ok(()));
    assert!(matches!(
        check_after("hotfix"),
        Err(RefusalReason::NotCheckedOut(_))
    ));
    assert_eq!(
        check_after("fetch c 10 \n twogate rebase x !crash_after_events=1"),
        Err(RefusalReason::Rebasing)
    );
}

#[test]
fn undo_is_refused_only_for_paths_whose_changes_git_hides() {
    let lane = run_scenario(&[APPROVE_PLAN, IMPLEMENT]).lane;
    for (reason, is_allowed) in [
        (UnhashableReason::AssumeUnchanged, false),
        (UnhashableReason::SkipWorktree, false),
        (UnhashableReason::Unmerged, false),
        (UnhashableReason::DirtySubmodule, true),
        (UnhashableReason::NestedRepository, true),
        (UnhashableReason::Unreadable, true),
    ] {
        let worktree = WorktreeState::Unhashable(build_unhashable_paths(reason));
        let observation = Observation {
            worktree,
            ..Observation::default()
        };
        assert_eq!(
            check_can_undo(&lane, &observation).is_ok(),
            is_allowed,
            "{reason}"
        );
    }
}
