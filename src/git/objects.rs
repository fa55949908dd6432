//! The private object store, which receives the objects of snapshots so that the real store is not
//! modified.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use walkdir::WalkDir;

use super::command::GitCommand;
use super::plumbing::GITLINK_MODE;
use super::repo::Repo;
use crate::model::TreeId;
use crate::sys::files;
use crate::sys::lock::{Lock, LockMode};
use crate::{CancellationToken, Error, Result};

const STORE_LOCK_FILE: &str = "objects.lock";
const LOCK_TIMEOUT: Duration = Duration::from_mins(30);

impl Repo {
    /// Returns a clone that writes objects to a temporary store in `directory`. Do not take a
    /// snapshot through it.
    #[must_use]
    pub fn with_scratch_store(&self, directory: &Path) -> Self {
        Self {
            scratch_store: Some(directory.to_owned()),
            ..self.clone()
        }
    }

    /// Copies the objects of the private `tree` into the real store, so that it can be committed.
    pub fn publish_objects(&self, tree: &TreeId) -> Result<()> {
        let object_ids = self.list_objects_not_in_head(tree)?;
        self.copy_objects(&object_ids, self.git(["unpack-objects", "-q"]))?;
        let private_lfs_dir = self.state_dir().join("lfs/objects");
        for relative_path in self.list_private_lfs_objects(std::slice::from_ref(tree))? {
            let destination = self
                .find_lfs_storage()?
                .join("objects")
                .join(&relative_path);
            let copy = || {
                let directory = destination.parent().expect("an object is in a directory");
                fs::create_dir_all(directory)?;
                let temporary_file = tempfile::NamedTempFile::new_in(directory)?;
                fs::copy(private_lfs_dir.join(&relative_path), &temporary_file)?;
                temporary_file.persist(&destination)?;
                Ok(())
            };
            copy().map_err(Error::io("write", &destination))?;
        }
        Ok(())
    }

    /// The directory in which reviewers read the content of deleted files. Pruning empties it.
    pub fn deleted_files_dir(&self) -> PathBuf {
        self.state_dir().join("deleted")
    }

    /// Returns the directory of the real Git LFS store, which `lfs.storage` may change.
    pub(super) fn find_lfs_storage(&self) -> Result<PathBuf> {
        let query = self.git(["config", "--type=path", "--default=lfs", "lfs.storage"]);
        Ok(self.common_dir.join(query.run_to_string()?))
    }

    /// Deletes the snapshot caches, and the private objects that no tree from `list_retained_trees`
    /// needs. Returns the count of freed bytes, or `None` while any `Repo` that has scanned exists.
    pub fn prune_objects(
        &self,
        list_retained_trees: impl FnOnce() -> Result<Vec<TreeId>>,
        dry_run: bool,
    ) -> Result<Option<u64>> {
        let object_dir = self.state_dir().join("objects");
        if !object_dir.is_dir() {
            return Ok(Some(0));
        }
        let Some(_lock) = self.try_lock_store()? else {
            return Ok(None);
        };
        let trees = list_retained_trees()?;
        let input: String = trees
            .iter()
            .flat_map(|tree| [tree.as_str(), "\n"])
            .collect();
        let object_ids = self
            .git(["rev-list", "--objects", "--no-object-names"])
            .args(["--missing=allow-any", "--ignore-missing", "--stdin"])
            .stdin(input)
            .read_private_store()
            .run_to_string()?;
        let mut retained_paths: HashSet<_> = object_ids
            .lines()
            .map(|id| get_loose_object_path(&object_dir, id))
            .collect();
        let lfs_dir = self.state_dir().join("lfs/objects");
        for relative_path in self.list_private_lfs_objects(&trees)? {
            retained_paths.insert(lfs_dir.join(relative_path));
        }
        let mut freed_bytes = 0;
        // The caches refer to objects, so they are deleted first.
        let scan_dir = self.state_dir().join("scans");
        for directory in [scan_dir, self.deleted_files_dir(), object_dir, lfs_dir] {
            // Sorting reads each directory completely before any of its files is deleted.
            let entries = WalkDir::new(directory).min_depth(1).sort_by_file_name();
            for entry in entries.into_iter().flatten() {
                let path = entry.path();
                if entry.file_type().is_dir() || retained_paths.contains(path) {
                    continue;
                }
                freed_bytes += entry.metadata().map_or(0, |metadata| metadata.len());
                if !dry_run {
                    fs::remove_file(path).map_err(Error::io("remove", path))?;
                }
            }
        }
        Ok(Some(freed_bytes))
    }

