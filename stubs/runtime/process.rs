//! A stub's signal handling, pause points and child processes.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{env, thread};

use command_fds::{CommandFdExt, FdMapping};
use rustix::process::{Resource, getrlimit, setrlimit};
use serde_json::Value;
use signal_hook::consts::{SIGINT, SIGTERM};

use super::protocol;

/// Set only in a forked child. The value is `true` if the child must call `setsid`.
const CHILD_SETSID_ENV: &str = "STUB_CHILD_SETSID";

pub(super) struct Process {
    state_dir: PathBuf,
    exits_on_signal: Arc<AtomicBool>,
    _liveness_lock: File,
}

impl Process {
    /// Installs the signal handlers and locks `running/PID`. In a forked child it never returns.
    pub fn register(state_dir: &Path, sigterm_exit_code: i32) -> Self {
        // A test may limit the size of twogate's files. The limit must not break the stub's log.
        let mut file_size_limit = getrlimit(Resource::Fsize);
        file_size_limit.current = file_size_limit.maximum;
        setrlimit(Resource::Fsize, file_size_limit).expect("a soft limit can be raised");

        let child_setsid = env::var(CHILD_SETSID_ENV).ok();
        let is_forked_child = child_setsid.is_some();
        let exits_on_signal = Arc::new(AtomicBool::new(!is_forked_child));
        for signal in [SIGINT, SIGTERM] {
            signal_hook::flag::register_conditional_shutdown(
                signal,
                sigterm_exit_code,
                Arc::clone(&exits_on_signal),
            )
            .expect("SIGINT and SIGTERM can be handled");
        }
        if child_setsid.as_deref() == Some("true") {
            rustix::process::setsid().expect("a new child is not a process group leader");
        }
        let liveness_lock = create_marker(state_dir, &format!("running/{}", std::process::id()));
        liveness_lock
            .lock()
            .expect("the state directory supports file locks");
        let process = Self {
            state_dir: state_dir.to_owned(),
            exits_on_signal,
            _liveness_lock: liveness_lock,
        };
        if is_forked_child {
            process.pause_at("child");
            unreachable!("no test resumes a forked child");
        }
        process
    }

    pub fn ignore_sigterm(&self) {
        self.exits_on_signal.store(false, Ordering::SeqCst);
    }

    pub fn pause_at(&self, name: &str) {
        create_marker(
            &self.state_dir,
            &format!("paused/{name}.{}", std::process::id()),
        );
        self.wait_for_marker(&format!("resumed/{name}"));
    }

    /// Spawns a child, and returns once the child ignores SIGTERM.
    pub fn fork_child(&self, setsid: bool) {
        let program = env::current_exe().expect("the stub's executable has a path");
        #[expect(clippy::zombie_processes, reason = "the child must outlive the stub")]
        let child = build_command(program)
            .env(CHILD_SETSID_ENV, setsid.to_string())
            .spawn()
            .expect("the stub can spawn itself");
        self.wait_for_marker(&format!("paused/child.{}", child.id()));
    }

    fn wait_for_marker(&self, relative_path: &str) {
        while !self.state_dir.join(relative_path).exists() {
            if !self.state_dir.exists() {
                #[allow(
                    clippy::exit,
                    reason = "the test has finished, and a stub must not outlive it"
                )]
                std::process::exit(1);
            }
            thread::sleep(Duration::from_millis(5));
        }
    }
}

/// Builds a command that inherits no lock descriptor, like a command that Codex runs for a model.
pub fn build_command(program: impl AsRef<OsStr>) -> Command {
    let descriptor_paths = protocol::list_directory(Path::new("/dev/fd"));
    let null_mappings = descriptor_paths
        .iter()
        .filter_map(|path| path.file_name()?.to_str()?.parse().ok())
        .filter(|fd| *fd > 9)
        .map(|child_fd| FdMapping {
            parent_fd: File::open("/dev/null")
                .expect("/dev/null is readable")
                .into(),
            child_fd,
        });
    #[expect(
        clippy::disallowed_methods,
        reason = "a stub runs the commands that its test specifies"
    )]
    let mut command = Command::new(program);
    command
        .stdin(Stdio::null())
        .fd_mappings(null_mappings.collect())
        .expect("the descriptors are distinct");
    command
}

/// Applies the `exclude` and `set` keys of Codex's `shell_environment_policy`, if `config` has one.
pub fn apply_env_policy(command: &mut Command, config: &BTreeMap<String, Value>) {
    let Some(policy) = config.get("shell_environment_policy") else {
        return;
    };
    for name in policy["exclude"].as_array().into_iter().flatten() {
        command.env_remove(name.as_str().expect("`exclude` contains strings"));
    }
    for (name, value) in policy["set"].as_object().into_iter().flatten() {
        command.env(name, value.as_str().expect("`set` contains strings"));
    }
}

fn create_marker(state_dir: &Path, relative_path: &str) -> File {
    let path = state_dir.join(relative_path);
    // `create_dir_all` would recreate the state directory of a test that has finished.
    let _ = fs::create_dir(path.parent().expect("a file has a parent directory"));
    File::create(path).expect("the state directory is writable")
}
