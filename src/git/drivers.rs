//! Restricts the programs that git's configuration names: hooks, filters and merge drivers.
//!
//! Git runs outside the sandbox, in a worktree that a turn wrote. So hooks and the file monitor are
//! disabled, and a filter that could load code from the worktree runs in a sandbox.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};

use super::config::GitConfig;
use crate::Context;
use crate::sandbox::{Launcher, Sandbox, SandboxPolicy};
use crate::sys::process::SHELL;
use crate::text::quote_for_shell;

/// The settings of every command except one that must run the user's hooks.
pub(super) const NO_HOOKS: [&str; 2] = ["core.hooksPath=/dev/null", "core.fsmonitor=false"];

/// The events that twogate's git commands can trigger. Disabling one covers a submodule's
/// configured hooks too.
const HOOK_EVENTS: [&str; 5] = [
    "post-checkout",
    "post-index-change",
    "post-merge",
    "pre-auto-gc",
    "reference-transaction",
];

/// Programs that load no code from the worktree. The storage and encryption tools among them could
/// not work in a read-only sandbox with no network.
const TRUSTED_DRIVER_PROGRAMS: &[&str] = &[
    "age",
    "cat",
    "expand",
    "false",
    "git-agecrypt",
    "git-annex",
    "git-crypt",
    "git-fat",
    "git-lfs",
    "git-media",
    "gpg",
    "iconv",
    "mergiraf",
    "openssl",
    "sed",
    "sops",
    "tr",
    "transcrypt",
    "true",
    "unexpand",
];

/// The latest configuration of one worktree. Each scan replaces it.
#[derive(Clone, Default)]
pub(super) struct ConfigCache(Arc<Mutex<Option<Arc<CachedConfig>>>>);

pub(super) struct CachedConfig {
    pub config: GitConfig,
    overrides: OnceLock<DriverOverrides>,
}

impl ConfigCache {
    pub fn get(&self) -> Option<Arc<CachedConfig>> {
        self.0.lock().expect("the mutex is not poisoned").clone()
    }

    /// Stores `config`, and returns the new entry.
    pub fn replace(&self, config: GitConfig) -> Arc<CachedConfig> {
        let cached = Arc::new(CachedConfig {
            config,
            overrides: OnceLock::new(),
        });
        *self.0.lock().expect("the mutex is not poisoned") = Some(Arc::clone(&cached));
        cached
    }
}

impl CachedConfig {
    /// Returns the keys and values to override. They are valid only while `self` exists.
    pub fn get_overrides(&self, context: &Context, root: &Path) -> &BTreeMap<Vec<u8>, Vec<u8>> {
        let build_overrides = || DriverOverrides::new(context, root, &self.config);
        &self.overrides.get_or_init(build_overrides).settings
    }
}

/// The settings for a git command that can convert files, write an index or move a ref.
#[derive(Default)]
struct DriverOverrides {
    settings: BTreeMap<Vec<u8>, Vec<u8>>,
    /// The filters' commands start this sandbox.
    launcher: Option<Launcher>,
}

impl DriverOverrides {
    fn new(context: &Context, root: &Path, config: &GitConfig) -> Self {
        let mut overrides = Self::default();
        let mut untrusted_drivers = Vec::new();
        let trusted_names = context
            .get_setting("CL_TRUSTED_DRIVERS")
            .unwrap_or_default()
            .as_bytes();
        for entry in config.entries() {
            let command = config.get_value(&entry.key).unwrap_or_default();
            match entry.split_key() {
                (b"hook", name, b"command") => {
                    overrides.set(&[b"hook", name, b"enabled"], b"false");
                }
                (b"filter", name, b"clean" | b"smudge" | b"process")
                | (b"merge", name, b"driver") => {
                    let is_listed = trusted_names
                        .split(|&byte| byte == b',')
                        .any(|listed| listed.trim_ascii() == name);
                    if !is_listed && !is_trusted_command(root, command) {
                        untrusted_drivers.push((entry.split_key(), command));
                    }
                }
                _ => {}
            }
        }
        if !overrides.settings.is_empty() || root.join(".gitmodules").exists() {
            for event in HOOK_EVENTS {
                overrides.set(&[b"hook", event.as_bytes(), b"enabled"], b"false");
            }
        }
        if !untrusted_drivers.is_empty() {
            overrides.launcher = start_filter_sandbox(context, root);
        }
        // Where no sandbox works, no turn was sandboxed, so the worktree is as trusted as the rest
        // of the machine.
        let Some(launch_command) = overrides.launcher.as_ref().map(Launcher::format_command) else {
            return overrides;
        };
        for ((section, name, variable), command) in untrusted_drivers {
            if section == b"merge" {
                // The driver would have to write the worktree. Without it, the user merges that
                // file.
                overrides.set(&[section, name, variable], b"false");
                continue;
            }
            overrides.set(
                &[section, name, variable],
                &wrap_filter(&launch_command, name, variable, command),
            );
            // Git would otherwise use the unfiltered content when the filter fails in the sandbox.
            overrides.set(&[section, name, b"required"], b"true");
            for direction in [&b"clean"[..], b"smudge"] {
                if config
                    .get_value(&[section, name, direction].join(&b'.'))
                    .is_none_or(<[u8]>::is_empty)
                {
                    overrides.set(&[section, name, direction], b"cat");
                }
            }
        }
        overrides
    }

