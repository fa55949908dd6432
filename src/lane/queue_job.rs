//! A detached queue, and `wait` and `cancel` for every command of a repository.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use super::context::LaneContext;
use super::job::{
    self, CANCEL_TIMEOUT, COLLECTED_MARKER, CancelWatcher, JobResult, POLL_INTERVAL, WaitResult,
};
use crate::sys::lock::{self, Lock};
use crate::sys::{files, process};
use crate::{Error, Result};

fn get_lock_path(lanes: &LaneContext, kind: &str) -> PathBuf {
    lanes.store.get_lock_path("queues", kind)
}

/// Marks a running queue, which holds no other lock between two lanes.
pub(super) fn acquire_queue_lock(lanes: &LaneContext) -> Result<Option<Lock>> {
    job::acquire_shared(lanes, &get_lock_path(lanes, "drive"), Duration::MAX)
}

/// Makes [`cancel_all`], from any process, interrupt the operations of `lanes`.
pub(super) fn watch_cancellation(lanes: &LaneContext) -> Result<CancelWatcher> {
    job::watch_request_file(lanes, get_lock_path(lanes, "cancel"))
}

/// Starts `command` as the repository's detached queue, with `input` on its standard input.
pub(super) fn start_job(lanes: &LaneContext, command: Command, input: &str) -> Result<()> {
    let lock_path = get_lock_path(lanes, "job");
    let lock = job::try_acquire_job_lock(lanes, &lock_path)?.ok_or_else(|| {
        Error::input(
            "a detached queue is already running in this repository",
            "wait for it with `twogate wait --all`, or run this one without `--detach`",
        )
    })?;
    job::spawn_job(lock, &lanes.store.get_queue_job_dir(), command, input)
}

pub(super) fn store_job_result(lanes: &LaneContext, result: &JobResult) -> Result<()> {
    job::write_job_result(&lanes.store.get_queue_job_dir(), result)
}

/// Whether a queue, detached or not, is running.
fn has_running_queue(lanes: &LaneContext) -> Result<bool> {
    Ok(lock::is_locked(&get_lock_path(lanes, "job"))?
        || !job::wait_for_release(lanes, &get_lock_path(lanes, "drive"), Duration::ZERO)?)
}

/// Waits until no queue is running, and nothing is working on an open lane. The result has the
/// output of the detached queue, unless that was collected earlier.
pub(super) fn wait_all(lanes: &LaneContext, timeout: Duration) -> Result<WaitResult> {
    let start_time = Instant::now();
    let get_remaining_time = || timeout.saturating_sub(start_time.elapsed());
    let job_lock_path = get_lock_path(lanes, "job");
    if lock::is_locked(&job_lock_path)?
        && job::acquire_shared(lanes, &job_lock_path, timeout)?.is_none()
    {
        return Ok(WaitResult::TimedOut);
    }
    if !job::wait_for_release(lanes, &get_lock_path(lanes, "drive"), get_remaining_time())? {
        return Ok(WaitResult::TimedOut);
    }
    for name in lanes.store.list_open_lanes()? {
        // `status` reports an unreadable lane.
        if lanes.store.load(&name).is_ok()
            && job::is_active(lanes, &name)?
            && !(job::wait_for_driver_exit(lanes, &name, get_remaining_time())?
                && job::wait_until_idle(lanes, &name, get_remaining_time())?)
        {
            return Ok(WaitResult::TimedOut);
        }
    }
    let directory = lanes.store.get_queue_job_dir();
    if !directory.exists() || directory.join(COLLECTED_MARKER).exists() {
        return Ok(WaitResult::Idle);
    }
    job::collect_job_output(&directory)
}

/// Terminates every queue, and the command of each open lane.
pub(super) fn cancel_all(lanes: &LaneContext) -> Result<()> {
    let start_time = Instant::now();
    while has_running_queue(lanes)? {
        if start_time.elapsed() > CANCEL_TIMEOUT {
            return Err(Error::input(
                "a queue did not stop",
                "find its process with `ps`, and resume or terminate it",
            ));
        }
        // The request is repeated for a queue that had not started its watcher yet.
        let request = process::create_tag();
        files::write_atomic(&get_lock_path(lanes, "cancel"), request.as_str().as_bytes())?;
        std::thread::sleep(POLL_INTERVAL);
    }
    for name in lanes.store.list_open_lanes()? {
        if lanes.store.load(&name).is_ok() {
            job::cancel(lanes, &name)?;
        }
    }
    Ok(())
}

/// Deletes the output of a finished detached queue.
pub(super) fn discard_job_output(lanes: &LaneContext) -> Result<()> {
    if !lock::is_locked(&get_lock_path(lanes, "job"))? {
        let _ = fs::remove_dir_all(lanes.store.get_queue_job_dir());
    }
    Ok(())
}
