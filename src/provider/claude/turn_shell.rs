//! The shell of a turn, which runs each command in the sandbox that also runs checks.
//!
//! Claude Code's own sandbox is not used. It cannot be probed without a model call, exits with
//! status 0 if it fails to start, and creates about 20 mount points that git lists as new files.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::spec::SPEC;
use crate::model::{Failure, FailureKind};
use crate::provider::command::build_probe_failure;
use crate::sandbox::{
    Launcher, ProbeOutcome, Sandbox, SandboxBackend, SandboxPolicy, probe_policy,
    write_isolated_script,
};
use crate::sys::process::{ProcessOptions, SHELL};
use crate::sys::program::ProgramResolver;
use crate::sys::temp_dir;
use crate::{Context, Error, Result, text};

/// Each of these variables is enough to confine every command.
pub(super) const SHELL_VARIABLE: &str = "CLAUDE_CODE_SHELL";
pub(super) const PREFIX_VARIABLE: &str = "CLAUDE_CODE_SHELL_PREFIX";

/// Agent settings that Codex's sandbox protects by itself, even if they are absent.
const CODEX_SETTINGS_DIRECTORIES: [&str; 2] = [".codex/", ".agents/"];

/// The script for [`SHELL_VARIABLE`], whose last argument is a command line. A call without the
/// prefix is a snapshot of the user's start-up files, which would export credentials again.
const SHELL_SCRIPT: &str = r#"for command; do :; done
case $command in
  *twogate-command*) exec "$directory/sandbox" "$bash" --norc -c "$command" ;;
esac
exit 1
"#;

