//! The branch that lanes land on: its lock, and its fast-forward.
//!
//! If the branch is checked out, the files move first and the ref last. A record of the move exists
//! in between, so that the lock's next owner can finish it after a kill.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::git::{GITLINK_MODE, IndexUpdate, Repo};
use crate::hint::quote_for_shell;
use crate::lane::context::LaneContext;
use crate::lane::locks::CheckoutLock;
use crate::lane::ops::rebase::find_untracked_collisions;
use crate::lane::reconcile::list_checked_out_lanes;
use crate::model::{Change, CommitId, ContentHash, LaneName, RepoPath, TreeId, format_path_list};
use crate::sys::files;
use crate::sys::lock::{Lock, LockMode};
use crate::{Error, Result};

/// A commit and its tree.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Revision {
    pub commit: CommitId,
    pub tree: TreeId,
}

#[derive(Serialize, Deserialize)]
struct FastForward {
    old: Revision,
    new: Revision,
}

/// A local branch that no other `land` moves. Its lock precedes those of worktrees and lanes.
pub(super) struct TargetBranch<'a> {
    lanes: &'a LaneContext,
    lane_name: &'a LaneName,
    pub name: String,
    record_path: PathBuf,
    _lock: Lock,
}

impl<'a> TargetBranch<'a> {
    /// Waits for the lock of the branch `name`, and finishes an interrupted fast-forward.
    pub fn acquire(lanes: &'a LaneContext, lane_name: &'a LaneName, name: String) -> Result<Self> {
        let key = format!("{:.24}", ContentHash::compute(&name));
        let path = lanes.store.get_lock_path("branch", &key);
        let mut lock = Lock::try_acquire(&path, LockMode::Exclusive)?;
        if lock.is_none() {
            lanes.note(format!(
                "{lane_name}: waiting for another landing on {name}"
            ));
            let timeout = lanes.load_head_settings()?.lock_timeout;
            let cancellation = &lanes.context.cancellation;
            lock = Lock::acquire(&path, LockMode::Exclusive, timeout, cancellation)?;
        }
        let lock = lock.ok_or_else(|| {
            Error::input(
                format!("timed out waiting for another landing on {name}"),
                "run the command again when it has finished, or raise CL_LOCK_TIMEOUT",
            )
        })?;
        let branch = Self {
            lanes,
            lane_name,
            name,
            record_path: lanes.store.get_lock_path("fast-forward", &key),
            _lock: lock,
        };
        branch.resume_fast_forward()?;
        Ok(branch)
    }

    pub fn read_tip(&self) -> Result<Revision> {
        let name = &self.name;
        let tip = self
            .lanes
            .repo
            .resolve_commit(&format!("refs/heads/{name}"))?;
        let (commit, tree) = tip.ok_or_else(|| {
            Error::input(
                format!("there is no local branch {name:?}"),
                format!(
                    "name one with `--into BRANCH`, or create it: `git branch -- {}`",
                    quote_for_shell(name)
                ),
            )
        })?;
        Ok(Revision { commit, tree })
    }

    /// Moves the branch from `old` to its descendant `new`. Returns `false` if it has left `old`.
    pub fn fast_forward(&self, old: Revision, new: Revision) -> Result<bool> {
        self.apply(&FastForward { old, new }, false)
    }

    fn resume_fast_forward(&self) -> Result<()> {
        let bytes = files::read_optional(&self.record_path)?;
        let Some(record) = bytes.and_then(|bytes| serde_json::from_slice(&bytes).ok()) else {
            return Ok(());
        };
        self.apply(&record, true)?;
        self.remove_record()
    }

    fn remove_record(&self) -> Result<()> {
        match std::fs::remove_file(&self.record_path) {
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => {
                Err(Error::io("remove", &self.record_path)(error))
            }
            _ => Ok(()),
        }
    }

