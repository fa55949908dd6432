use twogate::model::command::{
    ApprovalInput, are_checks_due, decide_approval, decide_display, decide_gate_start,
    decide_model_verdict, decide_rejection, decide_removed_checks, decide_waiver,
};
use twogate::model::{
    Change, CloseReason, Decision, Event, Gate, Issue, Lane, Provider, RefusalReason, Reviewer,
    Subject, Verdict,
};

use super::super::builders::{build_finding_id, build_model_reviewer, build_review_response};
use super::super::git::{INITIAL_FILES, diff_files};
use super::super::scenarios::{
    APPROVE_DIFF, APPROVE_PLAN, FAIL_CHECK, IMPLEMENT, PLAN, REJECT_DIFF, run_scenario,
};

#[test]
fn display_is_recorded_only_if_it_changes_open_lane() {
    let simulation = run_scenario(&[APPROVE_PLAN, IMPLEMENT, REJECT_DIFF]);
    let subject = simulation
        .lane
        .get_subject(&simulation.observe_lane(), Gate::Review)
        .unwrap();
    let findings = vec![build_finding_id(1)];
    let decide =
        |lane: &Lane, reviewer| decide_display(lane, subject.clone(), findings.clone(), reviewer);
    let mut lane = simulation.lane;
    let expected = Event::Shown {
        subject: subject.clone(),
        findings: findings.clone(),
        reviewer: Reviewer::User,
    };
    assert_eq!(decide(&lane, &Reviewer::User).as_ref(), Some(&expected));
    lane.apply(&expected);
    assert_eq!(decide(&lane, &Reviewer::User), None);
    assert!(decide(&lane, &Reviewer::HostAgent).is_some());
    lane.apply(&Event::Closed(CloseReason::Abandoned));
    assert_eq!(decide(&lane, &Reviewer::HostAgent), None);
}

#[test]
fn checks_are_due_without_result_or_with_open_check_finding() {
    let are_due = |scripts: &[&str], check_names: &[&str]| {
        let simulation = run_scenario(scripts);
        let diff = simulation
            .lane
            .get_diff_key(&simulation.observe_lane())
            .unwrap();
        are_checks_due(&simulation.lane, check_names, &diff)
    };
    assert!(are_due(&[APPROVE_PLAN, IMPLEMENT], &["unit"]));
    assert!(!are_due(
        &[APPROVE_PLAN, IMPLEMENT, APPROVE_DIFF],
        &["unit"]
    ));
    assert!(are_due(
        &[APPROVE_PLAN, IMPLEMENT, APPROVE_DIFF],
        &["unit", "lint"]
    ));
    assert!(are_due(&[APPROVE_PLAN, FAIL_CHECK], &[]));
    assert!(!are_due(&[APPROVE_PLAN, IMPLEMENT, REJECT_DIFF], &[]));
}

#[test]
fn removed_check_closes_its_finding_and_starts_no_waiver() {
    let mut lane = run_scenario(&[APPROVE_PLAN, FAIL_CHECK, REJECT_DIFF]).lane;
    assert_eq!(decide_removed_checks(&lane, &["unit"]), []);
    let expected = [Event::Waived {
        finding: build_finding_id(1),
        reason: "the lane's base no longer has this check".to_owned(),
        reviewer: Reviewer::Check("unit".to_owned()),
    }];
    assert_eq!(decide_removed_checks(&lane, &["lint"]), expected);
    lane.apply(&expected[0]);
    assert_eq!(lane.ensure_checks_passed(Gate::Review), Ok(()));
    assert!(!lane.is_waiver_active(&lane.findings[0]));
}

#[test]
fn approval_resolves_findings_that_were_shown_to_reviewer() {
    let simulation = run_scenario(&[APPROVE_PLAN, IMPLEMENT, REJECT_DIFF, "twogate show x diff"]);
    let observation = simulation.observe_lane();
    let change = diff_files(INITIAL_FILES, simulation.git.files);
    let decide = |reviewer| {
        let input = ApprovalInput {
            gate: Gate::Review,
            reviewer,
            note: "Fine",
            change: change.clone(),
        };
        decide_approval(&simulation.lane, &observation, input).map_err(|refusal| refusal.reason)
    };
    let expected = Verdict {
        subject: simulation
            .lane
            .get_subject(&observation, Gate::Review)
            .unwrap(),
        decision: Decision::Approve,
        reviewers: vec![Reviewer::User],
        note: "Fine".to_owned(),
        new_findings: Vec::new(),
        resolved: vec![build_finding_id(1)],
        nits: Vec::new(),
        change: change.clone(),
    };
    assert_eq!(
        decide(&Reviewer::User),
        Ok(Event::VerdictRecorded(expected))
    );
    assert_eq!(
        decide(&Reviewer::HostAgent),
        Err(RefusalReason::FindingNotShown(
            Gate::Review,
            build_finding_id(1)
        ))
    );
}