/// The script for [`PREFIX_VARIABLE`], whose argument is a command line. Claude Code appends a
/// command that saves the working directory outside the sandbox, so it is saved inside instead.
const PREFIX_SCRIPT: &str = r#"[ "${TWOGATE_SANDBOX-}" = "$directory" ] || exec "$directory/sandbox" "$0" "$@"
unset TWOGATE_SANDBOX
state=$TMPDIR/.twogate-cwd
{ IFS= read -r saved <"$state" && case $saved/ in "$root"/*) cd "$saved" ;; *) false ;; esac; } 2>/dev/null || cd "$root" || exit
command=${1% && pwd -P >| *}
[ "$command" = "$1" ] || command="$command"' && { pwd -P >|"$0" || :; } 2>/dev/null'
exec "$bash" --norc -c "$command" "$state"
"#;

/// A shell that has been shown to enforce its policy. It works until this value is dropped.
pub(super) struct TurnShell {
    /// The turn's policy, which also protects the shell's own files.
    pub policy: SandboxPolicy,
    /// Claude Code's `TMPDIR`. Commands cannot read it, because it contains the login settings.
    pub private_directory: TempDir,
    script_directory: PathBuf,
    _launcher: Option<Launcher>,
    _temp_dirs: Vec<TempDir>,
}

impl TurnShell {
    /// Fails unless a sandbox on this machine enforces `policy`.
    pub(super) fn new(
        context: &Context,
        policy: &SandboxPolicy,
        process_options: &ProcessOptions,
    ) -> Result<Self> {
        let bash = find_bash(context)?;
        let private_directory = temp_dir::create(context)?;
        let scripts = temp_dir::create(context)?;
        let script_directory = resolve_directory(&scripts)?;
        let mut policy = extend_policy(policy, &script_directory);
        policy
            .unreadable_paths
            .insert(resolve_directory(&private_directory)?);
        let mut temp_dirs = vec![scripts];
        let sandbox_script = script_directory.join("sandbox");
        let mut launcher = None;
        if policy.mode == Sandbox::DangerFullAccess {
            let directory = temp_dirs.push_mut(temp_dir::create(context)?);
            let env = policy.env.clone().with("TMPDIR", directory.path());
            write_isolated_script(&sandbox_script, &env, &[])?;
        } else {
            let verified = find_launcher(context, &policy, &sandbox_script, process_options)?;
            policy
                .protected_paths
                .extend(verified.get_filter_directory());
            launcher = Some(verified);
        }
        let variables = [
            ("directory", &script_directory),
            ("root", &policy.root),
            ("bash", &bash),
        ];
        let mut header = format!("#!{SHELL}\n").into_bytes();
        for (name, path) in variables {
            let value = text::quote_bytes_for_shell(path.as_os_str().as_bytes());
            header.extend([name.as_bytes(), b"=", &value, b"\n"].concat());
        }
        // Claude Code accepts only a shell whose path contains `bash` or `zsh`.
        for (name, body) in [("bash", SHELL_SCRIPT), ("twogate-command", PREFIX_SCRIPT)] {
            let script = [&header, body.as_bytes()].concat();
            temp_dir::write_executable(&script_directory.join(name), &script)?;
        }
        Ok(Self {
            policy,
            private_directory,
            script_directory,
            _launcher: launcher,
            _temp_dirs: temp_dirs,
        })
    }

    /// Returns the variables that make Claude Code use this shell.
    pub(super) fn build_env(&self) -> [(&'static str, OsString); 3] {
        let get_script = |name| self.script_directory.join(name).into();
        [
            (SHELL_VARIABLE, get_script("bash")),
            (PREFIX_VARIABLE, get_script("twogate-command")),
            ("TMPDIR", self.private_directory.path().into()),
        ]
    }
}

fn extend_policy(policy: &SandboxPolicy, script_directory: &Path) -> SandboxPolicy {
    let mut policy = policy.clone();
    policy.protected_paths.insert(script_directory.to_owned());
    if policy.mode == Sandbox::WorkspaceWrite {
        let paths = CODEX_SETTINGS_DIRECTORIES.map(|name| policy.root.join(name));
        // `components` drops the trailing slash, with which a dangling link would seem absent.
        let is_absent = |path: &PathBuf| path.components().as_path().symlink_metadata().is_err();
        policy
            .protected_paths
            .extend(paths.into_iter().filter(is_absent));
    }
    policy.env = policy
        .env
        .without(|name, _| name == "BASH_ENV")
        .with("TWOGATE_SANDBOX", script_directory);
    policy
}

/// Returns the first installed sandbox that enforces `policy`, when the script at `script_path`
/// starts it. Bubblewrap is preferred because it starts faster than Codex.
fn find_launcher(
    context: &Context,
    policy: &SandboxPolicy,
    script_path: &Path,
    process_options: &ProcessOptions,
) -> Result<Launcher> {
    let mut first_failure = None;
    for candidate in [SandboxBackend::Bubblewrap, SandboxBackend::Codex] {
        let Some((backend, program)) = SandboxBackend::find(context, &[candidate]) else {
            continue;
        };
        let launcher =
            Launcher::new(context, backend, &program, policy)?.into_script(script_path)?;
        let failure = match probe_policy(context, &launcher, policy, process_options)? {
            ProbeOutcome::Enforced => return Ok(launcher),
            ProbeOutcome::Violated(violation) => {
                let detail = format!(
                    "{} does not enforce the {} sandbox: {violation}",
                    program.display(),
                    policy.mode.name()
                );
                build_missing_failure(&detail, SandboxBackend::INSTALL_HINT)
            }
            ProbeOutcome::NotStarted(output) => {
                let description = "its sandbox cannot start";
                let mut failure =
                    build_probe_failure(&SPEC, &output, FailureKind::Sandbox, description);
                // Codex also exits for reasons of its own, such as an invalid configuration.
                if candidate == SandboxBackend::Codex && !output.stderr.contains("bwrap") {
                    failure.kind = FailureKind::NotStarted;
                    "install bubblewrap, or fix the error of Codex, whose sandbox is used without it".clone_into(&mut failure.hint);
                }
                failure
            }
        };
        first_failure.get_or_insert(failure);
    }
    let failure = first_failure.unwrap_or_else(|| {
        build_missing_failure(
            "no sandbox is installed for its commands",
            SandboxBackend::INSTALL_HINT,
        )
    });
    Err(failure.into())
}

fn find_bash(context: &Context) -> Result<PathBuf> {
    let bash = ProgramResolver::new(context).find_program("bash");
    bash.ok_or_else(|| {
        build_missing_failure(
            "`bash`, which runs its commands, is not on PATH",
            "install bash",
        )
        .into()
    })
}

fn build_missing_failure(detail: &str, hint: &str) -> Failure {
    Failure {
        hint: hint.to_owned(),
        ..SPEC.build_failure(FailureKind::Sandbox, detail)
    }
}

fn resolve_directory(directory: &TempDir) -> Result<PathBuf> {
    let path = directory.path();
    path.canonicalize().map_err(Error::io("find", path))
}
