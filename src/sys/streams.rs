//! Finds the regular files that receive this process's standard output and standard error, either
//! directly or through a pipeline.

use std::fs::File;
use std::io::Seek;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::PathBuf;

use rustix::fs::OFlags;

/// A regular file that a stream is written to.
pub struct StreamFile {
    /// The absolute path.
    pub path: PathBuf,
    /// Whether it has content that was not written through the same open file description, as
    /// after `>>`.
    pub has_earlier_content: bool,
}

impl StreamFile {
    /// `size` must be read before `offset`, because a concurrent write increases both.
    fn new(path: PathBuf, size: u64, offset: u64, flags: OFlags) -> Self {
        Self {
            path,
            has_earlier_content: size > 0 && (flags.contains(OFlags::APPEND) || offset < size),
        }
    }
}

/// Returns the files that standard output and standard error are written to. Only Linux can follow
/// a pipe.
pub fn list_stream_files() -> Vec<StreamFile> {
    let mut files = Vec::new();
    files.extend(inspect_descriptor(std::io::stdout().as_fd()));
    files.extend(inspect_descriptor(std::io::stderr().as_fd()));
    #[cfg(target_os = "linux")]
    files.extend(pipeline::list_files());
    files.sort_by(|left, right| left.path.cmp(&right.path));
    files.dedup_by(|later, earlier| later.path == earlier.path);
    files
}

fn inspect_descriptor(descriptor: BorrowedFd) -> Option<StreamFile> {
    let mut file = File::from(descriptor.try_clone_to_owned().ok()?);
    let metadata = file.metadata().ok()?;
    if !metadata.is_file() {
        return None;
    }
    Some(StreamFile::new(
        resolve_path(descriptor)?,
        metadata.len(),
        file.stream_position().ok()?,
        rustix::fs::fcntl_getfl(descriptor).ok()?,
    ))
}

#[cfg(target_vendor = "apple")]
fn resolve_path(descriptor: BorrowedFd) -> Option<PathBuf> {
    use std::os::unix::ffi::OsStringExt;
    let path = rustix::fs::getpath(descriptor).ok()?;
    Some(std::ffi::OsString::from_vec(path.into_bytes()).into())
}

#[cfg(not(target_vendor = "apple"))]
fn resolve_path(descriptor: BorrowedFd) -> Option<PathBuf> {
    use std::os::fd::AsRawFd;
    std::fs::read_link(format!("/proc/self/fd/{}", descriptor.as_raw_fd())).ok()
}

/// Follows pipes through `/proc`. See `proc_pid_fd(5)` and `proc_pid_fdinfo(5)`.
#[cfg(target_os = "linux")]
mod pipeline {
    use std::collections::BTreeSet;
    use std::fs;
    use std::os::unix::ffi::OsStrExt;
    use std::path::PathBuf;
    use std::time::{Duration, Instant};

    use super::{OFlags, StreamFile};

    /// The longest wait for the shell to start the other commands of the pipeline.
    const STARTUP_TIMEOUT: Duration = Duration::from_secs(1);
    const POLL_INTERVAL: Duration = Duration::from_millis(1);
    const SHELL_NAMES: [&str; 7] = ["ash", "bash", "dash", "fish", "ksh", "sh", "zsh"];

    #[derive(Clone, Copy, PartialEq, Eq)]
    struct Process(u32);

    impl Process {
        fn read_file(self, name: &str) -> String {
            let bytes = fs::read(format!("/proc/{}/{name}", self.0)).unwrap_or_default();
            String::from_utf8_lossy(&bytes).into_owned()
        }

        /// Returns the value of the line `key: value` in the process's file `name`.
        fn read_field(self, name: &str, key: &str) -> Option<String> {
            let text = self.read_file(name);
            let mut fields = text.lines().filter_map(|line| line.split_once(':'));
            let (_, value) = fields.find(|(field, _)| *field == key)?;
            Some(value.trim().to_owned())
        }

        fn read_name(self) -> String {
            self.read_file("comm").trim_end().to_owned()
        }

        fn read_target(self, descriptor: u32) -> Option<PathBuf> {
            fs::read_link(format!("/proc/{}/fd/{descriptor}", self.0)).ok()
        }

        fn list_descriptors(self) -> Vec<u32> {
            let entries = fs::read_dir(format!("/proc/{}/fd", self.0));
            let entries = entries.into_iter().flatten().flatten();
            entries
                .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
                .collect()
        }

        /// Returns the pipes of standard output and standard error, as `pipe:[INODE]`.
        fn list_output_pipes(self) -> BTreeSet<PathBuf> {
            let targets = [1, 2].into_iter().filter_map(|fd| self.read_target(fd));
            targets
                .filter(|target| target.as_os_str().as_bytes().starts_with(b"pipe:"))
                .collect()
        }

        fn find_parent(self) -> Option<Self> {
            Some(Self(self.read_field("status", "PPid")?.parse().ok()?))
        }

