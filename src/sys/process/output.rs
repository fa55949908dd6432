//! The result of a child process.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;
use std::{fmt, io};

use crate::text;

/// How a child process ended.
#[derive(Debug)]
pub enum Termination {
    /// It exited, or was killed by a signal that twogate did not send.
    Exited(ExitStatus),
    /// It was killed after `LineAction::Stop`, or did not exit in time after `LineAction::Final`.
    Killed,
    /// It was killed after this timeout.
    TimedOut(Duration),
    /// It could not be spawned.
    NotStarted(io::Error),
}

impl Termination {
    /// The exit code, if the process exited.
    pub fn code(&self) -> Option<i32> {
        match self {
            Self::Exited(status) => status.code(),
            _ => None,
        }
    }
}

impl fmt::Display for Termination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exited(status) => match status.signal() {
                Some(signal) => write!(f, "killed by signal {signal}"),
                None => write!(f, "exit {}", status.code().unwrap_or_default()),
            },
            Self::Killed => f.write_str("stopped"),
            Self::TimedOut(timeout) => write!(f, "timed out after {} s", timeout.as_secs_f64()),
            Self::NotStarted(error) => write!(f, "could not start: {error}"),
        }
    }
}

/// The result of a child process that has ended, along with all of its descendants.
pub struct ProcessOutput {
    pub termination: Termination,
    /// The tail of its standard error.
    pub stderr: String,
    /// Whether all of the input was written to its standard input.
    pub stdin_consumed: bool,
}

impl ProcessOutput {
    /// Returns the output of a process that consumed its input and wrote no standard error.
    pub fn from_termination(termination: Termination) -> Self {
        Self {
            termination,
            stderr: String::new(),
            stdin_consumed: true,
        }
    }

    /// Formats the termination, with standard error from its last `error` line, or else with its
    /// last two lines.
    pub fn describe_termination(&self) -> String {
        let lines: Vec<_> = self
            .stderr
            .lines()
            .filter(|line| !line.trim().is_empty())
            .collect();
        let start_index = lines
            .iter()
            .rposition(|line| line.to_lowercase().starts_with("error"))
            .unwrap_or(lines.len().saturating_sub(2));
        let message = text::collapse_whitespace(&lines[start_index..].join(" "));
        if message.is_empty() {
            self.termination.to_string()
        } else {
            format!("{}: {message:.600}", self.termination)
        }
    }
}
