//! Locates a lane's work. Users switch branches, stash and remove worktrees while a lane is open.

use std::rc::Rc;

use super::stash;
use super::worktree_paths::get_recovery_path;
use crate::Result;
use crate::git::Repo;
use crate::lane::context::LaneContext;
use crate::lane::scan::{WorktreeCache, WorktreeScan};
use crate::model::{CommitId, Lane, LaneLocation, RestoreAction, SwitchTarget, TreeId, Work};
use crate::store::LaneRecord;

/// How many of the latest branches, or of HEAD's latest reflog entries, are searched.
const MAX_SEARCH_COUNT: usize = 20;

pub(in crate::lane) enum LocationStatus {
    /// The work is on the recorded branch, in the recorded worktree.
    Unchanged,
    /// The work is checked out at this other location.
    Moved(LaneLocation, Rc<WorktreeScan>),
    NotCheckedOut(RestoreAction),
}

/// Finds the lane's work. `own_scan` is of the lane's recorded worktree, if that still exists.
pub(in crate::lane) fn locate_changes(
    lanes: &LaneContext,
    record: &LaneRecord,
    own_scan: Option<&Rc<WorktreeScan>>,
    cache: &WorktreeCache,
) -> Result<LocationStatus> {
    let lane = &record.lane;
    let Some(work) = &lane.work else {
        return Ok(LocationStatus::Unchanged);
    };
    if let Some(scan) = own_scan
        && let Some(status) = locate_in_own_worktree(record, work, scan)?
    {
        return Ok(status);
    }
    if lane.location.branch.is_some() {
        for worktree in lanes.repo.list_worktrees()? {
            let name = worktree.worktree_name();
            if let Some(scan) = cache.find_scan(&lanes.repo, name)?
                && scan.read_head()?.branch == lane.location.branch
            {
                let location = LaneLocation {
                    worktree: name.map(str::to_owned),
                    ..lane.location.clone()
                };
                return Ok(LocationStatus::Moved(location, scan));
            }
        }
    }
    get_restore_action(lanes, record, work, own_scan.map(|scan| &scan.repo))
        .map(LocationStatus::NotCheckedOut)
}

/// Returns `None` if the work is not in the worktree of `scan`.
fn locate_in_own_worktree(
    record: &LaneRecord,
    work: &Work,
    scan: &Rc<WorktreeScan>,
) -> Result<Option<LocationStatus>> {
    let recorded = &record.lane.location;
    let branch = &scan.read_head()?.branch;
    if *branch == recorded.branch {
        return Ok(Some(LocationStatus::Unchanged));
    }
    if has_lane_changes(record, work, scan)? {
        // A detached HEAD is usually a rebase or a bisection, so the recorded branch is retained.
        if branch.is_none() {
            return Ok(Some(LocationStatus::Unchanged));
        }
        let location = LaneLocation {
            branch: branch.clone(),
            ..recorded.clone()
        };
        return Ok(Some(LocationStatus::Moved(location, Rc::clone(scan))));
    }
    if !recorded
        .branch
        .as_deref()
        .is_some_and(|branch| scan.repo.is_rebasing_branch(branch))
    {
        return Ok(None);
    }
    // A conflict must be resolved first, and the observation of the tree reports it.
    if scan.take_snapshot(&work.excluded_paths)?.is_err() {
        return Ok(Some(LocationStatus::Unchanged));
    }
    let action = RestoreAction::ContinueRebase {
        directory: scan.repo.get_directory(),
    };
    Ok(Some(LocationStatus::NotCheckedOut(action)))
}

