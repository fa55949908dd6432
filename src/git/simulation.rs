//! The git commands with which the guard predicts the effect of a user's command.
//!
//! Call them on a `Repo` from [`Repo::with_scratch_store`], and pass an `index` that is a copy, so
//! that the real repository is not modified.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::index::copy_index;
use super::{GitCommand, Repo, parse_id, split_nul};
use crate::Result;
use crate::model::{CommitId, TreeId};
use crate::sys::files;

/// The paths that a simulated command selects.
#[derive(Clone, Copy)]
pub struct Pathspecs<'a> {
    /// The directory to which `patterns` are relative.
    pub directory: &'a Path,
    pub patterns: &'a [String],
}

/// Returns an unused index path in `scratch_directory`. Git reads a missing index as an empty one.
pub fn generate_index_path(scratch_directory: &Path) -> PathBuf {
    scratch_directory.join(format!("index-{:016x}", fastrand::u64(..)))
}

/// Copies `index` into `scratch_directory`, and returns the path of the copy.
pub fn create_index_copy(index: &Path, scratch_directory: &Path) -> Result<PathBuf> {
    let copy = generate_index_path(scratch_directory);
    copy_index(index, &copy)?;
    Ok(copy)
}

impl Repo {
    /// Returns the value of `alias.{name}`, or `None` if it is unset or git fails.
    pub fn find_alias(&self, name: &str) -> Option<String> {
        self.git(["config", "--get", &format!("alias.{name}")])
            .run_to_string()
            .ok()
    }

    /// Returns the commits in `MERGE_HEAD`. There are none unless a merge is in progress.
    pub fn read_merge_heads(&self) -> Result<Vec<CommitId>> {
        let content = files::read_optional(&self.git_dir().join("MERGE_HEAD"))?;
        String::from_utf8_lossy(&content.unwrap_or_default())
            .lines()
            .map(parse_id)
            .collect()
    }

    /// Returns the parents of `commit`, which may be a simulated commit.
    pub fn list_simulated_parents(&self, commit: &CommitId) -> Result<Vec<CommitId>> {
        let stdout = self
            .git(["rev-parse", &format!("{commit}^@")])
            .read_private_store()
            .run_to_string()?;
        stdout.lines().map(parse_id).collect()
    }

    /// Whether `git add --all` would make the real index equal to `worktree_tree`.
    ///
    /// It would not if cached stat data hides a modified file from git. Also returns `false` if
    /// there are too many differing paths to check.
    pub fn would_add_all_produce(&self, worktree_tree: &TreeId) -> Result<bool> {
        const MAX_PATH_COUNT: usize = 100;
        let build_diff_command = |args: &[&str]| {
            self.git(args)
                .args(["--name-only", "-z", "--no-renames"])
                .arg("--ignore-submodules=none")
                .env("GIT_LITERAL_PATHSPECS", "1")
                .read_private_store()
        };
        // A path that is not in the index has no cached stat data.
        let expected = build_diff_command(&["diff-index", "--cached", "--diff-filter=d"])
            .args([worktree_tree.as_str(), "--"])
            .run()?;
        let paths: Vec<_> = split_nul(&expected).map(OsStr::from_bytes).collect();
        if paths.is_empty() {
            return Ok(true);
        }
        if paths.len() > MAX_PATH_COUNT {
            return Ok(false);
        }
        let actual = build_diff_command(&["diff-files"])
            .arg("--")
            .args(&paths)
            .run()?;
        Ok(actual == expected)
    }

    /// Runs `args`, an `add` or `rm --cached` command, on `index` from `directory`. Returns whether
    /// it succeeded.
    pub fn simulate_staging(
        &self,
        index: &Path,
        directory: &Path,
        args: &[String],
    ) -> Result<bool> {
        let output = self
            .build_index_command(index, args)
            .dir(directory)
            .output()?;
        Ok(output.status.success())
    }

