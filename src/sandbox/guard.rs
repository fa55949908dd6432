//! The files that exist only while a sandbox runs.

use std::path::PathBuf;

use tempfile::TempDir;

use super::mount_points::{
    create_mount_points, list_mount_points, list_temporary_paths, remove_mount_points,
};
use super::policy::SandboxPolicy;
use crate::sys::temp_dir;
use crate::{Context, Result};

/// A private `TMPDIR`, and the mount points for protected paths that are absent. Dropping it
/// removes both.
pub(crate) struct SandboxGuard {
    temp_dir: TempDir,
    /// Parents first.
    mount_points: Vec<PathBuf>,
}

impl SandboxGuard {
    pub fn new(context: &Context, policy: &SandboxPolicy) -> Result<Self> {
        let guard = Self {
            temp_dir: temp_dir::create(context)?,
            mount_points: list_temporary_paths(policy),
        };
        create_mount_points(&list_mount_points(policy))?;
        Ok(guard)
    }

    /// The directory for `TMPDIR`.
    pub fn temp_dir(&self) -> &TempDir {
        &self.temp_dir
    }
}

impl Drop for SandboxGuard {
    fn drop(&mut self) {
        remove_mount_points(&self.mount_points);
    }
}
