use twogate::model::{ContentHash, Event, FixStart};

use super::super::builders::parse_paths;
use super::super::git::build_tree_id;
use super::super::scenarios::{APPROVE_DIFF, APPROVE_PLAN, IMPLEMENT, run_scenario};

/// The crash follows the turn's events, and precedes those of its fixes.
const INTERRUPT_FIXES: &str = "twogate impl x with_fixes a=2 !crash_after_events=5";

#[test]
fn fixes_are_due_from_completed_turn_until_they_finish_or_diff_is_approved() {
    for (scripts, expected) in [
        ([IMPLEMENT, ""], false),
        (["twogate impl x with_fixes a=2", ""], false),
        (["twogate impl x with_fixes a=2 !killed", ""], false),
        ([INTERRUPT_FIXES, ""], true),
        ([INTERRUPT_FIXES, APPROVE_DIFF], false),
    ] {
        let simulation = run_scenario(&[APPROVE_PLAN, scripts[0], scripts[1]]);
        let work = simulation.lane.work.unwrap();
        assert_eq!(work.are_fixes_due(), expected, "{scripts:?}");
    }
}

#[test]
fn start_of_fixes_records_earlier_manual_edits_and_awaits_scan() {
    let mut lane = run_scenario(&[APPROVE_PLAN, IMPLEMENT]).lane;
    let tree = build_tree_id([2, 5, 1]);
    lane.apply(&Event::FixesStarted(FixStart {
        tree: tree.clone(),
        manual_edits: parse_paths("b"),
        untracked_state: ContentHash::compute("state"),
    }));
    let work = lane.work.unwrap();
    assert_eq!(work.tree, tree);
    assert_eq!(work.manual_edits, parse_paths("b"));
    assert_eq!(
        work.side_effects.manual_edit_trees,
        [(build_tree_id([2, 1, 1]), tree)]
    );
    assert_eq!(work.pending_scan, Some(ContentHash::compute("state")));
}
