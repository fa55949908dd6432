//! The rules, as pure functions of recorded events and observed facts. Nothing here does I/O or
//! formats a shell command.
//!
//! A lane is the result of replaying its events. Its gates take an observation of the worktree,
//! each command has a `decide_*` function that returns the events to record or a [`Refusal`], and
//! one function gives the next step. The items that only the binary and the tests need are hidden
//! from this documentation, and may change in any release.

#[doc(hidden)]
mod adoption;
mod author;
mod budget;
mod call;
mod change;
#[doc(hidden)]
pub mod command;
#[doc(hidden)]
mod conflict;
#[doc(hidden)]
mod event;
mod gate;
mod ids;
#[doc(hidden)]
mod observation;
mod path;
#[doc(hidden)]
mod publication;
mod reducer;
mod refusal;
mod remedy;
mod review;
mod side_effects;
#[doc(hidden)]
mod state;
mod step;
mod stop;
mod subject;
mod unhashable;
#[doc(hidden)]
mod usage;
mod writer;

pub use author::Author;
pub use budget::{DEFAULT_MAX_ROUNDS, Limits, StopReason};
pub use call::{Failure, FailureKind, Phase, Provider, Providers, Signal, Usage};
pub use event::PlanSource;
pub use ids::{
    CheckpointId, CommitId, FindingId, GitRulesHash, LaneName, ParseIdError, PlanHash, TreeId,
};
pub use path::{GitDirectory, RepoPath};
pub use refusal::{Refusal, RefusalReason};
pub use remedy::{RestoreAction, SwitchTarget, UnapprovedCommit};
pub use review::{Decision, Finding, FindingStatus, Issue, ReviewResponse, Reviewer};
pub use side_effects::{ChangeKind, IgnoredChange};
pub use step::LaneState;
pub use stop::StopKind;
pub use subject::{CloseReason, Gate};
pub use unhashable::{UnhashablePaths, UnhashableReason};

#[doc(hidden)]
pub use self::{
    call::CallRecord,
    change::{Change, FileDelta, FileVersion},
    conflict::{Conflict, ConflictState, MARKER_CHECK_NAME, MergedConflicts},
    event::{
        AdoptedChange, Base, Event, FixStart, LaneLocation, ManagedWorktree, Rebase, SuppliedPlan,
        TurnOutcome, WriteStart,
    },
    ids::{BlobId, ChangeId, ContentHash, ProcessTag, ThreadId},
    observation::{Observation, TreeState, WorktreeState},
    path::format_path_list,
    publication::{CommitOrigin, UnpushedCommit, find_missing_paths, find_unapproved_paths},
    remedy::{LaneCommand, Remedy},
    review::Verdict,
    side_effects::{SideEffects, UndoResult, UndoStart},
    state::{
        Adoption, Approval, ChangeRequest, CheckFailure, CheckResults, ClosedState, Lane,
        PendingPlan, Plan, Rejection, RequestContent, SideEffectTotals, Turn, Work, is_plan_ready,
    },
    step::{NextStep, get_next_step},
    stop::RunStop,
    subject::{DiffKey, Subject},
    usage::UsageTotals,
};
