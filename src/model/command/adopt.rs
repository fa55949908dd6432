//! Lanes whose plan no turn wrote: `adopt` and `--no-plan`.

use crate::model::{
    Base, CloseReason, Event, Gate, Lane, Observation, PlanSource, Refusal, RefusalReason,
    SuppliedPlan,
};

/// Makes the brief `plan`, unless the lane has a plan. A supplied brief that no turn has received,
/// and that has no open finding, is replaced by a different one.
pub fn decide_brief_plan(lane: &Lane, plan: SuppliedPlan) -> Option<Event> {
    let is_replaceable = lane.plan.as_ref().is_none_or(|current| {
        current.source == PlanSource::Brief
            && current.brief != plan.brief
            && lane.work.is_none()
            && lane.list_open_findings(Gate::Plan).is_empty()
    });
    (lane.is_open() && is_replaceable).then_some(Event::PlanSupplied(plan))
}

/// What `adopt` does with a lane.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AdoptAction {
    /// Open the lane with no state, and adopt the change.
    Open,
    /// Adopt the change in the existing lane, which has landed or has no work.
    Adopt,
    /// The lane has adopted the change already. Only its intent and its adopter can change.
    Update,
}

/// `lane` is `None` if it does not exist. `requested_base` is the base that the user named.
pub fn select_adopt_action(
    lane: Option<&Lane>,
    requested_base: Option<&Base>,
) -> Result<AdoptAction, Refusal> {
    let Some(lane) = lane else {
        return Ok(AdoptAction::Open);
    };
    match (&lane.close_reason, &lane.work, &lane.plan) {
        (Some(CloseReason::Abandoned), ..) => Ok(AdoptAction::Open),
        (Some(CloseReason::Landed(_)), ..) | (None, None, None) => Ok(AdoptAction::Adopt),
        (None, Some(work), _) if work.adoption.is_some() => {
            if requested_base.is_some_and(|base| *base != work.base) {
                return lane.refuse(RefusalReason::OtherBase);
            }
            Ok(AdoptAction::Update)
        }
        _ => lane.refuse(RefusalReason::NotAdoptable),
    }
}

/// Records the `intent` of an adopted lane again, unless neither it nor its supplier is new. That
/// approves it, so an open finding on the intent refuses.
pub fn decide_intent_update(
    lane: &Lane,
    observation: &Observation,
    intent: SuppliedPlan,
) -> Result<Option<Event>, Refusal> {
    if !lane.list_open_findings(Gate::Plan).is_empty() {
        return lane.refuse(RefusalReason::Unapproved(Gate::Plan));
    }
    let expected = (intent.plan.clone(), vec![intent.supplier.clone()]);
    let approval = lane.plan.as_ref().and_then(|plan| plan.approval.as_ref());
    if approval == Some(&expected) && observation.plan.as_ref() == Some(&intent.plan) {
        return Ok(None);
    }
    Ok(Some(Event::PlanSupplied(intent)))
}
