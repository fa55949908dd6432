//! The operations on a lane, each a function over a `LaneContext` or a `LaneSession`.

pub(super) mod adopt;
pub(super) mod checks;
mod commit_message;
mod fixes;
pub(super) mod land;
mod model_review;
pub(super) mod outcome;
pub(super) mod plan;
pub(super) mod prune;
pub(super) mod rebase;
pub(super) mod recover;
mod recover_worktree;
pub(super) mod release;
pub(super) mod review;
pub(super) mod show;
pub(super) mod status;
pub(super) mod undo;
pub(super) mod verdict;
pub(super) mod write;
