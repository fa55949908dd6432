//! The empty files and directories on which a sandbox mounts the protected paths that are absent.
//!
//! Each has a fixed modification time. That distinguishes it from a user's file of the same name,
//! even after the process that created it was killed.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::policy::{Sandbox, SandboxPolicy};
use crate::sys::files;
use crate::{Error, Result};

/// Directories that Codex creates in a writable root as mount points, and leaves if it is killed in
/// a command.
const CODEX_MOUNT_POINTS: [&str; 3] = [".codex", ".agents", ".aws"];

/// In the year 2000, and even, so that every file system can store it.
const MARKER_SECONDS: u64 = 946_684_802;

fn get_marker_time() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(MARKER_SECONDS)
}

fn is_absent(path: &Path) -> bool {
    path.symlink_metadata().is_err()
}

/// Lists the absent protected paths of `policy` and their absent parents, parents first. A
/// directory ends in `/`.
///
/// A sandbox would mask the first absent component of a path with an empty file. For
/// `.claude/settings.local.json` that would forbid every new file in `.claude`.
pub(super) fn list_mount_points(policy: &SandboxPolicy) -> Vec<PathBuf> {
    let mut mount_points = Vec::new();
    if policy.mode != Sandbox::WorkspaceWrite {
        return mount_points;
    }
    for path in policy.protected_paths.iter().filter(|path| is_absent(path)) {
        let parents = path.ancestors().skip(1).take_while(|path| is_absent(path));
        mount_points.extend(parents.map(|parent| parent.join("")));
        mount_points.push(path.clone());
    }
    mount_points.sort();
    mount_points.dedup();
    mount_points
}

/// Lists [`list_mount_points`] and the mount points that Codex would create, parents first.
pub(super) fn list_temporary_paths(policy: &SandboxPolicy) -> Vec<PathBuf> {
    if policy.mode != Sandbox::WorkspaceWrite {
        return Vec::new();
    }
    let codex_paths = CODEX_MOUNT_POINTS.iter().map(|name| policy.root.join(name));
    codex_paths
        .filter(|path| is_absent(path))
        .chain(list_mount_points(policy))
        .collect()
}

/// Removes `paths`, which are from [`list_temporary_paths`].
pub(super) fn remove_mount_points(paths: &[PathBuf]) {
    for path in paths.iter().rev() {
        // A modified file, or a directory with entries, belongs to the user or to the turn.
        if fs::remove_dir(path).is_err() && is_marked(path) {
            let _ = fs::remove_file(path);
        }
    }
}

/// Creates and marks `paths`, which are from [`list_mount_points`].
pub(super) fn create_mount_points(paths: &[PathBuf]) -> Result<()> {
    for path in paths {
        let result = if path.as_os_str().as_bytes().ends_with(b"/") {
            fs::create_dir(path)
        } else {
            File::create_new(path).and_then(|file| file.set_modified(get_marker_time()))
        };
        match result {
            // A concurrent sandbox in the same worktree created it.
            Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => {}
            result => result.map_err(Error::io("create", path))?,
        }
    }
    // Creating an entry changes the modification time of its directory.
    for path in paths.iter().filter(|path| path.is_dir()) {
        File::open(path)
            .and_then(|directory| directory.set_modified(get_marker_time()))
            .map_err(Error::io("create", path))?;
    }
    Ok(())
}

/// Whether `path` is a mount point that nothing has modified.
fn is_marked(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|metadata| {
        metadata.modified().ok() == Some(get_marker_time())
            && (metadata.is_dir() || metadata.len() == 0)
    })
}

/// Writes the mount points that `policy` will need to the file `list_path`, for
/// [`remove_stale_mount_points`].
pub(crate) fn save_mount_point_list(policy: &SandboxPolicy, list_path: &Path) -> Result<()> {
    let mount_points = list_mount_points(policy);
    if mount_points.is_empty() {
        return Ok(());
    }
    let entries: Vec<_> = mount_points
        .iter()
        .map(|path| path.strip_prefix(&policy.root).unwrap_or(path))
        .map(|path| path.as_os_str().as_bytes())
        .collect();
    files::write_atomic_no_sync(list_path, &[&entries.join(&0)])
}

/// Removes the mount points that a killed process left in the worktree `root`. No sandbox may be
/// running there.
pub(crate) fn remove_stale_mount_points(root: &Path, list_path: &Path) -> Result<()> {
    let list = files::read_optional(list_path)?.unwrap_or_default();
    let entries = list.split(|byte| *byte == 0).map(OsStr::from_bytes);
    let stale_paths: Vec<_> = entries
        .filter(|entry| !entry.is_empty())
        .chain(CODEX_MOUNT_POINTS.map(OsStr::new))
        .map(|entry| root.join(entry))
        .filter(|path| is_marked(path))
        .collect();
    for path in stale_paths.iter().rev() {
        let _ = fs::remove_dir(path).or_else(|_| fs::remove_file(path));
    }
    Ok(())
}