        fn list_children(self) -> Vec<Self> {
            let path = format!("/proc/{0}/task/{0}/children", self.0);
            if let Ok(text) = fs::read_to_string(path) {
                let pids = text.split_whitespace().filter_map(|pid| pid.parse().ok());
                return pids.map(Self).collect();
            }
            // The kernel was built without `CONFIG_PROC_CHILDREN`.
            let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
            entries
                .filter_map(|entry| entry.file_name().to_str()?.parse().ok().map(Self))
                .filter(|process| process.find_parent() == Some(self))
                .collect()
        }

        fn is_shell(self) -> bool {
            // A script's process has the script's name.
            let program = fs::read_link(format!("/proc/{}/exe", self.0)).unwrap_or_default();
            SHELL_NAMES.iter().any(|name| program.ends_with(name))
                || SHELL_NAMES.contains(&self.read_name().as_str())
        }

        /// Whether it is a shell or `tee` that has one of `pipes` open, and has not blocked yet.
        fn is_starting(self, pipes: &BTreeSet<PathBuf>) -> bool {
            let state = self.read_field("status", "State").unwrap_or_default();
            let has_pipe = |fd| {
                self.read_target(fd)
                    .is_some_and(|pipe| pipes.contains(&pipe))
            };
            state.starts_with(['R', 'D'])
                && (self.is_shell() || self.read_name() == "tee")
                && self.list_descriptors().into_iter().any(has_pipe)
        }

        /// Returns the regular file that `descriptor` writes to.
        fn inspect_descriptor(self, descriptor: u32) -> Option<StreamFile> {
            let metadata = fs::metadata(format!("/proc/{}/fd/{descriptor}", self.0)).ok()?;
            if !metadata.is_file() {
                return None;
            }
            let info_file = format!("fdinfo/{descriptor}");
            let bits = u32::from_str_radix(&self.read_field(&info_file, "flags")?, 8).ok()?;
            let flags = OFlags::from_bits_retain(bits);
            if !flags.contains(OFlags::WRONLY) {
                return None;
            }
            let offset = self.read_field(&info_file, "pos")?.parse().ok()?;
            let path = self.read_target(descriptor)?;
            Some(StreamFile::new(path, metadata.len(), offset, flags))
        }
    }

    /// Returns the files that the later commands of this process's pipeline write: each file of
    /// `tee`, and the redirected streams of any other command.
    pub(super) fn list_files() -> Vec<StreamFile> {
        let Some(current) = find_current_process() else {
            return Vec::new();
        };
        let mut pipes = current.list_output_pipes();
        if pipes.is_empty() {
            return Vec::new();
        }
        let lineage = list_lineage(current, &pipes);
        let deadline = Instant::now() + STARTUP_TIMEOUT;
        let mut readers = Vec::new();
        let mut files = Vec::new();
        loop {
            let is_starting = |process: &Process| process.is_starting(&pipes);
            // A shell is tested before its children are listed, and a child before its descriptors
            // are read, so that neither can advance unobserved.
            let is_forking = lineage[1..].iter().any(is_starting);
            let mut candidates: Vec<_> = lineage
                .iter()
                .chain(&readers)
                .flat_map(|process| process.list_children())
                .collect();
            candidates.retain(|process| !lineage.contains(process) && !readers.contains(process));
            if (is_forking || candidates.iter().any(is_starting)) && Instant::now() < deadline {
                std::thread::sleep(POLL_INTERVAL);
                continue;
            }
            candidates.retain(|process| {
                let input = process.read_target(0);
                input.is_some_and(|input| pipes.contains(&input))
            });
            if candidates.is_empty() {
                return files;
            }
            for reader in candidates {
                let descriptors = match reader.read_name().as_str() {
                    "tee" => reader.list_descriptors(),
                    _ => vec![1, 2],
                };
                for descriptor in descriptors {
                    files.extend(reader.inspect_descriptor(descriptor));
                }
                pipes.extend(reader.list_output_pipes());
                readers.push(reader);
            }
        }
    }

    /// `/proc` may belong to an outer PID namespace, in which this process has another id.
    fn find_current_process() -> Option<Process> {
        let link = fs::read_link("/proc/self").ok()?;
        Some(Process(link.to_str()?.parse().ok()?))
    }

    /// Returns `current`, its ancestors that write to one of `pipes`, and the next ancestor if that
    /// is a shell. The readers of `pipes` are children of these.
    fn list_lineage(current: Process, pipes: &BTreeSet<PathBuf>) -> Vec<Process> {
        let mut lineage = vec![current];
        let mut child = current;
        while let Some(parent) = child.find_parent() {
            let is_writer = !parent.list_output_pipes().is_disjoint(pipes);
            if is_writer || parent.is_shell() {
                lineage.push(parent);
            }
            if !is_writer {
                break;
            }
            child = parent;
        }
        lineage
    }
}
