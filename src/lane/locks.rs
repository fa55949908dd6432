//! The two locks of an operation, in the order of acquisition: the worktree's, then the lane's.
//!
//! The worktree's lock is exclusive for a writer, whose provider inherits it, and shared for an
//! operation that needs an unchanging tree. The lane's lock allows one long operation at a time.
//! Each combination has a type, so a function's signature states which locks it needs.

use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::context::LaneContext;
use crate::model::{LaneName, ProcessTag, Refusal, RefusalReason};
use crate::sys::lock::{self, Lock, LockMode};
use crate::sys::{files, process};
use crate::{Error, Result};

/// `status` holds a lane's lock briefly to test it, which must not count as a running command.
const LOCK_PROBE_TIMEOUT: Duration = Duration::from_millis(250);

/// A set of locks.
pub(super) trait Locks {
    const HOLDS_LANE: bool;
    const HOLDS_TREE: bool;
}

/// A set of locks that can be acquired in one step.
pub(super) trait AcquireLocks: Locks + Sized {
    /// `command` is shown to whoever waits for these locks.
    fn acquire_in(
        lanes: &LaneContext,
        name: &LaneName,
        worktree: Option<&str>,
        command: &str,
    ) -> Result<Self>;
}

/// No other long operation runs on the lane.
pub(super) trait HoldsLaneLock: Locks {
    /// Returns the tag for child processes, by which the next owner terminates any orphans.
    fn get_process_tag(&self) -> &ProcessTag;
}

/// No other command writes in the worktree.
pub(super) trait HoldsTreeLock: Locks {}

pub(super) struct Unlocked;

/// The lane's lock. Acquiring it does not wait.
pub(super) struct LaneLock(ExclusiveLock);

