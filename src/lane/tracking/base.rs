//! Which commits may become a lane's base. Content in the base is not part of the lane's diff.

use std::collections::BTreeSet;
use std::slice;

use super::adopted::find_adopted_paths;
use super::attribution::Attribution;
use super::publication::compute_introduced_change;
use crate::Result;
use crate::git::{RemoteCommits, Repo, strip_origin};
use crate::model::{CommitId, FileVersion, Lane, RepoPath, TreeId, Work};

/// Returns the tips of the branches that the work of `lane` is meant for, most specific first.
pub(in crate::lane) fn list_target_commits(repo: &Repo, lane: &Lane) -> Result<Vec<CommitId>> {
    let lane_branch = lane.location.branch.as_deref();
    let source_branch = lane
        .managed_worktree
        .as_ref()
        .and_then(|managed| managed.source_branch.as_deref());
    let mut upstream = lane_branch.map(|branch| format!("{branch}@{{upstream}}"));
    if is_own_pushed_branch(repo, lane)? {
        upstream = None;
    }
    let default_branch = repo.find_default_branch()?;
    let default_branch = default_branch.as_deref();
    // The local branch may be ahead of the remote's, after another lane has landed on it.
    let local_default_branch = default_branch
        .map(strip_origin)
        .filter(|name| Some(*name) != default_branch);
    let names = [
        source_branch,
        upstream.as_deref(),
        default_branch,
        local_default_branch,
    ];
    let mut commits = Vec::new();
    for name in names.into_iter().flatten() {
        if lane_branch != Some(name.strip_prefix("refs/heads/").unwrap_or(name)) {
            commits.extend(repo.resolve_commit(name)?.map(|(commit, _)| commit));
        }
    }
    Ok(commits)
}

/// Whether `lane` adopted a branch whose upstream is its own pushed copy, and so no target.
fn is_own_pushed_branch(repo: &Repo, lane: &Lane) -> Result<bool> {
    let is_adopted = lane
        .work
        .as_ref()
        .is_some_and(|work| work.adoption.is_some());
    match &lane.location.branch {
        Some(branch) if is_adopted => repo.has_same_name_upstream(branch),
        _ => Ok(false),
    }
}

/// Returns the commit that is being merged if it could be the base, or else [`find_newer_base`].
pub(in crate::lane) fn find_newer_or_merging_base(
    repo: &Repo,
    lane: &Lane,
    head: Option<&CommitId>,
    tree: &TreeId,
) -> Result<Option<CommitId>> {
    if let Some(base) = lane
        .work
        .as_ref()
        .and_then(|work| work.base.commit.as_ref())
        && repo.is_merging()
        && let Some((merge_head, _)) = repo.resolve_commit("MERGE_HEAD")?
        && repo.is_ancestor(base, &merge_head)?
        && find_unapproved_lane_paths(repo, lane, &merge_head, tree)?.is_empty()
    {
        return Ok(Some(merge_head));
    }
    head.map_or(Ok(None), |head| find_newer_base(repo, lane, head, tree))
}

/// Returns the newest commit in `head` that came from another branch and could be the base, as
/// after a pull, or else the later commit that reapplies the base to it. `tree` is the lane's
/// current tree.
pub(in crate::lane) fn find_newer_base(
    repo: &Repo,
    lane: &Lane,
    head: &CommitId,
    tree: &TreeId,
) -> Result<Option<CommitId>> {
    let Some(work) = &lane.work else {
        return Ok(None);
    };
    let base = work.base.commit.as_ref();
    let mut candidates = repo.list_boundary_commits(head, base, lane.location.branch.as_deref())?;
    candidates.retain(|candidate| Some(candidate) != base);
    if candidates.is_empty() {
        return Ok(None);
    }
    // A pushed or copied work-in-progress commit hides a pull that precedes it.
    for target in list_target_commits(repo, lane)? {
        candidates.extend(repo.find_merge_base(head, &target)?);
    }
    let mut newest = None;
    for candidate in candidates {
        let is_older = repo.is_reachable_from(&candidate, base)?
            || repo.is_reachable_from(&candidate, newest.as_ref())?;
        if !is_older && find_unapproved_lane_paths(repo, lane, &candidate, tree)?.is_empty() {
            newest = Some(candidate);
        }
    }
    if let Some(upstream) = &newest
        && let Some(commit) = find_reapplied_base(repo, work, upstream, head)?
        && find_unapproved_lane_paths(repo, lane, &commit, tree)?.is_empty()
    {
        return Ok(Some(commit));
    }
    Ok(newest)
}

/// Returns the first commit in `head` that adds to `upstream` exactly the base's own change, as
/// after `git rebase` of a branch that already had commits at the lane's first write.
fn find_reapplied_base(
    repo: &Repo,
    work: &Work,
    upstream: &CommitId,
    head: &CommitId,
) -> Result<Option<CommitId>> {
    let Some(base) = &work.base.commit else {
        return Ok(None);
    };
    let fork_point = repo.find_merge_base(base, upstream)?;
    if let Some(fork_point) = fork_point
        && fork_point != *base
        && let Some(fork_tree) = repo.resolve_commit_tree(fork_point.as_str())?
        && let Some(upstream_tree) = repo.resolve_commit_tree(upstream.as_str())?
    {
        let base_change = repo.diff_trees(&fork_tree, &work.base.tree)?;
        let excluded = [upstream.clone(), base.clone()];
        for commit in repo.list_commits(slice::from_ref(head), &excluded, RemoteCommits::Include)? {
            if repo.diff_trees(&upstream_tree, &commit.tree)? == base_change
                && repo.is_ancestor(upstream, &commit.id)?
            {
                return Ok(Some(commit.id));
            }
        }
    }
    Ok(None)
}

