//! The system's process table, from `/proc` or from `ps`.

use std::fs::File;
use std::io::{self, Read};
use std::process::Command;

use itertools::Itertools;
use rustix::process::{Pid, Signal, kill_process};

use crate::model::ProcessTag;
use crate::{Context, text};

/// The variable that lists the tags of the calls that a process belongs to.
pub const TAG_ENV_VAR: &str = "TWOGATE_CALL";

/// Every visible process.
///
/// A sandbox can have its own PID namespace but the outer `/proc`. The table's ids then differ from
/// those of system calls, so [`ProcessTable::read`] and [`Process::send_signal`] translate them.
pub(super) struct ProcessTable {
    pub processes: Vec<Process>,
    /// This process's id in the table.
    pub self_pid: i32,
    /// The id in the table of the `child` that was passed to [`Self::read`].
    pub child_pid: Option<i32>,
}

impl ProcessTable {
    /// `child` is the id that spawning a child returned. That child must not have been reaped.
    pub fn read(context: &Context, child: Option<Pid>) -> io::Result<Self> {
        let self_pid = std::process::id().cast_signed();
        let child_pid = child.map(|pid| pid.as_raw_nonzero().get());
        if !cfg!(target_os = "linux") {
            return Ok(Self {
                processes: run_ps(context)?,
                self_pid,
                child_pid,
            });
        }
        let status = std::fs::read("/proc/self/status")?;
        let [outer_pid, _, ..] = parse_namespace_pids(&String::from_utf8_lossy(&status))[..] else {
            return Ok(Self {
                processes: scan_proc(false)?,
                self_pid,
                child_pid,
            });
        };
        let processes = scan_proc(true)?;
        let outer_child = child_pid.and_then(|inner_pid| {
            processes.iter().find(|process| {
                process.parent_pid == outer_pid
                    && parse_namespace_pids(&process.read_proc_file("status")).last()
                        == Some(&inner_pid)
            })
        });
        Ok(Self {
            child_pid: outer_child.map(|process| process.pid),
            self_pid: outer_pid,
            processes,
        })
    }
}

/// Returns a process's id in each PID namespace, from that of `/proc` to its own. See
/// `proc_pid_status(5)`.
fn parse_namespace_pids(status: &str) -> Vec<i32> {
    let pids = status
        .lines()
        .find_map(|line| line.strip_prefix("NSpid:"))
        .unwrap_or_default();
    pids.split_whitespace()
        .filter_map(|pid| pid.parse().ok())
        .collect()
}

/// Distinguishes a process from a later one that reuses its id.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ProcessIdentity {
    pid: i32,
    start_time: u64,
}

pub(super) struct Process {
    pub pid: i32,
    pub parent_pid: i32,
    pub group_id: i32,
    /// On Linux, in clock ticks since boot.
    pub start_time: u64,
    pub is_zombie: bool,
    /// Whether the ids are those of an outer PID namespace.
    has_outer_ids: bool,
    /// The command line followed by the environment, if the process was listed by `ps`.
    ps_command: Option<String>,
}

impl Process {
    pub fn get_identity(&self) -> ProcessIdentity {
        ProcessIdentity {
            pid: self.pid,
            start_time: self.start_time,
        }
    }

    pub fn has_tag(&self, tag: &ProcessTag) -> bool {
        let environment = self
            .ps_command
            .clone()
            .unwrap_or_else(|| self.read_proc_file("environ"));
        environment
            .split(TAG_ENV_VAR)
            .skip(1)
            .filter_map(|suffix| suffix.strip_prefix('=')?.split(['\0', '=']).next())
            .any(|tags| tags.contains(tag.as_str()))
    }

    pub fn read_command_line(&self) -> String {
        let command_line = match &self.ps_command {
            // The environment follows the arguments with no delimiter, and may contain secrets.
            Some(command) => command
                .split(' ')
                .take_while(|token| !token.contains('='))
                .join(" "),
            None => self.read_proc_file("cmdline").replace('\0', " "),
        };
        format!("{:.120}", text::collapse_whitespace(&command_line))
    }

