//! The `Repo` type: a worktree's paths, its in-memory caches, and its git commands.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use tempfile::TempDir;

use super::command::{GitCommand, ObjectStores, QueryCache, RepoScope};
use super::drivers::ConfigCache;
use super::environment::GitProgram;
use crate::Context;
use crate::model::{Change, CommitId, GitDirectory, RepoPath, TreeId};
use crate::sys::lock::Lock;
use crate::sys::program::ProgramResolver;

/// Each file of a private checkout, with its ctime after the checkout.
pub(super) type CheckoutFiles = Arc<[(RepoPath, Option<(i64, i64)>)]>;

/// `None` if the file does not exist.
pub(super) type FileContent = Option<Vec<u8>>;

/// One worktree of a repository.
#[derive(Clone)]
pub struct Repo {
    pub(super) program: GitProgram,
    pub(super) config_cache: ConfigCache,
    pub(super) root: PathBuf,
    pub(super) git_dir: PathBuf,
    pub(super) common_dir: PathBuf,
    pub(super) is_sha256: bool,
    pub(super) is_read_only: bool,
    pub(super) scratch_store: Option<PathBuf>,
    pub(super) query_cache: Option<QueryCache>,
    /// The tree of HEAD at the last [`Self::read_head`].
    pub(super) last_head_tree: Arc<Mutex<Option<TreeId>>>,
    pub(super) shared: Arc<SharedState>,
    /// `None` unless this is a private checkout.
    pub(super) checkout_files: Option<CheckoutFiles>,
}

/// The state that a `Repo` shares with its clones and its other worktrees. Objects are immutable,
/// so the caches never need invalidation.
#[derive(Default)]
pub(super) struct SharedState {
    /// The difference between each old and new tree.
    pub changes: Mutex<HashMap<(TreeId, TreeId), Change>>,
    /// The files that were prefetched, by tree and path.
    pub files: Mutex<HashMap<(TreeId, String), FileContent>>,
    /// The tree of each commit that git has resolved.
    pub commit_trees: Mutex<HashMap<CommitId, TreeId>>,
    /// The last tree that was listed, and git's output.
    pub last_listing: Mutex<Option<(TreeId, Arc<[u8]>)>>,
    /// The shared lock on the private object store.
    pub store_lock: OnceLock<Lock>,
    /// The directory that receives caches and objects while the state directory is read-only.
    pub overlay_directory: Option<TempDir>,
}

impl Repo {
    /// The context that this repository was discovered in.
    pub fn context(&self) -> &Context {
        &self.program.context
    }

    /// The top-level directory of the worktree.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// This worktree's own git directory.
    pub fn git_dir(&self) -> &Path {
        &self.git_dir
    }

    /// The git directory that all worktrees share.
    pub fn common_dir(&self) -> &Path {
        &self.common_dir
    }

    /// The directory of twogate's state. It may not exist.
    pub fn state_dir(&self) -> PathBuf {
        self.common_dir.join("twogate")
    }

    /// Whether the history is truncated.
    pub fn is_shallow(&self) -> bool {
        self.common_dir.join("shallow").exists()
    }

    /// Whether the state directory cannot be written, as on a read-only file system.
    pub fn is_read_only(&self) -> bool {
        self.is_read_only
    }

    /// Returns the directory for caches and temporary files.
    pub(super) fn get_cache_root(&self) -> PathBuf {
        match &self.shared.overlay_directory {
            Some(directory) => directory.path().to_owned(),
            None => self.state_dir(),
        }
    }

    /// Returns the name of this worktree's entries in the state directory.
    pub(super) fn get_state_name(&self) -> String {
        match self.worktree_name() {
            Some(name) => format!("linked-{name}"),
            None => "main".to_owned(),
        }
    }

    /// Git's name for this worktree, which a move does not change. `None` for the main worktree.
    pub fn worktree_name(&self) -> Option<&str> {
        if self.git_dir == self.common_dir {
            return None;
        }
        self.git_dir.file_name()?.to_str()
    }

    /// Returns a clone for one observation of any number of lanes. It runs each distinct query
    /// about refs or history only once, so it does not detect later ref updates.
    #[must_use]
    pub fn with_query_cache(&self) -> Self {
        Self {
            query_cache: Some(Arc::default()),
            ..self.clone()
        }
    }

    /// Builds a git command that runs at the root.
    pub(super) fn git(&self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> GitCommand {
        let stores = ObjectStores {
            real: self.common_dir.clone(),
            private: self.state_dir(),
            scratch: self.scratch_store.clone().or_else(|| {
                let overlay = self.shared.overlay_directory.as_ref();
                overlay.map(|directory| directory.path().to_owned())
            }),
        };
        let scope = RepoScope {
            root: self.root.clone(),
            config_cache: self.config_cache.clone(),
            query_cache: self.query_cache.clone(),
        };
        self.program
            .build_command(&self.root)
            .in_repo(stores, scope)
            .args(args)
    }

    /// Returns the root as a command must name it from the user's current directory.
    pub fn get_directory(&self) -> GitDirectory {
        let is_elsewhere = self.context().cwd != self.root;
        GitDirectory(is_elsewhere.then(|| self.root.to_string_lossy().into_owned()))
    }

    /// Returns the entries of the user's `PATH` that git and its hooks do not inherit.
    pub fn list_untrusted_path_entries(&self) -> Vec<PathBuf> {
        ProgramResolver::new(self.context()).list_untrusted_path_entries()
    }

    pub fn to_absolute_path(&self, path: &RepoPath) -> PathBuf {
        self.root.join(OsStr::from_bytes(path.as_bytes()))
    }

    /// The id of the empty tree, which git resolves without a stored object.
    pub fn empty_tree(&self) -> TreeId {
        let id = if self.is_sha256 {
            "6ef19b41225c5369f1c104d45d8d85efa9b057b53b14b4b9b939dd74decc5321"
        } else {
            "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
        };
        id.parse().expect("both constants are object ids")
    }
}
