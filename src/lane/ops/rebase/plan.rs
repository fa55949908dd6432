//! Plans a rebase. Every refusal occurs here, before anything changes.

use std::collections::{BTreeSet, HashSet};
use std::os::unix::fs::MetadataExt;

use itertools::Itertools;

use crate::git::{ConflictedMerge, GITLINK_MODE, MergeResult, Repo};
use crate::hint::quote_for_shell;
use crate::lane::context::LaneContext;
use crate::lane::observe::LaneView;
use crate::lane::tracking::base::{find_unapproved_lane_paths, list_target_commits};
use crate::lane::tracking::merged::{contains_change, list_source_tips};
use crate::model::{
    Base, Change, CloseReason, CommitId, LaneCommand, Rebase, RefusalReason, RepoPath, TreeId,
    TreeState, Work, find_missing_paths, format_path_list,
};
use crate::{Error, Result};

/// An open or landed lane, and the content of its worktree.
pub(super) struct RebaseInput<'a> {
    pub view: &'a LaneView,
    pub work: &'a Work,
    pub state: TreeState,
    /// The untracked files that exist and are not in `state.tree`.
    pub excluded_paths: BTreeSet<RepoPath>,
}

pub(super) struct RebasePlan {
    pub rebase: Rebase,
    /// Present if `rebase.new_tree` has conflicts.
    pub conflicts: Option<PlannedConflicts>,
    /// Whether the branch and the files move too, because HEAD lacks the new base.
    pub moves_head: bool,
}

pub(super) struct PlannedConflicts {
    pub merge: ConflictedMerge,
    /// The commands that merge by hand.
    pub manual_hint: String,
}

/// Returns `None` if there is nothing to do.
pub(super) fn plan_rebase(
    lanes: &LaneContext,
    input: &RebaseInput,
    onto: Option<&str>,
) -> Result<Option<RebasePlan>> {
    let lane = input.view.lane();
    let repo = &input.view.repo;
    let head = input.view.scan.read_head()?;
    let old_tree = &input.state.tree;
    let merge_head = repo.resolve_commit("MERGE_HEAD")?.map(|(commit, _)| commit);
    let Some(revision) = select_revision(input, onto, merge_head.as_ref())? else {
        return Ok(None);
    };
    let (commit, tree) = lanes.repo.resolve_commit(&revision)?.ok_or_else(|| {
        Error::input(
            format!("{revision:?} is not a commit"),
            "name a branch, or fetch it first: `git fetch`",
        )
    })?;
    if input.work.base.commit.as_ref() == Some(&commit) {
        return Ok(None);
    }
    let moves_head = !repo.is_reachable_from(&commit, head.commit.as_ref())?;
    if let Some(CloseReason::Landed(landed_commit)) = &lane.close_reason
        && let Some(approval) = &input.work.approval
    {
        let remaining_change = repo.diff_trees(&tree, old_tree)?;
        let has_approved_paths = remaining_change
            .paths()
            .any(|path| approval.change.0.contains_key(path));
        // Commits after the landed one are not the lane's, so they must stay on the branch.
        let drops_later_commits = moves_head && head.tree != approval.diff.tree;
        if !has_approved_paths
            || drops_later_commits
            || contains_change(repo, &commit, landed_commit)?
        {
            return Ok(None);
        }
    }
    let unapproved_paths = find_unapproved_lane_paths(repo, lane, &commit, old_tree)?;
    if !unapproved_paths.is_empty() {
        return Ok(lane.refuse(RefusalReason::BaseContainsUnapprovedChanges(
            commit,
            unapproved_paths,
        ))?);
    }
    let mut new_tree = old_tree.clone();
    let mut conflicts = None;
    if moves_head {
        let fork_point = find_fork_point(input, &commit)?;
        if merge_head.as_ref() != Some(&commit) {
            match repo.merge_trees(&fork_point.tree, old_tree, &tree)? {
                MergeResult::Merged(merged_tree) => new_tree = merged_tree,
                MergeResult::Conflicted(merge) => {
                    new_tree = merge.tree.clone();
                    let manual_hint = build_manual_merge_hint(input, &fork_point, &commit, true)?;
                    conflicts = Some(PlannedConflicts { merge, manual_hint });
                }
            }
        }
    }
    if new_tree == tree && lane.is_open() && conflicts.is_none() {
        ensure_not_merged(input, &commit, &tree)?;
    }
    let collisions = find_untracked_collisions(repo, &repo.diff_trees(old_tree, &new_tree)?)?;
    if !collisions.is_empty() {
        return Err(Error::input(
            format!(
                "{commit:.12} would overwrite files that git does not track: {}",
                format_path_list(&collisions)
            ),
            format!(
                "move them, then run `{}` again",
                LaneCommand::Rebase.format(&lane.name)
            ),
        ));
    }
    let onto = Base {
        commit: Some(commit),
        tree,
    };
    Ok(Some(RebasePlan {
        rebase: Rebase {
            onto,
            old_tree: old_tree.clone(),
            new_tree,
        },
        conflicts,
        moves_head,
    }))
}

