//! Decides whether a rebase that has conflicts stops, or merges them for the writer to resolve.

use itertools::Itertools;

use super::plan::PlannedConflicts;
use crate::lane::conflicts::{classify_conflicts, strip_label};
use crate::lane::observe::LaneView;
use crate::model::{Base, LaneCommand, MergedConflicts, RepoPath, format_path_list};
use crate::{Error, Result};

/// What a rebase does with conflicts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::lane) enum ConflictPolicy {
    Stop,
    /// Writes them to the worktree, if the writer can resolve all of them.
    Merge,
}

/// A rebase that changed nothing, because of conflicts at `paths`.
pub(in crate::lane) struct StoppedRebase {
    pub paths: Vec<RepoPath>,
    /// The refusal, for a caller that cannot continue.
    pub error: Error,
}

/// `revision` is the caller's name for `onto`, unless that is the default.
pub(super) fn apply_policy(
    view: &LaneView,
    planned: &PlannedConflicts,
    onto: &Base,
    revision: Option<&str>,
    policy: ConflictPolicy,
) -> Result<Result<MergedConflicts, StoppedRebase>> {
    let PlannedConflicts { merge, manual_hint } = planned;
    let (conflicts, unmergeable_paths) = classify_conflicts(&view.repo, merge, &onto.tree)?;
    if policy == ConflictPolicy::Merge && unmergeable_paths.is_empty() {
        // No marker is written unless a turn can follow.
        view.lane().get_approved_plan(&view.observation)?;
        return Ok(Ok(conflicts));
    }
    let name = view.name();
    let commit = onto.commit.as_ref().expect("a new base is a commit");
    let paths: Vec<_> = merge
        .paths
        .keys()
        .map(|path| strip_label(path, &merge.labels).unwrap_or_else(|| path.clone()))
        .unique()
        .collect();
    let mut cause = format!(
        "`{name}` conflicts with {commit:.12} in {}",
        format_path_list(&paths)
    );
    let mut resolve = format!("{} --resolve", LaneCommand::Rebase.format(name));
    if revision.is_some() {
        resolve = format!("{resolve} --onto {commit:.12}");
    }
    let hint = if unmergeable_paths.is_empty() {
        format!("let the writer resolve it with `{resolve}`, or {manual_hint}")
    } else {
        let list = format_path_list(&unmergeable_paths);
        cause = format!("{cause}, and the conflict in {list} is not one of text");
        let git = view.repo.get_directory().format_git_command();
        let arguments = unmergeable_paths.iter().map(RepoPath::quote_for_shell);
        format!(
            "copy the lane's version elsewhere if you need it, take the base's with `{git} \
             --literal-pathspecs restore --source={commit:.12} -SW --recurse-submodules -- {}`, \
             run `{resolve}`, and then put the version that you want in the worktree",
            arguments.format(" ")
        )
    };
    let error = Error::input(cause, hint);
    Ok(Err(StoppedRebase { paths, error }))
}
