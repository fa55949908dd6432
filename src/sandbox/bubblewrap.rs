//! A sandbox policy as arguments of bubblewrap, for Linux machines without Codex.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::policy::{Network, Sandbox, SandboxPolicy};

/// The descriptor from which bubblewrap reads the seccomp program.
pub(crate) const SECCOMP_DESCRIPTOR: &str = "9";

/// Builds the arguments before `--`. They expect [`compile_seccomp_filter`]'s program on
/// [`SECCOMP_DESCRIPTOR`].
pub(crate) fn build_args(
    policy: &SandboxPolicy,
    temp_dir: &Path,
    process_env: &crate::Env,
) -> Vec<OsString> {
    let mut args: Vec<OsString> = Vec::new();
    let mut add_option = |flag: &str, values: &[&OsStr]| {
        args.push(flag.into());
        args.extend(values.iter().map(Into::into));
    };
    for flag in [
        "--unshare-user",
        "--unshare-pid",
        "--unshare-ipc",
        "--die-with-parent",
        "--new-session",
    ] {
        add_option(flag, &[]);
    }
    add_option("--cap-drop", &["ALL".as_ref()]);
    if policy.network != Network::Open {
        add_option("--unshare-net", &[]);
        add_option("--seccomp", &[SECCOMP_DESCRIPTOR.as_ref()]);
    }
    add_option("--ro-bind", &["/".as_ref(), "/".as_ref()]);
    add_option("--dev", &["/dev".as_ref()]);
    add_option("--proc", &["/proc".as_ref()]);
    // The new `/dev` would hide a repository below `/dev/shm`.
    add_option("--ro-bind", &[policy.root.as_ref(), policy.root.as_ref()]);

    let mut writable = BTreeSet::from([temp_dir]);
    if policy.mode == Sandbox::WorkspaceWrite {
        writable.extend(
            policy
                .writable_roots
                .iter()
                .chain([&policy.root])
                .map(PathBuf::as_path),
        );
        // A mount point cannot be renamed. Otherwise a command could move a parent away, and
        // recreate the path.
        let masked = policy
            .protected_paths
            .iter()
            .chain(&policy.unreadable_paths);
        writable.extend(
            masked
                .flat_map(|path| path.ancestors().skip(1))
                .filter(|path| policy.is_writable(path)),
        );
    }
    for path in writable {
        add_option("--bind", &[path.as_ref(), path.as_ref()]);
    }
    for path in &policy.protected_paths {
        let source = if path.exists() {
            path
        } else {
            Path::new("/dev/null")
        };
        add_option("--ro-bind", &[source.as_ref(), path.as_ref()]);
    }
    for path in &policy.unreadable_paths {
        if path.is_dir() {
            add_option("--tmpfs", &[path.as_ref()]);
            add_option("--remount-ro", &[path.as_ref()]);
        } else {
            // A bind mount forbids devices, so a read fails with EACCES.
            add_option("--ro-bind", &["/dev/null".as_ref(), path.as_ref()]);
        }
    }
    add_option("--chdir", &[policy.root.as_ref()]);
    for (name, value) in policy
        .env
        .iter()
        .filter(|variable| process_env.iter().all(|other| other != *variable))
    {
        add_option("--setenv", &[name, value]);
    }
    args
}

/// Compiles a seccomp program that forbids Unix and VM sockets, which a network namespace does not
/// confine.
#[cfg(target_os = "linux")]
pub(crate) fn compile_seccomp_filter() -> Result<Vec<u8>, seccompiler::BackendError> {
    use seccompiler::{
        BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
        SeccompRule,
    };
    /// On x86-64, the same system calls are also reachable with this bit set.
    const X32_SYSCALL_BIT: i64 = 0x4000_0000;

    let match_family = |family: i32| {
        let condition = SeccompCondition::new(
            0,
            SeccompCmpArgLen::Dword,
            SeccompCmpOp::Eq,
            family.unsigned_abs().into(),
        );
        SeccompRule::new(vec![condition?])
    };
    let families = vec![match_family(libc::AF_UNIX)?, match_family(libc::AF_VSOCK)?];
    // io_uring can create sockets without the `socket` system call.
    let rules = [
        (libc::SYS_socket, families),
        (libc::SYS_io_uring_setup, Vec::new()),
    ];
    let rules = rules
        .into_iter()
        .flat_map(|(number, rules)| [(number | X32_SYSCALL_BIT, rules.clone()), (number, rules)]);
    let denial = SeccompAction::Errno(libc::EPERM.unsigned_abs());
    let filter = SeccompFilter::new(
        rules.collect(),
        SeccompAction::Allow,
        denial,
        std::env::consts::ARCH.try_into()?,
    )?;
    let mut bytes = Vec::new();
    for instruction in BpfProgram::try_from(filter)? {
        bytes.extend(instruction.code.to_ne_bytes());
        bytes.extend([instruction.jt, instruction.jf]);
        bytes.extend(instruction.k.to_ne_bytes());
    }
    Ok(bytes)
}

/// Bubblewrap exists only on Linux.
#[cfg(not(target_os = "linux"))]
pub(crate) fn compile_seccomp_filter() -> Result<Vec<u8>, &'static str> {
    Err("seccomp needs Linux")
}
