//! What the user can do about a refusal or a lane's next step. `hint` formats each as a command.

use super::{CommitId, Gate, GitDirectory, Provider, RepoPath, UnhashablePaths};

/// One action that moves a lane forward.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Remedy {
    /// Run a twogate command on the lane.
    Run(LaneCommand),
    /// Check the lane's work out again.
    Restore(RestoreAction),
    /// Remove a commit from the branch, and keep every file.
    Squash(UnapprovedCommit),
    /// Make the paths hashable.
    Repair(UnhashablePaths),
}

/// A twogate command. The variants that name an argument leave it for the user to fill in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[expect(missing_docs, reason = "each variant is named after its command")]
pub enum LaneCommand {
    Adopt,
    Approve(Gate),
    Commit,
    Implement,
    Land,
    Plan,
    PlanWithBrief,
    PlanWithWriter(Provider),
    PromptWithRequest,
    Rebase,
    RebaseOntoRef,
    Recover,
    Release,
    Revise,
    ReviseWithItems,
    Show(Gate),
    Status,
    Wait,
}

/// How to check a lane's work out again.
#[derive(Debug, Clone, PartialEq, Eq)]
#[expect(missing_docs, reason = "each variant's comment covers its fields")]
pub enum RestoreAction {
    /// Recreate the lane's deleted worktree.
    Recover,
    /// Reconnect the worktree at `path`, after it or the repository was moved.
    RepairWorktree { path: String },
    /// Check `target` out in a new worktree at `path`.
    AddWorktree { path: String, target: SwitchTarget },
    /// Finish a `git rebase` of the lane's branch.
    ContinueRebase { directory: GitDirectory },
    /// Switch to `target`, and then pop the stash entry `stash_index` if there is one.
    Switch {
        directory: GitDirectory,
        target: SwitchTarget,
        stash_index: Option<usize>,
    },
    /// Pop the stash entry `index`.
    PopStash {
        directory: GitDirectory,
        index: usize,
    },
}

impl RestoreAction {
    /// Whether the lane's edits are in the stash.
    pub fn pops_stash(&self) -> bool {
        match self {
            Self::Switch { stash_index, .. } => stash_index.is_some(),
            _ => matches!(self, Self::PopStash { .. }),
        }
    }
}

/// What to check out.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum SwitchTarget {
    /// This existing branch.
    Branch(String),
    /// This new branch, at this commit or with no commit.
    NewBranch(String, Option<CommitId>),
    /// This commit, with no branch.
    Detached(Option<CommitId>),
}

/// A commit with a lane's work that contains file versions which nobody approved.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct UnapprovedCommit {
    /// The first such commit.
    pub commit: CommitId,
    /// The paths of those versions.
    pub paths: Vec<RepoPath>,
    /// The last commit that can stay on the branch, if there is one.
    pub last_valid_commit: Option<CommitId>,
    /// The lane's worktree.
    pub directory: GitDirectory,
    /// Whether a merge is in progress there. Git resets no branch during one.
    pub is_merging: bool,
}
