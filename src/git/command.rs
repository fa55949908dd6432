//! Builds and runs git commands. No other file starts git.

use std::collections::hash_map::{Entry, HashMap};
use std::ffi::{OsStr, OsString};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::{Arc, Mutex};

use super::config::GitConfig;
use super::drivers::{CachedConfig, ConfigCache, NO_HOOKS};
use super::environment::GitProgram;
use super::plumbing::{diagnose_lock_conflict, summarize_stderr};
use crate::sys::files;
use crate::{Error, Result};

/// The subcommands whose output a [`QueryCache`] stores.
const CACHEABLE_COMMANDS: [&str; 6] = [
    "for-each-ref",
    "log",
    "merge-base",
    "rev-list",
    "rev-parse",
    "stash",
];

/// The commands that, as twogate uses them, convert no file, write no index and move no ref.
const DRIVERLESS_COMMANDS: &[&str] = &[
    "cat-file",
    "check-attr",
    "check-ignore",
    "commit-tree",
    "config",
    "diff-tree",
    "for-each-ref",
    "grep",
    "log",
    "ls-files",
    "ls-tree",
    "merge-base",
    "pack-objects",
    "remote",
    "rev-list",
    "rev-parse",
    "stash",
    "stripspace",
    "symbolic-ref",
    "unpack-objects",
    "var",
];

pub(super) type QueryCache = Arc<Mutex<HashMap<QueryKey, Output>>>;

#[derive(PartialEq, Eq, Hash)]
pub(super) struct QueryKey {
    directory: Option<PathBuf>,
    args: Vec<OsString>,
    input: Option<Vec<u8>>,
}

/// Directories that each contain an `objects` and an `lfs` directory.
#[derive(Default)]
pub(super) struct ObjectStores {
    pub real: PathBuf,
    pub private: PathBuf,
    /// If set, it receives the writes to the private store.
    pub scratch: Option<PathBuf>,
}

/// The worktree whose configuration applies to a command, and its caches.
pub(super) struct RepoScope {
    pub root: PathBuf,
    pub config_cache: ConfigCache,
    pub query_cache: Option<QueryCache>,
}

/// A builder for a git process.
#[must_use]
pub struct GitCommand {
    program: GitProgram,
    command: Command,
    args: Vec<OsString>,
    input: Option<Vec<u8>>,
    stores: ObjectStores,
    scope: Option<RepoScope>,
    writes_private_store: bool,
    runs_hooks: bool,
}

impl GitProgram {
    /// Builds a command that runs in `directory`.
    pub(super) fn build_command(&self, directory: &Path) -> GitCommand {
        #[expect(
            clippy::disallowed_methods,
            reason = "this is the only function that creates a git process"
        )]
        let mut command = Command::new(&self.path);
        command
            .current_dir(directory)
            .env_clear()
            .envs(self.env.iter());
        GitCommand {
            program: self.clone(),
            command,
            args: Vec::new(),
            input: None,
            stores: ObjectStores::default(),
            scope: None,
            writes_private_store: false,
            runs_hooks: false,
        }
    }

    /// Loads the configuration that applies in `directory`, which need not be in a repository.
    pub fn load_config(&self, directory: &Path) -> Result<GitConfig> {
        let output = self
            .build_command(directory)
            .args(["config", "-z", "--list", "--show-origin"])
            .run()?;
        Ok(GitConfig::parse(&output, directory))
    }
}

impl GitCommand {
    pub(super) fn in_repo(mut self, stores: ObjectStores, scope: RepoScope) -> Self {
        self.stores = stores;
        self.scope = Some(scope);
        self
    }

    /// Leaves the user's hooks as they are configured. Only the commit of an approved tree may run
    /// them.
    pub fn with_hooks(self) -> Self {
        Self {
            runs_hooks: true,
            ..self
        }
    }

    /// Adds an argument.
    pub fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    /// Adds arguments.
    pub fn args(mut self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.args
            .extend(args.into_iter().map(|arg| arg.as_ref().to_owned()));
        self
    }

    /// Overrides a setting, written `name=value`.
    pub fn config(mut self, setting: impl AsRef<OsStr>) -> Self {
        self.command.arg("-c").arg(setting);
        self
    }

    /// Sets an environment variable.
    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// Sets the working directory.
    pub fn dir(mut self, directory: &Path) -> Self {
        self.command.current_dir(directory);
        self
    }

