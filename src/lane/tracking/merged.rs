//! Whether a lane's commits have reached their target branch, by any kind of merge.

use std::collections::HashSet;
use std::slice;

use crate::Result;
use crate::git::{RemoteCommits, Repo, strip_origin};
use crate::lane::options::DEFAULT_QUEUE_BRANCH;
use crate::model::{CommitId, ManagedWorktree};

/// Returns the tip of the branch that `managed` was created from, and then that of its upstream.
pub(in crate::lane) fn list_source_tips(
    repo: &Repo,
    managed: &ManagedWorktree,
) -> Result<Vec<CommitId>> {
    match &managed.source_branch {
        Some(source) if *source != managed.branch => resolve_commits(
            repo,
            &[
                &format!("refs/heads/{source}"),
                &format!("{source}@{{upstream}}"),
            ],
        ),
        _ => Ok(Vec::new()),
    }
}

/// Returns the local and remote tips of the default branch, except that of `excluded_branch`.
fn list_default_tips(repo: &Repo, excluded_branch: &str) -> Result<Vec<CommitId>> {
    let default_branch = repo.find_default_branch()?;
    let mut default_names = default_branch
        .as_deref()
        .map_or_default(|name| vec![strip_origin(name), name]);
    default_names.dedup();
    default_names.retain(|name| *name != excluded_branch);
    resolve_commits(repo, &default_names)
}

/// Returns the first of the source and default branches' tips that contains the change of `tip`.
pub(in crate::lane) fn find_containing_commit(
    repo: &Repo,
    managed: &ManagedWorktree,
    tip: &CommitId,
) -> Result<Option<CommitId>> {
    let mut targets = list_source_tips(repo, managed)?;
    targets.extend(list_default_tips(repo, &managed.branch)?);
    for target in targets {
        if contains_change(repo, &target, tip)? {
            return Ok(Some(target));
        }
    }
    Ok(None)
}

/// Whether nothing on the branch of `managed` is left to merge: the branch is deleted, a branch
/// that is no lane's contains it, or its target has the same change.
pub(in crate::lane) fn is_merged(repo: &Repo, managed: &ManagedWorktree) -> Result<bool> {
    let Some(tip) = repo.find_branch_tip(&managed.branch)? else {
        return Ok(true);
    };
    let ref_names = repo.list_containing_branches(&tip)?;
    let mut branches = ref_names.iter().map(|name| strip_ref_prefix(name));
    Ok(!branches.all(is_lane_branch) || find_containing_commit(repo, managed, &tip)?.is_some())
}

/// Whether `commit` is on the queue's default branch, and the user has not merged it from there.
/// A squash of that branch into the default or the current branch counts as a merge.
pub(in crate::lane) fn is_only_on_queue_branch(repo: &Repo, commit: &CommitId) -> Result<bool> {
    let is_user_branch = |branch: &str| branch != DEFAULT_QUEUE_BRANCH && !is_lane_branch(branch);
    let Some(queue_tip) = repo.find_branch_tip(DEFAULT_QUEUE_BRANCH)? else {
        return Ok(false);
    };
    // Git may have collected a commit that no branch contains.
    if repo.resolve_commit(commit.as_str())?.is_none() {
        return Ok(false);
    }
    let ref_names = repo.list_containing_branches(commit)?;
    let mut branches = ref_names.iter().map(|name| strip_ref_prefix(name));
    if !ref_names.contains(&format!("refs/heads/{DEFAULT_QUEUE_BRANCH}"))
        || branches.any(is_user_branch)
    {
        return Ok(false);
    }
    let mut targets = HashSet::<_>::from_iter(list_default_tips(repo, DEFAULT_QUEUE_BRANCH)?);
    let head = repo.read_head()?;
    if head.branch.as_deref().is_some_and(is_user_branch) {
        targets.extend(head.commit);
    }
    for target in targets {
        // An ancestor contains no squash, and this test is cheaper.
        if !repo.is_ancestor(&target, &queue_tip)? && contains_change(repo, &target, &queue_tip)? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Returns `BRANCH` for `refs/heads/BRANCH`, and for its pushed copy `refs/remotes/REMOTE/BRANCH`.
fn strip_ref_prefix(ref_name: &str) -> &str {
    let branch = match ref_name.strip_prefix("refs/remotes/") {
        Some(remote_name) => remote_name.split_once('/').map(|(_, branch)| branch),
        None => ref_name.strip_prefix("refs/heads/"),
    };
    branch.unwrap_or(ref_name)
}

fn is_lane_branch(branch: &str) -> bool {
    branch.starts_with("twogate/")
}

/// Returns the commits of those `revisions` that exist.
fn resolve_commits(repo: &Repo, revisions: &[&str]) -> Result<Vec<CommitId>> {
    let mut commits = Vec::new();
    for revision in revisions {
        commits.extend(repo.resolve_commit(revision)?.map(|(commit, _)| commit));
    }
    Ok(commits)
}

/// Whether `target` contains `tip`, or its history contains the same change, as after a squash.
pub(in crate::lane) fn contains_change(
    repo: &Repo,
    target: &CommitId,
    tip: &CommitId,
) -> Result<bool> {
    let Some(target_tree) = repo.resolve_commit_tree(target.as_str())? else {
        return Ok(false);
    };
    let Some(tip_tree) = repo.resolve_commit_tree(tip.as_str())? else {
        return Ok(false);
    };
    let Some(merge_base) = repo.find_merge_base(tip, target)? else {
        return Ok(false);
    };
    let merge_base_tree = repo
        .resolve_commit_tree(merge_base.as_str())?
        .unwrap_or_else(|| repo.empty_tree());
    let change = repo.diff_trees(&merge_base_tree, &tip_tree)?;
    if change.is_empty() {
        return Ok(merge_base == *tip);
    }
    let target_commits = repo.list_commits(
        slice::from_ref(target),
        &[merge_base],
        RemoteCommits::Include,
    )?;
    let target_versions: HashSet<_> = target_commits
        .iter()
        .flat_map(|commit| &commit.change.0)
        .map(|(path, delta)| (path, &delta.new))
        .collect();
    if change
        .0
        .iter()
        .all(|(path, delta)| target_versions.contains(&(path, &delta.new)))
    {
        return Ok(true);
    }
    // If both sides edited a file, the squash has neither version, and a second merge is a no-op.
    repo.is_merge_result(target, tip, &target_tree)
}
