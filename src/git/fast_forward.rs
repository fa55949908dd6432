//! The steps of a fast-forward of a branch that any worktree may have checked out.

use std::fs;

use super::plumbing::{diagnose_lock_conflict, summarize_stderr};
use super::{GitCommand, Repo, join_nul};
use crate::model::{CommitId, RepoPath, TreeId};
use crate::{Error, Result};

impl Repo {
    /// Moves `branch` to `new_commit`. Returns `false` if it is no longer at `old_commit`.
    pub fn compare_and_swap_branch(
        &self,
        branch: &str,
        old_commit: &CommitId,
        new_commit: &CommitId,
    ) -> Result<bool> {
        let result = self
            .git(["update-ref", "-m", "twogate land: fast-forward"])
            .arg(format!("refs/heads/{branch}"))
            .args([new_commit.as_str(), old_commit.as_str()])
            .run();
        match result {
            Ok(_) => Ok(true),
            Err(_) if self.find_branch_tip(branch)?.as_ref() != Some(old_commit) => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// Whether any worktree is in a `git rebase` of `branch`, which detaches its HEAD.
    pub fn is_branch_being_rebased(&self, branch: &str) -> bool {
        let expected = format!("refs/heads/{branch}\n");
        let linked_git_dirs = self.list_linked_git_dirs().map(|entry| entry.path());
        linked_git_dirs
            .chain([self.common_dir().to_owned()])
            .flat_map(|git_dir| ["rebase-merge", "rebase-apply"].map(|name| git_dir.join(name)))
            .filter_map(|directory| fs::read(directory.join("head-name")).ok())
            .any(|head_name| head_name == expected.as_bytes())
    }

    /// Fails if [`Self::advance_checkout`] would refuse.
    pub fn check_can_advance_checkout(&self, old_tree: &TreeId, new_tree: &TreeId) -> Result<()> {
        self.run_two_way_merge(self.git(["read-tree", "--dry-run"]), old_tree, new_tree)
    }

    /// Applies the change from `old_tree` to `new_tree` to the index and the files, as `git merge
    /// --ff-only` does. It retains every uncommitted edit, and refuses if one is in the way.
    pub fn advance_checkout(&self, old_tree: &TreeId, new_tree: &TreeId) -> Result<()> {
        self.run_two_way_merge(self.git(["read-tree"]), old_tree, new_tree)
    }

    /// Overwrites the files at `paths` with their versions in the index.
    pub fn check_out_from_index<'a>(
        &self,
        paths: impl IntoIterator<Item = &'a RepoPath>,
    ) -> Result<()> {
        self.git(["checkout-index", "--force", "--index", "-z", "--stdin"])
            .stdin(join_nul(paths.into_iter().map(RepoPath::as_bytes)))
            .run()?;
        Ok(())
    }

    fn run_two_way_merge(
        &self,
        read_tree: GitCommand,
        old_tree: &TreeId,
        new_tree: &TreeId,
    ) -> Result<()> {
        self.git(["update-index", "-q", "--refresh"]).output()?;
        let output = read_tree
            .args(["--no-recurse-submodules", "-m", "-u"])
            .args([old_tree.as_str(), new_tree.as_str()])
            .output()?;
        if output.status.success() {
            return Ok(());
        }
        Err(diagnose_lock_conflict(&output.stderr).unwrap_or_else(|| {
            Error::input(
                format!(
                    "git cannot update the checkout in {}: {}",
                    self.root().display(),
                    summarize_stderr(&output.stderr)
                ),
                "see `git status` there, then run the command again",
            )
        }))
    }
}
