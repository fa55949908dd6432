//! Finds a lane's edits in git's stash.

use crate::Result;
use crate::git::Repo;
use crate::lane::scan::WorktreeScan;
use crate::model::{Change, TreeId, Work};
use crate::store::LaneRecord;

/// How many of the latest stash entries are searched.
const MAX_ENTRY_COUNT: usize = 10;

/// Returns the index of the stash entry that contains the lane's edits.
///
/// An entry matches if it has a version that a turn wrote. A manual edit replaces that version, so
/// an entry that is newer than the last turn and modifies the lane's files matches too.
pub(super) fn find_lane_entry(repo: &Repo, record: &LaneRecord) -> Result<Option<usize>> {
    find_entry(repo, record, &Change::default(), &Change::default())
}

/// Like [`find_lane_entry`], if the lane's branch lacks that entry: HEAD has no version that a turn
/// wrote, and the lane's files in the entry have no uncommitted edit in `tree`, the current tree.
pub(in crate::lane) fn find_unapplied_entry(
    scan: &WorktreeScan,
    record: &LaneRecord,
    work: &Work,
    tree: &TreeId,
) -> Result<Option<usize>> {
    let repo = &scan.repo;
    let head = scan.read_head()?;
    if *tree == work.tree || !repo.has_stash()? {
        return Ok(None);
    }
    let committed_change = repo.diff_trees(&work.base.tree, &head.tree)?;
    if work.is_copied_locally_by(&committed_change) {
        return Ok(None);
    }
    find_entry(
        repo,
        record,
        &committed_change,
        &repo.diff_trees(&head.tree, tree)?,
    )
}

/// Stashed manual edits to the paths of `committed_change` count as the user's own work. An entry
/// with a path of `uncommitted_change` counts as already applied.
fn find_entry(
    repo: &Repo,
    record: &LaneRecord,
    committed_change: &Change,
    uncommitted_change: &Change,
) -> Result<Option<usize>> {
    let Some(work) = record
        .lane
        .work
        .as_ref()
        .filter(|work| !work.turn_edits.is_empty())
    else {
        return Ok(None);
    };
    for entry in repo.list_stash_entries(MAX_ENTRY_COUNT)? {
        if entry.is_autostash {
            continue;
        }
        let mut stashed_change = repo.read_stashed_change(&entry)?;
        stashed_change
            .0
            .retain(|path, _| work.turn_edits.0.contains_key(path));
        let is_manual_edit = entry
            .commit_time
            .is_some_and(|time| time > record.get_last_write_time())
            && stashed_change
                .paths()
                .any(|path| !committed_change.0.contains_key(path));
        let is_applied = stashed_change
            .paths()
            .any(|path| uncommitted_change.0.contains_key(path));
        if (work.has_written_any(&stashed_change) || is_manual_edit) && !is_applied {
            return Ok(Some(entry.index));
        }
    }
    Ok(None)
}
