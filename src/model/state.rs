//! A lane's state, which is the result of replaying its journal with `reducer`.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::{
    Author, Base, Change, CheckpointId, CloseReason, CommitId, ConflictState, ContentHash, DiffKey,
    FileVersion, Finding, FindingStatus, Gate, IgnoredChange, LaneLocation, LaneName, Limits,
    ManagedWorktree, Phase, PlanHash, PlanSource, Provider, Rebase, RepoPath, Reviewer, RunStop,
    Subject, ThreadId, TreeId, TurnOutcome, UsageTotals,
};

/// Everything that is recorded about a lane.
#[derive(Debug, Clone, PartialEq)]
pub struct Lane {
    pub name: LaneName,
    pub location: LaneLocation,
    pub managed_worktree: Option<ManagedWorktree>,
    /// Whether the setup of `managed_worktree` has finished.
    pub is_worktree_ready: bool,
    /// `None` until a writer is selected or a thread exists.
    pub writer: Option<Provider>,
    pub pending_plan: Option<PendingPlan>,
    pub plan: Option<Plan>,
    /// Present from the adoption, or from just before the first write.
    pub work: Option<Work>,
    /// The latest turn.
    pub turn: Option<Turn>,
    /// The latest complete display at each gate.
    pub shown: BTreeMap<Gate, Subject>,
    /// The latest rejection at each gate.
    pub rejections: BTreeMap<Gate, Rejection>,
    /// A review compares this before and after, to detect that another verdict superseded it.
    pub verdict_count: usize,
    /// Every finding, in the order of their ids.
    pub findings: Vec<Finding>,
    pub requests: Vec<ChangeRequest>,
    pub limits: Limits,
    pub usage: UsageTotals,
    /// Why the last run ended early, until the lane makes progress.
    pub stop: Option<RunStop>,
    pub close_reason: Option<CloseReason>,
}

/// A brief that has no plan yet.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PendingPlan {
    pub brief: ContentHash,
    /// The thread that a retry resumes.
    pub thread: Option<ThreadId>,
}

/// A plan, and the thread that implements it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Plan {
    pub source: PlanSource,
    pub brief: ContentHash,
    /// `None` if the next turn opens the thread.
    pub thread: Option<ThreadId>,
    /// The plan as it was last generated or supplied. The user may have edited the file since.
    pub generated_hash: PlanHash,
    /// The approval, which is valid while the plan file has this hash.
    pub approval: Option<(PlanHash, Vec<Reviewer>)>,
    /// The last approved plan, whether or not that approval is still valid.
    pub last_approved: Option<PlanHash>,
}

/// What a lane has written.
#[derive(Debug, Clone, PartialEq, Eq)]
#[expect(clippy::struct_excessive_bools, reason = "the flags are independent")]
pub struct Work {
    pub base: Base,
    /// Whether the plan has already landed, and this work amends it.
    pub is_follow_up: bool,
    /// While the turn that reopened the lane runs, the state to restore if it changes nothing.
    pub reopened: Option<Box<ClosedState>>,
    /// The untracked files that are not part of the change.
    pub excluded_paths: BTreeSet<RepoPath>,
    /// The tree as the last turn or rebase found or left it.
    pub tree: TreeId,
    /// The turn's `untracked_state`, from its start until its changes are recorded.
    pub pending_scan: Option<ContentHash>,
    /// Every version that was adopted or that a turn wrote, oldest first. `None` is a deletion.
    pub written_versions: BTreeMap<RepoPath, Vec<Option<FileVersion>>>,
    /// Present if the work began as an existing change.
    pub adoption: Option<Adoption>,
    /// Whoever adopted the change, and the providers whose turns changed a file.
    pub authors: BTreeSet<Author>,
    /// The net change that adoption and turns made to the base.
    pub turn_edits: Change,
    /// The paths that changed between turns.
    pub manual_edits: BTreeSet<RepoPath>,
    pub side_effects: SideEffectTotals,
    /// Whether `recover` has started to recreate the worktree and has not finished.
    pub is_recovering: bool,
    /// The plan of the latest writing turn.
    pub attempted_plan: PlanHash,
    /// The plan of the latest writing turn that completed.
    pub implemented_plan: Option<PlanHash>,
    /// The phase of the latest writing turn, if it did not complete.
    pub incomplete_phase: Option<Phase>,
    /// Whether the fix commands of the latest writing turn have neither finished nor been preceded
    /// by an approval.
    pub has_pending_fixes: bool,
    /// The final message of the latest writing turn.
    pub last_response: Option<ContentHash>,
    /// The approval, which is valid while the diff is the one that it names.
    pub approval: Option<Approval>,
    /// An approval that becomes valid on the new base once the checks pass there.
    pub pending_approval: Option<Approval>,
    /// The last approved diff, whether or not that approval is still valid.
    pub last_approved: Option<DiffKey>,
    /// Whether `last_approved` was rejected or lost to a damaged journal. A reviewer must then see
    /// all of it again.
    pub is_last_approval_revoked: bool,
    pub checks: CheckResults,
    /// The paths that both the lane and a new base changed, since the last approval.
    pub overlapping_paths: BTreeSet<RepoPath>,
    pub conflicts: ConflictState,
    /// A rebase that has not finished.
    pub rebase: Option<Rebase>,
}