#[test]
fn rejection_requires_subject_and_raises_note_as_finding() {
    let simulation = run_scenario(&[APPROVE_PLAN]);
    let observation = simulation.observe_lane();
    let decide = |gate| {
        decide_rejection(
            &simulation.lane,
            &observation,
            gate,
            &Reviewer::HostAgent,
            "No",
        )
        .map_err(|refusal| refusal.reason)
    };
    let issue = Issue {
        description: "No".to_owned(),
        ..Issue::default()
    };
    let expected = Verdict {
        subject: Subject::Plan(observation.plan.clone().unwrap()),
        decision: Decision::Revise,
        reviewers: vec![Reviewer::HostAgent],
        note: String::new(),
        new_findings: vec![(Reviewer::HostAgent, issue)],
        resolved: Vec::new(),
        nits: Vec::new(),
        change: Change::default(),
    };
    assert_eq!(decide(Gate::Plan), Ok(Event::VerdictRecorded(expected)));
    assert_eq!(decide(Gate::Review), Err(RefusalReason::NotImplemented));
}

#[test]
fn waiver_requires_open_finding() {
    let mut lane = run_scenario(&[PLAN, "twogate reject x plan No"]).lane;
    let decide = |lane: &Lane, finding| {
        decide_waiver(lane, finding, &Reviewer::User, "Fine").map_err(|refusal| refusal.reason)
    };
    let finding = build_finding_id(1);
    let unknown_finding = build_finding_id(2);
    let expected = Event::Waived {
        finding,
        reason: "Fine".to_owned(),
        reviewer: Reviewer::User,
    };
    assert_eq!(
        decide(&lane, unknown_finding),
        Err(RefusalReason::NoSuchFinding(unknown_finding))
    );
    assert_eq!(decide(&lane, finding).as_ref(), Ok(&expected));
    assert!(!lane.is_waiver_active(&lane.findings[0]));
    lane.apply(&expected);
    assert!(lane.is_waiver_active(&lane.findings[0]));
    assert_eq!(
        decide(&lane, finding),
        Err(RefusalReason::NoSuchFinding(finding))
    );
}

#[test]
fn gate_starts_on_pending_subject() {
    let cases: [(&[&str], _); 2] = [
        (&[PLAN], Gate::Plan),
        (&[APPROVE_PLAN, IMPLEMENT], Gate::Review),
    ];
    for (scripts, gate) in cases {
        let simulation = run_scenario(scripts);
        let observation = simulation.observe_lane();
        let subject = simulation.lane.get_subject(&observation, gate).unwrap();
        let expected = Ok((subject, Event::GateStarted { gate }));
        assert_eq!(decide_gate_start(&simulation.lane, &observation), expected);
    }
}

#[test]
fn gate_does_not_start_while_check_fails() {
    let simulation = run_scenario(&[APPROVE_PLAN, FAIL_CHECK]);
    assert_eq!(
        decide_gate_start(&simulation.lane, &simulation.observe_lane())
            .unwrap_err()
            .reason,
        RefusalReason::CheckFails(Reviewer::Check("unit".to_owned()), build_finding_id(1))
    );
    assert!(
        !simulation
            .list_events()
            .any(|event| matches!(event, Event::GateStarted { .. }))
    );
}

#[test]
fn model_verdict_is_refused_after_concurrent_verdict() {
    let simulation = run_scenario(&[APPROVE_PLAN, IMPLEMENT, REJECT_DIFF]);
    let subject = simulation
        .lane
        .get_subject(&simulation.observe_lane(), Gate::Review)
        .unwrap();
    let responses = [(
        build_model_reviewer(Provider::Claude),
        build_review_response(Decision::Approve),
    )];
    let decide = |verdict_count| {
        decide_model_verdict(
            &simulation.lane,
            verdict_count,
            subject.clone(),
            &responses,
            Change::default(),
        )
    };
    assert_eq!(decide(1).unwrap_err().reason, RefusalReason::Superseded);
    assert_eq!(
        decide(2).unwrap().decision,
        Decision::Revise,
        "F1 is not resolved"
    );
}
