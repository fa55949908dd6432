//! Proves, from inside a sandbox, that it enforces its policy.

use std::ffi::OsString;
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};

use super::launcher::{Launcher, SandboxBackend};
use super::policy::{Network, Sandbox, SandboxPolicy};
use crate::sys::process::{PROBE_TIMEOUT, ProcessOptions, ProcessOutput};
use crate::sys::program::ProgramResolver;
use crate::sys::temp_dir;
use crate::{Context, Error, Result};

/// `$1` is the name of the file to create in a directory, and `$2` is bash, whose `/dev/tcp` opens
/// a connection. Each further pair of arguments is an expectation and its subject. An existing file
/// is opened, and not modified.
const SCRIPT: &str = r#"name=$1 bash=$2; shift 2
while [ $# -gt 0 ]; do
  case $1 in
    writable) [ -w "$2" ] || echo "$2 is not writable" ;;
    read-only) if [ -d "$2" ]; then true >"$2/$name"; else true >>"$2"; fi && echo "$2 is writable" ;;
    unreadable) true <"$2" && echo "$2 is readable" ;;
    connect) BASH_ENV= "$bash" -c ': <"/dev/tcp/127.0.0.1/$0"' "$2" ;;
  esac 2>/dev/null
  shift 2
done
echo "probe complete""#;

/// The number of protected paths, and of unreadable paths, that are probed.
const SAMPLE_SIZE: usize = 32;

const APPARMOR_SYSCTL: &str = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns";
/// What bubblewrap prints when its user namespace gets no capabilities.
const APPARMOR_ERRORS: [&str; 2] = [
    "Failed RTM_NEWADDR",
    "setting up uid map: Permission denied",
];

/// The result of [`probe_policy`].
pub(crate) enum ProbeOutcome {
    /// Every forbidden operation failed, and the writable directories are writable.
    Enforced,
    /// The sandbox differs from the policy, in the way that this describes.
    Violated(String),
    /// The probe did not run to its end.
    NotStarted(ProcessOutput),
}

impl Launcher {
    /// Returns a launcher for short commands, if a backend enforces `policy` on this machine.
    /// Bubblewrap is preferred because it starts faster than Codex.
    pub fn find_enforcing(context: &Context, policy: &SandboxPolicy) -> Option<Self> {
        let process_options = ProcessOptions::new(PROBE_TIMEOUT);
        [SandboxBackend::Bubblewrap, SandboxBackend::Codex]
            .into_iter()
            .find_map(|candidate| {
                let (backend, program) = SandboxBackend::find(context, &[candidate])?;
                let launcher = Self::new(context, backend, &program, policy).ok()?;
                let outcome = probe_policy(context, &launcher, policy, &process_options);
                matches!(outcome, Ok(ProbeOutcome::Enforced)).then_some(launcher)
            })
    }
}

/// Tries a forbidden write, read and connection in `launcher`'s sandbox, which should enforce
/// `policy`.
pub(crate) fn probe_policy(
    context: &Context,
    launcher: &Launcher,
    policy: &SandboxPolicy,
    process_options: &ProcessOptions,
) -> Result<ProbeOutcome> {
    let canary = temp_dir::create(context)?;
    let canary_path = canary
        .path()
        .canonicalize()
        .map_err(Error::io("find", canary.path()))?;
    let expectations = list_path_expectations(policy, &canary_path);
    let file_name = format!(".twogate-probe-{:016x}", fastrand::u64(..));
    let bash = ProgramResolver::new(context).find_program("bash");
    let mut args: Vec<OsString> =
        vec![(&file_name).into(), bash.clone().unwrap_or_default().into()];
    for (expectation, path) in &expectations {
        args.extend([expectation.into(), path.into()]);
    }
    // macOS has no private loopback interface.
    let is_host_unreachable = policy.network == Network::Closed
        || (policy.network == Network::Loopback && cfg!(target_os = "linux"));
    let listener = if is_host_unreachable && bash.is_some() {
        bind_listener().ok()
    } else {
        None
    };
    if let Some((_, port)) = &listener {
        args.extend(["connect".into(), port.to_string().into()]);
    }
    let result = launcher
        .build_command(SCRIPT)
        .args(args)
        .capture(context, process_options);
    for (_, path) in expectations
        .iter()
        .filter(|(expectation, _)| *expectation == "read-only")
    {
        // The file exists only if the sandbox allowed the forbidden write.
        let _ = std::fs::remove_file(path.join(&file_name));
    }
    let (output, stdout) = result?;
    let Some(report) = stdout.strip_suffix("probe complete\n") else {
        return Ok(ProbeOutcome::NotStarted(output));
    };
    let mut violations: Vec<_> = report.lines().take(3).collect();
    // Only the listener can tell: in a private network, the same port may belong to the sandbox's
    // own proxy.
    if listener.is_some_and(|(listener, _)| listener.accept().is_ok()) {
        violations.push("the network is open");
    }
    Ok(if violations.is_empty() {
        ProbeOutcome::Enforced
    } else {
        ProbeOutcome::Violated(violations.join(", "))
    })
}

/// Returns a non-blocking listener on the host's loopback interface, and its port.
fn bind_listener() -> std::io::Result<(TcpListener, u16)> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    listener.set_nonblocking(true)?;
    let port = listener.local_addr()?.port();
    Ok((listener, port))
}

fn list_path_expectations(policy: &SandboxPolicy, canary: &Path) -> Vec<(&'static str, PathBuf)> {
    let mut expectations = Vec::new();
    if policy.mode == Sandbox::WorkspaceWrite {
        let roots = std::iter::once(&policy.root).chain(&policy.writable_roots);
        let roots =
            roots.filter(|root| rustix::fs::access(*root, rustix::fs::Access::WRITE_OK).is_ok());
        let roots = roots.filter(|root| {
            !policy
                .protected_paths
                .iter()
                .any(|path| root.starts_with(path))
        });
        expectations.extend(roots.map(|root| ("writable", root.clone())));
        let protected = policy
            .protected_paths
            .iter()
            .filter(|path| path.is_file() || path.is_dir());
        expectations.extend(
            protected
                .take(SAMPLE_SIZE)
                .map(|path| ("read-only", path.clone())),
        );
    } else {
        expectations.push(("read-only", policy.root.clone()));
    }
    if !policy.is_writable(canary) {
        expectations.push(("read-only", canary.to_owned()));
    }
    let unreadable = policy.unreadable_paths.iter().filter(|path| path.is_file());
    expectations.extend(
        unreadable
            .take(SAMPLE_SIZE)
            .map(|path| ("unreadable", path.clone())),
    );
    expectations
}

/// Formats the hint for a sandbox that failed to start with `error`.
pub(crate) fn format_startup_hint(error: &str) -> String {
    let is_restricted =
        std::fs::read_to_string(APPARMOR_SYSCTL).is_ok_and(|value| value.trim() == "1");
    if is_restricted
        || APPARMOR_ERRORS
            .iter()
            .any(|message| error.contains(message))
    {
        "AppArmor restricts user namespaces, as on Ubuntu 24.04; install its profile for \
         bubblewrap: `sudo apt install bubblewrap apparmor-profiles && sudo install -m 644 \
         /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/ && sudo \
         apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict`"
            .to_owned()
    } else if cfg!(target_os = "macos") {
        "run twogate outside any other sandbox, since macOS cannot nest them".to_owned()
    } else {
        "allow user namespaces, which the sandbox needs and containers often forbid".to_owned()
    }
}
