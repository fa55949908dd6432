//! Commands that outlive their caller. There is no daemon: a job is one process, a lock and its
//! output. The job's lock is its standard input, so the kernel tells whether it is running.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::context::LaneContext;
use super::locks::{self, LockOwner, get_lane_lock_path, get_writer_lock_path};
use super::options::DisplayToken;
use crate::model::{LaneName, Refusal, RefusalReason, Signal};
use crate::sys::lock::{self, Lock, LockMode};
use crate::sys::{files, process};
use crate::{Error, Result};

pub(super) const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// Long enough for a provider that ignores SIGTERM to be killed.
pub(super) const CANCEL_TIMEOUT: Duration = Duration::from_secs(30);
/// This file in a job's directory marks its output as printed.
pub(super) const COLLECTED_MARKER: &str = "collected";

/// How a job ended.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct JobResult {
    /// The exit code of its command.
    #[serde(rename = "exit")]
    pub exit_code: u8,
    /// What its output displays. That counts as shown only once the output has been printed.
    pub display: Option<DisplayToken>,
}

/// A job that has exited.
#[derive(Debug, Clone)]
pub struct JobOutput {
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
    /// `None` if it was killed.
    pub result: Option<JobResult>,
}

/// The result of waiting for a lane.
#[derive(Debug, Clone)]
pub enum WaitResult {
    /// A command is still working on the lane.
    TimedOut,
    /// Nothing is working on the lane, and there is no job output to collect.
    Idle,
    /// The lane's job has exited.
    Job(JobOutput),
}

/// Watches for `twogate cancel` until it is dropped.
pub struct CancelWatcher(
    #[expect(dead_code, reason = "dropping it ends the watch")] mpsc::Sender<()>,
);

fn get_lock_path(lanes: &LaneContext, kind: &str, name: &LaneName) -> PathBuf {
    lanes.store.get_lock_path(kind, name.as_str())
}

pub(super) fn acquire_shared(
    lanes: &LaneContext,
    path: &Path,
    timeout: Duration,
) -> Result<Option<Lock>> {
    Lock::acquire(path, LockMode::Shared, timeout, &lanes.context.cancellation)
}

pub(super) fn has_running_job(lanes: &LaneContext, name: &LaneName) -> Result<bool> {
    Ok(!lanes.is_detached && lock::is_locked(&get_lock_path(lanes, "job", name))?)
}

/// Marks a `run` or `wave`, which holds no other lock between steps or during a rate limit.
pub(super) fn acquire_driver_lock(lanes: &LaneContext, name: &LaneName) -> Result<Option<Lock>> {
    acquire_shared(lanes, &get_lock_path(lanes, "drive", name), Duration::MAX)
}

/// Returns `false` if a `run` or `wave` of the lane is still running after `timeout`.
pub(super) fn wait_for_driver_exit(
    lanes: &LaneContext,
    name: &LaneName,
    timeout: Duration,
) -> Result<bool> {
    wait_for_release(lanes, &get_lock_path(lanes, "drive", name), timeout)
}

/// Returns `false` if the lock at `path` is still held, in either mode, after `timeout`.
pub(super) fn wait_for_release(
    lanes: &LaneContext,
    path: &Path,
    timeout: Duration,
) -> Result<bool> {
    // Another caller of this function holds the lock briefly.
    let deadline = Instant::now().checked_add(timeout.max(POLL_INTERVAL));
    while path.exists() && Lock::try_acquire(path, LockMode::Exclusive)?.is_none() {
        if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            return Ok(false);
        }
        lanes.context.cancellation.check()?;
        std::thread::sleep(POLL_INTERVAL / 2);
    }
    Ok(true)
}

/// Whether a command, detached or not, is working on the lane.
fn has_running_command(lanes: &LaneContext, name: &LaneName) -> Result<bool> {
    Ok(has_running_job(lanes, name)?
        || lock::is_locked(&get_lane_lock_path(lanes, name))?
        || !wait_for_driver_exit(lanes, name, Duration::ZERO)?)
}

