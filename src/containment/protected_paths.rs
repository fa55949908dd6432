//! The paths in a writable directory that stay read-only, because something outside the sandbox
//! executes or loads them before a review does.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::git::{GitConfig, GitProgram, list_submodule_dirs};
use crate::sandbox::{Sandbox, SandboxPolicy};
use crate::sys::program::{find_common_dir, list_paths, resolve_existing};
use crate::{Context, Result};

/// Settings of coding agents. Those that git does not ignore are part of the diff.
const AGENT_SETTINGS: [&str; 11] = [
    ".claude/agents/",
    ".claude/commands/",
    ".claude/hooks/",
    ".claude/rules/",
    ".claude/settings.json",
    ".claude/settings.local.json",
    ".claude/skills/",
    ".claude/workflows/",
    ".mcp.json",
    "AGENTS.override.md",
    "CLAUDE.local.md",
];

/// The variables of git's configuration whose value is a command line.
const COMMAND_VARIABLES: &[&str] = &[
    "alternaterefscommand",
    "askpass",
    "clean",
    "cmd",
    "command",
    "defaultkeycommand",
    "driver",
    "external",
    "fsmonitor",
    "helper",
    "process",
    "program",
    "smudge",
    "sshcommand",
    "textconv",
];

/// Lists the agent settings that git ignores, present or not.
pub(super) fn list_agent_settings(
    git: &GitProgram,
    policy: &SandboxPolicy,
) -> Result<Vec<PathBuf>> {
    let root = &policy.root;
    if policy.mode != Sandbox::WorkspaceWrite || find_common_dir(root).is_none() {
        return Ok(Vec::new());
    }
    // Git refuses a path beyond a symbolic link, or inside a submodule.
    let is_plain = |path: &&str| {
        let mut directories = Path::new(path)
            .ancestors()
            .filter(|directory| *directory != Path::new(""));
        directories.all(|directory| {
            !root.join(directory).is_symlink() && !root.join(directory).join(".git").exists()
        })
    };
    let candidates: Vec<_> = AGENT_SETTINGS.into_iter().filter(is_plain).collect();
    // An uninitialised submodule at `.claude` is refused too, and has no settings to protect.
    git.filter_ignored(root, &candidates).or_else(|_| {
        git.filter_ignored(
            root,
            &candidates
                .into_iter()
                .filter(|path| !path.contains('/'))
                .collect::<Vec<_>>(),
        )
    })
}

/// `unversioned` lists what git does not track, and `agent_settings` is from
/// [`list_agent_settings`].
pub(super) fn add_protected_paths(
    policy: &mut SandboxPolicy,
    context: &Context,
    config: &GitConfig,
    unversioned: &[PathBuf],
    agent_settings: &[PathBuf],
) {
    if policy.mode != Sandbox::WorkspaceWrite {
        return;
    }
    let root = policy.root.clone();
    let mut existing: Vec<_> = [".git", ".codex", ".agents"]
        .map(|name| root.join(name))
        .into();
    existing.extend(find_common_dir(&root));
    existing.extend(
        list_submodule_dirs(&root)
            .iter()
            .map(|directory| directory.join(".git")),
    );
    existing.push(root.join(".claude/settings.local.json"));
    for variable in ["CL_TRUSTED_PATHS", "CODEX_HOME", "CLAUDE_CONFIG_DIR"] {
        existing.extend(list_paths(context, variable));
    }
    if !policy.writable_roots.is_empty() {
        // A later command may run without CL_WRITABLE_ROOTS, and trust these entries again.
        existing.extend(
            list_paths(context, "PATH")
                .into_iter()
                .filter(|entry| !entry.starts_with(&root)),
        );
    }

    let mut paths = ProtectedPaths {
        root: &root,
        home: context.env.get("HOME").map(Path::new),
        unversioned,
        if_existing: existing,
        unconditional: agent_settings.to_vec(),
    };
    paths.add_config_references(config);
    paths.add_hooks(config);
    paths.if_existing.retain(|path| path.exists());
    for path in paths.if_existing.iter().chain(&paths.unconditional) {
        protect_path(policy, path);
    }
}

