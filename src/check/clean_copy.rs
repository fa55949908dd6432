//! A copy of the worktree that has the reviewed tree and the ignored files, and no other untracked
//! file.

use std::fs::{self, File, FileTimes};
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::command::CheckRun;
use super::integrity::ReviewedTree;
use crate::git::Repo;
use crate::model::{RepoPath, format_path_list};
use crate::sandbox::{Sandbox, SandboxPolicy};
use crate::sys::lock::{Lock, LockMode};
use crate::sys::temp_dir;
use crate::{Context, Error, Result};

/// The copy's own part of each build cache. Cargo would otherwise reuse, in the worktree, binaries
/// that have the copy's path compiled in.
const CACHE_SUBDIRECTORY: &str = "twogate-check";

struct CopiedFile {
    path: RepoPath,
    target: PathBuf,
    modification_time: SystemTime,
}

impl CopiedFile {
    fn is_modified(&self) -> bool {
        let current_time = self
            .target
            .metadata()
            .and_then(|metadata| metadata.modified());
        current_time.ok() != Some(self.modification_time)
    }
}

/// Dropping it deletes the copy. If the process is killed, the next run deletes it.
pub(super) struct CleanCopy {
    root: PathBuf,
    files: Vec<CopiedFile>,
    _temp_dir: Option<tempfile::TempDir>,
    _lock: Option<Lock>,
}

impl CleanCopy {
    /// Copies the files of `reviewed.tree`, and links to the ignored files, the submodules and the
    /// git directory.
    ///
    /// The copy is beside the worktree, so that relative paths to its siblings stay valid. Its path
    /// is the same each time, so that a build tool's cache serves the next run.
    pub fn create(context: &Context, repo: &Repo, reviewed: ReviewedTree) -> Result<Self> {
        let name = repo.root().file_name().unwrap_or_default();
        let lock_path = repo
            .state_dir()
            .join("locks")
            .join(format!("check-copy.{}", name.display()));
        let lock = Lock::acquire(
            &lock_path,
            LockMode::Exclusive,
            Duration::MAX,
            &context.cancellation,
        )?;
        let mut root = repo
            .root()
            .with_file_name(format!(".{}.twogate-check", name.display()));
        // A killed run may have left its copy.
        let _ = fs::remove_dir_all(&root);
        let mut temp_dir = None;
        if fs::create_dir(&root).is_err() {
            // A container often has only the repository writable.
            let directory = temp_dir.insert(temp_dir::create(context)?).path();
            root = directory
                .canonicalize()
                .map_err(Error::io("find", directory))?;
        }
        let mut copy = Self {
            root,
            files: Vec::new(),
            _temp_dir: temp_dir,
            _lock: lock,
        };
        copy.copy_reviewed_files(context, repo, reviewed)?;
        copy.link_unversioned_paths(repo, reviewed)?;
        let git_file = [
            b"gitdir: ",
            repo.git_dir().as_os_str().as_encoded_bytes(),
            b"\n",
        ]
        .concat();
        fs::write(copy.root.join(".git"), git_file).map_err(Error::io("write in", &copy.root))?;
        Ok(copy)
    }

    fn copy_reviewed_files(
        &mut self,
        context: &Context,
        repo: &Repo,
        reviewed: ReviewedTree,
    ) -> Result<()> {
        let files = repo.diff_trees(&repo.empty_tree(), reviewed.tree)?;
        for path in files.0.into_keys() {
            context.cancellation.check()?;
            let source = repo.to_absolute_path(&path);
            let target = self.get_target_path(repo, &source);
            let modification_time =
                copy_entry(&source, &target).map_err(Error::io("copy", &source))?;
            if let Some(modification_time) = modification_time {
                self.files.push(CopiedFile {
                    path,
                    target,
                    modification_time,
                });
            }
        }
        Ok(())
    }

    fn link_unversioned_paths(&self, repo: &Repo, reviewed: ReviewedTree) -> Result<()> {
        let scan = repo.scan_worktree()?;
        let untracked = scan
            .list_untracked()
            .into_iter()
            .filter(|path| !reviewed.excluded.contains(path));
        for path in scan.list_ignored().iter().cloned().chain(untracked) {
            let mut source: PathBuf = repo.to_absolute_path(&path).components().collect();
            let target = self.get_target_path(repo, &source);
            if source.join("CACHEDIR.TAG").exists() && !source.join("pyvenv.cfg").exists() {
                source.push(CACHE_SUBDIRECTORY);
                // It exists from the second run on.
                let _ = fs::create_dir(&source);
            }
            if target.symlink_metadata().is_err() && !source.ends_with("__pycache__") {
                create_parent(&target)
                    .and_then(|()| symlink(&source, &target))
                    .map_err(Error::io("link", &source))?;
            }
        }
        Ok(())
    }

    fn get_target_path(&self, repo: &Repo, source: &Path) -> PathBuf {
        let relative_path = source.strip_prefix(repo.root());
        self.root
            .join(relative_path.expect("`source` is inside the worktree"))
    }

    /// Returns `policy` for a command that starts in the copy. The worktree stays writable, for the
    /// caches in it.
    pub fn adapt_policy(&self, policy: &SandboxPolicy) -> SandboxPolicy {
        let mut adapted = SandboxPolicy {
            root: self.root.clone(),
            ..policy.clone()
        };
        if policy.mode == Sandbox::WorkspaceWrite {
            adapted.writable_roots.push(policy.root.clone());
            adapted.protected_paths.insert(self.root.join(".git"));
        }
        if let Some(directory) = policy.env.get("CARGO_TARGET_DIR") {
            adapted.env = adapted.env.with(
                "CARGO_TARGET_DIR",
                Path::new(directory).join(CACHE_SUBDIRECTORY),
            );
        }
        adapted
    }

    /// Fails `run` if it changed a file of the copy, since it then did not test the reviewed tree.
    pub fn fail_if_modified(&self, run: &mut CheckRun) {
        let changed: Vec<_> = self
            .files
            .iter()
            .filter(|file| file.is_modified())
            .map(|file| &file.path)
            .collect();
        if !changed.is_empty() {
            run.passed = false;
            run.status = format!(
                "{}; it changed {}, and a check must leave the tree as it is",
                run.status,
                format_path_list(changed)
            );
        }
    }
}

impl Drop for CleanCopy {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.root);
    }
}

/// Returns the modification time of a regular file, which the copy keeps.
fn copy_entry(source: &Path, target: &Path) -> io::Result<Option<SystemTime>> {
    // A sparse checkout lacks some files of its tree.
    let Ok(metadata) = source.symlink_metadata() else {
        return Ok(None);
    };
    create_parent(target)?;
    if metadata.is_symlink() {
        return symlink(fs::read_link(source)?, target).map(|()| None);
    }
    if metadata.is_dir() {
        return symlink(source, target).map(|()| None);
    }
    fs::copy(source, target)?;
    let file = File::open(target)?;
    file.set_times(FileTimes::new().set_modified(metadata.modified()?))?;
    file.metadata()?.modified().map(Some)
}

fn create_parent(path: &Path) -> io::Result<()> {
    fs::create_dir_all(path.parent().expect("`path` is inside the copy"))
}
