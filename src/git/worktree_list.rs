//! Finds the other worktrees of a repository.

use std::ffi::OsStr;
use std::fs::{self, DirEntry};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::repo::Repo;
use crate::Result;
use crate::sys::files;

impl Repo {
    /// Returns the worktree whose [`Self::worktree_name`] is `name`, if it still exists. It repairs
    /// the links that a move of the repository has broken.
    pub fn find_worktree(&self, name: Option<&str>) -> Result<Option<Self>> {
        if name == self.worktree_name() && self.root != self.git_dir {
            if name.is_none() {
                self.save_main_root();
            }
            return Ok(Some(self.clone()));
        }
        let Some(name) = name else {
            if let Some(root) = self.load_main_root()
                && let Some(worktree) = self.open_worktree(&root, &self.common_dir)?
            {
                return Ok(Some(worktree));
            }
            // A submodule's git directory names its worktree in `core.worktree`.
            let mut directory = self.common_dir.clone();
            if directory.ends_with(".git") {
                directory.push("..");
            }
            return self.open_worktree(&directory, &self.common_dir);
        };
        let git_dir = self.common_dir.join("worktrees").join(name);
        let Some(link) = files::read_optional(&git_dir.join("gitdir"))? else {
            return Ok(None);
        };
        let mut root = git_dir.join(OsStr::from_bytes(link.trim_ascii_end()));
        root.pop();
        if let Some(worktree) = self.open_worktree(&root, &git_dir)? {
            return Ok(Some(worktree));
        }
        match self.repair_worktree(&git_dir, &root)? {
            Some(root) => self.open_worktree(&root, &git_dir),
            None => Ok(None),
        }
    }

    /// Discovers the worktree at `directory`, and shares this repository's caches with it.
    fn open_worktree(&self, directory: &Path, expected_git_dir: &Path) -> Result<Option<Self>> {
        let Some(mut worktree) = Self::discover_at(self.context(), directory)? else {
            return Ok(None);
        };
        if worktree.git_dir != expected_git_dir {
            return Ok(None);
        }
        for (commit, tree) in worktree.lock_commit_trees().iter() {
            self.cache_tree_id(commit, tree);
        }
        worktree.query_cache.clone_from(&self.query_cache);
        worktree.shared = Arc::clone(&self.shared);
        Ok(Some(worktree))
    }

    /// Returns the worktree that has `branch` checked out, if it still exists.
    pub fn open_branch_worktree(&self, branch: &str) -> Result<Option<Self>> {
        let Some(root) = self.find_branch_worktree(branch)? else {
            return Ok(None);
        };
        // Git's path for the main worktree is wrong if its git directory is elsewhere.
        let name = self.list_linked_git_dirs().find_map(|entry| {
            let link = fs::read(entry.path().join("gitdir")).ok()?;
            let gitfile = entry.path().join(OsStr::from_bytes(link.trim_ascii_end()));
            let is_match = gitfile.parent()? == root
                || gitfile.parent()?.canonicalize().ok()? == root.canonicalize().ok()?;
            is_match.then(|| entry.file_name().to_string_lossy().into_owned())
        });
        self.find_worktree(name.as_deref())
    }

    /// Returns every worktree that still exists, the main one first.
    pub fn list_worktrees(&self) -> Result<Vec<Self>> {
        let mut names: Vec<_> = self
            .list_linked_git_dirs()
            .filter_map(|entry| entry.file_name().into_string().ok())
            .collect();
        names.sort();
        let mut worktrees = Vec::from_iter(self.find_worktree(None)?);
        for name in &names {
            worktrees.extend(self.find_worktree(Some(name))?);
        }
        Ok(worktrees)
    }

    /// Returns the root of every worktree that still exists, without starting a git process.
    pub fn list_worktree_roots(&self) -> Vec<PathBuf> {
        let gitfiles = self.list_linked_git_dirs().filter_map(|entry| {
            let link = fs::read(entry.path().join("gitdir")).ok()?;
            Some(entry.path().join(OsStr::from_bytes(link.trim_ascii_end())))
        });
        gitfiles
            .chain([self.common_dir.clone()])
            .chain(self.load_main_root().map(|root| root.join(".git")))
            .filter(|path| path.ends_with(".git"))
            .filter_map(|path| path.parent()?.canonicalize().ok())
            .collect()
    }

    /// Reconnects the worktrees that moved with this main worktree. Git would list the content of a
    /// disconnected one inside it as untracked files.
    pub(super) fn repair_moved_worktrees(&self) -> Result<()> {
        if self.worktree_name().is_some() {
            return Ok(());
        }
        for entry in self.list_linked_git_dirs() {
            let git_dir = entry.path();
            let Ok(link) = fs::read(git_dir.join("gitdir")) else {
                continue;
            };
            let mut root = git_dir.join(OsStr::from_bytes(link.trim_ascii_end()));
            root.pop();
            if !root.exists() {
                self.repair_worktree(&git_dir, &root)?;
            }
        }
        Ok(())
    }

    pub(super) fn list_linked_git_dirs(&self) -> impl Iterator<Item = DirEntry> {
        let entries = fs::read_dir(self.common_dir.join("worktrees"));
        entries.into_iter().flatten().flatten()
    }
}
