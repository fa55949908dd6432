//! Worktree scans, shared so that many lanes cost one walk of each worktree.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use crate::Result;
use crate::git::{Head, Repo, Scan, Snapshot};
use crate::model::{RepoPath, UnhashablePaths};

/// One worktree at one time. HEAD and the files are each read at most once.
pub(crate) struct WorktreeScan {
    pub repo: Repo,
    head: OnceCell<Head>,
    scan: OnceCell<Scan>,
}

impl WorktreeScan {
    pub fn new(repo: Repo) -> Rc<Self> {
        Rc::new(Self {
            repo,
            head: OnceCell::new(),
            scan: OnceCell::new(),
        })
    }

    pub fn read_head(&self) -> Result<&Head> {
        get_or_try_init(&self.head, || self.repo.read_head())
    }

    pub fn get_scan(&self) -> Result<&Scan> {
        self.read_head()?;
        get_or_try_init(&self.scan, || self.repo.scan_worktree())
    }

    pub fn take_snapshot(
        &self,
        excluded_paths: &BTreeSet<RepoPath>,
    ) -> Result<Result<Snapshot, UnhashablePaths>> {
        self.get_scan()?.take_snapshot(excluded_paths)
    }
}

pub(super) fn get_or_try_init<T>(
    cell: &OnceCell<T>,
    init: impl FnOnce() -> Result<T>,
) -> Result<&T> {
    match cell.get() {
        Some(value) => Ok(value),
        None => init().map(|value| cell.get_or_init(|| value)),
    }
}

/// The scans of one observation, by worktree name. A missing worktree is cached as `None`.
#[derive(Default)]
pub(crate) struct WorktreeCache {
    scans: RefCell<HashMap<Option<String>, Option<Rc<WorktreeScan>>>>,
    is_shallow: bool,
}

impl WorktreeCache {
    /// A cache for an observation that finds where each lane is and whether it has landed. A lane
    /// that has not moved stays `WorktreeState::NotScanned`.
    pub fn shallow() -> Self {
        Self {
            is_shallow: true,
            ..Self::default()
        }
    }

    pub(super) fn from_scan(scan: &Rc<WorktreeScan>) -> Self {
        let name = scan.repo.worktree_name().map(str::to_owned);
        Self {
            scans: RefCell::new([(name, Some(Rc::clone(scan)))].into()),
            is_shallow: false,
        }
    }

    pub(super) fn is_shallow(&self) -> bool {
        self.is_shallow
    }

    /// Returns an empty cache of the same depth.
    pub(super) fn to_empty(&self) -> Self {
        Self {
            is_shallow: self.is_shallow,
            ..Self::default()
        }
    }

    pub(super) fn find_scan(
        &self,
        repo: &Repo,
        worktree: Option<&str>,
    ) -> Result<Option<Rc<WorktreeScan>>> {
        let key = worktree.map(str::to_owned);
        if let Some(cached) = self.scans.borrow().get(&key) {
            return Ok(cached.clone());
        }
        let scan = repo.find_worktree(worktree)?.map(WorktreeScan::new);
        self.scans.borrow_mut().insert(key, scan.clone());
        Ok(scan)
    }
}
