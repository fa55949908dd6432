//! Compares the coverage of generated histories with an exhaustive search.

use std::collections::{BTreeSet, HashMap};

use itertools::Itertools;
use proptest::prelude::*;
use serde_json::json;

use super::compute_coverage;
use super::range::CommitRange;
use crate::git::Commit;
use crate::model::{Change, FileDelta, FileVersion, PlanHash, RepoPath};
use crate::receipt::Receipt;

const PATH_COUNT: usize = 4;
const VERSION_COUNT: usize = 4;

/// The version of each path. Version 0 is a missing file.
type Tree = Vec<usize>;

fn format_object_id(number: usize) -> String {
    format!("{number:040x}")
}

fn diff_trees(old: &[usize], new: &[usize]) -> Change {
    let build_version = |version: usize| {
        (version > 0).then(|| FileVersion {
            mode: 0o100_644,
            blob: format_object_id(version).parse().unwrap(),
        })
    };
    let paths = (0..old.len()).filter(|&path| old[path] != new[path]);
    let deltas = paths.map(|path| {
        let delta = FileDelta {
            old: build_version(old[path]),
            new: build_version(new[path]),
        };
        (RepoPath::new(format!("f{path}")), delta)
    });
    Change(deltas.collect())
}

fn build_receipt((old, new): &(Tree, Tree)) -> Receipt {
    let files = diff_trees(old, new);
    let tree = format_object_id(0);
    let receipt = json!({
        "v": 1, "change": files.compute_id(), "lane": "a", "plan": PlanHash::compute("plan"),
        "plan_by": [], "review_by": [], "carried": false, "base": {"commit": null, "tree": tree},
        "tree": tree, "checks": [], "waivers": [], "files": files,
    });
    serde_json::from_value(receipt).unwrap()
}

/// Audits the linear history whose base is the first of `trees`. Returns the number of uncovered
/// commits.
fn count_uncovered(trees: &[Tree], receipts: &[(Tree, Tree)]) -> usize {
    let mut commits = Vec::new();
    let mut subjects = HashMap::new();
    for (index, pair) in trees.windows(2).enumerate() {
        let commit = Commit {
            id: format_object_id(index + 1).parse().unwrap(),
            tree: format_object_id(index + 1).parse().unwrap(),
            parents: vec![format_object_id(index).parse().unwrap()],
            change: diff_trees(&pair[0], &pair[1]),
        };
        subjects.insert(commit.id.clone(), String::new());
        commits.push(commit);
    }
    let range = CommitRange {
        commits,
        subjects,
        net_change: None,
    };
    let receipts: Vec<_> = receipts.iter().map(build_receipt).collect();
    compute_coverage(&range, &receipts).1.len()
}

/// Applies the change from `old` to `new` to `tree`, unless one of its paths has another version.
fn apply_change(tree: &Tree, (old, new): &(Tree, Tree)) -> Option<Tree> {
    let apply_path = |path: usize| {
        if old[path] == new[path] {
            Some(tree[path])
        } else {
            (tree[path] == old[path]).then_some(new[path])
        }
    };
    (0..tree.len()).map(apply_path).collect()
}

/// The oracle: whether any sequence of `receipts`, on any base, makes the change from `old` to `new`.
fn is_reachable(old: &Tree, new: &Tree, receipts: &[(Tree, Tree)]) -> bool {
    let bases = (0..PATH_COUNT).map(|_| 0..VERSION_COUNT);
    bases.multi_cartesian_product().any(|base| {
        let Some(goal) = apply_change(&base, &(old.clone(), new.clone())) else {
            return false;
        };
        let mut visited = BTreeSet::new();
        let mut unvisited = vec![base];
        while let Some(tree) = unvisited.pop() {
            if visited.insert(tree.clone()) {
                unvisited.extend(receipts.iter().filter_map(|item| apply_change(&tree, item)));
            }
        }
        visited.contains(&goal)
    })
}