/// The worktree's lock, shared. Acquiring it does not wait.
pub(super) struct ReadLock(#[expect(dead_code, reason = "dropping it releases the lock")] Lock);

/// [`LaneLock`] and [`ReadLock`].
pub(super) struct ReviewLock {
    pub lane: LaneLock,
    pub _read: ReadLock,
}

/// Both locks, exclusive. Acquiring them waits for up to `CL_LOCK_TIMEOUT`.
pub(super) struct WriteLock {
    lane: ExclusiveLock,
    worktree: ExclusiveLock,
}

impl Locks for Unlocked {
    const HOLDS_LANE: bool = false;
    const HOLDS_TREE: bool = false;
}

impl Locks for LaneLock {
    const HOLDS_LANE: bool = true;
    const HOLDS_TREE: bool = false;
}

impl Locks for ReadLock {
    const HOLDS_LANE: bool = false;
    const HOLDS_TREE: bool = true;
}

impl Locks for ReviewLock {
    const HOLDS_LANE: bool = true;
    const HOLDS_TREE: bool = true;
}

impl Locks for WriteLock {
    const HOLDS_LANE: bool = true;
    const HOLDS_TREE: bool = true;
}

impl HoldsTreeLock for ReadLock {}
impl HoldsTreeLock for ReviewLock {}
impl HoldsTreeLock for WriteLock {}

impl HoldsLaneLock for LaneLock {
    fn get_process_tag(&self) -> &ProcessTag {
        &self.0.tag
    }
}

impl HoldsLaneLock for ReviewLock {
    fn get_process_tag(&self) -> &ProcessTag {
        self.lane.get_process_tag()
    }
}

impl HoldsLaneLock for WriteLock {
    fn get_process_tag(&self) -> &ProcessTag {
        &self.lane.tag
    }
}

impl LaneLock {
    /// The lane need not exist yet.
    pub fn acquire(lanes: &LaneContext, name: &LaneName, command: &str) -> Result<Self> {
        let path = get_lane_lock_path(lanes, name);
        let cancellation = &lanes.context.cancellation;
        let lock = Lock::acquire(&path, LockMode::Exclusive, LOCK_PROBE_TIMEOUT, cancellation)?
            .ok_or_else(|| Refusal {
                lane: name.clone(),
                reason: RefusalReason::Busy,
            })?;
        ExclusiveLock::new(lanes, lock, &path, name, command).map(Self)
    }
}

impl WriteLock {
    /// Returns the file of the worktree's lock and its tag, for a writer to inherit.
    pub fn get_inheritable_lock(&self) -> (&File, &ProcessTag) {
        (self.worktree.lock.file(), &self.worktree.tag)
    }
}

impl AcquireLocks for LaneLock {
    fn acquire_in(
        lanes: &LaneContext,
        name: &LaneName,
        _worktree: Option<&str>,
        command: &str,
    ) -> Result<Self> {
        Self::acquire(lanes, name, command)
    }
}

impl AcquireLocks for ReadLock {
    fn acquire_in(
        lanes: &LaneContext,
        name: &LaneName,
        worktree: Option<&str>,
        _command: &str,
    ) -> Result<Self> {
        let path = get_writer_lock_path(lanes, worktree);
        let Some(lock) = Lock::try_acquire(&path, LockMode::Shared)? else {
            let writer = find_active_writer(lanes, worktree)?
                .unwrap_or_else(|| "it has just finished".to_owned());
            let reason = RefusalReason::WriterRunning(writer);
            return Err(Refusal {
                lane: name.clone(),
                reason,
            }
            .into());
        };
        if !lanes.repo.is_read_only() {
            kill_orphans(lanes, &lock, &path)?;
        }
        Ok(Self(lock))
    }
}

impl AcquireLocks for ReviewLock {
    fn acquire_in(
        lanes: &LaneContext,
        name: &LaneName,
        worktree: Option<&str>,
        command: &str,
    ) -> Result<Self> {
        let read = ReadLock::acquire_in(lanes, name, worktree, command)?;
        Ok(Self {
            lane: LaneLock::acquire(lanes, name, command)?,
            _read: read,
        })
    }
}

impl AcquireLocks for WriteLock {
    fn acquire_in(
        lanes: &LaneContext,
        name: &LaneName,
        worktree: Option<&str>,
        command: &str,
    ) -> Result<Self> {
        let acquire = |path: PathBuf| {
            let lock = wait_for_lock(lanes, &path, name)?;
            ExclusiveLock::new(lanes, lock, &path, name, command)
        };
        let worktree = acquire(get_writer_lock_path(lanes, worktree))?;
        Ok(Self {
            lane: acquire(get_lane_lock_path(lanes, name))?,
            worktree,
        })
    }
}

/// The exclusive lock of a worktree that need not be the lane's. Acquiring it waits.
pub(super) struct CheckoutLock(
    #[expect(dead_code, reason = "dropping it releases the lock")] ExclusiveLock,
);

impl CheckoutLock {
    pub fn acquire(lanes: &LaneContext, name: &LaneName, worktree: Option<&str>) -> Result<Self> {
        let path = get_writer_lock_path(lanes, worktree);
        let lock = wait_for_lock(lanes, &path, name)?;
        ExclusiveLock::new(lanes, lock, &path, name, "land").map(Self)
    }
}

/// What the owner of an exclusive lock writes in its file, and erases when it releases the lock.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct LockOwner {
    pub lane: LaneName,
    pub tag: ProcessTag,
    command: String,
    /// Only for messages, since a pid can be reused.
    pid: u32,
}

impl LockOwner {
    pub fn read(path: &Path) -> Result<Option<Self>> {
        Ok(files::read_optional(path)?.and_then(|bytes| serde_json::from_slice(&bytes).ok()))
    }

    pub fn describe(&self) -> String {
        format!(
            "`twogate {} {}`, started as pid {}",
            self.command, self.lane, self.pid
        )
    }
}

/// An exclusive lock whose file names its owner.
struct ExclusiveLock {
    lock: Lock,
    tag: ProcessTag,
}

