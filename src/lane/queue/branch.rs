//! The branch on which a queue lands its lanes.

use crate::hint::quote_for_shell;
use crate::lane::context::LaneContext;
use crate::lane::options::QueueOptions;
use crate::lane::tracking::merged::contains_change;
use crate::model::{CloseReason, CommitId, Lane};
use crate::{Error, Result};

/// Refuses a `branch` that cannot be a local branch beside those of the lanes.
pub(super) fn check_branch_name(lanes: &LaneContext, branch: &str) -> Result<()> {
    let cause = if branch == "twogate" || branch.starts_with("twogate/") {
        "the branches of lanes use that name"
    } else if !lanes.repo.is_valid_branch_name(branch)? {
        "git does not accept it as a branch name"
    } else if lanes.repo.find_branch_tip(branch)?.is_none()
        && lanes.repo.resolve_commit(branch)?.is_some()
    {
        "it is not a local branch"
    } else {
        return Ok(());
    };
    Err(Error::input(
        format!("the queue cannot land on {branch:?}: {cause}"),
        "give `--into` a local branch, or a new name",
    ))
}

/// Creates the branch at HEAD. An existing default branch is fast-forwarded to HEAD if possible, so
/// that a later queue does not build on an outdated commit.
pub(super) fn prepare_branch(lanes: &LaneContext, queue_options: &QueueOptions) -> Result<()> {
    let repo = &lanes.repo;
    let branch = queue_options.get_branch();
    let Some(head) = repo.read_head()?.commit else {
        return Ok(());
    };
    let Some(tip) = repo.find_branch_tip(branch)? else {
        let result = repo.update_branch(branch, None, &head);
        // Another queue may have created it first.
        if repo.find_branch_tip(branch)?.is_none() {
            return result;
        }
        lanes.note(format!("created the branch {branch} from HEAD"));
        return Ok(());
    };
    if queue_options.into.is_some() || repo.is_ancestor(&head, &tip)? {
        return Ok(());
    }
    let has_moved = repo.is_ancestor(&tip, &head)?
        && repo.find_branch_worktree(branch)?.is_none()
        && repo.update_branch(branch, Some(&tip), &head).is_ok();
    if !has_moved {
        lanes.warn(format!(
            "HEAD has commits that {branch} lacks, and the lanes start without them; `--into NEW` \
             starts a branch from HEAD"
        ));
    }
    Ok(())
}

/// Returns the command that merges `branch`, unless HEAD contains it.
pub(super) fn format_merge_command(lanes: &LaneContext, branch: &str) -> Result<Option<String>> {
    let repo = &lanes.repo;
    let head = repo.read_head()?.commit;
    match repo.find_branch_tip(branch)? {
        Some(tip) if !repo.is_reachable_from(&tip, head.as_ref())? => {
            Ok(Some(format!("git merge {}", quote_for_shell(branch))))
        }
        _ => Ok(None),
    }
}

/// Returns the commit at which `lane` landed, if `branch` contains its change. HEAD represents a
/// branch that does not exist yet.
pub(super) fn find_landed_commit(
    lanes: &LaneContext,
    lane: &Lane,
    branch: &str,
) -> Result<Option<CommitId>> {
    let Some(CloseReason::Landed(commit)) = &lane.close_reason else {
        return Ok(None);
    };
    let tip = match lanes.repo.find_branch_tip(branch)? {
        Some(tip) => Some(tip),
        None => lanes.repo.read_head()?.commit,
    };
    match tip {
        Some(tip) if contains_change(&lanes.repo, &tip, commit)? => Ok(Some(commit.clone())),
        _ => Ok(None),
    }
}
