//! The start of a writing turn, and the end of any turn.

use std::collections::BTreeSet;

use crate::model::{
    Base, CallRecord, CheckpointId, ContentHash, Event, Failure, FailureKind, Lane, LaneLocation,
    Observation, Phase, PlanHash, PlanSource, Refusal, RepoPath, ThreadId, TreeId, TurnOutcome,
    WriteStart,
};

/// The worktree just before a writing turn.
#[derive(Debug, Clone)]
pub struct WriteInput {
    pub phase: Phase,
    pub request: Option<String>,
    /// The worktree, and the branch that is checked out there.
    pub location: LaneLocation,
    pub head: Base,
    pub excluded_paths: BTreeSet<RepoPath>,
    pub tree: TreeId,
    /// The paths that differ from the lane's last recorded tree, or at a first write from `head`.
    pub manual_edits: BTreeSet<RepoPath>,
    pub untracked_state: ContentHash,
    pub checkpoint: CheckpointId,
    pub has_fixes: bool,
}

/// The stored final response of a turn.
#[derive(Debug, Clone)]
pub enum TurnResponse {
    Plan(PlanHash),
    Message(ContentHash),
}

/// What a provider reported of a turn.
#[derive(Debug, Clone)]
pub struct TurnReport<R> {
    pub thread: Option<ThreadId>,
    /// `None` if the turn did not start.
    pub call: Option<CallRecord>,
    pub response: R,
}

/// Starts a writing turn. The first one fixes the base, the branch and the excluded paths.
pub fn decide_write(
    lane: &Lane,
    observation: &Observation,
    input: WriteInput,
) -> Result<Event, Refusal> {
    let mut start = WriteStart {
        plan: lane.check_can_write(observation, input.phase, input.request.as_deref())?,
        phase: input.phase,
        request: input.request,
        location: input.location,
        base: input.head,
        excluded_paths: input.excluded_paths,
        tree: input.tree,
        manual_edits: input.manual_edits,
        untracked_state: input.untracked_state,
        checkpoint: Some(input.checkpoint),
        has_fixes: input.has_fixes,
    };
    if let Some(work) = lane.get_open_work() {
        start.base = work.base.clone();
        start.location.branch.clone_from(&lane.location.branch);
        start.excluded_paths.clear();
    }
    Ok(Event::WriteStarted(start))
}

/// Ends the lane's open turn, whose provider has exited.
pub fn decide_turn_end(
    lane: &Lane,
    report: TurnReport<Result<TurnResponse, &Failure>>,
) -> Vec<Event> {
    let Some(turn) = lane.get_open_turn() else {
        return Vec::new();
    };
    let Some(call) = report.call else {
        return vec![Event::TurnNotStarted];
    };
    let mut events = vec![Event::CallRecorded {
        phase: turn.phase,
        thread: report.thread,
        call,
    }];
    match report.response {
        Ok(response) => events.extend(complete_turn(response)),
        Err(failure) => {
            let is_thread_lost = matches!(
                failure.kind,
                FailureKind::ThreadLost | FailureKind::WrongThread
            );
            // A thread that has written no plan can be replaced.
            let is_replaceable = (turn.phase == Phase::Plan && lane.pending_plan.is_some())
                || lane.get_plan_source() != PlanSource::Generated;
            if is_thread_lost && is_replaceable {
                events.push(Event::ThreadAssigned { thread: None });
            }
            events.push(Event::TurnEnded {
                outcome: TurnOutcome::Failed(failure.to_string()),
            });
        }
    }
    events
}

/// Ends the lane's open turn, whose command was killed. A response that had arrived still counts.
pub fn decide_interrupted_turn(
    lane: &Lane,
    report: TurnReport<Option<TurnResponse>>,
) -> Vec<Event> {
    let Some(turn) = lane.get_open_turn() else {
        return Vec::new();
    };
    let mut events = Vec::new();
    if let Some(call) = report.call {
        events.push(Event::CallRecorded {
            phase: turn.phase,
            thread: report.thread,
            call,
        });
    }
    match report.response {
        Some(response) => events.extend(complete_turn(response)),
        None => events.push(Event::TurnEnded {
            outcome: TurnOutcome::Interrupted,
        }),
    }
    events
}

fn complete_turn(response: TurnResponse) -> Vec<Event> {
    match response {
        TurnResponse::Plan(plan) => vec![Event::PlanGenerated { plan }],
        TurnResponse::Message(response) => vec![
            Event::ResponseStored { response },
            Event::TurnEnded {
                outcome: TurnOutcome::Completed,
            },
        ],
    }
}
