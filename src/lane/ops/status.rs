//! The status of lanes.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Serialize;

use super::outcome::{StopSummary, find_unmerged_branch, list_nits};
use crate::Result;
use crate::git::Repo;
use crate::lane::broken::BrokenLane;
use crate::lane::context::LaneContext;
use crate::lane::job::has_running_job;
use crate::lane::observe::LaneView;
use crate::lane::options::{DEFAULT_QUEUE_BRANCH, DisplayToken};
use crate::lane::reconcile::{load_open_views, load_view};
use crate::lane::scan::WorktreeCache;
use crate::lane::tracking::publication::get_close_hint;
use crate::lane::writer::resolve_lane_writer;
use crate::model::{
    Author, CallRecord, CloseReason, CommitId, Event, Finding, FindingStatus, Gate, Lane,
    LaneCommand, LaneName, LaneState, NextStep, Observation, Phase, Provider, Reviewer, Subject,
    TreeId, TurnOutcome, UnhashableReason, Usage, Work, WorktreeState, get_next_step,
};
use crate::store::LaneRecord;

/// The status of one lane.
#[derive(Debug, Clone, Serialize)]
pub struct Status {
    /// The lane's name.
    pub name: LaneName,
    /// Its state, in one word.
    pub state: LaneState,
    /// The reason for `state`, in one line.
    pub detail: String,
    /// `judge`, `person`, `command`, or the writer: `codex` or `claude`. `None` if it is finished.
    pub waiting_on: Option<&'static str>,
    /// The command that executes the next step.
    pub next: Option<String>,
    /// Whether it has work that both approvals do not cover.
    #[serde(rename = "pending")]
    pub is_pending: bool,
    /// The root of its worktree.
    pub worktree: PathBuf,
    /// The branch that it writes on.
    pub branch: Option<String>,
    /// The commit that its change is relative to.
    pub base: Option<CommitId>,
    /// Its plan file, which the user may edit.
    pub plan_path: PathBuf,
    /// Who adopted its change. `None` if turns wrote it from the start.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub adopted_by: Option<Author>,
    /// Who approved the plan, if that approval is valid.
    pub plan_approved_by: Option<Vec<Reviewer>>,
    /// Who approved the diff, if that approval is valid.
    pub diff_approved_by: Option<Vec<Reviewer>>,
    /// Whether the diff was approved on another base.
    #[serde(rename = "carried")]
    pub approval_transferred: bool,
    /// The open findings.
    pub findings: Vec<Finding>,
    /// The number of rejections.
    #[serde(rename = "rounds")]
    pub round_count: u32,
    /// Its usage, by phase and provider.
    pub usage: Vec<UsageSummary>,
    /// Why its last run ended early, until the lane makes progress.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stop: Option<StopSummary>,
    /// Whether it has landed on its own branch or on `twogate-queue`, and no branch of the user has
    /// its change.
    #[serde(rename = "unmerged", skip_serializing_if = "std::ops::Not::not")]
    pub is_unmerged: bool,
    /// The remarks of the models' latest verdict that do not block. This text is untrusted.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub nits: Vec<String>,
    /// The final message of the latest writing turn, for a lane that is requested by name, stopped,
    /// released or unmerged. This text is untrusted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_message: Option<String>,
}

/// What one provider used in one phase. `None` means that a call did not report the value.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct UsageSummary {
    /// The purpose of the calls.
    pub phase: Phase,
    /// The provider that was called.
    pub provider: Provider,
    /// The number of calls.
    #[serde(rename = "calls")]
    pub call_count: usize,
    /// Their total duration.
    #[serde(rename = "millis")]
    pub duration_ms: u64,
    /// Their total tokens.
    pub tokens: Option<Usage>,
    /// Their total cost in US dollars.
    pub cost: Option<f64>,
}

