//! What is true of a lane now, outside its journal.

use super::{
    CommitId, GitRulesHash, PlanHash, RestoreAction, TreeId, UnapprovedCommit, UnhashablePaths,
};

/// The input of every gate, besides the lane.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Observation {
    /// The hash of the plan file. `None` if the file is missing or blank.
    pub plan: Option<PlanHash>,
    /// Whether another command is working on the lane.
    pub is_busy: bool,
    /// A description of the process, other than the caller, that is writing in the worktree.
    pub writer: Option<String>,
    pub worktree: WorktreeState,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum WorktreeState {
    /// The lane has not written or is closed, or the caller did not need its tree.
    #[default]
    NotScanned,
    NotCheckedOut(RestoreAction),
    Unhashable(UnhashablePaths),
    CheckedOut(TreeState),
}

impl WorktreeState {
    pub fn is_not_checked_out(&self) -> bool {
        matches!(self, Self::NotCheckedOut(_))
    }
}

/// The current content of a lane's worktree.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TreeState {
    pub tree: TreeId,
    /// The settings under which git computed `tree`.
    pub rules: GitRulesHash,
    /// A newer base that HEAD already contains, as after a pull.
    pub newer_base: Option<CommitId>,
    /// An unpushed commit in HEAD with content that the approval does not cover.
    pub unapproved_commit: Option<UnapprovedCommit>,
}