impl ExclusiveLock {
    fn new(
        lanes: &LaneContext,
        lock: Lock,
        path: &Path,
        name: &LaneName,
        command: &str,
    ) -> Result<Self> {
        kill_orphans(lanes, &lock, path)?;
        let owner = LockOwner {
            lane: name.clone(),
            tag: process::create_tag(),
            command: command.to_owned(),
            pid: std::process::id(),
        };
        let json = serde_json::to_vec(&owner).expect("a lock owner is plain data");
        lock.file()
            .write_all_at(&json, 0)
            .map_err(Error::io("write", path))?;
        Ok(Self {
            lock,
            tag: owner.tag,
        })
    }
}

impl Drop for ExclusiveLock {
    fn drop(&mut self) {
        // If this fails, the next owner searches for orphans and finds none.
        let _ = self.lock.file().set_len(0);
    }
}

pub(super) fn get_lane_lock_path(lanes: &LaneContext, name: &LaneName) -> PathBuf {
    lanes.store.get_lock_path("lane", name.as_str())
}

pub(super) fn get_writer_lock_path(lanes: &LaneContext, worktree: Option<&str>) -> PathBuf {
    match worktree {
        Some(name) => lanes.store.get_lock_path("writer-in", name),
        None => lanes.store.get_lock_path("writer", "main"),
    }
}

/// Describes the owner of the lock of `worktree`, or the processes that a killed owner left.
pub(super) fn find_active_writer(
    lanes: &LaneContext,
    worktree: Option<&str>,
) -> Result<Option<String>> {
    let path = get_writer_lock_path(lanes, worktree);
    let is_locked = lock::is_locked(&path)?;
    let Some(owner) = LockOwner::read(&path)? else {
        return Ok(is_locked.then(|| "another twogate command".to_owned()));
    };
    if is_locked && lock::is_locked(&get_lane_lock_path(lanes, &owner.lane))? {
        return Ok(Some(owner.describe()));
    }
    let orphans = process::list_tagged_processes(&lanes.context, &owner.tag)?;
    if orphans.is_empty() {
        return Ok(is_locked.then(|| owner.describe()));
    }
    let pids: Vec<_> = orphans.iter().map(|(pid, _)| pid.to_string()).collect();
    Ok(Some(format!(
        "pid {}, left by a killed command (`twogate cancel {}` terminates it)",
        pids.join(", "),
        owner.lane
    )))
}

/// A non-empty lock file means that the previous owner was killed. Terminates the processes that
/// have its `ProcessTag`.
pub(super) fn kill_orphans(lanes: &LaneContext, lock: &Lock, path: &Path) -> Result<()> {
    if lanes.repo.is_read_only() {
        let error = ErrorKind::ReadOnlyFilesystem.into();
        return Err(Error::io("write", path)(error));
    }
    if let Some(owner) = LockOwner::read(path)? {
        process::kill_tagged_processes(&lanes.context, &owner.tag)?;
    }
    lock.file().set_len(0).map_err(Error::io("write", path))
}

fn wait_for_lock(lanes: &LaneContext, path: &Path, name: &LaneName) -> Result<Lock> {
    if let Some(lock) = Lock::try_acquire(path, LockMode::Exclusive)? {
        return Ok(lock);
    }
    let timeout = lanes.load_head_settings()?.lock_timeout;
    let describe_owner = || -> Result<String> {
        Ok(LockOwner::read(path)?.map_or("a review".to_owned(), |owner| owner.describe()))
    };
    lanes.note(format!("waiting for {}", describe_owner()?));
    let cancellation = &lanes.context.cancellation;
    match Lock::acquire(
        path,
        LockMode::Exclusive,
        timeout.max(LOCK_PROBE_TIMEOUT),
        cancellation,
    )? {
        Some(lock) => Ok(lock),
        None => Err(Error::input(
            format!(
                "timed out after {} s waiting for {}",
                timeout.as_secs(),
                describe_owner()?
            ),
            format!("let it finish with `twogate wait {name}`, or raise CL_LOCK_TIMEOUT"),
        )),
    }
}
