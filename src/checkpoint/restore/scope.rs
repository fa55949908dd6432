//! Selects the paths that a restore may change, and reads their current state.

use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use rustix::fs::FileType;

use crate::checkpoint::entry::{Entry, Origin};
use crate::checkpoint::inventory::{Inventory, InventoryScope};
use crate::checkpoint::store::Checkpoint;
use crate::git::Repo;
use crate::model::{RepoPath, TreeId};
use crate::{Error, Result};

/// The paths that a restore may change.
pub(crate) struct RestoreScope<'a> {
    /// The files and directories to restore. The empty path is the root.
    pub selection: &'a BTreeSet<RepoPath>,
    /// Files and directories to leave as they are.
    pub preserved: &'a BTreeSet<RepoPath>,
    /// The paths whose content must not be stored. They are left as they are, since no backup could
    /// have them.
    pub skip: &'a BTreeSet<RepoPath>,
    /// The untracked files outside the lane's change.
    pub excluded: &'a BTreeSet<RepoPath>,
    /// The tree of HEAD.
    pub head_tree: &'a TreeId,
}

impl RestoreScope<'_> {
    pub fn contains(&self, path: &RepoPath) -> bool {
        path.is_within(self.selection)
            && !path.is_within(self.preserved)
            && !path.is_within(self.skip)
    }
}

/// Reads the inventory, and the tracked paths that differ from `base_tree`.
///
/// A path that a turn made unreadable can be neither stored nor listed, so its owner gets access
/// back first.
pub(super) fn read_inventory(
    repo: &Repo,
    checkpoint: &Checkpoint,
    scope: &RestoreScope,
    base_tree: &TreeId,
) -> Result<(Inventory, BTreeSet<RepoPath>)> {
    let selected_parents: BTreeSet<_> = scope
        .selection
        .iter()
        .flat_map(RepoPath::ancestors)
        .collect();
    let mut attempted = BTreeSet::new();
    loop {
        let scan = repo.scan_worktree()?;
        let modified = repo.list_modified(base_tree)?;
        // The plan may replace these paths although git finds them unmodified.
        let files = checkpoint
            .entries
            .iter()
            .filter(|entry| entry.origin != Origin::Nested && entry.is_stored());
        let mut listed: BTreeSet<_> = files.map(|entry| entry.path.clone()).collect();
        listed.extend(checkpoint.header.deleted.iter().chain(&modified).cloned());
        let inventory_scope = InventoryScope {
            head_tree: scope.head_tree,
            base_tree,
            modified: listed,
            excluded: scope.excluded,
        };
        let inventory = Inventory::read(repo, &scan, inventory_scope)?;
        let attempt_count = attempted.len();
        for entry in inventory
            .entries
            .iter()
            .filter(|entry| lacks_read_access(entry))
        {
            let is_selected =
                scope.contains(&entry.path) || selected_parents.contains(entry.path.as_bytes());
            let was_unreadable = checkpoint
                .find_entry(entry.path.as_bytes())
                .is_some_and(lacks_read_access);
            if is_selected && !was_unreadable && attempted.insert(entry.path.clone()) {
                let owner_bits = if entry.is_directory() { 0o700 } else { 0o600 };
                let full_path = repo.to_absolute_path(&entry.path);
                let permissions = Permissions::from_mode(entry.status.mode & 0o7777 | owner_bits);
                fs::set_permissions(&full_path, permissions)
                    .map_err(Error::io("set the mode of", &full_path))?;
            }
        }
        if attempted.len() == attempt_count {
            return Ok((inventory, modified));
        }
    }
}

pub(super) fn lacks_read_access(entry: &Entry) -> bool {
    let required_bits = match entry.status.file_type() {
        FileType::Directory => 0o500,
        FileType::RegularFile => 0o400,
        _ => 0,
    };
    entry.status.mode & required_bits != required_bits
}
