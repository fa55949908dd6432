//! Tells the commits of an adopted lane from upstream's. Either kind may be on a remote.

use std::collections::BTreeSet;
use std::slice;

use crate::Result;
use crate::git::{RemoteCommits, Repo, strip_origin};
use crate::model::{Change, CommitId, Lane, RepoPath, find_unapproved_paths};

/// Returns the paths at which `onto` has unapproved content from a commit that `lane` adopted, or
/// that was created on its branch later.
pub(super) fn find_adopted_paths(
    repo: &Repo,
    lane: &Lane,
    onto: &CommitId,
    from_base: &Change,
) -> Result<BTreeSet<RepoPath>> {
    let Some(work) = &lane.work else {
        return Ok(BTreeSet::new());
    };
    let Some(adoption) = &work.adoption else {
        return Ok(BTreeSet::new());
    };
    let base = &work.base.commit;
    let created_ids = match &lane.location.branch {
        Some(branch) => repo.list_commits_created_on(branch, onto, base.as_ref())?,
        None => Vec::new(),
    };
    let mut own_paths = BTreeSet::new();
    for commit in repo.list_commits(
        slice::from_ref(onto),
        base.as_slice(),
        RemoteCommits::Include,
    )? {
        if adoption.commits.contains(&commit.id) || created_ids.contains(&commit.id) {
            own_paths.extend(commit.change.0.into_keys());
        }
    }
    let approval = work.approval.as_ref().or(work.pending_approval.as_ref());
    let approved = approval.map_or_default(|approval| approval.change.clone());
    let unapproved_paths = find_unapproved_paths(from_base, from_base, &approved);
    Ok(unapproved_paths
        .into_iter()
        .filter(|path| own_paths.contains(path))
        .collect())
}

/// Whether everything that `commit` changes beyond the `approved` change came from the
/// default branch. `from_base` is the change from the base of `lane` to `commit`.
pub(super) fn has_only_upstream_additions(
    repo: &Repo,
    lane: &Lane,
    commit: &CommitId,
    from_base: &Change,
    approved: &Change,
) -> Result<bool> {
    let Some(work) = &lane.work else {
        return Ok(true);
    };
    let mut additions = from_base.clone();
    additions.0.retain(|path, _| !approved.0.contains_key(path));
    if additions.is_empty() {
        return Ok(true);
    }
    if work.has_written_any(&additions) {
        return Ok(false);
    }
    let default_branch = repo.find_default_branch()?;
    for name in default_branch
        .iter()
        .flat_map(|name| [name, strip_origin(name)])
    {
        if lane.location.branch.as_deref() != Some(name)
            && let Some((target, _)) = repo.resolve_commit(name)?
            && let Some(fork_point) = repo.find_merge_base(commit, &target)?
            && let Some(tree) = repo.resolve_commit_tree(fork_point.as_str())?
        {
            let upstream_change = repo.diff_trees(&work.base.tree, &tree)?;
            additions
                .0
                .retain(|path, delta| !upstream_change.results_in(path, delta.new.as_ref()));
        }
    }
    Ok(additions.is_empty())
}
