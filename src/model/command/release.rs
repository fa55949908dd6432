//! Rebasing, undoing, releasing and closing a lane.

use crate::model::{
    Change, CloseReason, CommitId, DiffKey, Event, Gate, Lane, Observation, Rebase, Refusal,
    RefusalReason, UnhashableReason, Work, WorktreeState,
};

/// Releases `approved_diff`, and closes the lane if it is given `landed_commit`. A rejection takes
/// no lock, so this confirms the approval against the current `lane`.
pub fn decide_release(
    lane: &Lane,
    observation: &Observation,
    approved_diff: &DiffKey,
    landed_commit: Option<CommitId>,
) -> Result<Vec<Event>, Refusal> {
    let approval = lane.get_valid_approval(observation)?;
    if approval.diff != *approved_diff {
        return lane.refuse(RefusalReason::Changed(Gate::Review));
    }
    let mut events = Vec::new();
    if !approval.is_released {
        events.push(Event::Released);
    }
    if let Some(commit) = landed_commit
        && lane.is_open()
    {
        events.push(Event::Closed(CloseReason::Landed(commit)));
    }
    Ok(events)
}

pub fn decide_abandon(lane: &Lane) -> Option<Event> {
    lane.is_open()
        .then_some(Event::Closed(CloseReason::Abandoned))
}

/// Records a finished `rebase`. `upstream_change` is from the old base to the new one, and `change`
/// from the new base to the lane's tree.
pub fn decide_rebased(
    work: &Work,
    rebase: &Rebase,
    upstream_change: &Change,
    change: Change,
) -> Event {
    // An edit that both sides made is no longer in `change`, and the reviewer is told of it too.
    let lane_paths = change.paths().chain(work.turn_edits.paths());
    let overlapping_paths = lane_paths
        .filter(|path| upstream_change.0.contains_key(path))
        .cloned()
        .collect();
    Event::Rebased {
        base: rebase.onto.clone(),
        tree: rebase.new_tree.clone(),
        change,
        overlapping_paths,
    }
}

/// Makes the pending approval valid on the new base. The caller runs the checks first: a failure
/// revokes that approval.
pub fn decide_approval_transfer(lane: &Lane, observation: &Observation) -> Option<Event> {
    lane.has_pending_approval(observation)
        .then_some(Event::ApprovalTransferred)
}

/// Refuses if `undo` could not tell what it would overwrite.
pub fn check_can_undo(lane: &Lane, observation: &Observation) -> Result<(), Refusal> {
    use UnhashableReason::{AssumeUnchanged, SkipWorktree, Unmerged};
    if let WorktreeState::NotCheckedOut(action) = &observation.worktree {
        return lane.refuse(RefusalReason::NotCheckedOut(action.clone()));
    }
    if lane
        .get_open_work()
        .is_some_and(|work| work.rebase.is_some())
    {
        return lane.refuse(RefusalReason::Rebasing);
    }
    // Git does not report changes to these paths. A turn can cause the other reasons, and `undo`
    // reverts those.
    if let WorktreeState::Unhashable(paths) = &observation.worktree
        && matches!(paths.reason, Unmerged | AssumeUnchanged | SkipWorktree)
    {
        return lane.refuse(RefusalReason::Unhashable(paths.clone()));
    }
    Ok(())
}
