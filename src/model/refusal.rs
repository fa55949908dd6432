//! Why a gate refuses, and the remedy for each reason.

use std::fmt;

use super::{
    CloseReason, CommitId, FindingId, Gate, LaneCommand, LaneName, Provider, Remedy, RepoPath,
    RestoreAction, Reviewer, UnapprovedCommit, UnhashablePaths, format_path_list,
};

/// A gate refused a command. Nothing was changed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Refusal {
    /// The lane that the command was for.
    pub lane: LaneName,
    /// Why it was refused.
    pub reason: RefusalReason,
}

/// The reasons for a refusal.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum RefusalReason {
    /// The lane is closed.
    Closed(CloseReason),
    /// Another command is working on the lane.
    Busy,
    /// This writer has locked the lane's worktree.
    WriterRunning(String),
    /// This provider was requested as the writer, and the lane's thread belongs to the other one.
    OtherWriter(Provider),
    /// The lane is open with a plan of its own, so it cannot adopt a change.
    NotAdoptable,
    /// The lane has adopted its change on another base than the requested one.
    OtherBase,
    /// The lane has no brief to plan.
    NoBrief,
    /// No planning turn has completed.
    NoPlan,
    /// The plan file is missing or blank.
    PlanMissing,
    /// The gate has no approval.
    Unapproved(Gate),
    /// The gate's subject changed after its approval.
    Changed(Gate),
    /// The diff was approved against another plan.
    OtherPlan,
    /// Git's ignore, attribute or filter settings changed after the approval.
    RulesChanged,
    /// No writing turn has started.
    NotImplemented,
    /// The tree equals the base.
    NothingToReview,
    /// There is no open finding, incomplete turn or new request to send.
    NothingToRevise,
    /// The gate's subject was not displayed.
    NotShown(Gate),
    /// The gate's subject changed after it was displayed.
    ShownDiffers(Gate),
    /// This open finding was not displayed to the reviewer.
    FindingNotShown(Gate, FindingId),
    /// This check fails, and raised this finding.
    CheckFails(Reviewer, FindingId),
    /// There is no open finding with this id.
    NoSuchFinding(FindingId),
    /// Another verdict was recorded during a model's review.
    Superseded,
    /// The lane's work is not checked out.
    NotCheckedOut(RestoreAction),
    /// The tree cannot be hashed.
    Unhashable(UnhashablePaths),
    /// A rebase was interrupted.
    Rebasing,
    /// The lane's commits need a squash, and a newer base was pulled after them.
    NewerBase,
    /// A commit contains unapproved content.
    UnapprovedCommit(UnapprovedCommit),
    /// A commit that is about to be published lacks these paths of the approved change.
    IncompleteCommit(CommitId, Vec<RepoPath>),
    /// A commit of adopted work that is about to be published has unapproved versions of these
    /// paths.
    UnapprovedTip(CommitId, Vec<RepoPath>),
    /// A proposed base contains the lane's unapproved work on these paths.
    BaseContainsUnapprovedChanges(CommitId, Vec<RepoPath>),
}