/// Returns `onto`, or else the commit that is being merged or was pulled, or else the target's tip.
fn select_revision(
    input: &RebaseInput,
    onto: Option<&str>,
    merge_head: Option<&CommitId>,
) -> Result<Option<String>> {
    if let Some(onto) = onto {
        return Ok(Some(onto.to_owned()));
    }
    if let Some(commit) = merge_head.or(input.state.newer_base.as_ref()) {
        return Ok(Some(commit.to_string()));
    }
    Ok(find_newest_target(input)?.map(|commit| commit.to_string()))
}

/// Returns the tip of the lane's target branch, if the base does not contain it.
fn find_newest_target(input: &RebaseInput) -> Result<Option<CommitId>> {
    let lane = input.view.lane();
    let repo = &input.view.repo;
    let base = input.work.base.commit.as_ref();
    let source_tips = match &lane.managed_worktree {
        Some(managed) => list_source_tips(repo, managed)?,
        None => Vec::new(),
    };
    let Some((mut newest, remote_tips)) = source_tips.split_first() else {
        for target in list_target_commits(repo, lane)? {
            if !repo.is_reachable_from(&target, base)? {
                return Ok(Some(target));
            }
        }
        return Ok(None);
    };
    // A remote that has diverged must be merged into the local branch, and not into the lane.
    for remote_tip in remote_tips {
        if repo.is_ancestor(newest, remote_tip)? {
            newest = remote_tip;
        }
    }
    Ok((!repo.is_reachable_from(newest, base)?).then(|| newest.clone()))
}

/// Refuses if `onto_tree`, the tree of `onto`, contains all of the approved change.
fn ensure_not_merged(input: &RebaseInput, onto: &CommitId, onto_tree: &TreeId) -> Result<()> {
    let Some(approval) = &input.work.approval else {
        return Ok(());
    };
    let from_base = input
        .view
        .repo
        .diff_trees(&input.work.base.tree, onto_tree)?;
    if !find_missing_paths(&from_base, &approval.change).is_empty() {
        return Ok(());
    }
    let name = input.view.name();
    Err(Error::input(
        format!("{onto:.12} already contains the approved change of `{name}`"),
        format!(
            "close the lane there: `{} --at {onto:.12}`",
            LaneCommand::Release.format(name)
        ),
    ))
}

/// Returns the files outside the lane's tree that are at, above or below a path that `incoming`
/// adds. Git would silently overwrite those that it ignores.
pub(in crate::lane) fn find_untracked_collisions(
    repo: &Repo,
    incoming: &Change,
) -> Result<Vec<RepoPath>> {
    let read_metadata = |path: &RepoPath| repo.to_absolute_path(path).symlink_metadata().ok();
    let mut collisions = Vec::new();
    for (path, delta) in incoming.0.iter().filter(|(_, delta)| delta.old.is_none()) {
        let mut prefixes = path.ancestors().chain([path.as_bytes()]).map(RepoPath::new);
        if let Some(file) =
            prefixes.find(|prefix| read_metadata(prefix).is_some_and(|metadata| !metadata.is_dir()))
        {
            collisions.push(file);
        } else if read_metadata(path).is_some()
            && delta
                .new
                .as_ref()
                .is_some_and(|new| new.mode != GITLINK_MODE)
        {
            collisions.extend(repo.list_untracked_in(path)?);
        }
    }
    // On a case-insensitive file system, an added name can resolve to a file that `incoming`
    // deletes.
    let deletions = incoming.0.iter().filter(|(_, delta)| delta.new.is_none());
    let deleted_inodes: HashSet<_> = deletions
        .filter_map(|(path, _)| Some(read_metadata(path)?.ino()))
        .collect();
    collisions.retain(|path| {
        read_metadata(path).is_some_and(|metadata| !deleted_inodes.contains(&metadata.ino()))
    });
    collisions.dedup();
    Ok(collisions)
}

