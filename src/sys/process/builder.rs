//! Spawns a child process, and supervises it until it and its descendants have ended.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use command_fds::{CommandFdExt, FdMapping};
use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};

use super::kill::{ProcessTreeGuard, create_tag};
use super::output::{ProcessOutput, Termination};
use super::pipes::{Pipes, build_supervision_error};
use super::table::TAG_ENV_VAR;
use crate::model::ProcessTag;
use crate::{Context, Env, Result};

/// Codex's npm launcher closes low descriptors, but passes this one to its child.
const LOCK_DESCRIPTOR: i32 = 200;
/// How long a child may take to exit after [`LineAction::Final`].
const EXIT_TIMEOUT: Duration = Duration::from_secs(10);
/// How often cancellation is checked while a child is idle. Output and exit are handled
/// immediately.
const CANCELLATION_POLL_INTERVAL: Duration = Duration::from_millis(20);
const MAX_CAPTURE_BYTES: usize = 4 << 20;

/// The options that all processes of one call share.
#[derive(Debug, Clone)]
pub struct ProcessOptions<'a> {
    pub timeout: Duration,
    /// Identifies every process of the call.
    pub tag: ProcessTag,
    /// A lock that the child inherits, so that it stays held until the child exits.
    pub lock: Option<&'a File>,
}

impl ProcessOptions<'_> {
    /// Returns options with `timeout`, a new tag and no lock.
    pub fn new(timeout: Duration) -> Self {
        Self {
            timeout,
            tag: create_tag(),
            lock: None,
        }
    }
}

/// What the supervisor does after a line of standard output.
pub enum LineAction {
    /// Read more lines.
    Continue,
    /// The line was the terminal event: wait up to [`EXIT_TIMEOUT`] for the child to exit.
    Final,
    /// Kill the child now.
    Stop,
}

/// A command to run under supervision.
pub struct ProcessBuilder<'a> {
    program: &'a Path,
    args: Vec<OsString>,
    working_directory: &'a Path,
    env: Env,
    stdin: &'a [u8],
    keeps_stdin_open: bool,
}

impl<'a> ProcessBuilder<'a> {
    /// Returns a command with `env` as its whole environment, and with empty standard input.
    ///
    /// Both `program` and `env` must come from a
    /// [`ProgramResolver`](crate::sys::program::ProgramResolver).
    pub fn with_env(program: &'a Path, working_directory: &'a Path, env: Env) -> Self {
        Self {
            program,
            args: Vec::new(),
            working_directory,
            env,
            stdin: &[],
            keeps_stdin_open: false,
        }
    }

    pub fn env(&self) -> &Env {
        &self.env
    }