impl RefusalReason {
    /// Returns the first action that resolves the refusal. It is never `abandon` or `waive`, which
    /// are the user's own choice.
    #[doc(hidden)]
    pub fn get_remedy(&self) -> Remedy {
        Remedy::Run(match self {
            Self::NotCheckedOut(action) => return Remedy::Restore(action.clone()),
            Self::Unhashable(paths) => return Remedy::Repair(paths.clone()),
            Self::UnapprovedCommit(commit) => return Remedy::Squash(commit.clone()),
            Self::Closed(CloseReason::Landed(_)) => LaneCommand::PromptWithRequest,
            Self::Closed(CloseReason::Abandoned) | Self::NoBrief => LaneCommand::PlanWithBrief,
            Self::Busy | Self::WriterRunning(_) => LaneCommand::Wait,
            Self::OtherWriter(writer) => LaneCommand::PlanWithWriter(*writer),
            Self::NoPlan => LaneCommand::Plan,
            Self::PlanMissing => LaneCommand::Recover,
            Self::Unapproved(gate)
            | Self::Changed(gate)
            | Self::NotShown(gate)
            | Self::ShownDiffers(gate)
            | Self::FindingNotShown(gate, _) => LaneCommand::Show(*gate),
            Self::OtherPlan | Self::RulesChanged => LaneCommand::Show(Gate::Review),
            Self::NotImplemented | Self::NothingToReview => LaneCommand::Implement,
            Self::NothingToRevise => LaneCommand::ReviseWithItems,
            Self::CheckFails(..) => LaneCommand::Revise,
            Self::NoSuchFinding(_) | Self::Superseded | Self::NotAdoptable => LaneCommand::Status,
            Self::NewerBase | Self::Rebasing => LaneCommand::Rebase,
            Self::IncompleteCommit(..) | Self::UnapprovedTip(..) => LaneCommand::Commit,
            Self::BaseContainsUnapprovedChanges(..) | Self::OtherBase => LaneCommand::RebaseOntoRef,
        })
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        use RefusalReason as Reason;
        let lane = &self.lane;
        let format_subject = |gate: &Gate| format!("the {} of `{lane}`", gate.subject_name());
        match &self.reason {
            Reason::Closed(CloseReason::Landed(commit)) => {
                write!(f, "`{lane}` is closed: it landed at {commit:.12}")
            }
            Reason::Closed(CloseReason::Abandoned) => {
                write!(f, "`{lane}` is closed: it was abandoned")
            }
            Reason::Busy => write!(f, "another command is working on `{lane}`"),
            Reason::WriterRunning(writer) => write!(
                f,
                "a writer is running in the worktree of `{lane}`: {writer}"
            ),
            Reason::OtherWriter(writer) => write!(
                f,
                "the thread of `{lane}` belongs to another provider, so {writer} cannot continue it"
            ),
            Reason::NotAdoptable => write!(f, "`{lane}` is open, and has a plan of its own"),
            Reason::OtherBase => write!(f, "`{lane}` is open, and has another base"),
            Reason::NoBrief => write!(f, "`{lane}` has no brief"),
            Reason::NoPlan => write!(f, "`{lane}` has no plan"),
            Reason::PlanMissing => write!(f, "the plan file of `{lane}` is missing or empty"),
            Reason::Unapproved(gate) => write!(f, "{} has not been approved", format_subject(gate)),
            Reason::Changed(gate) => {
                write!(f, "{} changed after it was approved", format_subject(gate))
            }
            Reason::OtherPlan => {
                write!(f, "the diff of `{lane}` was approved against another plan")
            }
            Reason::RulesChanged => write!(
                f,
                "git's ignore, attribute or filter settings changed after `{lane}` was approved"
            ),
            Reason::NotImplemented => write!(f, "`{lane}` has not been implemented"),
            Reason::NothingToReview => write!(
                f,
                "nothing to review: the tree of `{lane}` is the same as its base"
            ),
            Reason::NothingToRevise => write!(f, "`{lane}` has no open finding to send"),
            Reason::NotShown(gate) => write!(f, "{} has not been shown", format_subject(gate)),
            Reason::ShownDiffers(gate) => {
                write!(f, "{} changed after it was shown", format_subject(gate))
            }
            Reason::FindingNotShown(_, id) => write!(
                f,
                "finding {id} of `{lane}` is open, and you have not been shown it"
            ),
            Reason::CheckFails(check, id) => write!(f, "{check} fails on `{lane}` (finding {id})"),
            Reason::NoSuchFinding(id) => write!(f, "`{lane}` has no open finding {id}"),
            Reason::Superseded => write!(
                f,
                "`{lane}` got another verdict during this review, which takes precedence"
            ),
            Reason::NotCheckedOut(action) if action.pops_stash() => write!(
                f,
                "`{lane}` is parked: its work is in the stash, until you pop or drop that entry"
            ),
            Reason::NotCheckedOut(_) => {
                write!(f, "`{lane}` is parked: its work is not checked out")
            }
            Reason::Unhashable(paths) => write!(f, "`{lane}`: {paths}"),
            Reason::NewerBase => write!(
                f,
                "`{lane}` has unreviewed commits, and has pulled a newer base"
            ),
            Reason::Rebasing => write!(f, "a rebase of `{lane}` did not finish"),
            Reason::UnapprovedCommit(UnapprovedCommit { commit, paths, .. }) => write!(
                f,
                "commit {commit:.12} of `{lane}` contains unreviewed versions of {}",
                format_path_list(paths)
            ),
            Reason::IncompleteCommit(commit, paths) => write!(
                f,
                "commit {commit:.12} lacks part of the approved change of `{lane}`: {}",
                format_path_list(paths)
            ),
            Reason::UnapprovedTip(commit, paths) => write!(
                f,
                "commit {commit:.12} of `{lane}` ends with unreviewed versions of {}",
                format_path_list(paths)
            ),
            Reason::BaseContainsUnapprovedChanges(commit, paths) => write!(
                f,
                "{commit:.12} cannot be the base of `{lane}`: it contains unapproved work on {}",
                format_path_list(paths)
            ),
        }
    }
}

impl std::error::Error for Refusal {}
