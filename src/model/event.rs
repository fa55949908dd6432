//! The journal's events. These types are the stored format, so only additions are compatible.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{
    CallRecord, Change, CheckpointId, CloseReason, CommitId, ContentHash, DiffKey, FindingId, Gate,
    Limits, MergedConflicts, Phase, PlanHash, Provider, RepoPath, Reviewer, RunStop, SideEffects,
    Subject, ThreadId, TreeId, UndoResult, UndoStart, Verdict,
};

/// One transition of a lane.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Event {
    /// The lane starts in `worktree`. A closed lane starts again with no state.
    Opened { worktree: Option<String> },
    /// The lane got a brief. If it has a plan, that plan must be revised for the new brief.
    #[serde(rename = "briefed")]
    BriefSet { brief: ContentHash },
    /// `writer` plans and writes from now on, on a new thread. Without this event it is Codex.
    WriterSelected { writer: Provider },
    /// twogate created a branch and a worktree for the lane.
    #[serde(rename = "housed")]
    WorktreeCreated(ManagedWorktree),
    /// The setup of that worktree has finished.
    #[serde(rename = "prepared")]
    WorktreeReady,
    /// A read-only turn is about to start: on a new thread for `brief`, or else on the lane's
    /// thread with `notes`.
    PlanStarted {
        brief: Option<ContentHash>,
        notes: Option<String>,
    },
    /// The writer reported the thread that the turn opened. `None` if it no longer has that thread.
    #[serde(rename = "drafting")]
    ThreadAssigned { thread: Option<ThreadId> },
    /// The planning turn returned `plan`.
    #[serde(rename = "planned")]
    PlanGenerated { plan: PlanHash },
    /// The caller gave the plan, and so approved it. The next turn opens a thread.
    PlanSupplied(SuppliedPlan),
    /// The lane's work is an existing `change`, and its plan is `intent`. A landed lane reopens.
    ChangeAdopted {
        intent: SuppliedPlan,
        change: AdoptedChange,
    },
    /// A writing turn is about to start.
    WriteStarted(WriteStart),
    /// The announced turn did not start, so replay skips the event that announced it.
    #[serde(rename = "withdrawn")]
    TurnNotStarted,
    /// The writing turn's final message.
    #[serde(rename = "answered")]
    ResponseStored {
        #[serde(rename = "answer")]
        response: ContentHash,
    },
    /// The turn has ended, and its processes have exited.
    TurnEnded { outcome: TurnOutcome },
    /// The writing turn made `change`, which results in `tree`. `adopted_paths` are the excluded
    /// files that it modified. Only format 1 lists the ignored files that it created here.
    #[serde(rename = "wrote")]
    ChangesRecorded {
        tree: TreeId,
        change: Change,
        #[serde(rename = "claimed")]
        adopted_paths: BTreeSet<RepoPath>,
        #[serde(rename = "ignored")]
        ignored_paths: BTreeSet<RepoPath>,
    },
    /// The repository's fix commands are about to run. Their edits count as the last turn's, and
    /// are recorded like them.
    FixesStarted(FixStart),
    /// The fix commands have exited. Those in `failed` did not succeed, which is no verdict.
    FixesFinished { failed: Vec<String> },
    /// What the writing turn did outside its diff. It precedes [`Event::ChangesRecorded`].
    SideEffectsRecorded(SideEffects),
    /// Git no longer ignores these untracked `paths`. They stay excluded until they are staged.
    Unignored { paths: BTreeSet<RepoPath> },
    /// `undo` has stored the current state, and is about to modify the worktree.
    UndoStarted(UndoStart),
    /// `undo` has finished.
    UndoFinished(UndoResult),
    /// `recover` is about to recreate the lane's deleted worktree.
    RecoveryStarted,
    /// The worktree exists again at `location`, with the lane's change.
    RecoveryFinished {
        #[serde(rename = "place")]
        location: LaneLocation,
    },
    /// A provider was called, on the lane's `thread` or on none.
    #[serde(rename = "called")]
    CallRecorded {
        phase: Phase,
        thread: Option<ThreadId>,
        call: CallRecord,
    },
    /// All of `subject` and the open `findings` were displayed to `reviewer`.
    Shown {
        subject: Subject,
        findings: Vec<FindingId>,
        #[serde(rename = "to")]
        reviewer: Reviewer,
    },
    /// An advisory review is about to start.
    ReviewStarted { gate: Gate },
    /// A review that gives a verdict is about to start.
    GateStarted { gate: Gate },
    /// A reviewer approved or rejected a subject.
    #[serde(rename = "judged")]
    VerdictRecorded(Verdict),
    /// The check `name` ran on `diff`. A `failure` contains the end of its output. Format 1 has no
    /// hash of the check's `definition`.
    #[serde(rename = "checked")]
    CheckCompleted {
        name: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        definition: Option<ContentHash>,
        diff: DiffKey,
        failure: Option<String>,
        #[serde(rename = "millis")]
        duration_ms: u64,
    },
    /// `reviewer` closed `finding` without a fix.
    Waived {
        finding: FindingId,
        reason: String,
        #[serde(rename = "by")]
        reviewer: Reviewer,
    },
    /// The untracked file at `path`, such as a brief, is not part of the lane's change.
    #[serde(rename = "set_aside")]
    PathExcluded { path: RepoPath },
    /// The lane's edits or its branch are now at `location`.
    #[serde(rename = "moved")]
    LocationChanged {
        #[serde(rename = "place")]
        location: LaneLocation,
    },
    /// The tree of the next [`Event::RebaseStarted`] has these conflicts, for the writer to resolve.
    ConflictsMerged(MergedConflicts),
    /// The worktree is about to be moved to a new base.
    RebaseStarted(Rebase),
    /// The lane is now `change` from `base` to `tree`. The new base also changed
    /// `overlapping_paths`.
    Rebased {
        base: Base,
        tree: TreeId,
        change: Change,
        #[serde(rename = "overlap")]
        overlapping_paths: BTreeSet<RepoPath>,
    },
    /// The checks passed on the new base, so the approval of the identical change is valid there.
    #[serde(rename = "carried")]
    ApprovalTransferred,
    /// `run` was given limits.
    #[serde(rename = "limited")]
    LimitsSet(Limits),
    /// `run` waited for a provider's rate limit to reset.
    #[serde(rename = "waited")]
    RateLimitWaited {
        #[serde(rename = "millis")]
        duration_ms: u64,
    },
    /// `run` waited before it repeated a call that had failed transiently.
    RetryWaited {
        #[serde(rename = "millis")]
        duration_ms: u64,
    },
    /// `run` or `queue` ended before the lane was finished.
    RunStopped(RunStop),
    /// `release` confirmed both approvals.
    Released,
    /// The lane is closed.
    #[serde(rename = "ended")]
    Closed(CloseReason),
    /// Unreadable lines were removed from the journal, so every earlier approval is revoked.
    #[serde(rename = "salvaged")]
    JournalRepaired,
}

