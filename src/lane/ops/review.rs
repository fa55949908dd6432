//! A model's review of the pending gate: as advice, or as the verdict.

use serde::Serialize;

use super::checks::run_checks;
use super::fixes::resume_fixes;
use super::model_review::{LaneReview, warn_if_config_modified};
use super::release::withdraw_receipt;
use super::status::{Status, build_status, build_status_after_display};
use crate::config::Settings;
use crate::lane::context::LaneContext;
use crate::lane::locks::{HoldsLaneLock, LaneLock, Locks, ReviewLock};
use crate::lane::observe::LaneView;
use crate::lane::options::{DisplayToken, Options};
use crate::lane::reconcile::load_view;
use crate::lane::scan::WorktreeCache;
use crate::lane::session::LaneSession;
use crate::model::{
    Decision, Event, Finding, FindingId, Gate, Lane, LaneName, ProcessTag, Provider, Providers,
    RefusalReason, ReviewResponse, Reviewer, Subject, WorktreeState, command,
};
use crate::review;
use crate::{Error, Result, Unquoted};

/// Models' findings, as advice for the user.
#[derive(Debug, Clone, Serialize)]
pub struct AdvisoryReview {
    /// The gate that was reviewed.
    pub gate: Gate,
    /// Each reviewer's response.
    pub reviews: Vec<ReviewerResponse>,
    /// The gate's open findings.
    pub findings: Vec<Finding>,
    /// The changed paths that the reviewers' prompt did not quote.
    pub unquoted: Vec<Unquoted>,
    /// The lane's status afterwards.
    pub status: Status,
    /// `None` if the review ran concurrently with a writer, or omitted a changed path.
    #[serde(skip)]
    pub display: Option<DisplayToken>,
}

/// One reviewer's response.
#[derive(Debug, Clone, Serialize)]
pub struct ReviewerResponse {
    /// The model that responded.
    #[serde(rename = "by")]
    pub reviewer: Reviewer,
    /// What it responded.
    #[serde(flatten)]
    pub response: ReviewResponse,
}

/// A verdict that models or checks gave.
#[derive(Debug, Clone, Serialize)]
pub struct GateResult {
    /// The gate that was reviewed.
    pub gate: Gate,
    /// The recorded decision.
    pub verdict: Decision,
    /// Who decided.
    #[serde(rename = "by")]
    pub reviewers: Vec<Reviewer>,
    /// Their reasons.
    pub summary: String,
    /// The findings that are open now.
    pub findings: Vec<Finding>,
    /// The findings that the verdict closed.
    #[serde(rename = "settled")]
    pub resolved: Vec<FindingId>,
    /// Remarks that do not block.
    pub nits: Vec<String>,
    /// The changed paths that the reviewers' prompt did not quote.
    pub unquoted: Vec<Unquoted>,
    /// The lane's status afterwards.
    pub status: Status,
}

impl GateResult {
    /// Whether the subject was approved.
    pub fn approved(&self) -> bool {
        self.verdict == Decision::Approve
    }
}

/// Gate 1 ignores writers. Gate 2 needs an unchanging tree.
pub(in crate::lane) enum ReviewSession<'a> {
    Plan(LaneSession<'a, LaneLock>),
    Diff(LaneSession<'a, ReviewLock>),
}

impl<'a> ReviewSession<'a> {
    pub fn open(lanes: &'a LaneContext, name: &LaneName, command: &str) -> Result<Self> {
        let is_plan_pending =
            |view: &LaneView| view.lane().get_pending_gate(&view.observation) == Gate::Plan;
        let view = load_view(lanes, name, &WorktreeCache::shallow())?;
        if is_plan_pending(&view) {
            let session = LaneSession::open(lanes, name, command)?;
            if is_plan_pending(&session) {
                return Ok(Self::Plan(session));
            }
        }
        resume_fixes(lanes, &view, command)?;
        LaneSession::open(lanes, name, command).map(Self::Diff)
    }

    pub fn view(&self) -> &LaneView {
        match self {
            Self::Plan(session) => session,
            Self::Diff(session) => session,
        }
    }
}

/// Returns who gives a verdict. The default is the provider that did not write.
pub(in crate::lane) fn select_reviewers(
    lane: &Lane,
    options: &Options,
    settings: &Settings,
) -> &'static [Provider] {
    options
        .provider
        .or(settings.provider)
        .unwrap_or_else(|| lane.select_default_reviewer(settings.writer))
        .as_slice()
}

pub(in crate::lane) fn advise(
    lanes: &LaneContext,
    name: &LaneName,
    options: &Options,
) -> Result<AdvisoryReview> {
    match ReviewSession::open(lanes, name, "review") {
        Ok(ReviewSession::Plan(session)) => advise_locked(&session, options),
        Ok(ReviewSession::Diff(session)) => advise_locked(&session, options),
        Err(Error::Refused(refusal))
            if matches!(refusal.reason, RefusalReason::WriterRunning(_)) =>
        {
            let mut session = LaneSession::without_locks(lanes, name)?;
            if !session.load_settings()?.allow_concurrent_review {
                return Err(Error::Refused(refusal));
            }
            lanes.warn(
                "a writer is running, so this review is advice only and counts for no gate"
                    .to_owned(),
            );
            if session.observation.worktree == WorktreeState::NotScanned {
                session.view.scan_worktree()?;
            }
            let subject = session
                .lane()
                .get_concurrent_subject(&session.observation)?;
            run_advisory_review(&session, subject, None, options)
        }
        Err(error) => Err(error),
    }
}

