//! Supervised child processes. When one ends, none of its descendants is left running.

mod builder;
mod kill;
mod output;
mod parallel;
mod pipes;
mod session;
mod table;

use std::time::Duration;

pub use builder::{LineAction, ProcessBuilder, ProcessOptions};
pub use kill::{create_tag, kill_tagged_processes, list_tagged_processes};
pub use output::{ProcessOutput, Termination};
pub use parallel::{map_in_parallel, run_in_parallel};
pub use session::{begin_session, wait_for_session};
pub use table::TAG_ENV_VAR;

/// The shell for checks and wrappers. It is never looked up on `PATH`.
pub const SHELL: &str = "/bin/sh";
/// The working directory of a launcher. A version manager's shim reads files there to choose the
/// program.
pub const NEUTRAL_DIR: &str = "/";
/// The timeout of a command that calls no model.
pub const PROBE_TIMEOUT: Duration = Duration::from_mins(1);
