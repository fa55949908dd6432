//! Displays, checks, verdicts and waivers.

use crate::model::{
    Change, DiffKey, Event, Finding, FindingId, Gate, Lane, Observation, Refusal, RefusalReason,
    ReviewResponse, Reviewer, Subject, Verdict,
};

#[derive(Debug, Clone)]
pub struct ApprovalInput<'a> {
    pub gate: Gate,
    pub reviewer: &'a Reviewer,
    pub note: &'a str,
    /// The change of the displayed diff. It is empty at gate 1.
    pub change: Change,
}

/// Records that `subject` and `findings` reached `reviewer`, unless that changes nothing.
pub fn decide_display(
    lane: &Lane,
    subject: Subject,
    findings: Vec<FindingId>,
    reviewer: &Reviewer,
) -> Option<Event> {
    let event = Event::Shown {
        subject,
        findings,
        reviewer: reviewer.clone(),
    };
    let mut updated = lane.clone();
    updated.apply(&event);
    (lane.is_open() && updated != *lane).then_some(event)
}

/// Whether any of `check_names` must run on `diff`, or a check's finding is open.
pub fn are_checks_due(lane: &Lane, check_names: &[&str], diff: &DiffKey) -> bool {
    check_names.iter().any(|name| !lane.is_checked(name, diff))
        || lane
            .list_open_findings(Gate::Review)
            .into_iter()
            .any(Finding::is_check)
}

/// Closes the findings of the checks that are not in `check_names`, as after a rebase.
pub fn decide_removed_checks(lane: &Lane, check_names: &[&str]) -> Vec<Event> {
    let findings = lane.list_open_findings(Gate::Review).into_iter();
    findings
        .filter(|finding| {
            matches!(&finding.reviewer, Reviewer::Check(name) if !check_names.contains(&name.as_str()))
        })
        .map(|finding| Event::Waived {
            finding: finding.id,
            reason: "the lane's base no longer has this check".to_owned(),
            reviewer: finding.reviewer.clone(),
        })
        .collect()
}

/// Approves what was displayed. The caller runs the checks first.
pub fn decide_approval(
    lane: &Lane,
    observation: &Observation,
    input: ApprovalInput,
) -> Result<Event, Refusal> {
    let (subject, resolved) = lane.check_can_approve(observation, input.gate, input.reviewer)?;
    let reviewer = input.reviewer.clone();
    let verdict = Verdict::approval(subject, reviewer, input.note, resolved, input.change);
    Ok(Event::VerdictRecorded(verdict))
}

pub fn decide_rejection(
    lane: &Lane,
    observation: &Observation,
    gate: Gate,
    reviewer: &Reviewer,
    note: &str,
) -> Result<Event, Refusal> {
    let subject = lane.get_subject(observation, gate)?;
    Ok(Event::VerdictRecorded(Verdict::rejection(
        subject,
        reviewer.clone(),
        note,
    )))
}

pub fn decide_waiver(
    lane: &Lane,
    finding: FindingId,
    reviewer: &Reviewer,
    reason: &str,
) -> Result<Event, Refusal> {
    lane.check_can_waive(finding)?;
    Ok(Event::Waived {
        finding,
        reason: reason.to_owned(),
        reviewer: reviewer.clone(),
    })
}

/// Starts a model's review of the pending gate, and returns its subject. The caller runs the checks
/// first, so that a failing one costs no call.
pub fn decide_gate_start(
    lane: &Lane,
    observation: &Observation,
) -> Result<(Subject, Event), Refusal> {
    let gate = lane.get_pending_gate(observation);
    lane.ensure_checks_passed(gate)?;
    Ok((
        lane.get_subject(observation, gate)?,
        Event::GateStarted { gate },
    ))
}

/// Returns the models' verdict on `subject`, unless the lane got another verdict since the review
/// started at `initial_verdict_count`.
pub fn decide_model_verdict(
    lane: &Lane,
    initial_verdict_count: usize,
    subject: Subject,
    responses: &[(Reviewer, ReviewResponse)],
    change: Change,
) -> Result<Verdict, Refusal> {
    if lane.verdict_count != initial_verdict_count {
        return lane.refuse(RefusalReason::Superseded);
    }
    let open_findings = lane.list_open_findings(subject.gate());
    Ok(Verdict::from_responses(
        subject,
        responses,
        &open_findings,
        change,
    ))
}
