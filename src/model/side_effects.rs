//! What a turn did outside its diff, and what `undo` reverted.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Change, CheckpointId, RepoPath, TreeId};

/// What happened to a file.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ChangeKind {
    /// Its content or mode changed.
    Modified,
    /// It no longer exists.
    Deleted,
    /// It did not exist before.
    Created,
}

/// A change to one ignored file, or to several in one directory.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct IgnoredChange {
    /// The file, or the directory with a trailing `/`.
    pub path: RepoPath,
    /// What happened.
    pub kind: ChangeKind,
    /// The number of files, if `path` is a directory.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file_count: Option<usize>,
    /// Whether it alters dependencies or configuration that existed before the turn.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub alters_environment: bool,
}

/// What one writing turn did to content that the diff does not show.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SideEffects {
    /// The checkpoint from before the turn.
    pub checkpoint: CheckpointId,
    /// The paths whose uncommitted content the turn deleted, overwrote or reverted, and that
    /// `checkpoint` stores.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub lost: BTreeSet<RepoPath>,
    /// Like `lost`, for the paths that `checkpoint` does not store.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub lost_without_copy: BTreeSet<RepoPath>,
    /// The changes to ignored files.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ignored: Vec<IgnoredChange>,
}

/// The start of an `undo`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct UndoStart {
    /// The checkpoint to restore.
    pub checkpoint: CheckpointId,
    /// The checkpoint that stores everything that this `undo` replaces.
    pub backup: CheckpointId,
    /// The paths that the user selected. An empty set selects all.
    pub selection: BTreeSet<RepoPath>,
    /// The selected untracked files that were excluded at `checkpoint`, and are so again.
    pub excluded: BTreeSet<RepoPath>,
}

/// The end of an `undo`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct UndoResult {
    /// The paths that were restored or removed.
    pub paths: BTreeSet<RepoPath>,
    /// The selected untracked files that were in the change at the checkpoint, and are so again.
    pub included: BTreeSet<RepoPath>,
    /// The lane's tree afterwards. `None` if the lane is closed or its tree cannot be hashed.
    pub tree: Option<TreeId>,
    /// The difference from the last recorded tree to `tree`, on the selected paths.
    pub change: Change,
    /// The other paths of that difference.
    pub manual_edits: BTreeSet<RepoPath>,
}

impl IgnoredChange {
    /// A change to the one file at `path`.
    pub fn new(path: RepoPath, kind: ChangeKind) -> Self {
        Self {
            path,
            kind,
            file_count: None,
            alters_environment: false,
        }
    }
}

impl fmt::Display for IgnoredChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = self.kind;
        match self.file_count {
            None => write!(f, "{} ({verb})", self.path),
            Some(1) => write!(f, "{} (1 file {verb})", self.path),
            Some(file_count) => write!(f, "{} ({file_count} files {verb})", self.path),
        }
    }
}

impl SideEffects {
    /// Whether the turn had no side effect.
    pub fn is_empty(&self) -> bool {
        self.lost.is_empty() && self.lost_without_copy.is_empty() && self.ignored.is_empty()
    }
}