    /// Appends `args`.
    pub fn args(mut self, args: impl IntoIterator<Item: Into<OsString>>) -> Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }

    pub fn set_env<K: Into<OsString>, V: Into<OsString>>(
        mut self,
        variables: impl IntoIterator<Item = (K, V)>,
    ) -> Self {
        for (name, value) in variables {
            self.env = self.env.with(name, value);
        }
        self
    }

    pub fn remove_env(mut self, names: &[&str]) -> Self {
        self.env = self
            .env
            .without(|name, _| names.iter().any(|removed| name == *removed));
        self
    }

    /// Writes `input` to standard input, which is then closed.
    pub fn stdin(mut self, input: &'a str) -> Self {
        self.stdin = input.as_bytes();
        self
    }

    /// Delays closing standard input until [`LineAction::Final`].
    pub fn keep_stdin_open(mut self) -> Self {
        self.keeps_stdin_open = true;
        self
    }

    /// Runs the command, and also returns its standard output. Kills it after
    /// [`MAX_CAPTURE_BYTES`].
    pub fn capture(
        &self,
        context: &Context,
        options: &ProcessOptions,
    ) -> Result<(ProcessOutput, String)> {
        let mut stdout = String::new();
        let output = self.run(context, options, Instant::now(), &mut |line| {
            stdout.extend([line, "\n"]);
            Ok(if stdout.len() > MAX_CAPTURE_BYTES {
                LineAction::Stop
            } else {
                LineAction::Continue
            })
        })?;
        Ok((output, stdout))
    }

    /// Runs the command, and passes each line of standard output to `on_line`. The timeout is
    /// measured from `start_time`.
    ///
    /// On every return path, the child's process group, its descendants and every process that
    /// inherited its tag have ended.
    pub fn run(
        &self,
        context: &Context,
        options: &ProcessOptions,
        start_time: Instant,
        on_line: &mut dyn FnMut(&str) -> Result<LineAction>,
    ) -> Result<ProcessOutput> {
        context.cancellation.check()?;
        // The commands of one call run concurrently, so each is killed by a tag of its own.
        let command_tag = create_tag();
        let spawn_result = io::pipe().and_then(|exit_pipe| {
            let child = self.build_command(options, &command_tag)?.spawn()?;
            Ok((child, exit_pipe))
        });
        let (mut child, (exit_reader, exit_writer)) = match spawn_result {
            Ok(spawned) => spawned,
            Err(error) => {
                return Ok(ProcessOutput {
                    termination: Termination::NotStarted(error),
                    stderr: String::new(),
                    stdin_consumed: false,
                });
            }
        };
        let pid = Pid::from_child(&child);
        let mut pipes = Pipes::new(&mut child, self.stdin, exit_reader);
        pipes.keeps_stdin_open = self.keeps_stdin_open;
        let supervision_result = std::thread::scope(|scope| {
            scope.spawn(move || {
                // The child is not reaped until its tree is killed, so its group id cannot be
                // reused.
                let wait_options = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
                let _ = rustix::io::retry_on_intr(|| waitid(WaitId::Pid(pid), wait_options));
                drop(exit_writer);
            });
            // A guard, so that a panic in `on_line` also kills the processes.
            let _tree_guard = ProcessTreeGuard {
                context,
                tag: &command_tag,
                leader: pid,
            };
            supervise_child(context, &mut pipes, options.timeout, start_time, on_line)
        });
        let status = child
            .wait()
            .map_err(|error| build_supervision_error(&error))?;
        let mut forced_termination = supervision_result?;
        if forced_termination.is_none() {
            pipes.drain_output(&mut |line| {
                if matches!(on_line(line)?, LineAction::Stop) {
                    forced_termination = Some(Termination::Killed);
                }
                Ok(())
            })?;
        }
        Ok(ProcessOutput {
            termination: forced_termination.unwrap_or(Termination::Exited(status)),
            stderr: pipes.decode_stderr(),
            stdin_consumed: pipes.is_stdin_consumed(),
        })
    }

    fn build_command(
        &self,
        options: &ProcessOptions,
        command_tag: &ProcessTag,
    ) -> io::Result<Command> {
        // An outer call's tags are retained, so that it finds the processes of a nested twogate.
        let outer_tags = self.env.get(TAG_ENV_VAR).unwrap_or_default().display();
        let tags = format!("{outer_tags} {} {command_tag}", options.tag);
        #[expect(
            clippy::disallowed_methods,
            reason = "only this function starts a supervised program"
        )]
        let mut command = Command::new(self.program);
        command
            .args(&self.args)
            .current_dir(self.working_directory)
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .env_clear()
            .envs(self.env.iter())
            .env("PWD", self.working_directory)
            .env(TAG_ENV_VAR, tags.trim_start());
        if let Some(lock) = options.lock {
            let mapping = FdMapping {
                parent_fd: lock.try_clone()?.into(),
                child_fd: LOCK_DESCRIPTOR,
            };
            command
                .fd_mappings(vec![mapping])
                .expect("one mapping cannot collide");
        }
        Ok(command)
    }
}

/// Services `pipes`. Returns `None` when the child exits, or the reason that it must be killed.
fn supervise_child(
    context: &Context,
    pipes: &mut Pipes,
    timeout: Duration,
    start_time: Instant,
    on_line: &mut dyn FnMut(&str) -> Result<LineAction>,
) -> Result<Option<Termination>> {
    let mut final_line_time = None;
    let mut is_stop_requested = false;
    loop {
        let has_exited = pipes.poll_once(CANCELLATION_POLL_INTERVAL, &mut |line| {
            match on_line(line)? {
                LineAction::Continue => {}
                LineAction::Final => {
                    final_line_time.get_or_insert_with(Instant::now);
                }
                LineAction::Stop => is_stop_requested = true,
            }
            Ok(())
        })?;
        context.cancellation.check()?;
        if is_stop_requested {
            return Ok(Some(Termination::Killed));
        }
        if has_exited {
            return Ok(None);
        }
        let is_timed_out = start_time.elapsed() >= timeout;
        if let Some(time) = final_line_time {
            pipes.keeps_stdin_open = false;
            if is_timed_out || time.elapsed() >= EXIT_TIMEOUT {
                return Ok(Some(Termination::Killed));
            }
        } else if is_timed_out {
            return Ok(Some(Termination::TimedOut(timeout)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::process::{NEUTRAL_DIR, PROBE_TIMEOUT, SHELL};

    #[test]
    fn keep_stdin_open_delays_end_of_input_until_final_line() {
        let context = Context::new(NEUTRAL_DIR, Env::default());
        // The background job prints while `cat` waits for the end of input.
        let script = "(sleep 0.2; echo final) & cat; echo closed; wait";
        let env = Env::default().with("PATH", "/usr/bin:/bin");
        let command = ProcessBuilder::with_env(SHELL.as_ref(), NEUTRAL_DIR.as_ref(), env)
            .args(["-c", script])
            .stdin("input\n")
            .keep_stdin_open();
        let mut lines = Vec::new();
        let options = ProcessOptions::new(PROBE_TIMEOUT);
        let output = command.run(&context, &options, Instant::now(), &mut |line| {
            lines.push(line.to_owned());
            Ok(if line == "final" {
                LineAction::Final
            } else {
                LineAction::Continue
            })
        });
        assert_eq!(output.unwrap().termination.code(), Some(0));
        assert_eq!(lines.last().unwrap(), "closed");
        assert!(lines.iter().any(|line| line == "input"));
    }
}