/// Returns the paths at which `onto` contains unapproved work of `lane`, whose current tree is
/// `tree`.
pub(in crate::lane) fn find_unapproved_lane_paths(
    repo: &Repo,
    lane: &Lane,
    onto: &CommitId,
    tree: &TreeId,
) -> Result<Vec<RepoPath>> {
    let Some(work) = &lane.work else {
        return Ok(Vec::new());
    };
    let Some(onto_tree) = repo.resolve_commit_tree(onto.as_str())? else {
        return Ok(Vec::new());
    };
    let approval = work.approval.as_ref().or(work.pending_approval.as_ref());
    let is_approved = |path: &RepoPath, version: Option<&FileVersion>| {
        approval.is_some_and(|approval| approval.change.results_in(path, version))
    };
    let from_base = repo.diff_trees(&work.base.tree, &onto_tree)?;
    let adopted_paths = find_adopted_paths(repo, lane, onto, &from_base)?;
    let mut paths = BTreeSet::new();
    for (path, delta) in &from_base.0 {
        if work.has_written(path, delta.new.as_ref()) && !is_approved(path, delta.new.as_ref()) {
            paths.insert(path.clone());
        }
    }
    let attribution = Attribution::new(repo, lane, work);
    if !paths.is_empty() {
        paths = &paths - &list_independent_paths(repo, work, &attribution, onto)?;
    }
    paths.extend(adopted_paths);

    // A manual edit on top of a turn's creates a version that no turn wrote. Such a commit is still
    // the lane's if only the lane's branch contains it, or if the file would leave the diff.
    let base = work.base.commit.as_ref();
    let branch = lane.location.branch.as_deref();
    let mut trusted_commits = list_target_commits(repo, lane)?;
    trusted_commits.extend(base.cloned());
    let exclusive_commits = repo.list_exclusive_commits(onto, base, branch)?;
    let remaining_change = repo.diff_trees(&onto_tree, tree)?;
    // An adopted branch is commonly rebased and pushed before it is approved.
    let remote_commits = match work.adoption {
        Some(_) => RemoteCommits::Include,
        None => RemoteCommits::Exclude,
    };
    let mut commits = repo.list_commits(slice::from_ref(onto), &trusted_commits, remote_commits)?;
    let mut created_ids = Vec::new();
    if let Some(branch) = branch {
        // A commit that was created on the lane's branch is still the lane's after a push.
        created_ids = repo.list_commits_created_on(branch, onto, base)?;
        let reachable = repo.list_commits(
            &created_ids,
            work.base.commit.as_slice(),
            RemoteCommits::Include,
        )?;
        commits.extend(
            reachable
                .into_iter()
                .filter(|commit| created_ids.contains(&commit.id)),
        );
    }
    // `git rebase` recreates the base's own commits on the branch. Their edits predate the lane.
    let mut rewritten_commits = Vec::new();
    if !commits.is_empty() {
        rewritten_commits = repo.list_commits(
            work.base.commit.as_slice(),
            slice::from_ref(onto),
            RemoteCommits::Include,
        )?;
    }
    for commit in &commits {
        let mut introduced = compute_introduced_change(repo, commit)?;
        introduced.0.retain(|path, delta| {
            let is_reapplied = rewritten_commits
                .iter()
                .any(|rewritten| rewritten.change.0.get(path) == Some(&*delta));
            !is_reapplied || from_base.0.contains_key(path)
        });
        let is_exclusive = exclusive_commits.contains(&commit.id);
        if !introduced
            .paths()
            .any(|path| work.written_versions.contains_key(path))
        {
            continue;
        }
        let is_lane_commit = is_exclusive
            || (work.adoption.is_some() && repo.is_on_remote(&commit.id)?)
            || created_ids.contains(&commit.id)
            || attribution.is_copy(&commit.id, &introduced)?;
        for (path, delta) in introduced.0 {
            let version = delta.new.as_ref();
            let is_lane_edit = if work.has_written(&path, version) {
                is_lane_commit
            } else {
                work.written_versions.contains_key(&path)
                    && (is_exclusive || !remaining_change.0.contains_key(&path))
            };
            if is_lane_edit
                && !is_approved(&path, version)
                && !attribution.is_approved_elsewhere(&path, version)?
            {
                paths.insert(path);
            }
        }
    }
    Ok(paths.into_iter().collect())
}

/// Returns the paths at which commits in `onto` introduced a version that a turn also wrote, and
/// none of those commits copies the lane's work.
fn list_independent_paths(
    repo: &Repo,
    work: &Work,
    attribution: &Attribution,
    onto: &CommitId,
) -> Result<BTreeSet<RepoPath>> {
    let mut independent_paths = BTreeSet::new();
    let mut copied_paths = BTreeSet::new();
    let base = work.base.commit.as_slice();
    for commit in repo.list_commits(slice::from_ref(onto), base, RemoteCommits::Include)? {
        if !work.has_written_any(&commit.change) {
            continue;
        }
        let introduced = compute_introduced_change(repo, &commit)?;
        let is_copy = attribution.is_copy(&commit.id, &introduced)?;
        for (path, delta) in introduced.0 {
            let version = delta.new.as_ref();
            if !work.has_written(&path, version) {
                continue;
            }
            if is_copy && !attribution.is_approved_elsewhere(&path, version)? {
                copied_paths.insert(path);
            } else {
                independent_paths.insert(path);
            }
        }
    }
    Ok(&independent_paths - &copied_paths)
}
