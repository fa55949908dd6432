//! Finds and terminates the processes of a call.
//!
//! Both providers start commands in new sessions, which a signal to the process group does not
//! reach. A process therefore belongs to a call if it is in the child's group, has the call's tag
//! in its environment, or descends from such a process.

use std::collections::BTreeSet;
use std::time::{Duration, Instant, SystemTime};

use rustix::process::{Pid, Signal, kill_process_group};

use super::table::{Process, ProcessIdentity, ProcessTable};
use crate::model::ProcessTag;
use crate::{Context, Error, Progress, Result};

/// The delay from `SIGTERM` to `SIGKILL`.
const SIGKILL_DELAY: Duration = Duration::from_secs(2);
/// A process that survives this long is blocked in the kernel, or belongs to another user.
const KILL_TIMEOUT: Duration = Duration::from_secs(7);
const MAX_POLL_INTERVAL: Duration = Duration::from_millis(25);

/// Returns a unique tag.
pub fn create_tag() -> ProcessTag {
    ProcessTag::compute(format!(
        "{} {:?} {}",
        std::process::id(),
        SystemTime::now(),
        fastrand::u128(..)
    ))
}

/// Returns the id and the command line of each running process of the call with `tag`.
pub fn list_tagged_processes(context: &Context, tag: &ProcessTag) -> Result<Vec<(u32, String)>> {
    let processes = find_call_processes(context, tag, None, &BTreeSet::new())?;
    Ok(processes
        .iter()
        .map(|process| (process.pid.unsigned_abs(), process.read_command_line()))
        .collect())
}

/// Terminates every process of the call with `tag`, and waits until all have ended.
pub fn kill_tagged_processes(context: &Context, tag: &ProcessTag) -> Result<()> {
    kill_process_tree(context, tag, None)
}

/// Terminates a child and its descendants when dropped.
pub(super) struct ProcessTreeGuard<'a> {
    pub context: &'a Context,
    pub tag: &'a ProcessTag,
    /// The child, which leads its process group.
    pub leader: Pid,
}

impl Drop for ProcessTreeGuard<'_> {
    fn drop(&mut self) {
        if let Err(error) = kill_process_tree(self.context, self.tag, Some(self.leader)) {
            self.context.report(Progress::Warning(error.to_string()));
            let _ = kill_process_group(self.leader, Signal::KILL);
        }
    }
}

fn kill_process_tree(context: &Context, tag: &ProcessTag, leader: Option<Pid>) -> Result<()> {
    let start_time = Instant::now();
    // An untagged descendant is found only through its parent, which may exit before it does.
    let mut signaled = BTreeSet::new();
    let mut poll_interval = Duration::from_millis(1);
    loop {
        let processes = find_call_processes(context, tag, leader, &signaled)?;
        let Some(survivor) = processes.first() else {
            return Ok(());
        };
        if start_time.elapsed() > KILL_TIMEOUT {
            let pid = survivor.pid;
            return Err(Error::state(
                format!(
                    "could not terminate process {pid} ({})",
                    survivor.read_command_line()
                ),
                format!("terminate it with `kill -9 {pid}`"),
            ));
        }
        for process in processes {
            let is_new = signaled.insert(process.get_identity());
            let signal = if start_time.elapsed() > SIGKILL_DELAY {
                Signal::KILL
            } else {
                Signal::TERM
            };
            if is_new || signal == Signal::KILL {
                // The process may have exited already. The next iteration detects a survivor.
                let _ = process.send_signal(signal);
            }
        }
        std::thread::sleep(poll_interval);
        poll_interval = (poll_interval * 2).min(MAX_POLL_INTERVAL);
    }
}

fn find_call_processes(
    context: &Context,
    tag: &ProcessTag,
    leader: Option<Pid>,
    known_processes: &BTreeSet<ProcessIdentity>,
) -> Result<Vec<Process>> {
    let table = ProcessTable::read(context, leader).map_err(|error| {
        Error::state(
            format!("could not list processes: {error}"),
            "check that `ps` works here",
        )
    })?;
    let leader_pid = table.child_pid;
    let mut candidates = table.processes;
    // No descendant is older than the child. This avoids reading almost every environment.
    let mut min_start_time = 0;
    if cfg!(target_os = "linux")
        && let Some(leader) = candidates
            .iter()
            .find(|process| Some(process.pid) == leader_pid)
    {
        min_start_time = leader.start_time;
    }
    candidates.retain(|process| {
        !process.is_zombie && process.pid != table.self_pid && process.start_time >= min_start_time
    });
    let belongs_to_call = |process: &mut Process| {
        [Some(process.pid), Some(process.group_id)].contains(&leader_pid)
            || known_processes.contains(&process.get_identity())
            || process.has_tag(tag)
    };
    let mut processes: Vec<_> = candidates.extract_if(.., belongs_to_call).collect();
    let mut index = 0;
    while let Some(parent_pid) = processes.get(index).map(|process| process.pid) {
        processes.extend(candidates.extract_if(.., |process| process.parent_pid == parent_pid));
        index += 1;
    }
    Ok(processes)
}
