//! The next step of a lane. `status` prints it, and `wave` and `run` execute it.

use serde::Serialize;

use super::{
    CloseReason, Gate, Lane, LaneCommand, Observation, Phase, PlanSource, RefusalReason, Rejection,
    Remedy, RestoreAction, Reviewer, Subject, TurnOutcome, UnapprovedCommit, UnhashablePaths, Work,
    WorktreeState,
};

/// What a lane needs next.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum NextStep {
    /// A running command or writer must exit.
    Wait,
    /// The brief needs a plan.
    Plan,
    /// The plan file must be restored.
    Recover,
    /// A gate needs a verdict.
    Review {
        /// What the verdict is for.
        subject: Subject,
        /// Whether `subject` and every open finding have been displayed.
        is_shown: bool,
    },
    /// The thread must answer findings or requests, or finish doing so.
    Revise(Gate),
    /// The thread must implement the plan, or finish doing so.
    Implement,
    /// The thread finished and left no diff. The user decides whether to run it again.
    Retry,
    /// The lane's work must be checked out.
    Restore(RestoreAction),
    /// These paths must become hashable.
    Repair(UnhashablePaths),
    /// The base must move, or finish moving.
    Rebase,
    /// Unreviewed commits must be squashed.
    Squash(UnapprovedCommit),
    /// Both gates pass.
    Release,
    /// The released change must be committed.
    Commit,
    /// The lane is closed.
    Done,
}

/// Returns what `lane` needs next.
pub fn get_next_step(lane: &Lane, observation: &Observation) -> NextStep {
    if !lane.is_open() {
        return NextStep::Done;
    }
    if observation.is_busy {
        return NextStep::Wait;
    }
    let reason = match lane.check_can_release(observation) {
        Ok(approval) if approval.is_released => return NextStep::Commit,
        Ok(_) => return NextStep::Release,
        Err(refusal) => refusal.reason,
    };
    if lane.get_pending_gate(observation) == Gate::Plan {
        return match lane.get_subject(observation, Gate::Plan) {
            Ok(plan) => select_review_or_revise(lane, plan),
            Err(_) if lane.plan.is_some() => NextStep::Recover,
            Err(_) => NextStep::Plan,
        };
    }
    let Some(work) = &lane.work else {
        return NextStep::Implement;
    };
    match reason {
        RefusalReason::WriterRunning(_) | RefusalReason::Busy => NextStep::Wait,
        RefusalReason::NotCheckedOut(action) => NextStep::Restore(action),
        RefusalReason::Unhashable(paths) => NextStep::Repair(paths),
        RefusalReason::UnapprovedCommit(commit) => NextStep::Squash(commit),
        RefusalReason::Rebasing => NextStep::Rebase,
        _ => select_step_for_work(lane, work, observation),
    }
}

/// Returns the next step for `work`, which is checked out and not approved.
fn select_step_for_work(lane: &Lane, work: &Work, observation: &Observation) -> NextStep {
    let has_newer_base = matches!(
        &observation.worktree,
        WorktreeState::CheckedOut(state) if state.newer_base.is_some()
    );
    if has_newer_base || lane.has_pending_approval(observation) {
        return NextStep::Rebase;
    }
    // A user who displays the diff under an edited plan intends to review it as it is.
    let is_shown = lane.get_shown_subject(observation, Gate::Review).is_ok();
    let is_intent = lane.get_plan_source() == PlanSource::Intent;
    let is_plan_implemented = work.implemented_plan == observation.plan || is_shown || is_intent;
    if !is_plan_implemented || work.incomplete_phase == Some(Phase::Impl) {
        return NextStep::Implement;
    }
    if work.has_turn_due() {
        return NextStep::Revise(Gate::Review);
    }
    match lane.get_subject(observation, Gate::Review) {
        Ok(subject) => select_review_or_revise(lane, subject),
        Err(_) => NextStep::Retry,
    }
}

fn select_review_or_revise(lane: &Lane, subject: Subject) -> NextStep {
    let gate = subject.gate();
    let rejection = lane.find_active_rejection(&subject);
    if rejection.is_some_and(|rejection| !rejection.is_answered)
        || lane.has_unanswered_request(gate)
    {
        return NextStep::Revise(gate);
    }
    let is_shown = lane.shown.get(&gate) == Some(&subject)
        && lane
            .list_open_findings(gate)
            .iter()
            .all(|finding| finding.shown_to.iter().any(Reviewer::can_approve));
    NextStep::Review { subject, is_shown }
}

impl Lane {
    /// Returns the rejection of exactly `subject`, while any finding of its gate is open.
    pub fn find_active_rejection(&self, subject: &Subject) -> Option<&Rejection> {
        let gate = subject.gate();
        self.rejections.get(&gate).filter(|rejection| {
            rejection.subject == *subject && !self.list_open_findings(gate).is_empty()
        })
    }