/// Returns how to check `work` out again. `worktree` is the lane's, if that still exists.
pub(in crate::lane) fn get_restore_action(
    lanes: &LaneContext,
    record: &LaneRecord,
    work: &Work,
    worktree: Option<&Repo>,
) -> Result<RestoreAction> {
    let lane = &record.lane;
    let branch_exists = find_lane_tip(&lanes.repo, lane)?.is_some();
    let last_commit = match worktree {
        Some(worktree) if !branch_exists => find_last_lane_commit(worktree, work)?,
        _ => None,
    };
    let start = last_commit.or_else(|| work.base.commit.clone());
    let target = match lane.location.branch.clone() {
        Some(branch) if branch_exists => SwitchTarget::Branch(branch),
        Some(branch) => SwitchTarget::NewBranch(branch, start),
        None => SwitchTarget::Detached(start),
    };
    if let Some(worktree) = worktree {
        let stash_index = stash::find_lane_entry(worktree, record)?;
        return Ok(RestoreAction::Switch {
            directory: worktree.get_directory(),
            target,
            stash_index,
        });
    }
    let root = get_recovery_path(&lanes.repo, lane)?;
    let path = root.to_string_lossy().into_owned();
    if root.join(".git").is_file() {
        // The directory still exists, so it or the repository has been moved.
        Ok(RestoreAction::RepairWorktree { path })
    } else if lane.location.worktree.is_some() {
        Ok(RestoreAction::Recover)
    } else {
        Ok(RestoreAction::AddWorktree { path, target })
    }
}

/// Whether the worktree of `scan` still has the lane's edits after a switch to another branch.
fn has_lane_changes(record: &LaneRecord, work: &Work, scan: &WorktreeScan) -> Result<bool> {
    let repo = &scan.repo;
    let head = scan.read_head()?;
    let Ok(snapshot) = scan.take_snapshot(&work.excluded_paths)? else {
        return Ok(false);
    };
    let change = repo.diff_trees(&work.base.tree, &snapshot.tree)?;
    if !work
        .turn_edits
        .paths()
        .any(|path| change.0.contains_key(path))
    {
        return Ok(false);
    }
    if work
        .turn_edits
        .0
        .iter()
        .all(|(path, delta)| change.results_in(path, delta.new.as_ref()))
    {
        return Ok(true);
    }
    // The versions that differ are manual edits, unless the lane's own versions stayed on its
    // branch or in the stash.
    let lane_tip = find_lane_tip(repo, &record.lane)?;
    for commit in work.base.commit.iter().chain(&lane_tip) {
        if !repo.is_reachable_from(commit, head.commit.as_ref())? {
            return Ok(false);
        }
    }
    Ok(stash::find_lane_entry(repo, record)?.is_none())
}

/// Returns the branch to which the lane's edits were committed since the last observation, if the
/// lane's current `tree` has none of them.
pub(in crate::lane) fn find_branch_with_changes(
    repo: &Repo,
    record: &LaneRecord,
    work: &Work,
    tree: &TreeId,
) -> Result<Option<String>> {
    let Some(base) = &work.base.commit else {
        return Ok(None);
    };
    if *tree == work.tree
        || work.turn_edits.is_empty()
        || repo
            .diff_trees(&work.base.tree, tree)?
            .paths()
            .any(|path| work.turn_edits.0.contains_key(path))
    {
        return Ok(None);
    }
    for tip in repo.list_inactive_branches(base, MAX_SEARCH_COUNT)? {
        if tip.branch.starts_with("twogate/") {
            continue;
        }
        let change = repo.diff_trees(&work.base.tree, &tip.tree)?;
        let is_manual_edit = tip
            .commit_time
            .is_some_and(|time| time >= record.get_last_write_time())
            && work
                .turn_edits
                .paths()
                .all(|path| change.0.contains_key(path));
        if work.is_copied_locally_by(&change) || is_manual_edit {
            return Ok(Some(tip.branch));
        }
    }
    Ok(None)
}

/// Returns the latest commit that was checked out in `repo` and has a version that a turn wrote.
fn find_last_lane_commit(repo: &Repo, work: &Work) -> Result<Option<CommitId>> {
    for commit in repo.list_recent_heads(MAX_SEARCH_COUNT)? {
        if let Some(tree) = repo.resolve_commit_tree(commit.as_str())?
            && work.has_written_any(&repo.diff_trees(&work.base.tree, &tree)?)
        {
            return Ok(Some(commit));
        }
    }
    Ok(None)
}

/// Returns the tip of the lane's branch, if it has one that exists.
pub(super) fn find_lane_tip(repo: &Repo, lane: &Lane) -> Result<Option<CommitId>> {
    lane.location
        .branch
        .as_deref()
        .map_or(Ok(None), |branch| repo.find_branch_tip(branch))
}
