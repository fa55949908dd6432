//! A temporary checkout of a tree, for reviewers to read while the user's worktree has other
//! content. It is a linked worktree that git does not list, and creating it runs no hook.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tempfile::TempDir;
use walkdir::WalkDir;

use super::command::GitCommand;
use super::drivers::ConfigCache;
use super::index::copy_index;
use super::repo::{CheckoutFiles, Repo};
use crate::model::{Change, CommitId, RepoPath, TreeId};
use crate::sys::lock::{Lock, LockMode};
use crate::sys::program::find_common_dir;
use crate::sys::{files, temp_dir};
use crate::{Error, Result};

/// In the checkout's git directory, a symbolic link to the worktree that it was created from.
const SOURCE_LINK: &str = "twogate-source";
const SPARSE_FILE: &str = "info/sparse-checkout";

/// The state that a private checkout gets.
pub struct CheckoutContent<'a> {
    /// `None` leaves HEAD unborn.
    pub head: Option<&'a CommitId>,
    /// Its blobs must be in the real object store, which is the one that a reviewer's git reads.
    pub index_tree: &'a TreeId,
    pub tree: &'a TreeId,
    /// These paths are written even if the user's sparse checkout omits them.
    pub change: &'a Change,
}

/// Dropping it deletes the checkout. If the process is killed, the next run deletes it.
pub struct PrivateCheckout {
    pub repo: Repo,
    temp_dir: Option<TempDir>,
    _lock: Lock,
}

impl PrivateCheckout {
    /// The checkout is beside `source`, at the same path each time, because a provider's thread
    /// belongs to its working directory. Concurrent checkouts are numbered.
    pub fn create(source: &Repo, content: &CheckoutContent) -> Result<Self> {
        source.lock_store_shared()?;
        let (name, lock) = lock_unused_name(source)?;
        let mut root = source.root.with_file_name(&name);
        let git_dir = source.state_dir().join("checkouts").join(&name);
        // A killed run may have left these.
        let _ = fs::remove_dir_all(&root);
        let _ = fs::remove_dir_all(&git_dir);
        // Inside another worktree, the checkout would be part of that one's change.
        let mut ancestors = root.ancestors().skip(1);
        let is_nested = ancestors.any(|directory| find_common_dir(directory).is_some());
        let mut temp_dir = None;
        if is_nested || fs::create_dir(&root).is_err() {
            let directory = temp_dir.insert(temp_dir::create(source.context())?).path();
            root = directory
                .canonicalize()
                .map_err(Error::io("find", directory))?;
        }
        let repo = Repo {
            root,
            git_dir,
            config_cache: ConfigCache::default(),
            last_head_tree: Arc::default(),
            ..source.clone()
        };
        let mut checkout = Self {
            repo,
            temp_dir,
            _lock: lock,
        };
        checkout.link_git_dir(source, content.head)?;
        checkout.write_files(source, content)?;
        checkout.repo.checkout_files = Some(checkout.list_files());
        Ok(checkout)
    }

    /// Whether a later checkout of the same worktree can have the same root.
    pub fn has_stable_root(&self) -> bool {
        self.temp_dir.is_none()
    }

    fn link_git_dir(&self, source: &Repo, head: Option<&CommitId>) -> Result<()> {
        let Repo { root, git_dir, .. } = &self.repo;
        let format_line = |prefix: &str, path: &Path| {
            [prefix.as_bytes(), path.as_os_str().as_bytes(), b"\n"].concat()
        };
        files::create_private_dir(git_dir)?;
        let write_links = || {
            fs::write(root.join(".git"), format_line("gitdir: ", git_dir))?;
            let common_dir = format_line("", &source.common_dir);
            fs::write(git_dir.join("commondir"), common_dir)?;
            fs::write(git_dir.join("HEAD"), "ref: refs/heads/twogate-unborn\n")?;
            if source.common_dir.join("reftable").is_dir() {
                fs::create_dir(git_dir.join("reftable"))?;
            }
            symlink(&source.root, git_dir.join(SOURCE_LINK))
        };
        write_links().map_err(Error::io("write in", git_dir))?;
        if let Some(head) = head {
            self.git(["update-ref", "--no-deref", "HEAD", head.as_str()])
                .config("core.logAllRefUpdates=false")
                .run()?;
        }
        Ok(())
    }

