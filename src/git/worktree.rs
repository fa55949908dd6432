//! Creates, inspects and removes linked worktrees and their branches.

use std::fs;
use std::path::{Path, PathBuf};

use super::{Repo, join_nul, split_nul};
use crate::model::{CommitId, RepoPath};
use crate::{Result, text};

impl Repo {
    /// Returns the git directory of the linked worktree `worktree_name`. It may not exist.
    pub fn get_admin_directory(&self, worktree_name: &str) -> PathBuf {
        self.common_dir().join("worktrees").join(worktree_name)
    }

    /// Runs `git worktree add` for `branch` at `path`. A missing `branch` is created at `start`.
    ///
    /// Returns git's error message, whatever the exit status: the caller checks the worktree
    /// itself.
    pub fn try_add_worktree(&self, path: &Path, branch: &str, start: &CommitId) -> Result<String> {
        // Git refuses a path that it still lists after the directory was deleted. `--force` would
        // also allow a branch that is checked out elsewhere.
        if path.symlink_metadata().is_err() {
            self.git(["worktree", "remove"]).arg(path).output()?;
        }
        let command = self.git(["worktree", "add", "--quiet"]);
        let command = match self.find_branch_tip(branch)? {
            Some(_) => command.arg(path).arg(branch),
            None => command
                .args(["--no-track", "-b", branch])
                .arg(path)
                .arg(start.as_str()),
        };
        let stderr = text::collapse_whitespace(&String::from_utf8_lossy(&command.output()?.stderr));
        Ok(stderr.trim_start_matches("fatal: ").to_owned())
    }

    /// Completes this worktree if the `git worktree add` that created it was killed.
    pub fn finish_interrupted_checkout(&self) -> Result<()> {
        // Git writes the index last. Without one, the unwritten files would appear as deletions.
        if self.git_dir().join("index").exists() {
            return Ok(());
        }
        for lock_file in ["index.lock", "locked"] {
            let _ = fs::remove_file(self.git_dir().join(lock_file));
        }
        self.git(["reset", "--quiet", "--hard"]).run()?;
        Ok(())
    }

    /// Moves the branch to `commit` and retains uncommitted edits. Returns `false` if they
    /// conflict.
    pub fn try_reset_branch(&self, commit: &CommitId) -> Result<bool> {
        Ok(self
            .git(["reset", "--quiet", "--keep", commit.as_str()])
            .output()?
            .status
            .success())
    }

    /// Removes git's entry for the worktree at `root`, whose directory is already deleted.
    pub fn unregister_worktree(&self, root: &Path) -> Result<()> {
        self.git(["worktree", "remove"]).arg(root).run()?;
        Ok(())
    }

    /// Deletes `branch`, even if git considers it unmerged.
    pub fn delete_branch(&self, branch: &str) -> Result<()> {
        self.git(["branch", "--delete", "--force", branch]).run()?;
        Ok(())
    }

    /// Returns the root of the worktree that has `branch` checked out.
    pub fn find_branch_worktree(&self, branch: &str) -> Result<Option<PathBuf>> {
        let root = self
            .git(["for-each-ref", "--format=%(worktreepath)"])
            .arg(format!("refs/heads/{branch}"))
            .run_to_string()?;
        Ok((!root.is_empty()).then(|| root.into()))
    }

    /// Whether the index differs from HEAD.
    pub fn has_staged_changes(&self) -> Result<bool> {
        Ok(self
            .git(["diff-index", "--cached", "--quiet", "HEAD", "--"])
            .run_query()?
            .is_none())
    }

    /// Returns the untracked files in `directory`, including the ignored ones.
    pub fn list_untracked_in(&self, directory: &RepoPath) -> Result<Vec<RepoPath>> {
        let output = self
            .git(["--literal-pathspecs", "ls-files", "-z", "--others", "--"])
            .arg(self.to_absolute_path(directory))
            .run()?;
        Ok(split_nul(&output).map(RepoPath::new).collect())
    }

    /// Returns the ignored files that also match a gitignore pattern in `pattern_file`.
    pub fn list_ignored_matching(&self, pattern_file: &Path) -> Result<Vec<RepoPath>> {
        const PREFIX: &[u8] = b"./";
        let matches = self
            .git(["ls-files", "-z", "--others", "--ignored", "--exclude-from"])
            .arg(pattern_file)
            .run()?;
        // A nested repository ends in a slash. `PREFIX` prevents git from parsing a leading colon
        // as pathspec magic.
        let files = split_nul(&matches)
            .filter(|path| !path.ends_with(b"/"))
            .map(|path| [PREFIX, path].concat());
        let output = self
            .git(["check-ignore", "-z", "--stdin"])
            .stdin(join_nul(files))
            .run_query()?;
        let output = output.unwrap_or_default();
        Ok(split_nul(&output)
            .map(|path| RepoPath::new(&path[PREFIX.len()..]))
            .collect())
    }
}
