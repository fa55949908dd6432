//! Makes a worktree match a checkpoint.
//!
//! A plan depends only on the checkpoint and on what the worktree contains now, so a restore that
//! was killed is completed by planning again.

mod apply;
mod scope;

use std::collections::{BTreeMap, BTreeSet};

pub(crate) use scope::RestoreScope;
use scope::{lacks_read_access, read_inventory};

use super::compare::is_unchanged;
use super::entry::{Entry, find_entry};
use super::inventory::Inventory;
use super::store::Checkpoint;
use crate::Result;
use crate::git::{IndexUpdate, Repo};
use crate::model::{Change, RepoPath};
use crate::sys::artifacts::Category;

/// The operations that restore a checkpoint.
pub(crate) struct RestorePlan<'a> {
    checkpoint: &'a Checkpoint,
    /// The files of the checkpoint's base tree. `None` if only stored files can be restored.
    tree_files: Option<BTreeSet<RepoPath>>,
    stored_files: Vec<&'a Entry>,
    /// The files to take from the base tree, each with its current mode if it exists.
    tracked_files: BTreeMap<RepoPath, Option<u32>>,
    directories: Vec<&'a Entry>,
    removed_directories: Vec<RepoPath>,
    index_update: IndexUpdate,
    staged: Change,
    /// The files to delete.
    pub removed: BTreeSet<RepoPath>,
    /// The selected files that changed, and cannot be restored.
    pub unrestorable: BTreeSet<RepoPath>,
}

impl<'a> RestorePlan<'a> {
    /// Plans the restore, and returns the inventory that [`Self::save_backup`] needs.
    pub fn new(
        repo: &Repo,
        checkpoint: &'a Checkpoint,
        scope: &RestoreScope,
    ) -> Result<(Self, Inventory)> {
        // In another worktree, a file that the checkpoint lacks is not evidence of a change.
        let is_same_worktree = checkpoint.header.worktree.as_deref() == repo.worktree_name();
        let tree_files = if is_same_worktree {
            repo.list_tree_files(&checkpoint.header.base_tree)?
        } else {
            None
        };
        let base_tree = if tree_files.is_some() {
            &checkpoint.header.base_tree
        } else {
            scope.head_tree
        };
        let (inventory, modified) = read_inventory(repo, checkpoint, scope, base_tree)?;
        let mut plan = Self {
            checkpoint,
            tree_files,
            stored_files: Vec::new(),
            tracked_files: BTreeMap::new(),
            directories: Vec::new(),
            removed_directories: Vec::new(),
            index_update: IndexUpdate::new(),
            staged: repo.list_staged(scope.head_tree)?,
            removed: BTreeSet::new(),
            unrestorable: BTreeSet::new(),
        };
        plan.add_stored_entries(repo, &inventory, scope);
        plan.add_unlisted_entries(&inventory, &modified, scope);
        plan.add_collisions(&inventory, scope);
        if plan.is_complete() {
            plan.add_index_update(repo, scope)?;
        }
        Ok((plan, inventory))
    }

    /// Whether the plan also reverts tracked files, removes new files and restores the index.
    pub fn is_complete(&self) -> bool {
        self.tree_files.is_some()
    }

    /// Whether the worktree and the index already match the checkpoint.
    pub fn is_empty(&self) -> bool {
        self.removed.is_empty()
            && self.removed_directories.is_empty()
            && self.list_restored().is_empty()
    }

    /// Whether `path` is a file or directory of the checkpoint.
    pub fn is_known(&self, path: &RepoPath) -> bool {
        path.as_bytes().is_empty()
            || self.checkpoint.find_entry(path.as_bytes()).is_some()
            || self
                .checkpoint
                .list_staged_paths()
                .any(|staged| staged == path)
            || self
                .tree_files
                .as_ref()
                .is_some_and(|files| files.contains(path))
    }

    /// Returns the paths whose file, directory or index entry the plan writes.
    pub fn list_restored(&self) -> BTreeSet<RepoPath> {
        let entries = self
            .stored_files
            .iter()
            .chain(&self.directories)
            .map(|entry| &entry.path);
        let index_paths = self
            .index_update
            .keys()
            .filter(|path| !self.removed.contains(*path));
        entries
            .chain(self.tracked_files.keys())
            .chain(index_paths)
            .cloned()
            .collect()
    }

    fn add_stored_entries(&mut self, repo: &Repo, inventory: &Inventory, scope: &RestoreScope) {
        // A directory that a later commit emptied stays deleted.
        let preserved_parents: BTreeSet<_> = scope
            .preserved
            .iter()
            .flat_map(RepoPath::ancestors)
            .collect();
        let selected_parents: BTreeSet<_> = scope
            .selection
            .iter()
            .flat_map(RepoPath::ancestors)
            .collect();
        for entry in &self.checkpoint.entries {
            let current = find_entry(&inventory.entries, entry.path.as_bytes());
            let is_restorable = entry.category == Category::UserData || entry.is_stored();
            if entry.is_directory() {
                let is_missing = current.is_none_or(|current| !current.is_directory());
                let is_selected = scope.contains(&entry.path)
                    && !preserved_parents.contains(entry.path.as_bytes());
                let is_needed = is_missing && selected_parents.contains(entry.path.as_bytes());
                let differs = current.is_none_or(|current| current.status != entry.status);
                if is_restorable && differs && (is_selected || is_needed) && self.is_complete() {
                    self.directories.push(entry);
                }
            } else if entry.path.is_within(scope.selection)
                && !entry.path.is_within(scope.preserved)
                && (entry.category != Category::BuildOutput || entry.is_stored())
                && !current.is_some_and(|current| is_unchanged(repo, entry, current.status))
            {
                if entry.is_stored() && scope.contains(&entry.path) {
                    self.stored_files.push(entry);
                } else {
                    self.unrestorable.insert(entry.path.clone());
                }
            }
        }
    }

