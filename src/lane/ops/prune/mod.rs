//! `prune`: removes the files of closed lanes. Their journals are retained, so `report`, `log` and
//! `prompt` still work.

mod retention;
mod trash;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use self::retention::find_retention_reason;
use self::trash::{remove_trash, remove_worktree};
use crate::checkpoint::CheckpointStore;
use crate::git::Repo;
use crate::lane::base_retention::update_base_ref;
use crate::lane::context::LaneContext;
use crate::lane::job::has_running_job;
use crate::lane::journal_queries::{list_checkpoints, list_trees};
use crate::lane::locks::{LaneLock, get_writer_lock_path};
use crate::lane::queue_job;
use crate::lane::reconcile::load_open_views;
use crate::lane::scan::WorktreeCache;
use crate::lane::tracking::worktree_paths::{find_registered_root, get_worktree_path};
use crate::lane::worktree::remove_directory;
use crate::model::{CommitId, LaneName, ManagedWorktree, TreeId};
use crate::review::{self, PrunedReviews};
use crate::store::LaneRecord;
use crate::sys::lock::{Lock, LockMode};
use crate::{Error, Result};

/// How long the checkpoints of a closed lane are retained after its last event.
const CHECKPOINT_RETENTION: Duration = Duration::from_hours(30 * 24);

/// What `prune` did, or would do.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct PruneResult {
    /// Whether this only reports what would be removed.
    pub dry_run: bool,
    /// The closed lanes that had a worktree, a branch or logs.
    pub lanes: Vec<PrunedLane>,
    /// The size of the removed snapshots. `None` if they were retained for a running command.
    pub snapshot_bytes: Option<u64>,
    /// The size of the removed checkpoints.
    pub checkpoint_bytes: u64,
    /// The removed cached reviews and reviewer threads.
    pub reviews: PrunedReviews,
}

/// What was removed of one closed lane.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct PrunedLane {
    /// The lane.
    pub lane: LaneName,
    /// Its worktree.
    pub worktree: Option<PathBuf>,
    /// Its branch, and the commit that it was at.
    pub branch: Option<(String, CommitId)>,
    /// Whether its providers' raw streams were removed.
    #[serde(rename = "logs")]
    pub removed_logs: bool,
    /// Why its worktree or its branch is retained.
    #[serde(rename = "kept")]
    pub retention_reason: Option<String>,
}

impl PrunedLane {
    fn new(lane: LaneName) -> Self {
        Self {
            lane,
            worktree: None,
            branch: None,
            removed_logs: false,
            retention_reason: None,
        }
    }

    fn is_empty(&self) -> bool {
        self.worktree.is_none()
            && self.branch.is_none()
            && !self.removed_logs
            && self.retention_reason.is_none()
    }
}

/// Removes the worktrees, branches, logs and snapshots of closed lanes, except any that contains
/// the only copy of someone's work.
pub(in crate::lane) fn prune(lanes: &LaneContext, dry_run: bool) -> Result<PruneResult> {
    // A `Repo` that has taken a snapshot holds the store lock, so each stage opens its own.
    let pruned_lanes = prune_lanes(&LaneContext::open(&lanes.context)?, dry_run)?;
    // A lane whose journal cannot be read may still be repaired.
    let is_lane_open = |name: &LaneName| match lanes.store.load(name) {
        Ok(record) => record.is_some_and(|record| record.lane.is_open()),
        Err(_) => true,
    };
    let reviews = review::prune_reviews(&lanes.repo, is_lane_open, dry_run)?;
    let snapshot_bytes = Repo::discover(&lanes.context)?
        .prune_objects(|| list_retained_trees(lanes, &pruned_lanes), dry_run)?;
    let checkpoint_bytes = prune_checkpoints(lanes, dry_run)?;
    if !dry_run {
        queue_job::discard_job_output(lanes)?;
    }
    Ok(PruneResult {
        dry_run,
        lanes: pruned_lanes,
        snapshot_bytes,
        checkpoint_bytes,
        reviews,
    })
}

/// Returns the trees of reviewer threads, of the open lanes, and of
/// the closed lanes whose worktrees are retained.
fn list_retained_trees(lanes: &LaneContext, pruned_lanes: &[PrunedLane]) -> Result<Vec<TreeId>> {
    let mut trees = review::list_reviewed_trees(&lanes.repo)?;
    for name in lanes.store.list_open_lanes()? {
        if let Some(record) = lanes.store.load(&name)? {
            trees.extend(list_trees(&record));
        }
    }
    for pruned in pruned_lanes
        .iter()
        .filter(|pruned| pruned.retention_reason.is_some())
    {
        trees.extend(list_trees(&lanes.load_record(&pruned.lane)?));
    }
    Ok(trees)
}