    /// Stages the whole worktree in `index`.
    pub fn simulate_add_all(&self, index: &Path) -> Result<()> {
        self.build_index_command(index, ["add", "--all"]).run()?;
        Ok(())
    }

    /// Stages the tracked files that match `pathspecs` in `index`. Returns whether git succeeded.
    pub fn simulate_add_update(&self, index: &Path, pathspecs: Pathspecs) -> Result<bool> {
        let output = self
            .build_index_command(index, ["add", "--update", "--"])
            .args(pathspecs.patterns)
            .dir(pathspecs.directory)
            .output()?;
        Ok(output.status.success())
    }

    /// Does the staging of `git commit --only`: fills `commit_index` from `head_tree`, then stages
    /// the files that match `pathspecs` in both `commit_index` and `index`.
    ///
    /// Returns `false` if a pattern matches no tracked file.
    pub fn simulate_partial_commit(
        &self,
        index: &Path,
        commit_index: &Path,
        head_tree: &TreeId,
        pathspecs: Pathspecs,
    ) -> Result<bool> {
        self.build_index_command(commit_index, ["read-tree", head_tree.as_str()])
            .run()?;
        if pathspecs.patterns.is_empty() {
            return Ok(true);
        }
        let listing = self
            .build_index_command(index, ["ls-files", "-z", "--full-name"])
            .args(["--error-unmatch", "--with-tree", head_tree.as_str(), "--"])
            .args(pathspecs.patterns)
            .dir(pathspecs.directory)
            .output()?;
        if !listing.status.success() {
            return Ok(false);
        }
        for target in [commit_index, index] {
            self.build_index_command(target, ["update-index", "--add", "--remove", "--replace"])
                .args(["--ignore-skip-worktree-entries", "-z", "--stdin"])
                .stdin(listing.stdout.as_slice())
                .run()?;
        }
        Ok(true)
    }

    /// Writes the tree of `index`. Returns `None` if `index` has unmerged entries.
    pub fn simulate_write_tree(&self, index: &Path) -> Result<Option<TreeId>> {
        let write_tree = self.build_index_command(index, ["write-tree", "--missing-ok"]);
        let error = match write_tree.run() {
            Ok(stdout) => return parse_id(stdout).map(Some),
            Err(error) => error,
        };
        let unmerged = self
            .build_index_command(index, ["ls-files", "--unmerged"])
            .run()?;
        if unmerged.is_empty() {
            return Err(error);
        }
        Ok(None)
    }

    /// Writes the tree that merges `ours` and `theirs`. Returns `None` if they conflict.
    pub fn simulate_merge(&self, ours: &CommitId, theirs: &CommitId) -> Result<Option<TreeId>> {
        let stdout = self
            .git(["merge-tree", "--write-tree", "--allow-unrelated-histories"])
            .args([ours.as_str(), theirs.as_str()])
            .write_private_store()
            .run_query()?;
        stdout.map(parse_id).transpose()
    }

    /// Writes a commit object with a placeholder identity and an empty message.
    pub fn simulate_commit(&self, tree: &TreeId, parents: &[CommitId]) -> Result<CommitId> {
        let parent_lines: String = parents
            .iter()
            .flat_map(|parent| ["parent ", parent.as_str(), "\n"])
            .collect();
        let identity = format!("twogate <> {} +0000", jiff::Timestamp::now().as_second());
        let object =
            format!("tree {tree}\n{parent_lines}author {identity}\ncommitter {identity}\n\n");
        let stdout = self
            .git(["hash-object", "-t", "commit", "-w", "--stdin"])
            .write_private_store()
            .stdin(object)
            .run()?;
        parse_id(stdout)
    }

    fn build_index_command(
        &self,
        index: &Path,
        args: impl IntoIterator<Item: AsRef<OsStr>>,
    ) -> GitCommand {
        self.git(args).with_private_index(index)
    }
}