/// Tells the author's part of adopted work from the part that turns wrote. `Work::written_versions`
/// has both, because the lane is located and guarded by both.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Adoption {
    /// The commits that were adopted.
    pub commits: BTreeSet<CommitId>,
    /// Every version that a turn gave each path.
    pub turn_versions: BTreeMap<RepoPath, BTreeSet<Option<FileVersion>>>,
}

/// What turns and `undo` did to content that the diff does not show.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct SideEffectTotals {
    /// The ignored files that turns created.
    pub ignored_paths: BTreeSet<RepoPath>,
    /// Every reported change that turns made to ignored files.
    pub ignored_changes: Vec<IgnoredChange>,
    /// The checkpoint of the latest turn, until that turn's side effects are recorded.
    pub pending_checkpoint: Option<CheckpointId>,
    /// The paths whose uncommitted content a turn destroyed, with the checkpoint that stores it.
    pub lost_paths: BTreeMap<RepoPath, Option<CheckpointId>>,
    /// The excluded paths that git ignored earlier. A turn's edit does not add them to the change.
    pub unignored_paths: BTreeSet<RepoPath>,
    /// The user's untracked files that joined the change because a turn modified them.
    pub adopted_paths: BTreeSet<RepoPath>,
    /// The trees before and after each set of manual edits.
    pub manual_edit_trees: Vec<(TreeId, TreeId)>,
    /// The paths that `undo` changed since the last completed turn.
    pub undone_paths: BTreeSet<RepoPath>,
    /// The manual edits that `undo` found, and that no completed turn has been told of.
    pub unreported_manual_edits: BTreeSet<RepoPath>,
}

/// The results of the repository's checks, by name.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct CheckResults {
    /// Each pass, with the base and the tree that it is for.
    pub passed: BTreeSet<(String, TreeId, TreeId)>,
    /// The latest failure of each check that has not passed since.
    pub failed: BTreeMap<String, CheckFailure>,
    /// The waived checks, each with the definition that the waiver is for.
    pub waived: BTreeMap<String, Option<ContentHash>>,
}

/// One failed run of a check.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CheckFailure {
    pub(super) definition: Option<ContentHash>,
    pub(super) base: TreeId,
    pub(super) tree: TreeId,
    pub(super) is_waived: bool,
}

/// The state of a closed lane before a follow-up.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ClosedState {
    pub(super) close_reason: CloseReason,
    pub(super) location: LaneLocation,
    pub(super) work: Option<Work>,
    pub(super) requests: Vec<ChangeRequest>,
}

/// An approval at gate 2.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Approval {
    pub diff: DiffKey,
    /// The change from `diff.base` to `diff.tree`.
    pub change: Change,
    pub reviewers: Vec<Reviewer>,
    /// Whether it was given on another base.
    pub is_transferred: bool,
    /// Whether `release` has confirmed it.
    pub is_released: bool,
}

/// A turn on the lane's thread.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Turn {
    pub phase: Phase,
    /// `None` until the turn is known to have ended.
    pub outcome: Option<TurnOutcome>,
}

/// A rejected subject.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Rejection {
    pub subject: Subject,
    /// Whether a turn has completed since.
    pub is_answered: bool,
}