impl Event {
    /// Returns the plan that this event makes the content of the plan file.
    pub fn get_new_plan(&self) -> Option<&PlanHash> {
        match self {
            Self::PlanGenerated { plan }
            | Self::PlanSupplied(SuppliedPlan { plan, .. })
            | Self::ChangeAdopted {
                intent: SuppliedPlan { plan, .. },
                ..
            } => Some(plan),
            _ => None,
        }
    }

    /// Whether this event makes an earlier [`RunStop`] obsolete. A display or an advisory review
    /// does not, and neither does the late record of what an interrupted turn did.
    pub(super) fn clears_stop(&self) -> bool {
        self.is_turn_start()
            || matches!(
                self,
                Self::BriefSet { .. }
                    | Self::WorktreeReady
                    | Self::PlanSupplied(_)
                    | Self::ChangeAdopted { .. }
                    | Self::UndoFinished(_)
                    | Self::RecoveryFinished { .. }
                    | Self::GateStarted { .. }
                    | Self::VerdictRecorded(_)
                    | Self::Waived { .. }
                    | Self::Rebased { .. }
                    | Self::ApprovalTransferred
                    | Self::LimitsSet(_)
                    | Self::Released
                    | Self::Closed(_)
            )
    }

    /// Whether this event announces a turn on the lane's thread.
    pub fn is_turn_start(&self) -> bool {
        matches!(self, Self::PlanStarted { .. } | Self::WriteStarted(_))
    }
}