    fn apply(&self, fast_forward: &FastForward, is_resumed: bool) -> Result<bool> {
        let Self { lanes, name, .. } = self;
        let FastForward { old, new } = fast_forward;
        if lanes.repo.is_branch_being_rebased(name) {
            return Err(Error::input(
                format!("a `git rebase` of {name} is in progress"),
                "finish or abort it, then run the command again",
            ));
        }
        let Some(checkout) = lanes.repo.open_branch_worktree(name)? else {
            return lanes
                .repo
                .compare_and_swap_branch(name, &old.commit, &new.commit);
        };
        // This records the edits of a killed turn there, which must not include the landed files.
        list_checked_out_lanes(lanes, self.lane_name, checkout.worktree_name())?;
        let _lock = CheckoutLock::acquire(lanes, self.lane_name, checkout.worktree_name())?;
        let head = checkout.read_head()?;
        if head.branch.as_ref() != Some(name) || head.commit.as_ref() != Some(&old.commit) {
            return Ok(false);
        }
        let change = checkout.diff_trees(&old.tree, &new.tree)?;
        if is_resumed {
            complete_partial_files(&checkout, &old.tree, &change)?;
        }
        self.ensure_no_obstacle(&checkout, &old.tree, &change, is_resumed)?;
        checkout.check_can_advance_checkout(&old.tree, &new.tree)?;
        let record = serde_json::to_vec(fast_forward).expect("ids are serializable");
        files::write_atomic(&self.record_path, &record)?;
        checkout.advance_checkout(&old.tree, &new.tree)?;
        let has_moved = checkout.compare_and_swap_branch(name, &old.commit, &new.commit)?;
        // A commit that was made since the index changed contains the landed files.
        if !has_moved && checkout.has_staged_changes()? {
            checkout.advance_checkout(&new.tree, &old.tree)?;
        }
        self.remove_record()?;
        Ok(has_moved)
    }

    /// Refuses if `checkout` has uncommitted work at a path of `change`, which starts at `tree`.
    /// Git would overwrite an ignored file, and restore a deleted one.
    fn ensure_no_obstacle(
        &self,
        checkout: &Repo,
        tree: &TreeId,
        change: &Change,
        is_resumed: bool,
    ) -> Result<()> {
        let location = format!(
            "{} is checked out in {}",
            self.name,
            checkout.root().display()
        );
        if checkout.is_merging() {
            return Err(Error::input(
                format!("{location}, where a merge is in progress"),
                "conclude or abort that merge, then run the command again",
            ));
        }
        // Git leaves a path alone if the index already has its new version.
        let staged = checkout.list_staged(tree)?;
        let mut incoming = change.clone();
        incoming
            .0
            .retain(|path, delta| !staged.results_in(path, delta.new.as_ref()));
        let mut paths: BTreeSet<RepoPath> = checkout.list_modified(tree)?;
        if is_resumed {
            paths.retain(|path| {
                checkout
                    .to_absolute_path(path)
                    .symlink_metadata()
                    .is_ok_and(|metadata| !metadata.is_dir())
            });
        }
        paths.extend(staged.paths().cloned());
        paths.retain(|path| {
            let delta = incoming.0.get(path);
            delta.is_some_and(|delta| {
                delta
                    .old
                    .as_ref()
                    .is_none_or(|old| old.mode != GITLINK_MODE)
            })
        });
        paths.extend(find_untracked_collisions(checkout, &incoming)?);
        if paths.is_empty() {
            return Ok(());
        }
        Err(Error::input(
            format!(
                "{location}, where landing would overwrite uncommitted work: {}",
                format_path_list(&paths)
            ),
            "commit, stash or move that work, then run the command again",
        ))
    }
}

/// Checks out each file of `change` that a killed `git read-tree` wrote, in whole or in part, before
/// it wrote the index. `tree` is the start of `change`.
fn complete_partial_files(checkout: &Repo, tree: &TreeId, change: &Change) -> Result<()> {
    let staged = checkout.list_staged(tree)?;
    let modified_paths = checkout.list_modified(tree)?;
    let mut update = IndexUpdate::new();
    for (path, delta) in &change.0 {
        if let Some(version) = &delta.new
            && (!staged.0.contains_key(path) || staged.results_in(path, Some(version)))
            && (delta.old.is_none() || modified_paths.contains(path))
            && checkout.is_partial_checkout(path, version)?
        {
            update.insert(path.clone(), delta.new.clone());
        }
    }
    if update.is_empty() {
        return Ok(());
    }
    checkout.update_index(&update)?;
    checkout.check_out_from_index(update.keys())
}