    /// Sends `bytes` to standard input.
    pub fn stdin(self, bytes: impl Into<Vec<u8>>) -> Self {
        Self {
            input: Some(bytes.into()),
            ..self
        }
    }

    /// Reads both object stores and writes the private one, which is created if it is missing.
    pub fn write_private_store(mut self) -> Self {
        self.writes_private_store = true;
        let stores = &self.stores;
        let alternates = format_alternates([&stores.real, &stores.private]);
        // The journal refers to private trees, so they must be as durable as it is.
        let fsync_setting = if stores.scratch.is_some() {
            "core.fsync=none"
        } else {
            "core.fsync=loose-object"
        };
        let writable_store = stores.scratch.as_ref().unwrap_or(&stores.private);
        let object_directory = writable_store.join("objects");
        let mut lfs_setting = OsString::from("lfs.storage=");
        lfs_setting.push(writable_store.join("lfs"));
        self.env("GIT_OBJECT_DIRECTORY", object_directory)
            .env("GIT_ALTERNATE_OBJECT_DIRECTORIES", alternates)
            .config(lfs_setting)
            // Above the threshold git writes packs, and the private store has only loose objects.
            .config("core.bigFileThreshold=1024g")
            .config("core.sharedRepository=false")
            .config(fsync_setting)
            .config("core.fsyncMethod=batch")
    }

    /// Reads both object stores, and creates nothing.
    pub fn read_private_store(self) -> Self {
        let stores = [&self.stores.private]
            .into_iter()
            .chain(&self.stores.scratch);
        let alternates = format_alternates(stores);
        self.env("GIT_ALTERNATE_OBJECT_DIRECTORIES", alternates)
    }

    /// Like [`Self::write_private_store`], on the index file `index`, and without the deletion of a
    /// shared index that writing an index can cause.
    pub fn with_private_index(self, index: &Path) -> Self {
        self.write_private_store()
            .env("GIT_INDEX_FILE", index)
            .config("core.splitIndex=false")
            .config("core.safecrlf=false")
            .config("index.skipHash=true")
    }

    /// Returns standard output. A non-zero exit status is an error.
    pub fn run(self) -> Result<Vec<u8>> {
        let subcommand = self.get_subcommand();
        let output = self.output()?;
        if output.status.success() {
            Ok(output.stdout)
        } else {
            Err(build_exit_error(&subcommand, &output))
        }
    }

