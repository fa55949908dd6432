//! Compares a worktree with a tree and exports a tree's files, through a temporary index. Unlike a
//! snapshot, this works in a worktree whose tree cannot be hashed.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;

use tempfile::TempDir;

use super::command::GitCommand;
use super::index::copy_index;
use super::plumbing::{join_nul, split_nul};
use super::repo::Repo;
use crate::model::{CommitId, RepoPath, TreeId};
use crate::sys::files;
use crate::{Error, Result};

/// Which `.gitattributes` files decide how an exported file is converted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AttributeSource {
    /// Those of the exported tree.
    Tree,
    /// Those of the worktree, as in a checkout.
    Worktree,
}

impl Repo {
    /// Creates a directory in the state directory, where no sandboxed process can write.
    pub fn create_temporary_directory(&self) -> Result<TempDir> {
        let parent = self.get_cache_root().join("tmp");
        files::create_private_dir(&parent)?;
        tempfile::tempdir_in(&parent).map_err(Error::io("write in", &parent))
    }

    /// Whether either object store has `tree`.
    pub fn has_tree(&self, tree: &TreeId) -> Result<bool> {
        Ok(self
            .git(["cat-file", "-e", tree.as_str()])
            .read_private_store()
            .run_query()?
            .is_some())
    }

    /// Returns the files and symbolic links in `tree`, or `None` if neither object store has
    /// `tree`.
    pub fn list_tree_files(&self, tree: &TreeId) -> Result<Option<BTreeSet<RepoPath>>> {
        if !self.has_tree(tree)? {
            return Ok(None);
        }
        let output = self
            .git(["ls-tree", "-r", "-z", tree.as_str()])
            .read_private_store()
            .run()?;
        let files = split_nul(&output).filter(|record| !record.starts_with(b"160000 "));
        let paths = files.filter_map(|record| record.splitn(2, |&byte| byte == b'\t').nth(1));
        Ok(Some(paths.map(RepoPath::new).collect()))
    }

    /// Returns the paths of `tree` and of the index at which the worktree differs from `tree`.
    pub fn list_modified(&self, tree: &TreeId) -> Result<BTreeSet<RepoPath>> {
        let directory = self.create_temporary_directory()?;
        let index = directory.path().join("index");
        copy_index(&self.git_dir.join("index"), &index)?;
        let git = |args: &[&str]| {
            let command = self.git(args).with_private_index(&index);
            command
                .config("core.trustctime=true")
                .config("core.checkStat=default")
        };
        git(&["update-index", "-q", "--ignore-submodules", "--refresh"]).run_query()?;
        let diff = git(&[
            "diff-index",
            "--name-only",
            "-z",
            "--no-renames",
            "--ignore-submodules=dirty",
        ]);
        Ok(split_nul(&diff.args([tree.as_str(), "--"]).run()?)
            .map(RepoPath::new)
            .collect())
    }

    /// Returns the tracked files that have a clean filter other than Git LFS. Such a filter may
    /// drop content, so a file that git reports as unmodified can still differ from its blob.
    pub fn list_filtered(&self) -> Result<BTreeSet<RepoPath>> {
        let query = self.git([
            "config",
            "-z",
            "--name-only",
            "--get-regexp",
            r"^filter\..*\.(clean|process)$",
        ]);
        let keys = String::from_utf8_lossy(&query.run_query()?.unwrap_or_default()).into_owned();
        let drivers = keys
            .split('\0')
            .filter_map(|key| Some(key.strip_prefix("filter.")?.rsplit_once('.')?.0));
        // An attribute pathspec accepts no other character in a value.
        let is_valid = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
        let drivers = drivers.filter(|driver| *driver != "lfs" && driver.bytes().all(is_valid));
        let pathspecs: BTreeSet<_> = drivers
            .map(|driver| format!(":(attr:filter={driver})"))
            .collect();
        if pathspecs.is_empty() {
            return Ok(BTreeSet::new());
        }
        let output = self
            .git(["ls-files", "-z", "--"])
            .args(pathspecs)
            .config("core.fsmonitor=false")
            .run()?;
        Ok(split_nul(&output).map(RepoPath::new).collect())
    }