/// Starts `command` as the lane's job, with `input` on its standard input, and leaves it running.
pub(super) fn start_job(
    lanes: &LaneContext,
    name: &LaneName,
    command: Command,
    input: &str,
) -> Result<()> {
    let lock_path = get_lock_path(lanes, "job", name);
    let lock = try_acquire_job_lock(lanes, &lock_path)?.ok_or_else(|| Refusal {
        lane: name.clone(),
        reason: RefusalReason::Busy,
    })?;
    spawn_job(lock, &lanes.store.get_job_dir(name), command, input)?;
    // The caller's next command must find the lane.
    while lanes.store.load(name)?.is_none() && lock::is_locked(&lock_path)? {
        std::thread::sleep(POLL_INTERVAL / 5);
    }
    Ok(())
}

/// Returns `None` if a job holds the lock at `path`. Other commands hold it only briefly.
pub(super) fn try_acquire_job_lock(lanes: &LaneContext, path: &Path) -> Result<Option<Lock>> {
    let cancellation = &lanes.context.cancellation;
    Lock::acquire(path, LockMode::Exclusive, POLL_INTERVAL * 5, cancellation)
}

/// Starts `command` with its output in `directory`, and transfers `lock` to it.
pub(super) fn spawn_job(
    lock: Lock,
    directory: &Path,
    mut command: Command,
    input: &str,
) -> Result<()> {
    files::create_private_dir(directory)?;
    let mut spawn = || {
        lock.file().set_len(0)?;
        lock.file().write_all_at(input.as_bytes(), 0)?;
        fs::write(directory.join("result"), "")?;
        let _ = fs::remove_file(directory.join(COLLECTED_MARKER));
        command
            .stdin(lock.file().try_clone()?)
            .stdout(File::create(directory.join("stdout"))?)
            .stderr(File::create(directory.join("stderr"))?)
            .spawn()
    };
    let child = spawn().map_err(Error::io("start a job in", directory))?;
    // Until the job has its own session, a signal to the caller's process group reaches it too.
    process::wait_for_session(child);
    lock.transfer_to_children();
    Ok(())
}

pub(super) fn store_job_result(
    lanes: &LaneContext,
    name: &LaneName,
    result: &JobResult,
) -> Result<()> {
    write_job_result(&lanes.store.get_job_dir(name), result)
}

pub(super) fn write_job_result(directory: &Path, result: &JobResult) -> Result<()> {
    let json = serde_json::to_vec(result).expect("a job result is plain data");
    files::write_atomic(&directory.join("result"), &json)
}

/// Deletes the output of a finished job, which another command's call is about to make obsolete.
pub(super) fn discard_job_output(lanes: &LaneContext, name: &LaneName) -> Result<()> {
    if !lanes.is_detached && !has_running_job(lanes, name)? {
        let _ = fs::remove_dir_all(lanes.store.get_job_dir(name));
    }
    Ok(())
}

pub(super) fn watch_cancellation(lanes: &LaneContext, name: &LaneName) -> Result<CancelWatcher> {
    watch_request_file(lanes, get_lock_path(lanes, "cancel", name))
}

/// Cancels the operations of `lanes` when the content of `path` changes.
pub(super) fn watch_request_file(lanes: &LaneContext, path: PathBuf) -> Result<CancelWatcher> {
    let cancellation = lanes.context.cancellation.clone();
    let initial_content = files::read_optional(&path)?;
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        while receiver.recv_timeout(POLL_INTERVAL) == Err(RecvTimeoutError::Timeout) {
            if files::read_optional(&path).is_ok_and(|content| content != initial_content) {
                cancellation.request(Signal::Terminate);
            }
        }
    });
    Ok(CancelWatcher(sender))
}

pub(super) fn wait(lanes: &LaneContext, name: &LaneName, timeout: Duration) -> Result<WaitResult> {
    let directory = lanes.store.get_job_dir(name);
    let marker = directory.join(COLLECTED_MARKER);
    // A refusal that names another lane's writer suggests `wait`, which must then wait for it.
    let has_newer_writer = || -> Result<bool> {
        let [_, writer_lock] = list_lock_paths(lanes, name)?;
        Ok(marker.exists() && lock::is_locked(&writer_lock)?)
    };
    if has_running_job(lanes, name)? {
        if acquire_shared(lanes, &get_lock_path(lanes, "job", name), timeout)?.is_none() {
            return Ok(WaitResult::TimedOut);
        }
    } else if !directory.exists() || is_active(lanes, name)? || has_newer_writer()? {
        lanes.load_record(name)?;
        let start_time = Instant::now();
        if !wait_for_driver_exit(lanes, name, timeout)?
            || !wait_until_idle(lanes, name, timeout.saturating_sub(start_time.elapsed()))?
        {
            return Ok(WaitResult::TimedOut);
        }
        if !directory.exists() || marker.exists() {
            return Ok(WaitResult::Idle);
        }
    }
    collect_job_output(&directory)
}

