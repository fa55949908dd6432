//! Runs a shell command under a sandbox policy, with no model involved.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use super::guard::SandboxGuard;
use super::policy::{Network, SandboxPolicy};
use super::{bubblewrap, codex};
use crate::sys::process::{NEUTRAL_DIR, ProcessBuilder, SHELL};
use crate::sys::program::{ProgramResolver, resolve_existing};
use crate::sys::temp_dir;
use crate::{Context, Env, Error, Result, text};

/// The proxy is experimental. A Codex that ignored it would leave the network open.
const REQUIRE_PROXY: &str = concat!(
    r#"[ "$CODEX_NETWORK_PROXY_ACTIVE" = 1 ] || "#,
    r#"{ echo "error: Codex did not close the network" >&2; exit 1; }; "#
);

/// A program that enforces a policy.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum SandboxBackend {
    /// `codex sandbox`, which needs no login.
    Codex,
    /// `bwrap`, on Linux.
    Bubblewrap,
}

impl SandboxBackend {
    /// The order for a check: Codex's sandbox is the one that the writer ran the same suite in.
    pub const FOR_CHECKS: [Self; 2] = [Self::Codex, Self::Bubblewrap];

    /// The hint for a machine that has no backend.
    pub const INSTALL_HINT: &str = if cfg!(target_os = "linux") {
        "install bubblewrap (`apt install bubblewrap`), or Codex (`npm install -g \
         @openai/codex`), whose sandbox needs no login"
    } else {
        "install Codex (`npm install -g @openai/codex`), whose sandbox needs no login"
    };

    /// Returns the first of `candidates` that is installed, with its program.
    pub fn find(context: &Context, candidates: &[Self]) -> Option<(Self, PathBuf)> {
        let resolver = ProgramResolver::new(context);
        candidates
            .iter()
            .find_map(|backend| Some((*backend, resolver.find_program(backend.program_name())?)))
    }

    fn program_name(self) -> &'static str {
        match self {
            Self::Codex => "codex",
            Self::Bubblewrap => "bwrap",
        }
    }
}

/// A command line that starts a sandbox. The sandbox can be started until this is dropped.
pub(crate) struct Launcher {
    /// The program and its arguments, up to and including `--`.
    argv: Vec<OsString>,
    /// The environment of the sandbox's own program, which runs outside it.
    process_env: Env,
    /// Shell text that must run first inside the sandbox.
    preamble: &'static str,
    _guard: SandboxGuard,
    /// Contains the seccomp program, where the sandboxed command cannot rewrite it.
    seccomp_dir: Option<tempfile::TempDir>,
}

impl Launcher {
    /// Prepares `program`, which is `backend`'s, to enforce `policy`.
    pub fn new(
        context: &Context,
        backend: SandboxBackend,
        program: &Path,
        policy: &SandboxPolicy,
    ) -> Result<Self> {
        Self::with_profile(context, backend, program, policy, codex::PROFILE)
    }

    /// Prepares the sandbox that `codex exec` would give `profile`, which managed requirements can
    /// replace.
    pub fn for_codex_exec(
        context: &Context,
        program: &Path,
        policy: &SandboxPolicy,
        profile: &str,
    ) -> Result<Self> {
        let mut launcher =
            Self::with_profile(context, SandboxBackend::Codex, program, policy, profile)?;
        launcher
            .argv
            .insert(launcher.argv.len() - 1, "--include-managed-config".into());
        Ok(launcher)
    }