/// Returns the commit that the lane's change is relative to. Refuses an `onto` that lacks the
/// changes of older commits.
fn find_fork_point(input: &RebaseInput, onto: &CommitId) -> Result<Base> {
    let lane = input.view.lane();
    let repo = &input.view.repo;
    let base = &input.work.base;
    let Some(oldest) = input.state.newer_base.as_ref().or(base.commit.as_ref()) else {
        return Ok(base.clone());
    };
    let resolve_base = |commit: &CommitId| -> Result<Base> {
        Ok(match repo.resolve_commit(commit.as_str())? {
            Some((commit, tree)) => Base {
                commit: Some(commit),
                tree,
            },
            None => base.clone(),
        })
    };
    if repo.is_ancestor(oldest, onto)? {
        if let Some(head) = &input.view.scan.read_head()?.commit
            && let Some(merge_base) = repo.find_merge_base(head, onto)?
            && repo.is_ancestor(oldest, &merge_base)?
        {
            return resolve_base(&merge_base);
        }
        return resolve_base(oldest);
    }
    // The commits that the source branch itself dropped, by an amend or `pull --rebase`, are
    // obsolete.
    if let Some(source_branch) = lane
        .managed_worktree
        .as_ref()
        .and_then(|managed| managed.source_branch.as_ref())
        && repo
            .resolve_commit(source_branch)?
            .is_some_and(|(tip, _)| tip == *onto)
        && repo.is_fork_point(source_branch, oldest)?
    {
        return resolve_base(oldest);
    }
    // The branch that the lane builds on was merged by a squash or a rebase.
    if contains_change(repo, onto, oldest)? {
        return resolve_base(oldest);
    }
    Err(Error::input(
        format!(
            "{onto:.12} does not contain {oldest:.12}, which `{}` builds on",
            lane.name
        ),
        build_manual_merge_hint(input, &resolve_base(oldest)?, onto, false)?,
    ))
}

/// Returns the commands that merge `onto` into the lane's worktree, with a marker at each conflict.
/// They commit none of the lane's work, so the guard allows them.
fn build_manual_merge_hint(
    input: &RebaseInput,
    fork_point: &Base,
    onto: &CommitId,
    has_conflicts: bool,
) -> Result<String> {
    let view = input.view;
    let head = view.scan.read_head()?;
    let mut subcommands = Vec::new();
    if let Some(commit) = &fork_point.commit
        && head.commit != fork_point.commit
    {
        subcommands.push(format!("reset --soft {commit:.12}"));
    }
    // A stash merges only tracked files.
    let new_files = &view.scan.get_scan()?.list_untracked() - &input.excluded_paths;
    if !new_files.is_empty() {
        subcommands.push(if input.excluded_paths.is_empty() {
            "add -A".to_owned()
        } else {
            format!(
                "--literal-pathspecs add -- {}",
                new_files.iter().map(RepoPath::quote_for_shell).join(" ")
            )
        });
    }
    // All worktrees share the stash, so no later command may drop an entry by its index.
    subcommands.push(format!("merge --ff --no-edit --autostash {onto:.12}"));
    let git = view.repo.get_directory().format_git_command();
    let merge = subcommands
        .iter()
        .map(|subcommand| format!("{git} {subcommand}"))
        .join(" && ");
    let branch = quote_for_shell(head.branch.as_deref().unwrap_or("HEAD"));
    let rebase = format!(
        "{} --onto {branch}",
        LaneCommand::Rebase.format(view.name())
    );
    Ok(if has_conflicts {
        format!("run `{merge}`, edit the marked files, then `{git} add -u` and `{rebase}`")
    } else {
        format!("merge it with `{merge}`, then `{rebase}`")
    })
}
