//! The conflicts that `rebase --resolve` merged into a lane's tree.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{CommitId, RepoPath};

/// The name of the built-in check that fails while a conflict marker remains. It has no waiver.
pub const MARKER_CHECK_NAME: &str = "twogate: conflict markers";

/// How the lane and its new base conflict at one path.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Conflict {
    /// The file has conflict markers. The lane's version had `lane_marker_count` lines with the
    /// syntax of one.
    Content { lane_marker_count: usize },
    /// Only the lane has the path.
    MissingInBase,
    /// Only the new base has the path.
    MissingInLane,
    /// Both sides moved or deleted the file.
    MissingInBoth,
}

/// The conflicts of one merge.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MergedConflicts {
    pub paths: BTreeMap<RepoPath, Conflict>,
    /// The ids that label the markers. No other text contains them.
    pub marker_labels: BTreeSet<CommitId>,
}

/// The conflicts of all of a lane's merges.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ConflictState {
    /// The conflicts whose resolution has no approval.
    pub paths: BTreeMap<RepoPath, Conflict>,
    /// These outlast an approval, because `undo` can restore a marker.
    pub marker_labels: BTreeSet<CommitId>,
    /// Whether no completed turn has received the latest conflicts.
    pub needs_turn: bool,
}

impl ConflictState {
    pub(super) fn add(&mut self, merged: &MergedConflicts) {
        for (path, conflict) in &merged.paths {
            // A later `lane_marker_count` may include the markers of the earlier merge.
            if !matches!(self.paths.get(path), Some(Conflict::Content { .. })) {
                self.paths.insert(path.clone(), *conflict);
            }
        }
        self.marker_labels
            .extend(merged.marker_labels.iter().cloned());
        self.needs_turn = true;
    }

    pub(super) fn mark_approved(&mut self) {
        self.paths.clear();
        self.needs_turn = false;
    }
}