    /// Writes `paths` of `tree` below `output_directory`, as a checkout would.
    pub fn export_files(
        &self,
        tree: &TreeId,
        paths: &[&RepoPath],
        attributes: AttributeSource,
        output_directory: &Path,
    ) -> Result<()> {
        let directory = self.create_temporary_directory()?;
        let mut command =
            self.prepare_export(tree, &directory.path().join("index"), output_directory)?;
        if attributes == AttributeSource::Tree {
            // Git reads an attributes file from the index if the worktree lacks it.
            command = command
                .dir(directory.path())
                .env("GIT_DIR", &self.git_dir)
                .env("GIT_WORK_TREE", directory.path());
        }
        let input = join_nul(paths.iter().map(|path| path.as_bytes()));
        command.args(["-z", "--stdin"]).stdin(input).run()?;
        Ok(())
    }

    /// Writes all of `tree` below `output_directory`, except what a sparse checkout omits in the
    /// index of `git_dir`.
    pub fn export_tree(
        &self,
        tree: &TreeId,
        git_dir: &Path,
        output_directory: &Path,
    ) -> Result<()> {
        let directory = self.create_temporary_directory()?;
        let index = directory.path().join("index");
        copy_index(&git_dir.join("index"), &index)?;
        let worktree = Self {
            root: output_directory.to_owned(),
            git_dir: git_dir.to_owned(),
            ..self.clone()
        };
        if !git_dir.join("index").exists() {
            let read_head = worktree
                .git(["read-tree", "HEAD"])
                .config("core.hooksPath=/dev/null");
            read_head.config("core.fsmonitor=false").run()?;
        }
        worktree
            .prepare_export(tree, &index, output_directory)?
            .arg("--all")
            .run()?;
        Ok(())
    }

    /// Reads `tree` into `index`, and returns a `checkout-index` command that still needs its
    /// paths.
    fn prepare_export(
        &self,
        tree: &TreeId,
        index: &Path,
        output_directory: &Path,
    ) -> Result<GitCommand> {
        let read_tree = self.git([
            "read-tree",
            "--no-recurse-submodules",
            "--reset",
            tree.as_str(),
        ]);
        read_tree.with_private_index(index).run()?;
        let mut prefix = OsString::from("--prefix=");
        prefix.push(output_directory.join(""));
        // `with_private_index` would hide the real Git LFS store from the smudge filter.
        let command = self
            .git(["checkout-index"])
            .arg(prefix)
            .read_private_store()
            .env("GIT_INDEX_FILE", index);
        Ok(command
            .config("core.fsmonitor=false")
            .config("core.hooksPath=/dev/null"))
    }

    /// Registers a worktree at `path` on `branch`, with no files. A missing `branch` is created at
    /// `start`.
    pub fn register_worktree(
        &self,
        path: &Path,
        branch: &str,
        start: Option<&CommitId>,
    ) -> Result<()> {
        let command = self.git(["worktree", "add", "--quiet", "--force", "--no-checkout"]);
        let command = match start {
            Some(start) => command
                .args(["--no-track", "-b", branch])
                .arg(path)
                .arg(start.as_str()),
            None => command.arg(path).arg(branch),
        };
        command.config("core.hooksPath=/dev/null").run()?;
        Ok(())
    }

    /// Returns the tree of HEAD in the linked worktree `name`, whose directory need not exist.
    pub fn resolve_worktree_head(&self, name: &str) -> Result<Option<TreeId>> {
        Ok(self
            .resolve_commit(&format!("worktrees/{name}/HEAD"))?
            .map(|(_, tree)| tree))
    }
}