/// The status of several lanes.
#[derive(Debug, Clone, Serialize)]
pub struct StatusList {
    /// The requested lanes.
    pub lanes: Vec<Status>,
    /// The number of closed lanes that are omitted.
    #[serde(rename = "closed")]
    pub closed_count: usize,
    /// The lanes that could not be read, and are omitted.
    #[serde(rename = "broken", skip_serializing_if = "Vec::is_empty")]
    pub broken_lanes: Vec<BrokenLane>,
}

/// A lane's journal and status from one observation, for a report.
pub(crate) struct LaneSnapshot {
    pub record: LaneRecord,
    pub status: Status,
    /// The lane's worktree, or the caller's if that no longer exists.
    pub repo: Repo,
    /// The tree of the worktree, if the lane is checked out.
    pub tree: Option<TreeId>,
}

impl UsageSummary {
    #[doc(hidden)]
    pub fn from_lane(lane: &Lane) -> Vec<Self> {
        let mut groups = BTreeMap::<_, Vec<&CallRecord>>::new();
        for (phase, call) in &lane.usage.calls {
            groups
                .entry((*phase, call.provider))
                .or_default()
                .push(call);
        }
        let summarize = |((phase, provider), calls): (_, Vec<&CallRecord>)| Self {
            phase,
            provider,
            call_count: calls.len(),
            duration_ms: calls
                .iter()
                .fold(0, |sum, call| call.duration_ms.saturating_add(sum)),
            tokens: calls.iter().map(|call| call.usage).sum(),
            cost: calls.iter().map(|call| call.cost).sum(),
        };
        groups.into_iter().map(summarize).collect()
    }
}

pub(in crate::lane) fn get_status(lanes: &LaneContext, name: &LaneName) -> Result<Status> {
    let view = load_view(lanes, name, &WorktreeCache::default())?;
    let mut status = build_status(lanes, &view)?;
    if status.last_message.is_none() {
        status.last_message = view.record.load_last_message();
    }
    Ok(status)
}

pub(in crate::lane) fn load_snapshot(lanes: &LaneContext, name: &LaneName) -> Result<LaneSnapshot> {
    let view = load_view(lanes, name, &WorktreeCache::default())?;
    let status = build_status(lanes, &view)?;
    let tree = match view.observation.worktree {
        WorktreeState::CheckedOut(state) => Some(state.tree),
        _ => None,
    };
    Ok(LaneSnapshot {
        record: view.record,
        status,
        repo: view.repo,
        tree,
    })
}

pub(in crate::lane) fn list_statuses(
    lanes: &LaneContext,
    include_closed: bool,
) -> Result<StatusList> {
    let cache = WorktreeCache::default();
    let (mut views, mut broken_lanes) = load_open_views(lanes, &cache, |_| true)?;
    // This includes a lane that the observation has just closed.
    let closed_names = lanes.store.list_closed_lanes()?;
    views.retain(|view| closed_names.binary_search(view.name()).is_err());
    let mut selected_names = lanes.store.list_unmerged_markers()?;
    if include_closed {
        selected_names.clone_from(&closed_names);
    }
    let mut closed_count = closed_names.len();
    for name in &selected_names {
        if closed_names.binary_search(name).is_ok() {
            closed_count -= 1;
            match load_view(lanes, name, &cache) {
                Ok(view) => views.push(view),
                Err(error) => broken_lanes.push(BrokenLane::new(lanes, name, error)?),
            }
        }
    }
    let mut statuses = Vec::new();
    for view in &views {
        match build_status(lanes, view) {
            Ok(status) if !include_closed && !view.lane().is_open() && !status.is_unmerged => {
                closed_count += 1;
            }
            Ok(status) => statuses.push(status),
            Err(error) => broken_lanes.push(BrokenLane::new(lanes, view.name(), error)?),
        }
    }
    Ok(StatusList {
        lanes: statuses,
        closed_count,
        broken_lanes,
    })
}

