//! The trees and checkpoints that a lane's journal names.

use crate::model::{CheckpointId, Event, Subject, TreeId, Verdict};
use crate::store::LaneRecord;

/// Returns every tree that the events of `record` name.
pub(super) fn list_trees(record: &LaneRecord) -> impl Iterator<Item = TreeId> {
    let trees = record.entries.iter().flat_map(|entry| match &entry.event {
        Event::WriteStarted(start) => vec![&start.base.tree, &start.tree],
        Event::ChangeAdopted { change, .. } => vec![&change.base.tree, &change.tree],
        Event::Rebased { base, tree, .. } => vec![&base.tree, tree],
        Event::RebaseStarted(rebase) => vec![&rebase.old_tree, &rebase.new_tree],
        event => Vec::from_iter(get_lane_tree(event)),
    });
    trees.cloned()
}

/// Returns the lane's latest recorded tree. It includes the manual edits that were displayed.
pub(super) fn find_latest_tree(record: &LaneRecord) -> Option<&TreeId> {
    record
        .entries
        .iter()
        .rev()
        .find_map(|entry| get_lane_tree(&entry.event))
}

/// Returns the tree that the lane had when `event` was recorded, if `event` names it.
fn get_lane_tree(event: &Event) -> Option<&TreeId> {
    match event {
        Event::WriteStarted(start) => Some(&start.tree),
        Event::FixesStarted(start) => Some(&start.tree),
        Event::ChangesRecorded { tree, .. } | Event::Rebased { tree, .. } => Some(tree),
        Event::ChangeAdopted { change, .. } => Some(&change.tree),
        Event::UndoFinished(result) => result.tree.as_ref(),
        Event::Shown {
            subject: Subject::Diff(diff),
            ..
        }
        | Event::VerdictRecorded(Verdict {
            subject: Subject::Diff(diff),
            ..
        })
        | Event::CheckCompleted { diff, .. } => Some(&diff.tree),
        _ => None,
    }
}

/// Returns the checkpoints that the events of `record` name, oldest first.
pub(super) fn list_checkpoints(record: &LaneRecord) -> impl Iterator<Item = &CheckpointId> {
    record
        .entries
        .iter()
        .filter_map(|entry| match &entry.event {
            Event::WriteStarted(start) => start.checkpoint.as_ref(),
            Event::UndoStarted(start) => Some(&start.backup),
            _ => None,
        })
}

/// Returns the checkpoint from before the last writing turn whose process started.
pub(super) fn find_last_checkpoint(record: &LaneRecord) -> Option<&CheckpointId> {
    let mut is_not_started = false;
    for entry in record.entries.iter().rev() {
        match &entry.event {
            Event::TurnNotStarted => is_not_started = true,
            Event::WriteStarted(start) if !is_not_started => return start.checkpoint.as_ref(),
            Event::WriteStarted(_) | Event::PlanStarted { .. } => is_not_started = false,
            Event::Opened { .. } | Event::ChangeAdopted { .. } => break,
            _ => {}
        }
    }
    None
}
