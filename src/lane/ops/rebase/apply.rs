//! Moves the files, the index and the branch to a new base. It can be rerun after a crash at any
//! point.

use std::collections::BTreeSet;

use crate::Result;
use crate::git::{IndexUpdate, Repo};
use crate::lane::context::LaneContext;
use crate::lane::observe::LaneView;
use crate::model::{Event, Rebase, RefusalReason, RepoPath, TreeId, Work};

pub(super) fn apply_rebase(
    lanes: &LaneContext,
    view: &LaneView,
    work: &Work,
    rebase: &Rebase,
    excluded_paths: &BTreeSet<RepoPath>,
) -> Result<()> {
    let repo = &view.repo;
    let head = view.scan.read_head()?;
    let onto = rebase.onto.commit.as_ref().expect("a new base is a commit");
    let current_tree = match view.scan.take_snapshot(excluded_paths)? {
        Ok(snapshot) => snapshot.tree,
        Err(unhashable) => return Ok(view.lane().refuse(RefusalReason::Unhashable(unhashable))?),
    };
    let target_tree = compute_target_tree(repo, &current_tree, rebase)?;
    back_up_branch(lanes, view, work, rebase, &current_tree)?;
    repo.switch_tree(&current_tree, &target_tree)?;
    repo.move_head_onto(onto, head.commit.as_ref())
}

/// Stores the commits that are about to leave the branch, and an index with content of its own.
fn back_up_branch(
    lanes: &LaneContext,
    view: &LaneView,
    work: &Work,
    rebase: &Rebase,
    current_tree: &TreeId,
) -> Result<()> {
    let repo = &view.repo;
    let head = view.scan.read_head()?;
    let index_tree = repo.write_index_tree()?;
    let drops_commits = match &head.commit {
        Some(tip) if head.commit != work.base.commit => {
            !repo.is_reachable_from(tip, rebase.onto.commit.as_ref())?
        }
        _ => false,
    };
    let is_index_recorded = [&head.tree, current_tree, &rebase.old_tree, &rebase.new_tree]
        .contains(&&index_tree)
        || view.record.entries.iter().any(|entry| match &entry.event {
            Event::Rebased { tree, .. } | Event::ChangesRecorded { tree, .. } => {
                *tree == index_tree
            }
            _ => false,
        });
    if drops_commits || !is_index_recorded {
        let ref_name = format!("refs/twogate/before-rebase/{}", view.name());
        repo.write_backup_ref(&ref_name, &index_tree, head.commit.as_ref())?;
        lanes.note(format!(
            "the branch's commits and index are kept as {ref_name}; the change is now uncommitted"
        ));
    }
    Ok(())
}

/// Returns the tree to check out. After a crash, it retains every file that the user has edited
/// since.
fn compute_target_tree(repo: &Repo, current_tree: &TreeId, rebase: &Rebase) -> Result<TreeId> {
    let applied_change = repo.diff_trees(&rebase.old_tree, current_tree)?;
    if applied_change.is_empty() {
        return Ok(rebase.new_tree.clone());
    }
    let mut update = IndexUpdate::new();
    for (path, delta) in repo.diff_trees(&rebase.old_tree, &rebase.new_tree)?.0 {
        let current_version = applied_change
            .0
            .get(&path)
            .and_then(|applied| applied.new.as_ref());
        // Git removes a file before it writes the new one, so a crash can leave it missing or
        // truncated.
        let is_pending = match (current_version, &delta.new) {
            (None, _) => true,
            (Some(current), Some(new)) => current != new && repo.is_partial_checkout(&path, new)?,
            (Some(_), None) => false,
        };
        if is_pending {
            update.insert(path, delta.new);
        }
    }
    repo.update_tree(current_tree, &update)
}
