//! Submodules and other repositories inside a worktree.
//!
//! A sandboxed writer can edit such a repository's settings, and git runs outside the sandbox here.
//! So no program that they name may run: no filter, file monitor, hook or transport.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use itertools::Itertools;

use super::plumbing::split_nul;
use super::repo::Repo;
use super::submodule::IgnoredChanges;
use crate::Result;
use crate::model::{BlobId, RepoPath};

const MAX_DEPTH: usize = 8;

impl Repo {
    /// Returns HEAD of the repository in `directory`, if it has a commit and no changes at any
    /// depth.
    pub(super) fn find_clean_commit(&self, directory: &Path) -> Option<BlobId> {
        let status = self.read_nested_status(directory, 0).ok()??;
        let status = String::from_utf8_lossy(&status);
        if !status.lines().all(|line| line.starts_with('#')) {
            return None;
        }
        parse_head(&status)
    }

    /// Like [`Self::find_clean_commit`] for the submodule at `path`, but allows the changes that
    /// `submodule.NAME.ignore` hides from `git status`.
    pub(super) fn find_submodule_commit(&self, path: &RepoPath) -> Option<BlobId> {
        let directory = self.to_absolute_path(path);
        let status = self.read_nested_status(&directory, 0).ok()??;
        let status = String::from_utf8_lossy(&status);
        let changes: Vec<_> = status
            .lines()
            .filter(|line| !line.starts_with('#'))
            .collect();
        let is_clean = changes.is_empty()
            || match self.read_ignored_changes(path).ok()? {
                IgnoredChanges::None => false,
                IgnoredChanges::Untracked => changes.iter().all(|line| line.starts_with('?')),
                IgnoredChanges::All => true,
            };
        if is_clean { parse_head(&status) } else { None }
    }

    /// Returns the output of `git status` in `directory` and in its submodules, or `None` if one of
    /// them is not a valid repository.
    pub(super) fn read_nested_status(
        &self,
        directory: &Path,
        depth: usize,
    ) -> Result<Option<Vec<u8>>> {
        let git = |args: &[&str]| {
            self.git(args)
                .dir(directory)
                .env("GIT_DIR", ".git")
                .env("GIT_WORK_TREE", ".")
                .env("GIT_ALLOW_PROTOCOL", "")
        };
        let config_output =
            git(&["config", "-z", "--list", "--show-scope", "--name-only"]).output()?;
        if !config_output.status.success() || depth > MAX_DEPTH {
            return Ok(None);
        }
        let mut command = git(&[])
            .env("TWOGATE_EMPTY", "")
            .config("core.trustctime=true")
            .config("core.checkStat=default");
        for (scope, key) in split_nul(&config_output.stdout).tuples() {
            if matches!(scope, b"local" | b"worktree") && key.starts_with(b"filter.") {
                // Unlike `-c`, this option accepts a key that contains `=`.
                let option = [b"--config-env=", key, b"=TWOGATE_EMPTY"].concat();
                command = command.arg(OsStr::from_bytes(&option));
            }
        }
        // Git would enter submodules with their own filters enabled, so this function recurses
        // instead.
        let status_output = command
            .args(["status", "--porcelain=v2", "--branch"])
            .args(["--no-ahead-behind", "--no-renames"])
            .args(["--untracked-files=normal", "--ignore-submodules=dirty"])
            .config("core.untrackedCache=false")
            .output()?;
        if !status_output.status.success() {
            return Ok(None);
        }
        let mut status = status_output.stdout;
        let entries = git(&["ls-files", "-z", "--format=%(objectmode) %(path)"]).run()?;
        for path in split_nul(&entries).filter_map(|entry| entry.strip_prefix(b"160000 ")) {
            let submodule_dir = directory.join(OsStr::from_bytes(path));
            if submodule_dir.join(".git").exists() {
                let Some(submodule_status) = self.read_nested_status(&submodule_dir, depth + 1)?
                else {
                    return Ok(None);
                };
                status.extend(submodule_status);
            }
        }
        Ok(Some(status))
    }
}

fn parse_head(status: &str) -> Option<BlobId> {
    let commit = status
        .lines()
        .find_map(|line| line.strip_prefix("# branch.oid "))?;
    commit.parse().ok()
}