    /// Like [`Self::run`], but returns trimmed text.
    pub fn run_to_string(self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.run()?).trim().to_owned())
    }

    /// Like [`Self::run`], but returns `None` for exit status 1, the negative result of a query.
    pub fn run_query(self) -> Result<Option<Vec<u8>>> {
        let subcommand = self.get_subcommand();
        let output = self.output()?;
        match output.status.code() {
            Some(0) => Ok(Some(output.stdout)),
            Some(1) => Ok(None),
            _ => Err(build_exit_error(&subcommand, &output)),
        }
    }

    /// Returns both streams and the exit status, which may be a failure.
    pub fn output(mut self) -> Result<Output> {
        if let Some(cache) = self
            .scope
            .as_mut()
            .and_then(|scope| scope.query_cache.take())
            && CACHEABLE_COMMANDS.contains(&self.get_subcommand().as_str())
        {
            let key = QueryKey {
                directory: self.command.get_current_dir().map(Path::to_owned),
                args: self.args.clone(),
                input: self.input.clone(),
            };
            return match cache.lock().expect("the mutex is not poisoned").entry(key) {
                Entry::Occupied(entry) => Ok(entry.get().clone()),
                Entry::Vacant(entry) => Ok(entry.insert(self.output()?).clone()),
            };
        }
        let (stdout, output) = self.run_with_reader(|reader| {
            let mut bytes = Vec::new();
            reader.read_to_end(&mut bytes)?;
            Ok(bytes)
        })?;
        Ok(Output { stdout, ..output })
    }

    /// Streams standard output to `read`, which may stop early by returning `None`.
    pub(super) fn stream<T>(
        self,
        read: impl FnOnce(&mut dyn BufRead) -> io::Result<Option<T>>,
    ) -> Result<Option<T>> {
        let subcommand = self.get_subcommand();
        match self.run_with_reader(read)? {
            (Some(_), output) if !output.status.success() => {
                Err(build_exit_error(&subcommand, &output))
            }
            (value, _) => Ok(value),
        }
    }

    fn run_with_reader<T>(
        mut self,
        read: impl FnOnce(&mut dyn BufRead) -> io::Result<T>,
    ) -> Result<(T, Output)> {
        if self.writes_private_store {
            let store = self.stores.scratch.as_ref().unwrap_or(&self.stores.private);
            files::create_private_dir(&store.join("objects"))?;
        }
        let _config = self.disable_configured_programs()?;
        let stdin = if self.input.is_some() {
            Stdio::piped()
        } else {
            Stdio::null()
        };
        self.command
            .args(&self.args)
            .stdin(stdin)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let build_io_error = |error| {
            Error::state(
                format!("could not run git: {error}"),
                "run `twogate doctor`",
            )
        };
        let mut child = self.command.spawn().map_err(build_io_error)?;
        let stdin = child.stdin.take();
        let stdout = child.stdout.take().expect("stdout is piped");
        let (value, output) = std::thread::scope(|scope| {
            if let Some((mut stdin, input)) = stdin.zip(self.input) {
                // If git stops reading, its exit status gives the reason.
                scope.spawn(move || {
                    let _ = stdin.write_all(&input);
                });
            }
            let waiter = scope.spawn(|| child.wait_with_output());
            let value = read(&mut BufReader::new(stdout));
            (value, waiter.join().expect("waiting does not panic"))
        });
        let output = output.map_err(build_io_error)?;
        if output.status.code().is_none() {
            self.program.context.cancellation.check()?;
        }
        Ok((value.map_err(build_io_error)?, output))
    }

    /// Returns the owner of the filter sandbox, which must outlive the process.
    fn disable_configured_programs(&mut self) -> Result<Option<Arc<CachedConfig>>> {
        let subcommand = self.get_subcommand();
        // `git config` must report the user's own values.
        if self.runs_hooks || subcommand == "config" {
            return Ok(None);
        }
        self.command
            .args(NO_HOOKS.into_iter().flat_map(|setting| ["-c", setting]));
        let Some(scope) = &self.scope else {
            return Ok(None);
        };
        if DRIVERLESS_COMMANDS.contains(&subcommand.as_str())
            && !self.args.iter().any(|arg| arg == "--filters")
        {
            return Ok(None);
        }
        let config = match scope.config_cache.get() {
            Some(config) => config,
            None => scope
                .config_cache
                .replace(self.program.load_config(&scope.root)?),
        };
        let overrides = config.get_overrides(&self.program.context, &scope.root);
        for (index, (key, value)) in overrides.iter().enumerate() {
            let variable = format!("TWOGATE_GIT_SETTING_{index}");
            // Unlike `-c`, this option accepts a key that contains `=`.
            let option = [b"--config-env=", &key[..], b"=", variable.as_bytes()].concat();
            self.command.arg(OsStr::from_bytes(&option));
            self.command.env(variable, OsStr::from_bytes(value));
        }
        Ok(Some(config))
    }

    fn get_subcommand(&self) -> String {
        let mut args = self.args.iter().map(|arg| arg.to_string_lossy());
        args.find(|arg| !arg.starts_with('-') && !arg.contains('='))
            .unwrap_or_default()
            .into_owned()
    }
}

fn build_exit_error(subcommand: &str, output: &Output) -> Error {
    if let Some(error) = diagnose_lock_conflict(&output.stderr) {
        return error;
    }
    let mut message = summarize_stderr(&output.stderr);
    if message.is_empty() {
        message = output.status.to_string();
    }
    Error::state(
        format!("`git {subcommand}` failed: {message}"),
        "fix the git error (`git status` and `git fsck` give details), then run the command again",
    )
}

/// Formats the existing `objects` directories of `stores` as a quoted, colon-separated list.
fn format_alternates<'a>(stores: impl IntoIterator<Item = &'a PathBuf>) -> OsString {
    let mut bytes = Vec::new();
    for store in stores {
        let directory = store.join("objects");
        if !directory.is_dir() {
            continue;
        }
        bytes.push(b'"');
        for &byte in directory.as_os_str().as_bytes() {
            if matches!(byte, b'"' | b'\\') {
                bytes.push(b'\\');
            }
            bytes.push(byte);
        }
        bytes.extend(b"\":");
    }
    bytes.pop();
    OsString::from_vec(bytes)
}