    pub fn send_signal(&self, signal: Signal) -> io::Result<()> {
        #[cfg(target_os = "linux")]
        if self.has_outer_ids {
            // The directory serves as a pidfd.
            let directory = File::open(format!("/proc/{}", self.pid))?;
            return Ok(rustix::process::pidfd_send_signal(directory, signal)?);
        }
        if let Some(pid) = Pid::from_raw(self.pid) {
            kill_process(pid, signal)?;
        }
        Ok(())
    }

    fn read_proc_file(&self, name: &str) -> String {
        let bytes = std::fs::read(format!("/proc/{}/{name}", self.pid)).unwrap_or_default();
        String::from_utf8_lossy(&bytes).into()
    }
}

fn scan_proc(has_outer_ids: bool) -> io::Result<Vec<Process>> {
    let mut buffer = [0; 1024];
    let processes = std::fs::read_dir("/proc")?.filter_map(|entry| {
        let pid = entry.ok()?.file_name().to_str()?.parse().ok()?;
        let mut stat_file = File::open(format!("/proc/{pid}/stat")).ok()?;
        let length = stat_file.read(&mut buffer).ok()?;
        // The name, in parentheses, may contain any byte. See proc_pid_stat(5) for the later
        // fields.
        let after_name = buffer[..length].rsplit(|&byte| byte == b')').next()?;
        let mut fields = str::from_utf8(after_name).ok()?.split_ascii_whitespace();
        let state = fields.next()?;
        let parent_pid = fields.next()?.parse().ok()?;
        let group_id = fields.next()?.parse().ok()?;
        let thread_count = fields.nth(14)?;
        let start_time = fields.nth(1)?.parse().ok()?;
        // A process whose first thread has exited has a zombie's state while its other threads run.
        let is_zombie = matches!(state, "Z" | "X") && matches!(thread_count, "0" | "1");
        Some(Process {
            pid,
            parent_pid,
            group_id,
            start_time,
            is_zombie,
            has_outer_ids,
            ps_command: None,
        })
    });
    Ok(processes.collect())
}

fn run_ps(context: &Context) -> io::Result<Vec<Process>> {
    #[expect(
        clippy::disallowed_methods,
        reason = "the path is absolute, and the environment is empty"
    )]
    let mut command = Command::new("/bin/ps");
    let output = command
        .args(["-axwwE", "-o", "pid=,ppid=,pgid=,stat=,lstart=,command="])
        .current_dir(&context.cwd)
        .env_clear()
        .output()?;
    if !output.status.success() {
        return Err(io::Error::other(format!("ps: {}", output.status)));
    }
    Ok(String::from_utf8_lossy(&output.stdout)
        .lines()
        .filter_map(parse_ps_line)
        .collect())
}

fn parse_ps_line(line: &str) -> Option<Process> {
    let fields: Vec<_> = line.split_whitespace().collect();
    let ([pid, parent_pid, group_id, state, _, _, _, time, _], command) =
        fields.split_first_chunk()?;
    Some(Process {
        pid: pid.parse().ok()?,
        parent_pid: parent_pid.parse().ok()?,
        group_id: group_id.parse().ok()?,
        start_time: time.replace(':', "").parse().ok()?,
        is_zombie: state.starts_with('Z'),
        has_outer_ids: false,
        ps_command: Some(command.join(" ")),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parse_ps_line_finds_tag_and_omits_environment_from_command_line() {
        let tag = ProcessTag::compute("tag");
        let other_tag = ProcessTag::compute("other tag");
        let command = format!("sleep 60 KEY=secret {TAG_ENV_VAR}={tag} X={other_tag}");
        let line = format!("  412   1  400 Ss  Mon Jan  4 09:15:02 2027  {command}");
        let process = parse_ps_line(&line).unwrap();
        assert_eq!(process.pid, 412);
        assert_eq!(process.parent_pid, 1);
        assert_eq!(process.group_id, 400);
        assert!(!process.is_zombie);
        assert!(process.has_tag(&tag));
        assert!(!process.has_tag(&other_tag));
        assert_eq!(process.read_command_line(), "sleep 60");
    }
}