/// Returns the fewest commits that any partition of the history leaves uncovered.
fn compute_min_uncovered(trees: &[Tree], receipts: &[(Tree, Tree)]) -> usize {
    let mut counts = vec![0];
    for end in 1..trees.len() {
        let starts = (0..end).filter(|&start| is_reachable(&trees[start], &trees[end], receipts));
        let count = starts.fold(counts[end - 1] + 1, |count, start| count.min(counts[start]));
        counts.push(count);
    }
    counts[trees.len() - 1]
}

/// Returns the first and last of `trees`, and about half of the others.
fn select_boundaries(trees: &[Tree], rng: &mut fastrand::Rng) -> Vec<Tree> {
    let indices = (0..trees.len()).filter(|&index| index % (trees.len() - 1) == 0 || rng.bool());
    indices.map(|index| trees[index].clone()).collect()
}

fn edit_tree(tree: &Tree, rng: &mut fastrand::Rng) -> Tree {
    let mut tree = tree.clone();
    tree[rng.usize(..PATH_COUNT)] = rng.usize(..VERSION_COUNT);
    tree
}

proptest! {
    #![proptest_config(crate::git::tests::cases(300))]

    #[test]
    fn coverage_of_squashed_and_rebased_history_matches_exhaustive_search(seed: u64) {
        let rng = &mut fastrand::Rng::with_seed(seed);
        // With few paths and versions, reverts and repeated changes are common.
        let mut history = vec![vec![1; PATH_COUNT]];
        for index in 0..10 {
            history.push(edit_tree(&history[index], rng));
        }
        let released = select_boundaries(&history, rng);
        let mut receipts: Vec<_> = released.iter().cloned().tuple_windows().collect();
        let squashed = select_boundaries(&released, rng);
        prop_assert_eq!(count_uncovered(&squashed, &receipts), 0);

        // The commits need not end where receipts do. One receipt may be lost, another unrelated.
        let mut trees = select_boundaries(&history, rng);
        rng.shuffle(&mut receipts);
        receipts.truncate(receipts.len() - rng.usize(..2));
        let unrelated = edit_tree(&history[rng.usize(..10)], rng);
        receipts.push((unrelated.clone(), edit_tree(&edit_tree(&unrelated, rng), rng)));
        match rng.u8(..4) {
            0 => {
                // A rebase onto a base that changed one path. Upstream's version lasts until a
                // commit replaces it.
                let path = rng.usize(..PATH_COUNT);
                let upstream_version = rng.usize(..VERSION_COUNT);
                for tree in trees.iter_mut().take_while(|tree| tree[path] == 1) {
                    tree[path] = upstream_version;
                }
            }
            1 => rng.shuffle(&mut trees[1..]),
            2 => {
                let last = trees.pop().unwrap();
                trees.push(edit_tree(&last, rng));
            }
            _ => {}
        }
        let expected = compute_min_uncovered(&trees, &receipts);
        prop_assert_eq!(count_uncovered(&trees, &receipts), expected, "{:?} {:?}", trees, receipts);
    }
}

#[test]
fn partial_reordered_or_altered_sequence_is_uncovered() {
    let receipts = [
        (vec![1, 1, 1], vec![2, 2, 1]),
        (vec![2, 2, 1], vec![3, 2, 2]),
    ];
    let count_squash = |tree| count_uncovered(&[vec![1, 1, 1], tree], &receipts);
    assert_eq!(count_squash(vec![3, 2, 2]), 0);
    for tree in [[3, 2, 1], [3, 1, 2], [2, 2, 2], [3, 2, 3]] {
        assert_eq!(count_squash(tree.to_vec()), 1, "{tree:?}");
    }
}

#[test]
fn squash_of_many_independent_receipts_needs_no_exhaustive_search() {
    const FILE_COUNT: usize = 200;
    let mut receipts = Vec::new();
    for (path, version) in (0..FILE_COUNT).cartesian_product(0..5) {
        let mut old = vec![0; FILE_COUNT];
        let mut new = old.clone();
        old[path] = version;
        new[path] = version + 1;
        receipts.push((old, new));
    }
    let trees = [vec![0; FILE_COUNT], vec![5; FILE_COUNT]];
    assert_eq!(count_uncovered(&trees, &receipts), 0);
    receipts.remove(receipts.len() - 3);
    assert_eq!(count_uncovered(&trees, &receipts), 1);
}
