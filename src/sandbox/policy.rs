//! The restrictions on a sandboxed command, independent of the program that enforces them.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use serde::Deserialize;
use strum::{IntoStaticStr, VariantArray};

use crate::Env;
use crate::secret::is_credential_variable;

/// The access mode of a sandbox, from the narrowest to the widest.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize, IntoStaticStr, VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Sandbox {
    /// Commands can read, and cannot write.
    ReadOnly,
    /// Commands can write the worktree and temporary files, but no git directory.
    WorkspaceWrite,
    /// There is no sandbox.
    DangerFullAccess,
}

impl Sandbox {
    /// The mode's name in settings.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

impl FromStr for Sandbox {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mode = Self::VARIANTS
            .iter()
            .copied()
            .find(|mode| mode.name() == text);
        mode.ok_or_else(|| {
            format!("{text:?} is not read-only, workspace-write or danger-full-access")
        })
    }
}

/// What the commands of one call may read, write and reach, and which variables they get.
///
/// Every path is absolute and has no symbolic link in it.
#[derive(Clone)]
pub(crate) struct SandboxPolicy {
    /// The directory that commands start in.
    pub root: PathBuf,
    /// Whether `root` is writable, or there is no sandbox.
    pub mode: Sandbox,
    /// The writable directories other than `root`.
    pub writable_roots: Vec<PathBuf>,
    /// Paths below a writable directory that stay read-only. One that ends in `/` is a directory.
    /// They may be absent.
    pub protected_paths: BTreeSet<PathBuf>,
    /// Existing paths that can be neither read nor removed.
    pub unreadable_paths: BTreeSet<PathBuf>,
    /// Whether commands reach the network.
    pub network: Network,
    /// The whole environment of a command.
    pub env: Env,
}

/// The network access of a sandboxed command.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Network {
    /// No connection is allowed.
    Closed,
    /// It can connect to servers that it started itself, on a private loopback interface.
    Loopback,
    /// Every connection is allowed.
    Open,
}

impl SandboxPolicy {
    /// Creates a policy with no network and no extra path. Commands get `env` without the
    /// credentials that are not in `pass_env`.
    pub fn new(root: &Path, mode: Sandbox, env: &Env, pass_env: &[String]) -> Self {
        let is_passed = |name: &OsStr| pass_env.iter().any(|passed| name == passed.as_str());
        Self {
            root: root.to_owned(),
            mode,
            writable_roots: Vec::new(),
            protected_paths: BTreeSet::new(),
            unreadable_paths: BTreeSet::new(),
            network: Network::Closed,
            env: env.without(|name, value| !is_passed(name) && is_credential_variable(name, value)),
        }
    }

    /// Whether a command could write `path`, were it not protected.
    pub fn is_writable(&self, path: &Path) -> bool {
        self.mode == Sandbox::WorkspaceWrite
            && (path.starts_with(&self.root)
                || self
                    .writable_roots
                    .iter()
                    .any(|root| path.starts_with(root)))
    }
}