    fn with_profile(
        context: &Context,
        backend: SandboxBackend,
        program: &Path,
        policy: &SandboxPolicy,
        profile: &str,
    ) -> Result<Self> {
        let guard = SandboxGuard::new(context, policy)?;
        let mut policy = policy.clone();
        policy.env = policy.env.with("TMPDIR", guard.temp_dir().path());
        let is_withheld =
            |name: &OsStr, _: &OsStr| policy.env.iter().all(|(other, _)| other != name);
        let process_env = ProgramResolver::new(context)
            .build_env()
            .without(is_withheld);
        let process_env = process_env.with("TMPDIR", guard.temp_dir().path());
        let mut argv: Vec<OsString> = Vec::new();
        let mut seccomp_dir = None;
        let mut preamble = "";
        match backend {
            SandboxBackend::Codex => {
                argv.extend([
                    program.into(),
                    "sandbox".into(),
                    "--cd".into(),
                    policy.root.clone().into(),
                ]);
                let mut args = vec!["--permission-profile".to_owned(), profile.to_owned()];
                args.extend(codex::build_isolation_args(&policy.root));
                args.extend(codex::build_selection_args(&policy, profile));
                args.extend(codex::build_env_args(&process_env, &policy.env, None));
                argv.extend(args.into_iter().map(OsString::from));
                if policy.network == Network::Loopback {
                    preamble = REQUIRE_PROXY;
                }
            }
            SandboxBackend::Bubblewrap => {
                let filter = bubblewrap::compile_seccomp_filter().map_err(|error| {
                    Error::input(
                        format!("bubblewrap's socket filter cannot be built: {error}"),
                        "install Codex, whose sandbox needs no login",
                    )
                })?;
                let directory = seccomp_dir.insert(temp_dir::create(context)?).path();
                let directory = resolve_existing(directory);
                let path = directory.join("seccomp");
                if policy.is_writable(&directory) {
                    policy.protected_paths.insert(directory);
                }
                std::fs::write(&path, filter).map_err(Error::io("write", &path))?;
                let open_filter = format!(r#"exec "$@" {}<"$0""#, bubblewrap::SECCOMP_DESCRIPTOR);
                argv.extend([
                    SHELL.into(),
                    "-c".into(),
                    open_filter.into(),
                    path.into(),
                    program.into(),
                ]);
                argv.extend(bubblewrap::build_args(
                    &policy,
                    guard.temp_dir().path(),
                    &process_env,
                ));
            }
        }
        argv.push("--".into());
        Ok(Self {
            argv,
            process_env,
            preamble,
            _guard: guard,
            seccomp_dir,
        })
    }

    /// Builds a process that runs `script` with `/bin/sh` in the sandbox. Further arguments are
    /// `$1` and on.
    pub fn build_command(&self, script: &str) -> ProcessBuilder<'_> {
        let process = ProcessBuilder::with_env(
            self.argv[0].as_ref(),
            NEUTRAL_DIR.as_ref(),
            self.process_env.clone(),
        );
        process.args(&self.argv[1..]).args([
            SHELL,
            "-c",
            &format!("{}{script}", self.preamble),
            "sh",
        ])
    }

    /// Writes an executable to `path` that runs its arguments in the sandbox, whatever its own
    /// environment is. From now on the launcher uses it too, so that a probe covers it.
    pub fn into_script(mut self, path: &Path) -> Result<Self> {
        write_isolated_script(path, &self.process_env, &self.argv)?;
        self.argv = vec![path.into()];
        Ok(self)
    }

    /// Returns the directory of the seccomp program, which nothing that a model controls may write.
    pub fn get_filter_directory(&self) -> Option<PathBuf> {
        Some(resolve_existing(self.seccomp_dir.as_ref()?.path()))
    }

    /// Formats shell text that starts the sandbox. The arguments that follow it are the command to
    /// run there.
    pub fn format_command(&self) -> OsString {
        let temp_dir = self.process_env.get("TMPDIR").unwrap_or_default();
        let quote = |arg: &OsStr| text::quote_bytes_for_shell(arg.as_bytes());
        let mut command = [b"cd / && TMPDIR=", &quote(temp_dir)[..], b" exec"].concat();
        for arg in &self.argv {
            command.push(b' ');
            command.extend(quote(arg));
        }
        OsString::from_vec(command)
    }
}

/// Writes an executable to `path` that runs `argv` and then its own arguments, in `/`, with exactly
/// the variables in `env`. It passes no value as an argument, where other users could read it.
pub(crate) fn write_isolated_script(path: &Path, env: &Env, argv: &[OsString]) -> Result<()> {
    let quote = |arg: &OsStr| text::quote_bytes_for_shell(arg.as_bytes());
    let mut script = format!(
        "#!{SHELL}\n\
         [ \"$1\" = --isolated ] || exec /usr/bin/env -i {SHELL} \"$0\" --isolated \"$@\"\n\
         shift\ncd {NEUTRAL_DIR}\n"
    )
    .into_bytes();
    for (name, value) in env.iter() {
        // With `command`, a name that is invalid or read-only does not terminate the shell.
        let assignment = [quote(name), quote(value)].join(&b'=');
        script.extend([b"command export ", &assignment[..], b" 2>/dev/null\n"].concat());
    }
    script.extend(b"exec");
    for arg in argv {
        script.push(b' ');
        script.extend(quote(arg));
    }
    script.extend(b" \"$@\"\n");
    temp_dir::write_executable(path, &script)
}