    /// Plans the paths at which the checkpoint has no file: they are reverted to the base tree, or
    /// are new.
    fn add_unlisted_entries(
        &mut self,
        inventory: &Inventory,
        modified: &BTreeSet<RepoPath>,
        scope: &RestoreScope,
    ) {
        let Some(tree_files) = &self.tree_files else {
            return;
        };
        let checkpoint = self.checkpoint;
        let is_unlisted = |path: &RepoPath| {
            checkpoint
                .find_entry(path.as_bytes())
                .is_none_or(Entry::is_directory)
        };
        let is_tracked = |path: &RepoPath| {
            tree_files.contains(path) && !checkpoint.header.deleted.contains(path)
        };
        for path in modified
            .iter()
            .filter(|path| scope.contains(path) && is_unlisted(path) && is_tracked(path))
        {
            let current = find_entry(&inventory.entries, path.as_bytes());
            self.tracked_files
                .insert(path.clone(), current.map(|current| current.status.mode));
        }
        let retained = inventory
            .entries
            .iter()
            .filter(|current| current.category != Category::UserData)
            .map(|current| &current.path);
        let occupied_directories: BTreeSet<_> = retained
            .chain(scope.preserved)
            .chain(scope.skip)
            .flat_map(RepoPath::ancestors)
            .collect();
        for current in inventory
            .entries
            .iter()
            .filter(|current| current.category == Category::UserData)
        {
            let mut parents = current
                .path
                .ancestors()
                .filter_map(|ancestor| checkpoint.find_entry(ancestor));
            let was_unreadable =
                parents.any(|parent| parent.is_directory() && lacks_read_access(parent));
            if was_unreadable || !scope.contains(&current.path) {
                continue;
            }
            if current.is_directory() {
                if checkpoint.find_entry(current.path.as_bytes()).is_none()
                    && !occupied_directories.contains(current.path.as_bytes())
                {
                    self.removed_directories.push(current.path.clone());
                }
            } else if is_unlisted(&current.path) && !is_tracked(&current.path) {
                self.removed.insert(current.path.clone());
            }
        }
    }

    /// Removes each file that is above or below a path to write, so that the backup stores it too.
    fn add_collisions(&mut self, inventory: &Inventory, scope: &RestoreScope) {
        let stored_paths = self.stored_files.iter().map(|entry| &entry.path);
        let files: BTreeSet<_> = stored_paths
            .chain(self.tracked_files.keys())
            .cloned()
            .collect();
        let mut directories: BTreeSet<_> = files.iter().flat_map(RepoPath::ancestors).collect();
        for directory in &self.directories {
            directories.extend(
                directory
                    .path
                    .ancestors()
                    .chain([directory.path.as_bytes()]),
            );
        }
        let mut blocked = BTreeSet::new();
        for current in inventory
            .entries
            .iter()
            .filter(|current| !current.is_directory())
        {
            let containing_file = current
                .path
                .ancestors()
                .find(|ancestor| files.contains(&RepoPath::new(*ancestor)));
            if containing_file.is_none() && !directories.contains(current.path.as_bytes()) {
                continue;
            }
            if current.path.is_within(scope.skip) {
                blocked.insert(RepoPath::new(
                    containing_file.unwrap_or(current.path.as_bytes()),
                ));
            } else {
                self.removed.insert(current.path.clone());
            }
        }
        self.unrestorable.extend(
            files
                .iter()
                .filter(|path| path.is_within(&blocked))
                .cloned(),
        );
        self.stored_files
            .retain(|entry| !entry.path.is_within(&blocked));
        self.directories
            .retain(|entry| !entry.path.is_within(&blocked));
        self.tracked_files
            .retain(|path, _| !path.is_within(&blocked));
    }

    /// Plans the index. A path that a later commit changed keeps its entry.
    fn add_index_update(&mut self, repo: &Repo, scope: &RestoreScope) -> Result<()> {
        let committed = repo.diff_trees(&self.checkpoint.header.head_tree, scope.head_tree)?;
        let mut update: IndexUpdate = self
            .staged
            .0
            .iter()
            .map(|(path, delta)| (path.clone(), delta.old.clone()))
            .collect();
        update.extend(
            self.checkpoint
                .header
                .staged
                .iter()
                .map(|entry| (entry.path.clone(), entry.version.clone())),
        );
        update.retain(|path, version| {
            let is_current = self
                .staged
                .0
                .get(path)
                .is_some_and(|delta| delta.new == *version);
            !is_current && scope.contains(path) && !committed.0.contains_key(path)
        });
        self.index_update = update;
        Ok(())
    }

    /// Stores the current state, with the content of every file that the plan replaces whatever its
    /// size.
    pub fn save_backup(
        &self,
        repo: &Repo,
        inventory: Inventory,
        skip: &BTreeSet<RepoPath>,
    ) -> Result<Checkpoint> {
        inventory.save(
            repo,
            &self.staged,
            skip,
            &(&self.list_restored() | &self.removed),
        )
    }
}
