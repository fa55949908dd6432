//! Opening a lane, and planning turns.

use crate::model::{
    CloseReason, ContentHash, Event, Gate, Lane, Observation, Refusal, RefusalReason, ThreadId,
};

/// A planning turn that may start.
#[derive(Debug, Clone, PartialEq)]
pub struct PlanTurn {
    pub brief: ContentHash,
    /// The thread of an interrupted attempt at the same brief.
    pub thread: Option<ThreadId>,
    pub start: Event,
}

/// Opens the lane in `worktree`, unless it is open. `lane` is `None` if it does not exist.
pub fn decide_open(lane: Option<&Lane>, worktree: Option<&str>) -> Option<Event> {
    if lane.is_some_and(Lane::is_open) {
        return None;
    }
    Some(Event::Opened {
        worktree: worktree.map(str::to_owned),
    })
}

/// Records `brief` for a lane with no plan, so that a retry needs only the lane's name.
pub fn decide_brief(lane: &Lane, brief: &ContentHash) -> Option<Event> {
    if lane.plan.is_some() || lane.get_brief() == Some(brief) {
        return None;
    }
    Some(Event::BriefSet {
        brief: brief.clone(),
    })
}

/// Whether `wave` and `run` treat `brief` as new. The brief of a landed lane is not new, so running
/// the same command again does nothing.
pub fn is_new_brief(lane: Option<&Lane>, brief: &ContentHash) -> bool {
    lane.is_none_or(|lane| {
        lane.close_reason == Some(CloseReason::Abandoned) || lane.get_brief() != Some(brief)
    })
}

/// Has an unapproved plan revised for `brief`. An approved plan is kept.
pub fn decide_brief_replacement(
    lane: &Lane,
    observation: &Observation,
    brief: &ContentHash,
) -> Option<Event> {
    if lane.plan.is_none() || lane.get_pending_gate(observation) == Gate::Review {
        return None;
    }
    Some(Event::BriefSet {
        brief: brief.clone(),
    })
}

/// Plans `brief`, or else the lane's own brief, on a new thread.
pub fn decide_plan(
    lane: &Lane,
    observation: &Observation,
    brief: Option<&ContentHash>,
) -> Result<PlanTurn, Refusal> {
    lane.ensure_open()?;
    if let Some(writer) = &observation.writer
        && lane.get_open_turn().is_some()
    {
        return lane.refuse(RefusalReason::WriterRunning(writer.clone()));
    }
    let Some(brief) = brief.or(lane.get_brief()) else {
        return lane.refuse(RefusalReason::NoBrief);
    };
    let attempt = lane
        .pending_plan
        .as_ref()
        .filter(|pending| pending.brief == *brief);
    Ok(PlanTurn {
        brief: brief.clone(),
        thread: attempt.and_then(|pending| pending.thread.clone()),
        start: Event::PlanStarted {
            brief: Some(brief.clone()),
            notes: None,
        },
    })
}

/// Sends the open findings and `notes` to the thread that wrote the plan.
pub fn decide_replan(
    lane: &Lane,
    observation: &Observation,
    notes: Option<&str>,
) -> Result<Event, Refusal> {
    lane.get_subject(observation, Gate::Plan)?;
    if notes.is_none() {
        lane.ensure_revisable(Gate::Plan)?;
    }
    Ok(Event::PlanStarted {
        brief: None,
        notes: notes.map(str::to_owned),
    })
}

/// Returns the gate whose subject `revise` changes.
pub fn select_revise_gate(lane: &Lane, observation: &Observation) -> Gate {
    let Err(refusal) = lane.get_approved_plan(observation) else {
        return Gate::Review;
    };
    // Once there is work, an edited plan is more likely an oversight than a request to plan again.
    // With an unanswered request at gate 1, the next step is to revise the plan.
    if lane.get_open_work().is_some()
        && refusal.reason == RefusalReason::Changed(Gate::Plan)
        && !lane.has_unanswered_request(Gate::Plan)
    {
        Gate::Review
    } else {
        Gate::Plan
    }
}
