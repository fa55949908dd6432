//! Builds the trees of part of a change: what is staged, or what pathspecs select.

use std::ffi::OsStr;

use super::plumbing::{split_nul, summarize_stderr};
use super::repo::Repo;
use super::simulation::create_index_copy;
use super::staged::IndexUpdate;
use crate::model::{RepoPath, TreeId};
use crate::{Error, Result};

impl Repo {
    /// Writes the tree that `git commit` would record to the private store. Returns `None` if the
    /// index has a conflict. `index_file` replaces the worktree's index.
    pub fn write_staged_tree(&self, index_file: Option<&OsStr>) -> Result<Option<TreeId>> {
        self.lock_store_shared()?;
        let index = match index_file {
            Some(path) => self.root.join(path),
            None => self.git_dir.join("index"),
        };
        let directory = self.create_temporary_directory()?;
        self.simulate_write_tree(&create_index_copy(&index, directory.path())?)
    }

    /// Returns `base` with the changes of `tree` that match `pathspecs`, which are relative to the
    /// current directory.
    pub fn select_changes(
        &self,
        base: &TreeId,
        tree: &TreeId,
        pathspecs: &[String],
    ) -> Result<TreeId> {
        let current_directory = self.context().cwd.canonicalize().unwrap_or_default();
        let mut command = self
            .git(["diff-tree", "-r", "-z", "--name-only", "--no-renames"])
            .args(["--ignore-submodules=none", base.as_str(), tree.as_str()])
            .arg("--")
            .args(pathspecs)
            .read_private_store();
        if current_directory.starts_with(&self.root) {
            command = command.dir(&current_directory);
        }
        let output = command.output()?;
        if !output.status.success() {
            return Err(Error::input(
                format!("invalid pathspec: {}", summarize_stderr(&output.stderr)),
                "name paths inside the repository, as for `git diff -- PATHSPEC`",
            ));
        }
        let mut change = self.diff_trees(base, tree)?;
        let update: IndexUpdate = split_nul(&output.stdout)
            .filter_map(|path| change.0.remove_entry(&RepoPath::new(path)))
            .map(|(path, delta)| (path, delta.new))
            .collect();
        self.update_tree(base, &update)
    }
}
