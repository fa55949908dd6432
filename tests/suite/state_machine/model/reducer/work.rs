use std::collections::BTreeSet;

use twogate::model::{Change, Event, Rebase};

use super::super::builders::parse_paths;
use super::super::git::{INITIAL_FILES, build_tree_id, diff_files};
use super::super::scenarios::{APPROVE_DIFF, APPROVE_PLAN, IMPLEMENT, LAND, run_scenario};

#[test]
fn path_stays_excluded_until_turn_modifies_it() {
    let mut lane = run_scenario(&[APPROVE_PLAN, IMPLEMENT]).lane;
    for path in parse_paths("brief notes") {
        lane.apply(&Event::PathExcluded { path });
    }
    lane.apply(&Event::ChangesRecorded {
        tree: build_tree_id(INITIAL_FILES),
        change: Change::default(),
        adopted_paths: parse_paths("notes"),
        ignored_paths: parse_paths("log"),
    });
    let work = lane.work.unwrap();
    assert_eq!(work.excluded_paths, parse_paths("brief"));
    assert_eq!(work.side_effects.adopted_paths, parse_paths("notes"));
    assert_eq!(work.side_effects.ignored_paths, parse_paths("log"));
}

#[test]
fn rebase_separates_turn_edits_manual_edits_and_overlap() {
    for (files, overlap, expected_manual_edits) in [
        ([2, 4, 1], "", "b"),
        ([2, 4, 1], "b", "b"),
        ([5, 1, 1], "", "a"),
        ([5, 1, 1], "a", ""),
    ] {
        let mut simulation = run_scenario(&[APPROVE_PLAN, IMPLEMENT]);
        simulation.lane.apply(&Event::Rebased {
            base: simulation.git.get_base(0),
            tree: build_tree_id(files),
            change: diff_files(INITIAL_FILES, files),
            overlapping_paths: parse_paths(overlap),
        });
        let work = simulation.lane.work.unwrap();
        assert_eq!(work.overlapping_paths, parse_paths(overlap));
        assert_eq!(work.turn_edits, diff_files(INITIAL_FILES, [files[0], 1, 1]));
        assert_eq!(work.manual_edits, parse_paths(expected_manual_edits));
    }
}

#[test]
fn landed_lane_reopens_only_when_rebase_finishes() {
    let mut simulation = run_scenario(&[APPROVE_PLAN, IMPLEMENT, APPROVE_DIFF, LAND]);
    let base = simulation.git.get_base(0);
    let tree = build_tree_id(simulation.git.files);
    let rebase = Rebase {
        onto: base.clone(),
        old_tree: tree.clone(),
        new_tree: tree.clone(),
    };
    simulation.lane.apply(&Event::RebaseStarted(rebase));
    assert!(!simulation.lane.is_open());
    simulation.lane.apply(&Event::Rebased {
        base,
        tree,
        change: Change::default(),
        overlapping_paths: BTreeSet::new(),
    });
    assert!(simulation.lane.is_pending(&simulation.observe_lane()));
}

#[test]
fn path_has_manual_edits_unless_only_turns_changed_it() {
    let overwrite_edit = "edit b 5 \n twogate impl x \n edit a 5 \n twogate impl x a=2";
    for (script, files, expected) in [
        (IMPLEMENT, [2, 1, 1], ""),
        (IMPLEMENT, [5, 2, 1], "a b"),
        (overwrite_edit, [2, 1, 1], "a"),
    ] {
        let work = run_scenario(&[APPROVE_PLAN, script]).lane.work.unwrap();
        let change = diff_files(INITIAL_FILES, files);
        let paths: BTreeSet<_> = work.list_manual_edits(&change).cloned().collect();
        assert_eq!(paths, parse_paths(expected), "{script}");
    }
}