/// Collects the paths to protect.
struct ProtectedPaths<'a> {
    root: &'a Path,
    home: Option<&'a Path>,
    unversioned: &'a [PathBuf],
    if_existing: Vec<PathBuf>,
    /// The paths that are protected even if they are absent, so that a command cannot create them.
    unconditional: Vec<PathBuf>,
}

impl ProtectedPaths<'_> {
    /// Adds git's configuration files, and the scripts that they name.
    fn add_config_references(&mut self, config: &GitConfig) {
        for entry in config.entries() {
            self.if_existing.extend(entry.file.clone());
            let value = entry.value.as_deref().unwrap_or_default();
            let (section, _, variable) = entry.split_key();
            if matches!(section, b"include" | b"includeif") && variable == b"path" {
                if let Some(directory) = entry.file.as_deref().and_then(Path::parent) {
                    self.unconditional.push(self.expand_path(directory, value));
                }
            } else if COMMAND_VARIABLES
                .iter()
                .any(|name| name.as_bytes() == variable)
            {
                let command = value.strip_prefix(b"!").unwrap_or(value);
                for arg in shlex::bytes::split(command).unwrap_or_default() {
                    let script = self.expand_path(self.root, &arg);
                    // A hook runs only on an approved tree, so its tracked script may change like
                    // any other file.
                    if script.is_file() && (section != b"hook" || self.is_unversioned(&script)) {
                        self.if_existing.push(script);
                    }
                }
            }
        }
    }

    fn add_hooks(&mut self, config: &GitConfig) {
        let hooks_dir = match config.get_value(b"core.hookspath") {
            Some(value) => resolve_existing(&self.expand_path(self.root, value)),
            None => find_common_dir(self.root).map_or_default(|directory| directory.join("hooks")),
        };
        if !hooks_dir.exists()
            || !hooks_dir.starts_with(self.root)
            || self.is_unversioned(&hooks_dir)
        {
            self.unconditional.push(hooks_dir.join(""));
        }
        // Husky's hooks, in `.husky/_`, run the scripts beside that directory.
        let directory_count = if hooks_dir.ends_with("_") { 2 } else { 1 };
        let script_dirs = hooks_dir.ancestors().take(directory_count);
        for entry in script_dirs.flat_map(std::fs::read_dir).flatten().flatten() {
            let script = resolve_existing(&entry.path());
            if self.is_unversioned(&script) {
                self.if_existing.push(script);
            }
        }
    }

    fn is_unversioned(&self, path: &Path) -> bool {
        self.unversioned.iter().any(|entry| path.starts_with(entry))
    }

    /// Expands a path in git's configuration, which is relative to `base` unless it starts with
    /// `~/`.
    fn expand_path(&self, base: &Path, value: &[u8]) -> PathBuf {
        match value.strip_prefix(b"~/").zip(self.home) {
            Some((relative_path, home)) => home.join(OsStr::from_bytes(relative_path)),
            None => base.join(OsStr::from_bytes(value)),
        }
    }
}

/// Makes what `path` resolves to read-only, if it would be writable.
pub(super) fn protect_path(policy: &mut SandboxPolicy, path: &Path) {
    let mut resolved = resolve_existing(path);
    // Neither a dangling link nor a path below a file can be a mount point.
    let can_mount = resolved.exists()
        || resolved
            .ancestors()
            .find(|path| path.symlink_metadata().is_ok())
            .is_some_and(Path::is_dir);
    if can_mount && policy.is_writable(&resolved) && !policy.root.starts_with(&resolved) {
        if path.as_os_str().as_bytes().ends_with(b"/") && !resolved.exists() {
            resolved.push("");
        }
        policy.protected_paths.insert(resolved);
    }
}