/// Where a plan's text came from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PlanSource {
    /// A planning turn.
    Generated,
    /// The brief, with `--no-plan`.
    Brief,
    /// The purpose of an adopted change.
    Intent,
}

/// A plan that no turn wrote.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SuppliedPlan {
    pub source: PlanSource,
    /// The same text as `plan`, stored as a brief.
    pub brief: ContentHash,
    pub plan: PlanHash,
    pub supplier: Reviewer,
}

/// The start of a writing turn.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WriteStart {
    pub phase: Phase,
    /// The approved plan.
    pub plan: PlanHash,
    /// What the user asked for in addition to the plan.
    pub request: Option<String>,
    #[serde(rename = "place")]
    pub location: LaneLocation,
    /// Only the first write sets the lane's base.
    pub base: Base,
    /// The files that were untracked at the first write.
    #[serde(rename = "outside")]
    pub excluded_paths: BTreeSet<RepoPath>,
    /// The tree before the turn.
    pub tree: TreeId,
    /// The paths that changed since the previous turn.
    #[serde(rename = "by_hand")]
    pub manual_edits: BTreeSet<RepoPath>,
    /// The stored hashes of the excluded files, which show whether the turn modified one.
    #[serde(rename = "surroundings")]
    pub untracked_state: ContentHash,
    /// The checkpoint of the worktree before the turn. Format 1 has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checkpoint: Option<CheckpointId>,
    /// Whether the base has fix commands, which must follow the turn.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_fixes: bool,
}

/// The worktree before the fix commands. The fields are those of [`WriteStart`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FixStart {
    pub tree: TreeId,
    pub manual_edits: BTreeSet<RepoPath>,
    pub untracked_state: ContentHash,
}

/// How a turn ended.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TurnOutcome {
    /// With a final response.
    Completed,
    /// Without one, for this reason.
    Failed(String),
    /// By a signal or a crash.
    Interrupted,
}

/// The commit that a lane's change is relative to.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Base {
    /// `None` in a repository that had no commit.
    pub commit: Option<CommitId>,
    /// The commit's tree, or the empty tree.
    pub tree: TreeId,
}

/// Where a lane's work is. It contains no path, so the repository can be moved or renamed.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LaneLocation {
    /// Git's name for a linked worktree. `None` is the main worktree.
    pub worktree: Option<String>,
    /// `None` on a detached HEAD, and before the first write.
    pub branch: Option<String>,
}

/// A branch and a worktree that twogate created for a lane.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ManagedWorktree {
    /// Git's name for the worktree.
    pub worktree: String,
    pub branch: String,
    /// The branch that `branch` was created from.
    #[serde(rename = "from")]
    pub source_branch: Option<String>,
    /// The shell command that sets the worktree up.
    pub setup: Option<String>,
}

/// A move of the worktree to a new base, which a crash may leave incomplete.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rebase {
    pub onto: Base,
    #[serde(rename = "from")]
    pub old_tree: TreeId,
    #[serde(rename = "to")]
    pub new_tree: TreeId,
}

/// The existing change that `adopt` found in a worktree.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AdoptedChange {
    pub location: LaneLocation,
    pub base: Base,
    pub tree: TreeId,
    /// From `base` to `tree`.
    pub change: Change,
    /// The commits in HEAD that `base` does not contain.
    pub commits: BTreeSet<CommitId>,
    /// The untracked files that the lane excluded before it landed.
    pub excluded_paths: BTreeSet<RepoPath>,
}