    fn set(&mut self, key_parts: &[&[u8]], value: &[u8]) {
        self.settings.insert(key_parts.join(&b'.'), value.to_vec());
    }
}

/// Whether `command` is one trusted program, with no argument that a shell would run or that is a
/// file in `root`.
fn is_trusted_command(root: &Path, command: &[u8]) -> bool {
    let Some(words) = shlex::bytes::split(command) else {
        return false;
    };
    let program = match &words[..] {
        [] => return true,
        [git, subcommand, ..] if git == b"git" => [b"git-", &subcommand[..]].concat(),
        [program, ..] => program.clone(),
    };
    let name = Path::new(OsStr::from_bytes(&program))
        .file_name()
        .unwrap_or_default();
    let is_in_worktree = |word: &Vec<u8>| {
        let path = root.join(OsStr::from_bytes(word));
        path.starts_with(root) && !path.starts_with(root.join(".git")) && path.is_file()
    };
    let has_operator = words
        .iter()
        .any(|word| word.ends_with(b";") || word.contains(&b'`'))
        || [&b"|"[..], b"&&", b"$("].iter().any(|operator| {
            command
                .windows(operator.len())
                .any(|bytes| bytes == *operator)
        });
    TRUSTED_DRIVER_PROGRAMS
        .iter()
        .any(|trusted| name == *trusted)
        && !has_operator
        && !words.iter().any(is_in_worktree)
}

/// A read-only sandbox with no network, if one works on this machine.
fn start_filter_sandbox(context: &Context, root: &Path) -> Option<Launcher> {
    let mut policy = SandboxPolicy::new(root, Sandbox::ReadOnly, &context.env, &[]);
    // The filter is the user's own, and may need a key.
    policy.env = context.env.clone();
    Launcher::find_enforcing(context, &policy)
}

/// The filter's command, run by `launch_command`. Git replaces `%f` with the quoted path, except
/// for a `process`.
fn wrap_filter(launch_command: &OsStr, name: &[u8], variable: &[u8], command: &[u8]) -> Vec<u8> {
    let name = String::from_utf8_lossy(name);
    let mut command = String::from_utf8_lossy(command).into_owned();
    if variable != b"process" {
        let parts = command
            .split("%%")
            .map(|part| part.replace("'%f'", "%f").replace("%f", "\"$1\""));
        command = parts.collect::<Vec<_>>().join("%");
    }
    let hint = format!(
        "the filter {name} failed in its read-only sandbox; CL_TRUSTED_DRIVERS={name} runs it outside"
    );
    let prefix = format!(
        "( {} {SHELL} -c {} sh",
        launch_command.to_string_lossy(),
        quote_for_shell(&command)
    );
    let suffix = format!(") || {{ echo {} >&2; exit 1; }}", quote_for_shell(&hint));
    if variable == b"process" {
        format!("{prefix} {suffix}").into_bytes()
    } else {
        format!(
            "{} %f {}",
            prefix.replace('%', "%%"),
            suffix.replace('%', "%%")
        )
        .into_bytes()
    }
}