/// Deletes the checkpoints of the lanes that closed more than [`CHECKPOINT_RETENTION`] ago.
fn prune_checkpoints(lanes: &LaneContext, dry_run: bool) -> Result<u64> {
    if !lanes.repo.state_dir().is_dir() {
        return Ok(0);
    }
    let Some(_store_lock) = lanes.repo.try_lock_store()? else {
        return Ok(0);
    };
    let mut retained = BTreeSet::new();
    let mut expired = BTreeSet::new();
    let cutoff = Timestamp::now() - CHECKPOINT_RETENTION;
    for name in lanes.list_lane_names()? {
        let Ok(Some(record)) = lanes.store.load(&name) else {
            continue;
        };
        let is_expired = !record.lane.is_open()
            && record
                .entries
                .last()
                .is_some_and(|entry| entry.timestamp < cutoff);
        let ids = if is_expired {
            &mut expired
        } else {
            &mut retained
        };
        ids.extend(list_checkpoints(&record).cloned());
    }
    if !dry_run {
        // Only a killed command leaves files there.
        remove_directory(&lanes.repo.state_dir().join("tmp"))?;
    }
    CheckpointStore::new(&lanes.repo).prune(&retained, &expired, CHECKPOINT_RETENTION, dry_run)
}

fn prune_lanes(lanes: &LaneContext, dry_run: bool) -> Result<Vec<PrunedLane>> {
    // Observing a lane closes it if its change has been pushed.
    let (views, _) = load_open_views(lanes, &WorktreeCache::shallow(), |_| true)?;
    let mut names = BTreeSet::from_iter(lanes.store.list_closed_lanes()?);
    names.extend(
        views
            .iter()
            .filter(|view| !view.lane().is_open())
            .map(|view| view.name().clone()),
    );
    let mut pruned_lanes = Vec::new();
    for name in names {
        lanes.context.cancellation.check()?;
        let mut pruned = PrunedLane::new(name);
        match prune_lane(lanes, &mut pruned, dry_run) {
            Err(error @ Error::Interrupted(_)) => return Err(error),
            Err(error) => pruned.retention_reason = Some(error.to_string()),
            Ok(()) => {}
        }
        if !pruned.is_empty() {
            pruned_lanes.push(pruned);
        }
    }
    Ok(pruned_lanes)
}

/// Records each removal in `pruned` as it occurs, so that it is reported even after an error.
fn prune_lane(lanes: &LaneContext, pruned: &mut PrunedLane, dry_run: bool) -> Result<()> {
    let _lane_lock = LaneLock::acquire(lanes, &pruned.lane, "prune")?;
    let record = lanes.load_record(&pruned.lane)?;
    if record.lane.is_open() {
        return Ok(());
    }
    if !dry_run {
        update_base_ref(&lanes.repo, &record);
    }
    let mut log_directories = vec![record.logs_dir()];
    if !has_running_job(lanes, &pruned.lane).unwrap_or(true) {
        log_directories.push(lanes.store.get_job_dir(&pruned.lane));
    }
    for directory in log_directories
        .iter()
        .filter(|directory| directory.exists())
    {
        pruned.removed_logs = true;
        if !dry_run {
            remove_directory(directory)?;
        }
    }
    match &record.lane.managed_worktree {
        Some(managed) => prune_worktree(lanes, &record, managed, pruned, dry_run),
        None => Ok(()),
    }
}

fn prune_worktree(
    lanes: &LaneContext,
    record: &LaneRecord,
    managed: &ManagedWorktree,
    pruned: &mut PrunedLane,
    dry_run: bool,
) -> Result<()> {
    let repo = &lanes.repo;
    let tip = repo.find_branch_tip(&managed.branch)?;
    let root = find_registered_root(repo, &managed.worktree)?;
    if root.is_none() && !dry_run {
        remove_trash(lanes, &get_worktree_path(repo, &pruned.lane)?)?;
    }
    // After the branch is deleted, git may have given the worktree's name to another worktree.
    if tip.is_none() && root.as_ref() != Some(&get_worktree_path(repo, &pruned.lane)?) {
        return Ok(());
    }
    let lock_path = get_writer_lock_path(lanes, Some(&managed.worktree));
    let Some(_writer_lock) = Lock::try_acquire(&lock_path, LockMode::Exclusive)? else {
        pruned.retention_reason = Some("a command is running in its worktree".to_owned());
        return Ok(());
    };
    pruned.retention_reason = find_retention_reason(lanes, record, managed, tip.as_ref())?;
    if pruned.retention_reason.is_some() {
        return Ok(());
    }
    if let Some(root) = root {
        if !dry_run {
            remove_worktree(lanes, &root)?;
        }
        pruned.worktree = Some(root);
    }
    if let Some(tip) = tip {
        if !dry_run {
            repo.delete_branch(&managed.branch)?;
        }
        pruned.branch = Some((managed.branch.clone(), tip));
    }
    Ok(())
}