/// Reads the output of the finished job in `directory`, and marks it as printed.
pub(super) fn collect_job_output(directory: &Path) -> Result<WaitResult> {
    let _ = fs::write(directory.join(COLLECTED_MARKER), "");
    let read_file = |file_name| -> Result<String> {
        let bytes = files::read_optional(&directory.join(file_name))?.unwrap_or_default();
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    };
    let output = JobOutput {
        result: serde_json::from_str(&read_file("result")?).ok(),
        stdout: read_file("stdout")?,
        stderr: read_file("stderr")?,
    };
    // Another command may have discarded the output while it was read.
    Ok(if directory.exists() {
        WaitResult::Job(output)
    } else {
        WaitResult::Idle
    })
}

/// Whether a job, a command or an orphaned provider is working on the lane.
pub(super) fn is_active(lanes: &LaneContext, name: &LaneName) -> Result<bool> {
    if let Some(record) = lanes.store.load(name)?
        && record.lane.get_open_turn().is_some()
        && locks::find_active_writer(lanes, record.lane.location.worktree.as_deref())?.is_some()
    {
        return Ok(true);
    }
    has_running_command(lanes, name)
}

/// Waits for the lane's command and its worktree's writer. Returns `false` if `timeout` expires.
pub(super) fn wait_until_idle(
    lanes: &LaneContext,
    name: &LaneName,
    timeout: Duration,
) -> Result<bool> {
    let start_time = Instant::now();
    if has_running_job(lanes, name)? {
        lanes.note(format!("waiting for the detached command of `{name}`"));
        if acquire_shared(lanes, &get_lock_path(lanes, "job", name), timeout)?.is_none() {
            return Ok(false);
        }
    }
    for path in list_lock_paths(lanes, name)? {
        if let Some(owner) = LockOwner::read(&path)?
            && lock::is_locked(&path).unwrap_or(true)
        {
            lanes.note(format!("waiting for {}", owner.describe()));
        }
        match acquire_shared(lanes, &path, timeout.saturating_sub(start_time.elapsed()))? {
            Some(lock) => locks::kill_orphans(lanes, &lock, &path)?,
            None => return Ok(false),
        }
    }
    Ok(true)
}

/// Returns the paths of the lane's lock and of its worktree's.
fn list_lock_paths(lanes: &LaneContext, name: &LaneName) -> Result<[PathBuf; 2]> {
    let worktree = lanes
        .store
        .load(name)?
        .and_then(|record| record.lane.location.worktree);
    Ok([
        get_lane_lock_path(lanes, name),
        get_writer_lock_path(lanes, worktree.as_deref()),
    ])
}

/// Terminates the command that is working on the lane, and every process that it started.
pub(super) fn cancel(lanes: &LaneContext, name: &LaneName) -> Result<()> {
    if !has_running_job(lanes, name)? {
        lanes.load_record(name)?;
    }
    let start_time = Instant::now();
    let request_path = get_lock_path(lanes, "cancel", name);
    loop {
        // The request is repeated for a job that had not started its watcher yet.
        files::write_atomic(&request_path, process::create_tag().as_str().as_bytes())?;
        if !has_running_command(lanes, name)? {
            break;
        }
        if start_time.elapsed() > CANCEL_TIMEOUT {
            return Err(Error::input(
                format!("the command that is working on `{name}` did not stop"),
                format!(
                    "see which it is with `twogate recover {name}`, and resume or terminate it"
                ),
            ));
        }
        std::thread::sleep(POLL_INTERVAL);
    }
    for path in list_lock_paths(lanes, name)? {
        if let Some(owner) = LockOwner::read(&path)?.filter(|owner| owner.lane == *name) {
            process::kill_tagged_processes(&lanes.context, &owner.tag)?;
        }
    }
    Ok(())
}