pub(in crate::lane) fn build_status(lanes: &LaneContext, view: &LaneView) -> Result<Status> {
    summarize_lane(lanes, view, view.lane(), view.observation.is_busy)
}

/// Returns the status that the lane will have once `subject` has been displayed.
pub(super) fn build_status_after_display(
    lanes: &LaneContext,
    view: &LaneView,
    subject: &Subject,
) -> Result<Status> {
    let DisplayToken {
        subject, findings, ..
    } = DisplayToken::new(view.lane(), subject.clone());
    let mut lane = view.lane().clone();
    lane.apply(&Event::Shown {
        subject,
        findings,
        reviewer: lanes.reviewer.clone(),
    });
    summarize_lane(lanes, view, &lane, false)
}

fn summarize_lane(
    lanes: &LaneContext,
    view: &LaneView,
    lane: &Lane,
    is_busy: bool,
) -> Result<Status> {
    let is_busy = is_busy || has_running_job(lanes, &lane.name)?;
    let observation = &Observation {
        is_busy,
        ..view.observation.clone()
    };
    let step = get_next_step(lane, observation);
    let approval = if !lane.is_open() || observation.worktree.is_not_checked_out() {
        lane.get_valid_approval(observation).ok()
    } else {
        lane.get_diff_approval(observation).ok()
    };
    let plan_approval = match lane.get_pending_gate(observation) {
        Gate::Plan => None,
        Gate::Review => lane.plan.as_ref().and_then(|plan| plan.approval.as_ref()),
    };
    let mut detail = describe_step(lane, observation, &step);
    if let Some(hint) = get_step_hint(view, &step)? {
        detail.extend(["; ", &hint]);
    }
    let mut next = step
        .get_remedy()
        .map(|remedy| remedy.format_command(&lane.name));
    let unmerged_branch = find_unmerged_branch(lanes, lane)?;
    let is_on_queue_branch = unmerged_branch == Some(DEFAULT_QUEUE_BRANCH);
    if let Some(branch) = unmerged_branch {
        detail.extend(["; ", branch, " is not merged"]);
        next = Some(if is_on_queue_branch {
            format!("git merge {branch}")
        } else {
            LaneCommand::Land.format(&lane.name)
        });
    }
    let is_unmerged = unmerged_branch.is_some();
    let mut stop = None;
    if !is_busy && !is_on_queue_branch && (lane.is_open() || is_unmerged) {
        stop = lane.stop.as_ref().map(|stop| StopSummary::new(stop, lane));
    }
    let mut last_message = None;
    if stop.is_some() || is_unmerged || step == NextStep::Commit {
        last_message = view.record.load_last_message();
    }
    let managed_branch = lane
        .managed_worktree
        .as_ref()
        .map(|managed| &managed.branch);
    let findings = lane.findings.iter();
    Ok(Status {
        name: lane.name.clone(),
        state: LaneState::compute(lane, observation),
        detail,
        waiting_on: match step {
            NextStep::Done if !is_unmerged => None,
            NextStep::Wait => Some("command"),
            NextStep::Review { .. } => Some("judge"),
            NextStep::Plan | NextStep::Revise(_) | NextStep::Implement => {
                // The command that takes the step reports invalid settings.
                let writer = resolve_lane_writer(lanes, view).unwrap_or(lane.get_writer());
                Some(writer.name())
            }
            _ => Some("person"),
        },
        next,
        is_pending: lane.is_pending(observation),
        worktree: view.repo.root().to_owned(),
        branch: lane.location.branch.as_ref().or(managed_branch).cloned(),
        base: lane.work.as_ref().and_then(|work| work.base.commit.clone()),
        plan_path: view.record.plan_path(),
        adopted_by: lane.work.as_ref().and_then(Work::get_adopter),
        plan_approved_by: plan_approval.map(|(_, reviewers)| reviewers.clone()),
        diff_approved_by: approval.map(|approval| approval.reviewers.clone()),
        approval_transferred: approval.is_some_and(|approval| approval.is_transferred),
        findings: findings
            .filter(|finding| finding.status == FindingStatus::Open)
            .cloned()
            .collect(),
        round_count: lane.usage.round_count,
        usage: UsageSummary::from_lane(lane),
        stop,
        is_unmerged,
        nits: list_nits(&view.record),
        last_message,
    })
}