    /// Whether an approval from an earlier base is for the current diff, and awaits the checks.
    pub fn has_pending_approval(&self, observation: &Observation) -> bool {
        let approval = self
            .work
            .as_ref()
            .and_then(|work| work.pending_approval.as_ref());
        approval
            .is_some_and(|approval| self.get_diff_key(observation).as_ref() == Ok(&approval.diff))
    }
}

impl NextStep {
    /// Returns the action that executes this step. A closed lane has none.
    pub fn get_remedy(&self) -> Option<Remedy> {
        Some(Remedy::Run(match self {
            Self::Done => return None,
            Self::Restore(action) => return Some(Remedy::Restore(action.clone())),
            Self::Repair(paths) => return Some(Remedy::Repair(paths.clone())),
            Self::Squash(commit) => return Some(Remedy::Squash(commit.clone())),
            Self::Wait => LaneCommand::Wait,
            Self::Plan => LaneCommand::Plan,
            Self::Recover => LaneCommand::Recover,
            Self::Review {
                subject,
                is_shown: false,
            } => LaneCommand::Show(subject.gate()),
            Self::Review {
                subject,
                is_shown: true,
            } => LaneCommand::Approve(subject.gate()),
            Self::Revise(_) => LaneCommand::Revise,
            Self::Implement | Self::Retry => LaneCommand::Implement,
            Self::Rebase => LaneCommand::Rebase,
            Self::Release => LaneCommand::Release,
            Self::Commit => LaneCommand::Commit,
        }))
    }
}

/// A lane's state in one word, which `Display` gives.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum LaneState {
    /// It has no plan, or its plan file is missing.
    Unplanned,
    /// A command is working on it, or another lane is writing in its worktree.
    Running,
    /// Its plan awaits a verdict.
    PlanReview,
    /// Its plan is approved, and awaits implementation.
    Ready,
    /// Its diff awaits a verdict.
    Review,
    /// Its plan or diff was rejected.
    Rejected,
    /// Its last turn failed.
    Failed,
    /// Its last turn was interrupted.
    Interrupted,
    /// Its last turn completed, and there is no diff.
    Empty,
    /// Its plan or diff changed after the approval.
    Stale,
    /// Its work is not checked out.
    Parked,
    /// Its worktree or its commits need a git command first.
    Blocked,
    /// Both gates pass.
    Approved,
    /// It is released, and not yet committed.
    Released,
    /// It is closed, with its change committed.
    Landed,
    /// It is closed, with its change not committed.
    Abandoned,
}

impl LaneState {
    #[doc(hidden)]
    pub fn compute(lane: &Lane, observation: &Observation) -> Self {
        let turn_failure = lane.turn.as_ref().and_then(|turn| match turn.outcome {
            Some(TurnOutcome::Completed) => None,
            Some(TurnOutcome::Failed(_)) => Some(Self::Failed),
            Some(TurnOutcome::Interrupted) | None => Some(Self::Interrupted),
        });
        let is_stale = match lane.get_pending_gate(observation) {
            Gate::Plan => lane
                .plan
                .as_ref()
                .is_some_and(|plan| plan.approval.is_some()),
            Gate::Review => lane
                .work
                .as_ref()
                .is_some_and(|work| work.approval.is_some()),
        };
        match get_next_step(lane, observation) {
            NextStep::Done if lane.close_reason == Some(CloseReason::Abandoned) => Self::Abandoned,
            NextStep::Done => Self::Landed,
            // The command was killed, and its provider is still writing.
            NextStep::Wait if !observation.is_busy && lane.get_open_turn().is_some() => {
                Self::Interrupted
            }
            NextStep::Wait => Self::Running,
            NextStep::Commit => Self::Released,
            NextStep::Release => Self::Approved,
            NextStep::Restore(_) => Self::Parked,
            NextStep::Repair(_) | NextStep::Squash(_) => Self::Blocked,
            NextStep::Retry => Self::Empty,
            NextStep::Recover => Self::Unplanned,
            NextStep::Plan => turn_failure.unwrap_or(Self::Unplanned),
            NextStep::Implement => turn_failure.unwrap_or(Self::Ready),
            NextStep::Revise(_) => turn_failure.unwrap_or(Self::Rejected),
            NextStep::Rebase => Self::Stale,
            NextStep::Review { .. } if is_stale => Self::Stale,
            NextStep::Review { subject, .. } => match subject.gate() {
                Gate::Plan => Self::PlanReview,
                Gate::Review => Self::Review,
            },
        }
    }
}
