//! Finds a lane's work in git: in a worktree, on a branch, in the stash or in a base.

mod adopted;
pub(in crate::lane) mod attribution;
pub(in crate::lane) mod base;
pub(in crate::lane) mod location;
pub(in crate::lane) mod merged;
pub(crate) mod publication;
pub(in crate::lane) mod stash;
pub(in crate::lane) mod worktree_paths;
