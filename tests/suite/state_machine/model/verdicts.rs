//! How the responses of several models become one verdict.

use twogate::model::{Decision, Gate, Issue, Provider, ReviewResponse, Verdict};

use super::builders::{build_model_reviewer, build_review_response};
use super::git::{INITIAL_FILES, diff_files};
use super::scenarios::{APPROVE_PLAN, FAIL_CHECK, IMPLEMENT, REJECT_DIFF, run_scenario};

/// Returns the verdict of Codex and then Claude, on a diff whose finding F1 is from `script`.
fn combine_responses(script: &str, responses: &[&ReviewResponse]) -> Verdict {
    let simulation = run_scenario(&[APPROVE_PLAN, IMPLEMENT, script]);
    let reviewers = [Provider::Codex, Provider::Claude].map(build_model_reviewer);
    let responses: Vec<_> = reviewers
        .into_iter()
        .zip(responses.iter().copied().cloned())
        .collect();
    Verdict::from_responses(
        simulation
            .lane
            .get_subject(&simulation.observe_lane(), Gate::Review)
            .unwrap(),
        &responses,
        &simulation.lane.list_open_findings(Gate::Review),
        diff_files(INITIAL_FILES, simulation.git.files),
    )
}

fn build_resolving_response(decision: Decision) -> ReviewResponse {
    ReviewResponse {
        resolved: vec![" f1 ".into()],
        ..build_review_response(decision)
    }
}

#[test]
fn verdict_approves_only_if_every_model_approves_and_resolves_every_finding() {
    let summarize = |responses: &[&ReviewResponse]| {
        let verdict = combine_responses(REJECT_DIFF, responses);
        assert_eq!(
            verdict.change.is_empty(),
            verdict.decision == Decision::Revise
        );
        let new_findings: Vec<_> = verdict
            .new_findings
            .iter()
            .map(|(reviewer, issue)| format!("{reviewer}: {}", issue.description))
            .collect();
        format!(
            "{:?}, {} resolved, {new_findings:?}",
            verdict.decision,
            verdict.resolved.len()
        )
    };
    let approval = build_resolving_response(Decision::Approve);
    let rejection = build_resolving_response(Decision::Revise);
    let issue = Issue {
        description: "Wrong.".into(),
        ..Issue::default()
    };
    let blocking = ReviewResponse {
        blocking: vec![issue],
        ..rejection.clone()
    };
    let deviating = ReviewResponse {
        plan_deviations: vec!["Extra.".into()],
        ..approval.clone()
    };

    assert_eq!(
        summarize(&[&approval, &approval]),
        "Approve, 1 resolved, []"
    );
    assert_eq!(summarize(&[]), "Revise, 1 resolved, []");
    assert_eq!(
        summarize(&[&approval, &build_review_response(Decision::Approve)]),
        "Revise, 0 resolved, []"
    );
    assert_eq!(
        summarize(&[&build_review_response(Decision::Revise)]),
        "Revise, 0 resolved, []"
    );
    assert_eq!(
        summarize(&[&approval, &rejection]),
        r#"Revise, 1 resolved, ["claude: Summary."]"#
    );
    assert_eq!(
        summarize(&[&blocking, &deviating]),
        r#"Revise, 1 resolved, ["codex: Wrong.", "claude: Extra."]"#
    );
    let (_, issue) = &combine_responses(REJECT_DIFF, &[&deviating]).new_findings[0];
    assert!(issue.location.contains("departure"));
}

#[test]
fn model_cannot_resolve_check_finding() {
    let verdict = combine_responses(FAIL_CHECK, &[&build_resolving_response(Decision::Approve)]);
    assert_eq!(verdict.decision, Decision::Revise);
    assert_eq!(verdict.resolved, []);
}

#[test]
fn note_names_reviewers_only_if_there_are_several() {
    let response = build_review_response(Decision::Approve);
    assert_eq!(combine_responses("", &[&response]).note, "Summary.");
    assert_eq!(
        combine_responses("", &[&response, &response]).note,
        "codex: Summary.\nclaude: Summary."
    );
}

#[test]
fn decision_schema_is_plain_enum() {
    let schema = schemars::schema_for!(Decision);
    assert_eq!(
        schema.get("enum"),
        Some(&serde_json::json!(["approve", "revise"]))
    );
    assert_eq!(schema.get("oneOf"), None);
}
