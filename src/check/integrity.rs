//! Detects a check that modified the tree on which it ran.

use std::collections::BTreeSet;

use crate::Result;
use crate::git::Repo;
use crate::model::{RepoPath, TreeId, format_path_list};

/// The content for which a check's result is recorded.
#[derive(Clone, Copy)]
pub(crate) struct ReviewedTree<'a> {
    pub base: &'a TreeId,
    /// The worktree has this tree, and the `excluded` files.
    pub tree: &'a TreeId,
    /// Untracked files that git does not ignore, and that a clone of `tree` would lack.
    pub excluded: &'a BTreeSet<RepoPath>,
}

/// The difference between the worktree after a check and the reviewed tree.
pub(crate) struct Modification {
    /// A clause for the check's failure message.
    pub description: String,
    /// The tree that the check left. `None` if the worktree has a path that cannot be hashed.
    pub tree: Option<TreeId>,
}

/// Compares the worktree, without the untracked files in `excluded`, with `expected_tree`.
pub(crate) fn detect_modification(
    repo: &Repo,
    excluded: &BTreeSet<RepoPath>,
    expected_tree: &TreeId,
) -> Result<Option<Modification>> {
    if let Some(paths) = repo.list_checkout_modifications() {
        return Ok((!paths.is_empty()).then(|| Modification {
            description: format!("it changed {}", format_path_list(paths)),
            tree: None,
        }));
    }
    Ok(match repo.take_snapshot(excluded)? {
        Ok(snapshot) if snapshot.tree == *expected_tree => None,
        Ok(snapshot) => {
            let paths = format_path_list(repo.diff_trees(expected_tree, &snapshot.tree)?.paths());
            let description =
                format!("it changed {paths}, and a check must leave the tree as it is");
            Some(Modification {
                description,
                tree: Some(snapshot.tree),
            })
        }
        Err(unhashable_paths) => Some(Modification {
            description: format!("after it, {unhashable_paths}"),
            tree: None,
        }),
    })
}
