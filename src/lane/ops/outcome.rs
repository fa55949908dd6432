//! The parts of a status that describe how a lane's work ended.

use serde::Serialize;

use crate::Result;
use crate::lane::context::LaneContext;
use crate::lane::options::DEFAULT_QUEUE_BRANCH;
use crate::lane::tracking::merged::{is_merged, is_only_on_queue_branch};
use crate::model::{CloseReason, Event, Lane, Reviewer, RunStop, StopKind};
use crate::store::LaneRecord;

/// Why the lane's last run ended early, and how to continue it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct StopSummary {
    /// The category, for programs.
    pub kind: StopKind,
    /// What happened. It may quote a provider.
    pub cause: String,
    /// What to do about it.
    pub hint: Option<String>,
    /// The command that continues the run. `None` if that is the lane's own next command.
    pub next: Option<String>,
}

impl StopSummary {
    pub(super) fn new(stop: &RunStop, lane: &Lane) -> Self {
        let round_count = lane.usage.round_count;
        let hint = match stop {
            RunStop::Reason(reason) => Some(reason.format_hint(&lane.name, round_count)),
            RunStop::Error { hint, .. } => hint.clone(),
        };
        Self {
            kind: stop.get_kind(),
            cause: stop.format_cause(),
            hint,
            next: stop.format_command(lane),
        }
    }
}

/// Returns the nits of the latest verdict that models gave on the lane's current work.
pub(super) fn list_nits(record: &LaneRecord) -> Vec<String> {
    let is_model = |reviewer: &Reviewer| matches!(reviewer, Reviewer::Model { .. });
    for entry in record.entries.iter().rev() {
        match &entry.event {
            Event::VerdictRecorded(verdict) if verdict.reviewers.iter().any(is_model) => {
                return verdict.nits.clone();
            }
            Event::Opened { .. } | Event::ChangeAdopted { .. } => break,
            _ => {}
        }
    }
    Vec::new()
}

/// Returns the branch of `lane` or the queue's default branch, if the lane has landed there and no
/// branch of the user has its change. Git is asked only until it first reports a merge.
pub(super) fn find_unmerged_branch<'a>(
    lanes: &LaneContext,
    lane: &'a Lane,
) -> Result<Option<&'a str>> {
    if lane.is_open() || !lanes.store.has_unmerged_marker(&lane.name) {
        return Ok(None);
    }
    if let Some(CloseReason::Landed(commit)) = &lane.close_reason
        && let Some(managed) = &lane.managed_worktree
    {
        if !is_merged(&lanes.repo, managed)? {
            return Ok(Some(&managed.branch));
        }
        if is_only_on_queue_branch(&lanes.repo, commit)? {
            return Ok(Some(DEFAULT_QUEUE_BRANCH));
        }
    }
    lanes.store.remove_unmerged_marker(&lane.name);
    Ok(None)
}
