//! What `wave` and `run` do at each step.

use crate::model::{
    CloseReason, Event, Gate, Lane, Limits, NextStep, Observation, RunStop, StopReason, Subject,
    get_next_step,
};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum DriverAction {
    Execute(NextStep),
    /// Display the gate's subject, and exit.
    Show(Gate),
    /// Release the lane unless it is released or closed, and exit.
    Finish,
    Stop(StopReason),
}

/// `wave` leaves every verdict to the user.
pub fn decide_wave_action(lane: &Lane, observation: &Observation) -> DriverAction {
    match get_next_step(lane, observation) {
        NextStep::Review { subject, .. } => DriverAction::Show(subject.gate()),
        step => select_action(step),
    }
}

/// `run` lets models give the verdicts. `is_plan_ready` is whether the plan has no open question.
pub fn decide_run_action(
    lane: &Lane,
    observation: &Observation,
    is_plan_ready: bool,
    limits: Limits,
) -> DriverAction {
    let step = get_next_step(lane, observation);
    let stop_reason = match &step {
        NextStep::Review {
            subject: Subject::Plan(_),
            ..
        } if !is_plan_ready => Some(StopReason::OpenQuestions),
        NextStep::Review { subject, .. } if lane.find_active_rejection(subject).is_some() => {
            Some(StopReason::NoProgress(subject.gate()))
        }
        NextStep::Plan | NextStep::Revise(_) | NextStep::Implement | NextStep::Review { .. } => {
            lane.usage.find_exceeded_limit(limits)
        }
        _ => None,
    };
    stop_reason.map_or_else(|| select_action(step), DriverAction::Stop)
}

fn select_action(step: NextStep) -> DriverAction {
    match step {
        NextStep::Restore(_) | NextStep::Repair(_) | NextStep::Squash(_) | NextStep::Retry => {
            DriverAction::Stop(StopReason::UserActionRequired)
        }
        NextStep::Release | NextStep::Commit | NextStep::Done => DriverAction::Finish,
        step => DriverAction::Execute(step),
    }
}

/// Records `limits`, unless the lane is closed or already has them.
pub fn decide_limits(lane: &Lane, limits: Limits) -> Option<Event> {
    (lane.is_open() && limits.or(lane.limits) != lane.limits).then_some(Event::LimitsSet(limits))
}

/// Records `stop`, unless the lane is abandoned or has already stopped for the same reason.
pub fn decide_stop(lane: &Lane, stop: RunStop) -> Option<Event> {
    let is_abandoned = lane.close_reason == Some(CloseReason::Abandoned);
    (!is_abandoned && lane.stop.as_ref() != Some(&stop)).then_some(Event::RunStopped(stop))
}
