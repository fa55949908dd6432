//! Enforces a read-only sandbox policy on Claude Code.
//!
//! Its file tools obey deny rules. Its shell allows only read-only commands, but `grep -r` or a
//! glob still reads a denied file, so where the worktree has one, each command runs in a sandbox
//! that masks it.

use std::ffi::OsString;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::containment::{Containment, DenyRules};
use crate::sandbox::{Launcher, Sandbox, SandboxBackend};
use crate::sys::process::SHELL;
use crate::sys::program::ProgramResolver;
use crate::sys::temp_dir;
use crate::{Context, Progress, Result, text};

/// The reviewer's shell, which works until this value is dropped.
pub(super) struct Shell {
    /// The variables that make Claude Code use it.
    pub env: Vec<(&'static str, OsString)>,
    _launcher: Option<Launcher>,
}

/// The `permissions` member of `--settings`. `--restricted` drops the user's own.
pub(super) fn build_permissions(containment: &Containment) -> Value {
    let paths = containment
        .policy
        .unreadable_paths
        .iter()
        .chain(&containment.secret_files);
    let paths = paths.filter(|path| !containment.deny_rules.is_denied(path));
    let mut rules: Vec<_> = paths
        .map(|path| DenyRules::format_path_rule(path))
        .collect();
    rules.extend(containment.deny_rules.format_for_claude());
    rules.sort();
    rules.dedup();
    json!({"deny": rules})
}

/// `None` if the worktree has an unreadable path and no sandbox works on this machine.
pub(super) fn prepare_shell(
    context: &Context,
    containment: &Containment,
    directory: &TempDir,
) -> Result<Option<Shell>> {
    let mut policy = containment.policy.clone();
    // Claude Code needs its login, and sources this file before each command.
    let credentials = context
        .env
        .iter()
        .filter(|(name, value)| crate::secret::is_credential_variable(name, value));
    let names: Vec<_> = credentials
        .map(|(name, _)| text::quote_for_shell(&name.to_string_lossy()).into_owned())
        .collect();
    let env_file = temp_dir::write_file(
        directory,
        "env.sh",
        &format!("unset -v {} 2>/dev/null; true\n", names.join(" ")),
    )?;
    let mut env = vec![("CLAUDE_ENV_FILE", env_file.into())];
    let Some(unreadable_path) = containment
        .policy
        .unreadable_paths
        .iter()
        .find(|path| path.starts_with(&policy.root))
    else {
        return Ok(Some(Shell {
            env,
            _launcher: None,
        }));
    };
    policy.mode = Sandbox::ReadOnly;
    policy.protected_paths.clear();
    policy.env = policy.env.without(|name, _| name == "PATH");
    policy.env = policy.env.with(
        "PATH",
        ProgramResolver::new(context)
            .build_env()
            .get("PATH")
            .unwrap_or_default(),
    );
    let Some(launcher) = Launcher::find_enforcing(context, &policy) else {
        context.report(Progress::Warning(format!(
            "claude gets no shell, since no sandbox works here to hide {}; {}",
            unreadable_path.display(),
            SandboxBackend::INSTALL_HINT
        )));
        return Ok(None);
    };
    // Claude Code passes the whole command line as one argument, and reads the final working
    // directory from a file.
    let script = format!(
        "#!{SHELL}\nset -- \"${{1% && pwd -P >| *}}\" \"$PWD\"\n\
         {} {SHELL} -c 'cd \"$2\" && exec bash -c \"$1\"' sh \"$@\"\n",
        launcher.format_command().to_string_lossy()
    );
    let prefix = directory.path().join("shell");
    temp_dir::write_executable(&prefix, script.as_bytes())?;
    env.push(("CLAUDE_CODE_SHELL_PREFIX", prefix.into()));
    Ok(Some(Shell {
        env,
        _launcher: Some(launcher),
    }))
}