fn advise_locked(
    session: &LaneSession<impl HoldsLaneLock>,
    options: &Options,
) -> Result<AdvisoryReview> {
    let gate = session.lane().get_pending_gate(&session.observation);
    let subject = session.lane().get_subject(&session.observation, gate)?;
    run_advisory_review(
        session,
        subject,
        Some(session.locks.get_process_tag()),
        options,
    )
}

fn run_advisory_review<L: Locks>(
    session: &LaneSession<L>,
    subject: Subject,
    tag: Option<&ProcessTag>,
    options: &Options,
) -> Result<AdvisoryReview> {
    let gate = subject.gate();
    let settings = session.load_settings()?;
    let providers = options
        .provider
        .or(settings.provider)
        .unwrap_or(Providers::Codex);
    let review = LaneReview::prepare(session, subject, settings, providers.as_slice())?;
    let outcome = review.run(Event::ReviewStarted { gate }, tag, options)?;
    let view = &outcome.view;
    let is_display = L::HOLDS_LANE && outcome.is_complete;
    let status = if is_display {
        build_status_after_display(session.lanes, view, &review.subject)?
    } else {
        build_status(session.lanes, view)?
    };
    let responses = outcome.responses.into_iter();
    Ok(AdvisoryReview {
        gate,
        reviews: responses
            .map(|(reviewer, response)| ReviewerResponse { reviewer, response })
            .collect(),
        findings: clone_open_findings(view, gate),
        unquoted: review.list_unquoted(),
        status,
        display: is_display.then(|| DisplayToken::new(view.lane(), review.subject)),
    })
}

/// Runs the checks if gate 2 is pending, and then records the models' verdict.
pub(in crate::lane) fn run_gate(session: ReviewSession, options: &Options) -> Result<GateResult> {
    let view = session.view();
    let gate = view.lane().get_pending_gate(&view.observation);
    view.lane().get_subject(&view.observation, gate)?;
    let mut session = match session {
        ReviewSession::Plan(session) => {
            return record_model_verdict(&session, session.load_settings()?, options);
        }
        ReviewSession::Diff(session) => session,
    };
    let lanes = session.lanes;
    let settings = session.load_settings()?;
    if gate == Gate::Review {
        // A missing reviewer is reported before the checks take their time.
        if !settings.checks.is_empty() {
            review::check_reviewers(
                &lanes.context,
                select_reviewers(session.lane(), options, &settings),
            )?;
        }
        session = run_checks(session, &settings)?;
    }
    let Err(refusal) = session.lane().ensure_checks_passed(gate) else {
        return record_model_verdict(&session, settings, options);
    };
    warn_if_config_modified(lanes, &session)?;
    let findings = clone_open_findings(&session, gate);
    let failing_checks = findings.iter().filter(|finding| finding.is_check());
    Ok(GateResult {
        gate,
        verdict: Decision::Revise,
        reviewers: failing_checks
            .map(|finding| finding.reviewer.clone())
            .collect(),
        summary: refusal.to_string(),
        findings,
        resolved: Vec::new(),
        nits: Vec::new(),
        unquoted: Vec::new(),
        status: build_status(lanes, &session)?,
    })
}

fn record_model_verdict(
    session: &LaneSession<impl HoldsLaneLock>,
    settings: Settings,
    options: &Options,
) -> Result<GateResult> {
    let lanes = session.lanes;
    let (subject, start) = command::decide_gate_start(session.lane(), &session.observation)?;
    let gate = subject.gate();
    let providers = select_reviewers(session.lane(), options, &settings);
    let review = LaneReview::prepare(session, subject, settings, providers)?;
    session.store_plan()?;
    let outcome = review.run(start, Some(session.locks.get_process_tag()), options)?;
    let unquoted = review.list_unquoted();
    let change = review.load_change()?;
    let mut recorded_verdict = None;
    lanes.store.append(session.name(), |record| {
        let verdict = command::decide_model_verdict(
            &record.lane,
            session.lane().verdict_count,
            review.subject,
            &outcome.responses,
            change,
        )?;
        if verdict.decision == Decision::Revise {
            withdraw_receipt(lanes, &outcome.view)?;
        }
        Ok(vec![Event::VerdictRecorded(
            recorded_verdict.insert(verdict).clone(),
        )])
    })?;
    let verdict = recorded_verdict.expect("the append succeeded");
    let view = session.observe(&outcome.view.to_cache())?;
    Ok(GateResult {
        gate,
        verdict: verdict.decision,
        reviewers: verdict.reviewers,
        summary: verdict.note,
        findings: clone_open_findings(&view, gate),
        resolved: verdict.resolved,
        nits: verdict.nits,
        unquoted,
        status: build_status(lanes, &view)?,
    })
}

fn clone_open_findings(view: &LaneView, gate: Gate) -> Vec<Finding> {
    view.lane()
        .list_open_findings(gate)
        .into_iter()
        .cloned()
        .collect()
}
