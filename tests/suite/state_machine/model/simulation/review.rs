//! Displays, the check, approvals and model reviews.

use twogate::model::command::{
    ApprovalInput, are_checks_due, decide_approval, decide_display, decide_gate_start,
    decide_model_verdict, decide_removed_checks,
};
use twogate::model::{
    Change, ContentHash, Decision, Event, Gate, Issue, Phase, Provider, RefusalReason,
    ReviewResponse, Reviewer, Subject,
};

use super::super::actions::ProviderBehavior;
use super::super::builders::{build_call_record, build_model_reviewer, build_review_response};
use super::super::git::{FAILING_CONTENT, diff_files, parse_tree_id};
use super::super::oracle::CallRole;
use super::{CommandError, Result, Simulation};

const CHECK_NAME: &str = "unit";

impl Simulation {
    pub(super) fn show(&mut self, gate: Gate) -> Result {
        let subject = self.lane.get_subject(&self.observe_lane(), gate)?;
        let findings = self.lane.list_open_findings(gate);
        let ids = findings.iter().map(|finding| finding.id).collect();
        self.append_events(decide_display(&self.lane, subject, ids, &Reviewer::User))
    }

    pub(super) fn approve(&mut self, gate: Gate) -> Result {
        let subject = self.lane.get_shown_subject(&self.observe_lane(), gate)?;
        self.run_checks(&subject)?;
        let change = compute_change(&subject);
        let input = ApprovalInput {
            gate,
            reviewer: &Reviewer::User,
            note: "",
            change,
        };
        self.append_event(decide_approval(&self.lane, &self.observe_lane(), input)?)
    }

    pub(super) fn review(&mut self) -> Result {
        let gate = self.get_pending_subject()?.gate();
        self.append_event(Event::ReviewStarted { gate })?;
        self.call_reviewer(gate, Phase::Review)?;
        self.show(gate)
    }

    /// Exits with 1 if the check fails or the reviewer rejects.
    pub(super) fn gate(&mut self) -> Result {
        self.run_fixes()?;
        self.run_checks(&self.get_pending_subject()?)?;
        let (subject, start) = match decide_gate_start(&self.lane, &self.observe_lane()) {
            Err(refusal) if matches!(refusal.reason, RefusalReason::CheckFails(..)) => {
                return Err(CommandError::Exit(1, refusal.to_string()));
            }
            result => result?,
        };
        let verdict_count = self.lane.verdict_count;
        self.append_event(start)?;
        let response = self.call_reviewer(subject.gate(), Phase::Gate)?;
        let responses = [(build_model_reviewer(Provider::Claude), response)];
        let change = compute_change(&subject);
        let verdict = decide_model_verdict(&self.lane, verdict_count, subject, &responses, change)?;
        let decision = verdict.decision;
        self.append_event(Event::VerdictRecorded(verdict))?;
        match decision {
            Decision::Approve => Ok(()),
            Decision::Revise => Err(CommandError::Exit(1, "revise".to_owned())),
        }
    }

    pub(super) fn run_checks(&mut self, subject: &Subject) -> Result {
        let Subject::Diff(diff) = subject else {
            return Ok(());
        };
        if !are_checks_due(&self.lane, &[CHECK_NAME], diff) {
            return Ok(());
        }
        self.append_events(decide_removed_checks(&self.lane, &[CHECK_NAME]))?;
        if self.lane.is_checked(CHECK_NAME, diff) {
            return Ok(());
        }
        self.append_event(Event::CheckCompleted {
            name: CHECK_NAME.to_owned(),
            definition: Some(ContentHash::compute("")),
            diff: diff.clone(),
            failure: self
                .git
                .files
                .contains(&FAILING_CONTENT)
                .then(|| "exit 1".to_owned()),
            duration_ms: 1000,
        })
    }

    pub(super) fn get_pending_subject(&self) -> Result<Subject> {
        let observation = self.observe_lane();
        Ok(self
            .lane
            .get_subject(&observation, self.lane.get_pending_gate(&observation))?)
    }

    fn call_reviewer(&mut self, gate: Gate, phase: Phase) -> Result<ReviewResponse> {
        self.start_provider().map_err(CommandError::Provider)?;
        let result = self.call_provider(match gate {
            Gate::Plan => CallRole::PlanReviewer,
            Gate::Review => CallRole::DiffReviewer,
        })?;
        let call = build_call_record(Some(100));
        self.append_event(Event::CallRecorded {
            phase,
            thread: None,
            call,
        })?;
        result.map_err(CommandError::Provider)?;
        let mut response = build_review_response(Decision::Approve);
        match self.action.behavior {
            ProviderBehavior::Approve => {
                let findings = self.lane.list_open_findings(gate);
                response.resolved = findings
                    .iter()
                    .map(|finding| finding.id.to_string())
                    .collect();
            }
            ProviderBehavior::Reject => response.blocking = vec![Issue::default()],
            _ => {}
        }
        Ok(response)
    }
}

fn compute_change(subject: &Subject) -> Change {
    match subject {
        Subject::Plan(_) => Change::default(),
        Subject::Diff(diff) => diff_files(parse_tree_id(&diff.base), parse_tree_id(&diff.tree)),
    }
}