/// What the user asked for after the brief: notes on the plan, or an amendment to it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ChangeRequest {
    /// The gate that reviews whether it was met.
    pub gate: Gate,
    pub content: RequestContent,
    /// Whether a turn that received it has completed.
    pub is_answered: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum RequestContent {
    Text(String),
    BriefReplaced,
}

impl fmt::Display for RequestContent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Text(text) => text,
            Self::BriefReplaced => "The brief has been replaced. The plan must meet the new one.",
        })
    }
}

impl Lane {
    pub fn is_open(&self) -> bool {
        self.close_reason.is_none()
    }

    /// Returns the lane's work, unless the lane is closed.
    pub fn get_open_work(&self) -> Option<&Work> {
        if self.is_open() {
            self.work.as_ref()
        } else {
            None
        }
    }

    /// Returns the findings that block `gate`.
    pub fn list_open_findings(&self, gate: Gate) -> Vec<&Finding> {
        self.findings
            .iter()
            .filter(|finding| finding.gate == gate && finding.status == FindingStatus::Open)
            .collect()
    }

    /// Returns the requests that `gate` reviews.
    pub fn list_requests(&self, gate: Gate) -> impl Iterator<Item = &ChangeRequest> {
        self.requests
            .iter()
            .filter(move |request| request.gate == gate)
    }

    /// Whether a request at `gate` has not reached a completed turn.
    pub fn has_unanswered_request(&self, gate: Gate) -> bool {
        self.list_requests(gate).any(|request| !request.is_answered)
    }

    /// Returns the turn that has started and is not known to have ended.
    pub fn get_open_turn(&self) -> Option<&Turn> {
        self.turn.as_ref().filter(|turn| turn.outcome.is_none())
    }

    /// Returns where the plan came from. A lane with no plan will generate one.
    pub fn get_plan_source(&self) -> PlanSource {
        self.plan
            .as_ref()
            .map_or(PlanSource::Generated, |plan| plan.source)
    }

    /// Whether `text`, the lane's plan, has no open question. Only a planning turn asks any.
    pub fn is_plan_ready(&self, text: &str) -> bool {
        self.get_plan_source() != PlanSource::Generated || is_plan_ready(text)
    }

    /// Returns the brief that is being planned, or else the brief of the plan.
    pub fn get_brief(&self) -> Option<&ContentHash> {
        match &self.pending_plan {
            Some(pending_plan) => Some(&pending_plan.brief),
            None => self.plan.as_ref().map(|plan| &plan.brief),
        }
    }
}

impl Work {
    /// Whether the latest writing turn has completed, and its fix commands must run.
    pub fn are_fixes_due(&self) -> bool {
        self.has_pending_fixes && self.incomplete_phase.is_none()
    }

    /// Whether the writer must finish a turn or resolve conflicts, whatever the findings are.
    pub fn has_turn_due(&self) -> bool {
        self.incomplete_phase.is_some() || self.conflicts.needs_turn
    }

    /// Whether a turn gave `path` this `version`, and the base has another.
    pub fn has_written(&self, path: &RepoPath, version: Option<&FileVersion>) -> bool {
        self.written_versions
            .get(path)
            .is_some_and(|versions| versions.iter().any(|written| written.as_ref() == version))
    }

    /// Whether `change` results in any version that a turn wrote.
    pub fn has_written_any(&self, change: &Change) -> bool {
        let mut deltas = change.0.iter();
        deltas.any(|(path, delta)| self.has_written(path, delta.new.as_ref()))
    }

    /// Returns the paths of `change`, which starts at the base, with edits that no turn made.
    pub fn list_manual_edits<'a>(
        &'a self,
        change: &'a Change,
    ) -> impl Iterator<Item = &'a RepoPath> {
        let deltas = change.0.iter();
        deltas
            .filter(|(path, delta)| {
                self.manual_edits.contains(path) || !self.has_written(path, delta.new.as_ref())
            })
            .map(|(path, _)| path)
    }
}

/// Whether `plan` has no open question: its last `READY:` line says `yes`.
pub fn is_plan_ready(plan: &str) -> bool {
    let parse_readiness = |line: &str| {
        let normalized = line.replace(['*', '_', '`', '#', '.'], "").to_lowercase();
        Some(normalized.trim().strip_prefix("ready:")?.trim() == "yes")
    };
    plan.lines().rev().find_map(parse_readiness) == Some(true)
}