/// Returns what the user should know besides the command for `step`.
fn get_step_hint(view: &LaneView, step: &NextStep) -> Result<Option<String>> {
    Ok(match step {
        NextStep::Review {
            subject: Subject::Plan(_),
            ..
        } if view
            .decode_plan()
            .is_ok_and(|plan| !view.lane().is_plan_ready(&plan)) =>
        {
            Some(format!(
                "it has open questions, which `twogate revise {} ANSWERS` answers",
                view.name()
            ))
        }
        NextStep::Review { .. } => get_close_hint(&view.scan, view.lane(), &view.observation)?,
        NextStep::Repair(paths) if paths.reason == UnhashableReason::Unmerged => {
            Some("resolve the conflicts first".to_owned())
        }
        NextStep::Repair(paths) if paths.reason == UnhashableReason::SandboxMount => {
            Some(paths.format_hint())
        }
        _ => None,
    })
}

fn describe_step(lane: &Lane, observation: &Observation, step: &NextStep) -> String {
    let turn_failure = match lane.turn.as_ref().and_then(|turn| turn.outcome.as_ref()) {
        Some(TurnOutcome::Failed(reason)) => Some(reason.as_str()),
        Some(TurnOutcome::Interrupted) => Some("the last turn was interrupted"),
        _ => None,
    };
    let is_rebase_incomplete = lane
        .work
        .as_ref()
        .is_some_and(|work| work.rebase.is_some() || work.pending_approval.is_some());
    let description = match step {
        NextStep::Done => match &lane.close_reason {
            Some(CloseReason::Landed(commit)) => &format!("its change is in {commit:.12}"),
            _ => "its edits were left where they were",
        },
        NextStep::Wait => match (lane.get_open_turn(), &observation.writer) {
            (Some(turn), _) if observation.is_busy => {
                let writer = lane.get_writer().title();
                &format!("{writer} is working on `{}`", turn.phase)
            }
            (_, Some(writer)) => &format!("a writer is running: {writer}"),
            _ => "a command is working on it",
        },
        NextStep::Plan => turn_failure.unwrap_or("it has no plan yet"),
        NextStep::Implement => {
            turn_failure.unwrap_or("the plan is approved, and awaits implementation")
        }
        NextStep::Revise(gate) => match turn_failure {
            Some(failure) => failure,
            None if lane.work.iter().any(|work| work.conflicts.needs_turn) => {
                "it has conflicts with its new base, for the writer to resolve"
            }
            None => &format!("the {} was rejected", gate.subject_name()),
        },
        NextStep::Review { subject, .. }
            if LaneState::compute(lane, observation) != LaneState::Stale =>
        {
            &format!("the {} awaits a verdict", subject.gate().subject_name())
        }
        NextStep::Review {
            subject: Subject::Plan(_),
            ..
        } => "the plan changed after it was approved",
        NextStep::Recover => "its plan file is missing or empty",
        NextStep::Rebase if is_rebase_incomplete => "a rebase did not finish",
        NextStep::Rebase => "HEAD contains a newer base",
        NextStep::Release => "both gates are approved",
        NextStep::Commit => "it is released, and lands once it is committed",
        NextStep::Review { .. }
        | NextStep::Retry
        | NextStep::Restore(_)
        | NextStep::Repair(_)
        | NextStep::Squash(_) => &lane
            .check_can_release(observation)
            .err()
            .map_or_default(|refusal| refusal.to_string()),
    };
    description.to_owned()
}