    /// Acquires the lock for deleting snapshots and checkpoints. Returns `None` while any `Repo`
    /// that has scanned exists.
    pub fn try_lock_store(&self) -> Result<Option<Lock>> {
        Lock::try_acquire(&self.state_dir().join(STORE_LOCK_FILE), LockMode::Exclusive)
    }

    /// Prevents pruning while this `Repo` or a clone exists, since no journal refers to its trees
    /// yet.
    pub(super) fn lock_store_shared(&self) -> Result<()> {
        // Through a read-only repository, no journal gets a reference to a new tree.
        if !self.is_read_only && self.shared.store_lock.get().is_none() {
            files::create_private_dir(&self.state_dir().join("objects"))?;
            let lock = wait_for_lock(&self.state_dir().join(STORE_LOCK_FILE), LockMode::Shared)?;
            self.shared.store_lock.get_or_init(|| lock);
        }
        Ok(())
    }

    /// Copies the objects of `tree` that HEAD lacks into the private store. Git does not duplicate
    /// an object that the real store has, such as a staged blob, and `git gc` may delete that one.
    pub(super) fn copy_to_private_store(&self, tree: &TreeId) -> Result<()> {
        if self.is_read_only {
            return Ok(());
        }
        let object_dir = self.state_dir().join("objects");
        let mut object_ids = self.list_objects_not_in_head(tree)?;
        object_ids.retain(|id| !get_loose_object_path(&object_dir, id).exists());
        let unpack_command = self
            .git(["unpack-objects", "-q"])
            .write_private_store()
            .env("GIT_ALTERNATE_OBJECT_DIRECTORIES", "");
        self.copy_objects(&object_ids, unpack_command)
    }

    fn list_objects_not_in_head(&self, tree: &TreeId) -> Result<Vec<String>> {
        // Any recent HEAD is sufficient, since the reflog keeps its objects reachable.
        let cached_tree = self
            .last_head_tree
            .lock()
            .expect("the mutex is not poisoned")
            .clone();
        let head_tree = match cached_tree {
            Some(head_tree) => head_tree,
            None => self.read_head()?.tree,
        };
        if head_tree == *tree || *tree == self.empty_tree() {
            return Ok(Vec::new());
        }
        let (change, mut object_ids) = self.diff_with_subtrees(&head_tree, tree)?;
        for version in change.0.into_values().filter_map(|delta| delta.new) {
            if version.mode != GITLINK_MODE {
                object_ids.push(version.blob.to_string());
            }
        }
        Ok(object_ids)
    }

    fn copy_objects(&self, object_ids: &[String], unpack_command: GitCommand) -> Result<()> {
        if !object_ids.is_empty() {
            let pack = self
                .git(["pack-objects", "-q", "--stdout", "--window=0"])
                .read_private_store()
                .stdin(object_ids.join("\n") + "\n")
                .run()?;
            unpack_command.stdin(pack).run()?;
        }
        Ok(())
    }

    /// Returns the private Git LFS objects that `trees` point to, as paths relative to `objects`.
    fn list_private_lfs_objects(&self, trees: &[TreeId]) -> Result<Vec<PathBuf>> {
        let lfs_dir = self.state_dir().join("lfs/objects");
        if trees.is_empty() || !lfs_dir.is_dir() {
            return Ok(Vec::new());
        }
        let output = self
            .git(["grep", "-ahoE", "--no-color", "--no-line-number"])
            .args(["--no-column", "--no-recurse-submodules"])
            .arg("^oid sha256:[0-9a-f]{64}$")
            .args(trees.iter().map(TreeId::as_str))
            .read_private_store()
            .run_query()?
            .unwrap_or_default();
        Ok(String::from_utf8_lossy(&output)
            .lines()
            .filter_map(|line| line.strip_prefix("oid sha256:"))
            .map(|id| PathBuf::from_iter([&id[..2], &id[2..4], id]))
            .filter(|relative_path| lfs_dir.join(relative_path).exists())
            .collect())
    }
}

/// Acquires a lock of the store or its caches. It ignores cancellation, since an interrupted turn
/// still needs its snapshot.
pub(super) fn wait_for_lock(path: &Path, mode: LockMode) -> Result<Lock> {
    Lock::acquire(path, mode, LOCK_TIMEOUT, &CancellationToken::default())?.ok_or_else(|| {
        Error::state(
            format!(
                "timed out after {} s waiting for the lock {}",
                LOCK_TIMEOUT.as_secs(),
                path.display()
            ),
            "resume or terminate any suspended twogate process",
        )
    })
}

fn get_loose_object_path(object_dir: &Path, id: &str) -> PathBuf {
    object_dir.join(&id[..2]).join(&id[2..])
}
