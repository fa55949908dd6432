//! Paths for which git's tree id would not reflect the worktree's content.

use std::fmt;

use super::{GitDirectory, RepoPath, format_path_list};

/// Paths whose content git does not report reliably.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct UnhashablePaths {
    /// What is wrong with them.
    pub reason: UnhashableReason,
    /// At least one path.
    pub paths: Vec<RepoPath>,
    /// Their worktree.
    pub directory: GitDirectory,
}

/// Why a path cannot be hashed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
pub enum UnhashableReason {
    /// It is marked assume-unchanged.
    #[strum(to_string = "marked assume-unchanged")]
    AssumeUnchanged,
    /// It is marked skip-worktree, and exists on disk.
    #[strum(to_string = "marked skip-worktree and present")]
    SkipWorktree,
    /// It has an unresolved conflict.
    #[strum(to_string = "unmerged")]
    Unmerged,
    /// It is a submodule with uncommitted changes.
    #[strum(to_string = "a submodule with uncommitted changes")]
    DirtySubmodule,
    /// It is a nested repository with uncommitted changes or with no commit.
    #[strum(to_string = "a nested repository with uncommitted work")]
    NestedRepository,
    /// It cannot be read.
    #[strum(to_string = "unreadable")]
    Unreadable,
    /// It is a character device, as where a sandbox has mounted `/dev/null` over it.
    #[strum(to_string = "masked by a sandbox")]
    SandboxMount,
}

impl fmt::Display for UnhashablePaths {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let paths = format_path_list(&self.paths);
        write!(f, "the tree cannot be trusted ({}: {paths})", self.reason)
    }
}
