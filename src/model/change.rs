//! What differs between two trees.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{BlobId, ChangeId, RepoPath};

/// One state of one file.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FileVersion {
    /// Git's mode, such as `0o100644`.
    pub mode: u32,
    /// The content.
    pub blob: BlobId,
}

/// How one file differs. `None` is a missing file.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FileDelta {
    /// The file before.
    pub old: Option<FileVersion>,
    /// The file after.
    pub new: Option<FileVersion>,
}

/// Every file that differs between two trees, without rename detection.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change(pub BTreeMap<RepoPath, FileDelta>);

impl Change {
    /// A hash of the paths, the modes, and the old and new blobs. Receipts are stored under it.
    pub fn compute_id(&self) -> ChangeId {
        let mut bytes = Vec::new();
        for (path, delta) in &self.0 {
            for side in [&delta.old, &delta.new] {
                match side {
                    Some(FileVersion { mode, blob }) => {
                        bytes.extend(format!("{mode:o} {blob}\0").bytes());
                    }
                    None => bytes.push(0),
                }
            }
            bytes.extend(path.as_bytes());
            bytes.push(0);
        }
        ChangeId::compute(bytes)
    }

    /// Whether the two trees are the same.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether this change gives `path` this `version`.
    pub fn results_in(&self, path: &RepoPath, version: Option<&FileVersion>) -> bool {
        self.0
            .get(path)
            .is_some_and(|delta| delta.new.as_ref() == version)
    }

    /// The paths that differ, in order.
    pub fn paths(&self) -> impl Iterator<Item = &RepoPath> {
        self.0.keys()
    }

    /// Appends `later`, which starts at the tree where this change ends, and keeps the net effect.
    pub fn extend(&mut self, later: &Change) {
        for (path, delta) in &later.0 {
            let old = self
                .0
                .remove(path)
                .map_or_else(|| delta.old.clone(), |earlier| earlier.old);
            if old != delta.new {
                self.0.insert(
                    path.clone(),
                    FileDelta {
                        old,
                        new: delta.new.clone(),
                    },
                );
            }
        }
    }
}
