//! The user's uncommitted edits, when a lane starts and when it is committed.

use std::collections::BTreeSet;

use super::context::LaneContext;
use super::journal_queries::list_trees;
use super::observe::LaneView;
use super::scan::WorktreeScan;
use crate::git::IndexUpdate;
use crate::model::{LaneName, RepoPath, TreeId, format_path_list};
use crate::{Error, Result};

/// Refuses a worktree whose tracked files or index differ from HEAD, because those edits would
/// join the lane's change.
pub(super) fn ensure_clean_worktree(name: &LaneName, scan: &WorktreeScan) -> Result<()> {
    let head_tree = &scan.read_head()?.tree;
    let mut paths: BTreeSet<_> = scan.repo.list_staged(head_tree)?.0.into_keys().collect();
    // The first write refuses a tree that cannot be hashed.
    if let Ok(snapshot) = scan.take_snapshot(&scan.get_scan()?.list_untracked())? {
        paths.extend(
            scan.repo
                .diff_trees(head_tree, &snapshot.tree)?
                .0
                .into_keys(),
        );
    }
    if paths.is_empty() {
        return Ok(());
    }
    Err(Error::input(
        format!(
            "the worktree has uncommitted edits, which would become part of `{name}`: {}",
            format_path_list(&paths)
        ),
        "commit or stash them, or run the command again with `--worktree` to leave them out or \
         `--allow-dirty` to include them",
    ))
}

/// Warns that the uncommitted edits to `paths` join the change of a lane that is about to write.
pub(super) fn warn_of_uncommitted_edits(
    lanes: &LaneContext,
    name: &LaneName,
    paths: &BTreeSet<RepoPath>,
) {
    if !paths.is_empty() {
        lanes.warn(format!(
            "uncommitted edits become part of the change of `{name}`, and are committed with it: \
             {}; a lane that starts with `--worktree` leaves them out",
            format_path_list(paths)
        ));
    }
}

/// Returns the staged versions that must stay staged after `tree` is committed. An earlier state of
/// the lane's own change is not among them: left staged, it would revert part of the commit.
pub(super) fn list_retained_staged(view: &LaneView, tree: &TreeId) -> Result<IndexUpdate> {
    let repo = &view.repo;
    let head_tree = &view.scan.read_head()?.tree;
    let committed_change = repo.diff_trees(head_tree, tree)?;
    let staged_change = repo.list_staged(head_tree)?;
    let mut retained: IndexUpdate = staged_change
        .0
        .into_iter()
        .map(|(path, delta)| (path, delta.new))
        .collect();
    retained.retain(|path, version| {
        version.is_some()
            && !committed_change.results_in(path, version.as_ref())
            && !view
                .work()
                .is_some_and(|work| work.has_written(path, version.as_ref()))
    });
    for earlier_tree in list_trees(&view.record).collect::<BTreeSet<_>>() {
        if !retained
            .keys()
            .any(|path| committed_change.0.contains_key(path))
        {
            break;
        }
        // The trees of an earlier lane of this name may have been pruned.
        let Ok(earlier_change) = repo.diff_trees(head_tree, &earlier_tree) else {
            continue;
        };
        retained.retain(|path, version| {
            !committed_change.0.contains_key(path)
                || !earlier_change.results_in(path, version.as_ref())
        });
    }
    Ok(retained)
}
