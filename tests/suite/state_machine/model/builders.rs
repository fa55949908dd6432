//! Values that the simulation and the direct tests share.

use std::collections::BTreeSet;

use twogate::model::{
    CallRecord, CheckpointId, ContentHash, Decision, Event, Failure, FailureKind, FindingId,
    GitDirectory, Lane, PlanHash, PlanSource, Provider, RepoPath, ReviewResponse, Reviewer,
    SuppliedPlan, ThreadId, UnhashablePaths, UnhashableReason, Usage,
};

/// Returns the lane `x` after `events`.
pub fn replay_events(events: &[Event]) -> Lane {
    Lane::replay("x".parse().unwrap(), events)
}

/// Parses paths that are separated by spaces.
pub fn parse_paths(text: &str) -> BTreeSet<RepoPath> {
    text.split_whitespace().map(RepoPath::new).collect()
}

pub fn build_thread_id(number: usize) -> ThreadId {
    format!("00000000-0000-7000-8000-{number:012}")
        .parse()
        .unwrap()
}

pub fn build_checkpoint_id(number: usize) -> CheckpointId {
    format!("{number:012}").parse().unwrap()
}

pub fn build_finding_id(number: usize) -> FindingId {
    format!("F{number}").parse().unwrap()
}

/// Returns a call of 700 ms. Its other token counts are fixed fractions of `input_tokens`.
pub fn build_call_record(input_tokens: Option<u64>) -> CallRecord {
    CallRecord {
        provider: Provider::Codex,
        model: None,
        effort: String::new(),
        duration_ms: 700,
        usage: input_tokens.map(|input| Usage {
            input,
            cached: input / 2,
            output: input / 10,
        }),
        cost: None,
    }
}

pub fn build_failure(kind: FailureKind, detail: &str) -> Failure {
    Failure {
        provider: Provider::Codex,
        kind,
        detail: detail.to_owned(),
        hint: String::new(),
    }
}

pub fn build_model_reviewer(provider: Provider) -> Reviewer {
    Reviewer::Model {
        provider,
        model: None,
        effort: None,
    }
}

/// Returns a response that raises and resolves nothing.
pub fn build_review_response(verdict: Decision) -> ReviewResponse {
    ReviewResponse {
        verdict,
        summary: "Summary.".to_owned(),
        blocking: Vec::new(),
        plan_deviations: Vec::new(),
        nits: Vec::new(),
        resolved: Vec::new(),
        reviewed_paths: Vec::new(),
    }
}

/// Returns the path `a` in the current directory.
pub fn build_unhashable_paths(reason: UnhashableReason) -> UnhashablePaths {
    UnhashablePaths {
        reason,
        paths: vec![RepoPath::new("a")],
        directory: GitDirectory::default(),
    }
}

pub fn build_supplied_plan(source: PlanSource, text: &str, supplier: Reviewer) -> SuppliedPlan {
    SuppliedPlan {
        source,
        brief: ContentHash::compute(text),
        plan: PlanHash::compute(format!("{text}\n")),
        supplier,
    }
}