    fn write_files(&self, source: &Repo, content: &CheckoutContent) -> Result<()> {
        let is_sparse = self.copy_sparse_patterns(source, content.change)?;
        let build_checkout = |tree: &TreeId| {
            self.git(["read-tree", "--no-recurse-submodules", "--reset", "-u"])
                .arg(tree.as_str())
                .read_private_store()
                .config(format!("core.sparseCheckout={is_sparse}"))
                .config("core.sparseCheckoutCone=false")
                .config("core.splitIndex=false")
                .config("checkout.workers=0")
                // The pointer remains for an object that cannot be fetched, and the diff says so.
                .env("GIT_LFS_SKIP_DOWNLOAD_ERRORS", "1")
        };
        build_checkout(content.index_tree).run()?;
        if content.tree != content.index_tree {
            let index = self.repo.git_dir.join("worktree-index");
            copy_index(&self.repo.git_dir.join("index"), &index)?;
            build_checkout(content.tree)
                .env("GIT_INDEX_FILE", index)
                .run()?;
        }
        Ok(())
    }

    /// Returns whether `source` is a sparse checkout.
    fn copy_sparse_patterns(&self, source: &Repo, change: &Change) -> Result<bool> {
        let Some(mut patterns) = files::read_optional(&source.git_dir.join(SPARSE_FILE))? else {
            return Ok(false);
        };
        let query = source.git(["config", "--bool", "--default=false", "core.sparseCheckout"]);
        if query.run_to_string()? != "true" {
            return Ok(false);
        }
        for path in change.paths() {
            patterns.extend(b"\n/");
            for &byte in path.as_bytes() {
                match byte {
                    b'\n' | b'\r' => patterns.push(b'?'),
                    b'*' | b'?' | b'[' | b'\\' | b' ' => patterns.extend([b'\\', byte]),
                    _ => patterns.push(byte),
                }
            }
        }
        files::create_private_dir(&self.repo.git_dir.join("info"))?;
        files::write_atomic_no_sync(&self.repo.git_dir.join(SPARSE_FILE), &[&patterns])?;
        Ok(true)
    }

    /// The variables override a `core.worktree` that names the user's worktree.
    fn git<const N: usize>(&self, args: [&str; N]) -> GitCommand {
        self.repo
            .git(args)
            .env("GIT_DIR", &self.repo.git_dir)
            .env("GIT_WORK_TREE", &self.repo.root)
    }

    fn list_files(&self) -> CheckoutFiles {
        let root = &self.repo.root;
        let entries = WalkDir::new(root).into_iter().flatten();
        entries
            .filter(|entry| !entry.file_type().is_dir())
            .filter_map(|entry| {
                let path = entry.path().strip_prefix(root).ok()?.as_os_str();
                Some((RepoPath::new(path.as_bytes()), read_ctime(entry.path())))
            })
            .collect()
    }
}

impl Drop for PrivateCheckout {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.repo.root);
        let _ = fs::remove_dir_all(&self.repo.git_dir);
    }
}

impl Repo {
    /// Returns the files that were written or deleted since this private checkout was created, or
    /// `None` for any other worktree.
    ///
    /// A snapshot cannot tell that: filters need not convert a checked-out file back to its blob.
    pub fn list_checkout_modifications(&self) -> Option<Vec<&RepoPath>> {
        let files = self.checkout_files.as_ref()?.iter();
        let modified =
            files.filter(|(path, ctime)| read_ctime(&self.to_absolute_path(path)) != *ctime);
        Some(modified.map(|(path, _)| path).collect())
    }
}

/// Returns the worktree from which `root` was created, if `root` is a private checkout.
pub fn find_checkout_source(root: &Path) -> Option<PathBuf> {
    let git_file = fs::read(root.join(".git")).ok()?;
    let git_dir = git_file.strip_prefix(b"gitdir: ")?.strip_suffix(b"\n")?;
    fs::read_link(root.join(OsStr::from_bytes(git_dir)).join(SOURCE_LINK)).ok()
}

fn lock_unused_name(source: &Repo) -> Result<(String, Lock)> {
    let worktree_name = source.root.file_name().unwrap_or_default().display();
    let mut number = 1;
    loop {
        let name = format!("{worktree_name}.twogate-review-{number}");
        let path = source.state_dir().join("locks").join(&name);
        if let Some(lock) = Lock::try_acquire(&path, LockMode::Exclusive)? {
            return Ok((name, lock));
        }
        number += 1;
    }
}

fn read_ctime(path: &Path) -> Option<(i64, i64)> {
    let metadata = path.symlink_metadata().ok()?;
    Some((metadata.ctime(), metadata.ctime_nsec()))
}
