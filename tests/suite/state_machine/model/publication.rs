//! Which commits contain a lane's work, and what they may contain.

use std::collections::BTreeSet;

use twogate::model::{
    CommitOrigin, RepoPath, UnpushedCommit, find_missing_paths, find_unapproved_paths,
};

use super::builders::parse_paths;
use super::git::{INITIAL_FILES, build_commit_id, diff_files};
use super::scenarios::{APPROVE_PLAN, run_scenario};

#[test]
fn lane_commits_are_selected_by_branch_content_or_ancestry() {
    let script = "twogate impl x a=2 b=2 \n twogate impl x b=1";
    let work = run_scenario(&[APPROVE_PLAN, script]).lane.work.unwrap();
    let build_commit = |id, parent, old, new, is_on_branch| UnpushedCommit {
        id: build_commit_id(id),
        parents: vec![build_commit_id(parent)],
        introduced: diff_files(old, new),
        is_on_branch,
        is_copy: work.is_copied_locally_by(&diff_files(old, new)),
    };
    let commits = [
        build_commit(1, 0, INITIAL_FILES, [5, 1, 9], false),
        build_commit(2, 0, INITIAL_FILES, [1, 1, 9], true),
        build_commit(3, 0, INITIAL_FILES, [2, 1, 1], false),
        build_commit(4, 3, [2, 1, 1], [2, 1, 9], false),
        build_commit(5, 1, [5, 7, 9], [5, 1, 9], false),
    ];
    assert_eq!(
        UnpushedCommit::filter_lane_commits(&commits),
        [&commits[1], &commits[2], &commits[3]]
    );
}

#[test]
fn commit_may_contain_only_base_or_approved_versions() {
    let approved = diff_files(INITIAL_FILES, [2, 2, 1]);
    for (parent, commit, expected_unapproved, expected_missing) in [
        (INITIAL_FILES, [2, 2, 1], "", ""),
        ([2, 5, 1], [2, 1, 1], "", "b"),
        (INITIAL_FILES, [2, 5, 0], "b c", "b"),
    ] {
        let from_base = diff_files(INITIAL_FILES, commit);
        let unapproved = find_unapproved_paths(&diff_files(parent, commit), &from_base, &approved);
        let missing = find_missing_paths(&from_base, &approved);
        assert_eq!(
            BTreeSet::from_iter(unapproved),
            parse_paths(expected_unapproved)
        );
        assert_eq!(BTreeSet::from_iter(missing), parse_paths(expected_missing));
    }
}

#[test]
fn copy_detection_depends_on_origin_and_content() {
    use CommitOrigin::{BeforeLane, CherryPick, Fetched, Local};
    let work = run_scenario(&[APPROVE_PLAN, "twogate impl x a=2 b=0"])
        .lane
        .work
        .unwrap();
    for (files, expected_origins) in [
        ([2, 0, 1], &[CherryPick, Fetched, Local][..]),
        ([2, 5, 9], &[CherryPick, Fetched, Local]),
        ([2, 1, 1], &[CherryPick, Local]),
        ([1, 0, 1], &[CherryPick]),
        ([5, 0, 1], &[CherryPick]),
        ([5, 5, 5], &[]),
    ] {
        let change = diff_files(INITIAL_FILES, files);
        let mut origins = vec![BeforeLane, CherryPick, Fetched, Local];
        origins.retain(|origin| work.is_copied_by(&change, *origin, &[]));
        assert_eq!(origins, expected_origins, "{files:?}");
    }
}

#[test]
fn copy_detection_matches_complete_earlier_turn() {
    let script = "twogate impl x b=0 \n twogate impl x a=2 c=2";
    let work = run_scenario(&[APPROVE_PLAN, script]).lane.work.unwrap();
    for (files, origin) in [
        ([1, 0, 1], CommitOrigin::Local),
        ([2, 0, 1], CommitOrigin::Fetched),
    ] {
        let change = diff_files(INITIAL_FILES, files);
        let empty_state = diff_files(INITIAL_FILES, INITIAL_FILES);
        assert!(!work.is_copied_by(&change, origin, &[empty_state]));
        assert!(work.is_copied_by(&change, origin, &[diff_files(INITIAL_FILES, [1, 0, 1])]));
    }
}

#[test]
fn empty_file_or_mode_change_is_not_evidence_of_copy() {
    let work = run_scenario(&[APPROVE_PLAN, "twogate impl x a=2 b=2"])
        .lane
        .work
        .unwrap();
    let path = RepoPath::new("a");
    for (old_content, blob, expected) in [
        (
            0,
            "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391".to_owned(),
            false,
        ),
        (
            0,
            "473a0f4c3be8a93681a267e3b1e9a7dcda1185436fe141f7749120a303721813".to_owned(),
            false,
        ),
        (1, format!("{:040x}", 1), false),
        (0, format!("{:040x}", 1), true),
    ] {
        let mut change = diff_files([old_content, 1, 1], [2, 1, 1]);
        let version = change.0.get_mut(&path).unwrap().new.as_mut().unwrap();
        version.blob = blob.parse().unwrap();
        version.mode = 0o100_755;
        let mut work = work.clone();
        work.written_versions
            .insert(path.clone(), vec![Some(version.clone())]);
        assert_eq!(work.is_copied_locally_by(&change), expected, "{blob}");
    }
}
