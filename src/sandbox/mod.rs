//! One sandbox policy, and its translation for each program that enforces it.

mod bubblewrap;
pub(crate) mod codex;
mod guard;
mod launcher;
mod mount_points;
mod policy;
mod probe;
mod recovery;

pub(crate) use guard::SandboxGuard;
pub(crate) use launcher::{Launcher, SandboxBackend, write_isolated_script};
pub(crate) use mount_points::{remove_stale_mount_points, save_mount_point_list};
pub use policy::Sandbox;
pub(crate) use policy::{Network, SandboxPolicy};
pub(crate) use probe::{ProbeOutcome, format_startup_hint, probe_policy};
pub(crate) use recovery::{SandboxRecord, recover_abandoned_sandboxes};
