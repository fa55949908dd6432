use std::collections::{BTreeMap, BTreeSet};

use twogate::model::{
    Change, ChangeKind, Event, IgnoredChange, RepoPath, SideEffects, UndoResult, UndoStart, Work,
};

use super::super::builders::{build_checkpoint_id, parse_paths};
use super::super::git::{Files, INITIAL_FILES, build_tree_id, diff_files};
use super::super::scenarios::{ABANDON, APPROVE_DIFF, APPROVE_PLAN, IMPLEMENT, run_scenario};

fn apply_to_work(scripts: &[&str], events: &[Event]) -> Work {
    let mut lane = run_scenario(&[&[APPROVE_PLAN, IMPLEMENT], scripts].concat()).lane;
    for event in events {
        lane.apply(event);
    }
    lane.work.unwrap()
}

fn build_side_effects(
    checkpoint_number: usize,
    lost: &str,
    lost_without_copy: &str,
) -> SideEffects {
    SideEffects {
        checkpoint: build_checkpoint_id(checkpoint_number),
        lost: parse_paths(lost),
        lost_without_copy: parse_paths(lost_without_copy),
        ignored: Vec::new(),
    }
}

fn build_ignored_change(
    path: &str,
    kind: ChangeKind,
    file_count: usize,
    alters_environment: bool,
) -> IgnoredChange {
    IgnoredChange {
        path: RepoPath::new(path),
        kind,
        file_count: Some(file_count),
        alters_environment,
    }
}

/// Returns the result of an `undo` that restores nothing, and leaves the tree with `files`.
fn build_undo_result(files: Option<Files>) -> UndoResult {
    UndoResult {
        paths: BTreeSet::new(),
        included: BTreeSet::new(),
        tree: files.map(build_tree_id),
        change: Change::default(),
        manual_edits: BTreeSet::new(),
    }
}

#[test]
fn side_effects_are_empty_only_without_lost_or_ignored_paths() {
    let mut effects = build_side_effects(1, "", "");
    assert!(effects.is_empty());
    effects
        .ignored
        .push(build_ignored_change("out/", ChangeKind::Created, 1, false));
    assert!(!effects.is_empty());
    assert!(!build_side_effects(1, "a", "").is_empty());
    assert!(!build_side_effects(1, "", "a").is_empty());
}

#[test]
fn lost_path_keeps_its_earliest_checkpoint() {
    let effects = [
        build_side_effects(1, "a", "b"),
        build_side_effects(2, "a b c", "a"),
    ];
    let work = apply_to_work(&[], &effects.map(Event::SideEffectsRecorded));
    let expected = BTreeMap::from([
        (RepoPath::new("a"), Some(build_checkpoint_id(1))),
        (RepoPath::new("b"), None),
        (RepoPath::new("c"), Some(build_checkpoint_id(2))),
    ]);
    assert_eq!(work.side_effects.lost_paths, expected);
}

#[test]
fn ignored_changes_merge_by_path_and_kind() {
    let mut effects = build_side_effects(1, "", "");
    effects.ignored = vec![
        build_ignored_change("deps/", ChangeKind::Modified, 2, false),
        build_ignored_change("deps/", ChangeKind::Deleted, 1, true),
        build_ignored_change("logs/", ChangeKind::Modified, 1, false),
        build_ignored_change("out/", ChangeKind::Created, 1, false),
    ];
    let mut expected = effects.ignored.clone();
    expected[0] = build_ignored_change("deps/", ChangeKind::Modified, 3, true);
    effects.ignored.extend([
        build_ignored_change("deps/", ChangeKind::Modified, 3, true),
        build_ignored_change("deps/", ChangeKind::Modified, 1, false),
        build_ignored_change("deps/", ChangeKind::Deleted, 1, true),
    ]);
    let totals = apply_to_work(&[], &[Event::SideEffectsRecorded(effects)]).side_effects;
    assert_eq!(totals.ignored_changes, expected);
    assert_eq!(totals.ignored_paths, parse_paths("out/"));
}

#[test]
fn unignored_paths_are_excluded_unless_lane_is_closed() {
    let events = [Event::Unignored {
        paths: parse_paths(".env"),
    }];
    let work = apply_to_work(&[], &events);
    assert_eq!(work.excluded_paths, parse_paths(".env"));
    assert_eq!(work.side_effects.unignored_paths, parse_paths(".env"));
    assert!(apply_to_work(&[ABANDON], &events).excluded_paths.is_empty());
}

#[test]
fn undo_start_excludes_adopted_paths_again() {
    let adoption = Event::ChangesRecorded {
        tree: build_tree_id([2, 1, 1]),
        change: Change::default(),
        adopted_paths: parse_paths("brief notes"),
        ignored_paths: BTreeSet::new(),
    };
    let start = UndoStart {
        checkpoint: build_checkpoint_id(1),
        backup: build_checkpoint_id(2),
        selection: BTreeSet::new(),
        excluded: parse_paths("notes"),
    };
    let work = apply_to_work(&[], &[adoption, Event::UndoStarted(start)]);
    assert_eq!(work.excluded_paths, parse_paths("notes"));
    assert_eq!(work.side_effects.adopted_paths, parse_paths("brief"));
}

#[test]
fn undo_result_updates_paths_edits_and_tree() {
    let result = UndoResult {
        paths: parse_paths("a"),
        included: parse_paths("notes"),
        tree: Some(build_tree_id([1, 5, 1])),
        change: diff_files([2, 1, 1], INITIAL_FILES),
        manual_edits: parse_paths("b"),
    };
    let events = [
        Event::Unignored {
            paths: parse_paths("brief notes"),
        },
        Event::SideEffectsRecorded(build_side_effects(1, "a c", "")),
        Event::UndoFinished(result),
    ];
    let work = apply_to_work(&[], &events);
    assert_eq!(work.tree, build_tree_id([1, 5, 1]));
    assert_eq!(work.excluded_paths, parse_paths("brief"));
    assert_eq!(work.manual_edits, parse_paths("b"));
    assert!(work.turn_edits.is_empty());
    let totals = work.side_effects;
    assert_eq!(
        totals.lost_paths.into_keys().collect::<Vec<_>>(),
        [RepoPath::new("c")]
    );
    assert_eq!(totals.undone_paths, parse_paths("a"));
    assert_eq!(totals.unreported_manual_edits, parse_paths("b"));
    assert_eq!(
        totals.manual_edit_trees,
        [(build_tree_id([2, 1, 1]), work.tree)]
    );
}

#[test]
fn undo_keeps_approval_only_for_approved_tree() {
    for (files, is_approved) in [
        (Some([2, 1, 1]), true),
        (Some(INITIAL_FILES), false),
        (None, false),
    ] {
        let work = apply_to_work(
            &[APPROVE_DIFF],
            &[Event::UndoFinished(build_undo_result(files))],
        );
        assert_eq!(work.approval.is_some(), is_approved, "{files:?}");
        assert_eq!(work.side_effects.manual_edit_trees, []);
    }
}

#[test]
fn lane_is_parked_until_recovery_finishes() {
    let script = "
        twogate recover x deleted !crash_after_events=1 => parked | recover x
        twogate recover x => review | show x diff
    ";
    run_scenario(&[APPROVE_PLAN, IMPLEMENT, script]);
}
